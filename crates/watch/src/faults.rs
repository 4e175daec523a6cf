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

fn first_gone(report: &StreamReport) -> Option<&Problem> {
    let is_gone =
        |problem: &&Problem| matches!(problem.cause, Cause::Missing | Cause::CutShort) && problem.seq.is_some();
    faults_in(report).filter(is_gone).min_by_key(|problem| problem.seq)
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

    /// A problem that makes the stream worse than was told: it has more faults, or has lost earlier entries.
    pub(crate) fn news<'a>(&self, report: &'a StreamReport, reach: Reach) -> Option<&'a Problem> {
        let told = self.fault(&report.stream);
        let sees_all = told.places.is_empty() || matches!(reach, Reach::Whole(_));
        let has_more = sees_all && places_in(report).len() > told.places.len();
        let another = faults_in(report).find(|problem| has_more && !told.places.contains(&problem.seq));
        // Where a stream ends shows in any part of it.
        let is_sure = |problem: &&Problem| sees_all || problem.cause == Cause::CutShort || report.entries == 0;
        let is_earlier = |problem: &&Problem| told.gone_from.is_none_or(|told| problem.seq < Some(told));
        another.or_else(|| first_gone(report).filter(is_sure).filter(is_earlier))
    }

    /// `problem` is the report's [news](Self::news).
    pub(crate) fn tell_fault(&mut self, report: &StreamReport, problem: &Problem, viewer: &str) -> Result<()> {
        let times_told = self.fault(&report.stream).times_told + 1;
        self.tell(&Alert::of_fault(problem, &times_told.to_string(), viewer))?;
        let (places, gone_from) = (places_in(report), first_gone(report).and_then(|problem| problem.seq));
        self.set_fault(&report.stream, Fault { places, gone_from, times_told, told_at: Timestamp::now().micros() })
    }

    /// Once a stream was put right, wholly or in part, the same tampering with it is news again.
    pub(crate) fn note_if_mended(&mut self, report: &StreamReport, reach: Reach) -> Result<()> {
        let told = self.fault(&report.stream);
        let is_later = matches!(reach, Reach::Whole(began) if began.micros() > told.told_at);
        if told.places.is_empty() || !is_later || self.news(report, reach).is_some() {
            return Ok(());
        }
        let (places, gone_from) = (places_in(report), first_gone(report).and_then(|problem| problem.seq));
        if places.len() == told.places.len() && gone_from == told.gone_from {
            return Ok(());
        }
        self.set_fault(&report.stream, Fault { places, gone_from, ..told })
    }
}
