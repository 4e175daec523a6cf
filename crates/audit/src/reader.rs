//! Scans a ledger past its damaged lines, and fetches single entries again by their place.

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use decision_ledger::{
    Block, Error, OpenSegment, RawLine, Result, Segment, Snapshot, StoredStream, Trust, Verification,
    format::{
        Entry,
        line::{Content, Frame, Line, LineView},
    },
    parallel::lock,
    scan_segments,
    upkeep::Erased,
};
pub(crate) use decision_ledger_calls::Place;
use decision_ledger_calls::{EntrySummary, Location, StreamIndex, keys::Map};
use memchr::memmem::Finder;

use crate::{Damage, EntryId, Grounds, Integrity, Progress, Quiet, index::Index, needle};

/// Answers questions about one snapshot of a ledger.
pub struct Reader<'a> {
    pub snapshot: &'a Snapshot,
    /// Each with the position of its stream.
    segments: Vec<(u32, &'a Segment)>,
    /// The position of each segment, by its address.
    positions: Map<usize, u32>,
    /// Content that this covers is blanked as it is read, so no answer can show it.
    pub(crate) erased: Arc<Erased>,
    pub(crate) grounds: Grounds,
    pub(crate) index: Option<&'a Index>,
    /// For each segment, whether it is known to have an erased line.
    has_erased_lines: Vec<AtomicBool>,
    progress: &'a dyn Progress,
    damage: Mutex<Damage>,
    last_opened: Mutex<Option<(u32, OpenSegment)>>,
    spare_lists: Mutex<Vec<Vec<EntrySummary>>>,
}

/// A line that is framed as an entry.
pub(crate) struct Row<'a> {
    pub(crate) bytes: &'a [u8],
    frame: Frame<'a>,
    pub(crate) place: Place,
    location: Location,
    spare_lists: &'a Mutex<Vec<Vec<EntrySummary>>>,
    /// False only if there is a needle, and it cannot hold it.
    pub(crate) is_hit: bool,
    pub(crate) stream: &'a StoredStream,
}

/// What reading a block gave.
struct ReadBlock<T> {
    span: u64,
    found: T,
    damaged: Damage,
    /// The `seq` of its first line and of its last.
    seqs: Option<(u64, u64)>,
}

const MALFORMED: &str = "the line is malformed";
/// A line that was added with a low `seq` would otherwise pass for one that the checkpoint covers.
const OUT_OF_ORDER: &str = "a line's `seq` is no greater than that of the line before it";

/// A line cannot be read.
pub(crate) struct Unreadable;

impl<'a> Row<'a> {
    /// Lends `visit` the line's fields.
    #[inline]
    pub(crate) fn view<T>(&self, visit: impl FnOnce(&LineView<'a>) -> Result<T, Unreadable>) -> Result<T, Unreadable> {
        self.frame.with_view(visit).ok_or(Unreadable)?
    }

    pub(crate) fn summary(&self) -> Result<EntrySummary, Unreadable> {
        self.view(|view| self.summary_of(view))
    }

    #[inline(always)]
    pub(crate) fn summary_of(&self, view: &LineView<'_>) -> Result<EntrySummary, Unreadable> {
        EntrySummary::of(view, self.location).ok_or(Unreadable)
    }

    /// Adds its summary to those of its block, and lends it. A summary is large, so it is not moved about.
    #[inline(always)]
    pub(crate) fn add_summary<'s>(
        &self,
        view: &LineView<'_>,
        summaries: &'s mut Vec<EntrySummary>,
    ) -> Result<&'s EntrySummary, Unreadable> {
        if summaries.capacity() == 0 {
            *summaries = lock(self.spare_lists).pop().unwrap_or_default();
        }
        summaries.push(self.summary_of(view)?);
        summaries.last().ok_or(Unreadable)
    }

    /// Whether it lies within its stream's checkpoint.
    pub(crate) fn is_signed(&self) -> bool {
        self.location.is_signed
    }

    /// Whether its content is blank. It costs almost nothing.
    #[inline]
    pub(crate) fn is_erased(&self) -> bool {
        self.bytes.ends_with(b" }")
    }
}

impl<'a> Reader<'a> {
    /// `trust` says whose erasures to honour, beside those that a stream's own key signed.
    pub fn new(snapshot: &'a Snapshot, trust: &Trust) -> Result<Self> {
        Ok(Self::honouring(snapshot, Erased::read(snapshot, trust)?.into()))
    }

    /// A reader of fewer blocks of the same segments. Places mean the same in both.
    pub(crate) fn of_part<'b>(&'b self, part: &'b Snapshot) -> Reader<'b> {
        Reader::honouring(part, self.erased.clone()).with_progress(self.progress)
    }

    /// Lends `read` a reader of the part, or else this one.
    pub(crate) fn within<T>(&self, part: Option<&Snapshot>, read: impl FnOnce(&Reader<'_>) -> T) -> T {
        match part {
            Some(part) => read(&self.of_part(part)),
            None => read(self),
        }
    }

    fn honouring(snapshot: &'a Snapshot, erased: Arc<Erased>) -> Self {
        let segments = snapshot.streams.iter().zip(0..).flat_map(|(s, at)| s.segments.iter().map(move |one| (at, one)));
        let (damage, last_opened, spare_lists) = Default::default();
        let segments: Vec<_> = segments.collect();
        let has_erased_lines = segments.iter().map(|_| AtomicBool::new(false)).collect();
        let positions = segments.iter().map(|(_, segment)| address(segment)).zip(0..).collect();
        Self {
            snapshot,
            segments,
            positions,
            erased,
            grounds: Grounds::default(),
            index: None,
            has_erased_lines,
            progress: &Quiet,
            damage,
            last_opened,
            spare_lists,
        }
    }

    /// Without them, every answer says that it is not verified.
    pub fn with_grounds(self, grounds: Grounds) -> Self {
        Self { grounds, ..self }
    }

    /// The index must have verified this snapshot.
    pub fn with_index(self, index: &'a Index) -> Self {
        for (segment, has_erased_lines) in self.segments().zip(&self.has_erased_lines) {
            has_erased_lines.store(index.totals(segment).is_some_and(|totals| totals.erased > 0), Ordering::Relaxed);
        }
        Self { index: Some(index), ..self }
    }

    pub fn with_progress(self, progress: &'a dyn Progress) -> Self {
        Self { progress, ..self }
    }

    /// How far the answers so far can be relied on.
    pub fn integrity(&self) -> Integrity {
        self.integrity_of(None)
    }

    /// What the answers rest on.
    pub fn verification(&self) -> &Verification {
        &self.grounds.verification
    }

    /// `unsigned` is how many of an answer's entries lie beyond a checkpoint.
    pub(crate) fn integrity_of(&self, unsigned: Option<u64>) -> Integrity {
        self.grounds.integrity(unsigned, self.snapshot.was_rewritten())
    }

    /// Whether the line is not as it was signed.
    pub(crate) fn is_altered(&self, stream: &StoredStream, line: &Line<'_>) -> bool {
        let is_sound = self.grounds.verification.stream(&stream.name).is_none_or(|report| report.is_consistent());
        let has_other_content = || matches!(line.check_content(), Content::Altered | Content::MaybeHalfBlank);
        !is_sound && (self.grounds.blames(&stream.name, line.seq) || has_other_content())
    }

    /// What the answers so far had to leave out.
    pub fn damage(&self) -> Damage {
        lock(&self.damage).clone()
    }

    /// Takes back a block's list of summaries. Memory that is used again costs no page faults.
    pub(crate) fn recycle(&self, mut summaries: Vec<EntrySummary>) {
        summaries.clear();
        if summaries.capacity() > 0 {
            lock(&self.spare_lists).push(summaries);
        }
    }

    pub(crate) fn stream(&self, place: Place) -> &'a StoredStream {
        &self.snapshot.streams[self.segments[place.segment as usize].0 as usize]
    }

    fn location(&self, place: Place, seq: u64) -> Location {
        let stream = StreamIndex(self.segments[place.segment as usize].0);
        Location { place, stream, is_signed: seq < self.stream(place).checkpoint_size() }
    }

    /// Gives an entry that the index kept its place in this snapshot.
    pub(crate) fn relocate(&self, entry: &mut EntrySummary, segment: u32) {
        entry.place.segment = segment;
        entry.stream = StreamIndex(self.segments[segment as usize].0);
    }

    /// It is known once the segment has been scanned or indexed.
    pub(crate) fn has_erased_lines(&self, segment: u32) -> bool {
        self.has_erased_lines[segment as usize].load(Ordering::Relaxed)
    }

    pub(crate) fn segment(&self, index: u32) -> &'a Segment {
        self.segments[index as usize].1
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = &'a Segment> {
        self.segments.iter().map(|(_, segment)| *segment)
    }

    /// Calls `visit` with each entry of some segments, in the ledger's order.
    pub(crate) fn each_summary(
        &self,
        segments: impl Fn(u32) -> bool,
        mut visit: impl FnMut(&EntrySummary) -> Result<()>,
    ) -> Result<()> {
        self.scan_segments(segments, None, summarise, |entries| {
            entries.iter().try_for_each(&mut visit)?;
            self.recycle(entries);
            GO_ON
        })
    }

    /// The entries of some blocks of a segment, in order.
    pub(crate) fn summaries_in(&self, segment: u32, blocks: impl Iterator<Item = u32>) -> Result<Vec<EntrySummary>> {
        let mut part = self.segment(segment).clone();
        part.only_blocks = Some(Vec::from_iter(BTreeSet::from_iter(blocks)));
        let stream = self.stream(Place { segment, ..Place::default() });
        let mut entries = Vec::new();
        let read = |block: &Block<'_>| self.read_block(block, segment, None, summarise).found;
        scan_segments([(stream, &part)], read, |_, _, found| {
            entries.extend(found);
            ControlFlow::Continue(())
        })?;
        Ok(entries)
    }

    /// Calls `visit` with each line of a block of this snapshot. It also returns whether any line is damaged.
    pub(crate) fn read_one_block<T: Default>(
        &self,
        block: &Block<'_>,
        visit: impl Fn(&mut T, &Row<'_>) -> Result<(), Unreadable>,
    ) -> (T, bool) {
        let read = self.read_block(block, self.positions[&address(block.segment)], None, visit);
        (read.found, read.damaged.lines > 0)
    }

    /// Calls `visit` with every line, on every core, and `consume` with what each block gave, in the ledger's order.
    pub(crate) fn scan<T: Default + Send>(
        &self,
        needle: Option<&Finder<'_>>,
        visit: impl Fn(&mut T, &Row<'_>) -> Result<(), Unreadable> + Sync,
        consume: impl FnMut(T) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.scan_segments(|_| true, needle, visit, consume)
    }

    pub(crate) fn scan_segments<T: Default + Send>(
        &self,
        wanted: impl Fn(u32) -> bool,
        needle: Option<&Finder<'_>>,
        visit: impl Fn(&mut T, &Row<'_>) -> Result<(), Unreadable> + Sync,
        mut consume: impl FnMut(T) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let chosen = || self.segments.iter().zip(0..).filter(|(_, index)| wanted(*index));
        let segments = chosen().map(|(&(stream, segment), _)| (&self.snapshot.streams[stream as usize], segment));

        let (mut damage, mut failure) = (Damage::default(), None);
        let read = |block: &Block<'_>| self.read_block(block, self.positions[&address(block.segment)], needle, &visit);
        let mut last_line: Option<(&StoredStream, u64)> = None;
        self.progress.begin("reading", chosen().map(|((_, segment), _)| segment.scanned_bytes()).sum());
        let scanned = scan_segments(segments, read, |stream, segment, ReadBlock { span, found, damaged, seqs }| {
            self.progress.advance(span);
            damage.add(damaged);
            if let Some((first, last)) = seqs {
                if last_line.is_some_and(|(other, seq)| std::ptr::eq(other, stream) && first <= seq) {
                    damage.add(Damage::of_one_line(stream, format!("{}: {OUT_OF_ORDER}", segment.path.display())));
                }
                last_line = Some((stream, last));
            }
            consume(found).unwrap_or_else(|error| {
                failure = Some(error);
                ControlFlow::Break(())
            })
        });
        self.progress.end();
        scanned?;
        // Another pass meets the same lines again.
        let mut known = lock(&self.damage);
        if damage.lines > known.lines {
            *known = damage;
        }
        failure.map_or(Ok(()), Err)
    }

    fn read_block<T: Default>(
        &self,
        block: &Block<'_>,
        segment: u32,
        needle: Option<&Finder<'_>>,
        visit: impl Fn(&mut T, &Row<'_>) -> Result<(), Unreadable>,
    ) -> ReadBlock<T> {
        let (mut found, mut damage) = (T::default(), Damage::default());
        let start = Place { segment, ..Place::default() };
        let (stream, location) = (self.stream(start), self.location(start, 0));
        let signed_entries = stream.checkpoint_size();

        let mut hits = needle.map(|needle| block.lines_with(needle).peekable());
        // Another writer may spell any letter as an escape, which the needle would miss.
        let escape = Finder::new(needle::ESCAPE);
        let mut escapes = needle.map(|_| block.lines_with(&escape).peekable());
        let mut seqs: Option<(u64, u64)> = None;
        let mut note = |line: RawLine<'_>, why: &str| {
            damage.lines += 1;
            if damage.first.len() < Damage::LISTED {
                damage.streams.insert(stream.name.clone());
                let place = || format!("{}, byte {}: {why}", block.segment.path.display(), line.offset);
                damage.first.push(block.entry(line).map_or_else(|error| error.to_string(), |_| place()));
            }
        };
        let may_be_erased = self.erased.may_cover(block);
        for line @ RawLine { bytes, offset } in block.lines() {
            let blanked = if may_be_erased { self.erased.blanked(stream, bytes) } else { None };
            let bytes = blanked.as_deref().unwrap_or(bytes);
            let has_line = |hit: &RawLine<'_>| hit.offset == offset;
            let has_escape = escapes.as_mut().is_some_and(|escapes| escapes.next_if(has_line).is_some());
            let is_hit = hits.as_mut().is_none_or(|hits| hits.next_if(has_line).is_some()) || has_escape;
            let Some(frame @ Frame { seq, .. }) = Frame::of(bytes) else {
                note(line, MALFORMED);
                continue;
            };
            if seqs.is_some_and(|(_, last)| seq <= last) {
                note(line, OUT_OF_ORDER);
                continue;
            }
            seqs = Some((seqs.map_or(seq, |(first, _)| first), seq));
            let place = Place { segment, offset, length: bytes.len() as u32 };
            let row = Row {
                bytes,
                frame,
                place,
                location: Location { place, is_signed: seq < signed_entries, ..location },
                spare_lists: &self.spare_lists,
                is_hit,
                stream,
            };
            if row.is_erased() {
                self.has_erased_lines[segment as usize].store(true, Ordering::Relaxed);
            }
            if visit(&mut found, &row).is_err() {
                note(line, MALFORMED);
            }
        }
        // Only the last segment can end in a line that is being written. An erasure blanks a torn line.
        let is_last = stream.segments.last() == Some(block.segment);
        block
            .torn()
            .filter(|torn| !is_last && !torn.bytes.trim_ascii().is_empty())
            .into_iter()
            .for_each(|torn| note(torn, MALFORMED));
        ReadBlock { span: block.span, found, damaged: damage, seqs }
    }

    /// The line at a place that a scan gave.
    pub(crate) fn line(&self, place: Place) -> Result<Vec<u8>> {
        let segment = self.segment(place.segment);
        let cannot = |error| Error::Storage(format!("cannot read {}: {error}", segment.path.display()));
        let mut opened = lock(&self.last_opened);
        let file = match opened.take() {
            Some((segment, file)) if segment == place.segment => file,
            _ => segment.open().map_err(cannot)?,
        };
        let mut bytes = vec![0; place.length as usize];
        if file.read_up_to(&mut bytes, place.offset).map_err(cannot)? < bytes.len() {
            return Err(cannot(std::io::ErrorKind::UnexpectedEof.into()));
        }
        *opened = Some((place.segment, file));
        Ok(self.erased.blanked(self.stream(place), &bytes).unwrap_or(bytes))
    }

    /// `None`, and counted as damage, if the line does not parse.
    pub(crate) fn parse(&self, place: Place, bytes: &[u8]) -> Option<Entry> {
        let note = |error: &_| {
            let cause = format!("{}, byte {}: {error}", self.segment(place.segment).path.display(), place.offset);
            let mut damage = lock(&self.damage);
            if !damage.first.contains(&cause) {
                damage.add(Damage::of_one_line(self.stream(place), cause));
            }
        };
        Line::split(bytes).and_then(|line| line.entry()).inspect_err(note).ok()
    }

    /// `None` if the line cannot be read any more.
    pub(crate) fn id_of(&self, place: Place) -> Result<Option<EntryId>> {
        let seq = Frame::of(&self.line(place)?).map(|frame| frame.seq);
        Ok(seq.map(|seq| EntryId { stream: self.stream(place).name.clone(), seq }))
    }

    pub(crate) fn entry(&self, place: Place) -> Result<Option<Entry>> {
        Ok(self.parse(place, &self.line(place)?))
    }

    /// Lends `visit` the line at a place that a scan gave. `None` if it cannot be read any more.
    pub(crate) fn reread<T>(
        &self,
        place: Place,
        visit: impl FnOnce(&Row<'_>, &LineView<'_>) -> Result<T, Unreadable>,
    ) -> Result<Option<T>> {
        let bytes = self.line(place)?;
        let Some(frame) = Frame::of(&bytes) else { return Ok(None) };
        let row = Row {
            bytes: &bytes,
            frame,
            place,
            location: self.location(place, frame.seq),
            spare_lists: &self.spare_lists,
            is_hit: true,
            stream: self.stream(place),
        };
        Ok(row.view(|view| visit(&row, view)).ok())
    }
}

fn address(segment: &Segment) -> usize {
    std::ptr::from_ref(segment).addr()
}

#[inline]
fn summarise(entries: &mut Vec<EntrySummary>, row: &Row<'_>) -> Result<(), Unreadable> {
    row.view(|view| row.add_summary(view, entries).map(drop))
}

/// What `consume` returns to go on.
pub(crate) const GO_ON: Result<ControlFlow<()>> = Ok(ControlFlow::Continue(()));
