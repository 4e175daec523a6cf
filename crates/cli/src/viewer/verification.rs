//! What verification finds, stream by stream.

use decision_ledger::{
    Result, Verification,
    format::{
        for_terminal,
        verify::{Cause, Problem, StreamReport},
    },
};
use decision_ledger_audit::{
    EntryId, Period,
    describe::{Tone, counted, name, number},
};
use decision_ledger_sources::{Question, Reading};
use maud::{Html, html};

use super::{
    address::Address,
    page::{self, Page, badge},
    reading::Ledger,
};

const LISTED_STREAMS: usize = 200;

pub fn page(ledger: &Ledger, address: &Address) -> Result<Page> {
    let Ledger { source, trust } = ledger;
    let reading = Reading::trusting(trust);
    let is_afresh = address.get("verify").is_some();
    let is_by_index = !is_afresh && source.directory().is_some();
    let verification = if is_by_index {
        Some(source.read(Question::Timeline("", Period::default()), &reading, |reader| reader.verification().clone())?)
    } else if is_afresh || !ledger.is_large()? {
        Some(source.verify(&reading)?)
    } else {
        None
    };
    let body = html! {
        main {
            div.heading { h1 { "Verification" } a.button href=(address.with(&[("verify", "1")])) { "Verify now" } }
            @if let Some(covered) = source.partial() { p.banner.waiting { "This is partial. It has only " (covered) "." } }
            @match &verification {
                Some(verification) => (result(verification, source.is_database(), address)),
                None => (page::empty("Not verified", html! { "Verifying reads every row, so it waits until you ask." })),
            }
            @if is_by_index { p.muted { "A file that has not changed since it was verified was not hashed again. “Verify now” hashes every entry." } }
            section.limits {
                h3 { "What this cannot show" }
                p { "A rollback to an older copy, or a stream that was deleted whole, shows only to " code { "decision-ledger watch" } ", or against checkpoints kept elsewhere: " code { "decision-ledger verify --against FILE" } ". Whoever holds the signing key can write what they like." }
                h3 { "Trusted keys" }
                @for key in &trust.keys { p { code { (for_terminal(&key.to_string())) } } }
                @if trust.keys.is_empty() { p { "None. Give the writers' public keys with " code { "decision-ledger serve --key" } "." } }
            }
        }
    };
    Ok(Page::new("Verification", None, body))
}

fn result(verification: &Verification, is_table: bool, address: &Address) -> Html {
    let (faults, unsigned) = (verification.total(|stream| stream.faults), verification.total(|stream| stream.unsigned));
    let (tone, verdict) = match verification.passed() {
        true if unsigned > 0 => {
            (Tone::Waiting, "Verified up to the checkpoints. The entries beyond them are unsigned.")
        }
        true => (Tone::Approved, "Verified. Every entry matches its hashes, its chain and a trusted signature."),
        false if faults == 0 => (Tone::Waiting, "The ledger is empty, so there is nothing to verify."),
        false if verification.streams.iter().all(StreamReport::is_consistent) => {
            (Tone::Waiting, "Consistent, but the signer is not trusted here.")
        }
        false => (Tone::Alarm, "Failed. Entries were altered or removed."),
    };
    let mut streams: Vec<_> = verification.streams.iter().rev().collect();
    streams.sort_by_key(|stream| (stream.is_consistent(), stream.problems.is_empty()));
    html! {
        p.banner.verdict.(tone.name()) { (verdict) }
        section.card { (page::figures(&[
            (verification.total(|stream| stream.entries), "entries", Tone::Plain),
            (streams.len() as u64, "streams", Tone::Plain),
            (unsigned, "unsigned", Tone::Waiting),
            (verification.total(|stream| stream.erased + stream.pruned), "erased or pruned", Tone::Plain),
            (faults, "faults", Tone::Alarm),
        ])) }
        div.card { table.streams {
            thead { tr { th { "Stream" } th { "State" } @for title in ["Entries", "Unsigned", "Erased"] { th.number { (title) } } } }
            tbody { @for stream in streams.iter().take(LISTED_STREAMS) { tr {
                td.id { (name(&stream.stream)) }
                td.message {
                    @if stream.problems.is_empty() { (badge(Tone::Approved, "verified")) }
                    @for one in &stream.problems { (problem(one, is_table, address)) }
                }
                @for (title, count) in [("Entries", stream.entries), ("Unsigned", stream.unsigned), ("Erased", stream.erased)] { td.number data-title=(title) { (number(count)) } }
            } } }
        } }
        @if streams.len() > LISTED_STREAMS { p.muted { "and " (counted((streams.len() - LISTED_STREAMS) as u64, "more stream", "more streams")) "; those with problems come first" } }
    }
}

/// An entry that is gone has no page. In a table, some changes show only when every row is read.
fn problem(problem: &Problem, is_table: bool, address: &Address) -> Html {
    let verify = if is_table && problem.cause == Cause::Altered { "1" } else { "" };
    let link = |entry: EntryId| address.link("/entry", &[("at", &entry.to_string()), ("verify", verify)]);
    let tone = if problem.cause.is_fault() { Tone::Alarm } else { Tone::Waiting };
    let is_there = !matches!(problem.cause, Cause::Missing | Cause::CutShort);
    html! {
        div {
            (badge(tone, &problem.cause.as_str().replace('_', " "))) " "
            @if let Some(seq) = problem.seq.filter(|_| is_there) {
                a data-item href=(link(EntryId { stream: problem.stream.clone(), seq })) { "entry " (seq) } ": "
            }
            (for_terminal(&problem.detail))
        }
    }
}
