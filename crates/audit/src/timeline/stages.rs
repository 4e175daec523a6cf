//! Follows a step's arguments through every request, edit and attempt.

use decision_ledger::format::{Decision, Resolution};
use decision_ledger_calls::{
    Attempt, Place, State, Verdict,
    keys::{Map, Set},
};
use serde_json::Value;

use super::{
    judged::Judged,
    step::{NamedAttempt, Stage, Step},
};

/// Numbers the things of a step that have one name, where there are several.
fn numbered(names: Vec<&str>) -> Vec<String> {
    let mut counts = Map::<&str, usize>::default();
    names.iter().for_each(|name| *counts.entry(name).or_default() += 1);
    let mut so_far = Map::<&str, usize>::default();
    let title = |name| {
        let number = so_far.entry(name).or_default();
        *number += 1;
        match (name, counts[name]) {
            ("run", 1) => "executed".into(),
            (_, 1) => name.into(),
            _ => format!("{name} {number}"),
        }
    };
    names.into_iter().map(title).collect()
}

fn name_of(attempt: &Attempt) -> &'static str {
    match attempt.state() {
        _ if attempt.is_run() => "run",
        State::Refused if attempt.entry.is(Decision::ToolCall) => "entered",
        State::Refused => "refused",
        State::Substituted => "substituted",
        State::NotStarted => "not started",
        _ => "attempted",
    }
}

pub(super) fn attempts_of(step: &Step, judged: &Judged) -> Vec<NamedAttempt> {
    let events = step.events.iter().enumerate().filter(|(_, event)| event.summary.is_attempt());
    let attempts: Vec<_> = events.filter_map(|(at, event)| Some((at, judged.attempt(event.summary.place)?))).collect();
    let titles = numbered(attempts.iter().map(|(_, (attempt, _))| name_of(attempt)).collect());
    let named = attempts.into_iter().zip(titles).map(|((event, (_, ruling)), title)| NamedAttempt {
        title,
        event,
        verdict: ruling.verdict.as_ref().map(Verdict::grade),
    });
    named.collect()
}

/// The title of each request and each edit, by its position among the step's events.
fn requests_and_edits(step: &Step, judged: &Judged) -> Map<usize, String> {
    let summaries = || step.events.iter().map(|event| &event.summary);
    let approvals = summaries().filter(|entry| entry.is_answer() && entry.resolution == Some(Resolution::Approved));
    let approved: Set<Place> = approvals.filter_map(|answer| Some(judged.request_of(answer.place)?.place)).collect();
    let (mut positions, mut names) = (Vec::new(), Vec::new());
    for (position, entry) in summaries().enumerate() {
        let is_edit = entry.is_answer() && entry.resolution == Some(Resolution::Edited);
        if is_edit || entry.is_request() {
            positions.push(position);
            names.push(if is_edit || approved.contains(&entry.place) { "approved" } else { "asked" });
        }
    }
    positions.into_iter().zip(numbered(names)).collect()
}

/// The step must have its attempts and its proposed arguments.
pub(super) fn stages_of(step: &Step, judged: &Judged) -> Vec<Stage> {
    let mut titles = requests_and_edits(step, judged);
    titles.extend(step.attempts.iter().map(|attempt| (attempt.event, attempt.title.clone())));
    let mut stages = Vec::<Stage>::new();
    let mut add = |title: String, args: &Value, basis: Option<usize>| {
        let basis = basis.unwrap_or(stages.len().saturating_sub(1));
        stages.push(Stage { title, args: args.clone(), basis });
        stages.len() - 1
    };
    step.proposed_args.iter().for_each(|args| _ = add("proposed".into(), args, None));
    let mut stage_of_entry = Map::<Place, usize>::default();
    for (position, event) in step.events.iter().enumerate() {
        let Some((title, args)) = titles.remove(&position).zip(event.entry.args.as_ref()) else { continue };
        let ruling = judged.attempt(event.summary.place).map(|(_, ruling)| ruling);
        let approved = ruling.and_then(|ruling| stage_of_entry.get(&ruling.approved()?.place)).copied();
        stage_of_entry.insert(event.summary.place, add(title, args, approved));
    }
    stages
}
