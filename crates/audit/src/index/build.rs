//! Verifies a directory, and indexes each segment in the same pass.

use std::hash::{BuildHasher, RandomState};

use decision_ledger::{
    Block, Memory, Result, Segment, Snapshot, StoredStream, Trust, Verification,
    format::{Kind, verify::Passage},
    verify_with,
};
use decision_ledger_calls::EntrySummary;

use super::{
    catalogue::{EncodedParts, Head, Index, Part, Stretch, encoded},
    ids::{self, Term},
    settled::{Tie, set_aside, tie_of_loss},
};
use crate::{
    Progress, Reader, gaps,
    overview::{Facets, Summed},
    reader::Row,
};

impl Index {
    /// Verifies the whole ledger, of which it reads only the segments that are new or changed.
    pub fn verify(&mut self, snapshot: &Snapshot, trust: &Trust, progress: &dyn Progress) -> Result<Verification> {
        let unknown = snapshot.segments().filter(|(_, segment)| self.head(segment).is_none());
        progress.begin("verifying and indexing", unknown.map(|(_, segment)| segment.own_bytes()).sum());
        let builder = Builder { index: self, reader: Reader::new(snapshot, trust)? };
        let verification = verify_with(snapshot, trust, |_| true, &builder, |bytes| progress.advance(bytes));
        progress.end();
        self.settle();
        verification
    }
}

struct Builder<'a> {
    index: &'a Index,
    reader: Reader<'a>,
}

/// What one block gives.
#[derive(Default)]
struct Note {
    entries: Vec<EntrySummary>,
    terms: Vec<Term>,
    summed: Summed,
    is_damaged: bool,
}

impl Memory for Builder<'_> {
    type Note = Note;

    fn recall(&self, segment: &Segment) -> Option<&Passage> {
        Some(&self.index.head(segment)?.passage)
    }

    fn note(&self, block: &Block<'_>) -> Option<Note> {
        let (mut note, is_damaged) = self.reader.read_one_block(block, |note: &mut Note, row: &Row<'_>| {
            row.view(|view| {
                let entry = row.add_summary(view, &mut note.entries)?;
                Term::add_all_of(view, entry, &mut note.terms);
                note.summed.add(entry, row.stream, true, true);
                Ok(())
            })
        });
        note.terms.sort_unstable();
        note.terms.dedup();
        Some(Note { is_damaged, ..note })
    }

    fn remember(&self, _: &StoredStream, segment: &Segment, passage: Option<Passage>, notes: Vec<Note>) {
        let is_whole = !notes.is_empty() && !notes.iter().any(|note| note.is_damaged);
        let made = passage.filter(|_| is_whole).and_then(|passage| self.sum_up(segment, passage, notes).ok());
        self.index.replace(segment, made);
    }
}

impl Builder<'_> {
    fn sum_up(&self, segment: &Segment, passage: Passage, notes: Vec<Note>) -> Result<(Head, EncodedParts)> {
        let shards = ids::shards(&Vec::from_iter(notes.iter().map(|note| &note.terms[..])));
        let (mut blocks, mut totals, mut summed) = (Vec::new(), Stretch::EMPTY, Summed::default());
        let mut entries = Vec::with_capacity(notes.iter().map(|note| note.entries.len()).sum());
        for note in notes {
            let mut block = Stretch::EMPTY;
            note.entries.iter().for_each(|entry| block.add(Stretch::of(entry)));
            totals.add(block);
            blocks.push(block);
            summed.merge(note.summed);
            entries.extend_from_slice(&note.entries);
            self.reader.recycle(note.entries);
        }
        let (eventful, mut ties) = set_aside(segment, &entries)?;
        ties.extend(self.ties_of_losses(&eventful)?);
        let mut tie_bytes = Vec::new();
        ties.into_iter().for_each(|tie| tie.write(&mut tie_bytes));

        let reading = RandomState::new().hash_one(&segment.path).cast_signed();
        let (stamp, digest) = (segment.stamp, segment.verified_digest());
        let head = Head { stamp, digest, reading, passage, totals, shards: shards.len() as u32 };
        let (sessions, invocations) = summed.into_lists();
        let mut parts = vec![
            (Part::Blocks, encoded(&blocks)),
            (Part::Eventful, encoded(&eventful)),
            (Part::Ties, tie_bytes),
            (Part::Sessions, encoded(&sessions)),
            (Part::Facets, encoded(&Facets::of(&entries, &sessions))),
            (Part::Invocations, encoded(&invocations)),
        ];
        parts.extend((0..).map(Part::Ids).zip(shards));
        Ok((head, parts))
    }

    fn ties_of_losses(&self, entries: &[EntrySummary]) -> Result<Vec<Tie>> {
        let mut ties = Vec::new();
        for gap in entries.iter().filter(|entry| entry.kind == Kind::Gap) {
            let sessions = gaps::sessions_of(self.reader.entry(gap.place)?);
            ties.extend(sessions.map(|session| Tie { key: tie_of_loss(session.id), leads: true, blocks: None }));
        }
        Ok(ties)
    }
}
