//! Sums entries up by session, in bounded memory.

use std::{cmp::Reverse, collections::BTreeMap};

use decision_ledger::Result;
use decision_ledger_calls::{
    EntrySummary, Naming, Owner, Place, Session, Shelf,
    keys::{InvocationId, Map, Set},
};
use serde::{Deserialize, Serialize};

use super::counts::Counts;
use crate::buckets::Buckets;

/// How many sessions are tried for an entry that leaves out its user or its app.
const MAX_TRIED: usize = 64;

/// What some entries add to a session.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) started: i64,
    pub(super) ended: i64,
    /// The entry that says best whose session it is.
    pub(super) label: Option<(Naming, Place)>,
    pub(super) counts: Counts,
    /// How many of the calls in `counts` turned out to be no runs.
    pub(super) not_run: u64,
    pub(super) findings: u64,
    pub(super) unchecked: u64,
    pub(super) erased: u64,
    /// `None` unless the filter matches one of the entries.
    pub(super) matching: Option<Matching>,
    /// How many of its findings the filter picks, and whether any lies in the filter's period.
    pub(super) picked_findings: u64,
    pub(super) has_finding_in_period: bool,
}

/// The part of a tally that a filter matches.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Matching {
    pub(super) counts: Counts,
    pub(super) not_run: u64,
}

impl Tally {
    pub(super) const NOTHING: Self = Self {
        started: i64::MAX,
        ended: i64::MIN,
        label: None,
        counts: Counts { calls: 0, refusals: 0, requests: 0 },
        not_run: 0,
        findings: 0,
        unchecked: 0,
        erased: 0,
        matching: None,
        picked_findings: 0,
        has_finding_in_period: false,
    };

    pub(super) fn of(entry: &EntrySummary, matches: bool) -> Self {
        Self {
            started: entry.time,
            ended: entry.time,
            label: entry.naming().map(|naming| (naming, entry.place)),
            counts: Counts::of(entry),
            erased: u64::from(entry.is_erased),
            matching: matches.then(|| Matching { counts: Counts::of(entry), not_run: 0 }),
            ..Self::NOTHING
        }
    }

    fn naming(&self) -> Option<Naming> {
        self.label.map(|(naming, _)| naming)
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.started = self.started.min(other.started);
        self.ended = self.ended.max(other.ended);
        if other.naming() > self.naming() {
            self.label = other.label;
        }
        self.counts.add(other.counts);
        self.not_run += other.not_run;
        self.findings += other.findings;
        self.unchecked += other.unchecked;
        self.erased += other.erased;
        if let Some(more) = other.matching {
            let matching = self.matching.get_or_insert_default();
            matching.counts.add(more.counts);
            matching.not_run += more.not_run;
        }
        self.picked_findings += other.picked_findings;
        self.has_finding_in_period |= other.has_finding_in_period;
    }
}

/// The tallies of a few entries.
#[derive(Default)]
pub(super) struct Tallies {
    by_session: Map<Session, Tally>,
    /// Those of erased entries, which have lost their session.
    by_invocation: Map<Option<InvocationId>, Tally>,
    session_of_invocation: Map<InvocationId, (Naming, Session)>,
}

impl Tallies {
    pub(super) fn add(&mut self, entry: &EntrySummary, tally: &Tally) {
        if entry.is_erased {
            self.by_invocation.entry(entry.invocation).or_insert(Tally::NOTHING).add(tally);
        } else if let Some(session) = entry.session() {
            self.add_to(session, tally);
        }
    }

    /// Lets the erased entries of this entry's invocation find their session.
    pub(super) fn note_invocation(&mut self, entry: &EntrySummary, tally: &Tally) {
        if let (Some(invocation), Some(session), Some(naming)) = (entry.invocation, entry.session(), tally.naming()) {
            let known = self.session_of_invocation.entry(invocation).or_insert((naming, session));
            *known = (naming, session).max(*known);
        }
    }

    pub(super) fn add_to(&mut self, session: Session, tally: &Tally) {
        self.by_session.entry(session).or_insert(Tally::NOTHING).add(tally);
    }

    /// `later` has the entries that follow these.
    pub(super) fn merge(&mut self, later: Self) {
        later.by_session.iter().for_each(|(session, tally)| self.add_to(*session, tally));
        for (invocation, tally) in later.by_invocation {
            self.by_invocation.entry(invocation).or_insert(Tally::NOTHING).add(&tally);
        }
        for (invocation, session) in later.session_of_invocation {
            let known = self.session_of_invocation.entry(invocation).or_insert(session);
            *known = session.max(*known);
        }
    }

    pub(super) fn into_lists(self) -> (TallyLists, Invocations) {
        let lists = TallyLists {
            by_session: self.by_session.into_iter().collect(),
            by_invocation: self.by_invocation.into_iter().collect(),
        };
        (lists, self.session_of_invocation.into_iter().collect())
    }
}

/// [`Tallies`] to which nothing more is added.
#[derive(Serialize, Deserialize)]
pub(super) struct TallyLists {
    by_session: Vec<(Session, Tally)>,
    by_invocation: Vec<(Option<InvocationId>, Tally)>,
}

/// The session that each invocation belongs to.
pub(super) type Invocations = Vec<(InvocationId, (Naming, Session))>;

impl TallyLists {
    pub(super) fn positions(&self) -> Map<Session, u32> {
        self.by_session.iter().map(|(session, _)| *session).zip(0..).collect()
    }

    /// Notes that the session at this position has matching entries with these counts.
    pub(super) fn add_match(&mut self, position: u32, counts: Counts) {
        if let Some((_, tally)) = self.by_session.get_mut(position as usize) {
            tally.matching.get_or_insert_default().counts.add(counts);
        }
    }

    pub(super) fn clear_matches(&mut self) {
        self.by_session.iter_mut().for_each(|(_, tally)| tally.matching = None);
        self.by_invocation.iter_mut().for_each(|(_, tally)| tally.matching = None);
    }

    /// For tallies that the index kept of the segment that now has this position.
    pub(super) fn relocate(&mut self, segment: u32) {
        let labels = self.by_session.iter_mut().filter_map(|(_, tally)| tally.label.as_mut());
        labels.for_each(|(_, place)| place.segment = segment);
    }
}

#[derive(Serialize, Deserialize)]
enum OfInvocation {
    Session((Naming, Session)),
    Erased(Tally),
}

/// The tallies of a whole ledger.
pub(super) struct Sessions {
    by_id: Buckets<(Owner, Tally)>,
    by_invocation: Buckets<OfInvocation>,
    /// That of the erased entries whose session is not known.
    unplaced: Tally,
}

impl Sessions {
    pub(super) fn new() -> Self {
        Self { by_id: Buckets::default(), by_invocation: Buckets::default(), unplaced: Tally::NOTHING }
    }

    pub(super) fn add(&mut self, (tallies, invocations): (TallyLists, Invocations)) -> Result<()> {
        for (session, tally) in tallies.by_session {
            self.by_id.put(session.id.hash(), &(session.owner, tally))?;
        }
        for (invocation, session) in invocations {
            self.by_invocation.put(invocation.hash(), &OfInvocation::Session(session))?;
        }
        for (invocation, tally) in tallies.by_invocation {
            match invocation {
                Some(invocation) => self.by_invocation.put(invocation.hash(), &OfInvocation::Erased(tally))?,
                None => self.unplaced.add(&tally),
            }
        }
        Ok(())
    }

    pub(super) fn merge(&mut self, later: Self) -> Result<()> {
        self.unplaced.add(&later.unplaced);
        self.by_id.take_from(later.by_id)?;
        self.by_invocation.take_from(later.by_invocation)
    }

    /// Calls `visit` with each session's whole tally. It returns that of the erased entries which belong to none.
    pub(super) fn finish(self, mut visit: impl FnMut(Tally)) -> Result<Tally> {
        let Self { mut by_id, by_invocation, mut unplaced } = self;
        by_invocation.for_each_group(|records| {
            let (mut session, mut erased) = (None, Tally::NOTHING);
            for record in records {
                match record {
                    OfInvocation::Session(named) => session = session.max(Some(*named)),
                    OfInvocation::Erased(tally) => erased.add(tally),
                }
            }
            match session {
                Some((_, session)) if erased.erased > 0 => by_id.put(session.id.hash(), &(session.owner, erased))?,
                Some(_) => {}
                None => unplaced.add(&erased),
            }
            Ok(())
        })?;
        by_id.for_each_group(|parts| {
            let is_named = |session: &Tally| session.label.is_some();
            match parts {
                [(_, only)] => Some(*only).filter(is_named).into_iter().for_each(&mut visit),
                _ => sessions_with_one_id(parts).into_iter().filter(is_named).for_each(&mut visit),
            }
            Ok(())
        })?;
        Ok(unplaced)
    }
}

/// Each owner that a request, an attempt or a refusal names has a session. An outcome or an answer joins one of those
/// if it can, and otherwise is all that is left of its own.
fn sessions_with_one_id(parts: &mut [(Owner, Tally)]) -> Vec<Tally> {
    // The part that names its session best comes first, and so gives the session its label.
    parts.sort_by_key(|(owner, tally)| (Reverse(tally.naming()), owner.user.is_none(), owner.app.is_none()));
    let whole = parts.iter().filter(|(_, tally)| tally.naming() == Some(Naming::Whole));
    let mut owners: Vec<_> = whole.map(|(owner, _)| *owner).collect();
    owners.sort_unstable();
    owners.dedup();
    let with_erased: Set<_> = parts.iter().filter(|(_, tally)| tally.erased > 0).map(|(owner, _)| *owner).collect();
    let mut sessions = BTreeMap::<Owner, Tally>::new();
    for (owner, tally) in parts {
        let mut own = owner.completed_from(&owners);
        if tally.naming() != Some(Naming::Whole) && !sessions.contains_key(&own) {
            let of_user = sessions.range(Owner { app: None, ..own }..).map(|(other, _)| *other);
            let possible = of_user.take(MAX_TRIED).find(|other| other.may_be(own));
            let is_giver = tally.naming() == Some(Naming::MayBeGiver) && !with_erased.contains(owner);
            own = possible.or(sessions.keys().next().copied().filter(|_| is_giver)).unwrap_or(own);
        }
        sessions.entry(own).or_insert(Tally::NOTHING).add(tally);
    }
    sessions.into_values().collect()
}
