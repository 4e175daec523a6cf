//! One pass over some streams, under permits that were read before.

use std::{
    collections::{BTreeMap, HashMap},
    ops::ControlFlow,
};

use super::{Block, Digest, Memory, Segment, StoredStream, Trust, Verification, scan_segments, signatures};
use crate::{
    Result,
    format::{
        Permits, SignedCheckpoint,
        merkle::Subtree,
        verify::{Examined, StreamVerifier, Vouched},
    },
    parallel,
};

/// What may be blank or gone.
pub(super) struct Permitted<'a> {
    /// In a stream that a trusted key signed, or that is missing.
    pub(super) trusted: &'a Permits,
    /// In any other stream.
    pub(super) consistent: &'a Permits,
}

/// A verifier for each stream, and for each other that a checkpoint kept elsewhere names.
pub(super) fn verifiers_for<'a>(
    streams: &[&StoredStream],
    trust: &Trust,
    permitted: &Permitted<'a>,
) -> BTreeMap<String, StreamVerifier<'a>> {
    let vouch = |signed: &SignedCheckpoint| Vouched::new(signed, &trust.keys);
    let mut witnessed = HashMap::<&str, Vec<Vouched>>::new();
    for (signed, vouched) in trust.against.iter().zip(parallel::map(&trust.against, vouch)) {
        witnessed.entry(&signed.checkpoint.stream).or_default().push(vouched);
    }
    let vouch_own = |signed: &SignedCheckpoint| signatures::vouch(signed, &trust.keys);
    let own = parallel::map(streams, |stream| {
        Some(stream.checkpoint.as_ref()?.as_ref().map(vouch_own).map_err(Clone::clone))
    });
    let mut verifiers = BTreeMap::new();
    for (StoredStream { name, .. }, own) in streams.iter().zip(own) {
        let trusted = own.iter().flatten().any(Vouched::is_trusted);
        let permit = if trusted { permitted.trusted } else { permitted.consistent }.for_stream(name);
        let witnessed = witnessed.remove(name.as_str()).unwrap_or_default();
        verifiers.insert(name.clone(), StreamVerifier::new(name, own, witnessed, permit));
    }
    for (name, witnessed) in witnessed {
        verifiers.insert(name.into(), StreamVerifier::new(name, None, witnessed, permitted.trusted.for_stream(name)));
    }
    verifiers
}

pub(super) fn verify_streams<M: Memory>(
    streams: &[&StoredStream],
    trust: &Trust,
    permitted: &Permitted<'_>,
    memory: &M,
    progress: &mut dyn FnMut(u64),
) -> Result<Verification> {
    let mut verifiers = verifiers_for(streams, trust, permitted);
    let mut walk = |stream: &'_ StoredStream| verifiers.remove(&stream.name).expect("each stream has a verifier");
    let mut walks: Vec<_> = streams.iter().map(|stream| Walk::new(stream, walk(stream), memory)).collect();

    let segments = streams.iter().flat_map(|stream| stream.segments.iter().map(move |segment| (*stream, segment)));
    let unknown = segments.filter(|(_, segment)| memory.recall(segment).is_none());
    let (mut current, mut failure) = (0, Ok(()));
    let read = |block: &Block<'_>| read_block(block, memory);
    scan_segments(unknown, read, |stream, segment, block| {
        current += walks[current..].iter().take_while(|walk| !std::ptr::eq(walk.stream, stream)).count();
        progress(block.span);
        failure = walks[current].go_to(Some(segment)).map(|()| walks[current].take(block));
        if failure.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    failure?;
    for walk in walks {
        verifiers.insert(walk.stream.name.clone(), walk.finish()?);
    }
    Ok(Verification { streams: verifiers.into_values().map(StreamVerifier::finish).collect() })
}

/// Takes one stream's segments in order, whether they are read or remembered.
struct Walk<'a, 'p, M: Memory> {
    stream: &'a StoredStream,
    verifier: StreamVerifier<'p>,
    memory: &'a M,
    /// The one that is being read comes first.
    segments: &'a [Segment],
    omitted: &'a [Subtree],
    /// Of the segment that is being read.
    notes: Vec<M::Note>,
    digest: Option<Digest>,
}

impl<'a, 'p, M: Memory> Walk<'a, 'p, M> {
    fn new(stream: &'a StoredStream, verifier: StreamVerifier<'p>, memory: &'a M) -> Self {
        let (segments, omitted) = (&stream.segments, &stream.omitted);
        Self { stream, verifier, memory, segments, omitted, notes: Vec::new(), digest: None }
    }

    /// Passes over the segments before this one, or all that are left.
    fn go_to(&mut self, wanted: Option<&Segment>) -> Result<()> {
        while let Some(segment) = self.segments.first().filter(|next| !wanted.is_some_and(|it| std::ptr::eq(it, *next)))
        {
            if self.memory.recall(segment).is_some_and(|passage| !self.verifier.skip(passage)) {
                let memory = self.memory;
                let read = |block: &Block<'_>| read_block(block, memory);
                scan_segments([(self.stream, segment)], read, |_, _, block| {
                    self.take(block);
                    ControlFlow::Continue(())
                })?;
            }
            self.segments = &self.segments[1..];
        }
        Ok(())
    }

    /// The block is of the first of the segments that are left.
    fn take(&mut self, block: ReadBlock<M::Note>) {
        let segment = &self.segments[0];
        let file = segment.path.file_name().unwrap_or_default().display();
        for (offset, found) in block.lines {
            let place = || format!("{file}, byte {offset}");
            match found {
                Found::Line(examined) => {
                    self.take_omitted(examined.as_ref().map_or(0, Examined::seq));
                    self.verifier.push(examined, place);
                }
                Found::Torn { is_last } => self.verifier.push_torn(is_last, place),
            }
        }
        self.notes.extend(block.note);
        self.digest = block.digest.map(|digest| self.digest.unwrap_or_default().followed_by(digest));
        if block.is_last {
            segment.note_verified(self.digest.take());
            self.memory.remember(self.stream, segment, self.verifier.end_passage(), std::mem::take(&mut self.notes));
        }
    }

    fn take_omitted(&mut self, before: u64) {
        while let Some((subtree, rest)) = self.omitted.split_first().filter(|(next, _)| next.start < before) {
            self.verifier.push_omitted(subtree);
            self.omitted = rest;
        }
    }

    fn finish(mut self) -> Result<StreamVerifier<'p>> {
        self.go_to(None)?;
        self.take_omitted(u64::MAX);
        Ok(self.verifier)
    }
}

struct ReadBlock<N> {
    span: u64,
    is_last: bool,
    /// The offset of each line, with what it holds.
    lines: Vec<(u64, Found)>,
    note: Option<N>,
    digest: Option<Digest>,
}

fn read_block<M: Memory>(block: &Block<'_>, memory: &M) -> ReadBlock<M::Note> {
    let digest = block.segment.needs_digest().then(|| Digest::of(block));
    ReadBlock { span: block.span, is_last: block.is_last(), lines: examine(block), note: memory.note(block), digest }
}

enum Found {
    Line(Result<Examined, String>),
    Torn { is_last: bool },
}

fn examine(block: &Block<'_>) -> Vec<(u64, Found)> {
    /// A block of nothing but newlines must not cost a hundred times its size.
    const MAX_UNREADABLE: usize = 128;
    let (mut lines, mut unreadable) = (Vec::with_capacity(block.span as usize / 512), 0);
    for line in block.lines() {
        let examined = Examined::line(&block.stream.name, line.bytes);
        unreadable += usize::from(examined.is_err());
        if unreadable > MAX_UNREADABLE {
            lines.push((line.offset, Found::Line(Err("this line and others after it cannot be read".into()))));
            break;
        }
        let has_hole = examined.is_err() && line.bytes.windows(2).any(|pair| pair == [0, 0]);
        lines.push((line.offset, if has_hole { Found::Torn { is_last: false } } else { Found::Line(examined) }));
    }
    // An erasure blanks a torn line.
    if let Some(torn) = block.torn().filter(|torn| torn.bytes.iter().any(|&byte| byte != b' ')) {
        lines.push((torn.offset, Found::Torn { is_last: block.stream.segments.last() == Some(block.segment) }));
    }
    lines
}
