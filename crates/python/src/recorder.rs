//! The recorder, for Python.

use std::{ffi::OsString, sync::Arc};

use decision_ledger::{
    Error, Observed, Options,
    claims::Claims,
    format::{Decision, Entry, Status},
};
use decision_ledger_sinks::Location;
use pyo3::{exceptions::PyValueError, prelude::*};
use serde::Deserialize;

use crate::{
    background::{Bell, Pending},
    convert::{from_python, from_python_beside, to_python},
    errors, logging,
    reading::Readable,
    sinks::{Named, close_in_background},
    values::to_json,
};

#[pyclass(frozen, weakref, module = "agent_decision_ledger._native")]
pub struct Recorder {
    recorder: Arc<decision_ledger::Recorder>,
    locations: Vec<Location>,
    /// Where approvals are claimed, if any are enforced.
    claims: Option<Location>,
}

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

impl From<Arc<decision_ledger::Receipt>> for Receipt {
    fn from(receipt: Arc<decision_ledger::Receipt>) -> Self {
        Self(receipt)
    }
}

impl Receipt {
    pub fn inner(&self) -> &Arc<decision_ledger::Receipt> {
        &self.0
    }

    fn of(py: Python<'_>, appended: decision_ledger::Result<decision_ledger::Receipt>) -> PyResult<Self> {
        finish(py, appended.map(|receipt| Self(Arc::new(receipt))))
    }
}

/// Keeps credentials masked for as long as it lives.
#[pyclass(frozen, module = "agent_decision_ledger._native")]
pub struct Kept {
    _secrets: Vec<decision_ledger::Kept>,
}

impl From<Vec<decision_ledger::Kept>> for Kept {
    fn from(secrets: Vec<decision_ledger::Kept>) -> Self {
        Self { _secrets: secrets }
    }
}

/// How a call ended.
#[derive(Deserialize)]
struct Ending {
    status: Status,
    error: Option<String>,
}

fn claims_at(location: &Location) -> decision_ledger::Result<Arc<dyn Claims>> {
    let unfit = || Error::Usage("claims takes a PostgreSQL URL, or a directory that all workers share".into());
    decision_ledger_sinks::claims_at(location)?.ok_or_else(unfit)
}

fn finish<T>(py: Python<'_>, result: decision_ledger::Result<T>) -> PyResult<T> {
    logging::pass_on(py);
    result.map_err(errors::to_python)
}

impl Recorder {
    pub fn inner(&self) -> &decision_ledger::Recorder {
        &self.recorder
    }
}

/// Work that does not wait keeps the GIL: beside a busy thread, getting it back takes far longer than the work.
#[pymethods]
impl Recorder {
    #[new]
    fn new(
        sinks: Option<Vec<Named>>,
        options: &Bound<'_, PyAny>,
        spool_bytes: Option<u64>,
        claims: Option<Named>,
    ) -> PyResult<Self> {
        logging::install();
        let (py, sinks) =
            (options.py(), sinks.unwrap_or_else(|| vec![Named::Text(decision_ledger::default_location())]));
        let locations: Vec<_> = finish(py, sinks.into_iter().map(Named::into_location).collect())?;
        let mut options: Options = from_python(options)?;
        let claims = finish(py, claims.map(Named::into_location).transpose())?;
        options.claims = claims.as_ref().map(|location| finish(py, claims_at(location))).transpose()?;
        let claims = claims.or_else(|| locations.first().cloned()).filter(|_| options.enforce_approvals.any());
        let recorder = decision_ledger_sinks::recorder(locations.clone(), options, spool_bytes);
        Ok(Self { recorder: Arc::new(finish(py, recorder)?), locations, claims })
    }

    fn readable(&self, py: Python<'_>) -> PyResult<Readable> {
        finish(py, py.detach(|| Readable::of(&self.recorder, &self.locations)))
    }

    /// In seconds.
    #[getter]
    fn timeout(&self) -> f64 {
        self.recorder.options().timeout.as_secs_f64()
    }

    /// For each sink, what every spelling of it has in common: a directory's path, or an id. `None` for a function.
    fn places(&self) -> Vec<Option<OsString>> {
        let place = |location: &Location| match location {
            Location::Directory(_) => Some(self.recorder.directory().into()),
            Location::Sink(sink) => (!sink.is_callback()).then(|| sink.id().into()),
        };
        self.locations.iter().map(place).collect()
    }

    /// The same for the claims. `None` unless approvals are enforced.
    pub fn place_of_claims(&self) -> Option<OsString> {
        Some(match self.claims.as_ref()? {
            Location::Directory(directory) => std::path::absolute(directory).ok()?.into(),
            Location::Sink(sink) => sink.id().into(),
        })
    }

    /// Whether `record` would wait for the claims, which `append` must not do on an event loop.
    #[pyo3(signature = (entry, observed=None))]
    fn waits_for_claims(&self, entry: &Bound<'_, PyAny>, observed: Option<&Bound<'_, PyAny>>) -> PyResult<bool> {
        Ok(self.claims.is_some() && self.recorder.waits_for_claims(&read_entry(entry)?, &read_observed(observed)?))
    }

    fn is_delivering(&self) -> bool {
        self.recorder.is_delivering()
    }

    /// Signs in the background, and waits there for the sink that holds the record. A failure is logged.
    fn start_securing(&self, bell: &Bell) -> PyResult<Pending> {
        let recorder = self.recorder.clone();
        Pending::start(bell, 1, move |_| {
            recorder.secure().inspect_err(|error| log::error!("a run's last entries are not stored yet: {error}"))
        })
    }

    #[pyo3(signature = (entry, observed=None))]
    fn append(&self, entry: &Bound<'_, PyAny>, observed: Option<&Bound<'_, PyAny>>) -> PyResult<Receipt> {
        Receipt::of(entry.py(), self.recorder.append(read_entry(entry)?, read_observed(observed)?))
    }

    /// A call that must wait anyway lets go of the GIL for all of its work, so that many callers use every core.
    #[pyo3(signature = (entry, observed=None))]
    fn record(&self, entry: &Bound<'_, PyAny>, observed: Option<&Bound<'_, PyAny>>) -> PyResult<Receipt> {
        let (py, entry, observed) = (entry.py(), read_entry(entry)?, read_observed(observed)?);
        let waits = self.recorder.waits_for(&entry) || self.recorder.waits_for_claims(&entry, &observed);
        let record = || self.recorder.record(entry, observed);
        Receipt::of(py, if waits { py.detach(record) } else { record() })
    }

    /// Closes the call of `receipt`.
    fn outcome(&self, receipt: &Receipt, ending: &Bound<'_, PyAny>, result: &Bound<'_, PyAny>) -> PyResult<Receipt> {
        if !receipt.is_call() {
            return Err(PyValueError::new_err("an outcome needs a `tool_call` to close"));
        }
        let Ending { status, error } = from_python(ending)?;
        let entry = Entry { error, ..receipt.0.entry.outcome(status) };
        let observed = Observed { result: (!result.is_none()).then(|| to_json(result)), ..Observed::default() };
        let appended = self.recorder.append(entry, observed);
        // A call that is left pending may get another outcome.
        if status != Status::Pending {
            receipt.0.end_call();
        }
        Receipt::of(ending.py(), appended)
    }

    /// Waits for each receipt in the background. `None` stands for opening the stream.
    fn start_waiting(&self, receipts: Vec<Option<PyRef<'_, Receipt>>>, bell: &Bell) -> PyResult<Pending> {
        let receipts: Vec<_> = receipts.into_iter().map(|receipt| Some(receipt?.0.clone())).collect();
        let opener = receipts.iter().any(Option::is_none).then(|| self.recorder.clone());
        Pending::start(bell, receipts.len(), move |index| match &receipts[index] {
            Some(receipt) => receipt.wait(),
            None => opener.iter().try_for_each(|recorder| recorder.open()),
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
        let on_disk = || Error::Storage(format!("timed out while storing to {}", self.recorder.directory().display()));
        let timed_out = || Err(receipt.0.lateness().unwrap_or_else(on_disk));
        let waited = pending.and_then(|pending| pending.result(index)).unwrap_or_else(timed_out);
        finish(py, waited.or_else(|cause| self.recorder.give_up(&receipt.0, cause)))
    }

    fn is_open(&self) -> bool {
        self.recorder.is_open()
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        finish(py, py.detach(|| self.recorder.flush()))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        finish(py, py.detach(|| self.recorder.close()))
    }

    fn health<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &finish(py, Ok(self.recorder.health()))?)
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.recorder.is_delivering() {
            close_in_background(self.recorder.clone());
        }
    }
}

fn read_entry(entry: &Bound<'_, PyAny>) -> PyResult<Entry> {
    let (mut entry, free): (Entry, _) = from_python_beside(entry, ["args", "proposed_args"])?;
    [entry.args, entry.proposed_args] = free;
    Ok(entry)
}

fn read_observed(observed: Option<&Bound<'_, PyAny>>) -> PyResult<Observed> {
    let Some(observed) = observed else { return Ok(Observed::default()) };
    let (known, [handed_args, result]) = from_python_beside(observed, ["handed_args", "result"])?;
    Ok(Observed { handed_args, result, ..known })
}
