//! Proofs about a stream on disk. No tree is stored: hashing the heads again is fast enough.

use std::ops::ControlFlow;

use super::{Block, Snapshot, StoredStream, Trust, scan, verification::Upkeep};
use crate::{
    Error, Result,
    format::{
        Hash,
        merkle::{Claim, Prover},
    },
};

/// The RFC 6962 proof of each claim, against the stream's checkpoint. `trust` is for the prunes that it may have had.
pub fn prove(snapshot: &Snapshot, stream: &StoredStream, trust: &Trust, claims: &[Claim]) -> Result<Vec<Vec<Hash>>> {
    let upkeep = Upkeep::read(snapshot, trust)?;
    let size = stream.checkpoint_size();
    let (mut prover, mut failure) = (None, None);
    let leaves = |block: &Block<'_>| -> Result<Vec<_>> {
        block.lines().map(|line| block.split(line).map(|line| (line.seq, line.leaf_hash()))).collect()
    };
    scan([stream], leaves, |_, _, leaves| {
        for (seq, leaf) in leaves.unwrap_or_else(|error| (failure = Some(error), Vec::new()).1) {
            let start =
                || upkeep.trusted.for_stream(&stream.name).pruned_before(Some(seq)).unzip().0.unwrap_or_default();
            prover.get_or_insert_with(|| Prover::new(start(), size, claims.iter().copied())).push(leaf);
        }
        if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    failure.map_or(Ok(()), Err)?;
    let proof = |&claim: &Claim| {
        prover.as_ref().and_then(|prover| prover.proof(claim)).ok_or_else(|| {
            let (Claim::Includes(at) | Claim::Extends(at)) = claim;
            Error::Usage(format!("stream {} has no proof at {at}: that is unsigned, pruned or missing", stream.name))
        })
    };
    claims.iter().map(proof).collect()
}
