//! An entry as a row of a table.

use std::borrow::Cow;

use decision_ledger::format::Timestamp;

use super::Chosen;

pub(super) enum Cell<'a> {
    Text(Cow<'a, str>),
    Integer(i64),
    Time(Timestamp),
    Flag(bool),
}

impl<'a> Cell<'a> {
    pub(super) fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text,
            Self::Integer(number) => number.to_string().into(),
            Self::Time(time) => time.to_string().into(),
            Self::Flag(flag) => if flag { "true" } else { "false" }.into(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Text with few distinct values.
    Name,
    Text,
    Integer,
    Time,
    Flag,
}

pub(super) struct Column {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    read: for<'a> fn(&'a Chosen<'a>) -> Option<Cell<'a>>,
}

impl Column {
    pub(super) fn read<'a>(&self, chosen: &'a Chosen<'a>) -> Option<Cell<'a>> {
        (self.read)(chosen)
    }
}

macro_rules! columns {
    ($entry:ident, $chosen:ident; $($name:ident: $kind:ident = $value:expr;)+) => {
        &[$(Column {
            name: stringify!($name),
            kind: Kind::$kind,
            read: |$chosen| {
                let $entry = &$chosen.entry;
                Some(cell!($kind, $value))
            },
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
    ($kind:ident, $value:expr) => {
        Cell::$kind($value)
    };
}

/// The names are those of the SQL sinks, so that one query serves both.
#[allow(unused_variables, reason = "a column reads the entry, or what is known beside it")]
pub(super) const COLUMNS: &[Column] = columns! {
    entry, chosen;
    timestamp: Time = entry.timestamp?;
    kind: Name = entry.kind;
    decision: Name = entry.decision?;
    tool: Name = entry.tool.as_ref()?;
    status: Name = entry.status?;
    session_id: Text = entry.session_id.as_ref()?;
    user_id: Text = entry.user_id.as_ref()?;
    app: Name = entry.app.as_ref()?;
    agent: Name = entry.agent.as_ref()?;
    policy_source: Name = entry.policy.as_ref()?.source;
    policy_rule: Name = entry.policy.as_ref()?.rule.as_ref()?;
    policy_outcome: Name = entry.policy.as_ref()?.outcome?;
    policy_by: Name = entry.policy.as_ref()?.by.as_ref()?;
    policy_basis: Name = entry.policy.as_ref()?.basis?;
    authority_mode: Name = entry.authority.as_ref()?.mode;
    principal: Text = entry.authority.as_ref()?.principal.as_ref()?;
    resolution: Name = entry.confirmation.as_ref()?.resolution?;
    approver: Name = entry.confirmation.as_ref()?.approver.as_ref()?;
    args: Text = entry.args.as_ref()?.to_string();
    proposed_args: Text = entry.proposed_args.as_ref()?.to_string();
    answer: Text = entry.answer.as_ref()?.to_string();
    error: Text = entry.error.as_ref()?;
    untrusted_model_rationale: Text = entry.model_rationale.as_ref()?.text.as_ref()?.raw();
    evidence: Name = entry.evidence?;
    framework: Name = entry.framework.as_ref()?;
    invocation_id: Text = entry.invocation_id.as_ref()?;
    step: Integer = entry.step?.into();
    call_id: Text = entry.call_id.as_ref()?;
    attempt_id: Text = entry.attempt_id.as_ref()?;
    parent_attempt_id: Text = entry.parent_attempt_id.as_ref()?;
    confirmation_id: Text = entry.confirmation_id.as_ref()?;
    trace_id: Text = entry.trace_id.as_ref()?;
    span_id: Text = entry.span_id.as_ref()?;
    args_digest: Text = entry.args_digest?.to_string();
    stream: Name = entry.stream;
    seq: Integer = entry.seq.try_into().ok()?;
    unsigned: Flag = chosen.unsigned;
    has_content: Flag = !entry.is_erased();
};

/// The exact line, for the fields that have no column. It is too long for a spreadsheet.
pub(super) const LINE: Column =
    Column { name: "line", kind: Kind::Text, read: |chosen| Some(Cell::Text(chosen.line.into())) };
