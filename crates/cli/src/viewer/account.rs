//! The whole account of one step.

use decision_ledger::format::for_terminal;
use decision_ledger_audit::{
    EntryId, Filter,
    describe::{counted, moment, name},
    timeline::{ArgumentRow, ArgumentValue, Section, Step, Timeline},
};
use maud::{Html, html};

use super::address::Address;

/// With more arguments, those that did not change are folded away.
const MAX_UNFOLDED: usize = 12;

pub fn title(step: &Step) -> String {
    step.tool.as_deref().map_or("no tool".into(), name)
}

pub fn account(step: &Step, timeline: &Timeline, marks: &Filter, address: &Address) -> Html {
    let (background, main): (Vec<_>, Vec<_>) =
        step.account(&timeline.setups).into_iter().partition(|section| section.is_background);
    let as_stored = |id: EntryId| address.link("/entry", &[("at", &id.to_string()), ("stored", "1")]);
    let mut findings: Vec<_> = step.findings.iter().map(|finding| finding.finding).collect();
    findings.dedup();
    html! {
        h2 { span.muted { "Step " (step.number) } span.id { (title(step)) } time.muted { (moment(step.events[0].timestamp)) " UTC" } }
        @if step.is_altered() {
            div.finding.alarm role="alert" {
                b { "Altered." } " This step is not as it was signed, so nothing below can be relied on. See "
                @for event in step.events.iter().filter(|event| event.altered) { a href=(as_stored(EntryId::of(&event.entry))) { "entry " (event.entry.seq) } " " }
            }
        }
        @for kind in findings { div.finding.(if kind.fails() { "alarm" } else { "waiting" }) { code { (kind.name()) } (kind.meaning()) } }
        (arguments(step, marks))
        (sections(&main))
        section.said {
            h3 { (step.speaker()) }
            div.untrusted {
                p.caution { b { "Untrusted." }
                    @if step.is_rationale_from_session { " A guard or the application may have written it." }
                    @else { " What the model wrote, not why it acted." }
                }
                @match &step.untrusted_rationale {
                    Some(text) => blockquote { @for line in text.raw().trim().lines() { (for_terminal(line)) "\n" } },
                    None => p.muted { (step.why_no_rationale()) },
                }
            }
        }
        details {
            summary { "Configuration, ids and entries" }
            (sections(&background))
            section { h3 { "As stored" } p { @for event in &step.events {
                a href=(as_stored(EntryId::of(&event.entry))) { (event.label.to_lowercase()) } " "
            } } }
        }
    }
}

fn sections(sections: &[Section]) -> Html {
    html! {
        @for section in sections { section {
            h3 { (section.title) }
            dl { @for (label, text, tone) in &section.rows { dt { (label) } dd.(tone.name()) { (text) } } }
        } }
    }
}

fn arguments(step: &Step, marks: &Filter) -> Html {
    let table = step.argument_table(marks);
    let has_changed = table.rows.iter().any(ArgumentRow::has_changed);
    let (mut shown, mut folded) = (Vec::new(), Vec::new());
    for row in &table.rows {
        let is_telling = row.has_changed() || row.is_marked || row.first_seen.is_some();
        let has_room = table.rows.len() <= MAX_UNFOLDED || (!has_changed && shown.len() < MAX_UNFOLDED);
        if is_telling || has_room { &mut shown } else { &mut folded }.push(row);
    }
    let sameness = match step.is_altered() {
        true => Some("as they now stand in the ledger, which may not be what ran".into()),
        false => (!has_changed).then(|| format!("as {}", table.stages)),
    };
    let notes: Vec<_> = sameness.into_iter().chain(table.note.clone()).collect();
    html! {
        @if !table.rows.is_empty() { section {
            h3 { "Arguments" }
            div {
                dl.values { @for row in shown { (argument(row)) } }
                @if !folded.is_empty() { details.folded {
                    summary { (counted(folded.len() as u64, "more argument", "more arguments")) ", unchanged" }
                    dl.values { @for row in folded { (argument(row)) } }
                } }
                p.muted { (notes.join("; ")) }
            }
        } }
    }
}

fn argument(row: &ArgumentRow) -> Html {
    html! {
        dt { (row.name) @if row.is_marked { " " span.match { "matches" } } }
        dd {
            @for value in &row.values {
                @if row.has_changed() { div.stage { span.muted.has-changed[value.has_changed] { (value.stage) } (argument_value(value)) } } @else { (argument_value(value)) }
            }
            @if let Some(lead) = &row.first_seen { div.lead { (lead) } }
            @for words in &row.excerpts { div.untrusted {
                p.caution { b { "Untrusted." } " What that result said around it." }
                blockquote { (words) }
            } }
        }
    }
}

/// Where a value only lost something, nothing in it is marked, and the stage before shows what.
fn argument_value(value: &ArgumentValue) -> Html {
    html! {
        code { @for piece in &value.pieces {
            @if piece.differs { mark.changed[value.has_changed] { (piece.text) } } @else { (piece.text) }
        } }
    }
}
