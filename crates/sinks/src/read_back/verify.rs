//! Verifies a whole sink. A table's rows pass by in order, and none of them is written anywhere.

use std::collections::BTreeMap;

use decision_ledger::{
    Result, Snapshot, StoredStream, Trust, Verification, Verifier,
    format::{
        Timestamp,
        verify::{Cause, Examined, StreamReport},
    },
    verify,
};
use decision_ledger_services::Failure;

use super::{
    batches::examine_rows,
    excerpt::newest_checkpoints,
    fetched::{fetch_whole, whole_of},
    sorter::differ_by_erasure,
};
use crate::{
    Destination,
    database::Database,
    store::{StoredRow, Streams, contradiction},
};

pub struct Verified {
    pub verification: Verification,
    /// The bytes that BigQuery billed.
    pub billed: Option<u64>,
}

/// `trust_for` is given the sink's streams, and `progress` the bytes of each row.
pub fn verify_sink(
    destination: &Destination,
    trust_for: &dyn Fn(&Snapshot) -> Result<Trust>,
    progress: &dyn Fn(u64),
) -> Result<Verified> {
    let failed = |failure| destination.error(failure);
    let database = destination.open_database(None).map_err(failed)?;
    let Some(mut database) = database.filter(|database| database.as_table().is_some()) else {
        let snapshot = fetch_whole(destination)?;
        return Ok(Verified {
            verification: verify(&snapshot, &trust_for(&snapshot)?, |_| true, progress)?,
            billed: None,
        });
    };
    let mut upkeep = database.upkeep().map_err(failed)?;
    loop {
        let outline = outline(database.as_mut(), &upkeep).map_err(failed)?;
        let trust = trust_for(&outline)?;
        let verifier = Verifier::new(&outline, &trust)?;
        let verification = verify_rows(database.as_mut(), &verifier, progress).map_err(failed)?;
        if !verification.streams.iter().all(StreamReport::is_consistent) {
            // What looks like a fault may be the work of an erasure or a prune that began meanwhile.
            let upkeep_now = database.upkeep().map_err(failed)?;
            if upkeep_now != upkeep {
                upkeep = upkeep_now;
                continue;
            }
        }
        return Ok(Verified { verification, billed: database.as_table().and_then(|table| table.billed()) });
    }
}

/// The upkeep streams whole, and of every other stream its checkpoint.
fn outline(database: &mut dyn Database, upkeep: &[String]) -> Result<Snapshot, Failure> {
    let (mut snapshot, _) = whole_of(database, Streams::Named(upkeep))?;
    let mut others = newest_checkpoints(database, Streams::All)?;
    others.retain(|name, _| snapshot.stream(name).is_none());
    let bare = |(name, checkpoint)| StoredStream::fetched(name, Some(checkpoint), Vec::new(), Timestamp::now());
    snapshot.streams.extend(others.into_iter().map(bare));
    snapshot.streams.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(snapshot)
}

fn verify_rows(
    database: &mut dyn Database,
    verifier: &Verifier<'_>,
    progress: &dyn Fn(u64),
) -> Result<Verification, Failure> {
    let mut verifiers = verifier.of_each_stream();
    // How many rows each stream has that had no checkpoint.
    let mut unsigned = BTreeMap::<String, u64>::new();
    let mut last: Option<StoredRow> = None;
    let examine = |row: &StoredRow| (Examined::line(&row.stream, &row.line), contradiction(row));
    let take = |row: StoredRow, (examined, contradiction): (_, Option<String>)| {
        progress(row.line.len() as u64);
        let Some(verifier) = verifiers.get_mut(&row.stream) else {
            *unsigned.entry(row.stream).or_default() += 1;
            return Ok(());
        };
        // A row may have been delivered twice.
        let is_repeated = |last: &StoredRow| {
            last.seq == row.seq
                && last.stream == row.stream
                && (last.line == row.line || differ_by_erasure(&last.line, &row.line))
        };
        let faults = verifier.faults();
        if !last.as_ref().is_some_and(is_repeated) {
            verifier.push(examined, || format!("the row with seq {}", row.seq));
        }
        if let Some(detail) = contradiction.filter(|_| verifier.faults() == faults) {
            verifier.note_altered(row.seq, detail);
        }
        last = Some(row);
        Ok(())
    };
    if let Some(table) = database.as_table() {
        examine_rows(|each| table.rows_in_order(each), examine, take)?;
    }

    let mut reports: Vec<_> = verifiers.into_values().map(|verifier| verifier.finish()).collect();
    reports.retain(|report| report.entries + report.pruned + report.faults > 0);
    if !unsigned.is_empty() {
        // A stream that has a checkpoint by now began after the others' were read.
        let late = newest_checkpoints(database, Streams::All)?;
        for (stream, entries) in unsigned.into_iter().filter(|(stream, _)| !late.contains_key(stream)) {
            let mut report = StreamReport { stream, entries, ..StreamReport::default() };
            report.note(None, Cause::Missing, "the checkpoint is gone, so nothing vouches for these entries".into());
            reports.push(report);
        }
    }
    reports.sort_by(|one, other| one.stream.cmp(&other.stream));
    Ok(Verification { streams: reports })
}
