//! Writes an evidence bundle in one pass. It fails rather than write one whose proofs would not hold.

use std::{
    io::{self, Write},
    iter::Peekable,
    vec::IntoIter,
};

use decision_ledger::{
    Error, StoredStream, Trust,
    format::{
        Hash, Permits, VERSION,
        bundle::Record,
        line::{Content, Line},
        merkle::{Cover, Subtree, Tree},
    },
    permits,
};

use super::{
    outcome::{ExportError, Exported},
    selection::Selection,
};
use crate::{
    Reader,
    reader::{Place, Row, Unreadable},
};

/// The signed lines of one block.
#[derive(Default)]
struct Leaves {
    place: Place,
    leaves: Vec<Leaf>,
    unsigned: u64,
    unsearched: u64,
}

struct Leaf {
    seq: u64,
    hash: Hash,
    /// If it is chosen: its line, and whether that would verify.
    shown: Option<(Vec<u8>, bool)>,
}

pub(super) fn write(
    selection: &Selection<'_>,
    reader: &Reader<'_>,
    trust: &Trust,
    out: &mut impl Write,
) -> Result<Exported, ExportError> {
    let permits = permits(reader.snapshot, trust)?;
    let visit = |block: &mut Leaves, row: &Row<'_>| {
        let (line, is_chosen) =
            (Line::split(row.bytes).map_err(|_| Unreadable)?, selection.filter.select(row, |_| ())?.is_some());
        block.unsearched += u64::from(selection.filter.cannot_search(row));
        if line.seq >= row.stream.checkpoint_size() {
            block.unsigned += u64::from(is_chosen);
            return Ok(());
        }
        let is_sound = || match line.check_content() {
            Content::Intact => line.check_json().is_ok(),
            Content::Blank | Content::HalfBlank => permits.for_stream(&row.stream.name).allows_blank(line.seq),
            Content::MaybeHalfBlank | Content::Altered => false,
        };
        let shown = is_chosen.then(|| (selection.shown(&line).into(), is_sound()));
        block.place = row.place;
        block.leaves.push(Leaf { seq: line.seq, hash: line.leaf_hash(), shown });
        Ok(())
    };

    write_record(&Record::Bundle(VERSION), out)?;
    let (mut exported, mut section) = (Exported::default(), None::<Section<'_>>);
    exported.unsearched = reader.grounds.counted.unsearched;
    selection.scan(reader, visit, |Leaves { place, leaves, unsigned, unsearched }| {
        exported.unsigned += unsigned;
        exported.unsearched += unsearched;
        let Some(first) = leaves.first() else { return Ok(()) };
        let stream = reader.stream(place);
        if let Some(earlier) = section.take_if(|section| section.stream.name != stream.name) {
            earlier.finish(out)?;
        }
        let section = section.get_or_insert_with(|| Section::new(stream, first.seq, &permits));
        exported.entries += leaves.iter().filter(|leaf| leaf.shown.is_some()).count() as u64;
        leaves.into_iter().try_for_each(|leaf| section.push(leaf, out))
    })?;
    section.map_or(Ok(()), |section| section.finish(out))?;
    write_record(&Record::End(exported.entries), out)?;
    Ok(exported)
}

/// One stream's part of the bundle. A stream of which nothing is chosen has none.
struct Section<'a> {
    stream: &'a StoredStream,
    /// The entries since the last that was shown.
    omitted: Cover,
    /// What stands for the entries that are not here, from the next of them on.
    absent: Peekable<IntoIter<Subtree>>,
    /// What has been written, as a verifier will build it.
    written: Tree,
}

impl<'a> Section<'a> {
    fn new(stream: &'a StoredStream, first_present: u64, permits: &Permits) -> Self {
        let absent = match permits.for_stream(&stream.name).pruned_before(Some(first_present)) {
            Some((pruned, _)) if stream.omitted.is_empty() => Subtree::all_of(&pruned).collect(),
            _ => stream.omitted.clone(),
        };
        Self { stream, omitted: Cover::default(), absent: absent.into_iter().peekable(), written: Tree::default() }
    }

    fn push(&mut self, leaf: Leaf, out: &mut impl Write) -> Result<(), ExportError> {
        self.take_absent(leaf.seq);
        let Some((line, is_sound)) = leaf.shown else {
            self.omitted.push(Subtree::leaf(leaf.seq, leaf.hash));
            return Ok(());
        };
        for signed in self.stream.checkpoint.iter().flatten().filter(|_| self.written.size() == 0) {
            write_record(&Record::Checkpoint(signed.note().into()), out)?;
        }
        self.write_omitted(out)?;
        if !is_sound || leaf.seq != self.written.size() {
            return Err(self.broken());
        }
        self.written.push(leaf.hash);
        Ok(out.write_all(&line).and_then(|()| out.write_all(b"\n"))?)
    }

    fn take_absent(&mut self, before: u64) {
        while let Some(subtree) = self.absent.next_if(|subtree| subtree.start < before) {
            self.omitted.push(subtree);
        }
    }

    fn write_omitted(&mut self, out: &mut impl Write) -> Result<(), ExportError> {
        for Subtree { count, root, .. } in self.omitted.take() {
            self.written.push_subtree(count, root).ok_or_else(|| self.broken())?;
            write_record(&Record::Omitted { count, root }, out)?;
        }
        Ok(())
    }

    fn finish(mut self, out: &mut impl Write) -> Result<(), ExportError> {
        if self.written.size() == 0 {
            return Ok(());
        }
        self.take_absent(u64::MAX);
        self.write_omitted(out)?;
        let matches =
            self.stream.checkpoint.iter().flatten().any(|signed| signed.checkpoint.root == self.written.root());
        if matches { Ok(()) } else { Err(self.broken()) }
    }

    fn broken(&self) -> ExportError {
        let advice = "run `decision-ledger verify`, and give the same --key here";
        Error::Storage(format!("stream {} does not verify, so it proves nothing; {advice}", self.stream.name)).into()
    }
}

fn write_record(record: &Record, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, record)?;
    out.write_all(b"\n")
}
