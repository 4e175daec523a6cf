//! Which request each answer is to, and which answer each attempt goes by.

use crate::{
    call::{Call, State},
    summary::EntrySummary,
    surroundings::CLOCK_SKEW,
};

/// How many later answers are tried for one attempt, which keeps a flood of answers from costing its square.
const MAX_TRIED: usize = 32;

/// An answer is to the latest request that has none yet, or else to the latest. So a request that is added after an
/// answer was never approved by it.
pub(super) fn requests_of_answers(call: &Call) -> Vec<Option<usize>> {
    let mut unanswered = Vec::new();
    let mut requests_seen = 0;
    let mut requests = Vec::with_capacity(call.answers.len());
    for (index, (answer, before)) in call.answers.iter().zip(&call.before_answer).enumerate() {
        unanswered.extend(requests_seen..before.requests);
        requests_seen = requests_seen.max(before.requests);
        // After an attempt, it may be to the next request, which another writer's clock has put after it.
        let follows_attempt = index > 0 && before.attempts > call.before_answer[index - 1].attempts;
        let is_early = |next: &EntrySummary| follows_attempt && may_be_out_of_order(answer, next);
        let next_has_answer = call.before_answer.get(index + 1).is_some_and(|next| next.requests > requests_seen);
        if unanswered.is_empty()
            && call
                .requests
                .get(requests_seen)
                .is_some_and(|next| requests_seen == 0 || is_early(next) && !next_has_answer)
        {
            unanswered.push(requests_seen);
            requests_seen += 1;
        }
        requests.push(unanswered.pop().or(requests_seen.checked_sub(1)));
    }
    requests
}

/// The last answer before the attempt, or else an approval that another writer's clock may have put after it.
pub(super) fn answer_for(call: &Call, attempt: usize) -> Option<usize> {
    let attempt_entry = &call.attempts[attempt].entry;
    // A tool that is left pending with no answer has only asked again.
    let may_have_acted = call.attempts[attempt].state() != State::Pending;
    let is_late_approval = |answer: &EntrySummary| {
        (may_have_acted || attempt_entry.allows()) && answer.allows() && may_be_out_of_order(attempt_entry, answer)
    };
    let last_before = call.before_attempt[attempt].answers.checked_sub(1);
    last_before.or_else(|| call.answers.iter().take(MAX_TRIED).position(is_late_approval))
}

/// Which of its step's requests a run is held to, if it cites none. They are given newest first.
///
/// It is the newest, but a further question of the tool's own, such as for a code, does not replace the approval on
/// which the tool was entered.
pub(crate) fn request_of_uncited_run<T>(
    requests: impl Iterator<Item = T>,
    is_tools_own: impl Fn(&T) -> bool,
) -> Option<T> {
    let mut oldest = None;
    for request in requests {
        if !is_tools_own(&request) {
            return Some(request);
        }
        oldest = Some(request);
    }
    oldest
}

fn may_be_out_of_order(earlier: &EntrySummary, later: &EntrySummary) -> bool {
    earlier.stream != later.stream && later.time - earlier.time <= CLOCK_SKEW
}
