//! Rust's errors as Python's exceptions.

use decision_ledger::Error;
use pyo3::{
    PyErr, create_exception,
    exceptions::{PyOSError, PyValueError},
};

create_exception!(agent_decision_ledger, LedgerError, PyOSError, "The ledger could not be written or read.");
create_exception!(
    agent_decision_ledger,
    CallPrevented,
    LedgerError,
    "No approval allows this call, so it must not run. The refusal is recorded, and the text is for the model."
);

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Usage(_) | Error::Entry(_) => PyValueError::new_err(error.to_string()),
        Error::Storage(_) => LedgerError::new_err(error.to_string()),
        Error::Prevented(_) => CallPrevented::new_err(error.to_string()),
    }
}
