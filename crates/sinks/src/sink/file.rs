//! One `.jsonl` file of exact lines, which many processes may share. Checkpoints go to `<file>.checkpoints`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use decision_ledger::format::{
    Runs, SignedCheckpoint,
    line::{Line, MAX_LINE_BYTES},
};
use decision_ledger_services::Failure;

use super::{Memo, Sink, Written};
use crate::{
    at, create_private_directory,
    follow::Held,
    open_private,
    row::Row,
    store::{Each, Selection, Store, StoredRow, Streams},
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Lines {
    path: PathBuf,
    /// The stream that this connection wrote last, and where that write ended. Nothing of it lies beyond.
    last_write: Option<(String, u64)>,
}

impl Lines {
    pub(crate) fn new(path: &Path) -> Self {
        Self { path: path.into(), last_write: None }
    }

    pub(crate) fn checkpoints_path(&self) -> PathBuf {
        self.path.with_added_extension("checkpoints")
    }

    fn read(&self, mut each: impl FnMut(u64, &[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
        read_lines(&File::open(&self.path).map_err(at(&self.path))?, 0, &mut each)
    }
}

/// Opens the file for one append, so that it may be rotated in between.
fn hold(path: &Path) -> Result<Held, Failure> {
    let is_new = !path.exists();
    let directory = path.parent().filter(|_| is_new);
    directory.map(create_private_directory).transpose()?;
    let file = open_private(path)?;
    directory.map(|directory| File::open(directory)?.sync_all()).transpose()?;
    Ok(Held::wait_for(file))
}

/// Removes the part of a record that a killed writer left at the end, and returns where the next one goes.
/// `whole` is given the file's last bytes, and says how many of them are not such a part.
fn repair(file: &File, whole: impl Fn(&[u8]) -> usize) -> io::Result<u64> {
    let size = file.metadata()?.len();
    let start = size.saturating_sub(MAX_LINE_BYTES as u64 + 2);
    let mut tail = vec![0; (size - start) as usize];
    file.read_exact_at(&mut tail, start)?;
    let kept = &tail[..whole(&tail)];
    let end = start + kept.len() as u64;
    if end < size {
        file.set_len(end)?;
    }
    match kept.last() {
        Some(b'\n') | None => Ok(end),
        Some(_) => file.write_all_at(b"\n", end).map(|()| end + 1),
    }
}

/// Whatever does not begin like an entry is somebody else's, and a whole entry may merely lack its newline.
fn whole_lines(tail: &[u8]) -> usize {
    let start = memchr::memrchr(b'\n', tail).map_or(0, |newline| newline + 1);
    if is_torn(&tail[start..]) { start } else { tail.len() }
}

fn is_torn(rest: &[u8]) -> bool {
    let begins_like_entry = rest.iter().zip(br#"{"v":"#).all(|(a, b)| a == b);
    begins_like_entry && Line::split(rest.trim_ascii_end()).and_then(|line| line.check_json()).is_err()
}

/// Only a last note whose signature never came to its end is a part. An Ed25519 signature's base64 ends in `=`.
fn whole_notes(tail: &[u8]) -> usize {
    const ORIGIN: &[u8] = b"agent-decision-ledger/";
    let is_signed = |note: &[u8]| {
        let mut lines = note.split(|&byte| byte == b'\n');
        lines.any(|line| line.starts_with("\u{2014} ".as_bytes()) && line.trim_ascii_end().ends_with(b"="))
    };
    let line_starts = memchr::memrchr_iter(b'\n', tail).map(|newline| newline + 1).chain([0]);
    let note_starts = line_starts.filter(|&at| at < tail.len() && tail[at..].iter().zip(ORIGIN).all(|(a, b)| a == b));
    // The last of them may be the first letters of a root, so the earliest that no signature follows is taken.
    note_starts.take_while(|&at| !is_signed(&tail[at..])).last().unwrap_or(tail.len())
}

/// Calls `each` with the offset and bytes of every line that is not empty or torn. One that is too long is cut.
fn read_lines(file: &File, from: u64, each: &mut impl FnMut(u64, &[u8]) -> Result<(), Failure>) -> Result<(), Failure> {
    let (mut reader, mut bytes, mut offset) = (BufReader::with_capacity(256 << 10, file), Vec::new(), from);
    reader.seek(SeekFrom::Start(from))?;
    loop {
        bytes.clear();
        let limit = MAX_LINE_BYTES + 8;
        let mut length = (&mut reader).take(limit as u64).read_until(b'\n', &mut bytes)?;
        let is_ended = bytes.ends_with(b"\n");
        if length == limit && !is_ended {
            length += reader.skip_until(b'\n')?;
        } else if !is_ended && is_torn(&bytes) {
            return Ok(());
        }
        let mark = if offset == 0 && bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let line = bytes[mark..].trim_ascii_end();
        if !line.is_empty() {
            each(offset + mark as u64, line)?;
        }
        offset += length as u64;
    }
}

fn append(file: &File, end: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, end).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(end)))
}

impl Sink for Lines {
    /// The memo is an offset, before which lies every line of the stream that the cursor counts as delivered.
    fn write(&mut self, rows: &[Row], memo: &mut dyn Memo) -> Result<Written, Failure> {
        let (file, stream) = (hold(&self.path)?, rows[0].stream());
        let (end, mut present) = (repair(&file, whole_lines)?, Runs::default());
        match memo.get().as_u64().filter(|&offset| offset <= end) {
            None => memo.save(end.into())?,
            Some(offset) if self.last_write.take().is_some_and(|last| last == (stream.into(), offset)) => {}
            Some(offset) => read_lines(&file, offset, &mut |_, bytes| {
                Line::split(bytes)
                    .iter()
                    .filter(|line| line.stream == stream)
                    .for_each(|line| _ = present.insert(line.seq));
                Ok(())
            })?,
        }
        let text: String =
            rows.iter().filter(|row| !present.contains(row.seq)).flat_map(|r| [r.line(), "\n"]).collect();
        append(&file, end, text.as_bytes())?;
        memo.set((end + text.len() as u64).into());
        self.last_write = Some((stream.into(), end + text.len() as u64));
        Ok(Written::all(rows))
    }

    fn witness(&mut self, checkpoint: &SignedCheckpoint) -> Result<(), Failure> {
        let file = hold(&self.checkpoints_path())?;
        Ok(append(&file, repair(&file, whole_notes)?, format!("{}\n", checkpoint.note()).as_bytes())?)
    }

    fn probe(&mut self) -> Result<(), Failure> {
        match File::options().append(true).open(&self.path) {
            // The next write makes it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            opened => opened.map(drop).map_err(at(&self.path)),
        }
    }
}

impl Store for Lines {
    fn streams(&mut self, selection: &Selection, each: Each<'_, String>) -> Result<(), Failure> {
        self.read(|_, bytes| match Line::split(bytes) {
            Ok(line) if selection.may_include(&line) => each(line.stream.into()),
            _ => Ok(()),
        })
    }

    fn checkpoints(&mut self, streams: Streams<'_>, each: Each<'_, String>) -> Result<(), Failure> {
        let path = self.checkpoints_path();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            bytes => bytes.map_err(at(&path))?,
        };
        // The last note may be half written.
        let parse = |bytes| SignedCheckpoint::parse_all(&String::from_utf8_lossy(bytes));
        let notes = parse(&bytes).or_else(|_| parse(&bytes[..whole_notes(&bytes)]));
        let notes = notes.map_err(|error| Failure::permanent(format!("{} holds what is {error}", path.display())))?;
        notes
            .iter()
            .filter(|note| streams.include(&note.checkpoint.stream))
            .try_for_each(|note| each(note.note().into()))
    }

    /// A line that is no entry is filed with the one before it, so that verification meets it.
    fn rows(&mut self, streams: Streams<'_>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        let (mut stream, mut seq) = (String::new(), 0);
        self.read(|_, bytes| {
            if let Ok(line) = Line::split(bytes) {
                (stream, seq) = (line.stream.into(), line.seq);
            }
            let row = || StoredRow { stream: stream.clone(), seq, line: bytes.into(), columns: None };
            if streams.include(&stream) { each(row()) } else { Ok(()) }
        })
    }

    fn blank(&mut self, entries: &BTreeMap<String, Runs>) -> Result<(), Failure> {
        let file = hold(&self.path)?;
        read_lines(&file, 0, &mut |offset, bytes| match Line::split(bytes) {
            Ok(line) if entries.get(line.stream).is_some_and(|runs| runs.contains(line.seq)) => {
                let content = line.content_range();
                Ok(file.write_all_at(&vec![b' '; content.len()], offset + content.start as u64)?)
            }
            _ => Ok(()),
        })?;
        Ok(file.sync_data()?)
    }
}
