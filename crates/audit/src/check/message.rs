//! Puts a finding into words.

use decision_ledger::format::{Decision, Entry, Kind, Resolution};
use decision_ledger_calls::{
    Doubt, FindingKind, PendingFinding, Violation,
    arguments::{Comparison, changers, changes_between, compare},
    enforcement::Prevention,
    resolution_of,
};

use crate::describe::{self, moment, name, names};

const MAX_CHANGES: usize = 3;
const MAX_SESSIONS: usize = 5;

/// `entries` are the evidence and then the subject. `None` where the kind's own meaning says it all.
pub(super) fn message(finding: &PendingFinding, entries: &[Entry]) -> Option<String> {
    let (first, subject) = (entries.first()?, entries.last()?);
    let answer = entries.iter().rfind(|entry| entry.decision == Some(Decision::ConfirmationResolved));
    let answered = answer.map(|answer| format!(" ({})", describe::approver(answer))).unwrap_or_default();
    let tool = subject.tool.as_deref().map_or("a tool".into(), name);
    Some(match finding.kind {
        FindingKind::ChangedAfterApproval => match Difference::of(first, answer, subject) {
            Difference::Tool(approved) => format!("{tool} ran, but it was {approved} that was approved"),
            Difference::Arguments(changes) => format!("{tool} ran with arguments that were not approved: {changes}"),
        },
        FindingKind::Prevented => prevented(&tool, entries, answer)?,
        FindingKind::ApprovalUsedTwice => {
            let earlier = entries.iter().find(|entry| entry.decision == Some(Decision::ToolCall))?;
            format!("{tool} ran again on an approval that was used at {}", moment(earlier.timestamp?))
        }
        FindingKind::RanAfterRejection => {
            let applied = subject.confirmation.as_ref().and_then(|confirmation| confirmation.resolution);
            let flipped =
                if applied == Some(Resolution::Approved) { "; the framework was given an approval" } else { "" };
            format!("{tool} ran although it was rejected{answered}{flipped}")
        }
        FindingKind::RanWithoutApproval => {
            format!("{tool} needed approval, and ran with no signed answer that allows it")
        }
        FindingKind::OutcomeUnknown if finding.has_unsigned_outcome => {
            format!("{tool} was started, and its only outcome is unsigned: it may or may not have acted")
        }
        FindingKind::OutcomeUnknown if subject.kind == Kind::Proposal => {
            format!("{tool} was proposed, and its writer is not seen running: it may or may not have run")
        }
        FindingKind::OutcomeUnknown => {
            let has_claimed = is_enforced(subject) && !subject.resolution.is_some_and(Resolution::denies);
            let spent = if has_claimed { ", and its approval is spent" } else { "" };
            format!("{tool} was started, and its writer is not seen running: it may or may not have acted{spent}")
        }
        FindingKind::Gap => format!("{}{}", describe::gap(subject.gap.as_ref()?), affected_sessions(subject)),
        FindingKind::RequestOpen if subject.tool.is_some() => format!("{tool} is waiting for an answer"),
        FindingKind::InProgress => format!("{tool} has no outcome yet, and may still be running"),
        FindingKind::AnswerIgnored if is_enforced(subject) && resolution_of(subject).allows() => format!(
            "no attempt followed the answer `{}`{answered}; if a worker claimed it and then stopped, the approval is spent",
            resolution_of(subject)
        ),
        FindingKind::AnswerIgnored => format!("no attempt followed the answer `{}`{answered}", resolution_of(subject)),
        FindingKind::RetriedAfterRefusal => {
            format!(
                "{tool} was refused {}, and later ran{}",
                describe::decider(first),
                with_which_arguments(first, subject)
            )
        }
        FindingKind::GuardRemoved => {
            let (before, after) = (&first.setup.as_ref()?.guards, &subject.setup.as_ref()?.guards);
            let is_gone = |name: &&String| after.iter().all(|guard| guard.name != **name);
            let agent = subject.agent.as_deref().map_or("unnamed".into(), name);
            format!("agent {agent} runs without {}", names(before.iter().map(|guard| &guard.name).filter(is_gone)))
        }
        FindingKind::EnteredAfterRejection => {
            format!("{tool} was entered with a rejection{answered}; only the tool knows whether it obeyed")
        }
        FindingKind::EnteredAgain => format!("{tool} was left pending, and entered again under the same approval"),
        FindingKind::ApprovalUnsigned => format!("{tool} ran on an answer that was never signed, so it proves nothing"),
        FindingKind::RequestNotSeen => {
            format!("{tool} ran as approved{answered}, but its request was never seen, so nothing was compared")
        }
        FindingKind::NotChecked => format!("{tool} was not checked: {}", cause(finding.doubt?)?),
        FindingKind::RequestOpen
        | FindingKind::UnreadableLines
        | FindingKind::VerificationFailed
        | FindingKind::NotUnderstood => return None,
    })
}

fn is_enforced(entry: &Entry) -> bool {
    entry.confirmation.as_ref().is_some_and(|confirmation| confirmation.enforced)
}

/// The ledger judged by its claims, so the entries that would show why may be missing here.
fn prevented(tool: &str, entries: &[Entry], answer: Option<&Entry>) -> Option<String> {
    let refusal = entries.last()?;
    let prevention = Prevention::of(refusal)?;
    let find = |decision| entries.iter().find(|entry| entry.decision == Some(decision));
    let detail = match prevention {
        Prevention::Violation(Violation::UsedAgain) => match find(Decision::ToolCall).and_then(|run| run.timestamp) {
            Some(time) => format!(" by the run at {}", moment(time)),
            // Erasure may have taken the id that tied the two.
            None if refusal.is_erased() => String::new(),
            None => "; no run on it is recorded, as when a worker stops between the claim and the tool".into(),
        },
        Prevention::Violation(Violation::Changed) => {
            let request = find(Decision::ConfirmationRequired).filter(|it| !it.is_erased() && !refusal.is_erased());
            match request.map(|request| Difference::of(request, answer, refusal)) {
                Some(Difference::Tool(approved)) => format!(": it was {approved} that was approved"),
                Some(Difference::Arguments(changes)) => format!(": {changes}"),
                None => String::new(),
            }
        }
        Prevention::Violation(Violation::AfterRejection) => {
            match answer.map(|answer| (answer, resolution_of(answer))) {
                Some((rejection, said)) if said.denies() => format!(" ({})", describe::approver(rejection)),
                Some(_) => ", and a rejection is final".into(),
                None => String::new(),
            }
        }
        Prevention::NotChecked => "; masked values can be compared only by workers with one signing key".into(),
        Prevention::ClaimFailed => "; the worker's log has the cause".into(),
        Prevention::Violation(Violation::WithoutApproval) | Prevention::RequestNotSeen | Prevention::Expired => {
            String::new()
        }
    };
    Some(format!("{tool} was prevented from running, because {}{detail}", prevention.reason()))
}

/// How an attempt differs from what was approved, in words.
enum Difference {
    /// The tool that was approved.
    Tool(String),
    Arguments(String),
}

impl Difference {
    fn of(request: &Entry, answer: Option<&Entry>, attempt: &Entry) -> Self {
        let approved = answer.filter(|answer| resolution_of(answer) == Resolution::Edited).unwrap_or(request);
        if let Some(asked) = approved.tool.as_ref().or(request.tool.as_ref())
            && attempt.tool.as_ref().is_some_and(|tool| tool != asked)
        {
            return Self::Tool(name(asked));
        }
        let changes = changes_between(approved, attempt);
        let mut what: Vec<_> = changes.iter().take(MAX_CHANGES).map(describe::change).collect();
        if changes.is_empty() {
            what.push("in a value that is not stored whole".into());
        } else if changes.len() > MAX_CHANGES {
            what.push("and more".into());
        }
        let who = match changers(attempt).as_slice() {
            [] => "no guard was seen to change them".into(),
            guards => format!("changed by {}", names(guards)),
        };
        Self::Arguments(format!("{} ({who})", what.join(", ")))
    }
}

/// It says nothing where masks hide whether they were the same.
fn with_which_arguments(refusal: &Entry, run: &Entry) -> &'static str {
    match compare(refusal, run) {
        Comparison::Same => " with the same arguments",
        Comparison::Different => " with other arguments",
        Comparison::Masked | Comparison::NotRecorded => "",
    }
}

fn affected_sessions(gap: &Entry) -> String {
    let mut ids: Vec<_> = gap.affected.iter().filter_map(|session| session.session_id.as_ref()).collect();
    ids.dedup();
    match ids.len() {
        0 => String::new(),
        1 => format!(" (session {})", names(ids)),
        count @ ..=MAX_SESSIONS => format!(" ({count} sessions: {})", names(ids)),
        count => format!(" ({count} sessions: {}, and more)", names(ids.into_iter().take(MAX_SESSIONS))),
    }
}

/// `None` for a doubt that has a notice of its own.
fn cause(doubt: Doubt) -> Option<&'static str> {
    match doubt {
        Doubt::Erased => Some("what would decide it was erased"),
        Doubt::Pruned => Some("its request or its answer may have been pruned"),
        Doubt::Lost => Some("its session lost entries in a gap just before it"),
        Doubt::NotUnderstood => Some("its answer is not understood to approve or to reject"),
        Doubt::ArgumentsNotRecorded => Some("the arguments that were approved, or that ran, were not recorded"),
        Doubt::ArgumentsMasked => Some("its arguments are masked, and have no digests under one key to compare"),
        Doubt::OrderUnknown => Some("it ran before its approval, unless the clocks of two workers disagree"),
        Doubt::NotSignedYet => Some("its approval is not signed yet"),
        Doubt::RequestNotSeen | Doubt::NeverSigned | Doubt::EnteredAfterRejection | Doubt::EnteredAgain => None,
    }
}
