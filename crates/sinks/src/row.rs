//! An entry as every sink takes it: typed columns for queries, and the exact line as evidence.

use std::sync::LazyLock;

use decision_ledger::format::{
    Decision, Entry, Kind, Status,
    line::{Line, LineError},
};
use decision_ledger_services::{Cell, CellType};

/// Where in a line a column's value comes from, which decides whether it outlives erasure.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Head,
    Content,
    /// The head if it is machine-made, and otherwise the content.
    Either,
}

pub(crate) struct Column {
    pub(crate) name: &'static str,
    pub(crate) cell_type: CellType,
    pub(crate) part: Part,
    read: fn(&Entry) -> Option<Cell>,
}

/// PostgreSQL's text cannot hold a NUL. The line has it as an escape.
fn text(value: impl ToString) -> Cell {
    let text = value.to_string();
    Cell::Text(if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text })
}

macro_rules! columns {
    ($($name:ident: $cell_type:ident, $part:ident, $read:expr;)+) => {
        &[$(Column { name: stringify!($name), cell_type: CellType::$cell_type, part: Part::$part, read: $read }),+]
    };
}

/// Every column but `line`, which comes last.
pub(crate) const COLUMNS: &[Column] = columns! {
    stream: Text, Head, |e| Some(text(&e.stream));
    seq: Integer, Head, |e| Some(Cell::Number(e.seq.try_into().ok()?));
    timestamp: Time, Head, |e| Some(Cell::Number(e.timestamp?.instant().as_microsecond()));
    kind: Text, Head, |e| Some(text(e.kind));
    decision: Text, Head, |e| e.decision.map(text);
    status: Text, Head, |e| e.status.map(text);
    framework: Text, Head, |e| e.framework.as_ref().map(text);
    session_id: Text, Content, |e| e.session_id.as_ref().map(text);
    user_id: Text, Content, |e| e.user_id.as_ref().map(text);
    app: Text, Content, |e| e.app.as_ref().map(text);
    agent: Text, Content, |e| e.agent.as_ref().map(text);
    invocation_id: Text, Either, |e| e.invocation_id.as_ref().map(text);
    step: Integer, Head, |e| Some(Cell::Number(e.step?.into()));
    tool: Text, Either, |e| e.tool.as_ref().map(text);
    call_id: Text, Content, |e| e.call_id.as_ref().map(text);
    attempt_id: Text, Either, |e| e.attempt_id.as_ref().map(text);
    parent_attempt_id: Text, Either, |e| e.parent_attempt_id.as_ref().map(text);
    confirmation_id: Text, Either, |e| e.confirmation_id.as_ref().map(text);
    trace_id: Text, Either, |e| e.trace_id.as_ref().map(text);
    span_id: Text, Either, |e| e.span_id.as_ref().map(text);
    evidence: Text, Head, |e| e.evidence.map(text);
    policy_source: Text, Head, |e| Some(text(e.policy.as_ref()?.source));
    policy_rule: Text, Head, |e| e.policy.as_ref()?.rule.as_ref().map(text);
    policy_outcome: Text, Head, |e| e.policy.as_ref()?.outcome.map(text);
    policy_by: Text, Head, |e| e.policy.as_ref()?.by.as_ref().map(text);
    policy_basis: Text, Head, |e| e.policy.as_ref()?.basis.map(text);
    authority_mode: Text, Content, |e| Some(text(e.authority.as_ref()?.mode));
    principal: Text, Content, |e| e.authority.as_ref()?.principal.as_ref().map(text);
    resolution: Text, Content, |e| e.confirmation.as_ref()?.resolution.map(text);
    approver: Text, Content, |e| e.confirmation.as_ref()?.approver.as_ref().map(text);
    args_digest: Text, Content, |e| e.args_digest.map(text);
};

pub(crate) static ENTRY_TABLE: LazyLock<Vec<(&str, CellType)>> = LazyLock::new(|| {
    COLUMNS.iter().map(|column| (column.name, column.cell_type)).chain([("line", CellType::Text)]).collect()
});

/// How much an entry calls for attention in a log.
#[derive(Clone, Copy)]
pub(crate) enum Severity {
    Info,
    Notice,
    Warning,
    Error,
}

pub(crate) struct Row {
    pub(crate) seq: u64,
    pub(crate) severity: Severity,
    /// As in [`ENTRY_TABLE`].
    pub(crate) cells: Vec<Cell>,
}

impl Row {
    /// Content that is partly erased is left out whole.
    pub(crate) fn of(line: &Line<'_>, with_content: bool) -> Result<Self, LineError> {
        let bytes = if with_content && !line.is_erased() { line.bytes().to_vec() } else { line.without_content() };
        let entry = Line::split(&bytes)?.entry()?;
        let mut cells = Vec::with_capacity(COLUMNS.len() + 1);
        cells.extend(COLUMNS.iter().map(|column| (column.read)(&entry).unwrap_or(Cell::Null)));
        cells.push(Cell::Text(String::from_utf8(bytes).map_err(|error| error.utf8_error())?));
        let severity = match (entry.kind, entry.decision, entry.status) {
            (Kind::Gap, ..) => Severity::Error,
            (_, Some(Decision::ToolRefused | Decision::ContentRefused), _) | (.., Some(Status::Raised)) => {
                Severity::Warning
            }
            (_, Some(Decision::ConfirmationRequired | Decision::ConfirmationResolved), _) => Severity::Notice,
            _ => Severity::Info,
        };
        Ok(Self { seq: line.seq, severity, cells })
    }

    /// The cells that are not null, with their columns.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, CellType, &Cell)> {
        let cells = ENTRY_TABLE.iter().zip(&self.cells).filter(|(_, cell)| **cell != Cell::Null);
        cells.map(|(&(name, cell_type), cell)| (name, cell_type, cell))
    }

    pub(crate) fn text(&self, column: &str) -> Option<&str> {
        self.named().find(|(name, ..)| *name == column)?.2.text()
    }

    pub(crate) fn stream(&self) -> &str {
        self.text("stream").unwrap_or_default()
    }

    pub(crate) fn line(&self) -> &str {
        self.cells.last().and_then(Cell::text).unwrap_or_default()
    }

    pub(crate) fn microseconds(&self) -> i64 {
        self.named().find(|(name, ..)| *name == "timestamp").and_then(|(.., cell)| cell.number()).unwrap_or(0)
    }

    /// An id of OpenTelemetry's, if it is well formed. A service would refuse the entry for one that is not.
    pub(crate) fn hex_id(&self, column: &str, digits: usize) -> Option<&str> {
        self.text(column).filter(|id| id.len() == digits && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    /// One line for a person, such as `tool_refused issue_refund`.
    pub(crate) fn summary(&self) -> String {
        let words = [self.text("decision").or(self.text("kind")), self.text("tool"), self.text("status")];
        decision_ledger::format::for_terminal(&words.into_iter().flatten().collect::<Vec<_>>().join(" ")).into()
    }
}

pub(crate) fn cells_of(rows: &[Row]) -> Vec<&[Cell]> {
    rows.iter().map(|row| row.cells.as_slice()).collect()
}
