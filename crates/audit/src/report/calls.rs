//! The list of calls. The first scan notes what a call's own line does not say, and the second writes the rows.

use decision_ledger::format::{Decision, Kind, RawJson, Resolution, Source, line::LineView};
use decision_ledger_calls::{
    Call, EntrySummary, FindingKind, Grade, Judgement, PendingFinding, Place, Ruling, State, Verdict,
    keys::{Map, UserId},
};

use super::{options::Scope, table::Cell};
use crate::describe::cut;

pub(super) const COLUMNS: [&str; 22] = [
    "time",
    "session",
    "user",
    "agent",
    "tool",
    "result",
    "authority",
    "principal",
    "guard",
    "rule",
    "approval",
    "approver",
    "wait_seconds",
    "findings",
    "arguments",
    "attempt",
    "stream",
    "seq",
    "signed",
    "verdict",
    "app",
    "evidence",
];
const ARGUMENT_WIDTH: usize = 300;
/// Stands in a cell whose value went with the entry's content.
pub(super) const ERASED: &str = "(erased)";

/// A place in eight bytes, as there may be millions of notes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ShortPlace(u64);

impl From<Place> for ShortPlace {
    fn from(place: Place) -> Self {
        Self(u64::from(place.segment) << 40 | place.offset)
    }
}

/// What the row of an attempt, or of a request that no attempt followed, needs from the rest of its call.
#[derive(Clone, Copy)]
struct Note {
    state: State,
    resolution: Option<Resolution>,
    approver: Option<UserId>,
    is_answer_erased: bool,
    wait_seconds: Option<f32>,
    is_signed: bool,
    verdict: Option<Grade>,
}

impl Note {
    fn new(state: State, ruling: &Ruling) -> Self {
        let answer = ruling.answer.as_ref();
        Self {
            state,
            resolution: answer.and_then(|answer| answer.resolution),
            approver: answer.and_then(|answer| answer.approver),
            is_answer_erased: answer.is_some_and(|answer| answer.is_erased),
            wait_seconds: ruling.wait_seconds().map(|seconds| seconds as f32),
            is_signed: answer.is_none_or(|answer| answer.is_signed),
            verdict: ruling.verdict.as_ref().map(Verdict::grade),
        }
    }
}

/// A routine attempt has no note.
#[derive(Default)]
pub(super) struct Notes {
    rows: Vec<(ShortPlace, Note)>,
    findings: Vec<(ShortPlace, FindingKind)>,
    pub(super) approvers: Map<UserId, String>,
}

impl Notes {
    pub(super) fn add_call(&mut self, call: &Call, judgement: &Judgement, scope: &Scope) {
        for (attempt, ruling) in call.attempts.iter().zip(&judgement.rulings) {
            if scope.lists(&attempt.entry, ruling) {
                let mut note = Note::new(attempt.state(), ruling);
                note.is_signed &= attempt.outcome.is_none_or(|outcome| outcome.is_signed);
                self.rows.push((attempt.entry.place.into(), note));
            }
        }
        for ruling in judgement.waiting(call) {
            if let Some(request) = ruling.request.filter(|request| scope.lists(request, &ruling)) {
                let state = if ruling.answer.is_some() { State::Answered } else { State::AwaitingApproval };
                self.rows.push((request.place.into(), Note::new(state, &ruling)));
            }
        }
    }

    pub(super) fn add_finding(&mut self, finding: &PendingFinding) {
        if finding.kind.fails() && finding.kind != FindingKind::OutcomeUnknown {
            self.findings.push((finding.subject.place.into(), finding.kind));
        }
    }

    /// Call it before asking for rows.
    pub(super) fn sort(&mut self) {
        self.rows.sort_unstable_by_key(|(place, _)| *place);
        self.findings.sort_unstable();
    }

    pub(super) fn has_note(&self, place: Place) -> bool {
        at(&self.rows, place).next().is_some()
    }

    /// `None` for an entry that has no row: an answer, a request that an attempt followed, or a decided proposal.
    pub(super) fn row<'a>(
        &'a self,
        entry: &EntrySummary,
        line: &'a [u8],
        view: &LineView<'a>,
    ) -> Option<[Cell<'a>; COLUMNS.len()]> {
        let routine = || entry.is_attempt().then(|| Note::new(State::of(entry), &Ruling::default()));
        let note = at(&self.rows, entry.place).next().copied().or_else(routine)?;
        let result = match note.state {
            State::Refused if entry.is(Decision::ToolCall) => "entered",
            State::Answered if entry.source != Source::ApprovalTool => "not_run",
            state => state.name(),
        };
        // An application may state the approval on the call itself.
        let stated = entry.resolution.filter(|stated| entry.confirmation.is_none() && *stated != Resolution::Unknown);
        let approval = match note.resolution.or(stated) {
            Some(resolution) => Some(resolution.as_str()),
            None if entry.source == Source::Grant => Some("standing_grant"),
            None => (entry.needs_approval || note.verdict.is_some()).then_some("no_answer"),
        };
        let line = str::from_utf8(line).unwrap_or_default();
        let text = |value: RawJson<'a>| Cell::text(value.text_in(line));
        let content = |value: RawJson<'a>| if entry.is_erased { Cell::Text(ERASED.into()) } else { text(value) };
        let approver = match note.approver.and_then(|approver| self.approvers.get(&approver)) {
            Some(name) => Cell::Text(name.into()),
            None if note.is_answer_erased => Cell::Text(ERASED.into()),
            None if note.resolution.is_none() && entry.needs_approval => text(view.confirmation().get("approver")),
            None => Cell::Empty,
        };
        let findings: Vec<_> = at(&self.findings, entry.place).map(|kind| kind.name()).collect();
        let arguments = match content(view.args()) {
            Cell::Text(json) if json.len() > ARGUMENT_WIDTH => Cell::Text(cut(&json, ARGUMENT_WIDTH).into()),
            whole => whole,
        };
        let (mode, principal) = view.authority().get_first_two("mode", "principal");
        let is_usual = view.has_usual_policy();
        let [guard, rule] = if is_usual { Default::default() } else { view.policy().get_each(["by", "rule"]) };
        Some([
            text(view.timestamp()),
            content(view.session_id()),
            content(view.user_id()),
            content(view.agent()),
            if view.tool().is_some() { text(view.tool()) } else { content(view.tool()) },
            Cell::Text(result.into()),
            content(mode),
            content(principal),
            text(guard),
            text(rule),
            Cell::text(approval),
            approver,
            note.wait_seconds.map_or(Cell::Empty, |wait| Cell::Seconds(wait.into())),
            Cell::text((!findings.is_empty()).then(|| findings.join(" "))),
            arguments,
            text(view.attempt_id()),
            text(view.stream()),
            view.seq().number().map_or(Cell::Empty, Cell::Count),
            Cell::Text(if entry.is_signed && note.is_signed { "yes" } else { "no" }.into()),
            Cell::text(note.verdict.map(Grade::name)),
            content(view.app()),
            text(view.evidence()),
        ])
    }
}

/// Whether a line of this kind can have a row, judged by its first letter.
pub(super) fn may_have_row(line: &[u8]) -> bool {
    let initials = [Kind::Decision, Kind::Proposal].map(|kind| kind.as_str().as_bytes()[0]);
    LineView::kind_initial(line).is_some_and(|initial| initials.contains(&initial))
}

fn at<T>(notes: &[(ShortPlace, T)], place: Place) -> impl Iterator<Item = &T> {
    let place = ShortPlace::from(place);
    let from = &notes[notes.partition_point(|(noted, _)| *noted < place)..];
    from.iter().take_while(move |(noted, _)| *noted == place).map(|(_, note)| note)
}
