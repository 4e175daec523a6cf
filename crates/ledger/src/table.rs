//! An entry as a row of a table. The SQL sinks and the exports share these columns, so that one query serves both.

use std::borrow::Cow;

use crate::format::{Entry, Timestamp};

pub enum Cell<'a> {
    Text(Cow<'a, str>),
    Integer(i64),
    Time(Timestamp),
    Flag(bool),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    /// Text with few distinct values.
    Name,
    Text,
    Integer,
    Time,
    Flag,
}

/// Where in a line a column's value comes from, which decides whether it outlives erasure.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Head,
    Content,
    /// The head if it is machine-made, and otherwise the content.
    Either,
}

pub struct Column {
    pub name: &'static str,
    pub of_type: Type,
    pub part: Part,
    pub read: fn(&Entry) -> Option<Cell<'_>>,
}

macro_rules! columns {
    ($entry:ident; $($name:ident: $type:ident, $part:ident = $value:expr;)+) => {
        &[$(Column {
            name: stringify!($name),
            of_type: Type::$type,
            part: Part::$part,
            read: |$entry| Some(cell!($type, $value)),
        }),+]
    };
}

macro_rules! cell {
    (Name, $value:expr) => {
        Cell::Text($value.as_str().into())
    };
    (Text, $value:expr) => {
        Cell::Text($value.into())
    };
    ($type:ident, $value:expr) => {
        Cell::$type($value)
    };
}

pub const COLUMNS: &[Column] = columns! {
    entry;
    timestamp: Time, Head = entry.timestamp?;
    kind: Name, Head = entry.kind;
    decision: Name, Head = entry.decision?;
    tool: Name, Either = entry.tool.as_ref()?;
    status: Name, Head = entry.status?;
    session_id: Text, Content = entry.session_id.as_ref()?;
    user_id: Text, Content = entry.user_id.as_ref()?;
    app: Name, Content = entry.app.as_ref()?;
    agent: Name, Content = entry.agent.as_ref()?;
    policy_source: Name, Head = entry.policy.as_ref()?.source;
    policy_rule: Name, Head = entry.policy.as_ref()?.rule.as_ref()?;
    policy_outcome: Name, Head = entry.policy.as_ref()?.outcome?;
    policy_by: Name, Head = entry.policy.as_ref()?.by.as_ref()?;
    policy_basis: Name, Head = entry.policy.as_ref()?.basis?;
    authority_mode: Name, Content = entry.authority.as_ref()?.mode;
    principal: Text, Content = entry.authority.as_ref()?.principal.as_ref()?;
    resolution: Name, Content = entry.confirmation.as_ref()?.resolution?;
    approver: Name, Content = entry.confirmation.as_ref()?.approver.as_ref()?;
    args: Text, Content = entry.args.as_ref()?.to_string();
    proposed_args: Text, Content = entry.proposed_args.as_ref()?.to_string();
    answer: Text, Content = entry.answer.as_ref()?.to_string();
    error: Text, Content = entry.error.as_ref()?;
    untrusted_model_rationale: Text, Content = entry.model_rationale.as_ref()?.text.as_ref()?.raw();
    evidence: Name, Head = entry.evidence?;
    framework: Name, Head = entry.framework.as_ref()?;
    invocation_id: Text, Either = entry.invocation_id.as_ref()?;
    step: Integer, Head = entry.step?.into();
    call_id: Text, Content = entry.call_id.as_ref()?;
    attempt_id: Text, Either = entry.attempt_id.as_ref()?;
    parent_attempt_id: Text, Either = entry.parent_attempt_id.as_ref()?;
    confirmation_id: Text, Either = entry.confirmation_id.as_ref()?;
    trace_id: Text, Either = entry.trace_id.as_ref()?;
    span_id: Text, Either = entry.span_id.as_ref()?;
    args_digest: Text, Content = entry.args_digest?.to_string();
    stream: Name, Head = entry.stream;
    seq: Integer, Head = entry.seq.try_into().ok()?;
};
