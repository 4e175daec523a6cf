//! One call, from its proposal through guards and approval to each of its attempts.

use decision_ledger_format::{
    Basis, Boundary, Check, Confirmation, Decision, Entry, Evidence, Kind, Policy, Resolution, Source, Stage, Verdict,
};
use serde_json::Value;

use super::{
    approval::{Answer, Request, confirmation_id, identity_of},
    content::left_view,
    execution::Execution,
    report::{Observed, Report, policy},
    ruling::{DeclaredOutcome, Ruling},
    settings::Settings,
};
use crate::reading::read_resolution;

/// What else a guard did as a call passed it.
#[derive(Clone, Debug, Default)]
pub struct Passage {
    /// The arguments as it left them, if it edited them.
    pub edited: Option<Value>,
    pub asks_approval: bool,
    /// It raised, and the framework goes on as if it had not.
    pub is_overlooked: bool,
}

/// What is seen as a tool starts.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub evidence: Option<Evidence>,
    /// The arguments as handed to the tool, if it coerced or dropped some before its body got the call's.
    pub handed_args: Option<Value>,
    /// Who let it through, unless a guard or an answer that the call was told of did.
    pub otherwise: Option<Policy>,
}

/// Why a tool did not run.
#[derive(Clone, Debug)]
pub enum Stop {
    /// A guard answered in its place, or raised.
    Guard(Ruling),
    /// A guard took the call out of the model's reply, or raised on seeing that.
    Dropped(Ruling),
    /// The answer to the request rejected it, or stood in for its result.
    Answer { basis: Basis, told: Option<Value> },
    /// The framework says that it, or something that it names, denied the call.
    Denied { policy: Policy, told: Option<Value> },
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// What every entry about it has. Its `args` are the newest that are known.
    pub about: Entry,
    /// What the recorder is told beside each of its attempts.
    pub observed: Observed,
    /// What tells it from the invocation's other calls on any host, if it is to be a request for approval itself.
    pub request_id: Option<String>,
    is_decided: bool,
    /// The guard that answered last. The framework may yet go on to the next, or to the tool.
    answered_by: Option<Ruling>,
    allowed_by: Option<Policy>,
    asked_by: Option<Policy>,
    /// What the answer that it follows said, and the policy that a run on it has.
    approval: Option<(Resolution, Policy)>,
}

impl Call {
    pub fn new(about: Entry) -> Self {
        Self { about, ..Self::default() }
    }

    /// Whether an entry says that the current attempt ran or did not.
    pub fn is_decided(&self) -> bool {
        self.is_decided
    }

    /// What the answer that it follows said.
    pub fn resolution(&self) -> Option<Resolution> {
        self.approval.as_ref().map(|(resolution, _)| *resolution)
    }

    /// Begins another pass through the framework.
    pub fn begin_attempt(&mut self, attempt_id: String) {
        self.about.attempt_id = Some(attempt_id);
        self.is_decided = false;
    }

    /// Begins an attempt that the guards see afresh.
    pub fn propose_again(&mut self, attempt_id: String) {
        self.begin_attempt(attempt_id);
        self.about.checks = None;
        self.allowed_by = None;
    }

    /// For a call that is yet to be decided, where nothing shows a tool start.
    pub fn proposal(&self) -> Report {
        let args = self.about.proposed_args.clone().or_else(|| self.about.args.clone());
        self.report(Entry { kind: Kind::Proposal, args, proposed_args: None, checks: None, ..self.about.clone() })
    }

    /// Notes that a guard edited the call before it was dispatched, or the answer that it follows.
    pub fn changed_by(&mut self, guard: String) {
        self.add_check(Some(guard), Verdict::Changed);
    }

    /// Notes what a guard did before the tool. Only one that raised settles the call at once.
    pub fn guard_ruled(&mut self, ruling: Ruling, passage: Passage, settings: &Settings) -> Option<Report> {
        self.go_on();
        let mut verdict = if passage.edited.is_some() { Verdict::Changed } else { Verdict::Passed };
        self.about.args = passage.edited.or(self.about.args.take());
        let by = ruling.by.clone();
        if self.is_decided {
            // The guard ran the tool itself, so what it answers is the result.
        } else if ruling.raised && passage.is_overlooked {
            verdict = Verdict::Raised;
        } else if ruling.raised {
            self.add_check(by, Verdict::Raised);
            return Some(self.stopped(Stop::Guard(ruling), settings));
        } else if passage.asks_approval && self.asked_by.is_none() {
            verdict = Verdict::Escalated;
            self.asked_by = Some(ruling.policy());
        } else if ruling.has_answered() {
            verdict = Verdict::Stopped;
            self.answered_by = Some(ruling);
        } else if ruling.allows() {
            self.allowed_by = Some(ruling.policy());
        }
        self.add_check(by, verdict);
        None
    }

    /// Notes a rule that let the call through, where the framework does not list the guards that it passed.
    pub fn allowed_by(&mut self, ruling: &Ruling) {
        if ruling.allows() {
            self.allowed_by = Some(ruling.policy());
        }
    }

    /// Notes who asks for approval, unless that is known already. The request follows.
    pub fn asked_by(&mut self, ruling: &Ruling) {
        self.asked_by.get_or_insert_with(|| ruling.policy());
    }

    /// Notes that the framework went on after a guard's answer, which therefore stopped nothing.
    pub fn go_on(&mut self) {
        if self.answered_by.take().is_some()
            && let Some(check) = self.about.checks.iter_mut().flatten().next_back()
        {
            check.verdict = Verdict::Passed;
        }
    }

    pub fn asked(&mut self, request: Request) -> Report {
        let Request { confirmation_id, shown, hint, native, asked_by } = request;
        self.about.confirmation_id = Some(confirmation_id);
        self.approval = None;
        let asked_by = asked_by.or(self.asked_by.take()).unwrap_or(policy(Source::Confirmation, Basis::Observed));
        self.report(Entry {
            decision: Some(Decision::ConfirmationRequired),
            policy: Some(asked_by),
            confirmation: Some(Confirmation { hint, ..Confirmation::default() }),
            args: shown.or_else(|| self.about.args.clone()),
            native: native.or_else(|| self.about.native.clone()),
            ..self.about.clone()
        })
    }

    /// An answer to the request that `about.confirmation_id` names. `by` says how it is known.
    pub fn answered(&mut self, answer: Answer, by: Policy) -> Report {
        self.approval = Some((answer.resolution, by.clone()));
        answer.report(&self.about, by)
    }

    /// Ties the attempts to come to a request, whose answer may have been recorded elsewhere.
    pub fn follows(&mut self, confirmation_id: String, resolution: Option<Resolution>, basis: Basis) {
        self.about.confirmation_id = Some(confirmation_id);
        self.approval = resolution.map(|resolution| (resolution, policy(Source::Confirmation, basis)));
    }

    /// Notes the answer that the framework is seen to hand to this attempt.
    pub fn applies(&mut self, resolution: Resolution, payload: Option<Value>) {
        self.about.confirmation = Some(applied(resolution, payload));
        self.approval = Some((resolution, policy(Source::Confirmation, Basis::Observed)));
    }

    /// The `tool_call`, followed by a request if the tool is one that asks a person.
    pub fn started(&mut self, start: Start, settings: &Settings) -> (Vec<Report>, Execution) {
        self.go_on();
        self.is_decided = true;
        let approval = self.approval.as_ref().filter(|(said, _)| said.allows()).map(|(_, policy)| policy.clone());
        let mut run = self.report(Entry {
            decision: Some(Decision::ToolCall),
            policy: approval.or_else(|| self.allowed_by.clone()).or(start.otherwise),
            evidence: start.evidence,
            ..self.about.clone()
        });
        run.observed.handed_args = start.handed_args;
        run.observed.after_the_fact = matches!(start.evidence, None | Some(Evidence::Reported));
        let mut reports = vec![run];
        if let Some(confirmation_id) = self.own_request(settings) {
            let mut asking = Self::new(Entry { confirmation: None, ..self.about.clone() });
            let asked_by = Some(policy(Source::ApprovalTool, Basis::Declared));
            reports.push(asking.asked(Request { confirmation_id, asked_by, ..Request::default() }));
        }
        (reports, self.execution(settings))
    }

    /// The current attempt's tool, which is known to have started.
    pub fn execution(&self, settings: &Settings) -> Execution {
        Execution::of(&self.about).of_tool(self.own_request(settings), self.observed.invented_tool)
    }

    /// What a tool declared while it ran. This gives an entry if it says that it did not act.
    pub fn tool_ruled(&mut self, execution: &mut Execution, ruling: Ruling, settings: &Settings) -> Option<Report> {
        if !matches!(ruling.says(), Some(DeclaredOutcome::Deny | DeclaredOutcome::Substitute)) {
            execution.note_declaration(&ruling);
            return None;
        }
        let mut report = self.stopped(Stop::Guard(ruling), settings);
        report.entry.attempt_id = execution.about.attempt_id.clone();
        report.entry.evidence = Some(Evidence::Entered);
        Some(report)
    }

    /// The entry for a call that a guard answered, if one did and the framework did not go on.
    pub fn stopped_by_guard(&mut self, settings: &Settings) -> Option<Report> {
        let ruling = self.answered_by.take()?;
        Some(self.stopped(Stop::Guard(ruling), settings))
    }

    pub fn stopped(&mut self, stop: Stop, settings: &Settings) -> Report {
        self.is_decided = true;
        let mut entry = self.about.clone();
        let is_dropped = matches!(stop, Stop::Dropped(_));
        let (refuses, policy, answer) = match stop {
            Stop::Guard(mut ruling) | Stop::Dropped(mut ruling) => {
                if is_dropped {
                    entry.stage = Some(Stage::ModelOutput);
                    ruling.known.get_or_insert_default().outcome = ruling.says().or(Some(DeclaredOutcome::Deny));
                }
                let checks = entry.checks.get_or_insert_default();
                let verdict = if ruling.raised { Verdict::Raised } else { Verdict::Stopped };
                // Only a check says that a guard raised, so one that has no name is listed by its kind.
                let by = ruling.by.clone().or_else(|| ruling.raised.then(|| ruling.source.to_string()));
                let check = by.map(|by| Check { by, verdict });
                let is_listed = check.as_ref().is_some_and(|check| checks.contains(check));
                checks.extend(check.filter(|_| !is_listed && ruling.source != Source::ToolContext));
                entry.checks.take_if(|checks| checks.is_empty() && self.about.checks.is_none());
                let meaning = ruling.meaning(settings);
                (meaning.refuses, meaning.policy, ruling.answer)
            }
            Stop::Answer { basis, told } => {
                let resolution = self.resolution().unwrap_or(Resolution::Rejected);
                entry.confirmation.get_or_insert_with(|| applied(resolution, None));
                let by = self.approval.as_ref().map(|(_, by)| by.clone()).filter(|_| basis == Basis::Observed);
                (resolution != Resolution::Responded, by.unwrap_or(policy(Source::Confirmation, basis)), told)
            }
            Stop::Denied { policy, told } => (true, policy, told),
        };
        entry.decision = Some(if refuses { Decision::ToolRefused } else { Decision::ToolSubstituted });
        self.report(Entry { policy: Some(policy), answer, ..entry })
    }

    /// For a result that the client supplied, which is the answer if the tool is one that asks a person.
    /// `answer` says who gave it and how it came.
    pub fn client_supplied(&self, result: Value, answer: Answer, settings: &Settings) -> Report {
        let answered = self.own_request(settings).and_then(|request| Some((request, read_resolution(&result)?)));
        let mut report = match answered {
            Some((request, resolution)) => {
                let call = Entry { confirmation_id: Some(request), ..identity_of(&self.about) };
                let answer = Answer { resolution, payload: Some(result.clone()), ..answer };
                answer.report(&call, policy(Source::ApprovalTool, Basis::Inferred))
            }
            None => {
                let mut report = self.answered_unseen();
                report.entry.answer = Some(result.clone());
                report
            }
        };
        report.observed.result = Some(result);
        report
    }

    /// For a call that was answered by code which may also have run its tool unseen.
    pub fn answered_or_run_by(&mut self, ruling: Ruling, settings: &Settings) -> Report {
        if ruling.shows_a_stop(settings) { self.stopped(Stop::Guard(ruling), settings) } else { self.answered_unseen() }
    }

    /// For a call that got a result, although no tool was seen to run. Nothing shows that its tool exists.
    fn answered_unseen(&self) -> Report {
        let call = Entry { attempt_id: None, args: self.about.args.clone(), ..identity_of(&self.about) };
        let mut report = left_view(call, Boundary::ClientSuppliedResult);
        report.observed.invented_tool = true;
        report
    }

    /// The `confirmation_id` of the request that the call itself is, if its tool is one that asks a person.
    fn own_request(&self, settings: &Settings) -> Option<String> {
        if !settings.asks_approval(self.about.tool.as_deref()) {
            return None;
        }
        let request_id = self.request_id.as_ref().or(self.about.attempt_id.as_ref())?;
        let [session, invocation] = [&self.about.session_id, &self.about.invocation_id].map(Option::as_deref);
        Some(confirmation_id(session.unwrap_or_default(), invocation.unwrap_or_default(), request_id))
    }

    fn add_check(&mut self, by: Option<String>, verdict: Verdict) {
        if let Some(by) = by {
            self.about.checks.get_or_insert_default().push(Check { by, verdict });
        }
    }

    fn report(&self, entry: Entry) -> Report {
        Report { entry, observed: Observed { after_the_fact: true, ..self.observed.clone() } }
    }
}

fn applied(resolution: Resolution, response_payload: Option<Value>) -> Confirmation {
    Confirmation { required: true, resolution: Some(resolution), response_payload, ..Confirmation::default() }
}
