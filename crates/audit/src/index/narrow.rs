//! Cuts a snapshot down to the blocks that a question needs.

use std::ops::ControlFlow;

use decision_ledger::{Block, Result, Segment, Snapshot, StoredStream, scan, stored_label};

use super::{
    catalogue::{Index, Part, Stretch},
    ids::{FILTERED_FIELDS, Term},
};
use crate::{
    Field, Filter,
    related::{FOLLOWED_FIELDS, Lookup, Related, Wanted},
};

impl Index {
    /// The same snapshot, of which a scan reads only what the timeline of this id needs.
    /// The index has no starts of ids, so for one of those a scan reads everything.
    pub fn around(&self, snapshot: &Snapshot, id: &str) -> Result<Snapshot> {
        let mut blocks = Blocks { index: self, read: with_blocks(snapshot, |_, _| Some(Vec::new())) };
        let has_erasures = self.has_erased_lines(snapshot);
        let was_found = Related::new(has_erasures).fetch_around(&stored_label(id), &mut blocks)?;
        Ok(if was_found { blocks.read } else { snapshot.clone() })
    }

    fn has_erased_lines(&self, snapshot: &Snapshot) -> bool {
        snapshot.segments().any(|(_, segment)| self.totals(segment).is_none_or(|totals| totals.erased > 0))
    }

    /// The same snapshot, of which a scan reads only the blocks that may hold what the filter matches or cannot search.
    pub fn matching(&self, snapshot: &Snapshot, filter: &Filter) -> Snapshot {
        let has_link = |segment| self.blocks_with(segment, &[Term::LINK]).is_none_or(|blocks| !blocks.is_empty());
        // A user also stands for the sessions that other services ran for them, and those name other users.
        let follows_links =
            filter.values_of(Field::User).is_some() && snapshot.segments().any(|(_, segment)| has_link(segment));
        let fields = FOLLOWED_FIELDS.iter().chain(&FILTERED_FIELDS).map(|(field, _)| *field);
        let values =
            fields.filter(|field| *field != Field::User || !follows_links).filter_map(|it| filter.values_of(it));
        let terms: Vec<_> = values.map(|values| in_order(values.iter().map(|value| Term::id(value)))).collect();
        let period = filter.period.range();
        with_blocks(snapshot, |stream, segment| {
            let totals = self.totals(segment)?;
            let is_of_other_stream = filter.values_of(Field::Stream).is_some_and(|names| !names.contains(&stream.name));
            let with_terms = terms.iter().filter_map(|terms| self.blocks_with(segment, terms));
            let with_seq = filter.values_of(Field::Seq).and_then(|seqs| self.blocks_at(segment, seqs));
            let with_id = with_terms.chain(with_seq).reduce(|mut blocks, others| {
                blocks.retain(|block| others.contains(block));
                blocks
            });
            let mut blocks = match with_id {
                _ if is_of_other_stream || !totals.overlaps(&period) => Vec::new(),
                None if totals.lies_within(&period) => return None,
                Some(with_id) if totals.erased == 0 => with_id,
                _ => {
                    let may_match = |(number, block): &(u32, Stretch)| {
                        let has_id = with_id.as_ref().is_none_or(|blocks| blocks.contains(number));
                        block.overlaps(&period) && (has_id || block.erased > 0)
                    };
                    let all = (0..).zip(self.part::<Vec<Stretch>>(segment, Part::Blocks)?);
                    all.filter(may_match).map(|(number, _)| number).collect()
                }
            };
            if follows_links {
                blocks.extend(self.blocks_with(segment, &[Term::LINK])?);
            }
            Some(in_order(blocks))
        })
    }

    /// The blocks that hold the entries with these numbers. `None` stands for all blocks.
    fn blocks_at(&self, segment: &Segment, seqs: &[String]) -> Option<Vec<u32>> {
        let present = self.head(segment)?.passage.seqs();
        let seqs: Vec<u64> =
            seqs.iter().filter_map(|seq| seq.parse().ok()).filter(|seq| present.contains(seq)).collect();
        if seqs.is_empty() {
            return Some(Vec::new());
        }
        let mut chosen = Vec::new();
        let mut start = present.start;
        for (number, block) in (0..).zip(self.part::<Vec<Stretch>>(segment, Part::Blocks)?) {
            let own = start..start + block.entries;
            chosen.extend(seqs.iter().any(|seq| own.contains(seq)).then_some(number));
            start = own.end;
        }
        Some(chosen)
    }
}

/// Finds lines through the index, and notes each block that it had to read.
struct Blocks<'a> {
    index: &'a Index,
    read: Snapshot,
}

impl Lookup for Blocks<'_> {
    fn fetch(&mut self, wanted: &Wanted, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        let ids = wanted.ids.iter().flat_map(|(_, ids)| ids).chain(&wanted.contexts).map(|id| Term::id(id));
        let kinds = [wanted.gaps.then_some(Term::GAP), wanted.unlinked.then_some(Term::UNLINKED)];
        let terms = in_order(ids.chain(kinds.into_iter().flatten()));
        let with_setups = in_order(terms.iter().copied().chain([Term::SETUP]));
        let to_read = with_blocks(&self.read, |stream, segment| {
            self.index.blocks_with(segment, if wanted.has_setups_of(&stream.name) { &with_setups } else { &terms })
        });
        let pick = |block: &Block<'_>| -> Vec<Vec<u8>> {
            block.lines().filter(|line| wanted.has(line.bytes)).map(|line| line.bytes.into()).collect()
        };
        scan(&to_read.streams, pick, |_, _, lines| {
            lines.iter().for_each(|line| each(line));
            ControlFlow::Continue(())
        })?;
        let newly_read = to_read.streams.into_iter().flat_map(|stream| stream.segments);
        for (segment, more) in self.read.streams.iter_mut().flat_map(|stream| &mut stream.segments).zip(newly_read) {
            let both = segment.only_blocks.take().zip(more.only_blocks);
            segment.only_blocks = both.map(|(earlier, more)| in_order(earlier.into_iter().chain(more)));
        }
        Ok(())
    }
}

/// Upkeep streams stay whole, because an erasure or a prune bears on any answer.
fn with_blocks(snapshot: &Snapshot, choose: impl Fn(&StoredStream, &Segment) -> Option<Vec<u32>>) -> Snapshot {
    let mut narrowed = snapshot.clone();
    for (stream, original) in narrowed.streams.iter_mut().zip(&snapshot.streams) {
        if !original.is_upkeep() {
            stream.segments.iter_mut().for_each(|segment| segment.only_blocks = choose(original, segment));
        }
    }
    narrowed
}

fn in_order<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.dedup();
    items
}
