//! Tells each step as its judged calls have it. Nothing is decided here.

use decision_ledger::format::{AuthorityMode, Decision, Entry, Evidence, Kind, Source};
use decision_ledger_calls::{
    Attempt, EntrySummary, Place, State, Verdict,
    arguments::{changers, changes},
    keys::Map,
};

use super::{
    judged::Judged,
    stages,
    step::{Event, SessionName, Step},
};
use crate::describe::{self, Tone, name};

/// Fills in everything about a step that its own entries say.
pub(super) fn narrate(step: &mut Step, judged: &Judged) {
    let positions: Map<Place, usize> = step.events.iter().map(|event| event.summary.place).zip(0..).collect();
    summarise(step, judged, &positions);
    for position in 0..step.events.len() {
        let summary = step.events[position].summary;
        let attempt = judged.attempt(summary.place).map(|(attempt, _)| attempt);
        step.state = step.state.then(attempt.map_or(State::of(&summary), Attempt::state));
        match attempt {
            Some(attempt) if summary.is(Decision::ToolCall) => {
                let outcome = attempt.outcome.and_then(|outcome| positions.get(&outcome.place));
                let outcome = outcome.map(|&position| {
                    step.events[position].is_implied = true;
                    step.events[position].clone()
                });
                tell_run(&mut step.events[position], attempt, outcome.as_ref());
            }
            // A proposal is an attempt only while nothing has decided it.
            None if summary.kind == Kind::Proposal => step.events[position].is_implied = true,
            _ => {}
        }
        if let Some(request) = judged.request_of(summary.place) {
            let wait = describe::duration(summary.seconds_after(request));
            step.events[position].detail.push_str(&format!(", after {wait}"));
        }
    }
    tell_what_is_foreign(step);
}

fn summarise(step: &mut Step, judged: &Judged, positions: &Map<Place, usize>) {
    let entry_of = |summary: &EntrySummary| positions.get(&summary.place).map(|&position| &step.events[position].entry);
    let attempts = || step.events.iter().filter_map(|event| judged.attempt(event.summary.place));
    let last_run = attempts().rfind(|(attempt, _)| attempt.is_run()).and_then(|(attempt, _)| entry_of(&attempt.entry));
    let verdicts = attempts().filter_map(|(_, ruling)| ruling.verdict.as_ref());
    let verdict = verdicts.map(Verdict::grade).max();

    // A step may have had several approvals. That of its last run counts, or else its last.
    let standings = || step.events.iter().rev().filter_map(|event| judged.standing(event.summary.place));
    let standing = standings().find(|ruling| ruling.verdict.is_some());
    let standing = standing.or_else(|| standings().find(|ruling| ruling.request.is_some() || ruling.answer.is_some()));
    let standing = standing.cloned().unwrap_or_default();
    // An application may state the approver on the run itself.
    let answer = standing.answer.as_ref().map_or(last_run, entry_of);
    let approver = answer.and_then(|entry| entry.confirmation.as_ref()?.approver.clone());
    let approved_args = standing.approved().and_then(entry_of).and_then(|entry| entry.args.clone());
    let executed_args = last_run.and_then(|run| run.args.clone());
    let tool = last_run.and_then(|run| run.tool.clone()).or_else(|| step.first(|entry| entry.tool.clone()));

    step.tool = tool;
    step.verdict = verdict;
    step.approver = approver;
    step.approved_args = approved_args;
    step.executed_args = executed_args;
    step.wait_seconds = standing.wait_seconds();
    step.id =
        step.first(|entry| entry.attempt_id.clone()).or_else(|| step.first(|entry| entry.confirmation_id.clone()));
    step.agent = step.first(|entry| entry.agent.clone());
    step.erased = step.events.iter().any(|event| event.summary.is_erased);
    step.untrusted_rationale = step.first(|entry| entry.model_rationale.as_ref()?.text.clone());
    let is_from_session = |entry: &Entry| entry.recorded_at.is_some() && entry.framework.as_deref() == Some("adk");
    step.is_rationale_from_session =
        step.first(|entry| entry.model_rationale.as_ref()?.text.as_ref().map(|_| is_from_session(entry))) == Some(true);
    step.proposed_args = step.first(|entry| entry.proposed_args.clone().or_else(|| entry.args.clone()));

    let before = step.approved_args.as_ref().or(step.proposed_args.as_ref());
    if let Some((before, after)) = before.zip(step.executed_args.as_ref()) {
        step.changes = changes(before, after, step.was_cut());
    }
    step.changed_by = step.events.iter().flat_map(|event| changers(&event.entry)).collect();
    step.changed_by.sort();
    step.changed_by.dedup();
    step.attempts = stages::attempts_of(step, judged);
    step.stages = stages::stages_of(step, judged);
}

/// Whether the entry is a `tool_call` that says nothing of whose credential was used.
pub(super) fn lacks_authority(entry: &Entry) -> bool {
    let is_known = entry
        .authority
        .as_ref()
        .is_some_and(|authority| authority.mode != AuthorityMode::Unknown || authority.principal.is_some());
    entry.decision == Some(Decision::ToolCall) && !entry.is_erased() && !is_known
}

/// Folds the outcome into the event of its `tool_call`.
fn tell_run(event: &mut Event, attempt: &Attempt, outcome: Option<&Event>) {
    let state = attempt.state();
    let has_error = state == State::Ran && outcome.is_some_and(|outcome| describe::reports_error(&outcome.entry));
    (event.label, event.tone) = match state {
        State::Refused => ("ENTERED", Tone::Plain),
        State::Ran if has_error => ("RAN, ERROR", Tone::Waiting),
        State::Ran => ("RAN", Tone::Plain),
        State::Raised => ("RAN, RAISED", Tone::Waiting),
        State::Cancelled => ("RAN, CANCELLED", Tone::Waiting),
        State::Pending => ("RAN, PENDING", Tone::Plain),
        State::NotStarted => ("NOT STARTED", Tone::Quiet),
        State::Running => ("RUNNING", Tone::Waiting),
        _ if attempt.outcome.is_some() => ("OUTCOME NOT UNDERSTOOD", Tone::Waiting),
        _ if attempt.entry.is_erased && attempt.entry.attempt.is_none() => ("OUTCOME UNKNOWN", Tone::Waiting),
        _ => ("OUTCOME UNKNOWN", Tone::Alarm),
    };
    // The timeline says it once for all such calls.
    if lacks_authority(&event.entry) {
        event.detail.clear();
    }
    if event.summary.source == Source::Grant {
        event.add_detail("under a standing grant");
    }
    if event.entry.evidence == Some(Evidence::Reported) {
        event.add_detail("as reported");
    }
    if let Some(outcome) = outcome {
        event.unsigned |= outcome.unsigned;
        event.altered |= outcome.altered;
        if has_error || outcome.entry.replaced_by.is_some() || matches!(state, State::Raised | State::Cancelled) {
            event.add_detail(&describe::outcome(&outcome.entry));
        }
    }
}

/// Marks each decision that is about another tool, or is of another session, than its step.
fn tell_what_is_foreign(step: &mut Step) {
    for event in step.events.iter_mut().filter(|event| event.summary.decision.is_some()) {
        if let Some(tool) = event.entry.tool.clone().filter(|tool| Some(tool) != step.tool.as_ref()) {
            event.add_detail(&format!("for the tool {}", name(&tool)));
        }
        let sessions = event.summary.session().zip(step.session).filter(|_| event.summary.names_its_session());
        if sessions.is_some_and(|(own, of_step)| own.id != of_step.id || !own.owner.may_be(of_step.owner)) {
            event.add_detail(&format!("in {}", SessionName::of(&event.entry).describe(None)));
        }
    }
}
