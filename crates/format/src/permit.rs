//! What signed `erasure` and `prune` entries permit to be blank or gone.

use std::collections::HashMap;

use crate::{Entry, Hash, Prune, Runs, merkle::Tree};

/// `erasure` and `prune` entries count only in streams whose names end so. Readers then find them without a scan.
pub const UPKEEP_SUFFIX: &str = "-upkeep";

/// The permits of a ledger, by stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permits {
    by_stream: HashMap<String, Permit>,
    nothing: Permit,
}

/// What may be blank or gone in one stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permit {
    blank: Runs,
    prunes: Vec<Prune>,
}

impl Permits {
    /// Gathers the permits of entries that the caller has found signed.
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut by_stream = HashMap::<String, Permit>::new();
        for entry in entries {
            if let Some(erasure) = &entry.erasure {
                by_stream.entry(erasure.stream.clone()).or_default().blank.add(erasure.ranges.iter().copied());
            }
            if let Some(prune) = &entry.prune {
                by_stream.entry(prune.stream.clone()).or_default().prunes.push(prune.clone());
            }
        }
        Self { by_stream, nothing: Permit::default() }
    }

    pub fn for_stream(&self, stream: &str) -> &Permit {
        self.by_stream.get(stream).unwrap_or(&self.nothing)
    }
}

impl Permit {
    pub fn allows_blank(&self, seq: u64) -> bool {
        self.blank.contains(seq)
    }

    /// The tree and the last leaf of the pruned entries before `first_present`. With `None`, of all that are pruned.
    pub fn pruned_before(&self, first_present: Option<u64>) -> Option<(Tree, Hash)> {
        let candidates = self.prunes.iter().filter(|prune| first_present.is_none_or(|seq| prune.size <= seq));
        let prune = candidates.max_by_key(|prune| prune.size)?;
        Some((Tree::resume(prune.size, prune.subtrees.clone())?, prune.last))
    }
}
