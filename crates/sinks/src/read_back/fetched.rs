//! Makes a snapshot of rows that were fetched. It lasts as long as it is used, and has no name on any disk.

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc};

use decision_ledger::{
    Held, Result, Segment, Snapshot, StoredStream,
    format::{
        Permit, SignedCheckpoint, Timestamp,
        verify::{Cause, Problem},
    },
};
use decision_ledger_services::Failure;

use super::{batches::examine_rows, sorter::Sorter};
use crate::{
    Destination, at,
    store::{Store, StoredRow, Streams, contradiction, keep_largest, read_checkpoints},
};

const MAX_CONTRADICTIONS: usize = 100;

/// All that a sink has.
pub fn fetch_whole(destination: &Destination) -> Result<Snapshot> {
    let fetch = || whole_of(destination.open()?.as_mut(), Streams::All);
    fetch().map(|(snapshot, _)| snapshot).map_err(|failure| destination.error(failure))
}

/// It comes with the first rows whose columns say something else than their line.
pub(super) fn whole_of(store: &mut dyn Store, streams: Streams<'_>) -> Result<(Snapshot, Vec<Problem>), Failure> {
    // Checkpoints are read first, so that they cover no row that arrives later.
    let mut newest = BTreeMap::new();
    read_checkpoints(store, streams, |signed| keep_largest(&mut newest, signed, u64::MAX))?;
    let directory = std::env::temp_dir();
    let mut sorter = Sorter::new_in(&directory);
    let mut problems = Vec::new();
    let take = |row: StoredRow, contradiction: Option<String>| {
        if let Some(detail) = contradiction.filter(|_| problems.len() < MAX_CONTRADICTIONS) {
            problems.push(Problem { stream: row.stream.clone(), seq: Some(row.seq), cause: Cause::Altered, detail });
        }
        sorter.add_row(row).map_err(at(&directory))
    };
    examine_rows(|each| store.rows(streams, each), contradiction, take)?;
    add_late_checkpoints(store, &sorter, &mut newest)?;
    Ok((snapshot_of(sorter, newest)?, problems))
}

/// For the streams that began while the rows were read.
pub(super) fn add_late_checkpoints(
    store: &mut dyn Store,
    sorter: &Sorter,
    newest: &mut BTreeMap<String, SignedCheckpoint>,
) -> Result<(), Failure> {
    let late: Vec<_> = sorter.streams.keys().filter(|name| !newest.contains_key(*name)).cloned().collect();
    read_checkpoints(store, Streams::Named(&late), |signed| {
        let rows = sorter.streams.get(&signed.checkpoint.stream).map_or(0, Vec::len);
        keep_largest(newest, signed, rows as u64);
    })
}

/// It has each stream that has a row, or a checkpoint that covers any.
pub(super) fn snapshot_of(
    mut sorter: Sorter,
    mut newest: BTreeMap<String, SignedCheckpoint>,
) -> Result<Snapshot, Failure> {
    let signed = newest.iter().filter(|(_, signed)| signed.checkpoint.size > 0).map(|(name, _)| name);
    let mut ranges: BTreeMap<_, _> = sorter.streams.keys().chain(signed).map(|name| (name.clone(), 0..0)).collect();
    let directory = std::env::temp_dir();
    let mut held = Held::new_in(&directory);
    for (name, range) in &mut ranges {
        let start = held.end();
        let mut append = |line: &Vec<u8>| -> io::Result<()> { held.append(line).and_then(|()| held.append(b"\n")) };
        sorter
            .drain(name, &Permit::default(), |entry| entry.versions.iter().try_for_each(&mut append))
            .map_err(at(&directory))?;
        *range = start..held.end();
    }
    let held = Arc::new(held);
    let stream = |(name, range): (String, std::ops::Range<u64>)| {
        let segments = vec![Segment::of_held(format!("stream {name}"), &held, range)];
        StoredStream::fetched(name.clone(), newest.remove(&name), segments, Timestamp::now())
    };
    Ok(Snapshot { directory: PathBuf::new(), streams: ranges.into_iter().map(stream).collect() })
}
