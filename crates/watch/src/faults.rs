//! Decides which of a verification's faults are news. One act of tampering shows in many ways, and is told once.

use std::collections::BTreeSet;

use decision_ledger::{
    Result,
    format::{
        Timestamp,
        verify::{Cause, Problem, StreamReport},
    },
};

use crate::{
    Alert,
    desk::Desk,
    streams::{Fault, Followed},
};

/// In microseconds.
const TIME_TO_BE_SIGNED: i64 = 25_000_000;

/// How much of each stream a verification has read.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    /// All of it, as it was no earlier than this.
    Whole(Timestamp),
    /// Only some rows, whose proofs may show an old fault in a new place.
    Part,
}

fn faults_in(report: &StreamReport) -> impl Iterator<Item = &Problem> {
    report.problems.iter().filter(|problem| problem.cause.is_fault() && problem.cause != Cause::SignerNotTrusted)
}

fn places_in(report: &StreamReport) -> BTreeSet<Option<u64>> {
    faults_in(report).map(|problem| problem.seq).collect()
}

impl Desk {
    /// Whether a table's stream lacks only its first checkpoint, which `ship` may send after all of its rows.
    pub(crate) fn is_still_arriving(&self, report: &StreamReport) -> bool {
        let lacks_checkpoint = |problem: &Problem| problem.cause == Cause::Missing && problem.seq.is_none();
        let is_new = |followed: &Followed| {
            followed.checkpoint().is_none() && Timestamp::now().micros() < followed.grew_at + TIME_TO_BE_SIGNED
        };
        !report.is_consistent()
            && faults_in(report).all(lacks_checkpoint)
            && self.streams().get(&report.stream).is_none_or(is_new)
    }

    /// Whether the stream has more faults than were told.
    pub(crate) fn has_news(&self, report: &StreamReport, reach: Reach) -> bool {
        let told = self.fault(&report.stream).places.len();
        places_in(report).len() > told && (told == 0 || matches!(reach, Reach::Whole(_)))
    }

    /// The report must [have news](Self::has_news).
    pub(crate) fn tell_fault(&mut self, report: &StreamReport, viewer: &str) -> Result<()> {
        let told = self.fault(&report.stream);
        let times_told = told.times_told + 1;
        if let Some(problem) = faults_in(report).find(|problem| !told.places.contains(&problem.seq)) {
            self.tell(&Alert::of_fault(problem, &times_told.to_string(), viewer))?;
        }
        self.set_fault(
            &report.stream,
            Fault { places: places_in(report), times_told, told_at: Timestamp::now().micros() },
        )
    }

    /// Once a stream was put right, the next tampering with it is news.
    pub(crate) fn note_if_mended(&mut self, report: &StreamReport, reach: Reach) -> Result<()> {
        let told = self.fault(&report.stream);
        let is_later = matches!(reach, Reach::Whole(began) if began.micros() > told.told_at);
        if told.places.is_empty() || !is_later || !report.is_consistent() {
            return Ok(());
        }
        log::warn!("stream {} verifies again", report.stream);
        self.set_fault(&report.stream, Fault { places: BTreeSet::new(), ..told })
    }
}
