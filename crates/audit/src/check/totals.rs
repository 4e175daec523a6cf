//! Counts every finding, and keeps the newest of each kind.

use std::{cmp::Reverse, collections::BTreeMap};

use decision_ledger::Result;
use decision_ledger_calls::{FindingKind, PendingFinding};

use super::finding::Finding;
use crate::Reader;

/// How many entries were checked, and how many findings there are of each kind.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub entries: u64,
    pub unsigned: u64,
    pub erased: u64,
    /// Erased entries that the filter could not look into.
    pub unsearched: u64,
    pub kinds: BTreeMap<FindingKind, u64>,
}

impl Totals {
    pub fn failures(&self) -> u64 {
        self.sum(FindingKind::fails)
    }

    pub fn notices(&self) -> u64 {
        self.sum(|kind| !kind.fails())
    }

    /// The notices that say that something could not be checked.
    pub fn unchecked(&self) -> u64 {
        self.sum(FindingKind::is_unchecked)
    }

    /// The calls that enforcement stopped.
    pub fn prevented(&self) -> u64 {
        self.sum(|kind| kind == FindingKind::Prevented)
    }

    fn sum(&self, is_counted: impl Fn(FindingKind) -> bool) -> u64 {
        self.kinds.iter().filter(|(kind, _)| is_counted(**kind)).map(|(_, count)| count).sum()
    }

    pub(crate) fn count(&mut self, kind: FindingKind) {
        *self.kinds.entry(kind).or_default() += 1;
    }
}

/// Which of the findings of each kind to describe, counted from the newest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Listing {
    pub skip: usize,
    pub limit: usize,
    /// With `None`, every kind.
    pub only: Option<FindingKind>,
}

/// The newest findings of each kind.
pub(crate) struct Newest {
    listing: Listing,
    by_kind: BTreeMap<FindingKind, Vec<PendingFinding>>,
}

impl Newest {
    pub(crate) fn new(listing: Listing) -> Self {
        Self { listing, by_kind: BTreeMap::new() }
    }

    fn wanted(&self) -> usize {
        self.listing.skip.saturating_add(self.listing.limit)
    }

    pub(crate) fn push(&mut self, finding: PendingFinding) {
        if self.listing.only.is_some_and(|kind| kind != finding.kind) {
            return;
        }
        let wanted = self.wanted();
        let kept = self.by_kind.entry(finding.kind).or_default();
        kept.push(finding);
        if kept.len() > wanted.saturating_mul(2) {
            keep_newest(kept, wanted);
        }
    }

    /// By kind, and the newest first. Damage that the reader has met is one more finding, and is added to `totals`.
    pub(crate) fn describe(self, reader: &Reader<'_>, totals: &mut Totals) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        let wanted = self.wanted();
        for mut kept in self.by_kind.into_values() {
            keep_newest(&mut kept, wanted);
            for finding in kept.iter().skip(self.listing.skip) {
                findings.push(Finding::of(finding, reader)?);
            }
        }
        if let Some(damage) = Finding::of_damage(reader) {
            totals.count(damage.finding);
            findings.push(damage);
            findings.sort_by_key(|finding| finding.finding);
        }
        Ok(findings)
    }
}

fn keep_newest(findings: &mut Vec<PendingFinding>, limit: usize) {
    findings.sort_by_key(|finding| Reverse((finding.subject.time, finding.subject.place)));
    findings.truncate(limit);
}
