//! Lets a pull fetch only the rows that a table has gained since the last.

use std::{collections::BTreeMap, fs, path::Path};

use decision_ledger::{
    PULLED, Snapshot,
    format::{Runs, line::is_stream_name},
};
use decision_ledger_services::Failure;
use serde::{Deserialize, Serialize};

use crate::{
    condition::{Condition, STREAMS_PER_STATEMENT},
    store::{Fingerprint, Streams, Table},
};

/// What a stream's mark says of the pull that made it.
#[derive(PartialEq, Serialize, Deserialize)]
struct LastPull {
    sink: String,
    rows: Fingerprint,
    /// The size of the stream's files then. If it is another now, they are not what was pulled.
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Increments {
    sink: String,
    /// Of all that the sink has of each stream. It is taken first, so a row that changes meanwhile is fetched next time.
    now: BTreeMap<String, Fingerprint>,
    /// Of each stream whose earlier rows are as they were pulled.
    pub(super) unchanged: BTreeMap<String, Fingerprint>,
}

impl Increments {
    pub(super) fn find(
        table: &dyn Table,
        sink: String,
        streams: Streams<'_>,
        directory: &Path,
    ) -> Result<Self, Failure> {
        let mut now = BTreeMap::new();
        match streams {
            Streams::Named(names) => {
                for names in names.chunks(STREAMS_PER_STATEMENT) {
                    now.extend(table.fingerprints(&Condition::one_of("stream", names))?);
                }
            }
            _ => now = table.fingerprints(&Condition::ALWAYS)?,
        }
        let (mut unchanged, mut grown) = (BTreeMap::new(), Vec::new());
        for stream in Snapshot::open(directory).iter().flat_map(|snapshot| &snapshot.streams) {
            let mark = fs::read(stream.directory.join(PULLED)).ok();
            let last = mark.and_then(|json| serde_json::from_slice::<LastPull>(&json).ok());
            let is_usable = |last: &LastPull| last.sink == sink && last.bytes == stream.bytes() && !stream.is_upkeep();
            match last.filter(is_usable).zip(now.get(&stream.name)).filter(|_| is_stream_name(&stream.name)) {
                Some((last, now)) if last.rows == *now => drop(unchanged.insert(stream.name.clone(), last.rows)),
                Some((last, _)) => grown.push((stream.name.clone(), last.rows)),
                None => {}
            }
        }
        let up_to_last = |(name, rows): &(String, Fingerprint)| (name.clone(), Runs::from(vec![(0, rows.last)]));
        let mut found = BTreeMap::new();
        for earlier in Condition::entries(&BTreeMap::from_iter(grown.iter().map(up_to_last))) {
            found.extend(table.fingerprints(&earlier)?);
        }
        unchanged.extend(grown.into_iter().filter(|(name, rows)| found.get(name) == Some(rows)));
        Ok(Self { sink, now, unchanged })
    }

    /// The first `seq` that has to be fetched of a stream.
    pub(super) fn start_of(&self, stream: &str) -> u64 {
        self.unchanged.get(stream).map_or(0, |rows| rows.last.saturating_add(1))
    }

    /// What is to be fetched, as the conditions of some statements. `None` if that is everything.
    pub(super) fn conditions(&self) -> Option<Vec<Condition>> {
        let to_fetch =
            self.now.iter().filter(|(name, now)| is_stream_name(name) && self.unchanged.get(*name) != Some(now));
        let runs: BTreeMap<_, _> =
            to_fetch.map(|(name, _)| (name.clone(), Runs::from(vec![(self.start_of(name), u64::MAX)]))).collect();
        (!self.unchanged.is_empty()).then(|| Condition::entries(&runs))
    }

    /// Notes in a stream's mark that it has all that the sink had. A failure only has the next pull fetch it whole.
    pub(super) fn note(&self, name: &str, place: &Path) {
        let stream = decision_ledger::StoredStream::open(place).ok().flatten();
        if let Some((rows, stream)) = self.now.get(name).zip(stream) {
            let last = LastPull { sink: self.sink.clone(), rows: rows.clone(), bytes: stream.bytes() };
            let _ = serde_json::to_vec(&last).map(|json| fs::write(place.join(PULLED), json));
        }
    }
}
