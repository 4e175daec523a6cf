//! Delivers the streams of a ledger directory, whoever wrote them.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsString,
    fs, io,
    ops::ControlFlow,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use decision_ledger::{Result, StoredStream, format::SigningKey};
use decision_ledger_services::Failure;
use serde::Serialize;

use super::{
    Registered,
    backoff::pause,
    cursor::Cursor,
    link::{Link, Turn, Watcher},
    spool::{is_finished, tidy},
};
use crate::{Destination, at};

/// What a shipper has done so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Shipment {
    pub delivered: u64,
    /// Entries that the sink would not take, and damaged lines. They stay in the ledger.
    pub refused: u64,
    /// The latest reason in each stream that has any.
    pub reasons: Vec<String>,
}

pub struct Shipper {
    ledger: PathBuf,
    link: Link,
    registered: Registered,
    leaves_live_streams: bool,
    is_spool: bool,
    /// Streams that need no more looking at.
    finished: HashSet<OsString>,
    /// Streams whose refused entries were offered again, which is done once.
    retried: HashSet<String>,
    refused: BTreeMap<String, (u64, String)>,
    /// Whether the last pass met a stream that another follower had.
    was_kept_waiting: bool,
}

impl Shipper {
    /// Lists the sink in the ledger. `key` signs for a copy without content.
    pub fn new(ledger: &Path, destination: Destination, key: Option<SigningKey>) -> Result<Self> {
        let registered = Registered::add(ledger, &destination).map_err(|failure| destination.error(failure))?;
        let is_spool = super::spools_of(&destination).iter().any(|spool| spool == ledger);
        let sweeper = Self::of_dead_writers(ledger, Link::new(destination, key), registered);
        Ok(Self { leaves_live_streams: false, is_spool, ..sweeper })
    }

    pub(super) fn of_dead_writers(ledger: &Path, link: Link, registered: Registered) -> Self {
        Self {
            ledger: ledger.into(),
            link,
            registered,
            leaves_live_streams: true,
            is_spool: false,
            finished: HashSet::new(),
            retried: HashSet::new(),
            refused: BTreeMap::new(),
            was_kept_waiting: false,
        }
    }

    /// On `Ok` the sink was offered all that the ledger held at the call. It gives up after a permanent failure, and
    /// after `patience` without progress.
    pub fn drain(&mut self, patience: Duration) -> Result<()> {
        let (mut failures, mut moved_at) = (0, Instant::now());
        loop {
            let before = self.link.delivered;
            let failure = match self.pass(&mut |_| ControlFlow::Continue(())) {
                Ok(()) if self.was_kept_waiting => Failure::passing("another process is delivering the same stream"),
                Ok(()) => break,
                Err(failure) => failure,
            };
            (failures, moved_at) =
                if self.link.delivered > before { (1, Instant::now()) } else { (failures + 1, moved_at) };
            let pause = pause(&failure, failures, Duration::from_secs(5));
            match patience.checked_sub(moved_at.elapsed()).filter(|_| !failure.is_permanent()) {
                Some(left) => thread::sleep(pause.min(left)),
                None => return Err(self.link.destination.error(failure)),
            }
        }
        if self.is_spool {
            let sink_ids: Vec<_> = Registered::all(&self.ledger)?.into_iter().map(|sink| sink.id).collect();
            tidy(&self.ledger, &sink_ids);
        }
        Ok(())
    }

    pub fn shipment(&self) -> Shipment {
        let (counts, reasons): (Vec<u64>, _) = self.refused.values().cloned().unzip();
        Shipment { delivered: self.link.delivered, refused: counts.iter().sum(), reasons }
    }

    pub(super) fn disconnect(&mut self) {
        self.link.disconnect();
    }

    /// Gives each stream one turn. Permits go first, so that the sink never holds blank content without its reason.
    pub(super) fn pass(&mut self, watch: Watcher<'_>) -> Result<(), Failure> {
        let list =
            || -> io::Result<Vec<_>> { fs::read_dir(&self.ledger)?.map(|entry| Ok(entry?.file_name())).collect() };
        let mut names = list().map_err(at(&self.ledger))?;
        names.retain(|name| !self.finished.contains(name) && name != "lost+found");
        let suffix = decision_ledger::format::UPKEEP_SUFFIX.as_bytes();
        names.sort_by_cached_key(|name| (!name.as_encoded_bytes().ends_with(suffix), name.clone()));
        self.was_kept_waiting = false;
        let mut unreadable = Ok(());
        for name in names {
            let directory = self.ledger.join(&name);
            // One stream that cannot be read does not hold up the others.
            let opened = StoredStream::open(&directory)
                .unwrap_or_else(|error| (unreadable = Err(at(&directory)(error)), None).1);
            let Some(stream) = opened else { continue };
            let is_finished = is_finished(&stream);
            if self.leaves_live_streams && !is_finished {
                continue;
            }
            if self.registered.is_owed(&stream) && !self.take_turn(&stream, watch)? {
                self.was_kept_waiting = true;
                if watch(&Cursor::default()).is_break() {
                    break;
                }
            } else if is_finished {
                self.finished.insert(name);
            }
        }
        unreadable
    }

    /// Whether the turn came to its end.
    fn take_turn(&mut self, stream: &StoredStream, watch: Watcher<'_>) -> Result<bool, Failure> {
        let retries_refused = !self.retried.contains(&stream.name);
        let mut cursor = Cursor::peek(&stream.directory, &self.registered.id);
        let had_refused = cursor.refused.seqs.count() > 0;
        if !cursor.has_caught_up_with(stream) || retries_refused && had_refused {
            match self.link.deliver(stream, Turn { sends_checkpoint: true, retries_refused }, watch) {
                Ok(Some(moved)) => cursor = moved,
                Ok(None) => return Ok(false),
                // Another process delivered it, and tidied it out of the spool.
                Err(_) if !stream.directory.exists() => return Ok(true),
                Err(failure) => return Err(failure),
            }
        }
        if had_refused || cursor.refused.count() > 0 {
            self.retried.insert(stream.name.clone());
        }
        match cursor.refused.count() {
            0 => self.refused.remove(&stream.name),
            count => self.refused.insert(stream.name.clone(), (count, cursor.refused.why)),
        };
        Ok(true)
    }
}
