//! Entries on their way into a run's ledgers.

use std::sync::{Arc, Mutex, OnceLock};

use decision_ledger::{
    Error, Observed,
    format::{Decision, Entry, Evidence, Status},
    parallel::lock,
};
use decision_ledger_calls::tracker::Report;
use pyo3::{intern, prelude::*, types::PyTuple};

use super::{admission, given::Any, writer::Writer};
use crate::{
    background::{Bell, Pending},
    errors::{self, LedgerError},
    logging,
    recorder::{Receipt, Recorder},
};

/// Frameworks show an error's text to the end user or to the model. The cause is in the log and in `health()`.
const UNRECORDED: &str = "the decision ledger could not record this, so it was not done";

type Appended = (usize, Arc<decision_ledger::Receipt>);

#[derive(Default)]
struct State {
    /// They wait for a stream to be opened, which must not block an event loop.
    unwritten: Vec<(usize, Report)>,
    appended: Vec<Appended>,
    /// Whoever waited has stopped waiting, so no tool will start on these entries.
    is_abandoned: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Storing,
    /// Storing that also waits for the claims of approvals. It has a thread to itself, so that it holds up no other.
    Enforcing,
    Opening,
    /// Waiting for the sinks that hold the record, at the end of a run.
    Securing,
}

#[pyclass(frozen, module = "agent_decision_ledger.adapter")]
pub struct Storing {
    writer: Arc<Writer>,
    state: Mutex<State>,
    purpose: Purpose,
    #[pyo3(get)]
    is_urgent: bool,
    /// How enforcing ended. It is done once, however many wait for it.
    enforced: OnceLock<decision_ledger::Result<()>>,
}

impl Storing {
    /// Writes the reports to every ledger at once, unless a stream has to be opened first.
    pub fn of(py: Python<'_>, writer: &Arc<Writer>, reports: impl IntoIterator<Item = Report>) -> PyResult<Self> {
        Self::of_each(py, writer, writer.for_each_ledger(reports))
    }

    pub fn maybe(py: Python<'_>, writer: &Arc<Writer>, report: Option<Report>) -> PyResult<Option<Self>> {
        report.map(|report| Self::of(py, writer, [report])).transpose()
    }

    /// Each report comes with the position of its ledger.
    pub fn of_each(py: Python<'_>, writer: &Arc<Writer>, unwritten: Vec<(usize, Report)>) -> PyResult<Self> {
        unwritten.iter().for_each(|(_, report)| writer.note(report));
        let is_open = unwritten.is_empty() || writer.each().all(|recorder| recorder.is_open());
        let any = |is_so: fn(&decision_ledger::Recorder, &Entry, &Observed) -> bool| {
            unwritten.iter().any(|(ledger, report)| is_so(writer.recorder(*ledger), &report.entry, &report.observed))
        };
        let is_enforcing = any(decision_ledger::Recorder::waits_for_claims);
        let needs_claim = is_enforcing && any(decision_ledger::Recorder::needs_claim);
        let is_urgent = !is_open || is_enforcing || any(|_, _, observed| !observed.after_the_fact);
        let mut storing = Self::new(writer, if is_enforcing { Purpose::Enforcing } else { Purpose::Storing });
        storing.is_urgent = is_urgent;
        lock(&storing.state).unwritten = unwritten;
        if is_open && !needs_claim {
            finish(py, storing.append())?;
        }
        Ok(storing)
    }

    pub fn opening(writer: &Arc<Writer>) -> Self {
        Self::new(writer, Purpose::Opening)
    }

    pub fn securing(writer: &Arc<Writer>) -> Self {
        Self::new(writer, Purpose::Securing)
    }

    fn new(writer: &Arc<Writer>, purpose: Purpose) -> Self {
        Self { writer: writer.clone(), state: Mutex::default(), purpose, is_urgent: false, enforced: OnceLock::new() }
    }

    pub fn writer(&self) -> &Arc<Writer> {
        &self.writer
    }

    /// The `tool_call` in each ledger that took it.
    pub fn calls(&self, py: Python<'_>) -> PyResult<Vec<Appended>> {
        if self.purpose == Purpose::Enforcing {
            // An adapter that ends a call which it never waited for has run the tool, and the ledger must say so.
            lock(&self.state).unwritten.iter_mut().for_each(|(_, report)| report.observed.after_the_fact = true);
        }
        finish(py, self.append())?;
        let is_call = |(_, receipt): &&Appended| receipt.entry.decision == Some(Decision::ToolCall);
        Ok(lock(&self.state).appended.iter().filter(is_call).cloned().collect())
    }

    fn append(&self) -> decision_ledger::Result<()> {
        let unwritten = std::mem::take(&mut lock(&self.state).unwritten);
        self.append_all(unwritten)
    }

    fn append_all(&self, reports: Vec<(usize, Report)>) -> decision_ledger::Result<()> {
        let mut reports = reports.into_iter();
        while let Some((ledger, report)) = reports.next() {
            let receipt = self.writer.append(ledger, report).inspect_err(|_| {
                self.close_calls(None);
                admission::give_back(&self.writer, reports.as_slice());
            })?;
            lock(&self.state).appended.push((ledger, Arc::new(receipt)));
        }
        Ok(())
    }

    fn settle(&self) -> decision_ledger::Result<()> {
        self.unsettled().iter().try_for_each(|(ledger, receipt)| {
            self.writer.recorder(*ledger).settle(receipt).inspect_err(|_| self.close_calls(Some(receipt)))
        })
    }

    /// Claims an approval where one is needed, and then stores the call or its refusal. It blocks.
    fn enforce(&self) -> decision_ledger::Result<()> {
        let enforce = || {
            let mut reports = std::mem::take(&mut lock(&self.state).unwritten);
            let admitted = admission::admit(&self.writer, &mut reports);
            self.append_all(reports)?;
            if lock(&self.state).is_abandoned {
                self.close_calls(None);
            }
            self.settle()?;
            admitted.map_err(Error::Prevented)
        };
        self.enforced.get_or_init(enforce).clone()
    }

    /// The tool will not start, and every ledger that has its `tool_call` is told so. `closed` says that already.
    fn close_calls(&self, closed: Option<&Arc<decision_ledger::Receipt>>) {
        let awaits_start = |(_, receipt): &mut Appended| {
            receipt.entry.decision == Some(Decision::ToolCall) && receipt.entry.evidence != Some(Evidence::Reported)
        };
        let calls: Vec<_> = lock(&self.state).appended.extract_if(.., awaits_start).collect();
        for (ledger, receipt) in calls {
            if closed.is_none_or(|closed| !Arc::ptr_eq(closed, &receipt)) {
                let outcome = receipt.entry.outcome(Status::NotStarted);
                // An outcome that cannot be stored is counted, and is no error.
                let _ = self.writer.recorder(ledger).append(outcome, Observed::default());
            }
        }
    }

    fn unsettled(&self) -> Vec<Appended> {
        lock(&self.state).appended.iter().filter(|(_, receipt)| receipt.must_wait()).cloned().collect()
    }

    fn is_done(&self) -> bool {
        let state = lock(&self.state);
        match self.purpose {
            Purpose::Storing => state.unwritten.is_empty() && !state.appended.iter().any(|(_, one)| one.must_wait()),
            Purpose::Enforcing => self.enforced.get().is_some_and(Result::is_ok),
            Purpose::Opening => self.writer.each().all(|recorder| recorder.is_open()),
            Purpose::Securing => false,
        }
    }

    fn recorders(&self, py: Python<'_>, is_wanted: impl Fn(&decision_ledger::Recorder) -> bool) -> Vec<Py<Recorder>> {
        let wanted = self.writer.recorders.iter().filter(|recorder| is_wanted(recorder.get().inner()));
        wanted.map(|recorder| recorder.clone_ref(py)).collect()
    }
}

#[pymethods]
impl Storing {
    pub fn wait(&self, py: Python<'_>) -> PyResult<()> {
        if self.purpose == Purpose::Securing {
            let recorders = self.recorders(py, |recorder| recorder.waits_at_end());
            return waiting(py)?.call_method1(intern!(py, "secure_blocking"), (recorders,)).map(drop);
        }
        let settle = || {
            match self.purpose {
                Purpose::Enforcing => return self.enforce(),
                // The first entry meets the same failure, and applies `on_failure` to it.
                Purpose::Opening => self.writer.each().for_each(|recorder| drop(recorder.open())),
                Purpose::Storing | Purpose::Securing => {}
            }
            self.append()?;
            self.settle()
        };
        if self.is_done() { Ok(()) } else { finish(py, py.detach(settle)) }
    }

    pub fn __await__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        let (py, storing) = (this.py(), this.get());
        if storing.is_done() {
            return Ok(PyTuple::empty(py).try_iter()?.into_any());
        }
        let coroutine = match storing.purpose {
            Purpose::Securing => {
                let recorders = storing.recorders(py, |recorder| recorder.waits_at_end());
                waiting(py)?.call_method1(intern!(py, "secure"), (recorders,))?
            }
            Purpose::Enforcing => {
                let run = Arc::as_ptr(&storing.writer).addr();
                let timeout =
                    storing.writer.each().map(|recorder| recorder.options().timeout.as_secs_f64()).sum::<f64>();
                waiting(py)?.call_method1(intern!(py, "enforced"), (this, run, timeout))?
            }
            Purpose::Storing | Purpose::Opening => waiting(py)?.call_method1(intern!(py, "stored"), (this,))?,
        };
        coroutine.call_method0(intern!(py, "__await__"))
    }

    /// The recorders that must open a stream first.
    fn _unopened(&self, py: Python<'_>) -> Vec<Py<Recorder>> {
        let must_open = self.purpose == Purpose::Opening || !lock(&self.state).unwritten.is_empty();
        self.recorders(py, |recorder| must_open && !recorder.is_open())
    }

    /// Writes what is unwritten, and gives the entries that are to be waited for.
    fn _unsettled(&self, py: Python<'_>) -> PyResult<Vec<(Py<Recorder>, Receipt)>> {
        finish(py, self.append())?;
        let waits = self.unsettled().into_iter();
        Ok(waits.map(|(ledger, receipt)| (self.writer.recorders[ledger].clone_ref(py), receipt.into())).collect())
    }

    fn _start_enforcing(this: Py<Self>, bell: &Bell) -> PyResult<Pending> {
        Pending::start(bell, 1, move |_| this.get().enforce())
    }

    /// Raises what enforcing ended with. If it has not ended, it is given up.
    fn _finish_enforcing(&self, py: Python<'_>) -> PyResult<()> {
        match self.enforced.get() {
            Some(result) => finish(py, result.clone()),
            None => Err(self._give_up(None)),
        }
    }

    /// For a wait that failed on this entry, or with `None` was cancelled. It gives the error for a failure.
    fn _give_up(&self, failed: Option<&Receipt>) -> PyErr {
        lock(&self.state).is_abandoned = true;
        self.close_calls(failed.map(Receipt::inner));
        LedgerError::new_err(UNRECORDED)
    }
}

impl Drop for Storing {
    /// What has happened is recorded even if nobody waits for it. What was waiting to happen has not.
    fn drop(&mut self) {
        lock(&self.state).unwritten.retain(|(_, report)| report.observed.after_the_fact);
        if let Err(error) = self.append() {
            log::error!("an entry was not stored: {error}");
        }
    }
}

fn waiting(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import(intern!(py, "agent_decision_ledger._waiting"))
}

pub fn finish<T>(py: Python<'_>, result: decision_ledger::Result<T>) -> PyResult<T> {
    logging::pass_on(py);
    result.map_err(|error| match error {
        Error::Storage(_) => LedgerError::new_err(UNRECORDED),
        other => errors::to_python(other),
    })
}
