//! The list of a timeline's steps, beside the account of the chosen one.

use decision_ledger_audit::{
    Filter,
    describe::{Tone, moment, name, number},
    timeline::{Event, Step, Timeline},
};
use maud::{Html, html};

use super::{
    account::{account, title},
    address::Address,
    page::badge,
};

const PAGE_SIZE: usize = 200;
const MAX_EVENTS: usize = 20;
const DAY: &str = "2027-01-02 ";

/// The most pressing thing about a step.
pub fn tone(step: &Step) -> Tone {
    let mut tones: Vec<_> = step.events.iter().map(|event| event.tone).collect();
    if step.is_altered() || step.findings.iter().any(|finding| finding.fails) {
        return Tone::Alarm;
    }
    if step.findings.iter().any(|finding| finding.finding.is_unchecked()) {
        tones.retain(|tone| *tone != Tone::Approved);
        tones.push(Tone::Waiting);
    }
    [Tone::Alarm, Tone::Refused, Tone::Approved, Tone::Waiting]
        .into_iter()
        .find(|tone| tones.contains(tone))
        .unwrap_or(Tone::Plain)
}

/// This page, with that step chosen.
pub fn link_to_step(step: &Step, address: &Address) -> String {
    let approval = step.lasting_approval_id().unwrap_or_default();
    address.with(&[("step", ""), ("call", ""), ("at", &step.anchor().to_string()), ("approval", approval)])
}

/// `chosen` is a position among the timeline's steps.
pub fn beside_account(timeline: &Timeline, chosen: usize, marks: &Filter, address: &Address) -> Html {
    let steps = &timeline.steps;
    let start = chosen / PAGE_SIZE * PAGE_SIZE;
    let shown = &steps[start..steps.len().min(start + PAGE_SIZE)];
    let is_chosen = |step: &Step| step.number == steps[chosen].number;
    html! {
        div.split {
            div.steps {
                @if let Some(earlier) = steps[..start].last() { a.button href=(link_to_step(earlier, address)) { "Earlier steps" } }
                ol { @for step in shown {
                    li.(tone(step).name()).{ "depth-" (step.depth.min(3)) }.marked[step.is_marked()].altered[step.is_altered()] {
                        a.step data-item href=(link_to_step(step, address)) data-lasting=(address.link_to(&step.anchor(), step.lasting_approval_id()))
                            aria-controls={ "step-" (step.number) } aria-current=[is_chosen(step).then_some("step")] { (summary(step, timeline)) }
                    }
                } }
                @if let Some(later) = steps.get(start + PAGE_SIZE) { a.button href=(link_to_step(later, address)) { "Later steps" } }
            }
            aside.card { @for step in shown {
                article.account.altered[step.is_altered()] id={ "step-" (step.number) } hidden[!is_chosen(step)] { (account(step, timeline, marks, address)) }
            } }
        }
    }
}

fn summary(step: &Step, timeline: &Timeline) -> Html {
    let names_agent = step.agent != timeline.steps[0].agent;
    let began = moment(step.events[0].timestamp);
    let events: Vec<_> = step.events.iter().filter(|event| !event.is_implied).collect();
    html! {
        span.marker { (step.number) }
        div.body {
            div.title {
                b { (title(step)) }
                @if step.is_altered() { (badge(Tone::Alarm, "altered")) }
                @if step.is_marked() { span.match { "matches" } }
                @if let Some(agent) = step.agent.as_deref().filter(|_| names_agent) { span.muted { "agent " (name(agent)) } }
                @if timeline.owners.len() > 1 { span.muted.whose { (step.session_name.describe(Some(&timeline.id))) } }
                @for after in step.events.iter().filter_map(|event| event.first_action_after).take(1) { span.after { "first action after " (after) } }
                time { (if timeline.spans_days() { &began } else { &began[DAY.len()..] }) }
            }
            @if let Some(arguments) = step.brief_arguments(160) { code.arguments { (arguments) } }
            div.events { @for one in events.iter().take(MAX_EVENTS) { (event(one, &began[..DAY.len()])) } }
            @if events.len() > MAX_EVENTS { span.muted { "and " (number((events.len() - MAX_EVENTS) as u64)) " more" } }
            @for lead in step.leads().take(3) { div.lead { @for (at, part) in lead.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } } }
            @for finding in step.findings.iter().take(MAX_EVENTS) { div.finding.(if finding.fails { "alarm" } else { "waiting" }) { (finding.message) } }
        }
    }
}

/// It has its own date if that is not the day on which its step began.
fn event(event: &Event, day_of_step: &str) -> Html {
    let time = moment(event.timestamp);
    html! {
        (badge(event.tone, event.label))
        span {
            (event.detail)
            @if !time.starts_with(day_of_step) { " " time.muted { (time) } }
            @if event.unsigned { " " span.unsigned { "unsigned" } }
            @if event.altered { " " (badge(Tone::Alarm, "altered")) }
        }
    }
}
