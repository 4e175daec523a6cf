//! Finds what is older than the retention period. Whole segments are deleted; in the others, old content is blanked.

use std::ops::ControlFlow;

use super::Plan;
use crate::{
    Block, Result, Segment, Snapshot, StoredStream, Trust,
    format::{
        ErasureReason, Hash, Kind, Permit, Prune, Runs, Timestamp,
        line::{Content, Line},
        merkle::Tree,
    },
    read::Upkeep,
    scan_segments, verify,
};

/// What pruning needs to know of a line.
struct Aged {
    seq: u64,
    leaf: Hash,
    is_old: bool,
    /// It is old, may concern a person, and is not blank yet.
    needs_blanking: bool,
}

/// Plans to remove what was recorded before `before`. `erasure` and `prune` entries always stay.
pub fn plan_prune(snapshot: &Snapshot, trust: &Trust, before: Timestamp) -> Result<Plan> {
    let (verification, upkeep) = (verify(snapshot, trust, |_| true, |_| {})?, Upkeep::read(snapshot, trust)?);
    let mut plan = Plan::new(snapshot.clone(), ErasureReason::Retention);
    for stream in snapshot.streams.iter().filter(|stream| !stream.is_upkeep()) {
        if verification.stream(&stream.name).is_none_or(|report| report.faults > 0) {
            plan.skipped.push(stream.name.clone());
        } else {
            let permit = upkeep.trusted.for_stream(&stream.name);
            let (tree, last) = permit.pruned_before(None).unzip();
            let pruner = Pruner { stream, permit, before, is_finished: stream.is_finished(), tree, last };
            pruner.plan(&mut plan)?;
        }
    }
    Ok(plan)
}

struct Pruner<'a> {
    stream: &'a StoredStream,
    permit: &'a Permit,
    before: Timestamp,
    is_finished: bool,
    /// Of the entries so far.
    tree: Option<Tree>,
    last: Option<Hash>,
}

impl Pruner<'_> {
    fn plan(mut self, plan: &mut Plan) -> Result<()> {
        let (stream, mut removing, mut is_first) = (self.stream, true, true);
        for segment in &stream.segments {
            let (mut all_old, mut count, mut old) = (true, 0, Runs::default());
            let torn = self.read(segment, |pruner, line| {
                if std::mem::take(&mut is_first) {
                    (pruner.tree, pruner.last) = pruner.permit.pruned_before(Some(line.seq)).unzip();
                }
                // After a power loss, unsigned lines may be missing. The tree ends where the first one is.
                let tree = pruner.tree.get_or_insert_default();
                if line.seq == tree.size() {
                    tree.push(line.leaf);
                    pruner.last = Some(line.leaf);
                }
                (all_old, count) = (all_old && line.is_old, count + 1);
                if line.needs_blanking {
                    old.insert(line.seq);
                }
            })?;
            let tree = self.tree.clone().unwrap_or_default();
            // A running writer keeps its last segment, and whatever it has not signed.
            let is_settled = stream.segments.last() != Some(segment) && tree.size() <= stream.checkpoint_size();
            removing &= all_old && (self.is_finished || is_settled);
            match self.last.filter(|_| removing) {
                Some(last) => {
                    let (stream, subtrees) = (stream.name.clone(), tree.subtrees().into());
                    let prune = Prune { stream, size: tree.size(), subtrees, last, before: self.before };
                    plan.remove.push((segment.path.clone(), prune));
                    plan.removed_entries += count;
                }
                None => {
                    for seq in old.iter() {
                        let part = if self.permit.allows_blank(seq) { &mut plan.unfinished } else { &mut plan.blank };
                        part.entry(stream.name.clone()).or_default().insert(seq);
                    }
                    let torn = torn.filter(|_| all_old && self.is_finished);
                    plan.torn.extend(torn.map(|(offset, length)| (segment.path.clone(), offset, length)));
                }
            }
        }
        if removing && self.is_finished && self.last.is_some() {
            plan.emptied.push(stream.directory.clone());
        }
        Ok(())
    }

    /// Visits the segment's lines, and returns the offset and length of a torn one at its end.
    fn read(&mut self, segment: &Segment, mut visit: impl FnMut(&mut Self, Aged)) -> Result<Option<(u64, usize)>> {
        let before = self.before.to_string();
        let age = |line: Line<'_>| {
            let is_old = line.timestamp < before.as_str();
            let is_blank = || line.is_erased() && line.check_content() == Content::Blank;
            let needs_blanking = is_old && !matches!(line.kind, Kind::Setup | Kind::Gap) && !is_blank();
            Aged { seq: line.seq, leaf: line.leaf_hash(), is_old, needs_blanking }
        };
        let read_block = |block: &Block<'_>| {
            let lines: Vec<_> = block.lines().filter_map(|line| block.split(line).ok()).map(age).collect();
            let torn = block.torn().filter(|torn| !torn.bytes.trim_ascii().is_empty());
            (lines, torn.map(|torn| (torn.offset, torn.bytes.len())))
        };
        let mut torn = None;
        scan_segments([(self.stream, segment)], read_block, |_, _, (lines, rest)| {
            lines.into_iter().for_each(|line| visit(self, line));
            torn = torn.or(rest);
            ControlFlow::Continue(())
        })?;
        Ok(torn)
    }
}
