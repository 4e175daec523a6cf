//! The auditor's report, within the viewer's frame or as a file to keep.

use std::io::{self, BufWriter, Seek, Write};

use decision_ledger::{Error, Result};
use decision_ledger_audit::{
    Field, Reader,
    report::{Calls, Options, TableName},
};
use decision_ledger_sources::Question;
use maud::{Html, html};

use super::{
    address::Address,
    filters,
    page::{Page, Reply},
    pager::Pager,
    reading::Ledger,
    response::HTML,
};

const PAGE_SIZE: usize = 500;

pub fn page(ledger: &Ledger, address: &Address) -> Result<Reply> {
    let asks_nothing = address.filter_parameters().is_empty() && address.get("all").is_none();
    let is_narrowed = asks_nothing && address.get("download").is_none() && ledger.is_large()?;
    let address = &if is_narrowed { address.changed(&[("since", "1d")]) } else { address.clone() };
    let options = options(ledger, address)?;
    if let Some(format) = address.get("download") {
        return download(ledger, &options, format, address);
    }
    let pager = Pager::new(address, PAGE_SIZE)?;
    let entry_page = address.link("/entry", &[]) + "?at=";
    let render = |reader: &Reader<'_>| {
        let report = reader.report(&options)?;
        let mut calls = Vec::new();
        let listing = Calls { rows: pager.rows(), entry_page: Some(&entry_page) };
        let has_more = report.write_calls_html(&listing, &mut calls).map_err(cannot_write)?;
        Ok((report.summary_html(), String::from_utf8_lossy(&calls).into_owned(), has_more))
    };
    let ((summary, calls, has_more), warning) = ledger.read(Question::Report(&options), address, render)?;
    let pager = pager.render_open_ended(has_more, address);
    let body = html! {
        main {
            div.heading {
                h1 { "Report" }
                div.actions { @for (format, what) in [("html", "Download as HTML"), ("csv", "Calls as CSV")] {
                    a.button download href=(address.with(&[("download", format), ("page", "")])) { (what) }
                } }
            }
            (filters::form(address))
            @if is_narrowed {
                p.banner.waiting { "The ledger is large, so this covers only the last day. " a href=(address.link("/report", &[("all", "1")])) { "Report on all of it" } "." }
            }
            @if pager.is_some() { p.banner.waiting { "The list of calls has several pages. The figures and the other tables cover them all." } }
            article.card.report { (summary) (Html::from_already_escaped(calls)) }
            @if let Some(pager) = pager { (pager) }
        }
    };
    Ok(Reply::Page(Page::new("Report", warning, body)))
}

/// The report of a session also has the entries of it that do not name it.
fn options(ledger: &Ledger, address: &Address) -> Result<Options> {
    let trust = ledger.trust.clone();
    if address.get("session").is_none() {
        return Ok(Options { filter: address.filter(&[])?, trust, ..Options::default() });
    }
    let choosing = [Field::Session, Field::User, Field::App];
    let [session, user, app] = choosing.map(|field| address.get(field.name()).map(String::from));
    Ok(Options { filter: address.filter(&choosing)?, session, user, app, trust, ..Options::default() })
}

/// It goes through a file that has no name, so that a failure is an error page and never half a report.
fn download(ledger: &Ledger, options: &Options, format: &str, address: &Address) -> Result<Reply> {
    let (name, content_type) = match format {
        "html" => ("decision-report.html", HTML),
        "csv" => ("decision-report-calls.csv", "text/csv; charset=utf-8"),
        _ => return Err(Error::Usage("download: expected html or csv".into())),
    };
    let mut file = tempfile::tempfile().map_err(cannot_write)?;
    ledger.read(Question::Report(options), address, |reader| {
        let report = reader.report(options)?;
        let mut out = BufWriter::new(&file);
        let written = if content_type == HTML {
            report.write_html(true, &mut out)
        } else {
            report.write_csv(TableName::Calls, &mut out)
        };
        written.and_then(|()| out.flush()).map_err(cannot_write)
    })?;
    file.rewind().map_err(cannot_write)?;
    Ok(Reply::Download { file, name, content_type })
}

fn cannot_write(error: io::Error) -> Error {
    Error::Storage(format!("cannot write the report: {error}"))
}
