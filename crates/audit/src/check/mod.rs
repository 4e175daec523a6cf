//! Finds contradictions between entries: the writer accepts any history, and this judges it.

mod finding;
mod message;
mod picked;
mod sighting;
mod totals;

use std::{ops::ControlFlow, time::Duration};

use decision_ledger::Result;
use decision_ledger_calls::PendingFinding;
pub use finding::Finding;
pub use sighting::Sighting;
pub(crate) use totals::Newest;
pub use totals::{Listing, Totals};

use crate::{
    Filter, Reader,
    examiner::{Examiner, Listener},
};

/// Findings are in order of time among so many.
const SORTED_FINDINGS: usize = 100_000;

/// What to check.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Only the findings that this picks are given. Other entries still count as evidence.
    pub filter: Filter,
    /// A call younger than this is taken to be running, also where no writer can be seen to be alive.
    /// By default that is so for a day in a copy, and not at all where the writers' own locks can be seen.
    pub grace: Option<Duration>,
}

/// Counts the findings that a filter picks, and hands them on.
struct Picking<'a, F> {
    reader: &'a Reader<'a>,
    filter: &'a Filter,
    totals: Totals,
    visit: F,
}

impl<F: FnMut(PendingFinding) -> Result<()>> Listener for Picking<'_, F> {
    fn finding(&mut self, finding: PendingFinding) -> Result<()> {
        if !self.reader.is_picked(self.filter, &finding)? {
            return Ok(());
        }
        self.totals.count(finding.kind);
        (self.visit)(finding)
    }
}

impl Reader<'_> {
    /// Calls `visit` with every finding and notice.
    pub fn check(&self, scope: &Scope, mut visit: impl FnMut(Finding) -> ControlFlow<()>) -> Result<Totals> {
        let mut is_wanted = true;
        let mut deliver = |pending: &mut Vec<PendingFinding>| {
            pending.sort_by_key(|finding| (finding.subject.time, finding.subject.place, finding.kind));
            for finding in pending.drain(..) {
                is_wanted = is_wanted && visit(Finding::of(&finding, self)?).is_continue();
            }
            Ok(())
        };
        let mut pending = Vec::new();
        let mut totals = self.pending_findings(scope, |finding| {
            pending.push(finding);
            if pending.len() < SORTED_FINDINGS { Ok(()) } else { deliver(&mut pending) }
        })?;
        deliver(&mut pending)?;
        if let Some(damage) = Finding::of_damage(self) {
            totals.count(damage.finding);
            is_wanted.then(|| visit(damage));
        }
        Ok(totals)
    }

    /// [`check`](Self::check) for a person: all are counted, and some of each kind are described.
    pub fn check_newest(&self, scope: &Scope, listing: Listing) -> Result<(Totals, Vec<Finding>)> {
        let mut newest = Newest::new(listing);
        let mut totals = self.pending_findings(scope, |finding| {
            newest.push(finding);
            Ok(())
        })?;
        let findings = newest.describe(self, &mut totals)?;
        Ok((totals, findings))
    }

    /// [`check`](Self::check) for whoever knows most of the findings already. They come in no order, and without those of
    /// damage and tampering.
    pub fn each_sighting(&self, scope: &Scope, mut visit: impl FnMut(Sighting<'_>) -> Result<()>) -> Result<()> {
        let visit_pending = |pending| Sighting::of(pending, self)?.map_or(Ok(()), &mut visit);
        self.pending_findings(scope, visit_pending).map(drop)
    }

    fn pending_findings(&self, scope: &Scope, visit: impl FnMut(PendingFinding) -> Result<()>) -> Result<Totals> {
        let mut listener = Picking { reader: self, filter: &scope.filter, totals: Totals::default(), visit };
        let mut examiner = Examiner::new(self, scope.grace);
        let period = scope.filter.period.range();
        let counts = self.each_eventful(&period, None, |entry| examiner.push(entry, &mut listener))?;
        let (entries, erased) = self.grounds.counted.entries.unwrap_or((counts.entries, counts.erased));
        listener.totals.entries = entries;
        listener.totals.unsigned = counts.unsigned;
        listener.totals.erased = erased;
        listener.totals.unsearched = self.count_unsearched(&scope.filter)?;
        examiner.finish(&mut listener)?;
        Ok(listener.totals)
    }
}
