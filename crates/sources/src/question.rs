//! What a reader is wanted for, and on what terms.

use std::collections::BTreeMap;

use decision_ledger::{
    Result, Snapshot, Trust,
    format::{Runs, SignedCheckpoint},
};
use decision_ledger_audit::{Field, Filter, Period, Progress, Quiet, overview::Query, report};

/// A reader that was opened for one question may lack the entries of any other.
#[derive(Clone, Copy)]
pub enum Question<'a> {
    Timeline(&'a str, Period),
    /// The rows of the list, and how many there are.
    Sessions(&'a Query),
    /// The same, with the counts and the findings of all sessions that match.
    Overview(&'a Query),
    Findings(&'a Filter),
    Entries(&'a Filter),
    /// The entries, for a bundle.
    Proofs(&'a Filter),
    Counts(&'a Filter, &'a [Field]),
    Report(&'a report::Options),
    /// The findings of these entries of each stream. A checkpoint kept elsewhere counts only if its last entry is among them.
    FindingsIn(&'a BTreeMap<String, Runs>),
}

impl Question<'_> {
    pub(crate) fn period(self) -> Period {
        match self {
            Self::Timeline(_, period) => period,
            Self::Sessions(query) | Self::Overview(query) => query.filter.period,
            Self::Findings(filter) | Self::Entries(filter) | Self::Proofs(filter) | Self::Counts(filter, _) => {
                filter.period
            }
            Self::FindingsIn(_) => Period::default(),
            Self::Report(options) => options.filter.period,
        }
    }
}

type Against<'a> = &'a dyn Fn(&Snapshot) -> Result<Vec<SignedCheckpoint>>;

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub trust: &'a Trust,
    /// Verify every entry now: use no index, and read all of a table.
    pub afresh: bool,
    /// Gives the checkpoints kept elsewhere that these streams must agree with.
    pub against: Option<Against<'a>>,
    pub progress: &'a dyn Progress,
}

impl<'a> Reading<'a> {
    pub fn trusting(trust: &'a Trust) -> Self {
        Self { trust, afresh: false, against: None, progress: &Quiet }
    }

    pub(crate) fn trust_for(&self, snapshot: &Snapshot) -> Result<Trust> {
        let mut trust = self.trust.clone();
        trust.against.extend(self.against.map(|against| against(snapshot)).transpose()?.unwrap_or_default());
        Ok(trust)
    }
}
