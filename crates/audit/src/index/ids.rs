//! Which blocks of a segment hold an id.

use decision_ledger::{
    Segment,
    format::{Kind, line::LineView},
};
use decision_ledger_calls::{EntrySummary, keys::GroupId};

use super::catalogue::{Index, Part};
use crate::{
    Field,
    related::{FOLLOWED_FIELDS, Read, context_of, has_lost_its_ids},
};

/// A look-up reads about so many records of each segment.
const RECORDS_PER_SHARD: usize = 1024;
/// A record is 32 bits of a term's hash, and the number of a block.
const RECORD_BYTES: usize = 6;

/// Beside the ids, these are what people most often filter by.
pub(super) const FILTERED_FIELDS: [(Field, Read); 3] = [
    (Field::User, |view| view.user_id()),
    (Field::Tool, |view| view.tool()),
    (Field::Decision, |view| view.decision()),
];

/// Something that a line is looked up by. Two terms may share a hash, which only has a block read for nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term(u32);

impl Term {
    pub(super) const GAP: Self = Self(0);
    pub(super) const SETUP: Self = Self(1);
    pub(super) const LINK: Self = Self(2);
    pub(super) const UNLINKED: Self = Self(3);

    pub(super) fn id(id: &str) -> Self {
        Self::of_key(GroupId::of_text(id))
    }

    fn of_key(key: GroupId) -> Self {
        Self((key.hash() >> 32) as u32)
    }

    fn shard(self, shards: u32) -> u32 {
        ((u64::from(self.0) * u64::from(shards)) >> 32) as u32
    }

    #[inline]
    pub(super) fn add_all_of(view: &LineView<'_>, entry: &EntrySummary, terms: &mut Vec<Self>) {
        let fields = FOLLOWED_FIELDS.iter().chain(&FILTERED_FIELDS);
        terms.extend(fields.filter_map(|(_, read)| GroupId::of(read(view))).map(Self::of_key));
        match entry.kind {
            Kind::Gap => terms.push(Self::GAP),
            Kind::Setup => terms.push(Self::SETUP),
            Kind::Link => terms.extend([Self::LINK].into_iter().chain(context_of(view).map(|id| Self::id(&id)))),
            _ => {}
        }
        terms.extend(has_lost_its_ids(entry).then_some(Self::UNLINKED));
    }
}

/// The parts for the terms of each block.
pub(super) fn shards(blocks: &[&[Term]]) -> Vec<Vec<u8>> {
    let count = blocks.iter().map(|terms| terms.len()).sum::<usize>().div_ceil(RECORDS_PER_SHARD).max(1);
    let mut shards = vec![Vec::new(); count];
    for (terms, block) in blocks.iter().zip(0_u16..) {
        for term in *terms {
            let shard: &mut Vec<u8> = &mut shards[term.shard(count as u32) as usize];
            shard.extend_from_slice(&term.0.to_le_bytes());
            shard.extend_from_slice(&block.to_le_bytes());
        }
    }
    shards
}

impl Index {
    /// The blocks that may hold any of the terms, in order. The terms are in order too. `None` stands for all blocks.
    pub(super) fn blocks_with(&self, segment: &Segment, terms: &[Term]) -> Option<Vec<u32>> {
        let shards = self.head(segment)?.shards;
        let mut blocks = Vec::new();
        for wanted in terms.chunk_by(|one, other| one.shard(shards) == other.shard(shards)) {
            let records = self.bytes(segment, Part::Ids(wanted[0].shard(shards)))?;
            for &[a, b, c, d, low, high] in records.as_chunks::<RECORD_BYTES>().0 {
                if wanted.binary_search(&Term(u32::from_le_bytes([a, b, c, d]))).is_ok() {
                    blocks.push(u16::from_le_bytes([low, high]).into());
                }
            }
        }
        blocks.sort_unstable();
        blocks.dedup();
        Some(blocks)
    }
}
