//! Which findings a filter picks. Every answer that counts findings asks this, which is why their counts agree.

use decision_ledger::Result;
use decision_ledger_calls::{FindingKind, PendingFinding};

use crate::{Filter, Reader, gaps};

impl Reader<'_> {
    /// A finding is picked if the entry that it is about lies in the period, and one of its entries matches.
    pub(crate) fn is_picked(&self, filter: &Filter, finding: &PendingFinding) -> Result<bool> {
        if filter.is_empty() {
            return Ok(true);
        }
        if finding.kind == FindingKind::Gap {
            return self.could_have_lost_a_match(filter, finding);
        }
        if !filter.period.range().contains(&finding.subject.time) {
            return Ok(false);
        }
        if filter.asks_only_for_time() {
            return Ok(true);
        }
        for place in finding.evidence.iter().chain([&finding.subject.place]) {
            if self.is_match(filter, *place)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A gap is written after it has ended, so it also belongs to the period in which it began.
    fn could_have_lost_a_match(&self, filter: &Filter, gap: &PendingFinding) -> Result<bool> {
        let Some(entry) = self.entry(gap.subject.place)? else { return Ok(true) };
        let period = filter.period.range();
        let overlaps = entry.gap.as_ref().is_some_and(|gap| gaps::overlaps(gap, &(period.start..=period.end - 1)));
        let is_in_period = overlaps || period.contains(&gap.subject.time);
        Ok(is_in_period && gaps::could_concern(&entry, |session| filter.may_have(session), i64::MIN..=i64::MAX))
    }
}
