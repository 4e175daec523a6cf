//! The list of sessions, with its filters and the activity chart.

use super::reading::{Ledger, Warned};
use decision_ledger::{Result, format::Decision};
use decision_ledger_audit::{
    Field, Filter,
    describe::{Tone, counted, cut, duration, moment, name, number},
    overview::{Overview, Query, Session},
};
use decision_ledger_sources::Question;
use maud::{Html, html};

use super::{
    chart::chart,
    page::{self, Address, Page, badge, field, link},
};

const PAGE_SIZE: usize = 50;
const MAX_PAGE: usize = 2000;

pub fn page(ledger: &Ledger, address: &Address) -> Result<Warned<Page>> {
    let mut filter = Filter::during(address.period()?);
    address.get("value").map_or(Ok(()), |text| filter.require_text(text))?;
    for &field in Field::ALL {
        address.get(field.name()).map_or(Ok(()), |value| filter.accept(field, value.trim()))?;
    }
    let only_with_findings = address.get("findings").is_some();
    let is_filtered = only_with_findings || !filter.is_empty();
    let number = address.number("page").unwrap_or(1).clamp(1, MAX_PAGE);
    let query = Query { filter, only_with_findings, skip: (number - 1) * PAGE_SIZE, limit: PAGE_SIZE };
    let ((overview, integrity), warning) = ledger
        .read(Question::Overview(&query), address, |reader| Ok((reader.overview(&query)?, reader.integrity())))?;
    let mut figures = vec![
        (overview.total, "sessions", Tone::Plain),
        (overview.counts.calls, "calls", Tone::Quiet),
        (overview.counts.refusals, "refusals", Tone::Refused),
        (overview.counts.requests, "approvals asked", Tone::Waiting),
    ];
    figures.extend(overview.findings.map(|count| (count, "findings", Tone::Alarm)));
    let body = html! {
        main {
            div.heading { h1 { "Sessions" } a.plain href="/verification" { (page::integrity(&integrity)) } }
            (filters(address, is_filtered))
            section.card {
                (page::figures(&figures))
                @if overview.findings.is_none() {
                    p.muted { "These are the database's counts. The table is large, so its findings are counted only " a href="/findings?since=1d" { "for a period" } "." }
                }
                (chart(&overview, address))
            }
            @if overview.sessions.is_empty() {
                (page::empty("No sessions", if is_filtered { "None has an entry that matches every filter." } else { "They appear here once an agent has made a call." }))
            } @else {
                (table(&overview.sessions))
            }
            (pager(&overview, number, address))
        }
    };
    Ok((Page { title: "Sessions".into(), body }, warning))
}

fn filters(address: &Address, is_filtered: bool) -> Html {
    html! {
        form.filters action="/" {
            (field(address, "value", "Any value", "an address, account or digest"))
            label { "Decision" select name="decision" {
                option value="" { "any" }
                @for decision in Decision::ALL {
                    option value=(decision) selected[address.get("decision") == Some(decision.as_str())] { (decision.as_str().replace('_', " ")) }
                }
            } }
            (field(address, "tool", "Tool", "any"))
            (field(address, "user", "User", "any"))
            (field(address, "guard", "Guard", "any"))
            (field(address, "since", "Since", "e.g. 2h"))
            (field(address, "until", "Until", "now"))
            label.check { input type="checkbox" name="findings" value="1" checked[address.get("findings").is_some()]; "With findings" }
            button.primary { "Filter" }
            @if is_filtered { a.button href="/" { "Clear" } }
        }
    }
}

fn table(sessions: &[Session]) -> Html {
    let text = |text: &Option<String>| text.as_deref().map(|text| cut(&name(text), 40)).unwrap_or_default();
    let count = |count: u64, tone| html! { td.number { @if count > 0 { (badge(tone, &number(count))) } @else { span.faint { "–" } } } };
    html! {
        div.card.scrolls { table {
            thead { tr {
                th { "Session" } th { "App" } th { "User" } th { "Last seen (UTC)" }
                @for title in ["Lasted", "Calls", "Refused", "Asked", "Findings", "Unchecked"] { th.number { (title) } }
            } }
            tbody { @for session in sessions {
                tr.row {
                    td.name { a.id title=(name(&session.id)) data-item href=(timeline_of(session)) { (name(&session.id)) } }
                    td { (text(&session.app)) }
                    td { (text(&session.user_id)) }
                    td.muted.time { (moment(session.ended)) }
                    td.muted.number { (duration(session.ended.instant().duration_since(session.started.instant()).as_secs_f64())) }
                    td.number { (number(session.counts.calls)) }
                    (count(session.counts.refusals, Tone::Refused))
                    (count(session.counts.requests, Tone::Waiting))
                    (count(session.findings, Tone::Alarm))
                    (count(session.unchecked, Tone::Waiting))
                }
            } }
        } }
    }
}

fn timeline_of(session: &Session) -> String {
    link("/timeline", &[&[("id", session.id.as_str())], &page::owner(&session.user_id, &session.app)[..]].concat())
}

fn pager(overview: &Overview, page: usize, address: &Address) -> Html {
    let (to, first) = (|page: usize| address.with(&[("page", &page.to_string())]), ((page - 1) * PAGE_SIZE) as u64);
    let last = first + overview.sessions.len() as u64;
    html! {
        div.pager {
            span.muted {
                @if last > first { (number(first + 1)) "–" (number(last)) " of " (number(overview.total)) }
                @if overview.unattached > 0 { " " (counted(overview.unattached, "decision names", "decisions name")) " no session; the report lists them." }
                @if let Some(note) = overview.note_on_erased() { " " (note) "." }
            }
            @if page > 1 { a.button href=(to(page - 1)) { "Newer" } }
            @if last < overview.total && page < MAX_PAGE { a.button href=(to(page + 1)) { "Older" } }
        }
    }
}
