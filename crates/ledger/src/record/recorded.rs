//! Whether another process has written an entry to the same directory.

use std::{
    ops::ControlFlow,
    path::Path,
    time::{Duration, SystemTime},
};

use memchr::memmem::Finder;

use crate::{Block, Result, Segment, Snapshot, format::Timestamp, scan_segments};

/// Two hosts' clocks are taken to agree this well.
const CLOCK_SKEW: Duration = Duration::from_mins(10);

/// It reads only the segments that were written to since about that time.
pub(super) fn is_in_directory(directory: &Path, import_id: &str, since: Timestamp) -> Result<bool> {
    let snapshot = Snapshot::open(directory)?;
    let earliest =
        SystemTime::UNIX_EPOCH + Duration::from_micros(since.micros().unsigned_abs()).saturating_sub(CLOCK_SKEW);
    let is_recent =
        |segment: &Segment| segment.path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time >= earliest);
    let segments = snapshot.segments();

    let member = format!(r#","import_id":"{import_id}""#);
    let needle = Finder::new(&member);
    let search = |block: &Block<'_>| block.lines_with(&needle).next().is_some();
    let mut is_found = false;
    scan_segments(segments.filter(|(_, segment)| is_recent(segment)), search, |_, _, has_it| {
        is_found = has_it;
        if has_it { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(is_found)
}
