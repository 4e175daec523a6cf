//! Where a lasting link leads: to the step that has the entry, or else to the entry as it is stored.

use std::ops::ControlFlow;

use decision_ledger::{
    Error, Result,
    format::{Entry, Kind, for_terminal},
};
use decision_ledger_audit::{
    EntryId, Field, Filter, Found, Integrity, Reader,
    describe::{self, Tone, moment, name},
    timeline::Options,
};
use decision_ledger_sources::Question;
use maud::{Html, html};

use super::{
    address::Address,
    page::{self, Page, Reply, badge},
    reading::Ledger,
};

pub fn page(ledger: &Ledger, address: &Address) -> Result<Reply> {
    let id = address.entry()?.ok_or_else(|| Error::Usage("the link names no entry, and may be cut short".into()))?;
    let filter = Filter::of_entry(&id);
    let find = |reader: &Reader<'_>| {
        let found = first_match(reader, &filter)?;
        let problems = reader.verification().stream(&id.stream).into_iter().flat_map(|report| &report.problems);
        let mut faults = problems.filter(|problem| problem.cause.is_fault() && problem.seq == Some(id.seq));
        Ok((found, reader.integrity(), faults.next().map(|fault| fault.detail.clone())))
    };
    let ((found, integrity, fault), warning) = ledger.read(Question::Entries(&filter), address, find)?;
    let Some(found) = found else {
        if let Some(fault) = fault {
            let why =
                html! { "Entry " (id.seq) " of stream " code { (name(&id.stream)) } ": " (for_terminal(&fault)) "." };
            return Ok(Reply::Page(Page::not_found("That entry is damaged or deleted", warning, why)));
        }
        if let Some(rest) = rest_of_call(ledger, address)? {
            return Ok(Reply::Redirect(address.link_to(&rest, None)));
        }
        let why = html! {
            "This ledger has no entry " (id.seq) " in stream " code { (name(&id.stream)) } ". It may have been pruned, or be yet to arrive. "
            a href=(address.link("/verification", &[])) { "Verification" } " shows whether it was deleted."
        };
        return Ok(Reply::Page(Page::not_found("That entry is not here", warning, why)));
    };
    if address.get("stored").is_none()
        && let Some(link) = link_to_step(ledger, &found.entry(), &id, address)?
    {
        return Ok(Reply::Redirect(link));
    }
    Ok(Reply::Page(Page::new(format!("Entry {}", id.seq), warning, as_stored(&found, &integrity, address))))
}

/// A link that was copied while its call waited names the request, which a prune takes before the answer and the run.
fn rest_of_call(ledger: &Ledger, address: &Address) -> Result<Option<EntryId>> {
    let Some(approval) = address.get("approval") else { return Ok(None) };
    let mut filter = Filter::default();
    filter.accept(Field::Confirmation, approval)?;
    let (found, _) = ledger.read(Question::Entries(&filter), address, |reader| first_match(reader, &filter))?;
    Ok(found.map(|found| EntryId::of(&found.entry())))
}

fn first_match(reader: &Reader<'_>, filter: &Filter) -> Result<Option<Found>> {
    let mut found = None;
    reader.find(filter, |entry| {
        found = Some(entry);
        ControlFlow::Break(())
    })?;
    Ok(found)
}

/// It tries the widest view first. An erased entry has lost its session, and an answer may name another user.
fn link_to_step(ledger: &Ledger, entry: &Entry, at: &EntryId, address: &Address) -> Result<Option<String>> {
    if matches!(entry.kind, Kind::Gap | Kind::Setup | Kind::Erasure | Kind::Prune | Kind::Hold | Kind::Release) {
        return Ok(None);
    }
    let ids = [&entry.session_id, &entry.invocation_id, &entry.attempt_id, &entry.confirmation_id];
    // A blank name cannot stand in an address.
    let named = |name: &Option<String>| name.clone().filter(|name| !name.trim().is_empty());
    let mut owners = vec![(named(&entry.user_id), named(&entry.app)), (None, None)];
    owners.dedup();
    for id in ids.into_iter().filter_map(named) {
        let id = &id;
        for (user, app) in owners.iter().cloned() {
            let options = Options { user, app, focus: Some(at.clone()), ..Options::default() };
            match ledger.read(Question::Timeline(id, options.period), address, |reader| reader.timeline(id, &options)) {
                Ok((timeline, _)) if timeline.steps.iter().any(|step| step.has_entry(at)) => {
                    let [user, app] = [options.user, options.app].map(Option::unwrap_or_default);
                    let (at, verify) = (at.to_string(), address.get("verify").unwrap_or_default());
                    let parameters =
                        [("id", id.as_str()), ("user", &user), ("app", &app), ("at", &at), ("verify", verify)];
                    return Ok(Some(address.link("/timeline", &parameters)));
                }
                Ok(_) | Err(Error::Usage(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(None)
}

fn as_stored(found: &Found, integrity: &Integrity, address: &Address) -> Html {
    let entry = found.entry();
    let (label, tone, detail) = describe::headline(&entry);
    let members: serde_json::Value = serde_json::from_slice(&found.line).unwrap_or_default();
    let sessions = entry.affected.iter().filter_map(|session| Some((session.session_id.as_deref()?, session)));
    html! {
        main {
            div.heading {
                h1 { span.kind { "entry" } span.id { (name(&EntryId::of(&entry).to_string())) } }
                (page::integrity(integrity, address))
            }
            @if found.altered { p.banner.alarm { b { "Altered." } " This entry is not as it was signed, so nothing below can be relied on." } }
            p.headline {
                (badge(tone, label)) " " (detail)
                @if found.unsigned { " " (badge(Tone::Waiting, "unsigned")) }
                @if let Some(time) = entry.timestamp { span.muted { " · " (moment(time)) " UTC" } }
            }
            @for (id, session) in sessions {
                @let [user, app] = [&session.user_id, &session.app].map(|name| name.as_deref().unwrap_or_default());
                p { "It names session " a.id href=(address.link("/timeline", &[("id", id), ("user", user), ("app", app)])) { (name(id)) } "." }
            }
            p.muted { "As it is stored. Arguments, answers and the rationale may be a model’s or a user’s words." }
            pre.card.stored { @for line in format!("{members:#}").lines() { (for_terminal(line)) "\n" } }
        }
    }
}
