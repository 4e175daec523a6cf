//! Lets a pull fetch only the rows that a table or a log has gained since the last.

use std::{collections::BTreeMap, path::Path};

use decision_ledger::{
    Snapshot, StoredStream,
    format::{Runs, line::is_stream_name},
};
use decision_ledger_services::Failure;

use super::mark::{LastPull, Mark};
use crate::{
    condition::{Condition, STREAMS_PER_STATEMENT},
    store::{Fingerprint, Store, Streams, Table},
};

#[derive(Default)]
pub(super) struct Increments {
    pub(super) sink: String,
    /// Of all that a table has of each stream. It is taken first, so a row that changes meanwhile is fetched next time.
    now: BTreeMap<String, Fingerprint>,
    is_of_log: bool,
    /// Whether the directory has any stream that a pull brought.
    pub(super) has_pulled_before: bool,
    /// Of each stream whose earlier rows are as they were pulled.
    pub(super) unchanged: BTreeMap<String, Fingerprint>,
}

impl Increments {
    /// A file can be edited unseen, so all of it is read each time.
    pub(super) fn find(
        store: &dyn Store,
        sink: String,
        streams: Streams<'_>,
        directory: &Path,
    ) -> Result<Self, Failure> {
        let present = Snapshot::open(directory).map(|snapshot| snapshot.streams).unwrap_or_default();
        let has_pulled_before = present.iter().any(|stream| stream.is_pulled && !stream.is_upkeep());
        let pulled = pulled_before(&sink, streams, present);
        let mut increments = Self { sink, is_of_log: store.is_immutable(), has_pulled_before, ..Self::default() };
        if let Some(table) = store.as_table() {
            increments.compare(table, streams, pulled)?;
        } else if increments.is_of_log {
            increments.unchanged = pulled;
        }
        Ok(increments)
    }

    fn compare(
        &mut self,
        table: &dyn Table,
        streams: Streams<'_>,
        mut pulled: BTreeMap<String, Fingerprint>,
    ) -> Result<(), Failure> {
        match streams {
            Streams::Named(names) => {
                for names in names.chunks(STREAMS_PER_STATEMENT) {
                    self.now.extend(table.fingerprints(&Condition::one_of("stream", names))?);
                }
            }
            _ => self.now = table.fingerprints(&Condition::ALWAYS)?,
        }
        pulled.retain(|name, _| self.now.contains_key(name));
        self.unchanged = pulled.extract_if(.., |name, rows| self.now.get(name) == Some(rows)).collect();
        let up_to_last = |(name, rows): (&String, &Fingerprint)| (name.clone(), Runs::from(vec![(0, rows.last)]));
        let mut found = BTreeMap::new();
        for earlier in Condition::entries(&BTreeMap::from_iter(pulled.iter().map(up_to_last))) {
            found.extend(table.fingerprints(&earlier)?);
        }
        self.unchanged.extend(pulled.into_iter().filter(|(name, rows)| found.get(name) == Some(rows)));
        Ok(())
    }

    /// The first `seq` that has to be fetched of a stream.
    pub(super) fn start_of(&self, stream: &str) -> u64 {
        self.unchanged.get(stream).map_or(0, |rows| rows.last.saturating_add(1))
    }

    /// That of each stream that may have more. `signed` are those with a checkpoint. `None` stands for everything.
    pub(super) fn starts<'a>(&'a self, signed: impl Iterator<Item = &'a String>) -> Option<BTreeMap<String, u64>> {
        let is_up_to_date = |name: &str| self.now.get(name).is_some_and(|now| self.unchanged.get(name) == Some(now));
        let names = self.now.keys().chain(self.unchanged.keys()).chain(signed);
        let names = names.filter(|name| is_stream_name(name) && !is_up_to_date(name));
        (!self.unchanged.is_empty()).then(|| names.map(|name| (name.clone(), self.start_of(name))).collect())
    }

    /// Notes in a stream's mark that it has all that the sink had. `lines` counts what the stream now has.
    /// A failure only has the next pull fetch it whole.
    pub(super) fn note(&self, name: &str, place: &Path, lines: &Fingerprint) {
        // A log may get its entries in any order, so one that is missing now has to be looked for again.
        let has_no_hole = lines.rows.checked_sub(1) == Some(lines.last);
        let rows = self.now.get(name).or((self.is_of_log && has_no_hole).then_some(lines));
        if let Some((rows, stream)) = rows.zip(StoredStream::open(place).ok().flatten()) {
            let mut mark = Mark::read(place);
            mark.last = Some(LastPull::new(&self.sink, rows, &stream));
            let _ = mark.replace_in(place);
        }
    }
}

/// The rows that the last pull from this sink brought of each stream, where the directory still has just those.
fn pulled_before(sink: &str, streams: Streams<'_>, present: Vec<StoredStream>) -> BTreeMap<String, Fingerprint> {
    let last_pull = |stream: StoredStream| {
        let rows = Mark::read(&stream.directory).into_rows(sink, &stream)?;
        Some((stream.name, rows))
    };
    let is_wanted =
        |stream: &StoredStream| streams.include(&stream.name) && is_stream_name(&stream.name) && !stream.is_upkeep();
    present.into_iter().filter(is_wanted).filter_map(last_pull).collect()
}
