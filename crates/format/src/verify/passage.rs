//! What verifying a run of lines showed, so that the same lines need not be hashed again.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Hash, Permit, Runs, StatedKey, merkle::Tree};

/// Some consecutive lines in which nothing was wrong. It holds hashes of heads, and nothing of any content.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Passage {
    pub(super) before: Mark,
    pub(super) after: Mark,
    pub(super) terms: Terms,
    pub(super) erased: u64,
    /// The size and the root of each checkpoint that was found to match within it.
    pub(super) roots: Vec<(u64, Hash)>,
}

impl Passage {
    /// The `seq` of its lines.
    pub fn seqs(&self) -> Range<u64> {
        self.before.tree.size()..self.after.tree.size()
    }
}

/// All that the lines so far require of those that follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) tree: Tree,
    pub(super) link: Option<Option<Hash>>,
    pub(super) completed: Option<Vec<Hash>>,
    pub(super) version: Option<u32>,
    pub(super) stated_key: Option<StatedKey>,
}

/// What the lines were judged by, beside each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Terms {
    may_be_blank: Runs,
    must_be_blank: Runs,
    /// One past the last of them that the stream's checkpoint covers.
    signed: u64,
}

impl Terms {
    /// For the lines from `start` up to `end`, in a stream whose checkpoint has the size `signed`.
    pub(super) fn of(permit: &Permit, signed: u64, start: u64, end: u64) -> Self {
        Self {
            may_be_blank: permit.blank().within(start..end),
            must_be_blank: permit.erased().within(start..end),
            signed: signed.clamp(start, end),
        }
    }
}
