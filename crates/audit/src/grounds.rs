//! What a reader's answers rest on, and so how far they can be relied on.

use decision_ledger::{
    Verification,
    format::{
        Decision, Timestamp, UPKEEP_SUFFIX, for_terminal,
        verify::{Cause, Problem},
    },
};
use serde::Serialize;

use crate::describe::{Tone, counted, moment, name};

/// How the detail ends of an answer that rests on no entry at all.
pub const NOTHING_TO_VERIFY: &str = "there is nothing to verify";

#[derive(Default)]
pub struct Grounds {
    pub verification: Verification,
    /// Whether the entries were picked from a larger record, of which no more was read than their proofs.
    pub is_excerpt: bool,
    /// Where the record itself is only a part of a ledger, what it covers.
    pub partial: Option<String>,
    /// Where a directory has copies of streams, when the oldest was made. What came later is not in it.
    pub copied_at: Option<Timestamp>,
    /// Whether the ledger was held against checkpoints kept elsewhere.
    pub is_held_against: bool,
    pub absence: Absence,
    pub counted: Counted,
}

/// What else than tampering may be the cause where an entry is missing.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Absence {
    #[default]
    NothingElse,
    /// A sink may have refused it, or lost it in a failover.
    MayBeUndelivered,
    /// Nobody can delete one entry of a log, and each goes when its time has come.
    MayHaveExpired,
}

/// What a database counted, so that it need not be fetched. No proof covers these.
#[derive(Default)]
pub struct Counted {
    /// How many entries the question's period has, and how many of them are erased.
    pub entries: Option<(u64, u64)>,
    /// Erased entries that were left there, and might have matched the filter.
    pub unsearched: u64,
    /// How many sessions match, where some of them were left there.
    pub sessions: Option<u64>,
    /// Erased entries that belong to no session that is left.
    pub unplaced: Option<u64>,
    /// How often a decision was made in each minute, by a time within it, for the decisions that were left there.
    pub decisions: Vec<(i64, Decision, u64)>,
    /// Whether the entries that make the findings of the sessions that are not listed were left there.
    pub lacks_findings: bool,
    /// The matching entries by the values of the fields that they are counted by, where none of them was fetched.
    pub groups: Option<Vec<(Vec<Option<String>>, u64)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IntegrityState {
    /// The whole ledger verifies with trusted keys, and every entry of the answer is signed.
    Verified,
    /// Every entry of the answer is proved against a trusted checkpoint. Others were not read.
    Authentic,
    /// One of those two, except that some of the entries lie beyond a checkpoint.
    PartlySigned,
    SignerNotTrusted,
    /// There was nothing to verify, or it changed while it was read.
    NotVerified,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Integrity {
    pub state: IntegrityState,
    /// What was checked, and what was not.
    pub detail: String,
    /// Where the answer is from a part of a ledger, what that part covers.
    pub partial: Option<String>,
}

impl Integrity {
    pub fn label(&self) -> (&'static str, Tone) {
        match self.state {
            IntegrityState::Verified => ("verified", Tone::Approved),
            IntegrityState::Authentic => ("authentic", Tone::Approved),
            IntegrityState::PartlySigned => ("partly signed", Tone::Waiting),
            IntegrityState::SignerNotTrusted => ("signer not trusted", Tone::Waiting),
            IntegrityState::NotVerified => ("not verified", Tone::Waiting),
            IntegrityState::Failed => ("VERIFICATION FAILED", Tone::Alarm),
        }
    }

    /// `None` unless the answer is from a part of a ledger.
    pub fn note_on_partial(&self) -> Option<String> {
        Some(format!("partial: this has only {}, and an answer from the whole may differ", self.partial.as_ref()?))
    }
}

impl Grounds {
    /// The first sign that anything was altered or removed.
    pub(crate) fn first_fault(&self) -> Option<String> {
        let may_have_expired = |problem: &Problem| self.absence == Absence::MayHaveExpired && is_absence(problem);
        let fault =
            self.faults().find(|problem| problem.cause != Cause::SignerNotTrusted && !may_have_expired(problem))?;
        let entry = fault.seq.map(|seq| format!(", entry {seq}")).unwrap_or_default();
        let is_strangers_permit =
            |problem: &&Problem| problem.cause == Cause::SignerNotTrusted && problem.stream.ends_with(UPKEEP_SUFFIX);
        let hint = self.faults().find(is_strangers_permit).map(|permit| {
            format!(". An erasure or a prune was ignored, because {}; if that key is yours, trust it", permit.detail)
        });
        let is_in_doubt = self.absence == Absence::MayBeUndelivered && is_absence(fault);
        let undelivered = is_in_doubt.then_some(". If the sink refused or lost it, `ship` says so");
        let detail = fault.detail.clone() + hint.as_deref().or(undelivered).unwrap_or_default();
        Some(format!("stream {}{entry}: {}", name(&fault.stream), for_terminal(&detail)))
    }

    /// Whether verification names this entry as altered.
    pub(crate) fn blames(&self, stream: &str, seq: u64) -> bool {
        let mut problems = self.verification.stream(stream).into_iter().flat_map(|report| &report.problems);
        problems.any(|problem| problem.cause == Cause::Altered && problem.seq == Some(seq))
    }

    fn faults(&self) -> impl Iterator<Item = &Problem> {
        self.verification.problems().filter(|problem| problem.cause.is_fault())
    }

    /// `unsigned` is how many of the answer's entries lie beyond a checkpoint. `None` stands for all that were read.
    pub(crate) fn integrity(&self, unsigned: Option<u64>, has_changed: bool) -> Integrity {
        let (state, detail) = self.judge(unsigned, has_changed);
        Integrity { state, detail, partial: self.partial.clone() }
    }

    fn judge(&self, unsigned: Option<u64>, has_changed: bool) -> (IntegrityState, String) {
        let summary = self.verification.summary();
        if let Some(fault) = self.first_fault() {
            return (IntegrityState::Failed, fault);
        }
        if self.faults().any(is_absence) {
            let why = "the log lacks entries that the proof needs; they may have expired, or be yet to arrive";
            return (IntegrityState::NotVerified, why.into());
        }
        if has_changed {
            return (IntegrityState::NotVerified, "a file was changed while it was read, so ask again".into());
        }
        if self.counted.groups.is_some() {
            return (IntegrityState::NotVerified, "the database made these counts, and no proof covers them".into());
        }
        if summary.entries + summary.pruned == 0 {
            let why = if self.is_excerpt { "no entry bears on this answer, so " } else { "" };
            return (IntegrityState::NotVerified, format!("{why}{NOTHING_TO_VERIFY}"));
        }
        let unsigned = match unsigned.unwrap_or(summary.unsigned) {
            0 => String::new(),
            count => format!("; {} unsigned", counted(count, "entry", "entries")),
        };
        if let Some(stranger) = self.faults().next() {
            let detail = format!("hashes and chain hold, but {}, which is not trusted here{unsigned}", stranger.detail);
            return (IntegrityState::SignerNotTrusted, detail);
        }
        let state = match (unsigned.is_empty(), self.is_excerpt || self.partial.is_some()) {
            (false, _) => IntegrityState::PartlySigned,
            (true, true) => IntegrityState::Authentic,
            (true, false) => IntegrityState::Verified,
        };
        let streams = counted(summary.streams, "stream", "streams");
        if self.is_excerpt {
            let limit = "the rest was not read, so one may be missing";
            return (state, format!("entries proved against the checkpoints of {streams}{unsigned}; {limit}"));
        }
        let completeness = match summary.streams_without_outside_checkpoint {
            _ if !self.is_held_against => String::new(),
            0 => "; each agrees with the checkpoints kept elsewhere".into(),
            count => format!("; {count} of them not among the checkpoints kept elsewhere"),
        };
        let copy = self.copied_at.map(|time| format!("; a copy as of {}", moment(time))).unwrap_or_default();
        (state, format!("hashes, chain and signatures of {streams}{unsigned}{completeness}{copy}"))
    }
}

fn is_absence(problem: &Problem) -> bool {
    matches!(problem.cause, Cause::Missing | Cause::CutShort)
}
