//! Follows one stream's lines, and holds them against its checkpoints and permits.

use std::ops::Range;

use super::{
    examined::Examined,
    passage::{Mark, Passage, Terms},
    report::{Cause, StreamReport},
};
use crate::{
    Checkpoint, CheckpointError, Hash, Permit, PublicKey, SignedCheckpoint, StatedKey,
    line::Content,
    merkle::{Subtree, Tree},
};

/// A checkpoint, and whether a trusted key signed it. Checking signatures is slow, so callers do it on any thread.
#[derive(Clone, Debug)]
pub struct Vouched {
    signed: SignedCheckpoint,
    valid: Option<bool>,
}

impl Vouched {
    pub fn new(signed: &SignedCheckpoint, keys: &[PublicKey]) -> Self {
        Self { signed: signed.clone(), valid: signed.is_signed_by(keys) }
    }

    /// Whether it is of the very same text.
    pub fn is_of(&self, signed: &SignedCheckpoint) -> bool {
        self.signed.note() == signed.note()
    }

    pub fn is_trusted(&self) -> bool {
        self.valid == Some(true)
    }
}

/// Takes a stream's lines in order. It goes on past a fault.
pub struct StreamVerifier<'a> {
    report: StreamReport,
    permit: &'a Permit,
    /// Those not reached yet, largest first, and whether each was kept elsewhere.
    checkpoints: Vec<(Checkpoint, bool)>,
    /// `None` once a line is missing or unreadable: no root can be computed past it.
    tree: Option<Tree>,
    next_seq: u64,
    /// One past the highest `seq` so far.
    end: u64,
    /// The leaf hash that the next line must cite, unless the line before was unreadable.
    link: Option<Option<Hash>>,
    /// The `subtrees` that the next line must state, unless the line before was pruned or unreadable.
    completed: Option<Vec<Hash>>,
    /// That of the first line.
    version: Option<u32>,
    stated_key: Option<StatedKey>,
    /// The stream's own checkpoint, if no trusted key signed it. It is judged last, once the stream has stated its key.
    untrusted: Option<SignedCheckpoint>,
    /// The first `seq` and the count of the entries whose erasure is incomplete.
    incomplete: Option<(u64, u64)>,
    /// The same, of the entries whose kind this release does not know.
    not_understood: Option<(u64, u64)>,
    lacks_checkpoint: bool,
    /// Lines that no checkpoint covers.
    unsigned: u64,
    /// Whether something beyond the checkpoints did not reach the disk whole.
    has_torn_tail: bool,
    /// Whether it is settled where the stream starts, which is after whatever was pruned.
    has_begun: bool,
    passage: OpenPassage,
}

/// The passage that the lines now being pushed will make.
#[derive(Default)]
struct OpenPassage {
    /// `None` until its first line.
    before: Option<Mark>,
    /// The counts of faults and of erased entries before it.
    faults: u64,
    erased: u64,
    roots: Vec<(u64, Hash)>,
    /// Whether it has something that is no fault and must be reported all the same.
    is_odd: bool,
}

impl<'a> StreamVerifier<'a> {
    /// `own` is the checkpoint that lies with the stream, and `witnessed` are those kept elsewhere.
    pub fn new(
        stream: &str,
        own: Option<Result<Vouched, CheckpointError>>,
        witnessed: Vec<Vouched>,
        permit: &'a Permit,
    ) -> Self {
        let mut verifier = Self {
            report: StreamReport { stream: stream.into(), ..StreamReport::default() },
            permit,
            checkpoints: Vec::new(),
            tree: Some(Tree::default()),
            next_seq: 0,
            end: 0,
            link: Some(None),
            completed: Some(Vec::new()),
            version: None,
            stated_key: permit.stated_key(),
            untrusted: None,
            incomplete: None,
            not_understood: None,
            lacks_checkpoint: own.is_none(),
            unsigned: 0,
            has_torn_tail: false,
            has_begun: false,
            passage: OpenPassage::default(),
        };
        match own {
            Some(Ok(own)) => {
                verifier.report.signed = own.signed.checkpoint.size;
                verifier.expect(own, false);
            }
            Some(Err(error)) => verifier.report.note(None, Cause::Altered, format!("the checkpoint file is {error}")),
            None => {}
        }
        witnessed.into_iter().for_each(|checkpoint| verifier.expect(checkpoint, true));
        verifier.checkpoints.sort_by_key(|(checkpoint, _)| std::cmp::Reverse(checkpoint.size));
        verifier
    }

    fn expect(&mut self, Vouched { signed, valid }: Vouched, elsewhere: bool) {
        let checkpoint = signed.checkpoint.clone();
        let which = describe(elsewhere);
        if checkpoint.stream != self.report.stream {
            return self.report.note(None, Cause::Altered, format!("{which} belongs to stream {}", checkpoint.stream));
        }
        match valid {
            Some(false) => {
                return self.report.note(None, Cause::Altered, format!("{which} does not match its signature"));
            }
            None if elsewhere => self.report.note(None, Cause::SignerNotTrusted, claim(which, &signed)),
            None => self.untrusted = Some(signed),
            Some(true) => {}
        }
        self.checkpoints.push((checkpoint, elsewhere));
    }

    /// Notes a fault past which the roots cannot match, so that it is not reported a second time.
    fn note_break(&mut self, seq: u64, cause: Cause, detail: String) {
        self.tree = None;
        self.report.note(Some(seq), cause, detail);
    }

    fn skip_pruned(&mut self, first_present: Option<u64>) {
        if std::mem::replace(&mut self.has_begun, true) {
            return;
        }
        if let Some((tree, last)) = self.permit.pruned_before(first_present) {
            (self.next_seq, self.end, self.report.pruned) = (tree.size(), tree.size(), tree.size());
            self.checkpoints.retain(|(checkpoint, _)| checkpoint.size >= tree.size());
            (self.tree, self.link) = (Some(tree), Some(Some(last)));
            self.completed = None;
        }
    }

    /// `place` names the line's file and offset, for a line that cannot name itself.
    pub fn push(&mut self, examined: Result<Examined, String>, place: impl FnOnce() -> String) {
        self.skip_pruned(examined.as_ref().map_or(None, |line| Some(line.seq)));
        if self.passage.before.is_none() {
            self.begin_passage();
        }
        self.report.entries += 1;
        let mut seq = self.next_seq;
        match examined {
            Ok(line) => {
                seq = self.check_position(&line);
                self.compare_roots();
                self.check_content(seq, line.content);
                self.check_format(seq, &line);
                self.completed = self.tree.as_mut().map(|tree| tree.push_completing(line.leaf));
                self.link = Some(Some(line.leaf));
            }
            Err(why) => {
                self.note_break(seq, Cause::Altered, format!("{why} ({})", place()));
                self.link = None;
            }
        }
        self.unsigned += u64::from(seq >= self.report.signed);
        self.next_seq = seq.saturating_add(1);
        self.end = self.end.max(self.next_seq);
    }

    /// Takes a line that did not reach the disk whole: it has no newline, or the zeros that a power loss leaves.
    /// That is a fault only where a checkpoint covers it. `is_last` says that the stream ends with it.
    pub fn push_torn(&mut self, is_last: bool, place: impl FnOnce() -> String) {
        self.passage.is_odd = true;
        let pruned = || self.permit.pruned_before(None).map_or(0, |(tree, _)| tree.size());
        if self.is_past_checkpoints(if self.has_begun { self.end } else { pruned() }) {
            self.has_torn_tail = true;
        } else if !is_last {
            self.push(Err("the line is not whole".into()), place);
        }
    }

    /// Takes the hash of entries that are not shown, as a proof gives it.
    pub fn push_omitted(&mut self, subtree: &Subtree) {
        self.has_begun = true;
        self.compare_roots();
        if subtree.start > self.end {
            self.note_break(self.end, Cause::Missing, format!("{} gone", entries_are(self.end..subtree.start)));
        } else if subtree.start < self.end {
            self.note_break(subtree.start, Cause::Altered, "it is out of order, or repeated".into());
        } else if self.tree.as_mut().is_some_and(|tree| tree.push_subtree(subtree.count, subtree.root).is_none()) {
            self.note_break(subtree.start, Cause::Altered, "a part of a proof is out of place".into());
        }
        self.next_seq = subtree.start.saturating_add(subtree.count);
        self.end = self.end.max(self.next_seq);
        // A checkpoint kept elsewhere that ends within the subtree cannot be compared, and must not hold up the later ones.
        self.checkpoints.retain(|(checkpoint, elsewhere)| !elsewhere || checkpoint.size >= self.end);
        (self.link, self.completed) = (None, None);
    }

    /// How many faults there are so far.
    pub fn faults(&self) -> u64 {
        self.report.faults
    }

    /// For a change that shows beside the line, and not in it.
    pub fn note_altered(&mut self, seq: u64, detail: String) {
        self.report.note(Some(seq), Cause::Altered, detail);
    }

    fn mark(&self) -> Option<Mark> {
        let tree = self.tree.clone()?;
        let (link, version, stated_key) = (self.link, self.version, self.stated_key);
        Some(Mark { tree, link, completed: self.completed.clone(), version, stated_key })
    }

    fn begin_passage(&mut self) {
        let Some(before) = self.mark() else { return };
        let (faults, erased, is_odd) = (self.report.faults, self.report.erased, self.passage.is_odd);
        self.passage = OpenPassage { before: Some(before), faults, erased, roots: Vec::new(), is_odd };
    }

    /// Sums up the lines that were pushed since this was last called. It is `None` unless all was well with them.
    pub fn end_passage(&mut self) -> Option<Passage> {
        let OpenPassage { before, faults, erased, roots, is_odd } = std::mem::take(&mut self.passage);
        let (before, after) = (before?, self.mark()?);
        let terms = Terms::of(self.permit, self.report.signed, before.tree.size(), after.tree.size());
        let erased = self.report.erased - erased;
        (!is_odd && self.report.faults == faults).then_some(Passage { before, after, terms, erased, roots })
    }

    /// Goes on as if the lines of the passage had been pushed again. The caller must know that they are unchanged.
    ///
    /// It returns false where they could now be judged otherwise. They must then be pushed.
    pub fn skip(&mut self, passage: &Passage) -> bool {
        let (start, end) = (passage.before.tree.size(), passage.after.tree.size());
        self.skip_pruned(Some(start));
        let is_known = |(checkpoint, _): &(Checkpoint, bool)| {
            !(start + 1..end).contains(&checkpoint.size) || passage.roots.contains(&(checkpoint.size, checkpoint.root))
        };
        let is_alike = self.mark().as_ref() == Some(&passage.before)
            && passage.terms == Terms::of(self.permit, self.report.signed, start, end);
        if !is_alike || !self.checkpoints.iter().all(is_known) {
            return false;
        }
        self.compare_roots();
        while let Some((_, elsewhere)) = self.checkpoints.pop_if(|(checkpoint, _)| checkpoint.size < end) {
            self.report.witnessed += u64::from(elsewhere);
        }
        let Mark { tree, link, completed, version, stated_key } = passage.after.clone();
        self.tree = Some(tree);
        (self.link, self.completed) = (link, completed);
        (self.version, self.stated_key) = (version, stated_key);
        (self.next_seq, self.end) = (end, end);
        self.report.entries += end - start;
        self.report.erased += passage.erased;
        self.unsigned += end - self.report.signed.clamp(start, end);
        self.passage = OpenPassage::default();
        true
    }

    fn is_past_checkpoints(&self, end: u64) -> bool {
        end >= self.report.signed && self.checkpoints.iter().all(|(checkpoint, _)| checkpoint.size <= end)
    }

    /// Returns the position that the line is taken to have.
    fn check_position(&mut self, line: &Examined) -> u64 {
        let (seq, expected) = (line.seq, self.next_seq);
        if seq == expected {
            if self.link.is_some_and(|link| link != line.prev) {
                let detail = format!("its head does not match the hash that entry {seq} holds of it");
                self.note_break(seq.saturating_sub(1), Cause::Altered, detail);
            }
        } else if self.link == Some(line.prev) {
            self.note_break(expected, Cause::Altered, format!("its `seq` reads {seq}"));
            return expected;
        } else if seq < expected {
            // A line that comes late was not missing after all.
            let problems = &mut self.report.problems;
            if expected - seq == 2 && problems.pop_if(|p| p.cause == Cause::Missing && p.seq == Some(seq)).is_some() {
                self.report.faults -= 1;
            }
            self.note_break(seq, Cause::Altered, "it is out of order, or repeated".into());
        } else if seq > self.end && self.is_past_checkpoints(self.end) {
            // A power loss can take the end of one segment and leave the next.
            self.compare_roots();
            (self.tree, self.has_torn_tail) = (None, true);
        } else if seq > self.end {
            self.note_break(self.end, Cause::Missing, format!("{} gone", entries_are(self.end..seq)));
        }
        seq
    }

    fn check_content(&mut self, seq: u64, content: Content) {
        match (content, self.permit.allows_blank(seq)) {
            (Content::Intact, false) => {}
            (Content::Intact, true) if self.permit.only_withholds(seq) => {}
            (Content::Blank, true) => self.report.erased += 1,
            (Content::Intact | Content::HalfBlank | Content::MaybeHalfBlank, true) => {
                self.incomplete.get_or_insert((seq, 0)).1 += 1;
                self.passage.is_odd = true;
            }
            (Content::Blank | Content::HalfBlank, false) => {
                self.report.note(
                    Some(seq),
                    Cause::Altered,
                    "its content is blank, and no signed erasure covers it".into(),
                );
            }
            (Content::Altered, _) | (Content::MaybeHalfBlank, false) => {
                self.report.note(Some(seq), Cause::Altered, "its content does not match its hash".into())
            }
        }
    }

    fn check_format(&mut self, seq: u64, line: &Examined) {
        if !line.is_understood {
            self.not_understood.get_or_insert((seq, 0)).1 += 1;
            self.passage.is_odd = true;
        }
        let version = *self.version.get_or_insert(line.version);
        if line.version != version {
            let detail = format!("it has format version {}, in a stream of version {version}", line.version);
            return self.report.note(Some(seq), Cause::Altered, detail);
        }
        // Past a break, what a line states cannot be judged, and the break is reported already.
        let Some(stated) = line.stated.as_ref().filter(|_| self.tree.is_some()) else { return };
        if seq == 0 {
            self.stated_key = stated.public_key;
            if stated.public_key.is_none() {
                self.report.note(Some(seq), Cause::Altered, "it does not state its stream's key".into());
            }
        }
        if self.completed.as_ref().is_some_and(|completed| *completed != stated.subtrees) {
            self.report.note(Some(seq), Cause::Altered, "its `subtrees` do not match the entries before it".into());
        }
    }

    /// A stream that never had an entry needs no trust: putting it there is no more than deleting another whole.
    fn judge_signer(&mut self) {
        let has_entries = self.report.entries > 0 || self.report.signed > 0;
        let Some(signed) = self.untrusted.take().filter(|_| has_entries) else { return };
        let Some(key) = self.stated_key.and_then(|stated| signed.key_named(stated)) else {
            return self.report.note(None, Cause::SignerNotTrusted, claim(describe(false), &signed));
        };
        if signed.is_signed_by(std::slice::from_ref(&key)) == Some(true) {
            let detail = format!("the checkpoint is signed by the key {key}");
            self.report.note(None, Cause::SignerNotTrusted, detail);
            self.report.untrusted_key = Some(key.to_string());
        } else {
            self.report.note(None, Cause::Altered, "the checkpoint does not match its signature".into());
        }
    }

    fn compare_roots(&mut self) {
        let Some(size) = self.tree.as_ref().map(Tree::size) else { return };
        while let Some((checkpoint, elsewhere)) = self.checkpoints.pop_if(|(checkpoint, _)| checkpoint.size == size) {
            if self.tree.as_ref().is_some_and(|tree| tree.root() == checkpoint.root) {
                self.report.witnessed += u64::from(elsewhere);
                self.passage.roots.push((size, checkpoint.root));
            } else {
                let detail = format!("this entry, or the chain up to it, does not match {}", describe(elsewhere));
                self.report.note(size.checked_sub(1), Cause::Altered, detail);
            }
        }
    }

    pub fn finish(mut self) -> StreamReport {
        let has_lines = self.report.entries > 0;
        self.skip_pruned(None);
        self.compare_roots();
        self.judge_signer();
        let (end, signed) = (self.end, self.report.signed);
        if let Some((checkpoint, elsewhere)) = self.checkpoints.first().filter(|(longest, _)| longest.size > end) {
            let detail = format!("{} gone, which {} covers", entries_are(end..checkpoint.size), describe(*elsewhere));
            let whole_stream = self.lacks_checkpoint && !has_lines;
            self.report.note(Some(end), if whole_stream { Cause::Missing } else { Cause::CutShort }, detail);
        }
        if self.lacks_checkpoint && has_lines {
            self.report.note(
                None,
                Cause::Missing,
                "the checkpoint is gone, so nothing vouches for these entries".into(),
            );
        } else if self.unsigned > 0 || self.has_torn_tail {
            let first = signed.max(self.report.pruned);
            let what = if self.unsigned > 0 { entries_are(first..end) } else { "a part of a line is".into() };
            self.report.unsigned = self.unsigned;
            let detail = format!("{what} beyond the checkpoint, as when a writer runs or was killed");
            self.report.note(Some(first), Cause::Unsigned, detail);
        }
        if let Some((first, count)) = self.incomplete {
            let detail = format!("content remains in {count} of the entries that a signed erasure covers");
            self.report.note(Some(first), Cause::ErasureIncomplete, detail);
        }
        if let Some((first, count)) = self.not_understood {
            let detail =
                format!("this release does not know the kind of {count} of the entries; they verify all the same");
            self.report.note(Some(first), Cause::NotUnderstood, detail);
        }
        self.report
    }
}

fn claim(which: &str, signed: &SignedCheckpoint) -> String {
    format!("{which} claims the key {}", crate::for_terminal(&signed.claimed_signer()))
}

fn describe(elsewhere: bool) -> &'static str {
    if elsewhere { "a checkpoint kept elsewhere" } else { "the checkpoint" }
}

fn entries_are(Range { start, end }: Range<u64>) -> String {
    if end.saturating_sub(start) <= 1 {
        format!("entry {start} is")
    } else {
        format!("entries {start} to {} are", end - 1)
    }
}
