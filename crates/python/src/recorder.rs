//! The recorder, for Python.

use std::sync::Arc;

use decision_ledger::{
    Error, Observed,
    format::{Decision, Entry},
};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyString};

use crate::{
    background::Pending,
    convert::{from_python, to_python},
    errors, logging,
    values::to_json,
};

#[pyclass(frozen, weakref, module = "agent_decision_ledger._native")]
pub struct Recorder(Arc<decision_ledger::Recorder>);

/// Says where an entry was stored.
#[pyclass(frozen, module = "agent_decision_ledger")]
pub struct Receipt(Arc<decision_ledger::Receipt>);

#[pymethods]
impl Receipt {
    #[getter]
    fn stream(&self) -> Option<&str> {
        Some(self.0.entry.stream.as_str()).filter(|name| !name.is_empty())
    }

    #[getter]
    fn seq(&self) -> Option<u64> {
        self.stream().map(|_| self.0.entry.seq)
    }

    #[getter]
    fn attempt_id(&self) -> Option<&str> {
        self.0.entry.attempt_id.as_deref()
    }

    #[getter]
    fn is_call(&self) -> bool {
        self.0.entry.decision == Some(Decision::ToolCall)
    }

    #[getter]
    fn must_wait(&self) -> bool {
        self.0.must_wait()
    }

    fn __repr__(&self) -> String {
        format!("<Receipt for entry {} of stream {}>", self.0.entry.seq, self.stream().unwrap_or("none"))
    }
}

fn finish<T>(py: Python<'_>, result: decision_ledger::Result<T>) -> PyResult<T> {
    logging::pass_on(py);
    result.map_err(errors::to_python)
}

/// Work that does not wait keeps the GIL: beside a busy thread, getting it back takes far longer than the work.
#[pymethods]
impl Recorder {
    #[new]
    fn new(sink: Option<String>, options: &Bound<'_, PyAny>) -> PyResult<Self> {
        logging::install();
        let sink = sink.unwrap_or_else(decision_ledger::default_location);
        if let Some((scheme, _)) = sink.split_once(":/") {
            return Err(PyValueError::new_err(format!("there is no sink called {scheme:?}; give a directory")));
        }
        Ok(Self(Arc::new(finish(options.py(), decision_ledger::Recorder::new(sink, from_python(options)?))?)))
    }

    #[getter]
    fn directory(&self) -> &std::path::Path {
        self.0.directory()
    }

    #[pyo3(signature = (entry, observed=None))]
    fn append(&self, entry: &Bound<'_, PyAny>, observed: Option<&Bound<'_, PyAny>>) -> PyResult<Receipt> {
        self.append_entry(entry.py(), from_python(entry)?, observed)
    }

    #[pyo3(signature = (entry, observed=None))]
    fn record(&self, entry: &Bound<'_, PyAny>, observed: Option<&Bound<'_, PyAny>>) -> PyResult<Receipt> {
        let receipt = self.append(entry, observed)?;
        if receipt.must_wait() {
            finish(entry.py(), entry.py().detach(|| self.0.settle(&receipt.0)))?;
        }
        Ok(receipt)
    }

    /// Closes the call of `receipt`. `fields` holds `status`, and may hold `error`, `replaced_by` and `native`.
    #[pyo3(signature = (receipt, fields, observed=None))]
    fn outcome(
        &self,
        receipt: &Receipt,
        fields: &Bound<'_, PyAny>,
        observed: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Receipt> {
        let Entry { status, error, replaced_by, native, .. } = from_python(fields)?;
        let status = status.filter(|_| receipt.is_call());
        let status =
            status.ok_or_else(|| PyValueError::new_err("an outcome needs a status, and a `tool_call` to close"))?;
        self.append_entry(
            fields.py(),
            Entry { error, replaced_by, native, ..receipt.0.entry.outcome(status) },
            observed,
        )
    }

    /// Waits for each receipt in the background. `None` stands for opening the stream.
    fn start_waiting(&self, receipts: Vec<Option<PyRef<'_, Receipt>>>) -> PyResult<Pending> {
        let receipts: Vec<_> = receipts.into_iter().map(|receipt| Some(receipt?.0.clone())).collect();
        let recorder = self.0.clone();
        Pending::start(receipts.len(), move |index| match &receipts[index] {
            Some(receipt) => recorder.wait(receipt),
            None => recorder.open(),
        })
    }

    /// Applies `on_failure` unless the wait for `receipt` has succeeded by now.
    fn finish_waiting(
        &self,
        py: Python<'_>,
        pending: Option<&Pending>,
        index: usize,
        receipt: &Receipt,
    ) -> PyResult<()> {
        let timed_out = || Err(Error::Storage(format!("timed out while storing to {}", self.directory().display())));
        let waited = pending.and_then(|pending| pending.result(index)).unwrap_or_else(timed_out);
        finish(py, waited.or_else(|cause| self.0.give_up(&receipt.0, cause)))
    }

    fn setup(&self, entry: &Bound<'_, PyAny>) -> PyResult<String> {
        finish(entry.py(), self.0.setup(from_python(entry)?))
    }

    fn hear(&self, session_id: &Bound<'_, PyString>, invocation_id: &Bound<'_, PyString>, said: &Bound<'_, PyAny>) {
        self.0.hear(&session_id.to_string_lossy(), &invocation_id.to_string_lossy(), &to_json(said));
    }

    fn last_heard(&self, session_id: &Bound<'_, PyString>) -> Option<String> {
        self.0.last_heard(&session_id.to_string_lossy())
    }

    fn recall_result(&self, call: &Bound<'_, PyAny>, result: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.recall_result(&from_python(call)?, &to_json(result));
        Ok(())
    }

    fn conceal(&self, session_id: &Bound<'_, PyString>, secrets: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.conceal(&session_id.to_string_lossy(), from_python(secrets)?);
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.0.is_open()
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        finish(py, py.detach(|| self.0.flush()))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        finish(py, py.detach(|| self.0.close()))
    }

    fn health<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &finish(py, Ok(self.0.health()))?)
    }
}

impl Recorder {
    fn append_entry(&self, py: Python<'_>, entry: Entry, observed: Option<&Bound<'_, PyAny>>) -> PyResult<Receipt> {
        let observed: Observed = observed.map(from_python).transpose()?.unwrap_or_default();
        finish(py, self.0.append(entry, observed)).map(|receipt| Receipt(Arc::new(receipt)))
    }
}
