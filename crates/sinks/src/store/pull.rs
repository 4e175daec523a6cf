//! Brings streams back from a sink into a directory. It repairs nothing: what is wrong there is for `verify` to find.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    path::Path,
};

use decision_ledger::{
    Block, Error, Result, StoredStream,
    format::{
        SignedCheckpoint,
        line::{Line, is_stream_name},
    },
    scan,
};
use decision_ledger_services::{Cell, Failure};
use serde::Serialize;

use super::{Selection, Store, StoredRow, Streams, read_checkpoints, sorter::Sorter};
use crate::{
    Destination, at, create_private_directory, open_private,
    row::{COLUMNS, Row},
};

/// Marks a stream that a pull made, and that another may therefore replace.
const PULLED: &str = "pulled";
/// Takes the rows that name no stream.
const UNNAMED: &str = "unreadable";
const SEGMENT_BYTES: usize = 64 << 20;
const MAX_PROBLEMS: usize = 100;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Pulled {
    pub streams: u64,
    pub entries: u64,
    /// Streams that were left as they are, because the directory has their originals.
    pub already_here: u64,
    /// What is wrong in the sink, and will not show in the directory. At most a hundred are listed.
    pub problems: Vec<String>,
}

impl Pulled {
    fn note(&mut self, problem: String) {
        self.problems.extend((self.problems.len() < MAX_PROBLEMS).then_some(problem));
    }
}

/// Pulls whole streams, because only those verify, and with them every erasure and prune.
///
/// A stream that an earlier pull made is brought up to date, and loses nothing. Any other is left alone.
pub fn pull(source: &Destination, selection: &Selection, directory: &Path) -> Result<Pulled> {
    let mut store = source.open().map_err(|failure| source.error(failure))?;
    pull_from(store.as_mut(), selection, directory).map_err(|failure| source.error(failure))
}

pub(super) fn pull_from(store: &mut dyn Store, selection: &Selection, directory: &Path) -> Result<Pulled, Failure> {
    let names = (*selection != Selection::default()).then(|| select(store, selection)).transpose()?;
    let streams = names.as_deref().map_or(Streams::All, Streams::Named);
    // Checkpoints are read first, so that they cover no row that arrives later.
    let mut newest = BTreeMap::<String, SignedCheckpoint>::new();
    read_checkpoints(store, streams, |signed| keep(&mut newest, signed, u64::MAX))?;

    create_private_directory(directory)?;
    let (mut sorter, mut pulled) = (Sorter::new_in(directory).map_err(at(directory))?, Pulled::default());
    store.rows(streams, &mut |mut row| {
        if let Some(column) = contradicting_column(&row) {
            pulled.note(format!(
                "stream {}, entry {}: the column `{column}` does not match the line",
                row.stream, row.seq
            ));
        }
        // One row must not pass for two lines.
        row.line.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = 0);
        let stream = if is_stream_name(&row.stream) { &row.stream } else { UNNAMED };
        sorter.add(stream, row.seq, &row.line, true).map_err(at(directory))
    })?;
    let late: Vec<_> = sorter.streams.keys().filter(|name| !newest.contains_key(*name)).cloned().collect();
    read_checkpoints(store, Streams::Named(&late), |signed| {
        let rows = sorter.streams.get(&signed.checkpoint.stream).map_or(0, Vec::len);
        keep(&mut newest, signed, rows as u64);
    })?;

    let signed = newest.iter().filter(|(_, signed)| signed.checkpoint.size > 0).map(|(name, _)| name);
    for name in sorter.streams.keys().chain(signed).cloned().collect::<BTreeSet<_>>() {
        let place = directory.join(&name);
        if place.exists() && !place.join(PULLED).exists() {
            pulled.already_here += 1;
        } else {
            replace_stream(&place, &name, &mut sorter, newest.remove(&name), &mut pulled).map_err(at(&place))?;
        }
    }
    Ok(pulled)
}

/// With no stream picked, there is nothing for a permit to cover either.
fn select(store: &mut dyn Store, selection: &Selection) -> Result<Vec<String>, Failure> {
    let mut names = BTreeSet::new();
    store.streams(selection, &mut |name| {
        names.extend(is_stream_name(&name).then_some(name));
        Ok(())
    })?;
    if !names.is_empty() {
        read_checkpoints(store, Streams::Upkeep, |signed| _ = names.insert(signed.checkpoint.stream))?;
    }
    Ok(names.into_iter().collect())
}

/// Keeps each stream's largest checkpoint, up to `limit`.
fn keep(newest: &mut BTreeMap<String, SignedCheckpoint>, signed: SignedCheckpoint, limit: u64) {
    let (stream, size) = (&signed.checkpoint.stream, signed.checkpoint.size);
    if size <= limit && newest.get(stream).is_none_or(|kept| kept.checkpoint.size < size) {
        newest.insert(stream.clone(), signed);
    }
}

/// Views and dashboards read the columns, and no signature covers those.
fn contradicting_column(row: &StoredRow) -> Option<&'static str> {
    let (columns, expected) = (row.columns.as_ref()?, Row::of(&Line::split(&row.line).ok()?, true).ok()?);
    let agrees = |stored: &Option<String>, cell: &Cell| match cell {
        Cell::Number(number) => stored.as_ref().and_then(|text| text.parse().ok()) == Some(*number),
        _ => stored.as_deref() == cell.text(),
    };
    columns.iter().zip(&expected.cells).position(|(stored, cell)| !agrees(stored, cell)).map(|at| COLUMNS[at].name)
}

fn replace_stream(
    place: &Path,
    name: &str,
    sorter: &mut Sorter,
    mut checkpoint: Option<SignedCheckpoint>,
    pulled: &mut Pulled,
) -> io::Result<()> {
    if let Some(earlier) = StoredStream::open(place)? {
        add_earlier(&earlier, sorter).map_err(io::Error::other)?;
        let is_newer =
            |own: &SignedCheckpoint| checkpoint.as_ref().is_none_or(|c| c.checkpoint.size <= own.checkpoint.size);
        checkpoint = earlier.checkpoint.and_then(Result::ok).filter(is_newer).or(checkpoint);
    }
    // Its own directory holds no segment, so no reader takes it for a stream.
    let scratch = tempfile::Builder::new().prefix(".pulling").tempdir_in(place.parent().unwrap_or(place))?;
    let draft = scratch.path().join("new");
    create_private_directory(&draft).map_err(io::Error::other)?;
    let create = |file: &str| open_private(&draft.join(file));
    let finish = |segment: BufWriter<File>| segment.into_inner()?.sync_data();
    let (mut segment, mut number, mut bytes, mut gone) = (BufWriter::new(create("000001.jsonl")?), 1, 0, 0);
    sorter.drain(name, |slots, lines| {
        gone += u64::from(!slots.iter().any(|slot| slot.is_from_sink));
        for line in lines {
            if bytes >= SEGMENT_BYTES {
                (number, bytes) = (number + 1, 0);
                finish(std::mem::replace(&mut segment, BufWriter::new(create(&format!("{number:06}.jsonl"))?)))?;
            }
            segment.write_all(line).and_then(|()| segment.write_all(b"\n"))?;
            (bytes, pulled.entries) = (bytes + line.len() + 1, pulled.entries + 1);
        }
        Ok(())
    })?;
    finish(segment)?;
    if let Some(checkpoint) = checkpoint {
        let mut file = create("checkpoint")?;
        file.write_all(checkpoint.note().as_bytes()).and_then(|()| file.sync_data())?;
    }
    create(PULLED)?;
    if gone > 0 {
        pulled.note(format!(
            "stream {name}: the sink no longer has {gone} of the entries pulled earlier; they were kept"
        ));
    }
    pulled.streams += 1;
    if place.exists() {
        fs::rename(place, scratch.path().join("old"))?;
    }
    fs::rename(draft, place)
}

fn add_earlier(stream: &StoredStream, sorter: &mut Sorter) -> Result<()> {
    let read = |block: &Block<'_>| -> Vec<_> {
        block.lines().map(|line| (Line::split(line.bytes).ok().map(|line| line.seq), line.bytes.to_vec())).collect()
    };
    let (mut seq, mut added) = (0, Ok(()));
    scan([stream], read, |_, _, lines| {
        added = lines.into_iter().try_for_each(|(own, line)| {
            seq = own.unwrap_or(seq);
            sorter.add(&stream.name, seq, &line, false)
        });
        if added.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    added.map_err(|error| Error::Storage(error.to_string()))
}
