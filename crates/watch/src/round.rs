//! What one read of the ledger gives to tell.
//!
//! Streams are not all read at one instant, so a run may be seen before its approval, and a file in the middle of a copy.
//! A finding or a fault is therefore told only when a later read still has it.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use decision_ledger::{
    Result,
    format::{Timestamp, verify::Cause},
    parallel::lock,
};
use decision_ledger_audit::{EntryId, Filter, FindingKind, GRACE_IN_A_COPY, Reader, check::Scope};

use crate::{Alert, Options, alert::id_of_finding, desk::Desk, faults::Reach};

/// How long a finding or a fault must have stood.
pub(crate) const TIME_TO_SETTLE: Duration = Duration::from_secs(1);

/// The things that are not told yet, each with the start of the round that first saw it.
pub(crate) struct Suspects {
    earlier: HashMap<String, Instant>,
    latest: HashMap<String, Instant>,
    round_began: Instant,
}

impl Suspects {
    pub(crate) fn new() -> Self {
        Self { earlier: HashMap::new(), latest: HashMap::new(), round_began: Instant::now() }
    }

    /// Call it before anything is read. What the round before did not see is forgotten.
    pub(crate) fn begin_round(&mut self) {
        self.earlier = std::mem::take(&mut self.latest);
        self.round_began = Instant::now();
    }

    fn has_stood(&mut self, name: String) -> bool {
        let first_seen = self.earlier.get(&name).copied().unwrap_or(self.round_began);
        let has_stood = self.round_began - first_seen >= TIME_TO_SETTLE;
        if !has_stood {
            self.latest.insert(name, first_seen);
        }
        has_stood
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.latest.is_empty()
    }
}

pub(crate) struct Round<'a> {
    pub(crate) desk: &'a Mutex<Desk>,
    pub(crate) options: &'a Options,
    pub(crate) suspects: &'a mut Suspects,
}

/// What a round could not settle.
#[derive(Default)]
pub(crate) struct Unsettled {
    /// Entries that may give a finding though nothing is added, each with the time in microseconds from which they may.
    pub(crate) entries: Vec<(EntryId, i64)>,
    pub(crate) has_fault: bool,
}

impl Round<'_> {
    /// In microseconds.
    pub(crate) fn grace(&self) -> i64 {
        self.options.grace.unwrap_or(GRACE_IN_A_COPY).as_micros() as i64
    }

    pub(crate) fn judge(&mut self, reader: &Reader<'_>, reach: Reach) -> Result<Unsettled> {
        let has_fault = self.judge_streams(reader, reach)?;
        let entries = self.judge_calls(reader)?;
        for stream in reader.damage().streams {
            let verifies = reader.verification().stream(&stream).is_some_and(|report| report.is_consistent());
            if verifies {
                lock(self.desk).tell(&Alert::of_damage(&stream, &self.options.viewer))?;
            }
        }
        Ok(Unsettled { entries, has_fault })
    }

    /// It returns whether there is a fault that has yet to stand.
    fn judge_streams(&mut self, reader: &Reader<'_>, reach: Reach) -> Result<bool> {
        let (mut desk, viewer) = (lock(self.desk), &self.options.viewer);
        let mut has_unsettled = false;
        for report in &reader.verification().streams {
            desk.note_if_mended(report, reach)?;
            let is_arriving = matches!(reach, Reach::Part) && desk.is_still_arriving(report);
            if let Some(problem) = desk.news(report, reach).filter(|_| !is_arriving) {
                match self.suspects.has_stood(report.stream.clone()) {
                    true => desk.tell_fault(report, problem, viewer)?,
                    false => has_unsettled = true,
                }
            }
            let untrusted = report.problems.iter().find(|problem| problem.cause == Cause::SignerNotTrusted);
            let own = reader.snapshot.stream(&report.stream).and_then(|stream| stream.readable_checkpoint());
            if let Some((problem, checkpoint)) = untrusted.zip(own) {
                let alert = Alert::of_stranger(&checkpoint.claimed_signer(), problem, viewer);
                match desk.memory.was_told(&alert.alert)? || self.suspects.has_stood(alert.alert.clone()) {
                    true => desk.tell(&alert)?,
                    false => has_unsettled = true,
                }
            }
        }
        Ok(has_unsettled)
    }

    fn judge_calls(&mut self, reader: &Reader<'_>) -> Result<Vec<(EntryId, i64)>> {
        let since = lock(self.desk).progress().since;
        let scope = Scope { filter: Filter::default(), grace: self.options.grace };
        let (now, grace) = (Timestamp::now().micros(), self.grace());
        let (mut unsettled, mut standing) = (Vec::new(), Vec::new());
        reader.each_sighting(&scope, |sighting| {
            if sighting.kind == FindingKind::InProgress {
                unsettled.push((sighting.subject, sighting.timestamp.micros().saturating_add(grace)));
            } else if sighting.awaits_signature() {
                unsettled.push((sighting.subject, now));
            } else if sighting.kind.is_alarming() {
                let id = id_of_finding(&sighting);
                if lock(self.desk).memory.was_told(&id)? {
                    return Ok(());
                }
                if since.is_some_and(|since| sighting.timestamp < since) {
                    return lock(self.desk).memory.pass_over(&id);
                }
                match self.suspects.has_stood(id) {
                    true => standing.push(Alert::of_finding(&sighting, &self.options.viewer)?),
                    false => unsettled.push((sighting.subject, now)),
                }
            }
            Ok(())
        })?;
        standing.sort_by_key(|alert| alert.timestamp);
        standing.iter().try_for_each(|alert| lock(self.desk).tell(alert))?;
        Ok(unsettled)
    }
}
