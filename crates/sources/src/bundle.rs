//! Reads the entries of an evidence bundle.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use decision_ledger::{
    Error, Held, Result, Segment, Snapshot, StoredStream, Verification,
    format::{PublicKey, SignedCheckpoint, Timestamp, bundle::Record, merkle::Subtree},
    read_bundle,
};

/// It goes by how the file begins, whatever its name.
pub(crate) fn is_bundle(path: &Path) -> bool {
    let mut start = Vec::new();
    let was_read = path.is_file() && File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).is_ok();
    was_read && start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).starts_with(br#"{"bundle":"#)
}

/// One stream's part of a bundle.
struct Section {
    checkpoint: SignedCheckpoint,
    lines: Range<u64>,
    omitted: Vec<Subtree>,
    /// The `seq` of whatever comes next.
    next: u64,
}

pub(crate) fn read(path: &Path, keys: &[PublicKey]) -> Result<(Snapshot, Verification)> {
    let (mut held, mut sections) = (Held::new_in(std::env::temp_dir()), Vec::<Section>::new());
    // Whatever is out of place is for the verification to report.
    let verification = read_bundle(path, keys, |line| {
        let line = line.trim_ascii();
        let record = (!line.starts_with(br#"{"v":"#)).then(|| serde_json::from_slice(line));
        match (sections.last_mut(), record) {
            (Some(section), None) => {
                let kept = held.append(line).and_then(|()| held.append(b"\n"));
                kept.map_err(|error| Error::Storage(format!("cannot use a temporary file: {error}")))?;
                section.lines.end = held.end();
                section.next = section.next.saturating_add(1);
            }
            (Some(section), Some(Ok(Record::Omitted { count, root }))) => {
                section.omitted.push(Subtree { start: section.next, count, root });
                section.next = section.next.saturating_add(count);
            }
            (_, Some(Ok(Record::Checkpoint(note)))) => {
                let begin =
                    |checkpoint| Section { checkpoint, lines: held.end()..held.end(), omitted: Vec::new(), next: 0 };
                sections.extend(SignedCheckpoint::parse(note.as_bytes()).map(begin));
            }
            _ => {}
        }
        Ok(())
    })?;

    let (held, made) = (Arc::new(held), made_at(path));
    let stream = |Section { checkpoint, lines, omitted, .. }| {
        let name = checkpoint.checkpoint.stream.clone();
        let segments = vec![Segment::of_held(format!("{}, stream {name}", path.display()), &held, lines)];
        (name.clone(), StoredStream { omitted, ..StoredStream::fetched(name, Some(checkpoint), segments, made) })
    };
    let by_name: BTreeMap<_, _> = sections.into_iter().map(stream).collect();
    Ok((Snapshot { directory: PathBuf::new(), streams: by_name.into_values().collect() }, verification))
}

fn made_at(path: &Path) -> Timestamp {
    let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
    Timestamp::from_micros(Timestamp::now().micros() - age.unwrap_or_default().as_micros() as i64)
}
