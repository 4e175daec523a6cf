//! Follows a table. It fetches the rows that are new, with the rest of their calls, and proves them against the stream's
//! newest checkpoint and the one that it remembers.

use std::{collections::BTreeMap, ops::ControlFlow};

use decision_ledger::{
    Block, Result, Snapshot,
    format::{Runs, Timestamp, line::Frame},
    parallel::lock,
    scan,
};
use decision_ledger_audit::Reader;
use decision_ledger_sinks::Extent;
use decision_ledger_sources::{Question, Reading, Source};

use crate::{
    faults::Reach,
    round::{Round, Unsettled},
    streams::{Followed, Streams},
};

/// It bounds the memory and the time of one round.
const ROWS_IN_A_ROUND: u64 = 5_000;
/// Rows that are gone may be shipped again, and are looked for so often. This is in microseconds.
const WAIT_FOR_MISSING_ROWS: i64 = 2_000_000;
/// Unsigned rows are judged again no sooner than this, in microseconds.
const SHORTEST_WAIT: i64 = 30_000_000;
/// A forged `seq` can open a hole that would never be read to its end.
const LARGEST_HOLE: u64 = 10_000_000;

type Rows = BTreeMap<String, Runs>;

/// Reads some of what is unread, and returns what is then known of the streams.
pub(crate) fn read(
    source: &Source,
    reading: Reading<'_>,
    round: &mut Round<'_>,
    mut streams: Streams,
    extents: &BTreeMap<String, Extent>,
) -> Result<Streams> {
    for name in extents.keys() {
        streams.entry(name.clone()).or_default();
    }
    for (name, followed) in &mut streams {
        note_extent(followed, extents.get(name).copied().unwrap_or_default());
    }
    let first_gone = lock(round.desk).first_gone();
    for (name, seq) in &first_gone {
        let has_hole = |followed: &&mut Followed| *seq < followed.extent.end;
        if let Some(followed) = streams.get_mut(name).filter(has_hole)
            && !followed.unread.contains(*seq)
            && followed.revisits.values().all(|rows| !rows.contains(*seq))
        {
            revisit(followed, Runs::of(*seq..seq + 1), Timestamp::now().micros() + WAIT_FOR_MISSING_ROWS);
        }
    }
    let chosen = choose_rows(&streams);
    if chosen.is_empty() {
        return Ok(streams);
    }

    let remembered: Vec<_> = chosen.keys().filter_map(|name| streams[name].checkpoint()).collect();
    let mut wanted = chosen.clone();
    for signed in &remembered {
        wanted.entry(signed.checkpoint.stream.clone()).or_default().insert(signed.checkpoint.size - 1);
    }
    // A stream with no row is judged by the remembered checkpoint alone: it was pruned, or it was deleted.
    wanted.retain(|name, _| streams[name].extent.end > 0);
    let against = |_: &Snapshot| Ok(remembered.clone());
    source.read(Question::FindingsIn(&wanted), &Reading { against: Some(&against), ..reading }, |reader| {
        let unsettled = round.judge(reader, Reach::Part)?;
        let present = rows_in(reader.snapshot)?;
        // With a fault that has yet to stand, the same rows are read again.
        if !unsettled.has_fault {
            note_read(&mut streams, &chosen, &present, reader);
        }
        note_revisits(&mut streams, unsettled, &present, reader, round.grace());
        // Only a whole verification can say that the stream is sound again.
        if first_gone.iter().any(|(name, seq)| present.get(name).is_some_and(|rows| rows.contains(*seq))) {
            lock(round.desk).update_progress(|progress| progress.refills = progress.audited_refills + 1)?;
        }
        Ok(streams)
    })?
}

/// Adds to the unread rows those that have come, those that were signed, and those whose revisit is due.
fn note_extent(followed: &mut Followed, now: Extent) {
    let before = std::mem::replace(&mut followed.extent, now);
    if now.end > before.end {
        followed.grew_at = Timestamp::now().micros();
    }
    followed.unread.add(Runs::of(before.end..now.end).ranges());
    followed.unread.add(Runs::of(before.signed..now.signed).ranges());
    if now.end < before.end || now.signed < before.signed {
        followed.unread.insert(now.end.min(now.signed).saturating_sub(1));
    }
    let due = followed.revisits.extract_if(..=Timestamp::now().micros(), |_, _| true);
    due.for_each(|(_, rows)| followed.unread.add(rows.ranges()));
}

/// The newest rows of the streams that are least behind come first, so that a backlog does not hold up what is new.
fn choose_rows(streams: &Streams) -> Rows {
    let mut behind: Vec<_> = streams.iter().filter(|(_, followed)| !followed.unread.is_empty()).collect();
    behind.sort_by_key(|(_, followed)| followed.unread.count());
    let mut chosen = Rows::new();
    let mut room = ROWS_IN_A_ROUND;
    for (name, followed) in behind {
        let rows = followed.unread.last(room);
        room -= rows.count();
        chosen.insert(name.clone(), rows);
        if room == 0 {
            break;
        }
    }
    chosen
}

fn rows_in(snapshot: &Snapshot) -> Result<Rows> {
    let mut rows = Rows::new();
    let seqs_in = |block: &Block<'_>| -> Vec<_> {
        block.lines().filter_map(|line| Frame::of(line.bytes)).map(|frame| (frame.seq, frame.seq)).collect()
    };
    scan(&snapshot.streams, seqs_in, |stream, _, seqs| {
        rows.entry(stream.name.clone()).or_default().add(seqs);
        ControlFlow::Continue(())
    })?;
    Ok(rows)
}

fn note_read(streams: &mut Streams, chosen: &Rows, present: &Rows, reader: &Reader<'_>) {
    for (name, rows) in chosen {
        let Some(followed) = streams.get_mut(name) else { continue };
        followed.unread.subtract(rows);
        let mut missing = rows.clone();
        present.get(name).into_iter().for_each(|present| missing.subtract(present));
        if missing.count() >= ROWS_IN_A_ROUND / 2 && followed.unread.count() > LARGEST_HOLE {
            followed.unread = followed.unread.within(0..followed.checkpoint().map_or(0, |it| it.checkpoint.size));
        }
        let verifies = reader.verification().stream(name).is_none_or(|report| report.is_consistent());
        if let Some(stream) = reader.snapshot.stream(name).filter(|_| verifies) {
            followed.remember(stream);
        }
        if !verifies && followed.extent.end > 0 {
            missing.add(followed.checkpoint().is_none().then_some((followed.extent.end - 1, u64::MAX)));
            revisit(
                followed,
                missing.within(0..followed.extent.end),
                Timestamp::now().micros() + WAIT_FOR_MISSING_ROWS,
            );
        }
        if verifies && followed.extent == Extent::default() {
            streams.remove(name);
        }
    }
}

/// Every row that was fetched has been judged, so only this round says whether it needs another look.
fn note_revisits(streams: &mut Streams, unsettled: Unsettled, present: &Rows, reader: &Reader<'_>, grace: i64) {
    for (name, present) in present {
        let Some((followed, stream)) = streams.get_mut(name).zip(reader.snapshot.stream(name)) else { continue };
        followed.revisits.values_mut().for_each(|rows| rows.subtract(present));
        followed.revisits.retain(|_, rows| !rows.is_empty());
        // An unsigned entry counts for less once its writer is taken to be gone.
        let mut unsigned = present.within(stream.checkpoint_size()..u64::MAX);
        unsigned.subtract(&followed.unread);
        revisit(followed, unsigned, Timestamp::now().micros().saturating_add(grace.max(SHORTEST_WAIT)));
    }
    for (entry, due) in unsettled.entries {
        revisit(streams.entry(entry.stream).or_default(), Runs::of(entry.seq..entry.seq.saturating_add(1)), due);
    }
}

fn revisit(followed: &mut Followed, rows: Runs, due: i64) {
    if !rows.is_empty() {
        followed.revisits.entry(due).or_default().add(rows.ranges());
    }
}
