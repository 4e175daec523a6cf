//! A report as one HTML file, which runs no script and loads nothing.

use std::{io, ops::Range};

use decision_ledger::format::for_terminal;
use maud::{DOCTYPE, Html, Output, ToHtml, html};

use super::{
    Report, calls,
    options::Options,
    table::{Cell, Table, TableName},
};
use crate::describe::{self, moment, name, names, number};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// It applies within an element of the class `report`.
pub const STYLE: &str = include_str!("report.css");

/// Which calls a report lists.
pub struct Calls<'a> {
    /// The positions of their rows.
    pub rows: Range<usize>,
    /// An address that leads to an entry once its name is added.
    pub entry_page: Option<&'a str>,
}

impl Report<'_> {
    /// The list of calls is as long as the ledger, so it can be left out.
    pub fn write_html(&self, with_calls: bool, out: &mut dyn io::Write) -> io::Result<()> {
        let head = html! {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "Decision report" }
            style { (Html::from_already_escaped_const(STYLE)) }
        };
        let [doctype, head] = [DOCTYPE, head].map(Html::into_string);
        write!(out, "{doctype}<html lang=\"en\"><head>{head}</head><body class=\"report\"><h1>Decision report</h1>")?;
        out.write_all(self.summary_html().into_string().as_bytes())?;
        if with_calls {
            self.write_calls_html(&Calls { rows: 0..usize::MAX, entry_page: None }, out)?;
        } else {
            out.write_all(b"<p class=\"note\">This summary does not list the calls.</p>")?;
        }
        out.write_all(b"</body></html>\n")
    }

    /// All but the list of calls, to stand in a page.
    pub fn summary_html(&self) -> Html {
        html! {
            (self.front())
            @for (&name, table) in &self.tables { (heading(name)) (summary(table)) }
        }
    }

    /// The list of calls, to stand in a page. It returns whether there are more than it was asked for.
    pub fn write_calls_html(&self, calls: &Calls<'_>, out: &mut dyn io::Write) -> io::Result<bool> {
        let titles = ["Time", "Session and user", "Call", "Result", "Authority", "Approval"];
        let head = html! { thead { tr { @for title in titles { th { (title) } } } } };
        let above = html! {
            (heading(TableName::Calls))
            @if self.scope.follows_answers { p.note { "These are the calls that the matching answers led to. The figures above count only the answers’ own entries." } }
            @if self.content_refusals > 0 { p.note {
                (number(self.content_refusals)) " of the " (describe::counted(self.counts.refusals, "refusal", "refusals"))
                " stopped a message, a reply or a result. Only refusals of calls are in this list, and all are under “Refusals by rule”."
            } }
        };
        write!(out, "{}<table class=\"calls\">{}<tbody>", above.into_string(), head.into_string())?;
        let render = |row: &[Cell<'_>], out: &mut Vec<u8>| {
            out.extend_from_slice(call(row, calls.entry_page).into_string().as_bytes());
        };
        let has_more = self.write_calls(calls.rows.clone(), render, out)?;
        out.write_all(b"</tbody></table>")?;
        Ok(has_more)
    }

    fn front(&self) -> Html {
        let Options { filter, session, user, app, tools, .. } = self.options;
        let period = filter.period;
        let directory = self.reader.snapshot.directory.to_string_lossy();
        let (integrity, tone) = self.integrity.label();
        let figures = [
            (self.counts.calls, "calls"),
            (self.counts.refusals, "refusals"),
            (self.counts.requests, "approvals asked"),
            (self.totals.failures(), "findings"),
            (self.totals.unchecked(), "not checked"),
            (self.totals.notices() - self.totals.unchecked(), "other notices"),
        ];
        let undescribed = self.totals.failures() + self.totals.notices() - self.findings.len() as u64;
        html! {
            dl {
                @if !directory.is_empty() { dt { "Ledger" } dd { (for_terminal(&directory)) } }
                dt { "Period" }
                dd {
                    (period.since.map_or("the first entry".into(), moment)) " to "
                    (period.until.map_or("the last".into(), moment)) ". All times are UTC."
                }
                @if let Some(session) = session { dt { "Session" } dd { (name(session)) } }
                @if let Some(user) = user { dt { "User" } dd { (name(user)) } }
                @if let Some(app) = app { dt { "App" } dd { (name(app)) } }
                @if !tools.is_empty() { dt { "Tools" } dd { (names(tools)) } }
                @if !filter.asks_only_for_time() { dt { "Only entries with" } dd { (filter.describe()) } }
                @if let Some(note) = self.reader.note_on_pruned(period) { dt { "Pruned" } dd.waiting { (note) "." } }
                dt { "Made" } dd { (moment(self.made)) ", from " (describe::counted(self.totals.entries, "entry", "entries")) }
                dt { "Integrity" }
                dd { b.(tone.name()) { (integrity) } ": " (self.integrity.detail) "." @if let Some(note) = self.integrity.note_on_partial() { " " b.waiting { "It is " (note) "." } } @if !self.reader.grounds.is_held_against { " A rollback or a deleted stream shows only against checkpoints kept elsewhere." } }
                dt { "Signing keys" }
                dd { @for (signer, streams) in &self.signers { div {
                    code { (for_terminal(&signer.key)) } " for " (describe::counted(*streams, "stream", "streams"))
                    @if signer.is_trusted { ", trusted here" } @else { ", " b.waiting { "not trusted here" } }
                } } }
                @if let Some(warning) = self.reader.damage().warning() { dt { "Damage" } dd.alarm { (for_terminal(&warning)) } }
            }
            ul.figures { @for (count, what) in figures { li.alarm[what == "findings" && count > 0] { b { (number(count)) } (describe::noun(count, what)) } } }
            @if undescribed > 0 { p.note { (number(undescribed)) " older findings and notices are counted and not listed. " code { "check --json" } " gives all." } }
        }
    }
}

fn heading(name: TableName) -> Html {
    let (title, note) = match name {
        TableName::Findings => {
            ("Findings", "Contradictions between entries. Notices are worth a look, and are no fault.")
        }
        TableName::Tools => (
            "Calls by tool and authority",
            "Whose credential each tool used. A call that never started, or whose tool says that it did not act, is not run.",
        ),
        TableName::Refusals => ("Refusals by rule", "A rule is named only where its guard declared one."),
        TableName::Approvers => (
            "Approvals by approver",
            "One answer for each request and approver: the one that counted, or else their first. A self-approval is by the session's own user.",
        ),
        TableName::Writers => {
            ("Coverage: writers", "Each process writes one stream. One that never recorded leaves no trace here.")
        }
        TableName::Unseen => ("Coverage: gaps and what was out of view", "Intact and complete are different answers."),
        TableName::Calls => {
            ("Every call", "Writer by writer, each in its own order. Arguments may be a model's words.")
        }
    };
    html! { h2 id=(name.name()) { (title) } p.note { (note) } }
}

fn summary(table: &Table) -> Html {
    let is_number = |column: usize| {
        table.rows.iter().any(|row| matches!(row[column], Cell::Count(_) | Cell::Seconds(_) | Cell::Share(_)))
    };
    let titles: Vec<_> = table.columns.iter().map(|it| it.replace("_seconds", " wait").replace('_', " ")).collect();
    let numbers: Vec<_> = (0..table.columns.len()).map(is_number).collect();
    html! {
        @if table.rows.is_empty() { p { "None." } } @else {
            table {
                thead { tr { @for (title, is_number) in titles.iter().zip(&numbers) {
                    th.number[*is_number] { (title) }
                } } }
                tbody { @for row in &table.rows { tr.alarm[row.get(1) == Some(&Cell::Text("finding".into()))] {
                    @for ((cell, is_number), title) in row.iter().zip(&numbers).zip(&titles) {
                        td.number[*is_number].time[matches!(cell, Cell::Time(_))] data-title=(title) { @if *cell == Cell::Empty { "–" } @else { (cell) } }
                    }
                } } }
            }
        }
    }
}

/// An empty cell shows nothing.
impl ToHtml for Cell<'_> {
    fn append_html_to(&self, out: &mut Output) {
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') & !matches!(byte, b'&' | b'<' | b'>' | b'"');
        match self {
            Self::Empty => {}
            // Escaping goes byte by byte, and most text needs none.
            Self::Text(text) if text.bytes().fold(true, |all, byte| all & is_plain(byte)) => {
                out.push_already_escaped(text)
            }
            Self::Text(text) => for_terminal(text).append_html_to(out),
            Self::Count(count) => number(*count).append_html_to(out),
            Self::Seconds(seconds) => describe::duration(*seconds).append_html_to(out),
            Self::Share(share) => format!("{:.1}%", share * 100.0).append_html_to(out),
            Self::Time(time) => moment(*time).append_html_to(out),
        }
    }
}

/// A name such as `not_started`, with spaces between its words.
struct Words<'a>(&'a Cell<'a>);

impl ToHtml for Words<'_> {
    fn append_html_to(&self, out: &mut Output) {
        let name = self.0.plain();
        if name.contains('_') { name.replace('_', " ").append_html_to(out) } else { self.0.append_html_to(out) }
    }
}

/// A line in small print, unless its cell is empty.
struct Below<'a>(&'static str, &'a Cell<'a>);

impl ToHtml for Below<'_> {
    fn append_html_to(&self, out: &mut Output) {
        if *self.1 != Cell::Empty {
            out.push_already_escaped("<small>");
            out.push(self.0);
            self.1.append_html_to(out);
            out.push_already_escaped("</small>");
        }
    }
}

/// `row` is as in [`calls::COLUMNS`].
fn call(row: &[Cell<'_>], entry_page: Option<&str>) -> Html {
    #[rustfmt::skip]
    let [
        time, session, user, _agent, tool, result, authority, principal, guard, rule, approval, approver, wait, findings,
        arguments, _attempt, stream, seq, signed, verdict, _app, evidence,
    ]: &[_; calls::COLUMNS.len()] = row.try_into().expect("it is a row of calls");
    let time = time.plain();
    let [day, clock] = [0..10, 11..19].map(|part| time.get(part).unwrap_or_default());
    html! {
        tr.alarm[*findings != Cell::Empty] {
            td.time {
                @match entry_page {
                    Some(page) => a href={ (page) (stream) ":" (seq.plain()) } { (day) " " (clock) },
                    None => { (day) " " (clock) }
                }
                @if signed.plain() == "no" { small { "unsigned" } }
            }
            td { (session) (Below("", user)) }
            td { b { (tool) } @if *arguments != Cell::Empty { small { code { (arguments) } } } }
            td { (Words(result)) @if evidence.plain() == "reported" { small { "as reported" } } (Below("by ", guard)) (Below("rule ", rule)) (Below("", findings)) }
            td { (authority) (Below("", principal)) }
            td { @if *approval == Cell::Empty { "–" } @else { (Words(approval)) } (Below("by ", approver)) (Below("after ", wait)) @if verdict.plain() == "unchecked" { small.waiting { "not checked" } } }
        }
    }
}
