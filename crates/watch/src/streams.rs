//! What is remembered of each stream.

use std::collections::{BTreeMap, BTreeSet};

use decision_ledger::{
    Snapshot, StoredStream,
    format::{Runs, SignedCheckpoint, UPKEEP_SUFFIX},
};
use decision_ledger_sinks::Extent;
use serde::{Deserialize, Serialize};

pub(crate) type Streams = BTreeMap<String, Followed>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Followed {
    /// The newest checkpoint that agreed with the stream and with the one before. The stream must agree with it for ever.
    note: Option<String>,
    /// How far it went when it was last looked at.
    pub(crate) extent: Extent,
    /// Only for a table: when it last went further, in microseconds since 1970.
    pub(crate) grew_at: i64,
    /// Only for a table: the rows that are new, or newly signed.
    pub(crate) unread: Runs,
    /// Only for a table: rows to judge again, by the time in microseconds from which that may give another answer.
    pub(crate) revisits: BTreeMap<i64, Runs>,
}

impl Followed {
    pub(crate) fn checkpoint(&self) -> Option<SignedCheckpoint> {
        SignedCheckpoint::parse(self.note.as_ref()?.as_bytes()).ok()
    }

    /// The stream must have been verified against the checkpoint so far.
    pub(crate) fn remember(&mut self, stream: &StoredStream) {
        let size_so_far = self.checkpoint().map_or(0, |signed| signed.checkpoint.size);
        if let Some(signed) = stream.readable_checkpoint().filter(|signed| signed.checkpoint.size > size_so_far) {
            self.note = Some(signed.note().into());
        }
    }
}

/// The checkpoints to hold a snapshot against. One that a stream still has as its own is verified anyway.
pub(crate) fn checkpoints_for(snapshot: &Snapshot, streams: &Streams) -> Vec<SignedCheckpoint> {
    let own_note = |name: &str| Some(snapshot.stream(name)?.readable_checkpoint()?.note());
    let differing = streams.iter().filter(|(name, followed)| own_note(name) != followed.note.as_deref());
    differing.filter_map(|(_, followed)| followed.checkpoint()).collect()
}

/// Whether a writer has added an entry. An erasure or a prune is no sign that any agent runs.
pub(crate) fn has_grown(before: &Streams, after: &Streams) -> bool {
    let end_before = |name: &str| before.get(name).map_or(0, |followed| followed.extent.end);
    after.iter().any(|(name, followed)| followed.extent.end > end_before(name) && !name.ends_with(UPKEEP_SUFFIX))
}

/// What has been told of a stream that does not verify.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fault {
    /// The first entry that each of its problems concerns. It is empty once the stream verifies again.
    pub(crate) places: BTreeSet<Option<u64>>,
    /// The first entry that is gone, if any is.
    pub(crate) gone_from: Option<u64>,
    /// How often anything was told of the stream.
    pub(crate) times_told: u64,
    /// When that last was, in microseconds since 1970.
    pub(crate) told_at: i64,
}
