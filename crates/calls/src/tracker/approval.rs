//! Requests for approval, and their answers.

use decision_ledger_format::{ApproverKind, Channel, Confirmation, Decision, Entry, Grant, Hash, Policy, Resolution};
use serde_json::Value;

use super::report::Report;

/// The id that links a request for approval, its answers and its attempts. Every host arrives at the same one.
pub fn confirmation_id(session_id: &str, invocation_id: &str, request_id: &str) -> String {
    let parts = serde_json::json!([session_id, invocation_id, request_id]).to_string();
    Hash::of(&[parts.as_bytes()]).to_string()[..32].into()
}

/// A request for approval, or for input.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub confirmation_id: String,
    /// The arguments that the approver is shown, where they may not be the call's own.
    pub shown: Option<Value>,
    pub hint: Option<String>,
    pub native: Option<Value>,
    /// Who asked, unless a guard that ruled on the call did, or the tool requires approval.
    pub asked_by: Option<Policy>,
}

/// An answer as it was submitted, whether or not the framework then honours it.
#[derive(Clone, Debug)]
pub struct Answer {
    pub resolution: Resolution,
    pub payload: Option<Value>,
    /// What the answer puts in the place of the tool and the arguments that were shown.
    pub tool: Option<String>,
    pub args: Option<Value>,
    pub approver: Option<String>,
    pub approver_kind: Option<ApproverKind>,
    pub channel: Option<Channel>,
    pub grant: Option<Grant>,
}

impl Answer {
    pub fn new(resolution: Resolution) -> Self {
        Self {
            resolution,
            payload: None,
            tool: None,
            args: None,
            approver: None,
            approver_kind: None,
            channel: None,
            grant: None,
        }
    }

    pub fn allows(&self) -> bool {
        self.resolution.allows()
    }

    /// `call` is any entry about the call that it is an answer for. An answer belongs to no attempt.
    pub(super) fn report(self, call: &Entry, policy: Policy) -> Report {
        let Self { resolution, payload, tool, args, approver, approver_kind, channel, grant } = self;
        // An application that says of all its answers that people give them cannot know that of a peer's.
        let approver_kind = approver_kind.filter(|kind| *kind != ApproverKind::Human || channel != Some(Channel::A2a));
        let confirmation = Confirmation {
            resolution: Some(resolution),
            response_payload: payload,
            approver,
            approver_kind,
            channel,
            grant,
            ..Confirmation::default()
        };
        let entry = Entry {
            decision: Some(Decision::ConfirmationResolved),
            policy: Some(policy),
            confirmation: Some(confirmation),
            confirmation_id: call.confirmation_id.clone(),
            attempt_id: None,
            tool: tool.or_else(|| call.tool.clone()),
            args,
            ..identity_of(call)
        };
        Report::after_the_fact(entry).before_the_act()
    }
}

/// The fields that say which call an entry is about, and where it was seen.
pub(super) fn identity_of(call: &Entry) -> Entry {
    Entry {
        timestamp: call.timestamp,
        framework: call.framework.clone(),
        setup_id: call.setup_id.clone(),
        session_id: call.session_id.clone(),
        user_id: call.user_id.clone(),
        app: call.app.clone(),
        agent: call.agent.clone(),
        invocation_id: call.invocation_id.clone(),
        step: call.step,
        reply_step: call.reply_step,
        tool: call.tool.clone(),
        call_id: call.call_id.clone(),
        attempt_id: call.attempt_id.clone(),
        parent_attempt_id: call.parent_attempt_id.clone(),
        trace_id: call.trace_id.clone(),
        span_id: call.span_id.clone(),
        ..Entry::default()
    }
}
