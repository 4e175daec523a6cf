//! One run of a tool, from its start to its outcome.

use decision_ledger_format::{Basis, Channel, Entry, Source, Stage, Status};
use serde_json::{Value, json};

use super::{
    approval::{Answer, identity_of},
    content::{Screening, screened},
    report::{Report, policy},
    ruling::{DeclaredOutcome, Ruling},
    settings::Settings,
};
use crate::reading::{read_early_resolution, read_resolution};

/// How a tool ended.
#[derive(Clone, Debug)]
pub struct Ending {
    pub status: Status,
    pub result: Option<Value>,
    pub error: Option<String>,
    /// The framework marks the result as an error, however it reads.
    pub is_error: bool,
    /// It is pending because its work goes on, and not because it stopped to ask for something.
    pub goes_on: bool,
}

impl Ending {
    pub fn new(status: Status) -> Self {
        Self { status, result: None, error: None, is_error: false, goes_on: false }
    }

    /// `told` is the result, or the error if the tool did not return.
    pub fn told(status: Status, told: &Value) -> Self {
        let mut ending = Self::new(status);
        match status {
            Status::Returned | Status::Pending => ending.result = (!told.is_null()).then(|| told.clone()),
            _ => ending.error = Some(told.as_str().map_or_else(|| told.to_string(), Into::into)),
        }
        ending
    }
}

/// A tool that has started. Its outcome is made last, because the guards after it may yet replace its result.
#[derive(Clone, Debug)]
pub struct Execution {
    /// The fields that say which call and attempt it is.
    pub about: Entry,
    /// The request that its result answers, if it is one of the application's approval tools.
    request: Option<String>,
    /// Whether its tool's name must stay erasable.
    is_invented: bool,
    ending: Option<Ending>,
    replaced_by: Option<String>,
    native: Option<Value>,
}

impl Execution {
    /// `call` is any entry about the attempt.
    pub fn of(call: &Entry) -> Self {
        Self {
            about: identity_of(call),
            request: None,
            is_invented: false,
            ending: None,
            replaced_by: None,
            native: None,
        }
    }

    pub(super) fn of_tool(self, request: Option<String>, is_invented: bool) -> Self {
        Self { request, is_invented, ..self }
    }

    /// Keeps a fact that only one framework has.
    pub fn note(&mut self, name: &str, value: Value) {
        self.native.get_or_insert_with(|| json!({}))[name] = value;
    }

    /// An error that the tool's body raised stands, although the framework then made a result of it.
    pub fn ended(&mut self, mut ending: Ending) {
        let has_result = matches!(ending.status, Status::Returned | Status::Pending);
        if let Some(raised) = self.ending.take().filter(|earlier| earlier.status == Status::Raised && has_result) {
            ending = Ending { result: ending.result, ..raised };
        }
        self.ending = Some(ending);
    }

    /// Keeps what a tool declared that did not decline.
    pub(super) fn note_declaration(&mut self, ruling: &Ruling) {
        if let Some(declared) = ruling.declared.last() {
            let outcome = declared.outcome.map(|outcome| match outcome {
                DeclaredOutcome::Allow => "allow",
                DeclaredOutcome::Deny => "deny",
                DeclaredOutcome::Escalate => "escalate",
                DeclaredOutcome::Substitute => "substitute",
            });
            self.note("declared", json!({"rule": declared.rule, "revision": declared.revision, "outcome": outcome}));
        }
    }

    /// Notes that a guard passed on something else than the tool gave, or raised.
    pub fn replaced(&mut self, ruling: &Ruling) {
        self.replaced_by = self.replaced_by.take().or_else(|| ruling.by.clone());
        if ruling.raised {
            self.note("guard_raised", ruling.answer.clone().unwrap_or_default());
        }
    }

    /// A guard has seen the result or the error. This gives the refusal, if it withheld that.
    pub fn screened(&mut self, mut ruling: Ruling, is_replaced: bool, settings: &Settings) -> Option<Report> {
        if is_replaced || ruling.raised {
            self.replaced(&ruling);
        }
        // The outcome says that it raised. That alone is no refusal of a result.
        ruling.raised &= ruling.says() == Some(DeclaredOutcome::Deny);
        let screening = if is_replaced { Screening::Rewritten } else { Screening::Untouched };
        screened(self.about.clone(), Stage::ToolOutput, screening, ruling, settings)
    }

    /// The outcome, followed by the answer if an approval tool gave one. It is empty until the tool has ended, and after.
    pub fn close(&mut self) -> Vec<Report> {
        let Some(Ending { status, result, error, is_error, goes_on }) = self.ending.take() else { return Vec::new() };
        let answer = result.as_ref().filter(|_| !is_error).and_then(|result| self.answer_in(result, status));
        let entry = Entry {
            timestamp: self.about.timestamp,
            error,
            replaced_by: self.replaced_by.take(),
            native: self.native.take(),
            ..self.about.outcome(status)
        };
        let mut outcome = Report::after_the_fact(entry);
        outcome.observed.result = result;
        outcome.observed.is_error = is_error;
        outcome.observed.goes_on = goes_on;
        outcome.observed.invented_tool = self.is_invented;
        [outcome].into_iter().chain(answer).collect()
    }

    fn answer_in(&self, result: &Value, status: Status) -> Option<Report> {
        let request = self.request.clone().filter(|_| status != Status::Raised)?;
        let resolution =
            if status == Status::Pending { read_early_resolution(result) } else { read_resolution(result) }?;
        let answer = Answer { payload: Some(result.clone()), channel: Some(Channel::Tool), ..Answer::new(resolution) };
        let call = Entry { confirmation_id: Some(request), ..self.about.clone() };
        let mut report = answer.report(&call, policy(Source::ApprovalTool, Basis::Inferred));
        report.observed.after_the_fact = true;
        Some(report)
    }
}
