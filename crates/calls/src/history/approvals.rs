//! Joins the requests, answers and attempts that share an approval.

use std::num::NonZeroU16;

use decision_ledger_format::{Decision, Source, Status};
use serde::{Deserialize, Serialize};

use super::{
    split::for_each_call,
    storage::{Shelf, Storage},
};
use crate::{
    approval::request_of_uncited_run,
    call::{Attempt, Call, Closing},
    keys::{ConfirmationId, GroupId},
    retries::subject_of,
    session::{Owner, differ},
    summary::Place,
    surroundings::Surroundings,
};

/// How many citations are tried for one entry, which keeps a flood of them from costing its square.
const MAX_TRIED: usize = 4096;

/// What is put aside under an invocation and a step.
#[derive(Serialize, Deserialize)]
enum AtStep {
    /// A routine attempt. It is read again only if its step turns out to have an approval.
    Routine(Place),
    /// An entry that cites no approval.
    Member(Box<Attempt>),
    /// An entry that does, and so leads the others of its step there.
    Citation(Box<Citation>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Citation {
    confirmation: ConfirmationId,
    owner: Owner,
    call_id: Option<NonZeroU16>,
    time: i64,
    /// Whether it is a request that the tool itself made.
    is_tools_own: bool,
}

pub(super) struct Approvals<S: Storage> {
    gives_routine: bool,
    by_step: S::Shelf<AtStep>,
    /// Each group is one call, unless sessions of several owners share its id.
    by_approval: S::Shelf<Attempt>,
}

impl<S: Storage> Approvals<S> {
    pub(super) fn new(gives_routine: bool) -> Self {
        Self { gives_routine, by_step: Default::default(), by_approval: Default::default() }
    }

    #[inline]
    pub(super) fn push(&mut self, member: &Attempt) -> Result<(), S::Error> {
        let entry = &member.entry;
        let is_left_out = !self.gives_routine && member.is_routine() && member.outcome.is_none_or(|end| end.is_signed);
        // A proposal is made before anybody is asked, so it is no part of an approval.
        let is_decision = entry.decision.is_some();
        match (entry.confirmation.filter(|_| is_decision), entry.step_id().filter(|_| is_decision)) {
            (Some(confirmation), step) => {
                // A chosen id is lost to erasure, so any entry that still has it must lead the erased ones to it.
                if let Some(step) = step.filter(|_| entry.is_request() || entry.has_chosen_link) {
                    let is_tools_own = entry.is_request() && entry.source == Source::ToolContext;
                    let (owner, call_id, time) = (entry.owner, entry.call_id, entry.time);
                    let citation = Citation { confirmation, owner, call_id, time, is_tools_own };
                    self.by_step.put(step.hash(), &AtStep::Citation(citation.into()))?;
                }
                self.by_approval.put(confirmation.hash(), member)
            }
            (None, Some(step)) if is_left_out => self.by_step.put_follower(step.hash(), &AtStep::Routine(entry.place)),
            (None, Some(step)) => self.by_step.put(step.hash(), &AtStep::Member(Box::new(*member))),
            (None, None) if is_left_out => Ok(()),
            (None, None) => {
                let subject = subject_of(entry).filter(|_| entry.needs_approval && !entry.is_erased);
                let alone = || GroupId::of_pair(entry.place.segment.into(), entry.place.offset);
                self.by_approval.put(subject.unwrap_or_else(alone).hash(), member)
            }
        }
    }

    pub(super) fn finish(
        self,
        surroundings: &impl Surroundings,
        mut visit: impl FnMut(&Call) -> Result<(), S::Error>,
    ) -> Result<(), S::Error> {
        let Self { by_step, mut by_approval, .. } = self;
        by_step.for_each_group(|group| {
            if let [AtStep::Citation(_)] = group {
                return Ok(());
            }
            let (all, citations) = members_of_step(group, surroundings);
            let mut members = Vec::new();
            for member in all {
                match cited_for(&member, &citations) {
                    Some(confirmation) => by_approval.put(confirmation.hash(), &member)?,
                    None => members.push(member),
                }
            }
            if members.iter().any(|member| member.entry.needs_approval) {
                return for_each_call(&mut members, surroundings, &mut visit);
            }
            members.chunks_mut(1).try_for_each(|alone| visit(&Call::of(alone)))
        })?;
        by_approval.for_each_group(|members| for_each_call(members, surroundings, &mut visit))
    }
}

/// The entries of a step that cite no approval, and the citations of the others in order of time.
fn members_of_step(group: &[AtStep], surroundings: &impl Surroundings) -> (Vec<Attempt>, Vec<Citation>) {
    let (mut members, mut citations, mut routine) = (Vec::new(), Vec::new(), Vec::new());
    for record in group {
        match record {
            AtStep::Routine(place) => routine.push(*place),
            AtStep::Member(member) => members.push(**member),
            AtStep::Citation(citation) => citations.push(**citation),
        }
    }
    if !citations.is_empty() || members.iter().any(|member| member.entry.needs_approval) {
        members.extend(routine.into_iter().filter_map(|place| read_routine(place, surroundings)));
    }
    citations.sort_by_key(|citation| citation.time);
    (members, citations)
}

fn read_routine(place: Place, surroundings: &impl Surroundings) -> Option<Attempt> {
    let entry = surroundings.summary(place)?;
    // The place of its outcome was not kept. Only a history of every call is asked for that.
    let returned = Closing { place, is_signed: true, status: Some(Status::Returned) };
    Some(Attempt { outcome: entry.is(Decision::ToolCall).then_some(returned), ..Attempt::new(entry) })
}

/// The approval that was last cited before the entry, or else the first that was cited after it.
///
/// A conversation that is taken back and goes on anew may give a step to a second call, which then has another id.
fn cited_for(member: &Attempt, citations: &[Citation]) -> Option<ConfirmationId> {
    let (before, after) = citations.split_at(citations.partition_point(|citation| citation.time <= member.entry.time));
    let may_be_of_call = |citation: &&Citation| !differ(citation.call_id, member.entry.call_id);
    let is_of_owner = |citation: &&Citation| citation.owner.may_be(member.entry.owner);
    let mut earlier = before.iter().rev().take(MAX_TRIED).filter(may_be_of_call).filter(is_of_owner);
    let earlier = match member.entry.is_attempt() {
        true => request_of_uncited_run(earlier, |citation| citation.is_tools_own),
        false => earlier.next(),
    };
    let later = || after.iter().take(MAX_TRIED).filter(may_be_of_call).find(is_of_owner);
    let first = || citations.iter().take(MAX_TRIED).find(may_be_of_call);
    Some(earlier.or_else(later).or_else(first)?.confirmation)
}
