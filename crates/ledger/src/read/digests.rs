//! Tells whether a file that may grow still has the lines that were verified, many times faster than verifying them.
//!
//! A stamp cannot tell that, because it changes alike when a line is added and when one is edited.

use std::ops::ControlFlow;

use super::{Block, Digest, Segment, Snapshot, StoredStream, scan_segments};
use crate::Result;

impl Digest {
    pub(super) fn of(block: &Block<'_>) -> Self {
        Self(blake3::hash(block.bytes()).into())
    }

    pub(super) fn followed_by(self, next: Self) -> Self {
        Self(blake3::hash([self.0, next.0].as_flattened()).into())
    }
}

/// Reads the segments, and calls `visit` with the digest that each has now. It passes over one that is empty or gone.
pub fn each_digest<'a>(
    segments: impl IntoIterator<Item = (&'a StoredStream, &'a Segment)>,
    mut visit: impl FnMut(&'a Segment, Digest),
) -> Result<()> {
    let mut so_far = Digest::default();
    let read = |block: &Block<'_>| (block.number, Digest::of(block), block.is_last());
    scan_segments(segments, read, |_, segment, (number, digest, is_last)| {
        so_far = if number == 0 { Digest::default() } else { so_far }.followed_by(digest);
        if is_last {
            visit(segment, so_far);
        }
        ControlFlow::Continue(())
    })
}

impl Snapshot {
    /// Whether any line that was read after its verification may have been another by then.
    pub fn was_rewritten(&self) -> bool {
        let doubtful = self.segments().filter(|(_, segment)| segment.may_have_changed());
        let doubtful: Vec<_> = doubtful.map(|(stream, segment)| (stream, segment.with_all_blocks())).collect();
        let mut unchanged = 0;
        let count = |segment: &Segment, digest| unchanged += usize::from(segment.verified_digest() == Some(digest));
        let read = each_digest(doubtful.iter().map(|(stream, segment)| (*stream, segment)), count);
        read.is_err() || unchanged < doubtful.len()
    }
}
