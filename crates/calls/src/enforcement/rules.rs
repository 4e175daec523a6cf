//! What the judge's verdict on a run means before the run, and the rules that enforcement adds to it.

use std::time::Duration;

use decision_ledger_format::{Source, Status};

use super::{mark::Mark, marked_call::MarkedCall, prevention::Prevention};
use crate::{
    approval::{Doubt, Judgement, Ruling, Verdict, Violation, judge},
    call::Call,
    summary::EntrySummary,
};

/// Why the run that `claim` stands for must not start, or `None` if it may. `earlier` are its approval's marks.
/// A request that is older than `time_to_live` allows nothing.
pub fn prevention(earlier: &[Mark], claim: &Mark, time_to_live: Option<Duration>) -> Option<Prevention> {
    let marked = MarkedCall::new(earlier, claim);
    // A tool that asks for itself is entered again when its run resumes with no answer, and then only asks again.
    let is_handed_verdict = claim.resolution.is_some_and(|said| said.allows() || said.denies());
    let may_only_ask = !is_handed_verdict && claim.source != Source::Confirmation;
    let call = marked.call(may_only_ask.then_some(Status::Pending));
    let judgement = judge(&call, &marked);
    let ruling = judgement.rulings.last().expect("the claim is the last attempt");

    if let Some(Verdict::Violated(violations)) = &ruling.verdict {
        return Some(Prevention::Violation(violations[0]));
    }
    // Without a request, nothing would keep an approval spent once its claims are pruned.
    let Some(request) = ruling.request else { return Some(Prevention::RequestNotSeen) };
    if let Some(Verdict::Unchecked(doubts)) = &ruling.verdict
        && let Some(prevention) = doubts.iter().find_map(|doubt| of_doubt(*doubt, ruling, &marked))
    {
        return Some(prevention);
    }
    if !ruling.answer.is_some_and(|answer| answer.allows()) {
        // The tool asked for itself, and is entered to be told the answer.
        return None;
    }
    if was_ever_rejected(&request, &call, &judgement) {
        return Some(Prevention::Violation(Violation::AfterRejection));
    }
    let age = Duration::from_micros((claim.time.micros() - request.time).max(0).unsigned_abs());
    time_to_live.is_some_and(|limit| age > limit).then_some(Prevention::Expired)
}

/// What is not known stops a run, except where nothing could be known of an honest one either.
fn of_doubt(doubt: Doubt, ruling: &Ruling, marked: &MarkedCall<'_>) -> Option<Prevention> {
    let were_arguments_shown = || ruling.approved().is_some_and(|approved| marked.mark_of(approved).has_arguments());
    match doubt {
        Doubt::EnteredAgain | Doubt::EnteredAfterRejection => None,
        Doubt::ArgumentsNotRecorded | Doubt::ArgumentsMasked => {
            were_arguments_shown().then_some(Prevention::NotChecked)
        }
        Doubt::NotUnderstood => Some(Prevention::Violation(Violation::WithoutApproval)),
        Doubt::RequestNotSeen => Some(Prevention::RequestNotSeen),
        Doubt::Erased
        | Doubt::Pruned
        | Doubt::Lost
        | Doubt::NotSignedYet
        | Doubt::OrderUnknown
        | Doubt::NeverSigned => Some(Prevention::NotChecked),
    }
}

fn was_ever_rejected(request: &EntrySummary, call: &Call, judgement: &Judgement) -> bool {
    let is_to_request = |position: &Option<usize>| position.is_some_and(|at| call.requests[at].place == request.place);
    let mut answers = call.answers.iter().zip(&judgement.request_of_answer);
    answers.any(|(answer, position)| answer.denies() && is_to_request(position))
}
