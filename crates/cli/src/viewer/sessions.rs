//! The list of sessions, with its filters and the activity chart.

use decision_ledger::Result;
use decision_ledger_audit::{
    Reader,
    describe::{Tone, counted, duration, moment, name, number},
    overview::{Overview, Query, Session},
};
use decision_ledger_sources::Question;
use maud::{Html, html};

use super::{
    address::{Address, owner},
    chart::chart,
    filters,
    page::{self, Page, badge},
    pager::Pager,
    reading::Ledger,
};

const PAGE_SIZE: usize = 50;

pub fn page(ledger: &Ledger, address: &Address) -> Result<Page> {
    let (filter, pager) = (address.filter(&[])?, Pager::new(address, PAGE_SIZE)?);
    let only_with_findings = address.get("findings").is_some();
    let query = Query { filter, only_with_findings, skip: pager.rows().start, limit: pager.rows().len().max(1) };
    let ask = |reader: &Reader<'_>| {
        Ok((reader.overview(&query)?, reader.integrity(), reader.note_on_pruned(query.filter.period)))
    };
    let ((overview, integrity, pruned), warning) = ledger.read(Question::Overview(&query), address, ask)?;
    let mut figures = vec![
        (overview.total, "sessions", Tone::Plain),
        (overview.counts.calls, "calls", Tone::Quiet),
        (overview.counts.refusals, "refusals", Tone::Refused),
        (overview.counts.requests, "approvals asked", Tone::Waiting),
    ];
    figures.extend(overview.findings.map(|count| (count, "findings", Tone::Alarm)));
    let why_none = match (only_with_findings, query.filter.is_empty()) {
        (false, true) => "They appear here once an agent has made a call.",
        (true, true) => "No session’s call has a finding.",
        (false, false) => "None has an entry that matches every filter.",
        (true, false) => "None has both a finding and an entry that matches every filter.",
    };
    let body = html! {
        main {
            div.heading { h1 { "Sessions" } (page::integrity(&integrity, address)) }
            (filters::form(address))
            (page::caveats([pruned]))
            section.card { (page::figures(&figures)) (notes(&overview, &query, address)) (chart(&overview, address)) }
            @if let Some(beyond) = pager.beyond(overview.total, address) { (beyond) }
            @else if overview.sessions.is_empty() { (page::empty("No sessions", html! { (why_none) })) }
            @else { (table(&overview.sessions, address)) }
            (pager.render(overview.total, address))
        }
    };
    Ok(Page::new("Sessions", warning, body))
}

/// What the figures count, and why the rows may not add up to them.
fn notes(overview: &Overview, query: &Query, address: &Address) -> Html {
    let elsewhere = |path| address.link(path, &address.filter_parameters());
    html! {
        p.notes.muted {
            @if !query.filter.is_empty() { "These count what matches the filters. In a row, “1 of 3” means that the session has more. " }
            @if query.only_with_findings { "Calls, refusals and approvals are those of the sessions with findings. " }
            @if overview.findings.is_none() {
                "These are the database’s counts. The table is large, so its findings are counted only "
                a href=(address.link("/findings", &[("since", "1d")])) { "for a period" } ". "
            }
            @if overview.findings_in_no_row > 0 {
                a href=(elsewhere("/findings")) { (counted(overview.findings_in_no_row, "finding is", "findings are")) " in no row here" } ". "
            }
            @if overview.unattached > 0 {
                (counted(overview.unattached, "decision names", "decisions name")) " no session; " a href=(elsewhere("/report")) { "the report" } " lists them. "
            }
            @if let Some(note) = overview.note_on_erased() { (note) "." }
        }
    }
}

fn count_cell(title: &str, matching: u64, all: u64, tone: Tone) -> Html {
    html! {
        td.number data-title=(title) {
            @if all == 0 { span.faint { "–" } }
            @else if matching == 0 || tone == Tone::Plain { (number(matching)) }
            @else { (badge(tone, &number(matching))) }
            @if matching != all { span.muted { " of " (number(all)) } }
        }
    }
}

fn table(sessions: &[Session], address: &Address) -> Html {
    let text = |text: &Option<String>| text.as_deref().map(name).unwrap_or_default();
    html! {
        div.card { table.sessions {
            thead { tr {
                th { "Session" } th { "App" } th { "User" } th { "Last seen (UTC)" }
                @for title in ["Lasted", "Calls", "Refused", "Asked", "Findings", "Unchecked"] { th.number { (title) } }
            } }
            tbody { @for session in sessions {
                @let (matching, all) = (session.matching, session.counts);
                tr.row {
                    td.name { a.id title=(name(&session.id)) data-item href=(timeline_of(session, address)) { (name(&session.id)) } }
                    @for (title, text) in [("App", text(&session.app)), ("User", text(&session.user_id))] { td.name title=(text) data-title=(title) { (text) } }
                    td.muted.time data-title="Last seen" { (moment(session.ended)) }
                    td.muted.number data-title="Lasted" { (duration(session.ended.instant().duration_since(session.started.instant()).as_secs_f64())) }
                    (count_cell("Calls", matching.calls, all.calls, Tone::Plain))
                    (count_cell("Refused", matching.refusals, all.refusals, Tone::Refused))
                    (count_cell("Asked", matching.requests, all.requests, Tone::Waiting))
                    (count_cell("Findings", session.picked_findings, session.findings, Tone::Alarm))
                    (count_cell("Unchecked", session.unchecked, session.unchecked, Tone::Waiting))
                }
            } }
        } }
    }
}

/// The filters go along, so that the timeline can mark what matched.
fn timeline_of(session: &Session, address: &Address) -> String {
    let mut parameters = address.filter_parameters();
    parameters.retain(|(name, _)| !matches!(*name, "user" | "app" | "step"));
    parameters.insert(0, ("id", &session.id));
    parameters.extend(owner(&session.user_id, &session.app));
    address.link("/timeline", &parameters)
}
