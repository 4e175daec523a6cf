//! What an entry says, in the words that the command, the report and the viewer share.
//!
//! Text from a ledger appears here only quoted, escaped and cut, so no phrase can pass for another or span two lines.

use decision_ledger::format::*;
use decision_ledger_calls::{arguments::Change, reading::reads_as_refusal, resolution_of};
use serde::Serialize;
use serde_json::Value;

use crate::gaps::may_have_lost;

/// `1 entry`, `12,000 entries`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

/// A regular plural, such as `approvals asked`, as it reads beside a count.
pub fn noun(count: u64, plural: &str) -> String {
    let singular = || format!("{plural} ").replacen("ies ", "y ", 1).replacen("s ", " ", 1).trim_end().into();
    if count == 1 { singular() } else { plural.into() }
}

/// `12,000`.
pub fn number(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}

/// `40 ms`, `12 s`, `3 min 5 s`.
pub fn duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 => format!("{:.0} ms", seconds * 1000.0),
        1..60 => format!("{whole} s"),
        60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        3600..86400 => format!("{} h {} min", whole / 3600, whole / 60 % 60),
        _ => format!("{} d {} h", whole / 86400, whole / 3600 % 24),
    }
}

/// `2027-01-02 08:30:00`, in UTC.
pub fn moment(time: Timestamp) -> String {
    time.instant().strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// At most `width` characters, with an ellipsis where some were left out.
pub fn cut(text: &str, width: usize) -> String {
    if text.len() <= width {
        return text.into();
    }
    match text.char_indices().nth(width) {
        Some(_) => [&text[..text.char_indices().nth(width - 1).map_or(0, |(at, _)| at)], "…"].concat(),
        None => text.into(),
    }
}

/// A name or an id. One that is more than a word is quoted.
pub fn name(text: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_-.:/@+<>#[]".contains(c);
    match !text.is_empty() && text.chars().all(is_word) {
        true => cut(text, 160),
        false => value(&text.into(), 100),
    }
}

pub fn names<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    texts.into_iter().map(|text| name(text)).collect::<Vec<_>>().join(", ")
}

/// A value as JSON. A run of spaces is escaped too: it could push text to the start of a terminal's next row.
pub fn value(value: &Value, width: usize) -> String {
    cut(&for_terminal(&value.to_string()).replace("   ", r"  \u{20}"), width)
}

/// Somebody's words on one line, quoted.
pub fn quotation(words: &str, width: usize) -> String {
    value(&words.split_whitespace().collect::<Vec<_>>().join(" ").into(), width)
}

/// `to = "a@b.test", amount = 900`.
pub fn arguments(args: &Value, width: usize) -> String {
    let Value::Object(members) = args else { return value(args, width) };
    let each = members.iter().map(|(key, member)| format!("{} = {}", name(key), value(member, width.max(96) / 2)));
    cut(&each.take(width).collect::<Vec<_>>().join(", "), width)
}

/// How much attention something deserves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Quiet,
    Waiting,
    Approved,
    Refused,
    Alarm,
}

impl Tone {
    pub fn name(self) -> &'static str {
        ["plain", "quiet", "waiting", "approved", "refused", "alarm"][self as usize]
    }
}

/// One or two words for what the entry records, and a phrase with the rest.
pub fn headline(entry: &Entry) -> (&'static str, Tone, String) {
    let or_erased = |phrase: String| if entry.is_erased() { "content erased".into() } else { phrase };
    let told =
        |phrase: String| entry.answer.as_ref().map_or(phrase.clone(), |answer| format!("{phrase}: {}", brief(answer)));
    let inferred = if is_inferred(entry) { " (inferred)" } else { "" };
    match (entry.decision, entry.kind) {
        (Some(Decision::ToolRefused | Decision::ContentRefused), _) if has_crashed(entry) => {
            let is_call = entry.decision == Some(Decision::ToolRefused);
            let what = if is_call { "not run".into() } else { format!("{} was stopped", screened(entry)) };
            let guard = entry.policy.as_ref().and_then(|policy| policy.by.as_deref()).map_or("a guard".into(), name);
            ("GUARD RAISED", Tone::Refused, told(format!("{what}, as {guard} raised")))
        }
        (Some(Decision::ContentRefused), _) if only_stood_in(entry) => {
            ("ANSWERED", Tone::Plain, told(format!("in {} place {}", whose_place(entry), decider(entry))))
        }
        (Some(Decision::ToolCall), _) => ("CALLED", Tone::Plain, or_erased(authority(entry))),
        (Some(Decision::ToolRefused), _) if entry.policy_source() == Source::ToolContext => {
            ("REFUSED", Tone::Refused, format!("{}, which was entered and says that it did not act", decider(entry)))
        }
        (Some(Decision::ToolRefused), _) if entry.policy_source() == Source::Ledger => {
            ("PREVENTED", Tone::Refused, format!("before running, {}", decider(entry)))
        }
        (Some(Decision::ToolRefused), _) if entry.policy_source() == Source::Confirmation => {
            let rule = entry.policy.as_ref().and_then(|policy| policy.rule.as_deref());
            let rule = rule.map(|rule| format!(" (rule {})", name(rule))).unwrap_or_default();
            ("REFUSED", Tone::Refused, format!("before running{inferred}, as it was not approved{rule}"))
        }
        (Some(Decision::ToolRefused), _) => {
            let phrase = format!("before running{inferred}, {}", decider(entry));
            ("REFUSED", Tone::Refused, if is_inferred(entry) { told(phrase) } else { phrase })
        }
        (Some(Decision::ToolSubstituted), _) => {
            ("SUBSTITUTED", Tone::Plain, told(format!("not run; answered {}", decider(entry))))
        }
        (Some(Decision::ConfirmationRequired), _)
            if entry.policy_source() == Source::Confirmation && entry.tool.is_none() && !entry.is_erased() =>
        {
            ("APPROVAL ASKED", Tone::Waiting, "or input, for no tool".into())
        }
        (Some(Decision::ConfirmationRequired), _) if entry.policy_source() == Source::Confirmation => {
            ("APPROVAL ASKED", Tone::Waiting, "as the tool requires".into())
        }
        (Some(Decision::ConfirmationRequired), _) if entry.policy_source() == Source::ApprovalTool => {
            ("APPROVAL ASKED", Tone::Waiting, "by this call".into())
        }
        (Some(Decision::ConfirmationRequired), _) => ("APPROVAL ASKED", Tone::Waiting, decider(entry)),
        (Some(Decision::ConfirmationResolved), _) => {
            let (label, tone) = match resolution_of(entry) {
                Resolution::Approved => ("APPROVED", Tone::Approved),
                Resolution::Edited => ("APPROVED EDITED", Tone::Approved),
                Resolution::Rejected => ("REJECTED", Tone::Refused),
                Resolution::Cancelled => ("CANCELLED", Tone::Refused),
                Resolution::Responded | Resolution::Unknown => ("ANSWERED", Tone::Plain),
                Resolution::NotUnderstood => ("ANSWER NOT UNDERSTOOD", Tone::Waiting),
            };
            // What a person wrote in the application's own form was only read as this resolution.
            let payload = entry.confirmation.as_ref().and_then(|confirmation| confirmation.response_payload.as_ref());
            let payload = payload
                .filter(|_| entry.policy_source() == Source::ApprovalTool)
                .map(|said| format!(": {}", brief(said)));
            (label, tone, approver(entry) + &payload.unwrap_or_default())
        }
        (Some(Decision::ContentRefused), _) => {
            let phrase = format!("{}, {}", screened(entry), decider(entry));
            let place = format!("{phrase}, which answered in {} place", whose_place(entry));
            ("BLOCKED", Tone::Refused, if is_inferred(entry) && entry.answer.is_some() { told(place) } else { phrase })
        }
        (Some(Decision::NotUnderstood), _) | (_, Kind::NotUnderstood) => {
            ("NOT UNDERSTOOD", Tone::Waiting, "this release does not know what the entry records".into())
        }
        (_, Kind::Outcome) => ("ENDED", Tone::Quiet, outcome(entry)),
        (_, Kind::Proposal) if entry.answer.is_some() => {
            ("PROPOSED", Tone::Waiting, told("nothing shows whether it ran; the model was told".into()))
        }
        (_, Kind::Proposal) => ("PROPOSED", Tone::Quiet, "yet to be decided".into()),
        (_, Kind::Attestation) => ("ATTESTED", Tone::Plain, or_erased(attestation(entry))),
        (_, Kind::Link) => link(entry),
        (_, Kind::OutOfView) if entry.answer.is_some() => {
            ("CLIENT ANSWERED", Tone::Waiting, told("with a result that no tool is seen to produce".into()))
        }
        (_, Kind::OutOfView) => ("OUT OF VIEW", Tone::Waiting, entry.boundary.map_or("", boundary).into()),
        (_, Kind::Setup) => ("SETUP", Tone::Quiet, or_erased(setup(entry))),
        (_, Kind::Gap) => {
            entry.gap.as_ref().map_or(("GAP", Tone::Alarm, String::new()), |one| ("GAP", gap_tone(one), gap(one)))
        }
        (_, Kind::Erasure) => {
            let count = entry.erasure.as_ref().map_or(0, |erasure| Runs::from(erasure.ranges.clone()).count());
            (
                "ERASURE",
                Tone::Quiet,
                format!("of the content of {} {}", counted(count, "entry", "entries"), reason(entry)).trim_end().into(),
            )
        }
        (_, Kind::Prune) => {
            let size = entry.prune.as_ref().map_or(0, |prune| prune.size);
            (
                "PRUNE",
                Tone::Quiet,
                format!("of the first {} of a stream {}", counted(size, "entry", "entries"), reason(entry))
                    .trim_end()
                    .into(),
            )
        }
        (_, Kind::Hold) => ("HOLD", Tone::Quiet, or_erased(reason(entry))),
        (_, Kind::Release) => ("HOLD RELEASED", Tone::Quiet, or_erased(reason(entry))),
        (None, Kind::Decision) => ("UNKNOWN", Tone::Alarm, "the entry names no decision".into()),
    }
}

/// An answer on a line of a timeline, marked as what it is. A model's reply is shown by its words.
fn brief(answer: &Value) -> String {
    let words =
        [&answer["content"]["parts"][0]["text"], &answer["parts"][0]["text"]].into_iter().find(|text| text.is_string());
    format!("{} (untrusted)", value(words.unwrap_or(answer), 100))
}

fn is_inferred(entry: &Entry) -> bool {
    entry.policy.as_ref().is_some_and(|policy| policy.basis == Some(Basis::Inferred))
}

/// Whether the guard that stopped something raised, under no rule.
fn has_crashed(entry: &Entry) -> bool {
    let Some(Policy { rule: None, by, source: Source::Plugin | Source::Callback, .. }) = &entry.policy else {
        return false;
    };
    let is_its_own = |check: &&Check| by.as_ref().is_none_or(|by| *by == check.by);
    entry.checks.iter().flatten().rfind(is_its_own).is_some_and(|check| check.verdict == Verdict::Raised)
}

/// Whether it is only inferred to be a refusal, and its answer does not read as one.
fn only_stood_in(entry: &Entry) -> bool {
    is_inferred(entry) && entry.answer.as_ref().is_some_and(|answer| !reads_as_refusal(answer))
}

fn whose_place(entry: &Entry) -> &'static str {
    if matches!(entry.stage, Some(Stage::Input | Stage::Agent)) { "the agent's" } else { "the model's" }
}

fn screened(entry: &Entry) -> &'static str {
    entry.stage.map_or("content", |stage| match stage {
        Stage::Input => "the user's message",
        Stage::Agent => "the agent's turn",
        Stage::ModelInput => "the request to the model",
        Stage::ModelOutput => "the model's reply",
        Stage::ToolOutput => "the tool's result",
        Stage::NotUnderstood => "content, at a stage that is not understood",
    })
}

fn link(entry: &Entry) -> (&'static str, Tone, String) {
    match entry.link.as_ref().map(|link| (link.side, name(&link.context_id))) {
        Some((Side::Caller, context)) => {
            ("LINKED", Tone::Quiet, format!("to the remote agent's conversation {context}"))
        }
        Some((Side::Callee, context)) => {
            ("LINKED", Tone::Quiet, format!("another agent called this one, in conversation {context}"))
        }
        Some((Side::NotUnderstood, context)) => ("LINKED", Tone::Quiet, format!("to the conversation {context}")),
        None => ("LINKED", Tone::Quiet, "content erased".into()),
    }
}

/// Why somebody erased, pruned or held, or nothing if they did not say.
fn reason(entry: &Entry) -> String {
    entry.reason.as_deref().map(|reason| format!("for {}", value(&reason.into(), 200))).unwrap_or_default()
}

/// `by egress_guard (rule not declared)`.
pub(crate) fn decider(entry: &Entry) -> String {
    let policy = entry.policy.clone().unwrap_or_default();
    let who = match (policy.source, &policy.by) {
        (Source::ToolContext, _) if policy.basis == Some(Basis::Inferred) => return "by the tool or a guard".into(),
        (Source::ToolContext, _) => "the tool itself".into(),
        (_, Some(by)) => name(by),
        (Source::Confirmation, _) => return "by the answer to the request".into(),
        (Source::Grant, _) => "a standing grant".into(),
        (Source::Framework, _) => "the framework".into(),
        (Source::Ledger, _) => "the ledger".into(),
        (Source::Model, _) => "the model's provider".into(),
        (Source::None | Source::Unknown, _) => "something unknown".into(),
        (Source::NotUnderstood, _) => "something that is not understood".into(),
        (source, _) => format!("an unnamed {source}"),
    };
    match (&policy.rule, &policy.revision) {
        (Some(rule), Some(revision)) => format!("by {who} (rule {}, revision {})", name(rule), name(revision)),
        (Some(rule), None) => format!("by {who} (rule {})", name(rule)),
        (None, _) => format!("by {who} (rule not declared)"),
    }
}

/// `user-auth as alice (declared)`.
pub(crate) fn authority(entry: &Entry) -> String {
    let Authority { mode, principal, basis, .. } = entry.authority.clone().unwrap_or_default();
    let mode = if mode == AuthorityMode::Unknown { "authority unknown" } else { mode.as_str() };
    let principal = principal.map(|principal| format!(" as {}", name(&principal))).unwrap_or_default();
    format!("{mode}{principal}{}", basis.map(|basis| format!(" ({basis})")).unwrap_or_default())
}

pub(crate) fn approver(answer: &Entry) -> String {
    if answer.is_erased() {
        return "approver erased".into();
    }
    let Confirmation { approver, approver_kind, channel, grant, .. } = answer.confirmation.clone().unwrap_or_default();
    let who = approver.map_or_else(|| "approver unidentified".into(), |approver| format!("by {}", name(&approver)));
    let kind = approver_kind.map(|kind| format!(" ({kind})")).unwrap_or_default();
    let channel = channel.map_or("", |channel| match channel {
        Channel::Client | Channel::Tool => "",
        Channel::Session => ", found in the session",
        Channel::A2a => ", sent by another agent over A2A",
        Channel::NotUnderstood => ", through a channel that is not understood",
    });
    let grant = grant.map(|grant| format!(", with a standing grant ({})", grant.scope)).unwrap_or_default();
    format!("{who}{kind}{channel}{grant}")
}

/// Whether the outcome's result reads as an error.
pub(crate) fn reports_error(outcome: &Entry) -> bool {
    outcome.result.as_ref().is_some_and(|result| result.is_error)
}

pub(crate) fn outcome(entry: &Entry) -> String {
    let error = entry.error.as_ref().map(|error| format!(" {}", value(&error.as_str().into(), 80))).unwrap_or_default();
    let status = match entry.status {
        Some(Status::Raised) => format!("raised{error}"),
        Some(Status::Cancelled) => "cancelled after it began, so it may have acted".into(),
        Some(Status::Pending) => "left pending".into(),
        Some(Status::NotStarted) => "recorded, and then it did not start".into(),
        Some(Status::NotUnderstood) => "ended in a way that is not understood".into(),
        Some(Status::Returned) if reports_error(entry) => "returned what reads as an error".into(),
        Some(Status::Returned) | None => "returned".into(),
    };
    match &entry.replaced_by {
        Some(guard) => format!("{status}; {} then replaced its result", name(guard)),
        None => status,
    }
}

fn attestation(entry: &Entry) -> String {
    let Attestation { issuer, principal, method, granted, .. } = entry.attestation.clone().unwrap_or_default();
    let [principal, method] = [principal, method].map(|text| text.map_or("unknown".into(), |text| name(&text)));
    let verdict = granted.map_or("", |granted| if granted { ", granted" } else { ", denied" });
    format!("by {}: {method} as {principal}{verdict}", name(&issuer))
}

pub fn boundary(boundary: Boundary) -> &'static str {
    match boundary {
        Boundary::RemoteAgent => "the work went to an agent in another process",
        Boundary::PluginsNotInherited => "a nested run did not inherit the recorder",
        Boundary::ClientSuppliedResult => {
            "the application or its client supplied a result, and nothing shows that a tool produced it"
        }
        Boundary::NotUnderstood => "the reason is not understood",
    }
}

/// `adk 2.1, model gemini, guards a, b, tools c, d`.
pub fn setup(entry: &Entry) -> String {
    let Setup { framework_version, model, guards, tools, .. } = entry.setup.clone().unwrap_or_default();
    let list = |what: &str, list: String| if list.is_empty() { format!("no {what}") } else { format!("{what} {list}") };
    let release = entry.framework.iter().chain(&framework_version).map(|part| name(part)).collect::<Vec<_>>().join(" ");
    let parts = [
        Some(release).filter(|release| !release.is_empty()),
        model.map(|model| format!("model {}", name(&model))),
        Some(list("guards", names(guards.iter().map(|guard| &guard.name)))),
        Some(list("tools", names(&tools))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// `2 entries were lost between 2027-01-02 08:30:00 and 2027-01-02 08:30:05`.
pub fn gap(gap: &Gap) -> String {
    let mut parts = Vec::new();
    if gap.lost > 0 {
        parts.push(format!("{} lost", counted(gap.lost, "entry was", "entries were")));
    }
    if gap.unconfirmed > 0 {
        parts.push(format!(
            "{} not acknowledged and may be lost",
            counted(gap.unconfirmed, "entry was", "entries were")
        ));
    }
    if gap.stopped > 0 {
        parts.push(format!("{} stopped before acting", counted(gap.stopped, "decision was", "decisions were")));
    }
    let what = if parts.is_empty() { "a writer could not store entries".into() } else { parts.join(", and ") };
    let comfort = if gap_tone(gap) == Tone::Alarm { "" } else { "; nothing was lost" };
    format!("{what} between {} and {}{comfort}", moment(gap.from), moment(gap.to))
}

pub fn gap_tone(gap: &Gap) -> Tone {
    if may_have_lost(gap) { Tone::Alarm } else { Tone::Waiting }
}

/// `amount 900 → 9000`.
pub fn change(change: &Change) -> String {
    let [before, after] = [&change.before, &change.after].map(|side| side.as_ref().and_then(Value::as_str));
    // Long texts are shown from just before they part.
    let pairs = before.unwrap_or_default().chars().zip(after.unwrap_or_default().chars());
    let shared = pairs.take_while(|(one, other)| one == other).count();
    let show = |side: &Option<Value>| match side {
        Some(Value::String(text)) if shared > 32 => {
            value(&['…'].into_iter().chain(text.chars().skip(shared - 16)).collect::<String>().into(), 48)
        }
        Some(whole) => value(whole, 48),
        None => "absent".into(),
    };
    let path = if change.path.is_empty() { "arguments".into() } else { name(&change.path) };
    format!("{path} {} → {}", show(&change.before), show(&change.after))
}

/// `3 erased entries could not be searched`, or `None` for none.
pub fn unsearched(count: u64) -> Option<String> {
    (count > 0).then(|| format!("{} could not be searched", counted(count, "erased entry", "erased entries")))
}

/// `user alice, app shop`.
pub fn owner(user_id: Option<&str>, app: Option<&str>) -> String {
    let user = user_id.map_or("no user".into(), |user| format!("user {}", name(user)));
    app.map_or(user.clone(), |app| format!("{user}, app {}", name(app)))
}

/// `2 checks could not be decided, and may hide a finding`, or `None` for none.
pub fn unchecked(count: u64) -> Option<String> {
    (count > 0).then(|| format!("{} could not be decided, and may hide a finding", counted(count, "check", "checks")))
}

/// What follows a line about an entry that no signature vouches for.
pub fn marks(unsigned: bool, altered: bool) -> &'static str {
    match (altered, unsigned) {
        (true, _) => " [ALTERED]",
        (false, true) => " [unsigned]",
        (false, false) => "",
    }
}
