//! Which entries enforcement has a part in, and what that part is.

use std::sync::Arc;

use decision_ledger_calls::enforcement::{Event, Subject};

use super::{Observed, Options};
use crate::{
    Result,
    claims::Enforcer,
    format::{Decision, Entry, Kind, Source, Status},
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
    /// No worker may run on an approval that the ledger does not have yet. Any other mark can only keep a tool from running.
    pub(super) fn must_follow(stored: &Entry) -> bool {
        stored.decision == Some(Decision::ConfirmationResolved) && !Self::is_rejection(stored)
    }

    pub(super) fn is_rejection(stored: &Entry) -> bool {
        stored.resolution.is_some_and(|said| said.denies())
    }

    pub(super) fn leave(&self, stored: &Entry) -> Result<()> {
        self.enforcer.note(&self.subject, self.event.clone(), stored)
    }
}

impl Enforcing<'_> {
    /// Whether it is a call that has to claim an approval before it starts, or may have to.
    pub(super) fn needs_claim(&self, entry: &Entry, observed: &Observed) -> bool {
        !observed.after_the_fact && !observed.is_admitted && self.may_need_approval(entry, observed)
    }

    /// A call that a model has just proposed, and about which nothing was asked, costs no look at the claims.
    fn may_need_approval(&self, entry: &Entry, observed: &Observed) -> bool {
        let is_run = entry.kind == Kind::Decision && entry.decision == Some(Decision::ToolCall);
        let is_required = entry.confirmation.as_ref().is_some_and(|confirmation| confirmation.required);
        let says_so = is_required || entry.confirmation_id.is_some();
        is_run
            && *self.options.enforce_approvals.get(entry.tool.as_deref())
            && source_of(entry) != Source::Grant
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
        (is_enforced && source_of(entry) != Source::ApprovalTool).then_some(event)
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
        let event: Option<fn(String) -> Event> = match (entry.kind, entry.decision, entry.status) {
            (Kind::Outcome, _, Some(Status::Pending)) if !observed.goes_on => Some(Event::Paused),
            (Kind::Outcome, _, Some(Status::NotStarted)) => Some(Event::Unused),
            (Kind::Outcome, ..) => None,
            (Kind::Decision, Some(Decision::ToolRefused), _) if source_of(entry) == Source::ToolContext => {
                Some(Event::Unused)
            }
            _ => return,
        };
        if let Some(attempt_id) = &entry.attempt_id {
            self.enforcer.end(attempt_id, event);
        }
    }
}

fn source_of(entry: &Entry) -> Source {
    entry.policy.as_ref().map(|policy| policy.source).unwrap_or_default()
}
