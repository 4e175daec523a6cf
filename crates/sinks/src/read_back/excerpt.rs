//! The rows that one question needs of a table or a log, with what proves them.

use std::collections::{BTreeMap, BTreeSet};

use decision_ledger::{
    Error, Result, Snapshot,
    format::{
        Entry, Permits, Runs, SignedCheckpoint, Timestamp,
        line::{Line, is_stream_name},
        verify::Problem,
    },
};
use decision_ledger_services::{Failure, TextRow};

use super::{
    fetched::{snapshot_of, whole_of},
    proofs::{Claim, omitted},
    sorter::Sorter,
};
use crate::{
    Destination, at,
    condition::{Condition, Grouping},
    database::Database,
    store::{StoredRow, Streams, Table, keep_largest},
};

/// Keeps every row that it fetches. It always has the sink's erasures, prunes and holds.
pub struct Excerpt {
    destination: Destination,
    database: Box<dyn Database>,
    rows: Rows,
    /// The names of the streams that hold the erasures, prunes and holds.
    upkeep: Vec<String>,
    /// Whoever signed them. They only say what to fetch.
    permits: Permits,
    has_erasures: bool,
    /// What stands for `Condition::Erased`.
    erased: Condition,
}

struct Rows {
    sorter: Sorter,
    seqs: BTreeMap<String, Runs>,
}

impl Rows {
    fn empty() -> Self {
        Self { sorter: Sorter::new_in(&std::env::temp_dir()), seqs: BTreeMap::new() }
    }

    fn add(&mut self, row: StoredRow, each: &mut dyn FnMut(&[u8])) -> Result<(), Failure> {
        self.seqs.entry(row.stream.clone()).or_default().insert(row.seq);
        each(&row.line);
        self.sorter.add_row(row).map_err(at(&std::env::temp_dir()))
    }
}

impl Excerpt {
    /// Cloud Logging is searched no further back than `since`.
    pub fn open(destination: &Destination, since: Option<Timestamp>) -> Result<Self> {
        let database = destination.open_database(since).map_err(|failure| destination.error(failure))?;
        let database = database.ok_or_else(|| Error::Usage(format!("{destination} cannot be read back")))?;
        let rows = Rows::empty();
        let (upkeep, permits, erased) = (Vec::new(), Permits::default(), Condition::Erased);
        let mut excerpt =
            Self { destination: destination.clone(), database, rows, upkeep, permits, has_erasures: false, erased };
        excerpt.fetch_upkeep().map_err(|failure| destination.error(failure))?;
        Ok(excerpt)
    }

    fn fetch_upkeep(&mut self) -> Result<(), Failure> {
        let mut heads = Vec::<Entry>::new();
        let mut note = |line: &[u8]| heads.extend(Line::split(line).and_then(|line| line.head_entry()));
        self.upkeep = self.database.upkeep()?;
        self.database.rows(Streams::Named(&self.upkeep), &mut |row| self.rows.add(row, &mut note))?;
        self.permits = Permits::of(&heads);
        let streams: BTreeSet<_> = heads.iter().filter_map(|entry| Some(&entry.erasure.as_ref()?.stream)).collect();
        self.has_erasures = !streams.is_empty();
        let streams = streams.into_iter().filter(|name| is_stream_name(name));
        let covered = Condition::entries(streams.map(|name| (name, self.permits.for_stream(name).blank())));
        // Unless they are very many, the erasures say which rows to look at, and a table need not read its lines.
        if self.is_table() && covered.len() <= 1 {
            self.erased = Condition::Any(covered).and(Condition::IsNull("session_id"));
        }
        Ok(())
    }

    /// Whether any content may be blank in the sink.
    pub fn has_erasures(&self) -> bool {
        self.has_erasures
    }

    /// Whether the sink can also count, and pick sessions and eventful rows.
    pub fn is_table(&self) -> bool {
        self.database.as_table().is_some()
    }

    /// Calls `each` with the line of every row that meets the condition, and maybe with others.
    pub fn fetch(&mut self, condition: &Condition, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        let fetched = self.database.select(&condition.with_erased(&self.erased), &mut |row| self.rows.add(row, each));
        fetched.map_err(|failure| self.destination.error(failure))
    }

    /// [`fetch`](Self::fetch) of these entries of each stream. The proofs fail where a signed one is gone, and not pruned.
    pub fn fetch_entries(&mut self, entries: &BTreeMap<String, Runs>, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        for (name, runs) in entries {
            let mut expected = runs.clone();
            expected.subtract(&Runs::of(0..self.permits.for_stream(name).pruned()));
            self.rows.seqs.entry(name.clone()).or_default().add(expected.ranges());
        }
        Condition::entries(entries).iter().try_for_each(|condition| self.fetch(condition, each))
    }

    /// [`fetch`](Self::fetch), which may leave out the calls that plainly just ran and ended, and were signed.
    pub fn fetch_eventful(&mut self, condition: &Condition, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        let condition = &condition.with_erased(&self.erased);
        let mut add = |row| self.rows.add(row, each);
        let fetched = match self.database.as_table() {
            Some(table) => table.eventful(condition, &mut add),
            None => self.database.select(condition, &mut add),
        };
        fetched.map_err(|failure| self.destination.error(failure))
    }

    /// The values of each group, and its number of entries. With no grouping there is one group.
    pub fn count(&self, condition: &Condition, by: &[Grouping]) -> Result<Vec<(TextRow, u64)>> {
        self.ask_table(|table| table.count(&condition.with_erased(&self.erased), by))
    }

    /// The ids of the sessions that have a row which meets the condition, or of at least so many that ended last, and how
    /// many such sessions there are in all.
    pub fn sessions(&self, condition: &Condition, newest: Option<usize>) -> Result<(Vec<String>, u64)> {
        let live = match self.has_erasures {
            true => Condition::ALWAYS.unless(Condition::IsNull("session_id").and(self.erased.clone())),
            false => Condition::ALWAYS,
        };
        self.ask_table(|table| table.sessions(&condition.with_erased(&self.erased), &live, newest))
    }

    /// Has the proofs fail where a table lacks a signed row that was delivered from this time on.
    pub fn look_for_deleted_rows(&mut self, since: Option<Timestamp>) -> Result<()> {
        let mut names = self.ask_table(|table| table.short_streams(since))?;
        names.retain(|name| is_stream_name(name));
        names.sort();
        let holdings = self.database.holdings(Streams::Named(&names));
        for (name, holding) in holdings.map_err(|failure| self.destination.error(failure))? {
            let signed = self.permits.for_stream(&name).pruned()..holding.signed.unwrap_or(0);
            let mut missing = Runs::of(signed);
            missing.subtract(&holding.entries);
            // No hash then stands for it in the proof, as none does for a row that is shown.
            if let Some(first) = missing.iter().next() {
                self.rows.seqs.entry(name).or_default().insert(first);
            }
        }
        Ok(())
    }

    /// Whether an erasure, a prune or a hold has begun since it was opened.
    pub fn has_new_upkeep(&mut self) -> Result<bool> {
        Ok(self.database.upkeep().map_err(|failure| self.destination.error(failure))? != self.upkeep)
    }

    /// The first few values of a column that start so.
    pub fn values_starting(&self, column: &str, start: &str, limit: usize) -> Result<Vec<String>> {
        self.ask_table(|table| table.values_starting(column, start, limit))
    }

    /// A sink that is no table has nothing to say.
    fn ask_table<T: Default>(&self, ask: impl FnOnce(&dyn Table) -> Result<T, Failure>) -> Result<T> {
        self.database
            .as_table()
            .map_or_else(|| Ok(T::default()), ask)
            .map_err(|failure| self.destination.error(failure))
    }

    /// The bytes that BigQuery has billed so far.
    pub fn billed(&self) -> Option<u64> {
        self.database.as_table()?.billed()
    }

    /// All that the sink has, whatever was fetched before, with the rows whose columns say something else than their line.
    pub fn whole(&mut self) -> Result<(Snapshot, Vec<Problem>)> {
        whole_of(self.database.as_mut(), Streams::All).map_err(|failure| self.destination.error(failure))
    }

    /// The rows that were fetched, with their checkpoints and their proofs. Nothing in it is verified yet.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.prove().map_err(|failure| self.destination.error(failure))
    }

    fn prove(&mut self) -> Result<Snapshot, Failure> {
        let Rows { sorter, mut seqs } = std::mem::replace(&mut self.rows, Rows::empty());
        seqs.retain(|name, _| is_stream_name(name));
        // They are read last, so that they cover as many of the rows as they can.
        let names: Vec<_> = seqs.keys().cloned().collect();
        let mut newest = newest_checkpoints(self.database.as_mut(), Streams::Named(&names))?;
        newest.retain(|name, _| seqs.contains_key(name));
        let claim = |(name, shown): (String, Runs)| {
            let size = newest.get(&name)?.checkpoint.size.min(i64::MAX as u64);
            let pruned = self
                .permits
                .for_stream(&name)
                .pruned_before(shown.iter().next())
                .map(|(tree, _)| tree)
                .unwrap_or_default();
            Some((name, Claim { shown, size, pruned }))
        };
        let claims = seqs.into_iter().filter_map(claim).collect();
        let mut proofs = omitted(self.database.as_mut(), &claims)?;
        let mut snapshot = snapshot_of(sorter, newest)?;
        for stream in &mut snapshot.streams {
            stream.omitted = proofs.remove(&stream.name).unwrap_or_default();
        }
        Ok(snapshot)
    }
}

pub(super) fn newest_checkpoints(
    database: &mut dyn Database,
    streams: Streams<'_>,
) -> Result<BTreeMap<String, SignedCheckpoint>, Failure> {
    let mut newest = BTreeMap::new();
    database.newest_checkpoints(streams, &mut |note| {
        // A stream whose checkpoint cannot be read has none, and so fails to verify.
        SignedCheckpoint::parse(note.as_bytes())
            .into_iter()
            .for_each(|signed| keep_largest(&mut newest, signed, u64::MAX));
        Ok(())
    })?;
    Ok(newest)
}
