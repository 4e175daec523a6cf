//! From a list of locations to a recorder that delivers to them.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use decision_ledger::{Delivery, Error, Options, Recorder, Result, Sinks, format::SigningKey};

use super::{
    Registered, follower,
    live::Live,
    spool::{Spool, SpoolPlace},
    sweeper,
};
use crate::{Destination, Location, claims_at};

#[derive(Debug)]
struct Listed {
    destinations: Vec<Destination>,
    /// Whether the first destination was listed before any directory.
    holds_record: bool,
    spool: Option<SpoolPlace>,
}

/// The first location is the record, and decisions wait for it. With no directory among them, the local log is a
/// spool, in which `spool_bytes` may wait (256 MiB with `None`).
///
/// Enforced approvals are claimed at the first location, unless the options name another place.
///
/// Nothing is created, and no thread is started, until the first entry.
pub fn recorder(locations: Vec<Location>, mut options: Options, spool_bytes: Option<u64>) -> Result<Recorder> {
    let usage = |message: &str| Err(Error::Usage(message.into()));
    let holds_record = match locations.first() {
        Some(first) => matches!(first, Location::Sink(_)),
        None => return usage("the list of sinks is empty; give a directory, a .jsonl file or a URL"),
    };
    if options.enforce_approvals.any() && options.claims.is_none() {
        options.claims = claims_at(&locations[0])?;
        if let (None, Location::Sink(first)) = (&options.claims, &locations[0]) {
            return usage(&format!(
                "enforce_approvals must claim each approval atomically, which the first sink ({first}) cannot do; \
                 give claims= a PostgreSQL URL, or a directory that all workers share"
            ));
        }
    }
    let (mut directory, mut destinations) = (None, Vec::<Destination>::new());
    for location in locations {
        match location {
            Location::Directory(_) if directory.is_some() => {
                return usage("two sinks are directories; keep one, and make the other a .jsonl file");
            }
            Location::Directory(path) => directory = Some(path),
            Location::Sink(sink) if destinations.iter().any(|other| other.is_same_place(&sink)) => {
                return usage(&format!("the sink {sink} is listed twice"));
            }
            Location::Sink(sink) => destinations.push(sink),
        }
    }
    let (directory, spool) = match directory {
        Some(directory) => (directory, None),
        None => {
            let spool = SpoolPlace::choose(&destinations, spool_bytes)?;
            options.segment_bytes = options.segment_bytes.min(spool.segment_bytes());
            (spool.directory.clone(), Some(spool))
        }
    };
    if !destinations.is_empty() {
        options.sinks = Some(Arc::new(Listed { destinations, holds_record, spool }));
    }
    Recorder::new(directory, options)
}

impl Sinks for Listed {
    fn hold_the_record(&self) -> bool {
        self.holds_record
    }

    fn use_a_spool(&self) -> bool {
        self.spool.is_some()
    }

    fn follow(&self, stream: &Path, key: &SigningKey, timeout: Duration) -> Result<Arc<dyn Delivery>> {
        let ledger = stream.parent().unwrap_or(stream);
        let as_listed = |to: &Destination| Registered::as_listed(ledger, to.renewed());
        let destinations = self.destinations.iter().map(as_listed).collect::<Result<Vec<_>>>()?;
        let register = |to: &Destination| Registered::add(ledger, to).map_err(|failure| to.error(failure));
        let registered = destinations.iter().map(register).collect::<Result<Vec<_>>>()?;
        let live = Arc::new(Live::new(stream, destinations, self.holds_record, self.spool.clone(), timeout)?);
        live.spool.iter().for_each(Spool::tidy_now);
        let start_threads = |(index, registered)| {
            follower::start(&live, index, key)?;
            sweeper::start(&live, index, registered, key)
        };
        if let Err(error) = registered.into_iter().enumerate().try_for_each(start_threads) {
            live.stop_at(Instant::now());
            return Err(Error::Storage(format!("cannot start a thread for the sinks: {error}")));
        }
        Ok(live)
    }
}
