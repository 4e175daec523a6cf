//! The files of a ledger at one moment.

use std::{
    fs::{self, File, Metadata, TryLockError},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use super::segment::Segment;
use crate::{
    Error, Result,
    error::cannot,
    format::{
        CheckpointError, Entry, MAX_NOTE_BYTES, SignedCheckpoint, Timestamp, UPKEEP_SUFFIX,
        line::{Line, MAX_LINE_BYTES, start_of_stream},
        merkle::Subtree,
    },
    parallel,
    write::CHECKPOINT,
};

/// A file of this name marks a stream that a pull made. It is as old as the last pull.
pub const PULLED: &str = "pulled";
/// A writer makes a stream's directory within so long of the time in its name, which is cut to the second.
const MICROSECONDS_TO_BEGIN: i64 = 3_000_000;
/// A reader holds what it learns of one piece in memory. Writers begin a new file at half of this.
const PIECE_BYTES: u64 = 128 << 20;
/// The last piece of a running writer is verified again whenever it has grown.
const GROWING_PIECE_BYTES: u64 = 2 << 20;

/// A ledger's streams, by name and so by the time at which they began. What writers add later is not part of it.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// It is empty for streams that were fetched from elsewhere.
    pub directory: PathBuf,
    pub streams: Vec<StoredStream>,
}

#[derive(Clone, Debug)]
pub struct StoredStream {
    pub name: String,
    pub directory: PathBuf,
    /// Read before the segments were measured, so it covers nothing that they lack. Not verified.
    pub checkpoint: Option<Result<SignedCheckpoint, CheckpointError>>,
    pub segments: Vec<Segment>,
    /// Where only some of its entries were fetched, what stands for the others in their proof, in order.
    pub omitted: Vec<Subtree>,
    /// When it was copied, from a sink or another directory, if it was. Nothing then shows whether its writer runs.
    pub copied_at: Option<Timestamp>,
    /// Whether a pull made it.
    pub is_pulled: bool,
}

impl Snapshot {
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        let directory = directory.as_ref();
        let listing = fs::read_dir(directory).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::Usage(format!("there is no ledger at {}", directory.display())),
            _ => cannot("read the ledger", directory)(error),
        })?;
        let paths = listing.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>();
        let mut paths = paths.map_err(cannot("read the ledger", directory))?;
        paths.retain(|path| !path.ends_with("lost+found"));
        paths.sort();
        let streams = parallel::map(&paths, |path| StoredStream::open(path).map_err(cannot("read", path)));
        let streams = streams.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        Ok(Self { directory: directory.into(), streams })
    }

    /// The same lines, ready to be verified and then read for an answer. Afterwards [`was_rewritten`](Self::was_rewritten)
    /// says whether they changed in between. Long files come in pieces, so that one which grows is not verified all anew.
    pub fn for_answers(mut self) -> Self {
        for stream in &mut self.streams {
            let cut = |segment: &Segment| {
                let may_grow = stream.segments.last() == Some(segment);
                let is_growing = may_grow && segment.bytes > GROWING_PIECE_BYTES && stream.is_live();
                let size = if is_growing { GROWING_PIECE_BYTES } else { PIECE_BYTES };
                segment.in_pieces(size, may_grow || segment.stamp.is_none())
            };
            stream.segments = stream.segments.iter().flat_map(cut).collect();
        }
        self
    }

    /// Those of every stream, each with its stream.
    pub fn segments(&self) -> impl Iterator<Item = (&StoredStream, &Segment)> {
        self.streams.iter().flat_map(|stream| stream.segments.iter().map(move |segment| (stream, segment)))
    }

    /// The path of each segment and of each checkpoint.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let checkpoints = self.streams.iter().map(|stream| stream.directory.join(CHECKPOINT));
        self.segments().map(|(_, segment)| segment.path.clone()).chain(checkpoints)
    }

    pub fn stream(&self, name: &str) -> Option<&StoredStream> {
        self.streams.binary_search_by(|stream| stream.name.as_str().cmp(name)).ok().map(|at| &self.streams[at])
    }

    /// Those that can be read. They are not verified.
    pub fn checkpoints(&self) -> impl Iterator<Item = &SignedCheckpoint> {
        self.streams.iter().flat_map(|stream| stream.checkpoint.iter().flatten())
    }

    /// The size of all segments, which is what a scan of every stream reads.
    pub fn bytes(&self) -> u64 {
        self.streams.iter().map(StoredStream::bytes).sum()
    }
}

impl StoredStream {
    /// `None` for what is no stream, and for one that has not begun or was pruned just now.
    pub fn open(directory: &Path) -> io::Result<Option<Self>> {
        let mut checkpoint = read_checkpoint(directory)?;
        let mut segments = list_segments(directory)?;
        if checkpoint.is_none() {
            if segments.iter().all(|segment| segment.bytes == 0) {
                return Ok(None);
            }
            // A writer may have begun the stream between the two reads.
            checkpoint = read_checkpoint(directory)?;
            segments = list_segments(directory)?;
        }
        let name: String = directory.file_name().unwrap_or_default().to_string_lossy().into();
        let pulled_at = fs::metadata(directory.join(PULLED)).ok().map(|mark| last_change(&mark));
        let (copied_at, is_pulled) =
            (pulled_at.or_else(|| time_of_copy(directory, &name, &segments)), pulled_at.is_some());
        Ok(Some(Self {
            name,
            directory: directory.into(),
            checkpoint,
            segments,
            omitted: Vec::new(),
            copied_at,
            is_pulled,
        }))
    }

    /// A stream that came from a sink or a bundle.
    pub fn fetched(name: String, checkpoint: Option<SignedCheckpoint>, segments: Vec<Segment>, at: Timestamp) -> Self {
        let (directory, checkpoint) = (PathBuf::new(), checkpoint.map(Ok));
        Self { name, directory, checkpoint, segments, omitted: Vec::new(), copied_at: Some(at), is_pulled: false }
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(Segment::own_bytes).sum()
    }

    /// `None` if it has none, or one that cannot be read. It is not verified.
    pub fn readable_checkpoint(&self) -> Option<&SignedCheckpoint> {
        self.checkpoint.as_ref()?.as_ref().ok()
    }

    /// Entries from this `seq` on are unsigned. Only verification says whether the others are signed.
    pub fn checkpoint_size(&self) -> u64 {
        self.checkpoint.iter().flatten().map(|signed| signed.checkpoint.size).sum()
    }

    /// Whether it holds permits, a hold or releases.
    pub fn is_upkeep(&self) -> bool {
        self.name.ends_with(UPKEEP_SUFFIX)
    }

    /// The first entry that is still there, if it can be read.
    pub fn first_entry(&self) -> Option<Entry> {
        let mut start = vec![0; MAX_LINE_BYTES];
        let length = self.segments.first()?.open().ok()?.read_up_to(&mut start, 0).ok()?;
        Line::split(start[..length].split(|&byte| byte == b'\n').next()?).ok()?.intact_entry().ok()
    }

    /// Whether its writer is running now. A copy's never is, nor is one on another host of a volume without locks.
    pub fn is_live(&self) -> bool {
        File::open(&self.directory).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether its writer is gone, and added nothing after the snapshot.
    pub fn is_finished(&self) -> bool {
        let files = self.segments.iter().filter(|segment| segment.range.start == 0);
        // In this order: a writer that is dead now has written its last.
        self.is_fetched() || (!self.is_live() && list_segments(&self.directory).is_ok_and(|now| now.iter().eq(files)))
    }

    /// Whether it came from a sink or a bundle, and lies in no directory.
    pub fn is_fetched(&self) -> bool {
        self.directory.as_os_str().is_empty()
    }
}

/// Unlike the time of modification, it cannot be set back.
fn last_change(file: &Metadata) -> Timestamp {
    Timestamp::from_micros(file.ctime().saturating_mul(1_000_000).saturating_add(file.ctime_nsec() / 1000))
}

/// A copy that no pull made shows in that its directory is younger than its name says.
fn time_of_copy(directory: &Path, name: &str, segments: &[Segment]) -> Option<Timestamp> {
    let made = fs::metadata(directory).ok()?.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_micros() as i64;
    if made <= start_of_stream(name)?.micros() + MICROSECONDS_TO_BEGIN {
        return None;
    }
    // A mirror may have been brought up to date since.
    Some(last_change(&fs::metadata(&segments.last()?.path).ok()?))
}

fn absent_as_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

fn read_checkpoint(stream: &Path) -> io::Result<Option<Result<SignedCheckpoint, CheckpointError>>> {
    let path = stream.join(CHECKPOINT);
    // Opening a pipe of that name would hang.
    let Some(file) = absent_as_none(path.is_file().then(|| File::open(&path)).transpose())?.flatten() else {
        return Ok(None);
    };
    let mut note = Vec::with_capacity(512);
    file.take(MAX_NOTE_BYTES as u64 + 1).read_to_end(&mut note)?;
    Ok(Some(SignedCheckpoint::parse(&note)))
}

/// Every `.jsonl` file counts, whatever its name, because other tools would read it.
fn list_segments(stream: &Path) -> io::Result<Vec<Segment>> {
    let mut paths = Vec::new();
    for entry in absent_as_none(fs::read_dir(stream))?.into_iter().flatten() {
        paths.extend(Some(entry?.path()).filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")));
    }
    paths.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
    // Measured only now: a segment that has a successor in the list is complete.
    let mut segments = Vec::new();
    for path in paths {
        let metadata = absent_as_none(fs::metadata(&path))?.filter(fs::Metadata::is_file);
        segments.extend(metadata.map(|metadata| Segment::of_file(path, &metadata)));
    }
    Ok(segments)
}
