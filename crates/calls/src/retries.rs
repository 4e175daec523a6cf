//! Notices when a model asks again for a tool that was refused, and gets it.

use std::num::NonZeroU32;

use decision_ledger_format::{Decision, Source};

use crate::{
    findings::{FindingKind, PendingFinding},
    keys::{GroupId, InvocationId, Map, SessionId},
    session::Owner,
    summary::{EntrySummary, Place},
};

/// At least the last so many refusals are remembered.
const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, Copy)]
struct Refusal {
    place: Place,
    /// Where the tool was last refused.
    last_place: Place,
    step: Option<NonZeroU32>,
    owner: Owner,
}

/// Takes entries in the order of the ledger.
#[derive(Default)]
pub struct Retries {
    refusals: Map<GroupId, Refusal>,
    /// How many refusals have come since the older ones were last forgotten, and where that was.
    recent: usize,
    recent_since: Place,
}

impl Retries {
    /// Gives the notice if this entry is such a run.
    #[inline]
    pub fn push(&mut self, entry: &EntrySummary) -> Option<PendingFinding> {
        if entry.is(Decision::ToolCall) {
            return self.note_run(entry);
        }
        // The framework refuses a call that is malformed, and it is no evasion to mend one.
        // Nor is it one to ask anew for a call that was prevented.
        let is_by_guard = !matches!(entry.source, Source::Framework | Source::Ledger);
        if entry.is(Decision::ToolRefused) && is_by_guard && !entry.only_stood_in {
            self.note_refusal(entry);
        }
        None
    }

    fn note_refusal(&mut self, refusal: &EntrySummary) {
        let Some(subject) = subject_of(refusal) else { return };
        if self.recent >= MAX_REMEMBERED {
            self.refusals.retain(|_, known| known.last_place >= self.recent_since);
            self.recent = 0;
            self.recent_since = refusal.place;
        }
        self.recent += 1;
        let step = refusal.step.or(refusal.reply_step);
        let refusal = Refusal { place: refusal.place, last_place: refusal.place, step, owner: refusal.owner };
        let known = self.refusals.entry(subject).or_insert(refusal);
        known.last_place = refusal.place;
        // The earliest is kept, because a run may be a sibling of a later refusal and still a retry of this one.
        if !known.owner.may_be(refusal.owner) {
            *known = refusal;
        }
    }

    fn note_run(&mut self, run: &EntrySummary) -> Option<PendingFinding> {
        let subject = subject_of(run)?;
        let refusal = *self.refusals.get(&subject)?;
        let reply_began = run.reply_step.or(run.step);
        let is_of_later_reply = refusal.step.zip(reply_began).is_none_or(|(refused, began)| began > refused);
        if !is_of_later_reply || !refusal.owner.may_be(run.owner) {
            return None;
        }
        self.refusals.remove(&subject);
        Some(PendingFinding::new(FindingKind::RetriedAfterRefusal, run, [refusal.place]))
    }
}

/// The tool within its invocation, or else within its session.
pub(crate) fn subject_of(entry: &EntrySummary) -> Option<GroupId> {
    let scope = entry.invocation.map(InvocationId::hash).or(entry.session_id.map(SessionId::hash))?;
    Some(GroupId::of_pair(scope, entry.tool.map_or(0, |tool| tool.hash())))
}
