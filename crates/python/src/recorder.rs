//! The recorder, for Python.

use std::sync::Arc;

use decision_ledger::{
    Error, Observed,
    format::{Decision, Entry},
};
use decision_ledger_sinks::Location;
use pyo3::{exceptions::PyValueError, prelude::*, types::PyString};

use crate::{
    background::Pending,
    convert::{from_python, to_python},
    errors, logging,
    sinks::{Named, Readable, close_in_background},
    values::to_json,
};

#[pyclass(frozen, weakref, module = "agent_decision_ledger._native")]
pub struct Recorder(Arc<decision_ledger::Recorder>, Vec<Location>);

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
    fn new(sinks: Option<Vec<Named>>, options: &Bound<'_, PyAny>, spool_bytes: Option<u64>) -> PyResult<Self> {
        logging::install();
        let (py, sinks) =
            (options.py(), sinks.unwrap_or_else(|| vec![Named::Text(decision_ledger::default_location())]));
        let locations: Vec<_> = finish(py, sinks.into_iter().map(Named::into_location).collect())?;
        let recorder = decision_ledger_sinks::recorder(locations.clone(), from_python(options)?, spool_bytes);
        Ok(Self(Arc::new(finish(py, recorder)?), locations))
    }

    fn readable(&self, py: Python<'_>) -> PyResult<Readable> {
        finish(py, py.detach(|| Readable::of(&self.0, &self.1)))
    }

    #[getter]
    fn waits_for_sink(&self) -> bool {
        self.0.waits_for_sink()
    }

    fn is_delivering(&self) -> bool {
        self.0.is_delivering()
    }

    /// Signs in the background, and waits there for the sink that holds the record. A failure is logged.
    fn start_securing(&self) -> PyResult<Pending> {
        let recorder = self.0.clone();
        Pending::start(1, move |_| {
            recorder.secure().inspect_err(|error| log::error!("a run's last entries are not stored yet: {error}"))
        })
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
        let on_disk = || Error::Storage(format!("timed out while storing to {}", self.0.directory().display()));
        let timed_out = || Err(receipt.0.lateness().unwrap_or_else(on_disk));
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

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.0.is_delivering() {
            close_in_background(self.0.clone());
        }
    }
}

impl Recorder {
    fn append_entry(&self, py: Python<'_>, entry: Entry, observed: Option<&Bound<'_, PyAny>>) -> PyResult<Receipt> {
        let observed: Observed = observed.map(from_python).transpose()?.unwrap_or_default();
        finish(py, self.0.append(entry, observed)).map(|receipt| Receipt(Arc::new(receipt)))
    }
}
