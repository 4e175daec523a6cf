//! What `check` finds.

use decision_ledger::{Error, Result};
use decision_ledger_audit::{
    FindingKind, Reader,
    check::{Finding, Listing, Scope},
    describe::{Tone, counted, moment, name, number, unchecked, unsearched},
};
use decision_ledger_sources::Question;
use maud::{Html, html};

use super::{
    address::Address,
    filters,
    page::{self, Page, badge},
    pager::Pager,
    reading::Ledger,
};

const PAGE_SIZE: usize = 25;

/// The first page has the newest of each kind, and each further one is of one kind.
pub fn page(ledger: &Ledger, address: &Address) -> Result<Page> {
    let scope = Scope { filter: address.filter(&[])?, grace: None };
    let (only, pager) = (address.get("finding").map(kind_named).transpose()?, Pager::new(address, PAGE_SIZE)?);
    let listing = Listing { skip: pager.rows().start, limit: pager.rows().len(), only };
    let check = |reader: &Reader<'_>| {
        Ok((reader.check_newest(&scope, listing)?, reader.integrity(), reader.note_on_pruned(scope.filter.period)))
    };
    let (((totals, findings), integrity, pruned), warning) =
        ledger.read(Question::Findings(&scope.filter), address, check)?;
    let mut kinds: Vec<_> = totals.kinds.iter().map(|(kind, count)| (*kind, *count)).collect();
    if let Some(kind) = only {
        kinds = vec![(kind, totals.kinds.get(&kind).copied().unwrap_or(0))];
    }
    let all_clear = match scope.filter.is_empty() {
        true => "No approval was seen to be misused, no call was abandoned, and no writer reported a gap.",
        false => "None matches the filters. There may be others.",
    };
    let body = html! {
        main {
            div.heading { h1 { "Findings" } (page::integrity(&integrity, address)) }
            (filters::form(address))
            (page::caveats([pruned, unsearched(totals.unsearched)]))
            p.totals {
                b { (counted(totals.failures(), "finding", "findings")) } " and " (counted(totals.notices(), "notice", "notices"))
                @if scope.filter.asks_only_for_time() { " in " (counted(totals.entries, "entry", "entries")) }
                @else { " with an entry that matches the filters" }
                @if only.is_some() { ". " a href=(address.with(&[("finding", ""), ("page", "")])) { "Show every kind" } }
            }
            @if let Some(note) = unchecked(totals.unchecked()) { p.banner.waiting { (note) "." } }
            @else if totals.failures() + totals.prevented() == 0 && only.is_none() {
                (page::empty("No findings", html! { (all_clear) }))
            }
            @for (kind, count) in kinds {
                @let of_kind = address.changed(&[("finding", kind.name())]);
                section.card.kind-of-finding {
                    h2 {
                        (if kind.fails() { badge(Tone::Alarm, &number(count)) } else { badge(Tone::Waiting, &counted(count, "notice", "notices")) })
                        code { (kind.name()) } span.muted { (kind.meaning()) }
                    }
                    @if let Some(beyond) = pager.beyond(count, &of_kind) { (beyond) }
                    @else { ul { @for finding in findings.iter().filter(|finding| finding.finding == kind) { (row(finding, address)) } } }
                    @if count > PAGE_SIZE as u64 { (pager.render(count, &of_kind)) }
                }
            }
        }
    };
    Ok(Page::new("Findings", warning, body))
}

fn kind_named(name: &str) -> Result<FindingKind> {
    let kind = FindingKind::ALL.iter().copied().find(|kind| kind.name() == name);
    kind.ok_or_else(|| Error::Usage("finding: there is no kind of finding with that name".into()))
}

fn row(finding: &Finding, address: &Address) -> Html {
    let target =
        finding.subject().map_or_else(|| address.link("/verification", &[]), |entry| address.link_to(&entry, None));
    html! {
        li.row {
            span.muted.time { (moment(finding.timestamp)) }
            a.plain.message data-item href=(target) { (finding.message) }
            span.muted.id.name { (finding.session_id.as_deref().map(name).unwrap_or_default()) }
        }
    }
}
