//! What the index has of each segment that is unchanged.

use std::{collections::hash_map::Entry, path::PathBuf, sync::Mutex};

use decision_ledger::{Digest, Segment, Snapshot, Stamp, each_digest, format::verify::Passage, parallel::lock};
use decision_ledger_calls::{
    EntrySummary,
    keys::{GroupId, Map},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::store::{Name, Record, Store};

/// Records are written once they have so many bytes together.
const BATCH_BYTES: usize = 4 << 20;

/// What is read of every segment, each time.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) stamp: Option<Stamp>,
    /// Only of a segment whose file may grow, or had no stamp.
    pub(super) digest: Option<Digest>,
    pub(super) reading: i64,
    pub(super) passage: Passage,
    pub(super) totals: Stretch,
    /// How many parts its ids are divided into.
    pub(super) shards: u32,
}

/// The entries of a block, or of a whole segment.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Stretch {
    pub(crate) first: i64,
    pub(crate) last: i64,
    pub(crate) entries: u64,
    pub(crate) unsigned: u64,
    pub(crate) erased: u64,
}

pub(super) type EncodedParts = Vec<(Part, Vec<u8>)>;

impl Stretch {
    pub(crate) const EMPTY: Self = Self { first: i64::MAX, last: i64::MIN, entries: 0, unsigned: 0, erased: 0 };

    pub(crate) fn of(entry: &EntrySummary) -> Self {
        let (unsigned, erased) = (u64::from(!entry.is_signed), u64::from(entry.is_erased));
        Self { first: entry.time, last: entry.time, entries: 1, unsigned, erased }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.entries += other.entries;
        self.unsigned += other.unsigned;
        self.erased += other.erased;
    }

    pub(super) fn overlaps(&self, period: &std::ops::Range<i64>) -> bool {
        self.first < period.end && self.last >= period.start
    }

    pub(crate) fn lies_within(&self, period: &std::ops::Range<i64>) -> bool {
        period.contains(&self.first) && period.contains(&self.last)
    }
}

/// What is read of a segment only when a question needs it.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// A `Stretch` for each block.
    Blocks,
    /// The entries that may make a finding.
    Eventful,
    /// What ties its entries to those of other segments.
    Ties,
    Sessions,
    /// The session of each invocation, which only erased entries need.
    Invocations,
    Facets,
    Ids(u32),
}

impl Part {
    fn number(self) -> u32 {
        match self {
            Self::Blocks => 0,
            Self::Eventful => 1,
            Self::Ties => 2,
            Self::Sessions => 3,
            Self::Invocations => 4,
            Self::Facets => 5,
            Self::Ids(shard) => 16 + shard,
        }
    }
}

/// A reader's index of one directory. It holds places, times, counts and keyed hashes, and never content.
pub struct Index {
    directory: PathBuf,
    heads: Map<Name, Head>,
    changes: Mutex<Changes>,
}

struct Changes {
    store: Store,
    /// The segments that were read, each with its new head if it has one.
    heads: Vec<(Name, Option<Head>)>,
    stale: Vec<Name>,
    waiting: Vec<Record>,
    waiting_bytes: usize,
}

impl Index {
    /// `None` without a cache that can be written. Call it before the process makes any key, or it is of use to no other.
    pub fn open(snapshot: &Snapshot) -> Option<Self> {
        let store = Store::open(&snapshot.directory)?;
        let mut stored = Map::default();
        let mut stale = Vec::new();
        for (name, bytes) in store.heads() {
            match bytes.and_then(|bytes| postcard::from_bytes::<Head>(&bytes).ok()) {
                Some(head) => drop(stored.insert(name, head)),
                None => stale.push(name),
            }
        }
        let changes = Changes { store, heads: Vec::new(), stale, waiting: Vec::new(), waiting_bytes: 0 };
        let mut index =
            Self { directory: snapshot.directory.clone(), heads: Map::default(), changes: Mutex::new(changes) };
        index.keep_unchanged(snapshot, stored);
        Some(index)
    }

    /// Keeps the heads of the segments whose stamp is the same, or else whose digest is.
    fn keep_unchanged(&mut self, snapshot: &Snapshot, mut stored: Map<Name, Head>) {
        let mut to_compare = Vec::new();
        for (stream, segment) in snapshot.segments() {
            let name = self.name_of(segment);
            match stored.get(&name) {
                Some(head) if head.stamp.is_some() && head.stamp == segment.stamp => {
                    segment.note_verified(head.digest);
                    self.heads.extend(stored.remove_entry(&name));
                }
                Some(head) if head.digest.is_some() => to_compare.push((stream, segment)),
                _ => {}
            }
        }
        // What cannot be read now is left for the verification to report.
        let _ = each_digest(to_compare, |segment, digest| {
            let name = self.name_of(segment);
            if let Entry::Occupied(found) = stored.entry(name)
                && found.get().digest == Some(digest)
            {
                let head = Head { stamp: segment.stamp, ..found.remove() };
                segment.note_verified(head.digest);
                if head.stamp.is_some() {
                    lock(&self.changes).waiting.push(Record::of_head(name, head.reading, encoded(&head)));
                }
                self.heads.insert(name, head);
            }
        });
        lock(&self.changes).stale.extend(stored.into_keys());
    }

    fn name_of(&self, segment: &Segment) -> Name {
        let file = segment.path.strip_prefix(&self.directory).unwrap_or(&segment.path);
        let range = GroupId::of_pair(segment.range.start, segment.range.end);
        GroupId::of_bytes(range.hash(), file.as_os_str().as_encoded_bytes()).hash().cast_signed()
    }

    pub(super) fn head(&self, segment: &Segment) -> Option<&Head> {
        self.heads.get(&self.name_of(segment))
    }

    pub(crate) fn totals(&self, segment: &Segment) -> Option<Stretch> {
        Some(self.head(segment)?.totals)
    }

    /// `None` means that the segment has to be read.
    pub(super) fn bytes(&self, segment: &Segment, part: Part) -> Option<Vec<u8>> {
        lock(&self.changes).store.part(self.head(segment)?.reading, part.number())
    }

    /// `None` means that the segment has to be read.
    pub(crate) fn part<T: DeserializeOwned>(&self, segment: &Segment, part: Part) -> Option<T> {
        postcard::from_bytes(&self.bytes(segment, part)?).ok()
    }

    /// Takes what reading a segment gave. It counts from the next [`settle`](Self::settle) on.
    pub(super) fn replace(&self, segment: &Segment, made: Option<(Head, EncodedParts)>) {
        let (name, changes) = (self.name_of(segment), &mut *lock(&self.changes));
        let Some((head, parts)) = made else {
            changes.stale.extend(self.head(segment).map(|_| name));
            return changes.heads.push((name, None));
        };
        changes.waiting_bytes += parts.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        let parts = parts.into_iter().map(|(part, bytes)| (part.number(), bytes)).collect();
        changes.waiting.push(Record { name, reading: head.reading, head: encoded(&head), parts });
        changes.heads.push((name, Some(head)));
        if changes.waiting_bytes >= BATCH_BYTES {
            changes.save();
        }
    }

    pub(super) fn settle(&mut self) {
        let mut changes = lock(&self.changes);
        changes.save();
        for (name, head) in changes.heads.drain(..) {
            match head {
                Some(head) => self.heads.insert(name, head),
                None => self.heads.remove(&name),
            };
        }
    }
}

impl Changes {
    fn save(&mut self) {
        if !self.stale.is_empty() || !self.waiting.is_empty() {
            self.store.change(&std::mem::take(&mut self.stale), std::mem::take(&mut self.waiting));
        }
        self.waiting_bytes = 0;
    }
}

pub(super) fn encoded(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("the index holds only plain values")
}
