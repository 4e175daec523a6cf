//! How far a sink is with one stream.
//!
//! A cursor is written after the sink has acknowledged, in place and without a sync. If a power loss sets it back or
//! damages it, rows are offered again; none is passed over.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io::Read,
    ops::Deref,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use decision_ledger::{Segment, StoredStream, format::Runs};
use decision_ledger_services::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{at, open_private, sink::Memo};

/// A place in a stream. Places sort in the order of the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) segment: u32,
    pub(crate) offset: u64,
}

impl Place {
    /// A file that no writer named has number 0, and is not delivered. Verification reports it.
    pub(crate) fn end_of(segment: &Segment) -> Self {
        let number = segment.path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        Self { segment: number.unwrap_or(0), offset: segment.bytes }
    }

    pub(crate) fn end(stream: &StoredStream) -> Self {
        stream.segments.iter().map(Self::end_of).max().unwrap_or_default()
    }
}

/// Entries that the sink would not take. They stay where they are, and are offered again by `ship` and by sweeps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Refused {
    pub(crate) seqs: Runs,
    pub(crate) segments: BTreeSet<u32>,
    pub(crate) bytes: u64,
    /// Lines that are no entries, and so can go nowhere.
    pub(crate) damaged: u64,
    /// The latest reason.
    pub(crate) why: String,
}

impl Refused {
    pub(crate) fn count(&self) -> u64 {
        self.seqs.count() + self.damaged
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Every line before this place is delivered or refused.
    pub(crate) place: Place,
    /// One past the `seq` of the last of them.
    pub(crate) next: u64,
    /// The stream ended here when it was last read to its end. Beyond `place` lay only a part of a line.
    pub(crate) end: Place,
    /// The size of the largest checkpoint that the sink has.
    pub(crate) signed: Option<u64>,
    pub(crate) refused: Refused,
    memo: Value,
}

impl Cursor {
    /// Without the lock. One that is being written, or is damaged, reads as if nothing were delivered.
    pub(crate) fn peek(stream: &Path, sink_id: &str) -> Self {
        Self::parse(&fs::read(path(stream, sink_id)).unwrap_or_default())
    }

    /// What follows the first value is left over from a longer one.
    fn parse(bytes: &[u8]) -> Self {
        serde_json::Deserializer::from_slice(bytes).into_iter().next().and_then(Result::ok).unwrap_or_default()
    }

    /// Whether everything was offered. Some of it may have been refused.
    pub(crate) fn has_caught_up_with(&self, stream: &StoredStream) -> bool {
        let has_checkpoint =
            stream.checkpoint.iter().flatten().all(|signed| self.signed >= Some(signed.checkpoint.size));
        stream.bytes() == 0 && stream.checkpoint_size() == 0 || self.end >= Place::end(stream) && has_checkpoint
    }

    pub(crate) fn is_done_with(&self, stream: &StoredStream) -> bool {
        self.has_caught_up_with(stream) && self.refused.count() == 0
    }
}

fn path(stream: &Path, sink_id: &str) -> PathBuf {
    stream.join(format!("{sink_id}.cursor"))
}

/// A locked file. It is unlocked by hand, because a forked child's copy of the descriptor would keep the lock.
/// On a volume without locks nothing is held, and the worst result is a row that is offered twice.
pub(crate) struct Held(File);

impl Held {
    pub(crate) fn wait_for(file: File) -> Self {
        let _ = file.lock();
        Self(file)
    }
}

impl Deref for Held {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// A cursor that no other follower can move meanwhile.
pub(crate) struct HeldCursor {
    pub(crate) cursor: Cursor,
    file: Held,
    path: PathBuf,
}

impl HeldCursor {
    /// `None` while another follower has it.
    pub(crate) fn take(stream: &Path, sink_id: &str) -> Result<Option<Self>, Failure> {
        let path = path(stream, sink_id);
        let file = open_private(&path).map_err(at(&path))?;
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(None);
        }
        let (file, mut bytes) = (Held(file), Vec::with_capacity(512));
        (&*file).read_to_end(&mut bytes).map_err(at(&path))?;
        Ok(Some(Self { cursor: Cursor::parse(&bytes), file, path }))
    }

    pub(crate) fn write(&self) -> Result<(), Failure> {
        let mut bytes = serde_json::to_vec(&self.cursor).expect("a cursor is JSON");
        bytes.resize((bytes.len() + 1).next_multiple_of(512), b' ');
        self.file.write_all_at(&bytes, 0).map_err(at(&self.path))
    }
}

impl Memo for HeldCursor {
    fn get(&self) -> &Value {
        &self.cursor.memo
    }

    fn set(&mut self, memo: Value) {
        self.cursor.memo = memo;
    }

    fn save(&mut self, memo: Value) -> Result<(), Failure> {
        let is_first = std::mem::replace(&mut self.cursor.memo, memo).is_null();
        self.write()?;
        let directory = self.path.parent().filter(|_| is_first);
        let sync = || self.file.sync_data().and_then(|()| directory.map(|d| File::open(d)?.sync_all()).transpose());
        sync().map(drop).map_err(at(&self.path))
    }
}
