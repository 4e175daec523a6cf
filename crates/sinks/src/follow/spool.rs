//! The local log of a ledger that lists no directory. Its segments go once every sink has them.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use decision_ledger::{Error, Result, Snapshot, StoredStream, parallel::lock, random_id};
use etcetera::BaseStrategy;
use rustix::fs::{Access, access};

use super::{
    Registered,
    cursor::{Cursor, Place},
};
use crate::{Destination, destination::Service, short_hash};

/// Names the directory that holds the spools.
pub const SPOOL_VARIABLE: &str = "DECISION_LEDGER_SPOOL";
const DEFAULT_BYTES: u64 = 256 << 20;
const SMALLEST_BYTES: u64 = 64 << 10;
const LARGEST_SEGMENT_BYTES: u64 = 4 << 20;
const ENDED: &str = "ended";

fn root() -> Option<PathBuf> {
    let state = || Some(etcetera::choose_base_strategy().ok()?.state_dir()?.join("agent-decision-ledger/spool"));
    env::var_os(SPOOL_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from).or_else(state)
}

/// This user's spools on this host that deliver to `destination`.
pub fn spools_of(destination: &Destination) -> Vec<PathBuf> {
    let spools = root().and_then(|root| fs::read_dir(root).ok()).into_iter().flatten().flatten().map(|e| e.path());
    let id = destination.id();
    spools.filter(|spool| Registered::all(spool).is_ok_and(|sinks| sinks.iter().any(|sink| sink.id == id))).collect()
}

/// Says that the stream will not grow, though its writer's process may still hold the lock.
pub(super) fn mark_ended(stream: &Path) {
    let _ = crate::open_private(&stream.join(ENDED));
}

/// Whether the stream will never hold more than it did when it was opened.
pub(super) fn is_finished(stream: &StoredStream) -> bool {
    let is_unchanged = |now: StoredStream| now.segments == stream.segments && now.checkpoint == stream.checkpoint;
    (stream.directory.join(ENDED).exists() || !stream.is_live())
        && StoredStream::open(&stream.directory).ok().flatten().is_some_and(is_unchanged)
}

/// Where a spool is, and how large it may grow.
#[derive(Clone, Debug)]
pub(super) struct SpoolPlace {
    pub(super) directory: PathBuf,
    pub(super) limit: u64,
}

impl SpoolPlace {
    /// Processes with the same sinks share a spool, so each delivers what a dead one left.
    pub(super) fn choose(destinations: &[Destination], limit: Option<u64>) -> Result<Self> {
        let limit = limit.unwrap_or(DEFAULT_BYTES);
        if limit < SMALLEST_BYTES {
            return Err(Error::Usage(format!("spool_bytes is {limit}; give at least {SMALLEST_BYTES}")));
        }
        let mut identity: Vec<_> = destinations.iter().map(Destination::id).collect();
        identity.sort();
        // `stdout`, or a function of the same name, is another sink in another program.
        if destinations.iter().any(|to| matches!(to.service, Service::Stdout { .. } | Service::Callback(_))) {
            identity.push(env::current_dir().unwrap_or_default().display().to_string());
        }
        let is_usable = |root: &PathBuf| {
            let nearest = root.ancestors().find(|ancestor| ancestor.exists());
            env::var_os(SPOOL_VARIABLE).is_some()
                || nearest.is_some_and(|n| n.is_dir() && access(n, Access::WRITE_OK).is_ok())
        };
        // A name in the shared temporary directory must not be one that another user could take first.
        let directory = root().filter(is_usable).map(|root| root.join(short_hash(&identity.join(" ")))).unwrap_or_else(|| {
            log::warn!("the home directory is not writable, so no later process will find this spool; set ${SPOOL_VARIABLE}");
            env::temp_dir().join(format!("agent-decision-ledger-{}", random_id()))
        });
        Ok(Self { directory, limit })
    }

    pub(super) fn segment_bytes(&self) -> u64 {
        (self.limit / 8).min(LARGEST_SEGMENT_BYTES)
    }
}

pub(super) struct Spool {
    place: SpoolPlace,
    sink_ids: Vec<String>,
    /// As last measured, plus what this process has appended since.
    waiting: AtomicU64,
    tidied: Mutex<Option<Instant>>,
}

impl Spool {
    pub(super) fn new(place: SpoolPlace, sink_ids: Vec<String>) -> Self {
        Self { place, sink_ids, waiting: AtomicU64::new(0), tidied: Mutex::new(None) }
    }

    pub(super) fn waiting(&self) -> u64 {
        self.waiting.load(Ordering::Relaxed)
    }

    pub(super) fn grew(&self, bytes: usize) {
        self.waiting.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// The limit, if there is no room. Entries that close a decision have an eighth more.
    pub(super) fn is_full(&self, is_decision: bool, is_keeping_up: impl FnOnce() -> bool) -> Option<u64> {
        let limit = self.place.limit.saturating_add(if is_decision { 0 } else { self.place.limit / 8 });
        if self.waiting() >= limit {
            // The count lags behind sinks that are taking entries, so then nothing is refused without measuring.
            if is_keeping_up() { self.tidy_now() } else { self.tidy_after(Duration::from_millis(100)) }
        }
        (self.waiting() >= limit).then_some(self.place.limit)
    }

    /// Tidies, unless that was done within `interval` or is being done.
    pub(super) fn tidy_after(&self, interval: Duration) {
        let Ok(mut tidied) = self.tidied.try_lock() else { return };
        if tidied.is_none_or(|at| at.elapsed() >= interval) {
            self.measure();
            *tidied = Some(Instant::now());
        }
    }

    pub(super) fn tidy_now(&self) {
        let _tidying = lock(&self.tidied);
        self.measure();
    }

    fn measure(&self) {
        let before = self.waiting();
        if let Some(measured) = tidy(&self.place.directory, &self.sink_ids) {
            // What was appended meanwhile may be counted twice, until the next time.
            self.waiting.fetch_add(measured, Ordering::Relaxed);
            self.waiting.fetch_sub(before, Ordering::Relaxed);
        }
    }
}

/// Deletes what every sink has, and returns how many bytes some sink lacks. What cannot be deleted now goes later.
pub(super) fn tidy(spool: &Path, sink_ids: &[String]) -> Option<u64> {
    let mut waiting = 0;
    for stream in Snapshot::open(spool).ok()?.streams {
        let cursors: Vec<_> = sink_ids.iter().map(|id| Cursor::peek(&stream.directory, id)).collect();
        if cursors.iter().all(|cursor| cursor.is_done_with(&stream)) && is_finished(&stream) {
            // The segments go first: without its cursors, a stream that was half deleted would be sent again.
            stream.segments.iter().for_each(|segment| drop(fs::remove_file(&segment.path)));
            let _ = fs::remove_file(stream.directory.join("checkpoint"));
            let _ = fs::remove_dir_all(&stream.directory);
            continue;
        }
        let slowest = cursors.iter().map(|cursor| cursor.place).min().unwrap_or_default();
        for segment in &stream.segments {
            let number = Place::end_of(segment).segment;
            if number >= slowest.segment {
                waiting += segment.bytes.saturating_sub(if number == slowest.segment { slowest.offset } else { 0 });
            } else if !cursors.iter().any(|cursor| cursor.refused.segments.contains(&number)) {
                let _ = fs::remove_file(&segment.path);
            }
        }
        waiting += cursors.iter().map(|cursor| cursor.refused.bytes).max().unwrap_or(0);
    }
    Some(waiting)
}
