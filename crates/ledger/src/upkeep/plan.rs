//! What is to go, and the order in which it goes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, OpenOptions},
    ops::ControlFlow,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use crate::{
    Block, Error, Result, Snapshot,
    error::cannot,
    format::{
        Entry, Erasure, ErasureReason, Kind, Prune, Runs, SigningKey, Timestamp, UPKEEP_SUFFIX,
        line::{Content, Line, Unplaced},
    },
    parallel, scan,
    write::{Stream, sync_directory},
};

/// So many ranges fit a line with room to spare.
const RANGES_PER_ENTRY: usize = 1000;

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

    /// The `erasure` and `prune` entries that say what will go.
    pub fn permits(&self) -> impl Iterator<Item = Entry> {
        let erasures = self.blank.iter().flat_map(|(stream, runs)| erasures(stream, runs, self.reason));
        let prune =
            |(_, prune): &(_, Prune)| Entry { kind: Kind::Prune, prune: Some(prune.clone()), ..Entry::default() };
        erasures.chain(self.remove.iter().map(prune))
    }

    /// On `Ok` everything in the plan is durably gone. Writers may run meanwhile.
    pub fn carry_out(&self, key: &SigningKey) -> Result<()> {
        write_upkeep(&self.snapshot.directory, key, self.permits())?;
        self.blank_content()?;
        for (path, offset, length) in &self.torn {
            write_spaces(path, &[(*offset, *length)]).and_then(|()| sync_file(path))?;
        }
        let by_stream: Vec<_> = self.remove.chunk_by(|(_, a), (_, b)| a.stream == b.stream).collect();
        let delete_all =
            |segments: &&[(PathBuf, Prune)]| segments.iter().try_for_each(|(path, _)| delete_segment(path));
        parallel::map(&by_stream, delete_all).into_iter().collect::<Result<()>>()?;
        let delete_stream = |stream: &PathBuf| fs::remove_dir_all(stream).map_err(cannot("delete", stream));
        parallel::map(&self.emptied, delete_stream).into_iter().collect()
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

/// The entries that permit these of `stream` to be blank.
fn erasures(stream: &str, runs: &Runs, reason: ErasureReason) -> Vec<Entry> {
    let erasure = |ranges: &[_]| Some(Erasure { reason, stream: stream.into(), ranges: ranges.into() });
    let entry = |ranges| Entry { kind: Kind::Erasure, erasure: erasure(ranges), ..Entry::default() };
    runs.ranges().collect::<Vec<_>>().chunks(RANGES_PER_ENTRY).map(entry).collect()
}

/// Writes `erasure` and `prune` entries to a stream of their own. On `Ok` they are synced and signed.
pub fn write_upkeep(ledger: &Path, key: &SigningKey, entries: impl IntoIterator<Item = Entry>) -> Result<()> {
    let mut entries = entries.into_iter().peekable();
    if entries.peek().is_none() {
        return Ok(());
    }
    let stream = Stream::create(ledger, UPKEEP_SUFFIX, key.clone(), u64::MAX)?;
    for entry in entries {
        let line = Unplaced::new(&Entry { timestamp: Some(Timestamp::now()), ..entry }, crate::random(), true);
        stream.append(&line.map_err(|_| Error::Usage("an upkeep entry does not fit a line".into()))?)?;
    }
    stream.checkpoint()
}

/// It is synced before the next goes, so that a power loss leaves no segment without its successors.
fn delete_segment(path: &Path) -> Result<()> {
    let stream = path.parent().expect("a segment lies in a stream");
    fs::remove_file(path).and_then(|()| sync_directory(stream)).map_err(cannot("delete", path))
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
