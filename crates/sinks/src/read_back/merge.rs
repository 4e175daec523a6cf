//! Writes one pulled stream, joined with what an earlier pull brought of it.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    path::Path,
};

use decision_ledger::{
    Block, Owner, PULLED, StoredStream,
    format::{Permit, SignedCheckpoint, line::Line},
    scan,
};

use super::{mark::Mark, pulled::Pulled, sorter::Sorter};
use crate::{
    store::{Fingerprint, Streams},
    temporary::Scratch,
};

const SEGMENT_BYTES: usize = 64 << 20;

/// Where a stream's rows come from.
pub(super) struct Origin<'a> {
    /// Tells sinks apart. `None` for a temporary copy, which stands for the sink itself and so gets no mark.
    pub(super) sink: Option<&'a str>,
    /// What signed entries say may be blank or gone in the sink's copy of the stream.
    pub(super) permit: &'a Permit,
    /// The entries before it were not fetched again, because the sink has them as it had.
    pub(super) first_fetched: u64,
}

/// If the stream now has all that the sink has, and the sink has lost none of it, it returns how many entries the
/// stream has, and the last `seq`.
pub(super) fn replace_stream(
    place: &Path,
    sorter: &mut Sorter,
    mut checkpoint: Option<SignedCheckpoint>,
    Origin { sink, permit, first_fetched }: Origin<'_>,
    pulled: &mut Pulled,
) -> io::Result<Option<Fingerprint>> {
    let name = &*place.file_name().unwrap_or_default().to_string_lossy();
    let first_in_sink = sorter.first_seq(name);
    if let Some(earlier) = StoredStream::open(place)? {
        let (count, end) = add_earlier(&earlier, sorter)?;
        // With a hole between the two parts, the earlier one would no longer verify.
        if end < permit.pruned() && first_in_sink.is_none_or(|first| first > end) {
            pulled.pruned_since += count;
            pulled.streams += 1;
            pulled.entries += count;
            pulled.cannot_continue.extend(first_in_sink.map(|_| name.into()));
            return Ok(None);
        }
        let is_newer =
            |own: &SignedCheckpoint| checkpoint.as_ref().is_none_or(|c| c.checkpoint.size <= own.checkpoint.size);
        checkpoint = earlier.checkpoint.and_then(Result::ok).filter(is_newer).or(checkpoint);
    }
    // Its own directory holds no segment, so no reader takes it for a stream.
    let scratch = Scratch::new_in(place.parent().unwrap_or(place), ".pulling")?;
    let (draft, owner) = (scratch.path().join("new"), Owner::beside(place));
    owner.create_directory(&draft)?;
    let create = |file: &str| owner.open_private(&draft.join(file));
    let finish = |segment: BufWriter<File>| segment.into_inner()?.sync_data();
    let (mut segment, mut number, mut bytes) = (BufWriter::new(create("000001.jsonl")?), 1, 0);
    let (mut gone, mut blanked) = (0, 0);
    let (mut lines, mut mark) = (Fingerprint::default(), Mark::read(place));
    // Another sink may have given entries that this one is yet to get.
    let once_given = first_fetched..sink.and_then(|sink| mark.end_of(sink)).unwrap_or(u64::MAX);
    let mut end_in_sink = 0;
    sorter.drain(name, permit, |entry| {
        if entry.versions.len() > 1 {
            pulled.note(format!("stream {name}, entry {}: it has several versions; all were kept", entry.seq));
        }
        if entry.is_in_sink {
            end_in_sink = entry.seq.saturating_add(1);
        }
        lines.rows += 1;
        lines.last = entry.seq;
        match (entry.is_in_sink, entry.seq < permit.pruned()) {
            (false, true) => pulled.pruned_since += 1,
            (false, false) => gone += u64::from(once_given.contains(&entry.seq)),
            (true, _) => blanked += u64::from(entry.was_blanked_in_sink && !permit.allows_blank(entry.seq)),
        }
        for line in &entry.versions {
            if bytes >= SEGMENT_BYTES {
                number += 1;
                bytes = 0;
                finish(std::mem::replace(&mut segment, BufWriter::new(create(&format!("{number:06}.jsonl"))?)))?;
            }
            segment.write_all(line).and_then(|()| segment.write_all(b"\n"))?;
            bytes += line.len() + 1;
            pulled.entries += 1;
        }
        Ok(())
    })?;
    finish(segment)?;
    if let Some(checkpoint) = checkpoint {
        let mut file = create("checkpoint")?;
        file.write_all(checkpoint.note().as_bytes()).and_then(|()| file.sync_data())?;
    }
    if let Some(sink) = sink {
        mark.last = None;
        mark.note_end(sink, end_in_sink);
        mark.write(create(PULLED)?)?;
    }
    if gone > 0 {
        pulled.note(format!(
            "stream {name}: the sink no longer has {gone} of the entries pulled earlier; they were kept"
        ));
    }
    // An upkeep stream is merged before any permit is read.
    if blanked > 0 && !Streams::Upkeep.include(name) {
        pulled.note(format!(
            "stream {name}: the content of {blanked} of the entries pulled earlier is blank in the sink, and no trusted \
             erasure covers it; it was kept. If one of your keys signed that erasure, give it with --key"
        ));
    }
    pulled.streams += 1;
    scratch.undisturbed(|| {
        if place.exists() {
            fs::rename(place, scratch.path().join("old"))?;
        }
        fs::rename(draft, place)
    })?;
    Ok((gone == 0 && blanked == 0).then_some(lines))
}

/// Returns how many lines the stream has, and one past their highest `seq`.
fn add_earlier(stream: &StoredStream, sorter: &mut Sorter) -> io::Result<(u64, u64)> {
    let read = |block: &Block<'_>| -> Vec<_> {
        block.lines().map(|line| (Line::split(line.bytes).ok().map(|line| line.seq), line.bytes.to_vec())).collect()
    };
    let (mut seq, mut count, mut end, mut added) = (0, 0, 0, Ok(()));
    let scanned = scan([stream], read, |_, _, lines| {
        added = lines.into_iter().try_for_each(|(own, line)| {
            seq = own.unwrap_or(seq);
            count += 1;
            end = seq.saturating_add(1).max(end);
            sorter.add(&stream.name, seq, &line, false)
        });
        if added.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    scanned.map_err(io::Error::other).and(added).map(|()| (count, end))
}
