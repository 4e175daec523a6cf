//! Reads segments in blocks of whole lines, on every core, in memory that does not depend on the ledger.

use std::{
    io,
    ops::{ControlFlow, Range},
};

use memchr::{memchr, memchr_iter, memmem::Finder, memrchr};

use super::{BLOCK_BYTES, Segment, StoredStream};
use crate::{
    Error, Result,
    error::cannot,
    format::{
        Entry,
        line::{Line, MAX_LINE_BYTES},
    },
    parallel,
};

/// Blocks are handed out in batches of about this size, so that threads seldom wait for each other.
const BATCH_BYTES: u64 = 2 << 20;
const CACHE_LINE: usize = 64;

/// The lines that begin in one stretch of a segment.
pub struct Block<'a> {
    pub stream: &'a StoredStream,
    pub segment: &'a Segment,
    /// How many bytes of the segment the block accounts for, for showing progress.
    pub span: u64,
    /// Its position among the segment's blocks.
    pub number: u32,
    offset: u64,
    /// The two parts below, together.
    bytes: &'a [u8],
    /// Whole lines, each with its newline.
    lines: &'a [u8],
    rest: &'a [u8],
}

/// A line as it lies in a segment, without its newline.
#[derive(Clone, Copy)]
pub struct RawLine<'a> {
    pub bytes: &'a [u8],
    /// From the start of the segment.
    pub offset: u64,
}

impl<'a> Block<'a> {
    /// Every terminated line. Of one that is too long, only enough to refuse it.
    pub fn lines(&self) -> impl Iterator<Item = RawLine<'a>> {
        let mut start = 0;
        let lines =
            memchr_iter(b'\n', self.lines).map(move |end| self.line(std::mem::replace(&mut start, end + 1), end));
        lines.chain(self.rest().filter(|rest| rest.bytes.len() > MAX_LINE_BYTES))
    }

    /// The terminated lines that hold `needle`. It is much faster than looking at each line.
    pub fn lines_with(&self, needle: &Finder<'_>) -> impl Iterator<Item = RawLine<'a>> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let hit = from + needle.find(self.lines.get(from..)?)?;
            let start = memrchr(b'\n', &self.lines[..hit]).map_or(0, |newline| newline + 1);
            from = hit + memchr(b'\n', &self.lines[hit..])? + 1;
            Some(self.line(start, from - 1))
        })
    }

    /// Whether its segment ends with it.
    pub fn is_last(&self) -> bool {
        u64::from(self.number) * BLOCK_BYTES + self.span == self.segment.own_bytes()
    }

    pub(super) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The `seq` of the first line and of the last, if both can be read.
    pub fn seqs(&self) -> Option<(u64, u64)> {
        let lines = self.lines.strip_suffix(b"\n")?;
        let first = &lines[..memchr(b'\n', lines).unwrap_or(lines.len())];
        let last = &lines[memrchr(b'\n', lines).map_or(0, |newline| newline + 1)..];
        Some((Line::split(first).ok()?.seq, Line::split(last).ok()?.seq))
    }

    /// The end of a segment that has no newline: a line that is being written, or whose writer died.
    pub fn torn(&self) -> Option<RawLine<'a>> {
        self.rest().filter(|rest| rest.bytes.len() <= MAX_LINE_BYTES)
    }

    /// Splits a line of this block. The error names its place.
    pub fn split(&self, line: RawLine<'a>) -> Result<Line<'a>> {
        Line::split(line.bytes).map_err(|error| self.unreadable(line, &error))
    }

    /// Parses a line of this block. The error names its place.
    pub fn entry(&self, line: RawLine<'a>) -> Result<Entry> {
        self.split(line)?.entry().map_err(|error| self.unreadable(line, &error))
    }

    fn unreadable(&self, line: RawLine<'_>, error: &dyn std::error::Error) -> Error {
        Error::Storage(format!("{}, byte {}: {error}", self.segment.path.display(), line.offset))
    }

    fn line(&self, start: usize, end: usize) -> RawLine<'a> {
        RawLine { bytes: &self.lines[start..end], offset: self.offset + start as u64 }
    }

    fn rest(&self) -> Option<RawLine<'a>> {
        (!self.rest.is_empty()).then_some(RawLine { bytes: self.rest, offset: self.offset + self.lines.len() as u64 })
    }
}

struct Stretch<'a> {
    stream: &'a StoredStream,
    segment: &'a Segment,
    start: u64,
    end: u64,
}

/// Calls `map` with each block, on every core, and `consume` with the results in the order of the ledger.
/// The scan ends early when `consume` breaks.
pub fn scan<'a, T: Send>(
    streams: impl IntoIterator<Item = &'a StoredStream>,
    map: impl Fn(&Block<'_>) -> T + Sync,
    consume: impl FnMut(&'a StoredStream, &'a Segment, T) -> ControlFlow<()>,
) -> Result<()> {
    scan_segments(streams.into_iter().flat_map(|s| s.segments.iter().map(move |segment| (s, segment))), map, consume)
}

/// [`scan`] of chosen segments, each with its stream.
pub fn scan_segments<'a, T: Send>(
    segments: impl IntoIterator<Item = (&'a StoredStream, &'a Segment)>,
    map: impl Fn(&Block<'_>) -> T + Sync,
    mut consume: impl FnMut(&'a StoredStream, &'a Segment, T) -> ControlFlow<()>,
) -> Result<()> {
    let (mut batches, mut room) = (Vec::<Vec<Stretch<'a>>>::new(), 0);
    for (stream, segment) in segments {
        for Range { start, end } in segment.stretches(BATCH_BYTES) {
            let stretch = Stretch { stream, segment, start, end };
            // Opening a file costs about as much as reading this much.
            let cost = (stretch.end - start).max(16 << 10);
            match batches.last_mut().filter(|_| cost <= room) {
                Some(batch) => (batch.push(stretch), room -= cost),
                None => (batches.push(vec![stretch]), room = BATCH_BYTES - cost),
            };
        }
    }
    let read_batch = |buffer: &mut Vec<u8>, batch: &Vec<Stretch<'a>>| -> Result<Vec<_>> {
        let mut results = Vec::new();
        for stretch @ Stretch { stream, segment, .. } in batch {
            let visit = |block: &Block<'_>| results.push((*stream, *segment, map(block)));
            stretch.read(buffer, visit).map_err(cannot("read", &segment.path))?;
        }
        Ok(results)
    };
    let ended = parallel::ordered_map(&batches, read_batch, |_, results| match results {
        Ok(results) => results.into_iter().try_for_each(|(s, segment, t)| consume(s, segment, t)).map_break(|()| None),
        Err(error) => ControlFlow::Break(Some(error)),
    });
    ended.break_value().flatten().map_or(Ok(()), Err)
}

impl Stretch<'_> {
    fn read(&self, buffer: &mut Vec<u8>, mut visit: impl FnMut(&Block<'_>)) -> io::Result<()> {
        let file = match self.segment.open() {
            // Pruned since the snapshot.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        if buffer.is_empty() {
            // Unlike `resize`, this touches no page that a short file does not need.
            *buffer = vec![0; BLOCK_BYTES as usize + MAX_LINE_BYTES + 2 + CACHE_LINE];
        }
        for start in (self.start..self.end).step_by(BLOCK_BYTES as usize) {
            let end = self.end.min(start + BLOCK_BYTES);
            // The byte before tells whether a line begins right at the start.
            let from = start.saturating_sub(1);
            let own = (end - from) as usize;
            // Some processors copy four times slower unless source and target lie alike within a cache line.
            let shift = (from as usize).wrapping_sub(buffer.as_ptr().addr()) % CACHE_LINE;
            let buffer = &mut buffer[shift..];
            let mut filled = 0;
            for overrun in [4096, MAX_LINE_BYTES as u64 + 1] {
                let wanted = (self.segment.bytes.min(end + overrun) - from) as usize;
                filled += file.read_up_to(&mut buffer[filled..wanted], from + filled as u64)?;
                if let Some(newline) = buffer[..filled].get(own - 1..).and_then(|tail| memchr(b'\n', tail)) {
                    filled = own + newline;
                    break;
                }
            }
            let bytes = &buffer[..filled];
            let first = if start == 0 { Some(0) } else { memchr(b'\n', bytes).map(|newline| newline + 1) };
            let first = first.unwrap_or(filled);
            let (offset, bytes) = (from + first as u64, &bytes[first..]);
            let (lines, rest) = bytes.split_at(memrchr(b'\n', bytes).map_or(0, |newline| newline + 1));
            let (stream, segment) = (self.stream, self.segment);
            let number = segment.block_at(start);
            visit(&Block { stream, segment, span: end - start, number, offset, bytes, lines, rest });
        }
        Ok(())
    }
}
