//! The writer of one stream. Entries are written, then synced, then signed; each step may lag the one before.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, Thread},
    time::{Duration, Instant},
};

use super::{OpenDirectory, Owner, files::*};
use crate::{
    Error, Result,
    error::cannot,
    format::{
        Checkpoint, Hash, SigningKey, Timestamp,
        line::{Position, STREAM_START_FORMAT, Unplaced},
        merkle::Tree,
    },
    parallel::lock,
};

/// An entry is synced and signed about this long after it is written, if nobody asks sooner.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(250);
/// However many runs end, signing in a hurry leaves the disk alone for this long in between.
const HURRIED_INTERVAL: Duration = Duration::from_millis(20);
/// The signing thread ends after this many intervals with nothing to sign.
const IDLE_INTERVALS: u32 = 40;
/// A stream that was seen in its place is not looked at again for this long.
const TRUSTED_FOR: Duration = Duration::from_millis(1);

pub(crate) struct Stream {
    pub(crate) name: String,
    /// Locked for as long as the stream may grow, which tells readers that its writer is alive.
    directory: OpenDirectory,
    owner: Owner,
    key: SigningKey,
    segment_bytes: u64,
    log: Mutex<Log>,
    durable: Mutex<Durable>,
    /// The size of the checkpoint on disk.
    signed: Mutex<u64>,
    /// Held while the checkpoint is replaced.
    signing: Mutex<()>,
    /// Why the stream takes no more entries. After a failed sync nobody knows what the file holds.
    abandoned: OnceLock<Error>,
    /// Whether the signing thread is to skip its next rest.
    is_hurried: AtomicBool,
}

/// Why a stream takes no more entries.
pub(crate) enum Ending {
    Failed(Error),
    /// It is whole, and no longer in the ledger's directory.
    Moved,
    /// So many of its newest entries went with it.
    Deleted(u64),
}

struct Log {
    file: Arc<File>,
    segment: u32,
    /// The `seq` of the segment's first entry.
    first_seq: u64,
    bytes: u64,
    /// Full segments that are not synced yet.
    rotated: Vec<Arc<File>>,
    tree: Tree,
    prev: Option<Hash>,
    /// The `subtrees` that the next entry states.
    completed: Vec<Hash>,
    line: Vec<u8>,
    seen_in_place: Instant,
    signer: Option<Thread>,
}

#[derive(Default)]
struct Durable {
    tree: Tree,
    syncing: bool,
    /// The threads that sleep until so many entries are synced, in the order in which they came.
    waiting: VecDeque<(u64, Thread)>,
}

impl Stream {
    /// On `Ok` the stream and its empty checkpoint are durable.
    pub(crate) fn create(ledger: &Path, suffix: &str, key: SigningKey, segment_bytes: u64) -> Result<Arc<Self>> {
        create_ledger(ledger).map_err(cannot("create the ledger", ledger))?;
        let started = Timestamp::now().instant().strftime(STREAM_START_FORMAT);
        let name = format!("{started}-{}{suffix}", const_hex::encode(crate::random::<8>()));
        let directory = ledger.join(&name);
        let owner = Owner::of(ledger);
        let open = || -> Result<_> {
            let created = owner.create_directory(&directory).and_then(|()| sync_directory(ledger));
            let alive = created.and_then(|()| OpenDirectory::open(&directory)).map_err(cannot("create", &directory))?;
            // Some network volumes have no locks. Their readers then cannot tell that a writer is alive.
            let _ = alive.file.try_lock();
            let file = create_segment(&directory, 1, owner)?;
            replace_checkpoint(&directory, &Checkpoint::of(&name, &Tree::default()).sign(&key), owner)?;
            Ok((alive, file))
        };
        let (alive, file) = open().inspect_err(|_| drop(fs::remove_dir_all(&directory)))?;
        let log = Log {
            file: Arc::new(file),
            segment: 1,
            first_seq: 0,
            bytes: 0,
            rotated: Vec::new(),
            tree: Tree::default(),
            prev: None,
            completed: Vec::new(),
            line: Vec::new(),
            seen_in_place: Instant::now(),
            signer: None,
        };
        Ok(Arc::new(Self {
            name,
            directory: alive,
            owner,
            key,
            segment_bytes,
            log: Mutex::new(log),
            durable: Mutex::default(),
            signed: Mutex::default(),
            signing: Mutex::default(),
            abandoned: OnceLock::new(),
            is_hurried: AtomicBool::new(false),
        }))
    }

    /// `None` while the stream takes entries.
    pub(crate) fn ending(&self) -> Option<Ending> {
        let (mut log, now) = (lock(&self.log), Instant::now());
        if now - log.seen_in_place < TRUSTED_FOR && self.failure().is_none() {
            return None;
        }
        if link_count(&log.file).is_ok_and(|links| links == 0) {
            let has_earlier_segment = segment_path(&self.directory.path(), log.segment - 1).exists();
            return Some(Ending::Deleted(log.tree.size() - if has_earlier_segment { log.first_seq } else { 0 }));
        }
        if let Some(failure) = self.failure() {
            return Some(Ending::Failed(failure.clone()));
        }
        if !self.directory.is_in_place() {
            return Some(Ending::Moved);
        }
        log.seen_in_place = now;
        None
    }

    /// On `Ok` the entry survives the death of this process, and has the returned `seq`. On `Err` it is not there.
    /// It never waits for the disk.
    pub(crate) fn append(self: &Arc<Self>, entry: &Unplaced) -> Result<u64> {
        let log = &mut *lock(&self.log);
        let seq = self.write(log, entry)?;
        if log.signer.is_none() {
            let stream = Arc::downgrade(self);
            let signer = thread::Builder::new().name("ledger-signer".into());
            log.signer = signer.spawn(move || sign_while_busy(&stream)).ok().map(|signer| signer.thread().clone());
        }
        Ok(seq)
    }

    /// [`append`](Self::append) for a caller who signs the stream as a whole, or not at all.
    pub(crate) fn append_unsigned(&self, entry: &Unplaced) -> Result<u64> {
        self.write(&mut lock(&self.log), entry)
    }

    fn write(&self, log: &mut Log, entry: &Unplaced) -> Result<u64> {
        self.failure().cloned().map_or(Ok(()), Err)?;
        if log.bytes >= self.segment_bytes {
            let next = Arc::new(create_segment(&self.directory.path(), log.segment + 1, self.owner)?);
            log.rotated.push(std::mem::replace(&mut log.file, next));
            (log.segment, log.bytes) = (log.segment + 1, 0);
            log.first_seq = log.tree.size();
        }
        let seq = log.tree.size();
        log.line.clear();
        let key = self.key.public().stated();
        let position = Position { stream: &self.name, seq, prev: log.prev, key, subtrees: &log.completed };
        let leaf = entry.place(position, &mut log.line);
        if let Err(error) = (&*log.file).write_all(&log.line) {
            let error = cannot("write", &segment_path(&self.directory.path(), log.segment))(error);
            // Nothing may follow a part of a line.
            if log.file.set_len(log.bytes).is_err() {
                self.abandoned.get_or_init(|| error.clone());
            }
            return Err(error);
        }
        log.completed = log.tree.push_completing(leaf);
        (log.prev, log.bytes) = (Some(leaf), log.bytes + log.line.len() as u64);
        Ok(seq)
    }

    /// Has what is written signed now, in the background.
    pub(crate) fn hurry(&self) {
        self.is_hurried.store(true, Ordering::Relaxed);
        if let Some(signer) = &lock(&self.log).signer {
            signer.unpark();
        }
    }

    /// Signs what can still be signed, and tells readers that the stream will not grow.
    pub(crate) fn finish(&self) -> Result<()> {
        let signed = self.checkpoint();
        let _ = self.directory.file.unlock();
        signed
    }

    /// On `Ok` the first `size` entries survive a power loss. All who wait share one sync.
    ///
    /// Each waiter wakes the next. Woken all at once, they would only put each other to sleep again on the next lock.
    pub(crate) fn sync(&self, size: u64) -> Result<()> {
        let mut durable = lock(&self.durable);
        while durable.syncing && durable.tree.size() < size {
            let this = thread::current();
            durable.waiting.push_back((size, this.clone()));
            drop(durable);
            thread::park();
            durable = lock(&self.durable);
            durable.waiting.retain(|(_, waiter)| waiter.id() != this.id());
        }
        let is_synced = durable.tree.size() >= size;
        if let Some(settled) = is_synced.then_some(Ok(())).or_else(|| self.failure().cloned().map(Err)) {
            wake_next(durable);
            return settled;
        }
        durable.syncing = true;
        drop(durable);

        let synced = self.sync_written().map_err(|error| cannot("sync", &self.directory.path())(error));
        let synced = synced.inspect_err(|error| _ = self.abandoned.get_or_init(|| error.clone()));
        let mut durable = lock(&self.durable);
        durable.syncing = false;
        let synced = synced.map(|tree| durable.tree = tree);
        wake_next(durable);
        synced
    }

    fn sync_written(&self) -> io::Result<Tree> {
        let mut log = lock(&self.log);
        let (rotated, file, tree) = (std::mem::take(&mut log.rotated), log.file.clone(), log.tree.clone());
        drop(log);
        rotated.iter().chain([&file]).try_for_each(|segment| segment.sync_data())?;
        if !rotated.is_empty() {
            self.directory.file.sync_all()?;
        }
        // Only the newest segment tells. One that filled up during the sync may have been delivered and deleted since.
        check_linked(&lock(&self.log).file).map(|()| tree)
    }

    /// On `Ok` everything written so far is synced and signed. After a failed sync, what was synced is still signed.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        let synced = self.sync(self.written());
        let _signing = lock(&self.signing);
        let tree = lock(&self.durable).tree.clone();
        if tree.size() > self.signed() {
            let note = Checkpoint::of(&self.name, &tree).sign(&self.key);
            replace_checkpoint(&self.directory.path(), &note, self.owner)?;
            *lock(&self.signed) = tree.size();
        }
        synced
    }

    pub(crate) fn segment(&self) -> u32 {
        lock(&self.log).segment
    }

    pub(crate) fn written(&self) -> u64 {
        lock(&self.log).tree.size()
    }

    pub(crate) fn synced(&self) -> u64 {
        lock(&self.durable).tree.size()
    }

    pub(crate) fn signed(&self) -> u64 {
        *lock(&self.signed)
    }

    pub(crate) fn failure(&self) -> Option<&Error> {
        self.abandoned.get()
    }
}

/// Wakes one whose entries are synced, or else one who can begin the next sync.
fn wake_next(mut durable: MutexGuard<'_, Durable>) {
    let served = durable.waiting.iter().position(|(size, _)| *size <= durable.tree.size());
    let next = served.or((!durable.syncing).then_some(0)).and_then(|at| durable.waiting.remove(at));
    drop(durable);
    next.iter().for_each(|(_, waiter)| waiter.unpark());
}

fn check_linked(file: &File) -> io::Result<()> {
    if link_count(file)? > 0 { Ok(()) } else { Err(io::Error::other("the stream was deleted")) }
}

fn link_count(file: &File) -> io::Result<u64> {
    // Once a file's times have been asked for, Linux keeps them exact, which slows the next sync by a fifth.
    #[cfg(target_os = "linux")]
    if let Ok(status) = rustix::fs::statx(file, "", rustix::fs::AtFlags::EMPTY_PATH, rustix::fs::StatxFlags::NLINK) {
        return Ok(status.stx_nlink.into());
    }
    Ok(file.metadata()?.nlink())
}

fn sign_while_busy(stream: &Weak<Stream>) {
    let (mut idle, mut warned) = (0, false);
    loop {
        if stream.upgrade().is_some_and(|stream| !stream.is_hurried.load(Ordering::Relaxed)) {
            thread::park_timeout(CHECKPOINT_INTERVAL);
        }
        let Some(stream) = stream.upgrade() else { return };
        let is_hurried = stream.is_hurried.swap(false, Ordering::Relaxed);
        let mut log = lock(&stream.log);
        idle = if log.tree.size() > stream.signed() { 0 } else { idle + 1 };
        if idle >= IDLE_INTERVALS {
            log.signer = None;
            return;
        }
        drop(log);
        if let Err(error) = stream.checkpoint() {
            if !std::mem::replace(&mut warned, true) {
                log::warn!("recent entries are not signed: {error}");
            }
            if stream.failure().is_some() {
                return;
            }
        }
        // A stream that is held here still counts as being written.
        drop(stream);
        if is_hurried {
            thread::sleep(HURRIED_INTERVAL);
        }
    }
}
