//! A call, its answers and its executions, for Python.

use std::sync::{Arc, Mutex};

use decision_ledger::{
    Credential, Kept,
    format::{Basis, Channel, Policy, Rationale, Resolution, Source, Status},
    parallel::lock,
    random_id,
};
use decision_ledger_adapters::{adk::Handle, langgraph};
use decision_ledger_calls::tracker::{
    self, Ending, Passage, Report, Request, Settings, Start, Stop, left_view, policy,
};
use pyo3::prelude::*;
use serde_json::json;

use super::{
    given::{self, Any, Site, label, optional_label, value, word},
    storing::{Storing, finish},
    writer::Writer,
};
use crate::{
    convert::from_python,
    values::{result_to_json, to_json},
};

pub type Tracked = Arc<Mutex<tracker::Call>>;

fn basis(is_certain: bool) -> Basis {
    if is_certain { Basis::Observed } else { Basis::Inferred }
}

#[pyclass(frozen, module = "agent_decision_ledger.adapter")]
pub struct Answer(tracker::Answer);

#[pymethods]
impl Answer {
    #[new]
    #[pyo3(signature = (resolution, payload=None, *, args=None))]
    fn new(resolution: &str, payload: Option<&Any<'_>>, args: Option<&Any<'_>>) -> PyResult<Self> {
        Ok(Self(tracker::Answer {
            payload: value(payload),
            args: value(args),
            ..tracker::Answer::new(word(resolution)?)
        }))
    }

    /// With a `count`, the interrupt is a batch of so many requests.
    #[staticmethod]
    fn to_interrupt(submitted: &Any<'_>, count: Option<usize>) -> Vec<Self> {
        let submitted = to_json(submitted);
        match count {
            Some(count) => langgraph::answers_to_batch(&submitted, count).into_iter().map(Self).collect(),
            None => vec![Self(langgraph::answer_to_one(&submitted))],
        }
    }

    #[getter]
    fn allows(&self) -> bool {
        self.0.allows()
    }

    #[getter]
    fn is_verdict(&self) -> bool {
        self.0.allows() || self.0.resolution == Resolution::Rejected
    }
}

#[pyclass(frozen, module = "agent_decision_ledger.adapter")]
pub struct Call {
    pub writer: Arc<Writer>,
    pub tracked: Tracked,
    /// Where an ADK run knows it.
    pub handle: Option<Handle>,
    is_dispatched: Mutex<bool>,
    /// Keeps the secrets of its reply's other calls masked in the words that it shares with them.
    _kept: Option<Vec<Kept>>,
}

impl Call {
    pub fn of(writer: &Arc<Writer>, call: tracker::Call, handle: Option<Handle>) -> Self {
        Self {
            writer: writer.clone(),
            tracked: Arc::new(Mutex::new(call)),
            handle,
            is_dispatched: false.into(),
            _kept: None,
        }
    }

    pub fn keeping(self, kept: Option<Vec<Kept>>) -> Self {
        Self { _kept: kept, ..self }
    }

    fn store(&self, py: Python<'_>, make: impl FnOnce(&mut tracker::Call, &Settings) -> Report) -> PyResult<Storing> {
        let report = make(&mut lock(&self.tracked), &self.writer.settings);
        Storing::of(py, &self.writer, [report])
    }

    pub fn stop(&self, py: Python<'_>, stop: Stop) -> PyResult<Storing> {
        self.store(py, |call, settings| {
            // A refusal under the id of an attempt that ran would say that its tool did not act.
            if call.is_decided() {
                call.begin_attempt(random_id());
            }
            call.stopped(stop, settings)
        })
    }

    /// What was proposed for a tool that keeps no arguments must not be stored under another tool's name.
    fn rename(&self, call: &mut tracker::Call, tool: Option<String>) {
        let Some(tool) = tool.filter(|tool| call.about.tool.as_ref() != Some(tool)) else { return };
        let earlier = call.about.tool.replace(tool).unwrap_or_default();
        if self.writer.each().any(|recorder| recorder.options().mask.keeps_no_args(&earlier)) {
            call.about.proposed_args = None;
        }
    }
}

#[pymethods]
impl Call {
    #[getter]
    fn attempt_id(&self) -> Option<String> {
        lock(&self.tracked).about.attempt_id.clone()
    }

    #[getter]
    fn is_decided(&self) -> bool {
        lock(&self.tracked).is_decided()
    }

    #[getter]
    fn follows_a_request(&self) -> bool {
        lock(&self.tracked).about.confirmation_id.is_some()
    }

    #[getter]
    fn was_answered_in_its_place(&self) -> bool {
        matches!(lock(&self.tracked).resolution(), Some(Resolution::Rejected | Resolution::Responded))
    }

    fn seen_at(&self, site: &Any<'_>) -> PyResult<()> {
        Site::of(Some(site)).map(|site| site.give_to(&mut lock(&self.tracked).about))
    }

    #[pyo3(signature = (said, args=None))]
    fn came_from_model(&self, said: &Any<'_>, args: Option<&Any<'_>>) {
        let (said, args) = (label(said), value(args));
        let about = &mut lock(&self.tracked).about;
        about.model_rationale = said.map(Rationale::said);
        about.proposed_args = args.or(about.proposed_args.take());
    }

    fn added_by(&self, guard: &Any<'_>) {
        let native = json!({"added_by": label(guard)});
        let about = &mut lock(&self.tracked).about;
        (about.proposed_args, about.model_rationale, about.native) = (None, None, Some(native));
    }

    #[pyo3(signature = (guard, args=None, *, tool=None))]
    fn changed_by(&self, guard: &Any<'_>, args: Option<&Any<'_>>, tool: Option<&Any<'_>>) {
        let (guard, args) = (label(guard).unwrap_or_default(), value(args));
        let mut call = lock(&self.tracked);
        self.rename(&mut call, optional_label(tool));
        call.about.args = args.or(call.about.args.take());
        call.changed_by(guard);
    }

    fn answer_changed_by(&self, guard: &Any<'_>) {
        let guard = label(guard).unwrap_or_default();
        let mut call = lock(&self.tracked);
        call.about.native = Some(json!({"answer_changed_by": guard}));
        call.changed_by(guard);
    }

    fn resumes(&self) {
        lock(&self.tracked).observed.is_resumed = true;
    }

    fn may_be_invented(&self) {
        lock(&self.tracked).observed.invented_tool = true;
    }

    #[pyo3(signature = (credential, secrets=None))]
    fn uses(&self, credential: &Any<'_>, secrets: Option<&Any<'_>>) -> PyResult<()> {
        let credential: Option<Credential> = from_python(credential)?;
        let secrets: Vec<String> = secrets.map(from_python).transpose()?.unwrap_or_default();
        self.writer.conceal(&secrets);
        let observed = &mut lock(&self.tracked).observed;
        (observed.credential, observed.secrets) = (credential, secrets);
        Ok(())
    }

    #[pyo3(signature = (ruling, *, edited=None, asks=false, is_late=false))]
    fn guard_ruled(
        &self,
        ruling: &Any<'_>,
        edited: Option<&Any<'_>>,
        asks: bool,
        is_late: bool,
    ) -> PyResult<Option<Storing>> {
        let passage = Passage { edited: value(edited), asks_approval: asks, is_overlooked: false };
        let (py, ruling) = (ruling.py(), given::ruling(ruling)?);
        let mut call = lock(&self.tracked);
        if call.is_decided() && !is_late {
            call.propose_again(random_id());
            *lock(&self.is_dispatched) = false;
        }
        let report = call.guard_ruled(ruling, passage, &self.writer.settings);
        drop(call);
        Storing::maybe(py, &self.writer, report)
    }

    fn allowed_by(&self, ruling: &Any<'_>) -> PyResult<()> {
        given::ruling(ruling).map(|ruling| lock(&self.tracked).allowed_by(&ruling))
    }

    fn asked_by(&self, ruling: &Any<'_>) -> PyResult<()> {
        given::ruling(ruling).map(|ruling| lock(&self.tracked).asked_by(&ruling))
    }

    #[pyo3(signature = (confirmation_id, *, by=None, shown=None, hint=None, native=None))]
    fn asked(
        &self,
        py: Python<'_>,
        confirmation_id: String,
        by: Option<&Any<'_>>,
        shown: Option<&Any<'_>>,
        hint: Option<&Any<'_>>,
        native: Option<&Any<'_>>,
    ) -> PyResult<Storing> {
        let asked_by = by.map(given::ruling).transpose()?.map(|ruling| ruling.policy());
        let (shown, hint, native) = (value(shown), optional_label(hint), value(native));
        self.store(py, |call, _| call.asked(Request { confirmation_id, shown, hint, native, asked_by }))
    }

    #[pyo3(signature = (confirmation_id, answer, *, approver=None, is_certain=true, binds=true))]
    fn answered(
        &self,
        py: Python<'_>,
        confirmation_id: String,
        answer: &Answer,
        approver: Option<&Any<'_>>,
        is_certain: bool,
        binds: bool,
    ) -> PyResult<Storing> {
        let (approver, approver_kind) = given::approver(approver)?;
        let answer = tracker::Answer { approver, approver_kind, channel: Some(Channel::Client), ..answer.0.clone() };
        self.store(py, |call, _| {
            let call = if binds { call } else { &mut call.clone() };
            call.about.confirmation_id = Some(confirmation_id);
            call.answered(answer, policy(Source::Confirmation, basis(is_certain)))
        })
    }

    #[pyo3(signature = (confirmation_id, answer=None, *, is_certain=true))]
    fn follows(&self, confirmation_id: String, answer: Option<&Answer>, is_certain: bool) {
        lock(&self.tracked).follows(confirmation_id, answer.map(|answer| answer.0.resolution), basis(is_certain));
    }

    #[pyo3(signature = (is_confirmed, payload=None))]
    fn is_handed(&self, is_confirmed: bool, payload: Option<&Any<'_>>) {
        let (resolution, payload) =
            (if is_confirmed { Resolution::Approved } else { Resolution::Rejected }, value(payload));
        lock(&self.tracked).applies(resolution, payload);
    }

    fn dispatched(&self) -> Option<String> {
        let mut call = lock(&self.tracked);
        call.go_on();
        if std::mem::replace(&mut *lock(&self.is_dispatched), true) || call.is_decided() {
            call.begin_attempt(random_id());
        }
        call.about.attempt_id.clone()
    }

    #[pyo3(signature = (args, evidence="dispatched", *, tool=None, handed=None, attempt_id=None))]
    fn started(
        &self,
        args: &Any<'_>,
        evidence: &str,
        tool: Option<&Any<'_>>,
        handed: Option<&Any<'_>>,
        attempt_id: Option<String>,
    ) -> PyResult<Execution> {
        let start = Start { evidence: Some(word(evidence)?), handed_args: value(handed), otherwise: None };
        let (py, args, tool) = (args.py(), value(Some(args)), optional_label(tool));
        let mut call = lock(&self.tracked);
        if let Some(attempt_id) = attempt_id.or_else(|| call.is_decided().then(random_id)) {
            call.begin_attempt(attempt_id);
        }
        self.rename(&mut call, tool);
        call.about.args = args;
        let (reports, execution) = call.started(start, &self.writer.settings);
        drop(call);
        let storing = Py::new(py, Storing::of(py, &self.writer, reports)?)?;
        Ok(Execution { storing, call: self.tracked.clone(), tracked: Mutex::new(execution) })
    }

    fn stopped_by_last_guard(&self, py: Python<'_>) -> PyResult<Option<Storing>> {
        let report = lock(&self.tracked).stopped_by_guard(&self.writer.settings);
        Storing::maybe(py, &self.writer, report)
    }

    fn stopped_by(&self, ruling: &Any<'_>) -> PyResult<Storing> {
        self.stop(ruling.py(), Stop::Guard(given::ruling(ruling)?))
    }

    fn dropped_by(&self, ruling: &Any<'_>) -> PyResult<Storing> {
        self.stop(ruling.py(), Stop::Dropped(given::ruling(ruling)?))
    }

    #[pyo3(signature = (told=None))]
    fn stopped_by_answer(&self, py: Python<'_>, told: Option<&Any<'_>>) -> PyResult<Storing> {
        self.stop(py, Stop::Answer { basis: Basis::Observed, told: value(told) })
    }

    #[pyo3(signature = (rule, told=None, *, is_certain=true))]
    fn stopped_by_framework(
        &self,
        py: Python<'_>,
        rule: String,
        told: Option<&Any<'_>>,
        is_certain: bool,
    ) -> PyResult<Storing> {
        let policy = Policy { rule: Some(rule), ..policy(Source::Framework, basis(is_certain)) };
        self.stop(py, Stop::Denied { policy, told: value(told) })
    }

    fn answered_or_run_by(&self, ruling: &Any<'_>) -> PyResult<Storing> {
        let (py, ruling) = (ruling.py(), given::ruling(ruling)?);
        self.store(py, |call, settings| call.answered_or_run_by(ruling, settings))
    }
}

#[pyclass(frozen, module = "agent_decision_ledger.adapter")]
pub struct Execution {
    storing: Py<Storing>,
    call: Tracked,
    tracked: Mutex<tracker::Execution>,
}

impl Execution {
    fn writer(&self) -> &Arc<Writer> {
        self.storing.get().writer()
    }
}

#[pymethods]
impl Execution {
    #[getter]
    fn attempt_id(&self) -> Option<String> {
        lock(&self.tracked).about.attempt_id.clone()
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        self.storing.get().wait(py)
    }

    fn __await__<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        Storing::__await__(self.storing.bind(py))
    }

    fn declared(&self, ruling: &Any<'_>) -> PyResult<Option<Storing>> {
        let (py, ruling) = (ruling.py(), given::ruling(ruling)?);
        let report = lock(&self.call).tool_ruled(&mut lock(&self.tracked), ruling, &self.writer().settings);
        Storing::maybe(py, self.writer(), report)
    }

    #[pyo3(signature = (status="returned", *, result=None, error=None, is_error=false, goes_on=false, hold=false))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn ended(
        &self,
        py: Python<'_>,
        status: &str,
        result: Option<&Any<'_>>,
        error: Option<&Any<'_>>,
        is_error: bool,
        goes_on: bool,
        hold: bool,
    ) -> PyResult<()> {
        let result = result.filter(|result| !result.is_none()).map(result_to_json);
        let ending = Ending { status: word(status)?, result, error: optional_label(error), is_error, goes_on };
        lock(&self.tracked).ended(ending);
        if hold { Ok(()) } else { self.close(py) }
    }

    fn replaced_by(&self, ruling: &Any<'_>) -> PyResult<()> {
        given::ruling(ruling).map(|ruling| lock(&self.tracked).replaced(&ruling))
    }

    fn screened(&self, ruling: &Any<'_>, is_replaced: bool) -> PyResult<Option<Storing>> {
        let (py, ruling) = (ruling.py(), given::ruling(ruling)?);
        let report = lock(&self.tracked).screened(ruling, is_replaced, &self.writer().settings);
        Storing::maybe(py, self.writer(), report)
    }

    fn left_view(&self, py: Python<'_>, boundary: &str) -> PyResult<Storing> {
        let report = left_view(lock(&self.tracked).about.clone(), word(boundary)?);
        Storing::of(py, self.writer(), [report])
    }

    fn note(&self, name: &str, fact: &Any<'_>) {
        let fact = to_json(fact);
        lock(&self.tracked).note(name, fact);
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let reports = lock(&self.tracked).close();
        // A call that is left pending may get another outcome.
        let has_ended = reports.first().is_some_and(|outcome| outcome.entry.status != Some(Status::Pending));
        let calls = self.storing.get().calls(py)?;
        let copies = std::iter::repeat_n(reports, calls.len());
        for ((ledger, call), reports) in calls.into_iter().zip(copies) {
            for report in reports {
                finish(py, self.writer().append(ledger, report))?;
            }
            if has_ended {
                call.end_call();
            }
        }
        Ok(())
    }
}
