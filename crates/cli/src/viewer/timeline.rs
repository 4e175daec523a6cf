//! A timeline: which step is chosen, and what is said above the steps.

use decision_ledger::{Error, Result, format::Timestamp};
use decision_ledger_audit::{
    Field, IntegrityState, State,
    describe::{self, Tone, counted, moment, name, names, number},
    timeline::{Options, SessionName, Several, Step, Subject, Timeline},
};
use decision_ledger_sources::Question;
use maud::{Html, html};

use super::{
    address::{Address, owner},
    page::{self, Page, Reply},
    reading::Ledger,
    steps::{self, link_to_step},
};

/// On this page, these choose a session or a step, and mark nothing.
const CHOOSING: [Field; 4] = [Field::User, Field::App, Field::Step, Field::Call];
const MAX_LISTED_MARKS: usize = 30;

pub fn page(ledger: &Ledger, address: &Address) -> Result<Reply> {
    let user = address.get("user").or(address.get("no-user").and(Some(""))).map(Into::into);
    let app = address.get("app").or(address.get("no-app").and(Some(""))).map(Into::into);
    let options =
        Options { user, app, marks: address.filter(&CHOOSING)?, focus: address.entry()?, ..Options::default() };
    let id = address.get("id").unwrap_or_default();
    let question = Question::Timeline(id, options.marks.period);
    let read = ledger.read(question, address, |reader| reader.timeline_or_several(id, &options));
    // The entry may still be there once its session's id is erased.
    if let Some(entry) = &options.focus {
        match &read {
            Ok((Ok(timeline), _)) if timeline.steps.iter().any(|step| step.has_entry(entry)) => {}
            Ok(_) | Err(Error::Usage(_)) => {
                return Ok(Reply::Redirect(address.link_to(entry, address.get("approval"))));
            }
            Err(_) => {}
        }
    }
    let (timeline, warning) = match read? {
        (Ok(timeline), warning) => (timeline, warning),
        (Err(several), warning) => {
            return Ok(Reply::Page(Page::new("Several ids", warning, choices(&several, address))));
        }
    };
    let Some(chosen) = chosen_step(&timeline.steps, &options, address)? else {
        let why = html! { a href=(address.with(&[("step", ""), ("call", "")])) { "Open the timeline" } " without it." };
        return Ok(Reply::Page(Page::not_found("The timeline has no such step", warning, why)));
    };
    let seconds = seconds_between_updates(&timeline, ledger).filter(|_| address.get("verify").is_none());
    let body = html! {
        main.wide data-update-seconds=[seconds] {
            p.banner.waiting.when-stale role="status" { "This page cannot be updated now, so it may be out of date. Reload it to see why." }
            (header(&timeline, address))
            (remarks(&timeline, address))
            @if !options.marks.is_empty() { (marks(&timeline, address)) }
            (steps::beside_account(&timeline, chosen, &options.marks, address))
        }
    };
    Ok(Reply::Page(Page::new(format!("{} {}", timeline.subject.name(), name(&timeline.id)), warning, body)))
}

/// `None` if the address asks for a step that is not there.
fn chosen_step(steps: &[Step], options: &Options, address: &Address) -> Result<Option<usize>> {
    let first = |is_wanted: &dyn Fn(&Step) -> bool| steps.iter().position(is_wanted);
    if let Some(entry) = &options.focus {
        return Ok(first(&|step| step.has_entry(entry)));
    }
    if let Some(id) = address.get("call") {
        let has_id = |step: &Step| {
            let entries = step.events.iter().map(|event| &event.entry);
            let mut ids = entries.flat_map(|entry| [&entry.attempt_id, &entry.confirmation_id, &entry.call_id]);
            ids.any(|own| own.as_deref() == Some(id))
        };
        return Ok(first(&has_id));
    }
    if let Some(number) = address.number("step")? {
        return Ok(first(&|step| step.number == number));
    }
    Ok(first(&Step::is_marked)
        .or_else(|| first(&Step::is_altered))
        .or_else(|| first(&|step| steps::tone(step) == Tone::Alarm))
        .or_else(|| first(&|step| steps::tone(step) != Tone::Plain))
        .or(Some(0)))
}

/// Any session may go on, so even an old one is asked about now and then, unless that costs money.
fn seconds_between_updates(timeline: &Timeline, ledger: &Ledger) -> Option<u32> {
    const HOUR: i64 = 3_600_000_000;
    let is_waiting = timeline.steps.iter().any(|step| matches!(step.state, State::Running | State::AwaitingApproval));
    let is_recent = timeline.ended.micros() > Timestamp::now().micros() - HOUR;
    match ledger.source.is_billed() {
        true => is_recent.then_some(60),
        false => Some(if is_waiting || is_recent { 2 } else { 10 }),
    }
}

fn choices(several: &Several, address: &Address) -> Html {
    html! {
        main {
            h1 { "Several ids start with " span.id { (name(address.get("id").unwrap_or_default())) } }
            ul.card.choices { @for (subject, id) in &several.ids {
                li.row { span.muted { (subject.name()) } a.id data-item href=(address.with(&[("id", id)])) { (name(id)) } }
            } }
            p.muted { "There may be more. Type more of the id to find another." }
        }
    }
}

fn header(timeline: &Timeline, address: &Address) -> Html {
    let [user, app] = ["user", "app"].map(|name| address.get(name).unwrap_or_default());
    let lasted = timeline.ended.instant().duration_since(timeline.started.instant()).as_secs_f64();
    let report = address.link("/report", &[("session", &timeline.id), ("user", user), ("app", app)]);
    html! {
        div.heading {
            h1 { span.kind { (timeline.subject.name()) } span.id { (name(&timeline.id)) } }
            div.actions {
                @if timeline.integrity.state == IntegrityState::Authentic && timeline.integrity.partial.is_none() { a.button href=(address.with(&[("verify", "1")])) { "Verify now" } }
                @if timeline.subject == Subject::Session { a.button href=(report) { "Report" } }
                button.copy { "Copy link" }
            }
        }
        div.facts {
            @for session in timeline.sessions.iter().take(5).filter(|_| timeline.subject != Subject::Session) {
                span { span.muted { "session " } a href=(address.link("/timeline", &[("id", session)])) { (name(session)) } }
            }
            @for (what, list) in [("app ", &timeline.apps), ("user ", &timeline.users)] {
                @if !list.is_empty() { span { span.muted { (what) } (names(list.iter().take(5))) } }
            }
            span { (moment(timeline.started)) span.muted { " UTC, for " } (describe::duration(lasted)) }
            span { (counted(timeline.streams.len() as u64, "worker", "workers")) }
            @if timeline.gaps.is_empty() { span { "no known gaps" } }
            @for remark in timeline.remarks() { span { (remark) } }
            (page::integrity(&timeline.integrity, address))
        }
    }
}

fn remarks(timeline: &Timeline, address: &Address) -> Html {
    let only = |name: &SessionName| {
        address.with(&[&owner(&name.user_id, &name.app)[..], &[("step", ""), ("at", "")]].concat())
    };
    let edges = [
        (timeline.omitted, "earlier", timeline.steps.first()),
        (timeline.omitted_later, "later", timeline.steps.last()),
    ];
    html! {
        @for gap in timeline.gaps.iter().take(10) { p.banner.(describe::gap_tone(gap).name()) { "Gap: " (describe::gap(gap)) "." } }
        @if let Some(note) = timeline.note_on_owners() {
            p.banner.waiting { (note) ":" @for owner in timeline.owners.iter().take(20) { " " a href=(only(owner)) { (owner.describe(Some(&timeline.id))) } ";" } }
        }
        @if let Some(note) = describe::unchecked(timeline.unchecked()) { p.banner.waiting { (note) "." } }
        @if address.get("step").is_some() && address.get("at").is_none() {
            p.banner.waiting { "This link names a step by its number, which can change. “Copy link” gives one that lasts." }
        }
        @if timeline.omitted + timeline.omitted_later > 0 {
            p.banner.waiting {
                "This is a part of a long timeline, and its steps are numbered within that part."
                @for (count, side, edge) in edges { @if let Some(step) = edge.filter(|_| count > 0) {
                    " " a href=(link_to_step(step, address)) { (number(count)) " " (side) " " (describe::noun(count, "entries")) } " not shown."
                } }
            }
        }
    }
}

fn marks(timeline: &Timeline, address: &Address) -> Html {
    let marked: Vec<_> = timeline.steps.iter().filter(|step| step.is_marked()).collect();
    let mut filters = address.filter_parameters();
    filters.retain(|(name, _)| CHOOSING.iter().all(|field| field.name() != *name));
    let described: Vec<_> = filters.iter().map(|(filter, value)| format!("{filter} {}", name(value))).collect();
    let cleared: Vec<_> = filters.iter().map(|(name, _)| (*name, "")).collect();
    html! {
        p.banner.marks {
            b { (number(marked.len() as u64)) " of " (counted(timeline.steps.len() as u64, "step", "steps")) }
            (if marked.len() == 1 { " matches " } else { " match " }) (described.join(", ")) (if marked.is_empty() { "." } else { ":" })
            @for step in marked.iter().take(MAX_LISTED_MARKS) { " " a href=(link_to_step(step, address)) { (step.number) } }
            @if marked.len() > MAX_LISTED_MARKS { " …" }
            @if !timeline.marked_elsewhere.is_empty() {
                " " b { "More matches lie outside this part:" }
                @for (entry, number) in timeline.marked_elsewhere.iter().zip(1..) {
                    " " a href=(address.with(&[("at", &entry.to_string()), ("approval", ""), ("step", ""), ("call", "")])) { "match " (number) }
                }
            }
            a.clear href=(address.with(&cleared)) { "Clear" }
        }
    }
}
