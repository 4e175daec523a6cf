//! Where a run of lines lies, and how to tell that it has not changed.

use std::{
    fs::{self, File, Metadata},
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use super::held::Held;
use crate::{format::line::MAX_LINE_BYTES, parallel::lock};

/// Small enough to stay in a core's cache between being read and being searched.
pub const BLOCK_BYTES: u64 = 256 << 10;

/// A file of lines, or a piece of one.
#[derive(Clone, Debug)]
pub struct Segment {
    /// For lines that were fetched, it is only a name.
    pub path: PathBuf,
    /// The size of the whole file.
    pub bytes: u64,
    /// It has the lines that begin in this part of the file. Its blocks are numbered from the start of that.
    pub range: Range<u64>,
    /// `None` if it is no file, or changed too recently for another change to show.
    pub stamp: Option<Stamp>,
    /// The numbers of the only blocks that a scan reads, in order. With `None` it reads all.
    pub only_blocks: Option<Vec<u32>>,
    /// For lines that were fetched, what holds them and where they start in it.
    held: Option<(Arc<Held>, u64)>,
    /// Only where a verification is to note the digest. The clones of a segment share it.
    verified: Option<Arc<Mutex<Verified>>>,
}

#[derive(Debug, Default)]
struct Verified {
    digest: Option<Digest>,
    was_read_since: bool,
}

/// A hash of the bytes of some blocks, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(pub(super) [u8; 32]);

/// Any write to a file changes this, also one that puts its size and its mtime back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    device: u64,
    inode: u64,
    bytes: u64,
    ctime: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino(), bytes: file.len(), ctime: (file.ctime(), file.ctime_nsec()) }
    }

    /// Whether the file system's clock has ticked since, so that another write would get another time.
    pub fn has_settled(&self) -> bool {
        let (seconds, nanoseconds) = self.ctime;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 50 });
        let changed = UNIX_EPOCH + Duration::new(seconds.unsigned_abs(), nanoseconds as u32);
        SystemTime::now().duration_since(changed).is_ok_and(|age| age > tick)
    }
}

/// The pieces of one file are equal.
impl PartialEq for Segment {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.bytes == other.bytes
    }
}

impl Segment {
    pub(super) fn of_file(path: PathBuf, file: &Metadata) -> Self {
        let stamp = Some(Stamp::of(file)).filter(Stamp::has_settled);
        Self { path, bytes: file.len(), range: 0..file.len(), stamp, only_blocks: None, held: None, verified: None }
    }

    /// The whole lines that lie at this range of `held`.
    pub fn of_held(name: impl Into<PathBuf>, held: &Arc<Held>, range: Range<u64>) -> Self {
        let (bytes, held) = (range.end - range.start, Some((held.clone(), range.start)));
        Self { path: name.into(), bytes, range: 0..bytes, stamp: None, only_blocks: None, held, verified: None }
    }

    /// Cuts it into pieces of this size, which is that of some blocks. The last may be longer, so that a line which is
    /// still being written lies in no other. With `needs_digests`, a verification notes the digest of each.
    pub(super) fn in_pieces(&self, size: u64, needs_digests: bool) -> Vec<Self> {
        let last = self.bytes.saturating_sub(MAX_LINE_BYTES as u64 + 1) / size;
        let piece = |number: u64| {
            let end = if number == last { self.bytes } else { (number + 1) * size };
            Self { range: number * size..end, verified: needs_digests.then(Arc::default), ..self.clone() }
        };
        (0..=last).map(piece).collect()
    }

    pub(super) fn with_all_blocks(&self) -> Self {
        Self { only_blocks: None, ..self.clone() }
    }

    pub(super) fn needs_digest(&self) -> bool {
        self.verified.is_some()
    }

    /// That of the bytes which were verified, if it was noted.
    pub fn verified_digest(&self) -> Option<Digest> {
        lock(self.verified.as_ref()?).digest
    }

    pub fn note_verified(&self, digest: Option<Digest>) {
        if let Some(verified) = &self.verified {
            *lock(verified) = Verified { digest, was_read_since: false };
        }
    }

    /// Whether something may have been read of it, after its verification, that its stamp does not vouch for.
    pub(super) fn may_have_changed(&self) -> bool {
        let may_have_been_read = self.verified.as_ref().is_none_or(|verified| lock(verified).was_read_since);
        let has_same_stamp = || fs::metadata(&self.path).is_ok_and(|now| Some(Stamp::of(&now)) == self.stamp);
        self.held.is_none() && self.bytes > 0 && may_have_been_read && !has_same_stamp()
    }

    /// The size of its range.
    pub fn own_bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// The number of the block in which the line at this offset of the file begins.
    pub fn block_at(&self, offset: u64) -> u32 {
        ((offset - self.range.start) / BLOCK_BYTES) as u32
    }

    /// The stretches of it that a scan reads, none longer than `limit`.
    pub(super) fn stretches(&self, limit: u64) -> Vec<Range<u64>> {
        let stretch = |start: u64, length: u64| start..self.range.end.clamp(start, start + length);
        let block = |number: &u32| stretch(self.range.start + u64::from(*number) * BLOCK_BYTES, BLOCK_BYTES);
        match &self.only_blocks {
            None => self.range.clone().step_by(limit as usize).map(|start| stretch(start, limit)).collect(),
            Some(blocks) => blocks.iter().map(block).collect(),
        }
    }

    /// How many bytes of it a scan reads.
    pub fn scanned_bytes(&self) -> u64 {
        let chosen = self.only_blocks.as_ref().map_or(u64::MAX, |blocks| blocks.len() as u64 * BLOCK_BYTES);
        self.own_bytes().min(chosen)
    }

    pub fn open(&self) -> io::Result<OpenSegment> {
        if let Some(verified) = &self.verified {
            lock(verified).was_read_since = true;
        }
        Ok(OpenSegment(match &self.held {
            Some((held, start)) => Opened::Held(held.clone(), *start..start + self.bytes),
            None => Opened::File(File::open(&self.path)?),
        }))
    }
}

pub struct OpenSegment(Opened);

enum Opened {
    File(File),
    Held(Arc<Held>, Range<u64>),
}

impl OpenSegment {
    /// Fills `buffer`, unless the segment ends first. It returns how much it filled.
    pub fn read_up_to(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match &self.0 {
            Opened::File(file) => read_up_to(file, buffer, offset),
            Opened::Held(held, range) => {
                let start = range.end.min(range.start + offset);
                let length = (range.end - start).min(buffer.len() as u64) as usize;
                held.read_exact_at(&mut buffer[..length], start).map(|()| length)
            }
        }
    }
}

fn read_up_to(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
