//! The marks of one approval, in the form that the judge takes.

use std::ops::RangeInclusive;

use decision_ledger_format::{Decision, Entry, Hash, Kind, Status};

use super::mark::{Event, Mark};
use crate::{
    call::{Attempt, Call, Closing},
    keys::{AttemptId, ConfirmationId, Map, ToolName},
    session::{Owner, Session},
    summary::{EntrySummary, Place, StreamIndex},
    surroundings::Surroundings,
    unlinked::Unlinked,
};

/// The marks stand for one signed stream, from which nothing is erased or lost. A mark's position is its place.
pub(super) struct MarkedCall<'a> {
    marks: Vec<&'a Mark>,
    unlinked: Unlinked,
}

impl<'a> MarkedCall<'a> {
    /// Leaves out two things that a reader of the ledger must tolerate, and that would let an approval be used again.
    pub(super) fn new(earlier: &'a [Mark], claim: &'a Mark) -> Self {
        // An answer cannot be to a request that comes after it.
        let first_request = earlier.iter().position(|mark| mark.event == Event::Request);
        let mut marks: Vec<&Mark> = Vec::new();
        let mut unanswered = None;
        for mark in &earlier[first_request.unwrap_or(0)..] {
            match mark.event {
                // A question that is put again replaces the open one, or a repeated answer would count for both.
                Event::Request => {
                    if let Some(open) = unanswered {
                        marks.remove(open);
                    }
                    unanswered = Some(marks.len());
                }
                Event::Answer => unanswered = None,
                Event::Claim | Event::Paused(_) | Event::Unused(_) | Event::Finished(_) => {}
            }
            marks.push(mark);
        }
        marks.push(claim);
        Self { marks, unlinked: Unlinked::default() }
    }

    pub(super) fn mark_of(&self, entry: &EntrySummary) -> &'a Mark {
        self.marks[entry.place.offset as usize]
    }

    /// Its last attempt is the claim that is to be judged, as if that had ended with `status`.
    pub(super) fn call(&self, status: Option<Status>) -> Call {
        let mut endings: Map<&str, Status> = Map::default();
        let mut members = Vec::new();
        for (position, mark) in self.marks.iter().enumerate().rev() {
            let decision = match &mark.event {
                Event::Request => Decision::ConfirmationRequired,
                Event::Answer => Decision::ConfirmationResolved,
                Event::Claim => Decision::ToolCall,
                Event::Paused(claim) => {
                    endings.entry(claim).or_insert(Status::Pending);
                    continue;
                }
                Event::Finished(claim) => {
                    endings.insert(claim, Status::Returned);
                    continue;
                }
                Event::Unused(claim) => {
                    endings.insert(claim, Status::NotStarted);
                    continue;
                }
            };
            let entry = summary_of(mark, position, decision);
            let status = if position + 1 == self.marks.len() { status } else { endings.get(&*mark.id).copied() };
            let outcome = status.map(|status| Closing { place: entry.place, is_signed: true, status: Some(status) });
            members.push(Attempt { outcome, ..Attempt::new(entry) });
        }
        Call::of(&mut members)
    }
}

fn summary_of(mark: &Mark, position: usize, decision: Decision) -> EntrySummary {
    EntrySummary {
        place: Place { offset: position as u64, ..Place::default() },
        stream: StreamIndex(0),
        time: mark.time.micros(),
        kind: Kind::Decision,
        decision: Some(decision),
        is_signed: true,
        is_erased: false,
        is_understood: true,
        session_id: None,
        owner: Owner::default(),
        invocation: None,
        has_chosen_invocation: false,
        step: None,
        tool: mark.tool.map(|tool| ToolName::of_bytes(0, &tool.0)),
        call_id: None,
        attempt: Some(AttemptId::of_text(&mark.id)),
        has_chosen_attempt: false,
        confirmation: Some(ConfirmationId::of_bytes(0, &mark.approval.0)),
        has_chosen_link: false,
        source: mark.source,
        status: None,
        reply_step: None,
        only_stood_in: false,
        is_reported: false,
        needs_approval: mark.needs_approval,
        resolution: mark.resolution,
        may_have_edited: false,
        approver: None,
        is_from_peer: false,
        arguments: None,
    }
}

impl Surroundings for MarkedCall<'_> {
    fn now(&self) -> i64 {
        self.marks.last().map_or(0, |claim| claim.time.micros())
    }

    fn may_go_on(&self, _: &EntrySummary) -> bool {
        true
    }

    fn pruned_before(&self, _: Option<StreamIndex>) -> Option<i64> {
        None
    }

    fn has_lost_entries(&self, _: Session, _: RangeInclusive<i64>) -> bool {
        false
    }

    fn unlinked(&self) -> &Unlinked {
        &self.unlinked
    }

    /// It has only what arguments are compared by.
    fn entry(&self, place: Place) -> Option<Entry> {
        let mark = self.marks.get(place.offset as usize)?;
        // A mark has no arguments to take a digest of, so the one that the body's had stands in where it was shown.
        let was_shown =
            |digest: &Hash| self.marks.iter().any(|it| it.event != Event::Claim && it.args_digest == Some(*digest));
        if let Some(digest) = mark.digest_in_body.filter(was_shown) {
            return Some(Entry { args_digest: Some(digest), ..Entry::default() });
        }
        let is_masked = mark.has_arguments() && mark.args_digest.is_none();
        Some(Entry {
            args_digest: mark.args_digest,
            args_hmac: mark.args_hmac.clone(),
            masked: is_masked.then(|| "args".into()).into_iter().collect(),
            ..Entry::default()
        })
    }

    fn summary(&self, _: Place) -> Option<EntrySummary> {
        None
    }
}
