//! Joins each `tool_call` to its outcome, and each proposal to its decision.

use decision_ledger_format::{Decision, Kind};
use serde::{Deserialize, Serialize};

use super::storage::{Shelf, Storage};
use crate::{
    call::{Attempt, Closing},
    keys::{AttemptId, Map, StepId},
    session::{Owner, differ},
    summary::EntrySummary,
    surroundings::Surroundings,
};

/// Past so many, the attempts that wait for their outcome are put aside.
const MAX_OPEN: usize = 20_000;
/// How many attempts with one id are tried for one outcome, which keeps a flood of them from costing its square.
const MAX_TRIED: usize = 64;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Role {
    Outcome,
    Refusal,
    OtherDecision,
}

/// An entry that may close an attempt with the same id.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Closer {
    role: Role,
    owner: Owner,
    /// It is kept only if the id does not tell the attempt by itself.
    step: Option<StepId>,
    closing: Closing,
}

#[derive(Serialize, Deserialize)]
enum Unmatched {
    Open(Box<Attempt>),
    Closer(Closer),
}

/// What a closer did to an attempt.
#[derive(PartialEq)]
enum Effect {
    None,
    /// The tool says that it did not act. Its outcome is still to come.
    Declined,
    Ended,
    /// The attempt was a proposal, and the decision now stands for it.
    Replaced,
}

pub(super) struct Outcomes<S: Storage> {
    open: Map<AttemptId, Attempt>,
    /// What did not meet its other half in passing.
    unmatched: S::Shelf<Unmatched>,
}

impl<S: Storage> Default for Outcomes<S> {
    fn default() -> Self {
        Self { open: Map::default(), unmatched: Default::default() }
    }
}

impl<S: Storage> Outcomes<S> {
    /// `ended` gets each `tool_call` once, here or in [`finish`](Self::finish), and each proposal that nothing decided.
    #[inline]
    pub(super) fn push(
        &mut self,
        entry: &EntrySummary,
        surroundings: &impl Surroundings,
        mut ended: impl FnMut(&Attempt) -> Result<(), S::Error>,
    ) -> Result<(), S::Error> {
        let is_opener = entry.is(Decision::ToolCall) || entry.kind == Kind::Proposal;
        // Where erasure took the ids of both, an attempt and its outcome still share their step.
        let stand_in = || entry.step_id().filter(|_| entry.is_erased).map(|step| AttemptId::of_pair(step.hash(), 0));
        let Some(id) = entry.attempt.or_else(stand_in) else {
            return if is_opener { ended(&unfinished(Attempt::new(*entry), surroundings)) } else { Ok(()) };
        };
        let role = match (entry.kind, entry.decision) {
            (Kind::Outcome, _) => Role::Outcome,
            (Kind::Decision, Some(Decision::ToolRefused)) if !entry.is_prevented() => Role::Refusal,
            (Kind::Decision, _) => Role::OtherDecision,
            (Kind::Proposal, _) => return self.open(id, entry),
            _ => return Ok(()),
        };
        let closing = Closing { place: entry.place, is_signed: entry.is_signed, status: entry.status };
        let closer = Closer { role, owner: entry.owner, step: entry.step_of_attempt(), closing };
        let mut effect = Effect::None;
        if let Some(attempt) = self.open.get_mut(&id) {
            effect = close(attempt, &closer, surroundings);
            if effect == Effect::Ended {
                ended(attempt)?;
            }
        }
        match effect {
            Effect::Ended | Effect::Replaced => drop(self.open.remove(&id)),
            // Streams are not read in the order of time, so the proposal that a run decides may be yet to come.
            Effect::None if !is_opener || entry.is_reported => {
                self.unmatched.put_follower(id.hash(), &Unmatched::Closer(closer))?
            }
            Effect::None | Effect::Declined => {}
        }
        if is_opener { self.open(id, entry) } else { Ok(()) }
    }

    fn open(&mut self, id: AttemptId, entry: &EntrySummary) -> Result<(), S::Error> {
        if self.open.len() >= MAX_OPEN {
            self.put_open_aside()?;
        }
        match self.open.insert(id, Attempt::new(*entry)) {
            Some(earlier) => self.unmatched.put(id.hash(), &Unmatched::Open(earlier.into())),
            None => Ok(()),
        }
    }

    fn put_open_aside(&mut self) -> Result<(), S::Error> {
        for (id, attempt) in self.open.drain() {
            self.unmatched.put(id.hash(), &Unmatched::Open(attempt.into()))?;
        }
        Ok(())
    }

    pub(super) fn finish(
        mut self,
        surroundings: &impl Surroundings,
        mut ended: impl FnMut(&Attempt) -> Result<(), S::Error>,
    ) -> Result<(), S::Error> {
        self.put_open_aside()?;
        self.unmatched.for_each_group(|group| match_up(group, surroundings).iter().try_for_each(&mut ended))
    }
}

/// Closes the attempts that share one id, the earliest first.
fn match_up(group: &[Unmatched], surroundings: &impl Surroundings) -> Vec<Attempt> {
    let (mut open, mut closers) = (Vec::new(), Vec::new());
    for unmatched in group {
        match unmatched {
            Unmatched::Open(attempt) => open.push(**attempt),
            Unmatched::Closer(closer) => closers.push(*closer),
        }
    }
    // A run that was put aside decides a proposal that was too.
    let runs =
        open.iter().map(|attempt| attempt.entry).filter(|entry| entry.is(Decision::ToolCall) && !entry.is_reported);
    closers.extend(runs.map(|run| Closer {
        role: Role::OtherDecision,
        owner: run.owner,
        step: run.step_of_attempt(),
        closing: Closing { place: run.place, is_signed: run.is_signed, status: None },
    }));
    // A signed entry has the first say.
    closers.sort_by_key(|closer| (!closer.closing.is_signed, closer.closing.place));
    open.sort_by_key(|attempt| std::cmp::Reverse((!attempt.entry.is_signed, attempt.entry.place)));

    let mut ended = Vec::new();
    for closer in &closers {
        for index in (0..open.len()).rev().take(MAX_TRIED) {
            match close(&mut open[index], closer, surroundings) {
                Effect::None => continue,
                Effect::Declined => {}
                Effect::Ended => ended.push(open.remove(index)),
                Effect::Replaced => drop(open.remove(index)),
            }
            break;
        }
    }
    ended.extend(open.into_iter().map(|attempt| unfinished(attempt, surroundings)));
    ended
}

fn unfinished(attempt: Attempt, surroundings: &impl Surroundings) -> Attempt {
    Attempt { is_running: surroundings.may_go_on(&attempt.entry), ..attempt }
}

#[inline]
fn close(attempt: &mut Attempt, closer: &Closer, surroundings: &impl Surroundings) -> Effect {
    if !attempt.entry.owner.may_be(closer.owner) || differ(attempt.entry.step_of_attempt(), closer.step) {
        return Effect::None;
    }
    // An unsigned line removes no finding. While the writer runs, an attempt with no outcome is not one.
    if attempt.entry.is_signed && !closer.closing.is_signed && !surroundings.may_go_on(&attempt.entry) {
        attempt.has_unsigned_outcome |= closer.role == Role::Outcome;
        return Effect::None;
    }
    match closer.role {
        _ if attempt.entry.kind == Kind::Proposal => Effect::Replaced,
        Role::Outcome => {
            attempt.outcome = Some(closer.closing);
            Effect::Ended
        }
        Role::Refusal if closer.closing.place > attempt.entry.place => {
            attempt.declined.get_or_insert(closer.closing);
            Effect::Declined
        }
        Role::Refusal | Role::OtherDecision => Effect::None,
    }
}
