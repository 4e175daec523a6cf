//! The list of calls. The first scan notes what a call's own line does not say, and the second writes the rows.

use std::{io, ops::ControlFlow};

use decision_ledger::format::{Decision, Kind, Resolution, Source, Status};

use super::{Cell, Report, Scope};
use crate::{
    Map,
    check::{Event, Fact, FindingKind, Key},
    glance::Glance,
    raw::Raw,
    reader::{Place, Row},
    words::cut,
};

pub(super) const COLUMNS: [&str; 19] = [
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
];
const ARGUMENT_WIDTH: usize = 300;

/// A place in eight bytes, as there may be millions of notes.
fn brief(place: Place) -> u64 {
    u64::from(place.segment) << 40 | place.offset
}

#[derive(Clone, Copy)]
enum Ending {
    Status(Status),
    Declined,
    Running,
    Unknown,
}

struct Approval {
    resolution: Option<Resolution>,
    approver: Key,
    wait_seconds: Option<f32>,
    is_signed: bool,
}

/// Each list is sorted by place.
#[derive(Default)]
pub(super) struct Notes {
    /// Of the calls that did not simply return.
    endings: Vec<(u64, Ending)>,
    approvals: Vec<(u64, Approval)>,
    findings: Vec<(u64, FindingKind)>,
    pub(super) approvers: Map<Key, String>,
}

impl Notes {
    pub(super) fn take(&mut self, event: &Event<'_>, scope: &Scope) {
        let covers = |fact: &Fact| scope.covers(fact.time, fact.conversation(), fact.tool);
        match *event {
            Event::Ended(call) if covers(call) => match call.status {
                _ if call.was_declined => self.endings.push((brief(call.place), Ending::Declined)),
                Some(Status::Returned) => {}
                Some(status) => self.endings.push((brief(call.place), Ending::Status(status))),
                None if call.attempt == 0 => self.endings.push((brief(call.place), Ending::Unknown)),
                None => {}
            },
            Event::Decided { subject, request, answer } if covers(subject) => {
                let wait_seconds = request.zip(answer).map(|(request, answer)| answer.seconds_after(request) as f32);
                let (resolution, approver) = answer.map_or((None, 0), |answer| (answer.resolution, answer.approver));
                let is_signed = answer.is_none_or(|answer| answer.is_signed);
                self.approvals.push((brief(subject.place), Approval { resolution, approver, wait_seconds, is_signed }));
            }
            Event::Lead(ref lead) if scope.covers(lead.time, lead.conversation, lead.tool) => {
                let Some(place) = lead.places.last().copied().map(brief) else { return };
                match lead.kind {
                    FindingKind::InProgress => self.endings.push((place, Ending::Running)),
                    FindingKind::OutcomeUnknown => self.endings.push((place, Ending::Unknown)),
                    FindingKind::NotChecked if lead.lacks_outcome => self.endings.push((place, Ending::Unknown)),
                    kind if kind.fails() => self.findings.push((place, kind)),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub(super) fn sort(&mut self) {
        self.endings.sort_unstable_by_key(|(place, _)| *place);
        self.approvals.sort_unstable_by_key(|(place, _)| *place);
        self.findings.sort_unstable();
    }

    /// `None` for an entry that is no call: an answer, a request that an attempt followed, a proposal that was decided.
    fn row<'a>(&'a self, fact: &Fact, glance: &Glance<'a>) -> Option<[Cell<'a>; COLUMNS.len()]> {
        let ending = noted(&self.endings, fact.place).next();
        let approval = noted(&self.approvals, fact.place).next();
        let result = match (fact.decision, ending) {
            (Some(Decision::ToolCall), None) if glance.attempt_id.is_some() => "ran",
            (_, Some(Ending::Status(status))) => status.as_str(),
            (_, Some(Ending::Declined)) => "entered",
            (_, Some(Ending::Running)) => "running",
            (_, Some(Ending::Unknown)) | (Some(Decision::ToolCall), None) => "outcome_unknown",
            (Some(Decision::ToolRefused), _) => "refused",
            (Some(Decision::ToolSubstituted), _) => "substituted",
            (Some(Decision::ConfirmationRequired), _) => {
                approval?.resolution.map_or("awaiting_approval", |_| "not_run")
            }
            _ => return None,
        };
        let answered =
            match approval.and_then(|approval| approval.resolution).or(fact.resolution.filter(|_| !fact.cites_request))
            {
                Some(resolution) => Some(resolution.as_str()),
                None if fact.source == Source::Grant => Some("standing_grant"),
                None => fact.needs_approval.then_some("no_answer"),
            };
        let approver = approval.and_then(|approval| self.approvers.get(&approval.approver)).map(|name| name.into());
        let stated_approver = || Some(glance.confirmation.get("approver")).filter(|raw| raw.is_some()).map(Raw::text);
        let findings: Vec<_> = noted(&self.findings, fact.place).map(|kind| kind.name()).collect();
        let text = |raw: Raw<'a>| Cell::text(raw.is_some().then(|| raw.text()));
        let arguments = match text(glance.late("args")) {
            Cell::Text(json) if json.len() > ARGUMENT_WIDTH => Cell::Text(cut(&json, ARGUMENT_WIDTH).into()),
            whole => whole,
        };
        let is_signed = fact.is_signed && approval.is_none_or(|approval| approval.is_signed);
        Some([
            text(glance.timestamp),
            text(glance.session_id),
            text(glance.user_id),
            text(glance.agent),
            text(glance.tool),
            Cell::Text(result.into()),
            text(glance.authority.get("mode")),
            text(glance.authority.get("principal")),
            text(glance.policy.get("by")),
            text(glance.policy.get("rule")),
            Cell::text(answered),
            Cell::text(approver.or_else(stated_approver)),
            approval.and_then(|approval| approval.wait_seconds).map_or(Cell::Empty, |wait| Cell::Seconds(wait.into())),
            Cell::text((!findings.is_empty()).then(|| findings.join(" "))),
            arguments,
            text(glance.attempt_id),
            text(glance.stream),
            Cell::Count(glance.seq()),
            Cell::Text(if is_signed { "yes" } else { "no" }.into()),
        ])
    }
}

fn noted<T>(notes: &[(u64, T)], place: Place) -> impl Iterator<Item = &T> {
    let from = &notes[notes.partition_point(|(at, _)| *at < brief(place))..];
    from.iter().take_while(move |(at, _)| *at == brief(place)).map(|(_, note)| note)
}

impl Report<'_> {
    /// Writer by writer, each in its own order.
    pub(super) fn write_calls(
        &self,
        render: impl Fn(&[Cell<'_>], &mut Vec<u8>) + Sync,
        out: &mut dyn io::Write,
    ) -> io::Result<()> {
        let (scope, notes) = (&self.scope, &self.notes);
        let initials = [Kind::Decision, Kind::Proposal].map(|kind| kind.as_str().as_bytes()[0]);
        let visit = |bytes: &mut Vec<u8>, row: &Row<'_>| {
            if !initials.contains(&row.kind_initial) {
                return Ok(());
            }
            row.glance(|glance| {
                let fact = Fact::of(row, glance)?;
                let is_covered = scope.covers(fact.time, fact.conversation(), fact.tool);
                is_covered.then(|| notes.row(&fact, glance)).flatten().inspect(|cells| render(cells, bytes));
                Ok(())
            })
        };
        let mut written = Ok(());
        let scanned = self.reader.scan(None, visit, |bytes| {
            written = out.write_all(&bytes);
            Ok(if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        });
        written.and(scanned.map_err(io::Error::other))
    }
}
