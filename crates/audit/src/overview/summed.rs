//! What a run of entries adds to the list of sessions.

use decision_ledger::StoredStream;
use decision_ledger_calls::EntrySummary;
use serde::{Deserialize, Serialize};

use super::{
    counts::{Activity, Counts},
    sessions::{Invocations, Tallies, Tally, TallyLists},
};

#[derive(Default)]
pub(crate) struct Summed {
    tallies: Tallies,
    activity: Activity,
    unattached: u64,
}

/// The same, once nothing more is added.
#[derive(Serialize, Deserialize)]
pub(crate) struct SummedLists {
    pub(super) tallies: TallyLists,
    pub(super) activity: Activity,
    /// Matching decisions that belong to no session and no invocation.
    pub(super) unattached: u64,
}

/// Whether it is a decision that belongs to no session and no invocation.
#[inline]
pub(super) fn is_unattached(entry: &EntrySummary) -> bool {
    entry.decision.is_some() && entry.session().is_none() && !entry.is_erased
}

impl SummedLists {
    pub(super) fn without_matches(mut self) -> Self {
        self.tallies.clear_matches();
        Self { tallies: self.tallies, activity: Activity::default(), unattached: 0 }
    }
}

impl Summed {
    /// `matches` is whether the filter accepts the entry.
    #[inline]
    pub(crate) fn add(&mut self, entry: &EntrySummary, stream: &StoredStream, matches: bool, may_have_erasures: bool) {
        let tally = Tally::of(entry, matches);
        self.add_tally(entry, stream, &tally);
        if may_have_erasures {
            self.tallies.note_invocation(entry, &tally);
        }
    }

    /// For an entry that matches, and was added elsewhere as one that does not.
    pub(crate) fn add_match(&mut self, entry: &EntrySummary, stream: &StoredStream) {
        let Tally { label, matching, .. } = Tally::of(entry, true);
        self.add_tally(entry, stream, &Tally { label, matching, ..Tally::NOTHING });
    }

    #[inline]
    fn add_tally(&mut self, entry: &EntrySummary, stream: &StoredStream, tally: &Tally) {
        let counts = Counts::of(entry);
        if tally.matching.is_some() && counts.total() > 0 {
            self.activity.at(entry.time).add(counts);
        }
        self.unattached += u64::from(tally.matching.is_some() && is_unattached(entry));
        // A hold names a session, and is no part of it.
        if !stream.is_upkeep() {
            self.tallies.add(entry, tally);
        }
    }

    /// `later` has the entries that follow these.
    pub(crate) fn merge(&mut self, later: Self) {
        self.tallies.merge(later.tallies);
        self.activity.merge(later.activity);
        self.unattached += later.unattached;
    }

    pub(crate) fn into_lists(self) -> (SummedLists, Invocations) {
        let (tallies, invocations) = self.tallies.into_lists();
        (SummedLists { tallies, activity: self.activity, unattached: self.unattached }, invocations)
    }
}
