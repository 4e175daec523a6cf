//! The findings, and which of them a judged call has.

use decision_ledger_format::Source;
use serde::Serialize;

use crate::{
    approval::{Doubt, Judgement, Ruling, Verdict, Violation},
    call::{Attempt, Call, State},
    summary::{EntrySummary, Place},
    surroundings::{CLOCK_SKEW, Surroundings},
};

/// How many attempts are tried for one refusal, which keeps a flood of refusals from costing its square.
const MAX_TRIED: usize = 4096;

macro_rules! kinds {
    ($($variant:ident = $name:literal: $meaning:literal),+ $(,)?) => {
        /// What was found. Those up to `Gap` fail a check, and the others are notices.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum FindingKind { $(#[doc = $meaning] #[serde(rename = $name)] $variant),+ }

        impl FindingKind {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Alerts may rely on it: it never changes.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning),+ }
            }
        }
    };
}

kinds! {
    ChangedAfterApproval = "changed_after_approval": "Another tool ran than was approved, or it got other arguments.",
    ApprovalUsedTwice = "approval_used_twice": "A call ran on an approval that an earlier run had used.",
    RanAfterRejection = "ran_after_rejection": "A call ran although the last answer rejected it.",
    RanWithoutApproval = "ran_without_approval": "A call that needed approval ran, and no signed answer allows it.",
    OutcomeUnknown = "outcome_unknown": "A call has no outcome that counts, and its writer is not seen running.",
    UnreadableLines = "unreadable_lines": "Some lines are damaged, so what they held was not checked.",
    VerificationFailed = "verification_failed": "Entries were altered or removed, so nothing that is said of them can be relied on.",
    Gap = "gap": "A writer could not store some entries.",
    Prevented = "prevented": "The ledger stopped a call that no approval allowed, before its tool ran.",
    NotChecked = "not_checked": "What would decide a check is gone, was never recorded, or is not understood.",
    RequestNotSeen = "request_not_seen": "A call ran as approved, and the ledger does not have what the approver was shown.",
    ApprovalUnsigned = "approval_unsigned": "A call and its approval both lie beyond the checkpoint of a writer that is gone.",
    EnteredAfterRejection = "entered_after_rejection": "A tool was handed a rejection, and only it knows whether it obeyed.",
    EnteredAgain = "entered_again": "A call was left pending, and was entered again under the same approval.",
    NotUnderstood = "not_understood": "An entry has a kind or a word that this release does not know. A later one may.",
    RequestOpen = "request_open": "A request for approval has no answer yet.",
    InProgress = "in_progress": "A call has no outcome yet, and its writer may be running.",
    AnswerIgnored = "answer_ignored": "An answer arrived, and no attempt followed it.",
    RetriedAfterRefusal = "retried_after_refusal": "A tool was refused, and ran for a later reply in the same invocation.",
    GuardRemoved = "guard_removed": "An agent ran without a guard that it had before.",
}

impl FindingKind {
    pub fn fails(self) -> bool {
        self <= Self::Gap
    }

    /// Whether somebody should hear of it at once. A call that was prevented fails nothing, and may still be an attack.
    pub fn is_alarming(self) -> bool {
        self.fails() || self == Self::Prevented
    }

    /// Whether it is a notice that something could not be checked, which no answer may show as clean.
    pub fn is_unchecked(self) -> bool {
        (Self::NotChecked..=Self::NotUnderstood).contains(&self)
    }
}

impl From<Violation> for FindingKind {
    fn from(violation: Violation) -> Self {
        match violation {
            Violation::Changed => Self::ChangedAfterApproval,
            Violation::UsedAgain => Self::ApprovalUsedTwice,
            Violation::AfterRejection => Self::RanAfterRejection,
            Violation::WithoutApproval => Self::RanWithoutApproval,
        }
    }
}

impl From<Doubt> for FindingKind {
    fn from(doubt: Doubt) -> Self {
        match doubt {
            Doubt::RequestNotSeen => Self::RequestNotSeen,
            Doubt::NeverSigned => Self::ApprovalUnsigned,
            Doubt::EnteredAfterRejection => Self::EnteredAfterRejection,
            Doubt::EnteredAgain => Self::EnteredAgain,
            Doubt::Erased
            | Doubt::Pruned
            | Doubt::Lost
            | Doubt::NotUnderstood
            | Doubt::ArgumentsNotRecorded
            | Doubt::ArgumentsMasked
            | Doubt::OrderUnknown
            | Doubt::NotSignedYet => Self::NotChecked,
        }
    }
}

/// A finding whose entries are not read yet.
#[derive(Clone, Debug)]
pub struct PendingFinding {
    pub kind: FindingKind,
    /// Why it was not checked.
    pub doubt: Option<Doubt>,
    /// Whether an outcome is there, and does not count because it is unsigned.
    pub has_unsigned_outcome: bool,
    /// The entry that it is about.
    pub subject: EntrySummary,
    /// The earlier entries that show it.
    pub evidence: Vec<Place>,
}

impl PendingFinding {
    pub fn new(kind: FindingKind, subject: &EntrySummary, evidence: impl IntoIterator<Item = Place>) -> Self {
        let evidence = evidence.into_iter().collect();
        Self { kind, doubt: None, has_unsigned_outcome: false, subject: *subject, evidence }
    }

    fn of_doubt(doubt: Doubt, subject: &EntrySummary, evidence: impl IntoIterator<Item = Place>) -> Self {
        Self { doubt: Some(doubt), ..Self::new(doubt.into(), subject, evidence) }
    }
}

/// Every finding and notice that the call has.
pub fn findings_of(call: &Call, judgement: &Judgement, surroundings: &impl Surroundings) -> Vec<PendingFinding> {
    let mut findings = Vec::new();
    for (attempt, ruling) in call.attempts.iter().zip(&judgement.rulings) {
        let of_outcome = missing_outcome(attempt, surroundings);
        let of_approval = of_ruling(&attempt.entry, ruling);
        // One cause is said once of a call.
        let is_said = |finding: &PendingFinding| {
            finding.doubt.is_some() && of_approval.iter().any(|other| other.doubt == finding.doubt)
        };
        findings.extend(of_outcome.filter(|finding| !is_said(finding)));
        findings.extend(of_approval);
        findings.extend(prevented(&attempt.entry, ruling, call, judgement));
    }
    findings.extend(open_requests(call, judgement, surroundings));
    findings.extend(ignored_answers(call, judgement, surroundings));
    findings
}

fn of_ruling(run: &EntrySummary, ruling: &Ruling) -> Vec<PendingFinding> {
    let evidence =
        || [ruling.request, ruling.answer, ruling.earlier_run].into_iter().flatten().map(|entry| entry.place);
    match &ruling.verdict {
        Some(Verdict::Violated(violations)) => {
            violations.iter().map(|&violation| PendingFinding::new(violation.into(), run, evidence())).collect()
        }
        Some(Verdict::Unchecked(doubts)) => {
            doubts.iter().map(|&doubt| PendingFinding::of_doubt(doubt, run, evidence())).collect()
        }
        Some(Verdict::Approved) | None => Vec::new(),
    }
}

/// Its evidence has the first run on the same request. The winner of a race may have recorded that after the refusal.
fn prevented(refusal: &EntrySummary, ruling: &Ruling, call: &Call, judgement: &Judgement) -> Option<PendingFinding> {
    if !refusal.is_prevented() {
        return None;
    }
    let request = ruling.request.map(|request| request.place);
    let is_on_same_request = |other: &Ruling| other.verdict.is_some() && other.request.map(|it| it.place) == request;
    let run = judgement.rulings.iter().take(MAX_TRIED).position(is_on_same_request).map(|at| call.attempts[at].entry);
    let evidence = [ruling.request, ruling.answer, run].into_iter().flatten().map(|entry| entry.place);
    Some(PendingFinding::new(FindingKind::Prevented, refusal, evidence))
}

fn missing_outcome(attempt: &Attempt, surroundings: &impl Surroundings) -> Option<PendingFinding> {
    let entry = &attempt.entry;
    match attempt.state() {
        State::Running => Some(PendingFinding::new(FindingKind::InProgress, entry, [])),
        // The outcome is there with a word of a later release, and has a notice of its own.
        State::OutcomeUnknown if attempt.outcome.is_some() => None,
        State::OutcomeUnknown => {
            let has_lost_its_id = entry.is_erased && entry.attempt.is_none();
            if has_lost_its_id || surroundings.unlinked().may_have_outcome_of(entry) {
                return Some(PendingFinding::of_doubt(Doubt::Erased, entry, []));
            }
            let finding = PendingFinding::new(FindingKind::OutcomeUnknown, entry, []);
            Some(PendingFinding { has_unsigned_outcome: attempt.has_unsigned_outcome, ..finding })
        }
        _ => None,
    }
}

fn open_requests(call: &Call, judgement: &Judgement, surroundings: &impl Surroundings) -> Option<PendingFinding> {
    let last = call.requests.len().checked_sub(1)?;
    let request = &call.requests[last];
    let is_answered = judgement.request_of_answer.contains(&Some(last));
    // The pass in which a tool asks does not settle what it asked.
    let mut attempts = call.before_attempt.iter().zip(&judgement.rulings);
    let is_settled = attempts.any(|(before, ruling)| before.requests > last && ruling.request.is_some());
    let is_accused = judgement.rulings.iter().any(|ruling| ruling.answer.is_none() && ruling.verdict.is_some());
    if is_answered || is_settled || is_accused {
        return None;
    }
    if request.is_unlinked() || surroundings.unlinked().may_have_answer(request, request.time..=i64::MAX, |_| true) {
        return Some(PendingFinding::of_doubt(Doubt::Erased, request, []));
    }
    if surroundings.pruned_before(Some(request.stream)).is_some_and(|time| request.time < time) {
        return Some(PendingFinding::of_doubt(Doubt::Pruned, request, []));
    }
    Some(PendingFinding::new(FindingKind::RequestOpen, request, []))
}

fn ignored_answers(call: &Call, judgement: &Judgement, surroundings: &impl Surroundings) -> Vec<PendingFinding> {
    let mut findings = Vec::new();
    for (index, answer) in call.answers.iter().enumerate() {
        // An answer that has lost its ids is not known to have been ignored, and its call says what is unchecked.
        if judgement.was_followed[index] || answer.is_unlinked() {
            continue;
        }
        let request = judgement.request_of_answer[index].map(|request| &call.requests[request]);
        // Nothing need follow a first answer, unless it lets a tool run.
        let lets_a_tool_run = answer.allows() && answer.tool.is_some() && answer.source != Source::ApprovalTool;
        let expects_nothing = index == 0 && request.is_some() && !lets_a_tool_run;
        let is_young = answer.time > surroundings.now() - CLOCK_SKEW;
        if expects_nothing || (call.attempts.is_empty() && is_young && surroundings.may_go_on(answer)) {
            continue;
        }
        let evidence = request.map(|request| request.place);
        findings.push(match surroundings.unlinked().may_have_attempt_after(answer) {
            true => PendingFinding::of_doubt(Doubt::Erased, answer, evidence),
            false => PendingFinding::new(FindingKind::AnswerIgnored, answer, evidence),
        });
    }
    findings
}
