//! What a timeline is made of.

use std::collections::BTreeMap;

use decision_ledger::format::{Decision, Entry, Resolution, Timestamp, Untrusted};
use decision_ledger_calls::{
    EntrySummary, Grade, Session, State,
    arguments::{Change, are_cut},
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    EntryId,
    check::Finding,
    describe::{self, Tone},
};

/// One entry of a step.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub timestamp: Timestamp,
    /// Such as `REFUSED`. It is for people, and may change.
    pub label: &'static str,
    pub tone: Tone,
    pub detail: String,
    /// Whether it lies beyond its stream's checkpoint.
    pub unsigned: bool,
    /// Whether it is not as it was signed.
    pub altered: bool,
    /// `refusal` or `approval`, on the first call that began after one.
    pub first_action_after: Option<&'static str>,
    pub entry: Entry,
    /// Whether another event of the step already says what this one does.
    #[serde(skip)]
    pub is_implied: bool,
    /// Whether the filter that the timeline was marked by matches it.
    #[serde(skip)]
    pub is_marked: bool,
    #[serde(skip)]
    pub(super) summary: EntrySummary,
}

impl Event {
    pub(super) fn new(summary: EntrySummary, entry: Entry) -> Self {
        let (label, tone, detail) = describe::headline(&entry);
        let (timestamp, unsigned) = (Timestamp::from_micros(summary.time), !summary.is_signed);
        Self {
            timestamp,
            label,
            tone,
            detail,
            unsigned,
            altered: false,
            first_action_after: None,
            entry,
            is_implied: false,
            is_marked: false,
            summary,
        }
    }

    pub(super) fn add_detail(&mut self, more: &str) {
        if !self.detail.is_empty() {
            self.detail.push_str("; ");
        }
        self.detail.push_str(more);
    }
}

/// An argument that first appeared in a tool's result. A lead, never an alarm.
#[derive(Clone, Debug, Serialize)]
pub struct FirstSeen {
    pub argument: String,
    pub tool: Option<String>,
    /// The number of the step that gave the result, if the session's timeline has it.
    pub number: Option<usize>,
}

/// A session, by the three things that tell it from any other.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SessionName {
    pub session_id: Option<String>,
    pub user_id: Option<String>,
    pub app: Option<String>,
}

impl SessionName {
    pub(super) fn of(entry: &Entry) -> Self {
        Self { session_id: entry.session_id.clone(), user_id: entry.user_id.clone(), app: entry.app.clone() }
    }

    /// `session s1, user alice, app shop`. The id is left out if it is `known_id`.
    pub fn describe(&self, known_id: Option<&str>) -> String {
        let owner = describe::owner(self.user_id.as_deref(), self.app.as_deref());
        match self.session_id.as_deref().filter(|id| Some(*id) != known_id) {
            Some(id) => format!("session {}, {owner}", describe::name(id)),
            None => owner,
        }
    }
}

/// The arguments at one point of a call.
#[derive(Clone, Debug)]
pub(super) struct Stage {
    /// Such as `approved` or `run 2`.
    pub(super) title: String,
    pub(super) args: Value,
    /// The position of the stage that it is held against. That of a run is the one that was approved for it.
    pub(super) basis: usize,
}

#[derive(Clone, Debug)]
pub(super) struct NamedAttempt {
    /// Such as `run 2` or `refused`.
    pub(super) title: String,
    /// Its position among the step's events.
    pub(super) event: usize,
    pub(super) verdict: Option<Grade>,
}

/// One call from its proposal to its outcome, or one decision that concerns no call.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Step {
    /// Its position in the session's timeline, from 1.
    pub number: usize,
    /// How many calls enclose it.
    pub depth: usize,
    /// An id that gives this step's own account.
    pub id: Option<String>,
    /// Whose step it is.
    #[serde(flatten)]
    pub session_name: SessionName,
    /// The tool that last ran, or else the one that was proposed.
    pub tool: Option<String>,
    pub agent: Option<String>,
    pub state: State,
    /// The gravest verdict on any of its runs. `None` if no run needed approval.
    pub verdict: Option<Grade>,
    /// Whether the content of any of its entries is erased.
    pub erased: bool,
    /// What the model sent.
    pub proposed_args: Option<Value>,
    /// What the approver was shown, or edited.
    pub approved_args: Option<Value>,
    /// What the tool got, the last time that it ran.
    pub executed_args: Option<Value>,
    /// From the approved arguments, or else the proposed ones, to the executed ones.
    pub changes: Vec<Change>,
    pub changed_by: Vec<String>,
    pub first_seen: Vec<FirstSeen>,
    /// For each of those arguments, the words around its value in that result, if they were kept.
    pub untrusted_excerpts: BTreeMap<String, Untrusted>,
    /// Who gave the answer that counted.
    pub approver: Option<String>,
    /// From the request to that answer.
    pub wait_seconds: Option<f64>,
    pub findings: Vec<Finding>,
    pub events: Vec<Event>,
    pub untrusted_rationale: Option<Untrusted>,
    /// Whether those words were read from a saved session, where a guard or the application may have put them.
    pub is_rationale_from_session: bool,
    /// Whether another service took it, for the session that the timeline is of.
    pub is_remote: bool,
    /// The position of the step in which the work went to that service, until the steps are nested.
    #[serde(skip)]
    pub(super) handed_over_in: Option<usize>,
    /// The arguments as each of its entries has them, in order.
    #[serde(skip)]
    pub(super) stages: Vec<Stage>,
    #[serde(skip)]
    pub(super) attempts: Vec<NamedAttempt>,
    #[serde(skip)]
    pub(super) session: Option<Session>,
}

impl Step {
    /// Names the step. It is the last of its entries in its own session, since a prune takes that one last.
    pub fn anchor(&self) -> EntryId {
        let own = self.events.iter().rfind(|event| event.entry.session_id == self.session_name.session_id);
        EntryId::of(&own.unwrap_or(&self.events[self.events.len() - 1]).entry)
    }

    /// The id by which its later entries can be found once the anchor is pruned. One that a client chose may name a person.
    pub fn lasting_approval_id(&self) -> Option<&str> {
        let mut linked = self.events.iter().filter(|event| !event.summary.has_chosen_link);
        linked.find_map(|event| event.entry.confirmation_id.as_deref())
    }

    pub fn has_entry(&self, id: &EntryId) -> bool {
        self.events.iter().any(|event| id.names(&event.entry))
    }

    pub fn is_marked(&self) -> bool {
        self.events.iter().any(|event| event.is_marked)
    }

    pub fn is_altered(&self) -> bool {
        self.events.iter().any(|event| event.altered)
    }

    pub(super) fn all(&self, decision: Decision) -> impl DoubleEndedIterator<Item = &Event> {
        self.events.iter().filter(move |event| event.summary.is(decision))
    }

    pub(super) fn first<T>(&self, field: impl Fn(&Entry) -> Option<T>) -> Option<T> {
        self.events.iter().find_map(|event| field(&event.entry))
    }

    pub(super) fn was_edited(&self) -> bool {
        self.all(Decision::ConfirmationResolved).any(|answer| answer.summary.resolution == Some(Resolution::Edited))
    }

    pub(super) fn was_cut(&self) -> bool {
        self.events.iter().any(|event| are_cut(&event.entry))
    }
}
