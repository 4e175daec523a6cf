//! Gives the entries that findings depend on, from the index where it has them.

use std::ops::Range;

use decision_ledger::{Result, Segment, Snapshot, format::Kind};
use decision_ledger_calls::{EntrySummary, keys::Set};

use super::{
    catalogue::{Index, Part, Stretch},
    settled::{Tie, further_ties, group_of, tie_of_loss},
};
use crate::{Reader, gaps};

impl Reader<'_> {
    /// Calls `visit`, in the order of the ledger, with at least every entry that a finding depends on.
    /// With `whole`, it also gives every call that has an entry in the blocks which that snapshot has of these segments.
    /// It returns the counts of all entries in the period.
    pub(crate) fn each_eventful(
        &self,
        period: &Range<i64>,
        whole: Option<&Snapshot>,
        mut visit: impl FnMut(&EntrySummary) -> Result<()>,
    ) -> Result<Stretch> {
        let mut counts = Stretch::EMPTY;
        let mut take_all = |entry: &EntrySummary, counts: &mut Stretch| {
            if period.contains(&entry.time) {
                counts.add(Stretch::of(entry));
            }
            visit(entry)
        };
        let Some((index, ties)) = self.index.and_then(|index| Some((index, self.ties(index)?))) else {
            self.each_summary(|_| true, |entry| take_all(entry, &mut counts))?;
            return Ok(counts);
        };
        let mut shared = self.shared_ties(&ties)?;
        for ((_, segment), ties) in whole.iter().flat_map(|part| part.segments()).zip(&ties) {
            let ties = ties.iter().flat_map(|bytes| Tie::all_in(bytes));
            shared.extend(ties.filter(|tie| lies_in_chosen_blocks(tie, segment)).map(|tie| tie.key));
        }
        for (segment, ties) in (0..).zip(ties) {
            let from_index = ties.map(|ties| self.eventful_of(index, segment, &ties, &shared)).transpose()?.flatten();
            match from_index.zip(self.count_within(index, segment, period)?) {
                Some((entries, in_period)) => {
                    counts.add(in_period);
                    entries.iter().try_for_each(|entry| take_all(entry, &mut Stretch::EMPTY.clone()))?;
                }
                // What was set aside elsewhere is tied to none of its entries, or has been brought back.
                None => self.each_summary(|other| other == segment, |entry| take_all(entry, &mut counts))?,
            }
        }
        Ok(counts)
    }

    /// Those of each segment that the index has. `None` if it has too little to be of use.
    fn ties(&self, index: &Index) -> Option<Vec<Option<Vec<u8>>>> {
        let ties: Vec<_> = self.segments().map(|segment| index.bytes(segment, Part::Ties)).collect();
        let unknown = self.segments().zip(&ties).filter(|(_, ties)| ties.is_none());
        let unknown_bytes: u64 = unknown.map(|(segment, _)| segment.own_bytes()).sum();
        (unknown_bytes <= self.snapshot.bytes() / 4).then_some(ties)
    }

    /// The ties that lead somewhere, and that entries in several places have.
    fn shared_ties(&self, ties: &[Option<Vec<u8>>]) -> Result<Set<u64>> {
        let mut shared = Set::default();
        self.each_summary(
            |segment| ties[segment as usize].is_none(),
            |entry| {
                shared.extend(group_of(entry).into_iter().chain(further_ties(entry, true).map(|(key, _)| key)));
                if entry.kind == Kind::Gap {
                    shared.extend(gaps::sessions_of(self.entry(entry.place)?).map(|session| tie_of_loss(session.id)));
                }
                Ok(())
            },
        )?;
        let all = || ties.iter().flatten().flat_map(|bytes| Tie::all_in(bytes));
        let count = all().filter(|tie| tie.leads).count();
        let mut leaders = Set::<u64>::with_capacity_and_hasher(count, <_>::default());
        shared.extend(all().filter(|tie| tie.leads && !leaders.insert(tie.key)).map(|tie| tie.key));
        shared.extend(all().filter(|tie| !tie.leads && leaders.contains(&tie.key)).map(|tie| tie.key));
        Ok(shared)
    }

    /// The entries that the index kept, and those that it set aside and that have a shared tie.
    fn eventful_of(
        &self,
        index: &Index,
        segment: u32,
        ties: &[u8],
        shared: &Set<u64>,
    ) -> Result<Option<Vec<EntrySummary>>> {
        let Some(mut entries) = index.part::<Vec<EntrySummary>>(self.segment(segment), Part::Eventful) else {
            return Ok(None);
        };
        entries.iter_mut().for_each(|entry| self.relocate(entry, segment));
        let wanted = Tie::all_in(ties).filter(|tie| shared.contains(&tie.key)).filter_map(|tie| tie.blocks);
        let mut read = self.summaries_in(segment, wanted.flat_map(|(first, last)| first..=last).map(u32::from))?;
        let has_shared_tie = |entry: &&EntrySummary| {
            let further = further_ties(entry, false).map(|(key, _)| key);
            group_of(entry).into_iter().chain(further).any(|key| shared.contains(&key))
        };
        let groups: Set<_> = read.iter().filter(has_shared_tie).map(group_of).collect();
        read.retain(|entry| groups.contains(&group_of(entry)));
        entries.append(&mut read);
        entries.sort_by_key(|entry| entry.place);
        entries.dedup_by_key(|entry| entry.place);
        Ok(Some(entries))
    }

    fn count_within(&self, index: &Index, segment: u32, period: &Range<i64>) -> Result<Option<Stretch>> {
        let Some(totals) = index.totals(self.segment(segment)) else { return Ok(None) };
        if totals.lies_within(period) || !totals.overlaps(period) {
            return Ok(Some(if totals.overlaps(period) { totals } else { Stretch::EMPTY }));
        }
        let Some(blocks) = index.part::<Vec<Stretch>>(self.segment(segment), Part::Blocks) else { return Ok(None) };
        let mut counts = Stretch::EMPTY;
        blocks.iter().filter(|block| block.lies_within(period)).for_each(|block| counts.add(*block));
        let straddling = (0..).zip(&blocks).filter(|(_, block)| block.overlaps(period) && !block.lies_within(period));
        let entries = self.summaries_in(segment, straddling.map(|(number, _)| number))?;
        entries.iter().filter(|entry| period.contains(&entry.time)).for_each(|entry| counts.add(Stretch::of(entry)));
        Ok(Some(counts))
    }
}

fn lies_in_chosen_blocks(tie: &Tie, segment: &Segment) -> bool {
    let Some((first, last)) = tie.blocks else { return false };
    let Some(chosen) = &segment.only_blocks else { return true };
    let next_chosen = chosen.get(chosen.partition_point(|block| *block < first.into()));
    next_chosen.is_some_and(|block| *block <= last.into())
}
