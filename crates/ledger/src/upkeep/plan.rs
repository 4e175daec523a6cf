//! What is to go, and the order in which it goes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, OpenOptions},
    ops::ControlFlow,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::{
    Block, Result, Snapshot,
    error::cannot,
    format::{
        Entry, Erasure, ErasureReason, Kind, Prune, SigningKey, Timestamp,
        line::{Content, Line, Unplaced},
        verify::UPKEEP_SUFFIX,
    },
    scan,
    write::{Stream, sync_directory},
};

/// So many ranges fit a line with room to spare.
const RANGES_PER_ENTRY: usize = 1000;

/// A set of `seq` numbers, as the first and last of each run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Runs(Vec<(u64, u64)>);

impl Runs {
    pub fn insert(&mut self, seq: u64) {
        let at = self.0.partition_point(|&(_, last)| last.saturating_add(1) < seq);
        match self.0.get_mut(at) {
            Some((first, last)) if *first <= seq.saturating_add(1) => {
                (*first, *last) = (seq.min(*first), seq.max(*last));
                if self.0.get(at + 1).is_some_and(|next| next.0 - 1 == self.0[at].1) {
                    self.0[at].1 = self.0.remove(at + 1).1;
                }
            }
            _ => self.0.insert(at, (seq, seq)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    pub fn contains(&self, seq: u64) -> bool {
        self.0.get(self.0.partition_point(|&(_, last)| last < seq)).is_some_and(|&(first, _)| first <= seq)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    pub fn ranges(&self) -> &[(u64, u64)] {
        &self.0
    }

    /// The entries that permit these of `stream` to be blank.
    pub fn erasures(&self, stream: &str, reason: ErasureReason) -> impl Iterator<Item = Entry> {
        let erasure = move |ranges: &[_]| Some(Erasure { reason, stream: stream.into(), ranges: ranges.into() });
        let entry = move |ranges| Entry { kind: Kind::Erasure, erasure: erasure(ranges), ..Entry::default() };
        self.0.chunks(RANGES_PER_ENTRY).map(entry)
    }
}

impl FromIterator<u64> for Runs {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let (mut sorted, mut runs) = (Vec::from_iter(numbers), Self::default());
        sorted.sort_unstable();
        sorted.into_iter().for_each(|seq| runs.insert(seq));
        runs
    }
}

#[derive(Debug)]
pub struct Plan {
    pub(super) snapshot: Snapshot,
    pub reason: ErasureReason,
    /// The entries whose content is to be blanked, by stream.
    pub blank: BTreeMap<String, Runs>,
    /// Those that an earlier erasure covers, and left unfinished.
    pub unfinished: BTreeMap<String, Runs>,
    /// The sessions of the entries to be blanked, up to a hundred.
    pub sessions: BTreeSet<String>,
    /// Segments to be deleted, oldest first, each with the entry that permits it.
    pub remove: Vec<(PathBuf, Prune)>,
    /// How many entries those segments hold.
    pub removed_entries: u64,
    /// Streams that have nothing left once those segments are gone.
    pub(super) emptied: Vec<PathBuf>,
    /// The halves of lines that dead writers left: file, offset and length.
    pub(super) torn: Vec<(PathBuf, u64, usize)>,
    /// Entries that stay, and hold the text that was asked for in another role or inside a longer word.
    pub other_mentions: u64,
    /// Lines that hold that text where it cannot be erased: in a head, or in a line that cannot be read.
    pub beyond_reach: u64,
    /// Streams that are left alone because they do not verify. Pruning them would destroy the evidence.
    pub skipped: Vec<String>,
}

impl Plan {
    pub(super) fn new(snapshot: Snapshot, reason: ErasureReason) -> Self {
        Self {
            snapshot,
            reason,
            blank: BTreeMap::new(),
            unfinished: BTreeMap::new(),
            sessions: BTreeSet::new(),
            remove: Vec::new(),
            removed_entries: 0,
            emptied: Vec::new(),
            torn: Vec::new(),
            other_mentions: 0,
            beyond_reach: 0,
            skipped: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.blank.is_empty()
            && self.unfinished.is_empty()
            && self.remove.is_empty()
            && self.torn.is_empty()
            && self.emptied.is_empty()
    }

    /// On `Ok` everything in the plan is durably gone. Writers may run meanwhile.
    pub fn carry_out(&self, key: &SigningKey) -> Result<()> {
        let erasures = self.blank.iter().flat_map(|(stream, runs)| runs.erasures(stream, self.reason));
        let prune =
            |(_, prune): &(_, Prune)| Entry { kind: Kind::Prune, prune: Some(prune.clone()), ..Entry::default() };
        write_upkeep(&self.snapshot.directory, key, erasures.chain(self.remove.iter().map(prune)))?;

        self.blank_content()?;
        for (path, offset, length) in &self.torn {
            write_spaces(path, &[(*offset, *length)]).and_then(|()| sync_file(path))?;
        }
        for (path, _) in &self.remove {
            // One at a time, so that a power loss leaves no segment without its successors.
            let stream = path.parent().expect("a segment lies in a stream");
            fs::remove_file(path).and_then(|()| sync_directory(stream)).map_err(cannot("delete", path))?;
        }
        self.emptied.iter().try_for_each(|stream| fs::remove_dir_all(stream).map_err(cannot("delete", stream)))
    }

    fn blank_content(&self) -> Result<()> {
        let runs_of = |stream: &str| [self.blank.get(stream), self.unfinished.get(stream)].into_iter().flatten();
        let blank_block = |block: &Block<'_>| -> Result<bool> {
            let runs: Vec<_> = runs_of(&block.stream.name).collect();
            let content = |raw: crate::RawLine<'_>| {
                let line =
                    Line::split(raw.bytes).ok().filter(|line| runs.iter().any(|runs| runs.contains(line.seq)))?;
                let (range, is_blank) =
                    (line.content_range(), line.is_erased() && line.check_content() == Content::Blank);
                (!is_blank).then(|| (raw.offset + range.start as u64, range.len()))
            };
            let contents: Vec<_> = block.lines().filter_map(content).collect();
            if contents.is_empty() { Ok(false) } else { write_spaces(&block.segment.path, &contents).map(|()| true) }
        };
        let (mut changed, mut failure) = (BTreeSet::new(), Ok(()));
        let streams = self.snapshot.streams.iter().filter(|stream| runs_of(&stream.name).next().is_some());
        scan(streams, blank_block, |_, segment, blanked| {
            failure = blanked.map(|any| changed.extend(any.then_some(&segment.path)));
            if failure.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        failure.and_then(|()| changed.into_iter().try_for_each(|path| sync_file(path)))
    }
}

/// Writes `erasure` and `prune` entries to a stream of their own. On `Ok` they are synced and signed.
pub fn write_upkeep(ledger: &Path, key: &SigningKey, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
    let mut entries = entries.into_iter().peekable();
    if entries.peek().is_none() {
        return Ok(());
    }
    let stream = Stream::create(ledger, UPKEEP_SUFFIX, key.clone(), u64::MAX)?;
    for entry in entries {
        stream.append(&Unplaced::new(&Entry { timestamp: Some(Timestamp::now()), ..entry }, crate::random(), true))?;
    }
    stream.checkpoint()
}

fn write_spaces(path: &Path, places: &[(u64, usize)]) -> Result<()> {
    let spaces = vec![b' '; places.iter().map(|(_, length)| *length).max().unwrap_or(0)];
    let file = OpenOptions::new().write(true).open(path).map_err(cannot("erase in", path))?;
    let write = |&(offset, length): &(u64, usize)| file.write_all_at(&spaces[..length], offset);
    places.iter().try_for_each(write).map_err(cannot("erase in", path))
}

fn sync_file(path: &Path) -> Result<()> {
    OpenOptions::new().write(true).open(path).and_then(|file| file.sync_data()).map_err(cannot("sync", path))
}
