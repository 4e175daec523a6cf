//! From a list of locations to a recorder that delivers to them.

use std::{path::Path, sync::Arc, time::Duration};

use decision_ledger::{Delivery, Error, Options, Recorder, Result, Sinks, format::SigningKey};

use super::{live::Live, spool::SpoolPlace};
use crate::{Destination, Location};

#[derive(Debug)]
pub(super) struct Listed {
    pub(super) destinations: Vec<Destination>,
    /// Whether the first destination was listed before any directory.
    pub(super) holds_record: bool,
    pub(super) spool: Option<SpoolPlace>,
}

/// The first location is the record, and decisions wait for it. With no directory among them, the local log is a
/// spool, in which `spool_bytes` may wait (256 MiB with `None`).
///
/// Nothing is created, and no thread is started, until the first entry.
pub fn recorder(locations: Vec<Location>, mut options: Options, spool_bytes: Option<u64>) -> Result<Recorder> {
    let usage = |message: &str| Err(Error::Usage(message.into()));
    let holds_record = match locations.first() {
        Some(first) => matches!(first, Location::Sink(_)),
        None => return usage("the list of sinks is empty; give a directory, a .jsonl file or a URL"),
    };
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
        Ok(Live::start(self, stream, key, timeout)?)
    }
}
