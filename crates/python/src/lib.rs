//! The native half of the Python package. It converts values, lets go of the GIL while it waits, and calls Rust.

mod background;
mod convert;
mod errors;
mod logging;
mod reading;
mod recorder;
mod sinks;
mod tracking;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::{prelude::*, types::PyString};

    use crate::values::text_of;
    #[pymodule_export]
    use crate::{
        background::{Bell, Pending},
        errors::{CallPrevented, LedgerError},
        reading::{Readable, default_location, read_entries, read_findings, read_timeline, verify},
        recorder::{Kept, Receipt, Recorder},
        sinks::{EntryRefused, wait_for_collected_recorders},
        tracking::{AdkEvents, AdkPauses, AdkSubmission, Answer, Call, Execution, Mapping, Run, Storing},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| decision_ledger_cli::run(arguments))
    }

    #[pyfunction]
    fn is_secret(name: Bound<'_, PyString>, value: Bound<'_, PyString>) -> bool {
        decision_ledger::is_secret(&text_of(&name), &text_of(&value))
    }

    #[pyfunction]
    fn random_id() -> String {
        decision_ledger::random_id()
    }

    #[pyfunction]
    fn confirmation_id(
        session_id: Bound<'_, PyString>,
        scope: Bound<'_, PyString>,
        request: Bound<'_, PyString>,
    ) -> String {
        decision_ledger::confirmation_id(&text_of(&session_id), &text_of(&scope), &text_of(&request))
    }
}
