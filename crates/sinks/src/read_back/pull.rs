//! Brings streams back from a sink into a directory. It repairs nothing: what is wrong there is for `verify` to find.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    path::Path,
};

use decision_ledger::{
    Block, PULLED, Result, Snapshot, StoredStream, Trust,
    format::{
        ErasureReason, Runs, SignedCheckpoint,
        line::{Line, is_stream_name},
    },
    partial::{self, PartialPull},
    scan,
    upkeep::Erased,
};
use decision_ledger_services::Failure;

use super::{
    fetched::add_late_checkpoints,
    increments::Increments,
    mark::Mark,
    merge::{Origin, replace_stream},
    pulled::Pulled,
    sorter::Sorter,
};
use crate::{
    Destination, at,
    condition::Condition,
    create_private_directory, local,
    store::{Selection, Store, StoredRow, Streams, contradiction, keep_largest, read_checkpoints, upkeep_streams},
};

/// Pulls whole streams, because only those verify, and with them every erasure, prune and hold.
///
/// A stream that an earlier pull made is brought up to date, and loses only content that a signed erasure covers. Any
/// other is left alone.
pub fn pull(source: &Destination, selection: &Selection, directory: &Path) -> Result<Pulled> {
    pull_trusting(source, selection, directory, &Trust::local())
}

/// [`pull`], which honours the erasures and prunes of these keys, beside those that a stream's own key signed.
pub fn pull_trusting(source: &Destination, selection: &Selection, directory: &Path, trust: &Trust) -> Result<Pulled> {
    let pull = || {
        let mut store = source.open()?;
        let names = chosen(store.as_mut(), selection)?;
        let streams = names.as_deref().map_or(Streams::All, Streams::Named);
        let increments = Increments::find(store.as_ref(), source.id(), streams, directory)?;
        let mark = || {
            let (Selection { session, since, until, .. }, follows_whole) =
                (selection.clone(), increments.has_pulled_before);
            partial::mark(directory, PartialPull { sink: source.id(), session, since, until, follows_whole })
                .map_err(local)
        };
        create_private_directory(directory)?;
        // A pull that fails early leaves a directory as it was, and an empty one must not pass for all that there is.
        if Snapshot::open(directory).map_err(local)?.streams.is_empty() {
            mark()?;
        }
        let mark_if_any =
            |names: &[String]| if names.iter().all(|name| has_original(directory, name)) { Ok(()) } else { mark() };
        let pulled = pull_from(store.as_mut(), streams, directory, Some(trust), &increments, &mark_if_any)?;
        if names.is_none() {
            partial::unmark(directory, &source.id()).map_err(local)?;
        }
        Ok::<_, Failure>(Pulled { billed: store.as_table().and_then(|table| table.billed()), ..pulled })
    };
    pull().map_err(|failure| source.error(failure))
}

/// Without `trust`, the directory gets just what the sink has, also content that should have been erased.
/// `before_writing` is given the names of the writers' streams, once they are fetched.
pub(super) fn pull_from(
    store: &mut dyn Store,
    streams: Streams<'_>,
    directory: &Path,
    trust: Option<&Trust>,
    increments: &Increments,
    before_writing: &dyn Fn(&[String]) -> Result<(), Failure>,
) -> Result<Pulled, Failure> {
    // Checkpoints are read first, so that they cover no row that arrives later.
    let mut newest = BTreeMap::<String, SignedCheckpoint>::new();
    read_checkpoints(store, streams, |signed| keep_largest(&mut newest, signed, u64::MAX))?;

    create_private_directory(directory)?;
    let (mut sorter, mut pulled) = (Sorter::new_in(directory), Pulled::default());
    let mut with_content = BTreeMap::<String, Runs>::new();
    let mut upkeep_is_needed = BTreeMap::<String, bool>::new();
    let pruned_here = own_prunes(directory, trust).map_err(local)?;
    let mut take = |row: StoredRow| {
        pulled.fetched += 1;
        if row.seq < pruned_here.permit(&row.stream).pruned() {
            return Ok(());
        }
        if Line::split(&row.line).is_ok_and(|line| !line.is_erased()) {
            with_content.entry(row.stream.clone()).or_default().insert(row.seq);
        }
        if Streams::Upkeep.include(&row.stream) {
            *upkeep_is_needed.entry(row.stream.clone()).or_default() |= !is_for_the_sink_alone(&row, directory);
        }
        if let Some(detail) = contradiction(&row) {
            pulled.note(format!("stream {}, entry {}: {detail}", row.stream, row.seq));
        }
        sorter.add_row(row).map_err(at(directory))
    };
    match increments.starts(newest.keys()) {
        Some(starts) => store.rows_from(&starts, &mut take)?,
        None => store.rows(streams, &mut take)?,
    }
    add_late_checkpoints(store, &sorter, &mut newest)?;

    let signed = newest.iter().filter(|(name, signed)| signed.checkpoint.size > pruned_here.permit(name).pruned());
    let signed = signed.map(|(name, _)| name);
    let names: BTreeSet<_> = sorter.streams.keys().chain(signed).chain(increments.unchanged.keys()).cloned().collect();
    let (mut upkeep, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| Streams::Upkeep.include(name));
    upkeep.retain(|name| upkeep_is_needed.get(name) != Some(&false));
    pulled.picked_nothing = others.is_empty() && (upkeep.is_empty() || matches!(streams, Streams::Named(_)));
    before_writing(&others)?;
    let mut merge = |names: &[String], erased: &Erased, pulled: &mut Pulled| {
        for name in names {
            let place = directory.join(name);
            let checkpoint = newest.remove(name);
            let has_nothing_new = || !sorter.streams.contains_key(name) && has_checkpoint(&place, checkpoint.as_ref());
            if has_original(directory, name) {
                pulled.already_here += 1;
            } else if let Some(rows) = increments.unchanged.get(name).filter(|_| has_nothing_new()) {
                pulled.streams += 1;
                pulled.entries += rows.rows;
                increments.note(name, &place, rows);
            } else {
                let (sink, first_fetched) = (trust.map(|_| increments.sink.as_str()), increments.start_of(name));
                let origin = Origin { sink, permit: erased.permit(name), first_fetched };
                let lines = replace_stream(&place, &mut sorter, checkpoint, origin, pulled).map_err(at(&place))?;
                if let Some(lines) = lines.filter(|_| pulled.problems.is_empty()) {
                    increments.note(name, &place, &lines);
                }
            }
        }
        Ok::<(), Failure>(())
    };
    merge(&upkeep, &Erased::default(), &mut pulled)?;
    let Some(trust) = trust else { return merge(&others, &Erased::default(), &mut pulled).map(|()| pulled) };

    // The permits are judged against the streams as they were pulled earlier, which the sink cannot have changed.
    let earlier = Snapshot::open(directory).map_err(local)?;
    let erased = Erased::read(&earlier, trust).map_err(local)?;
    merge(&others, &erased, &mut pulled)?;
    // A log drops its entries when their time has come, and nobody signs for that.
    if !store.is_immutable() {
        let unseen = |stream: &&StoredStream| {
            !stream.is_upkeep() && streams.include(&stream.name) && others.binary_search(&stream.name).is_err()
        };
        for stream in earlier.streams.iter().filter(unseen) {
            if Mark::read(&stream.directory).end_of(&increments.sink) > Some(erased.permit(&stream.name).pruned()) {
                pulled.note(format!("stream {}: the sink no longer has any of it; it was kept", stream.name));
            }
        }
    }
    let now = Snapshot::open(directory).map_err(local)?;
    let streams = now.streams.iter().filter(|stream| stream.is_pulled);
    let (old, new): (Vec<_>, Vec<_>) = streams.partition(|stream| earlier.stream(&stream.name).is_some());
    pulled.erased += erased.finish(&now, old).map_err(local)?;
    let erased = Erased::read(&now, trust).map_err(local)?;
    pulled.erased += erased.finish(&now, new).map_err(local)?;
    if let Some(table) = store.as_table() {
        let unwanted = increments.unchanged.keys().map(|name| (name, erased.permit(name).unwanted()));
        for unwanted in Condition::entries(unwanted) {
            table.whole_rows(&unwanted.unless(Condition::Erased), &mut |row| {
                with_content.entry(row.stream).or_default().insert(row.seq);
                Ok(())
            })?;
        }
    }
    pulled.unerased_in_sink = count_erased_here(&now, &erased, &with_content).map_err(local)?;
    Ok(pulled)
}

/// What was pruned in the directory itself, and so is not to come back.
fn own_prunes(directory: &Path, trust: Option<&Trust>) -> Result<Erased> {
    let Some(trust) = trust else { return Ok(Erased::default()) };
    let mut own = Snapshot::open(directory)?;
    own.streams.retain(|stream| !(stream.is_upkeep() && stream.is_pulled));
    Erased::read(&own, trust)
}

fn has_original(directory: &Path, stream: &str) -> bool {
    let place = directory.join(stream);
    place.exists() && !place.join(PULLED).exists()
}

fn has_checkpoint(stream: &Path, checkpoint: Option<&SignedCheckpoint>) -> bool {
    let stored = StoredStream::open(stream).ok().flatten().and_then(|stream| stream.checkpoint?.ok());
    stored.as_ref().map(SignedCheckpoint::note) == checkpoint.map(SignedCheckpoint::note)
}

/// Whether a row says what the sink was not given, or has pruned, of a stream whose original is in the directory.
fn is_for_the_sink_alone(row: &StoredRow, directory: &Path) -> bool {
    let Ok(entry) = Line::split(&row.line).and_then(|line| line.head_entry()) else { return false };
    let erased = entry.erasure.filter(|erasure| erasure.reason != ErasureReason::Request).map(|erasure| erasure.stream);
    let stream = erased.or(entry.prune.map(|prune| prune.stream)).filter(|name| is_stream_name(name));
    stream.is_some_and(|name| has_original(directory, &name))
}

/// How many of these entries a signed erasure covers, and no hold has kept here.
fn count_erased_here(snapshot: &Snapshot, erased: &Erased, entries: &BTreeMap<String, Runs>) -> Result<u64> {
    let is_covered = |stream: &str, seq: u64| {
        entries.get(stream).is_some_and(|runs| runs.contains(seq)) && erased.permit(stream).is_unwanted(seq)
    };
    let count_block = |block: &Block<'_>| {
        let lines = block.lines().filter_map(|line| block.split(line).ok());
        lines.filter(|line| line.is_erased() && is_covered(&block.stream.name, line.seq)).count() as u64
    };
    let mut count = 0;
    let streams = snapshot.streams.iter().filter(|stream| !erased.permit(&stream.name).erased().is_empty());
    scan(streams, count_block, |_, _, more| {
        count += more;
        ControlFlow::Continue(())
    })?;
    Ok(count)
}

/// The streams that a selection picks, and every upkeep stream. `None` stands for all.
pub(super) fn chosen(store: &mut dyn Store, selection: &Selection) -> Result<Option<Vec<String>>, Failure> {
    if *selection == Selection::default() {
        return Ok(None);
    }
    let mut names = BTreeSet::new();
    store.streams(selection, &mut |name| {
        names.extend(is_stream_name(&name).then_some(name));
        Ok(())
    })?;
    names.extend(upkeep_streams(store)?);
    Ok(Some(names.into_iter().collect()))
}
