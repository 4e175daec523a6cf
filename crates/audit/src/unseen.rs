//! What an answer could not look into, because it was pruned or erased. An answer that counts must say so.

use decision_ledger::Result;
use decision_ledger_calls::keys::Map;

use crate::{
    Filter, Period, Reader,
    describe::{counted, moment},
    reader::{GO_ON, Row},
};

impl Reader<'_> {
    /// `None` unless a prune may have removed entries of this period.
    pub fn note_on_pruned(&self, period: Period) -> Option<String> {
        let prunes = self.erased.prunes().iter();
        let before = prunes.clone().map(|prune| prune.before).max()?;
        let mut sizes = Map::<&str, u64>::default();
        for prune in prunes {
            let size = sizes.entry(&prune.stream).or_default();
            *size = prune.size.max(*size);
        }
        let entries = counted(sizes.values().sum(), "entry", "entries");
        let may_reach_period = period.since.is_none_or(|since| since < before);
        may_reach_period
            .then(|| format!("this leaves out {entries} from before {} that a prune removed", moment(before)))
    }

    /// How many erased entries might have matched the filter. The reader must have scanned or indexed its segments.
    pub(crate) fn count_unsearched(&self, filter: &Filter) -> Result<u64> {
        let mut all = 0;
        if !filter.asks_only_for_time() {
            let count = |count: &mut u64, row: &Row<'_>| {
                *count += u64::from(filter.cannot_search(row));
                Ok(())
            };
            self.scan_segments(
                |segment| self.has_erased_lines(segment),
                None,
                count,
                |count| {
                    all += count;
                    GO_ON
                },
            )?;
        }
        // Those that were fetched are among those that a database counted.
        Ok(all.max(self.grounds.counted.unsearched))
    }
}
