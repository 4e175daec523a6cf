//! One run of an agent, for Python.

use std::sync::{Arc, Mutex, atomic::Ordering};

use decision_ledger::{
    ProposedCall,
    format::{Boundary, Entry, Rationale, Setup},
    parallel::lock,
    random_id,
};
use decision_ledger_calls::tracker::{self, Screening, Settings, Steps, left_view, linked, screened};
use pyo3::{exceptions::PyValueError, intern, prelude::*};

use super::{
    call::Call,
    given::{self, Any, Site, label, optional_label, value, word},
    storing::{Storing, finish},
    writer::Writer,
};
use crate::{
    convert::from_python,
    recorder::{Kept, Recorder},
    values::{result_to_json, to_json},
};

#[pyclass(frozen, module = "agent_decision_ledger.adapter")]
pub struct Run {
    pub writer: Arc<Writer>,
    steps: Mutex<Steps>,
}

impl Run {
    /// What every entry has that is made at this site.
    pub fn context(writer: &Writer, site: Option<&Any<'_>>) -> PyResult<Entry> {
        let mut context = writer.scope.clone();
        Site::of(site)?.give_to(&mut context);
        Ok(context)
    }

    fn kept_for(&self, calls: Vec<ProposedCall>) -> Vec<decision_ledger::Kept> {
        self.writer.each().map(|recorder| recorder.foresee(calls.clone())).collect()
    }
}

#[pymethods]
impl Run {
    #[new]
    #[pyo3(signature = (
        ledgers, framework, *, session_id=None, invocation_id=None, user_id=None, app=None, version=None, limits=Vec::new(),
        within=None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        ledgers: Vec<Any<'_>>,
        framework: String,
        session_id: Option<&Any<'_>>,
        invocation_id: Option<&Any<'_>>,
        user_id: Option<&Any<'_>>,
        app: Option<&Any<'_>>,
        version: Option<String>,
        limits: Vec<String>,
        within: Option<&Self>,
    ) -> PyResult<Self> {
        let recorder_of =
            |ledger: &Any<'_>| Ok(ledger.getattr(intern!(ledger.py(), "_recorder"))?.cast_into::<Recorder>()?.unbind());
        let recorders: Vec<Py<Recorder>> = ledgers.iter().map(recorder_of).collect::<PyResult<_>>()?;
        if (1..recorders.len()).any(|later| recorders[..later].iter().any(|earlier| earlier.is(&recorders[later]))) {
            return Err(PyValueError::new_err("a ledger is listed twice, so it would get each decision twice"));
        }
        let claims: Vec<_> = recorders.iter().filter_map(|recorder| recorder.get().place_of_claims()).collect();
        if (1..claims.len()).any(|later| claims[..later].contains(&claims[later])) {
            return Err(PyValueError::new_err("two ledgers share their claims; enforce approvals in only one of them"));
        }
        let mut settings = Settings::default();
        recorders.iter().for_each(|recorder| settings.add(&recorder.get().inner().options().tracking));
        let [session_id, invocation_id, user_id, app] = [session_id, invocation_id, user_id, app].map(optional_label);
        let framework = Some(framework);
        let setup = (version.is_some() || !limits.is_empty()).then(|| Entry {
            framework: framework.clone(),
            setup: Some(Setup { framework_version: version, limits, ..Setup::default() }),
            ..Entry::default()
        });
        let invocation_id = invocation_id.or_else(|| Some(random_id()));
        let scope = Entry { framework, session_id, invocation_id, user_id, app, ..Entry::default() };
        let concealed = within.map(|outer| outer.writer.concealed.clone()).unwrap_or_default();
        let writer = Arc::new(Writer { recorders, settings, scope, setup, concealed, count: 0.into() });
        Ok(Self { writer, steps: Mutex::default() })
    }

    #[getter]
    fn count(&self) -> u64 {
        self.writer.count.load(Ordering::Relaxed)
    }

    fn opened(&self) -> Storing {
        Storing::opening(&self.writer)
    }

    fn set_up(&self, agent: &Any<'_>, setup: &Any<'_>) -> PyResult<Option<String>> {
        let Entry { framework, app, .. } = self.writer.scope.clone();
        let entry = Entry { framework, app, agent: label(agent), setup: Some(from_python(setup)?), ..Entry::default() };
        let ids = self.writer.each().map(|recorder| recorder.setup(entry.clone()));
        Ok(finish(agent.py(), ids.collect::<Result<Vec<_>, _>>())?.pop())
    }

    #[pyo3(signature = (said, *, site=None))]
    fn heard(&self, said: &Any<'_>, site: Option<&Any<'_>>) -> PyResult<()> {
        let (said, context) = (to_json(said), Self::context(&self.writer, site)?);
        self.writer.each().for_each(|recorder| recorder.hear(&context, &said));
        Ok(())
    }

    fn withhold_results(&self, tool: &Any<'_>) {
        let call = Entry { tool: label(tool), ..self.writer.scope.clone() };
        self.writer.each().for_each(|recorder| recorder.withhold_results(&call));
    }

    fn last_heard(&self) -> Option<String> {
        let of_each = self.writer.each().map(|recorder| recorder.last_heard(&self.writer.scope));
        of_each.reduce(|one, other| one.filter(|one| Some(one) == other.as_ref()))?
    }

    fn recall_result(&self, tool: &Any<'_>, invocation_id: &Any<'_>, result: &Any<'_>) {
        let call = Entry { tool: label(tool), invocation_id: label(invocation_id), ..self.writer.scope.clone() };
        let result = result_to_json(result);
        self.writer.each().for_each(|recorder| recorder.recall_result(&call, &result));
    }

    fn conceal(&self, secrets: &Any<'_>) -> PyResult<()> {
        from_python::<Vec<String>>(secrets).map(|secrets| self.writer.conceal(&secrets))
    }

    fn foresee(&self, calls: Vec<(Any<'_>, Any<'_>)>) -> Kept {
        let session_id = &self.writer.scope.session_id;
        let proposed = |(tool, args): &(Any<'_>, Any<'_>)| ProposedCall {
            session_id: session_id.clone(),
            tool: label(tool),
            args: to_json(args),
        };
        self.kept_for(calls.iter().map(proposed).collect()).into()
    }

    #[pyo3(signature = (calls, said=None, *, site=None, calls_before=None, beside=None))]
    fn replied(
        &self,
        calls: Vec<(Any<'_>, Any<'_>, Any<'_>)>,
        said: Option<&Any<'_>>,
        site: Option<&Any<'_>>,
        calls_before: Option<u32>,
        beside: Option<&Call>,
    ) -> PyResult<Vec<Call>> {
        let context =
            Entry { model_rationale: optional_label(said).map(Rationale::said), ..Self::context(&self.writer, site)? };
        let propose = |(tool, args, call_id): &(Any<'_>, Any<'_>, Any<'_>)| {
            let mut call = new_call(tool, Some(args), Some(call_id), context.clone());
            call.about.proposed_args = call.about.args.clone();
            call
        };
        let mut calls: Vec<_> = calls.iter().map(propose).collect();
        let mut own_steps = lock(&self.steps);
        let mut given_steps = calls_before.map(Steps::after);
        let mut first_step = beside.and_then(|sibling| {
            let about = &lock(&sibling.tracked).about;
            about.reply_step.or(about.step)
        });
        let steps = given_steps.as_mut().unwrap_or(&mut own_steps);
        for call in &mut calls {
            let position = steps.take_in(&mut first_step);
            position.give_to(&mut call.about);
            call.request_id = position.step.map(|step| step.to_string());
        }
        drop(own_steps);

        let shares_words = calls.len() > 1 && context.model_rationale.is_some();
        let kept = shares_words.then(|| self.kept_for(calls.iter().map(|call| (&call.about).into()).collect()));
        Ok(calls.into_iter().map(|call| Call::of(&self.writer, call, None).keeping(kept.clone())).collect())
    }

    #[pyo3(signature = (tool, args=None, call_id=None, *, site=None))]
    fn call(
        &self,
        tool: &Any<'_>,
        args: Option<&Any<'_>>,
        call_id: Option<&Any<'_>>,
        site: Option<&Any<'_>>,
    ) -> PyResult<Call> {
        Ok(Call::of(&self.writer, new_call(tool, args, call_id, Self::context(&self.writer, site)?), None))
    }

    #[pyo3(signature = (stage, ruling, *, preempts=false, site=None))]
    fn screened(
        &self,
        stage: &str,
        ruling: &Any<'_>,
        preempts: bool,
        site: Option<&Any<'_>>,
    ) -> PyResult<Option<Storing>> {
        let (py, ruling) = (ruling.py(), given::ruling(ruling)?);
        let screening = match (&ruling.answer, preempts) {
            (None, _) => Screening::Untouched,
            (Some(_), true) => Screening::Preempted,
            (Some(_), false) => Screening::Rewritten,
        };
        let report =
            screened(Self::context(&self.writer, site)?, word(stage)?, screening, ruling, &self.writer.settings);
        Storing::maybe(py, &self.writer, report)
    }

    #[pyo3(signature = (*, site=None))]
    fn handed_over(&self, py: Python<'_>, site: Option<&Any<'_>>) -> PyResult<(String, Storing)> {
        let hand_over_id = random_id();
        let context = Entry { attempt_id: Some(hand_over_id.clone()), ..Self::context(&self.writer, site)? };
        let report = left_view(context, Boundary::RemoteAgent);
        Ok((hand_over_id, Storing::of(py, &self.writer, [report])?))
    }

    #[pyo3(signature = (side, context_id, *, hand_over_id=None, site=None))]
    fn linked(
        &self,
        side: &str,
        context_id: &Any<'_>,
        hand_over_id: Option<String>,
        site: Option<&Any<'_>>,
    ) -> PyResult<Storing> {
        let context = Entry { attempt_id: hand_over_id, ..Self::context(&self.writer, site)? };
        let report = linked(context, word(side)?, label(context_id).unwrap_or_default());
        Storing::of(context_id.py(), &self.writer, [report])
    }

    #[pyo3(signature = (since=0))]
    fn end(&self, since: u64) -> Option<Storing> {
        self.writer.each().for_each(decision_ledger::Recorder::hurry);
        let must_wait = self.count() > since && self.writer.each().any(decision_ledger::Recorder::waits_at_end);
        must_wait.then(|| Storing::securing(&self.writer))
    }
}

/// Without a tool it stands for a request that is about no call, and has no attempts.
fn new_call(tool: &Any<'_>, args: Option<&Any<'_>>, call_id: Option<&Any<'_>>, context: Entry) -> tracker::Call {
    let tool = label(tool);
    let attempt_id = tool.as_ref().map(|_| random_id());
    tracker::Call::new(Entry { tool, args: value(args), call_id: optional_label(call_id), attempt_id, ..context })
}
