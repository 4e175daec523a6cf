//! What can be asked of a sink that can be read back, and of one that can be changed.

use std::collections::{BTreeMap, BTreeSet};

use decision_ledger::format::{Runs, SignedCheckpoint, Timestamp, UPKEEP_SUFFIX, line::Line};
use decision_ledger_services::{Cell, Failure, TextRow};
use serde::{Deserialize, Serialize};

use crate::{
    condition::{Condition, Grouping},
    row::{COLUMNS, Row},
};

pub(crate) type Each<'a, T> = &'a mut dyn FnMut(T) -> Result<(), Failure>;

/// Picks the streams that hold an entry which meets every condition. With no condition, it picks all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub session: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Lower-case ASCII letters and digits that the line holds, in any case, unless it has an escape or is not ASCII.
    pub(crate) mentions: Option<String>,
}

impl Selection {
    pub fn new(session: Option<String>, since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self { session, since, until, mentions: None }
    }

    /// It does not look at `mentions`, and so may pick too much.
    pub(crate) fn may_include(&self, line: &Line<'_>) -> bool {
        let is_before = |time: Timestamp| line.timestamp < time.to_string().as_str();
        !self.since.is_some_and(is_before)
            && self.until.is_none_or(is_before)
            && (self.session.is_none() || line.entry().is_ok_and(|entry| entry.session_id == self.session))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Streams<'a> {
    All,
    Upkeep,
    /// Valid names, sorted.
    Named(&'a [String]),
}

impl Streams<'_> {
    pub(crate) fn include(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Upkeep => name.ends_with(UPKEEP_SUFFIX),
            Self::Named(names) => names.binary_search_by(|other| other.as_str().cmp(name)).is_ok(),
        }
    }
}

/// A row as the sink has it. Nothing in it is trusted.
pub(crate) struct StoredRow {
    pub(crate) stream: String,
    pub(crate) seq: u64,
    pub(crate) line: Vec<u8>,
    /// The typed columns as text, where the sink has any that could be changed.
    pub(crate) columns: Option<TextRow>,
}

/// What a sink has of one stream.
#[derive(Default)]
pub(crate) struct Holding {
    pub(crate) entries: Runs,
    /// The size of its largest checkpoint.
    pub(crate) signed: Option<u64>,
}

/// Results come in any order, and may repeat.
pub(crate) trait Store: Send {
    /// The names of the streams that a selection with some condition picks.
    fn streams(&mut self, selection: &Selection, each: Each<'_, String>) -> Result<(), Failure>;

    /// The text of each checkpoint.
    fn checkpoints(&mut self, streams: Streams<'_>, each: Each<'_, String>) -> Result<(), Failure>;

    fn rows(&mut self, streams: Streams<'_>, each: Each<'_, StoredRow>) -> Result<(), Failure>;

    /// At least the rows of each of these streams from this `seq` on.
    fn rows_from(&mut self, starts: &BTreeMap<String, u64>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        self.rows(Streams::Named(&Vec::from_iter(starts.keys().cloned())), each)
    }

    /// Whether nobody can change a row once it is there.
    fn is_immutable(&self) -> bool {
        false
    }

    /// What it has of these streams, by name. It fetches no content where it can count instead.
    fn holdings(&mut self, streams: Streams<'_>) -> Result<BTreeMap<String, Holding>, Failure> {
        let mut holdings = BTreeMap::<String, Holding>::new();
        self.checkpoints(streams, &mut |note| {
            if let Ok(SignedCheckpoint { checkpoint, .. }) = SignedCheckpoint::parse(note.as_bytes()) {
                let holding = holdings.entry(checkpoint.stream).or_default();
                holding.signed = holding.signed.max(Some(checkpoint.size));
            }
            Ok(())
        })?;
        self.rows(streams, &mut |row| {
            holdings.entry(row.stream).or_default().entries.insert(row.seq);
            Ok(())
        })?;
        Ok(holdings)
    }

    /// How many of these entries, by stream, have content.
    fn count_with_content(&mut self, entries: &BTreeMap<String, Runs>) -> Result<u64, Failure> {
        let names: Vec<_> = entries.keys().cloned().collect();
        let mut count = 0;
        self.rows(Streams::Named(&names), &mut |row| {
            let is_meant = entries.get(&row.stream).is_some_and(|runs| runs.contains(row.seq));
            count += u64::from(is_meant && Line::split(&row.line).is_ok_and(|line| !line.is_erased()));
            Ok(())
        })?;
        Ok(count)
    }

    /// `None` for a sink that is no table.
    fn as_table(&self) -> Option<&dyn Table> {
        None
    }

    /// Blanks the content of these entries, by stream.
    fn blank(&mut self, _entries: &BTreeMap<String, Runs>) -> Result<(), Failure> {
        Err(Failure::permanent("its entries cannot be changed"))
    }

    /// Deletes so many entries from the start of each stream.
    fn remove(&mut self, _sizes: &BTreeMap<String, u64>) -> Result<(), Failure> {
        Err(Failure::permanent("its entries cannot be deleted"))
    }
}

/// The names of the sink's upkeep streams, sorted.
pub(crate) fn upkeep_streams(store: &mut dyn Store) -> Result<Vec<String>, Failure> {
    let mut names = BTreeSet::new();
    read_checkpoints(store, Streams::Upkeep, |signed| _ = names.insert(signed.checkpoint.stream))?;
    Ok(names.into_iter().collect())
}

/// How many entries the sink's own `prune` entries say are gone from the start of each stream. Their signatures are for
/// `verify` to check: whoever could forge one here could as well delete the rows again.
pub(crate) fn pruned_sizes(store: &mut dyn Store) -> Result<BTreeMap<String, u64>, Failure> {
    let names = upkeep_streams(store)?;
    let mut sizes = BTreeMap::<String, u64>::new();
    store.rows(Streams::Named(&names), &mut |row| {
        if let Some(prune) =
            Line::split(&row.line).and_then(|line| line.head_entry()).ok().and_then(|entry| entry.prune)
        {
            let size = sizes.entry(prune.stream).or_default();
            *size = prune.size.max(*size);
        }
        Ok(())
    })?;
    Ok(sizes)
}

pub(crate) fn read_checkpoints(
    store: &mut dyn Store,
    streams: Streams<'_>,
    mut each: impl FnMut(SignedCheckpoint),
) -> Result<(), Failure> {
    store.checkpoints(streams, &mut |note| {
        let damaged = |error| Failure::permanent(format!("among its checkpoints is one that is {error}"));
        SignedCheckpoint::parse(note.as_bytes()).map(&mut each).map_err(damaged)
    })
}

/// Keeps each stream's largest checkpoint, up to `limit`.
pub(crate) fn keep_largest(newest: &mut BTreeMap<String, SignedCheckpoint>, signed: SignedCheckpoint, limit: u64) {
    let (stream, size) = (&signed.checkpoint.stream, signed.checkpoint.size);
    if size <= limit && newest.get(stream).is_none_or(|kept| kept.checkpoint.size < size) {
        newest.insert(stream.clone(), signed);
    }
}

/// Queries, views and dashboards go by the columns, and no signature covers those.
pub(crate) fn contradiction(row: &StoredRow) -> Option<String> {
    let (columns, expected) = (row.columns.as_ref()?, Row::of(&Line::split(&row.line).ok()?, true).ok()?);
    let agrees = |stored: &Option<String>, cell: &Cell| match cell {
        Cell::Number(number) => stored.as_ref().and_then(|text| text.parse().ok()) == Some(*number),
        _ => stored.as_deref() == cell.text(),
    };
    let at = columns.iter().zip(&expected.cells).position(|(stored, cell)| !agrees(stored, cell))?;
    Some(format!("the column `{}` does not match the line", COLUMNS[at].name))
}

/// A sink that also groups, joins and sorts.
pub(crate) trait Table {
    /// The values of each group, and its number of entries. With no grouping there is one group.
    fn count(&self, condition: &Condition, by: &[Grouping]) -> Result<Vec<(TextRow, u64)>, Failure>;

    /// The rows that meet the condition, but for those of calls that plainly just ran and ended, and were signed.
    fn eventful(&self, condition: &Condition, each: Each<'_, StoredRow>) -> Result<(), Failure>;

    /// The ids of the sessions that have a row which meets the condition, and how many such sessions there are. With
    /// `newest`, it gives only the ids that may be those of so many sessions that ended last. `live` picks the rows that
    /// may say which session they belong to.
    fn sessions(
        &self,
        condition: &Condition,
        live: &Condition,
        newest: Option<usize>,
    ) -> Result<(Vec<String>, u64), Failure>;

    /// The streams that have fewer rows than their checkpoints cover, of those that were delivered from this time on.
    fn short_streams(&self, since: Option<Timestamp>) -> Result<Vec<String>, Failure>;

    /// The first few values of a column that start so.
    fn values_starting(&self, column: &str, start: &str, limit: usize) -> Result<Vec<String>, Failure>;

    /// Every row with its columns, by stream and then by `seq`.
    fn rows_in_order(&self, each: Each<'_, StoredRow>) -> Result<(), Failure>;

    /// The rows that meet the condition, with their columns.
    fn whole_rows(&self, condition: &Condition, each: Each<'_, StoredRow>) -> Result<(), Failure>;

    /// For each stream, a summary of those of its rows that meet the condition. It changes if they do.
    fn fingerprints(&self, condition: &Condition) -> Result<BTreeMap<String, Fingerprint>, Failure>;

    /// How far each stream goes.
    fn extents(&self) -> Result<BTreeMap<String, Extent>, Failure>;

    /// A text that is another soon after any row was changed or deleted. It is empty where the table cannot tell.
    fn edits(&self) -> Result<String, Failure>;

    /// The bytes that the queries so far were billed for, where queries are billed.
    fn billed(&self) -> Option<u64>;
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) last: u64,
    pub(crate) rows: u64,
    pub(crate) sum: String,
}

/// How far a stream goes, by the table's columns. Nothing in it is trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    /// One past its highest `seq`.
    pub end: u64,
    /// The size of its largest checkpoint.
    pub signed: u64,
}
