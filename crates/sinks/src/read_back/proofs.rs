//! Fetches the hashes that prove some entries of a sink against their streams' checkpoints.
//!
//! A large subtree's root is stated by the entry that follows it. Only within the blocks of the entries, and within the
//! last block, does the sink have to hash each head. Nothing here is trusted: verification joins it all up to the root.

use std::{collections::BTreeMap, ops::Range};

use decision_ledger::format::{
    Runs,
    line::Line,
    merkle::{BLOCK_LEAVES, Cover, Subtree, Tree, aligned_subtrees},
};
use decision_ledger_services::Failure;

use crate::database::Database;

/// Where a stream has more runs to hash, those that lie closest are hashed as one, which takes fewer statements.
const MAX_RUNS: usize = 200;

/// What is to be proved of one stream.
pub(super) struct Claim {
    pub(super) shown: Runs,
    /// That of the checkpoint.
    pub(super) size: u64,
    /// The entries that a prune took from its start.
    pub(super) pruned: Tree,
}

/// Where each hash of one stream's proof is to come from.
#[derive(Default)]
struct Plan {
    known: Vec<Subtree>,
    /// By the `seq` of the entry that states them.
    stated: BTreeMap<u64, Vec<Range<u64>>>,
    leaves: Runs,
}

impl Plan {
    fn of(claim: &Claim) -> Self {
        let mut omitted = Runs::of(0..claim.size);
        omitted.subtract(&claim.shown);
        let mut plan = Self::default();
        for leaves in omitted.ranges().flat_map(|(first, last)| aligned_subtrees(first..last + 1)) {
            plan.add(leaves, claim, true);
        }
        plan
    }

    fn add(&mut self, leaves: Range<u64>, claim: &Claim, may_be_stated: bool) {
        let (count, pruned) = (leaves.end - leaves.start, claim.pruned.size());
        let is_it = |subtree: &Subtree| subtree.start == leaves.start && subtree.count == count;
        let could_be_stated = may_be_stated && count >= BLOCK_LEAVES;
        let straddles_prune = leaves.start < pruned && pruned < leaves.end;
        if let Some(subtree) = Subtree::all_of(&claim.pruned).find(is_it) {
            self.known.push(subtree);
        } else if could_be_stated && leaves.end < claim.size {
            self.stated.entry(leaves.end).or_default().push(leaves);
        } else if could_be_stated || straddles_prune {
            let middle = leaves.start + count / 2;
            self.add(leaves.start..middle, claim, may_be_stated);
            self.add(middle..leaves.end, claim, may_be_stated);
        } else {
            self.leaves.add([(leaves.start, leaves.end - 1)]);
        }
    }

    fn take_stated(&mut self, line: &[u8]) {
        let Ok(head) = Line::split(line).and_then(|line| line.head_entry()) else { return };
        let Some(wanted) = self.stated.get_mut(&head.seq) else { return };
        wanted.retain(|leaves| {
            let count = leaves.end - leaves.start;
            let root = head.subtrees.as_deref().unwrap_or_default().get((count / BLOCK_LEAVES).ilog2() as usize);
            self.known.extend(root.map(|root| Subtree { start: leaves.start, count, root: *root }));
            root.is_none()
        });
    }

    fn runs_to_hash(&self) -> Runs {
        let neighbours = self.leaves.ranges().zip(self.leaves.ranges().skip(1));
        let mut gaps: Vec<_> = neighbours.map(|((_, last), (next, _))| (last, next)).collect();
        gaps.sort_by_key(|(last, next)| next - last);
        gaps.truncate(gaps.len().saturating_sub(MAX_RUNS));
        let mut runs = self.leaves.clone();
        runs.add(gaps);
        runs
    }
}

/// For each stream, what stands for the entries that are not shown, in order. Whatever the sink lacks is left out.
pub(super) fn omitted(
    database: &mut dyn Database,
    claims: &BTreeMap<String, Claim>,
) -> Result<BTreeMap<String, Vec<Subtree>>, Failure> {
    let mut plans: BTreeMap<_, _> = claims.iter().map(|(name, claim)| (name.clone(), Plan::of(claim))).collect();
    let stating = |plan: &Plan| Runs::from(Vec::from_iter(plan.stated.keys().map(|seq| (*seq, *seq))));
    database.heads(&each_of(&plans, stating), &mut |row| {
        plans.get_mut(&row.stream).into_iter().for_each(|plan| plan.take_stated(&row.line));
        Ok(())
    })?;
    // Format 1 states no subtrees.
    for (plan, claim) in plans.values_mut().zip(claims.values()) {
        std::mem::take(&mut plan.stated).into_values().flatten().for_each(|leaves| plan.add(leaves, claim, false));
    }

    let mut covers = BTreeMap::<String, (Cover, Option<Subtree>)>::new();
    database.leaves(&each_of(&plans, Plan::runs_to_hash), &mut |stored| {
        if plans.get(&stored.stream).is_some_and(|plan| plan.leaves.contains(stored.seq)) {
            let (leaf, (cover, last)) =
                (Subtree::leaf(stored.seq, stored.hash), covers.entry(stored.stream).or_default());
            // A row may have been delivered twice.
            if last.replace(leaf) != Some(leaf) {
                cover.push(leaf);
            }
        }
        Ok(())
    })?;
    let join = |(name, mut plan): (String, Plan)| {
        plan.known.extend(covers.get_mut(&name).map(|(cover, _)| cover.take()).unwrap_or_default());
        plan.known.sort_by_key(|subtree| subtree.start);
        (name, plan.known)
    };
    Ok(plans.into_iter().map(join).collect())
}

fn each_of(plans: &BTreeMap<String, Plan>, runs: impl Fn(&Plan) -> Runs) -> BTreeMap<String, Runs> {
    plans.iter().map(|(name, plan)| (name.clone(), runs(plan))).filter(|(_, runs)| !runs.is_empty()).collect()
}
