//! Cuts a snapshot down to the blocks that a question needs.

use std::ops::ControlFlow;

use decision_ledger::{Block, Result, Segment, Snapshot, StoredStream, scan, stored_label};

use super::{
    catalogue::{Index, Part, Stretch},
    ids::Term,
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
        let is_id = |field: &Field| FOLLOWED_FIELDS.iter().any(|(followed, _)| followed == field);
        let ids = filter.terms().iter().find(|(field, _)| is_id(field));
        let terms = ids.map(|(_, ids)| in_order(ids.iter().map(|id| Term::id(id))));
        let follows_links = filter.terms().iter().any(|(field, _)| *field == Field::User);
        let period = filter.period.range();
        with_blocks(snapshot, |_, segment| {
            let totals = self.totals(segment)?;
            let with_id = terms.as_ref().and_then(|terms| self.blocks_with(segment, terms));
            let mut blocks = match with_id {
                _ if !totals.overlaps(&period) => Vec::new(),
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
