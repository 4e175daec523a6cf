//! Follows a directory or a file. The reader's index verifies what is new, and every read rests on the whole ledger.

use decision_ledger::{Result, Snapshot, Stamp, format::Timestamp, parallel::lock};
use decision_ledger_audit::{Filter, Reader};
use decision_ledger_sinks::Extent;
use decision_ledger_sources::{Question, Reading, Source};

use crate::{
    faults::Reach,
    round::Round,
    streams::{Streams, checkpoints_for},
};

#[derive(Default)]
pub(crate) struct Files {
    /// That of the files, if the last read left nothing that time alone could change.
    settled_version: Option<Vec<Stamp>>,
}

impl Files {
    /// It returns what is now known of the streams, or `None` if nothing has changed.
    pub(crate) fn read(
        &mut self,
        source: &Source,
        reading: Reading<'_>,
        round: &mut Round<'_>,
    ) -> Result<Option<Streams>> {
        let (began, version) = (Timestamp::now(), source.version());
        if version.is_some() && version == self.settled_version {
            return Ok(None);
        }
        self.settled_version = None;
        let before = lock(round.desk).streams();
        let against = |snapshot: &Snapshot| Ok(checkpoints_for(snapshot, &before));
        let reading = Reading { against: Some(&against), ..reading };
        source.read(Question::Findings(&Filter::default()), &reading, |reader| {
            let unsettled = round.judge(reader, Reach::Whole(began))?;
            self.settled_version = version.filter(|_| unsettled.entries.is_empty() && !unsettled.has_fault);
            Ok(Some(streams_after(&before, reader)))
        })?
    }
}

fn streams_after(before: &Streams, reader: &Reader<'_>) -> Streams {
    let mut streams = Streams::new();
    for report in &reader.verification().streams {
        let mut followed = before.get(&report.stream).cloned().unwrap_or_default();
        followed.extent = Extent { end: report.pruned + report.entries, signed: report.signed };
        match reader.snapshot.stream(&report.stream) {
            Some(stream) if report.is_consistent() => followed.remember(stream),
            // All of it was pruned.
            None if report.is_consistent() => continue,
            _ => {}
        }
        streams.insert(report.stream.clone(), followed);
    }
    streams
}
