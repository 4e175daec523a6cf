//! Which entries enforcement has a part in, and what that part is.

use std::sync::Arc;

use decision_ledger_calls::enforcement::{Event, Prevention, Subject};

use super::{Observed, OnFailure, Options};
use crate::{
    Result,
    claims::{Ending, Enforcer},
    format::{Decision, Entry, Kind, Resolution, Source, Status},
    random_id,
};

/// A recorder's enforcement, in one process.
pub(super) struct Enforcing<'a> {
    pub(super) enforcer: &'a Arc<Enforcer>,
    pub(super) options: &'a Options,
}

/// A request or an answer whose mark is left once somebody waits for its entry.
pub(super) struct Note {
    enforcer: Arc<Enforcer>,
    subject: Subject,
    event: Event,
}

impl Note {
    /// Leaves the mark, and waits for its entry.
    pub(super) fn leave(&self, stored: &Entry, on_failure: OnFailure, wait: impl Fn() -> Result<()>) -> Result<()> {
        let is_rejection = stored.resolution.is_some_and(Resolution::denies);
        let leave_mark = || {
            let Err(error) = self.enforcer.note(&self.subject, self.event.clone(), stored) else { return Ok(()) };
            log::error!("a request for approval or its answer did not reach the claims: {error}");
            // A rejection that no other worker knows of would not be final.
            if on_failure == OnFailure::Stop || is_rejection { Err(error) } else { Ok(()) }
        };
        if self.event == Event::Answer && !is_rejection {
            // No worker may run on an approval that the ledger does not have yet.
            wait()?;
            return leave_mark();
        }
        // The entry is on its way to the sink meanwhile.
        let left = leave_mark();
        wait()?;
        left
    }
}

impl Enforcing<'_> {
    /// Whether it is a call that has to claim an approval before it starts, or may have to.
    pub(super) fn needs_claim(&self, entry: &Entry, observed: &Observed) -> bool {
        !observed.after_the_fact && !observed.is_admitted && self.may_need_approval(entry, observed)
    }

    /// `as_stored` masks the entry and takes its digests, as storing it will.
    pub(super) fn claim(
        &self,
        entry: &mut Entry,
        observed: &mut Observed,
        as_stored: impl FnOnce(Entry, Observed) -> Result<Entry>,
    ) -> Result<(), Prevention> {
        if !self.needs_claim(entry, observed) {
            return Ok(());
        }
        entry.attempt_id.get_or_insert_with(random_id);
        // An entry that cannot be prepared spends nothing, and gets its error when it is appended.
        if let Ok(stored) = as_stored(entry.clone(), observed.clone()) {
            let time_to_live = *self.options.approval_ttl.get(entry.tool.as_deref());
            if self.enforcer.claim(&Subject::of(entry), &stored, time_to_live)? {
                entry.confirmation.get_or_insert_default().enforced = true;
            }
        }
        observed.is_admitted = true;
        Ok(())
    }

    /// A call that a model has just proposed, and about which nothing was asked, costs no look at the claims.
    fn may_need_approval(&self, entry: &Entry, observed: &Observed) -> bool {
        let is_run = entry.kind == Kind::Decision && entry.decision == Some(Decision::ToolCall);
        let is_required = entry.confirmation.as_ref().is_some_and(|confirmation| confirmation.required);
        let says_so = is_required || entry.confirmation_id.is_some();
        is_run
            && *self.options.enforce_approvals.get(entry.tool.as_deref())
            && entry.policy_source() != Source::Grant
            && (says_so || observed.is_resumed || self.enforcer.was_asked(entry))
    }

    /// The event that a request or an answer is, if an enforced tool may run on it.
    pub(super) fn event_of(&self, entry: &Entry) -> Option<Event> {
        let event = match entry.decision.filter(|_| entry.kind == Kind::Decision)? {
            Decision::ConfirmationRequired => Event::Request,
            Decision::ConfirmationResolved => Event::Answer,
            _ => return None,
        };
        // One that names no tool may turn out to be about any.
        let is_enforced = entry.tool.as_deref().is_none_or(|tool| *self.options.enforce_approvals.get(Some(tool)));
        (is_enforced && entry.policy_source() != Source::ApprovalTool).then_some(event)
    }

    /// Takes its ids from an entry that is about to be masked and cut.
    pub(super) fn note_of(&self, entry: &mut Entry) -> Option<Note> {
        let event = self.event_of(entry)?;
        let subject = Subject::of(entry);
        if event == Event::Request {
            self.enforcer.remember_asked(&subject);
        }
        entry.confirmation.get_or_insert_default().enforced = true;
        Some(Note { enforcer: self.enforcer.clone(), subject, event })
    }

    /// The ids of a run that needed approval, and that was seen only once it had started.
    pub(super) fn unclaimed_run(&self, entry: &Entry, observed: &Observed) -> Option<Subject> {
        (observed.after_the_fact && self.may_need_approval(entry, observed)).then(|| Subject::of(entry))
    }

    /// Gives an approval back, if this entry shows that the run which claimed it has not acted.
    pub(super) fn follow_run(&self, entry: &Entry, observed: &Observed) {
        let ending = match (entry.kind, entry.decision, entry.status) {
            (Kind::Outcome, _, Some(Status::Pending)) if !observed.goes_on => Ending::Paused,
            (Kind::Outcome, _, Some(Status::NotStarted)) => Ending::Unused,
            (Kind::Outcome, ..) => Ending::Acted,
            (Kind::Decision, Some(Decision::ToolRefused), _) if entry.policy_source() == Source::ToolContext => {
                Ending::Unused
            }
            _ => return,
        };
        if let Some(attempt_id) = &entry.attempt_id {
            self.enforcer.end(attempt_id, ending);
        }
    }
}
