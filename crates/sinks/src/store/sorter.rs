//! Puts lines into the order of their streams. The lines wait in a file, and memory holds 24 bytes for each.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use decision_ledger::format::line::{Content, Line};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub(super) seq: u64,
    /// What an earlier pull brought sorts first.
    pub(super) is_from_sink: bool,
    offset: u64,
    length: u32,
}

pub(super) struct Sorter {
    file: BufWriter<File>,
    bytes: u64,
    pub(super) streams: BTreeMap<String, Vec<Slot>>,
}

impl Sorter {
    pub(super) fn new_in(directory: &Path) -> io::Result<Self> {
        let file = BufWriter::with_capacity(1 << 20, tempfile::tempfile_in(directory)?);
        Ok(Self { file, bytes: 0, streams: BTreeMap::new() })
    }

    pub(super) fn add(&mut self, stream: &str, seq: u64, line: &[u8], is_from_sink: bool) -> io::Result<()> {
        let slot = Slot { seq, is_from_sink, offset: self.bytes, length: line.len() as u32 };
        match self.streams.get_mut(stream) {
            Some(slots) => slots.push(slot),
            None => _ = self.streams.insert(stream.into(), vec![slot]),
        }
        self.bytes += line.len() as u64;
        self.file.write_all(line)
    }

    /// Calls `each` with the slots of each `seq` of the stream, in order, and with their lines, each version once.
    /// Versions that disagree are all kept, so that verification meets them.
    pub(super) fn drain(
        &mut self,
        stream: &str,
        mut each: impl FnMut(&[Slot], &[Vec<u8>]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.file.flush()?;
        let mut slots = self.streams.remove(stream).unwrap_or_default();
        slots.sort_unstable();
        for same in slots.chunk_by(|a, b| a.seq == b.seq) {
            let mut versions = Vec::<Vec<u8>>::new();
            for slot in same {
                let mut line = vec![0; slot.length as usize];
                self.file.get_ref().read_exact_at(&mut line, slot.offset)?;
                // A few show a conflict as well as many would.
                match versions.iter().take(16).position(|kept| *kept == line || differ_by_erasure(kept, &line)) {
                    // Content that the sink still has is shown, unless it was erased from the earlier copy.
                    Some(at) if same[0].is_from_sink && !is_blank(&line) => versions[at] = line,
                    Some(_) => {}
                    None => versions.push(line),
                }
            }
            each(same, &versions)?;
        }
        Ok(())
    }
}

fn is_blank(line: &[u8]) -> bool {
    Line::split(line).is_ok_and(|line| line.check_content() == Content::Blank)
}

fn differ_by_erasure(a: &[u8], b: &[u8]) -> bool {
    let head = |line| Line::split(line).ok().filter(|line| line.check_content() != Content::Altered).map(|l| l.head());
    head(a).is_some() && head(a) == head(b)
}
