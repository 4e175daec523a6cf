//! Delivers the streams of a ledger directory, whoever wrote them.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsString,
    fs, io,
    ops::ControlFlow,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use decision_ledger::{Result, Snapshot, StoredStream, format::SigningKey};
use decision_ledger_services::{Failure, FailureKind};
use serde::Serialize;

use super::{
    Registered,
    backoff::pause,
    cursor::Cursor,
    link::{Link, Turn, Watcher},
    refill::{Refilled, Refiller, is_erasure},
    retention::{covered_by, pruned_at, spare_if_it_has_all},
    spool::{Keeping, is_finished, tidy},
};
use crate::{Destination, at, local, store::pruned_sizes};

/// A sink is asked again what it has after so long, or after so many times as long as its last answer took.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
const CHECK_SHARE: u32 = 200;
/// A writer asks only about streams that grew this lately, since no replica lags for longer. `ship` asks about all.
const RECENT: Duration = Duration::from_secs(24 * 3600);

/// What a shipper has done so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Shipment {
    pub delivered: u64,
    /// Those among them that it had taken before, and no longer had or could not be asked about.
    pub refilled: u64,
    /// Entries that it has lost, and that are no longer here either.
    pub lost: u64,
    /// Entries whose content it has, though an erasure here covers them.
    pub unerased: u64,
    /// Why it could not be asked what it has.
    pub unchecked: Option<String>,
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
    /// When the sink is next asked what it has. `None` once that is done for good.
    next_check: Option<Instant>,
    /// What all checks have refilled, and what else the last one found.
    refilled: Refilled,
    /// How many entries the sink has pruned from each stream, once this pass has asked.
    pruned_there: Option<BTreeMap<String, u64>>,
}

impl Shipper {
    /// Lists the sink in the ledger. `key` signs for a copy without content.
    pub fn new(ledger: &Path, destination: Destination, key: Option<SigningKey>) -> Result<Self> {
        let destination = Registered::as_listed(ledger, destination)?;
        let registered = Registered::add(ledger, &destination).map_err(|failure| destination.error(failure))?;
        let is_spool = super::spools_of(&destination).iter().any(|spool| spool == ledger);
        let next_check = destination.can_be_changed().then(Instant::now);
        let sweeper = Self::of_dead_writers(ledger, Link::new(destination, key), registered, is_spool);
        Ok(Self { leaves_live_streams: false, next_check, ..sweeper })
    }

    pub(super) fn of_dead_writers(ledger: &Path, link: Link, registered: Registered, is_spool: bool) -> Self {
        Self {
            next_check: link.destination.is_checked_by_writers().then(Instant::now),
            refilled: Refilled::default(),
            pruned_there: None,
            ledger: ledger.into(),
            link,
            registered,
            leaves_live_streams: true,
            is_spool,
            finished: HashSet::new(),
            retried: HashSet::new(),
            refused: BTreeMap::new(),
            was_kept_waiting: false,
        }
    }

    /// On `Ok` the sink was offered all that the ledger held at the call, and again whatever it says that it lacks.
    /// It gives up after a permanent failure, and after `patience` without progress.
    pub fn drain(&mut self, patience: Duration) -> Result<()> {
        let (mut failures, mut moved_at) = (0, Instant::now());
        loop {
            let before = self.link.delivered;
            let failure = match self.pass(&mut |_| ControlFlow::Continue(())).and_then(|()| self.check_if_due()) {
                Ok(()) if self.was_kept_waiting => Failure::passing("another process is delivering the same stream"),
                Ok(()) => break,
                Err(failure) => {
                    self.check_soon();
                    failure
                }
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
            let sinks = Registered::all(&self.ledger)?;
            let can_fail_over = sinks.iter().filter_map(Registered::destination).any(|sink| sink.can_fail_over());
            let sink_ids: Vec<_> = sinks.into_iter().map(|sink| sink.id).collect();
            tidy(&self.ledger, &sink_ids, Keeping::new(can_fail_over, None));
        }
        Ok(())
    }

    pub fn shipment(&self) -> Shipment {
        let (counts, reasons): (Vec<u64>, _) = self.refused.values().cloned().unzip();
        Shipment {
            delivered: self.link.delivered + self.refilled.entries,
            refilled: self.refilled.entries,
            lost: self.refilled.beyond_repair.values().sum(),
            unerased: self.refilled.unerased,
            unchecked: self.refilled.unread.as_ref().map(ToString::to_string),
            refused: counts.iter().sum(),
            reasons,
        }
    }

    /// Has the next pass ask the sink what it has, if it is one that may lose entries.
    pub(super) fn check_soon(&mut self) {
        if self.link.destination.is_checked_by_writers() {
            self.next_check = Some(Instant::now());
        }
    }

    pub(super) fn check_if_due(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.link.was_set_back) {
            self.check_soon();
        }
        let began = Instant::now();
        if self.next_check.is_none_or(|due| due > began) {
            return Ok(());
        }
        let mut streams = Snapshot::open(&self.ledger).map_err(local)?.streams;
        let pruned_here = covered_by(streams.iter().filter(|stream| !self.registered.is_owed(stream)))?;
        let erased_here = covered_by(streams.iter().filter(|stream| is_erasure(stream)))?;
        streams.retain(|stream| !self.leaves_live_streams || stream.is_live() || has_grown_lately(stream));
        let mut refiller =
            Refiller { link: &mut self.link, ledger: &self.ledger, is_spool: self.is_spool, pruned_here, erased_here };
        let mut found = refiller.refill(streams).inspect_err(|_| self.link.disconnect())?;
        self.link.was_set_back = false;
        self.log(&found);
        found.entries += self.refilled.entries;
        if found.unread.is_some() {
            // A role that may not read sees a loss only once.
            found.beyond_repair.append(&mut self.refilled.beyond_repair);
        }
        self.refilled = found;
        let rest = CHECK_INTERVAL.max(began.elapsed() * CHECK_SHARE);
        self.next_check = self.link.destination.is_checked_by_writers().then(|| Instant::now() + rest);
        Ok(())
    }

    fn log(&self, found: &Refilled) {
        let sink = &self.link.destination;
        if found.entries > 0 && found.unread.is_none() {
            log::warn!(
                "{sink} had lost {} of the entries that it once took, as after a failover; it has them again",
                found.entries
            );
        }
        if found.entries > 0 && found.unread.is_some() {
            log::info!("{sink} may have lost entries that it once took, so {} were offered again", found.entries);
        }
        if self.leaves_live_streams && found.unerased > self.refilled.unerased {
            let count = found.unerased;
            log::error!(
                "{sink} has the content of {count} entries that were erased here; run that `erase` with --sink"
            );
        }
        if found.has_lost_erasure && found.unread.is_some() {
            log::error!("{sink} had lost an erasure, and may have that content again; run that `erase` once more");
        }
        for (stream, count) in &found.beyond_repair {
            if self.refilled.beyond_repair.get(stream) != Some(count) {
                log::error!("{sink} has lost {count} entries of stream {stream}, and they are no longer here either");
            }
        }
    }

    /// How many entries of a stream the sink has lost for good, as far as the last check saw.
    pub(super) fn lost_of(&self, stream: &str) -> u64 {
        self.refilled.beyond_repair.get(stream).copied().unwrap_or(0)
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
        self.pruned_there = None;
        let mut unreadable = Ok(());
        for name in names {
            let directory = self.ledger.join(&name);
            // One stream that cannot be read does not hold up the others.
            let opened = StoredStream::open(&directory).unwrap_or_else(|error| {
                unreadable = Err(at(&directory)(error));
                None
            });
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

    fn may_ask(&self) -> bool {
        let sink = &self.link.destination;
        if self.leaves_live_streams { sink.is_checked_by_writers() } else { sink.can_be_changed() }
    }

    /// A table may have had the stream before, from another copy or under another URL, and have pruned so many entries.
    fn pruned_there(&mut self, stream: &StoredStream) -> Result<u64, Failure> {
        if self.pruned_there.is_none() && !self.link.destination.is_file() {
            self.link.connect()?;
            self.pruned_there = match self.link.destination.open().and_then(|mut store| pruned_sizes(store.as_mut())) {
                Err(failure) if failure.kind == FailureKind::Denied => Some(BTreeMap::new()),
                sizes => Some(sizes?),
            };
        }
        Ok(self.pruned_there.as_ref().and_then(|sizes| sizes.get(&stream.name)).copied().unwrap_or(0))
    }

    /// Whether the turn came to its end.
    fn take_turn(&mut self, stream: &StoredStream, watch: Watcher<'_>) -> Result<bool, Failure> {
        let retries_refused = !self.retried.contains(&stream.name);
        let mut cursor = Cursor::peek(&stream.directory, &self.registered.id);
        let had_refused = cursor.refused.seqs.count() > 0;
        if !cursor.has_caught_up_with(stream) || retries_refused && had_refused {
            let is_new = cursor.next == 0 && self.may_ask();
            if is_new && pruned_at(stream).is_some() && spare_if_it_has_all(&mut self.link, stream)? {
                return Ok(true);
            }
            let first_wanted = if is_new { self.pruned_there(stream)? } else { 0 };
            match self.link.deliver(stream, Turn { sends_checkpoint: true, retries_refused, first_wanted }, watch) {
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

fn has_grown_lately(stream: &StoredStream) -> bool {
    let modified = stream.segments.last().and_then(|segment| fs::metadata(&segment.path).ok()?.modified().ok());
    modified.is_some_and(|modified| modified + RECENT > SystemTime::now())
}
