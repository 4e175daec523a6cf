//! One thing to tell, in the two forms that it takes.

use decision_ledger::{
    Result,
    format::{
        Hash, Timestamp, for_terminal,
        line::start_of_stream,
        verify::{Cause, Problem},
    },
};
use decision_ledger_audit::{
    EntryId, FindingKind,
    check::Sighting,
    describe::{duration, moment, name},
};
use serde::Serialize;

const SIGNER_NOT_TRUSTED: &str = "signer_not_trusted";
const LEDGER_SILENT: &str = "ledger_silent";
const LEDGER_UNREADABLE: &str = "ledger_unreadable";

/// What is printed. Like `check`, it may name people and quote arguments, and so it is neither posted nor kept.
#[derive(Clone, Debug, Serialize)]
pub struct Alert {
    /// It is the same if the alert is ever told again, as after a kill at the wrong moment.
    pub alert: String,
    /// The name of a finding, or of one of the watch's own alerts.
    pub finding: &'static str,
    /// False for a call that was prevented.
    pub fails: bool,
    /// For such a call, the rule.
    pub cause: Option<&'static str>,
    pub timestamp: Timestamp,
    pub message: String,
    pub session_id: Option<String>,
    pub user_id: Option<String>,
    pub app: Option<String>,
    pub tool: Option<String>,
    /// An id that `show` takes.
    pub id: Option<String>,
    /// The entry that it is about.
    pub entry: Option<EntryId>,
    pub link: String,
    /// What a notification says. It holds no content of any entry.
    #[serde(skip)]
    summary: String,
}

/// The name of every alert.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    let findings = FindingKind::ALL.iter().filter(|kind| kind.is_alarming()).map(|kind| kind.name());
    findings.chain([SIGNER_NOT_TRUSTED, LEDGER_SILENT, LEDGER_UNREADABLE])
}

/// `about` tells the alert from every other with that name.
fn id_of(finding: &str, about: &str) -> String {
    Hash::of(&[finding.as_bytes(), b" ", about.as_bytes()]).to_string()[..20].into()
}

pub(crate) fn id_of_finding(sighting: &Sighting<'_>) -> String {
    id_of(sighting.kind.name(), &sighting.subject.to_string())
}

fn link_to(entry: &EntryId, viewer: &str) -> String {
    format!("{viewer}/entry?at={entry}")
}

/// Whether it is a name as writers make them. A directory that was put among the streams may be called after a person.
fn names_nobody(stream: &str) -> bool {
    let is_made = |part: &str| {
        matches!(part, "upkeep" | "hold") || part.bytes().all(|byte| byte.is_ascii_hexdigit() || b"TZ".contains(&byte))
    };
    start_of_stream(stream).is_some() && stream.split('-').all(is_made)
}

fn stream_named(stream: &str) -> String {
    if names_nobody(stream) { format!("stream {stream}") } else { "a stream".into() }
}

impl Alert {
    fn new(finding: &'static str, about: &str, summary: String, link: String) -> Self {
        Self {
            alert: id_of(finding, about),
            finding,
            fails: true,
            cause: None,
            timestamp: Timestamp::now(),
            message: summary.clone(),
            session_id: None,
            user_id: None,
            app: None,
            tool: None,
            id: None,
            entry: None,
            link,
            summary,
        }
    }

    pub(crate) fn of_finding(sighting: &Sighting<'_>, viewer: &str) -> Result<Self> {
        let (kind, entry, finding) = (sighting.kind, &sighting.subject, sighting.describe()?);
        // The line itself names its stream, whatever its directory is called.
        let link = finding.subject().map_or(format!("{viewer}/findings"), |own| link_to(&own, viewer));
        let tool = sighting.registered_tool()?.map(|tool| format!(" Tool: {}.", name(&tool))).unwrap_or_default();
        let rule = finding.cause.map(|rule| format!(" Rule: {rule}.")).unwrap_or_default();
        Ok(Self {
            fails: finding.fails,
            cause: finding.cause,
            timestamp: finding.timestamp,
            message: finding.message,
            session_id: finding.session_id,
            user_id: finding.user_id,
            app: finding.app,
            tool: finding.tool,
            id: finding.id,
            entry: Some(entry.clone()),
            ..Self::new(kind.name(), &entry.to_string(), format!("{}{rule}{tool}", kind.meaning()), link)
        })
    }

    /// `occasion` tells this from the stream's earlier faults.
    pub(crate) fn of_fault(problem: &Problem, occasion: &str, viewer: &str) -> Self {
        let is_altered = problem.cause == Cause::Altered;
        let entry = problem.seq.map(|seq| EntryId { stream: problem.stream.clone(), seq });
        // The viewer does not have the checkpoints that the watch remembers, so it cannot show a rollback.
        let what = match problem.seq {
            _ if is_altered => "Something was altered",
            Some(_) => "Entries are gone, as after a rollback or a deletion",
            None => "The checkpoint is gone",
        };
        let place = problem.seq.map(|seq| format!(", at entry {seq}")).unwrap_or_default();
        let link = entry
            .as_ref()
            .filter(|it| is_altered && names_nobody(&it.stream))
            .map_or(format!("{viewer}/verification"), |it| link_to(it, viewer));
        let summary = format!("{what}, in {}{place}.", stream_named(&problem.stream));
        let detail = problem.detail.replace("a checkpoint kept elsewhere", "a checkpoint that this watch saw earlier");
        Self {
            message: format!("stream {}{place}: {}", name(&problem.stream), for_terminal(&detail)),
            entry,
            ..Self::new(
                FindingKind::VerificationFailed.name(),
                &format!("{} {occasion}", problem.stream),
                summary,
                link,
            )
        }
    }

    pub(crate) fn of_damage(stream: &str, viewer: &str) -> Self {
        let kind = FindingKind::UnreadableLines;
        let summary = format!("{} They are in {}.", kind.meaning(), stream_named(stream));
        Self::new(kind.name(), stream, summary, format!("{viewer}/findings"))
    }

    /// A key's name is often that of a person or a host, so only what is printed has it.
    pub(crate) fn of_stranger(signer: &str, problem: &Problem, viewer: &str) -> Self {
        let summary = format!("A key that is not trusted has signed {}.", stream_named(&problem.stream));
        let detail = for_terminal(&problem.detail);
        Self {
            message: format!("stream {}: {detail}; if it is yours, give it with --key", name(&problem.stream)),
            ..Self::new(SIGNER_NOT_TRUSTED, signer, summary, format!("{viewer}/verification"))
        }
    }

    pub(crate) fn of_silence(since: Timestamp, expected_seconds: f64, viewer: &str) -> Self {
        let (time, expected) = (moment(since), duration(expected_seconds));
        let summary =
            format!("No entry has been seen to arrive since {time} UTC, and one is expected every {expected}.");
        Self::new(LEDGER_SILENT, &since.to_string(), summary, format!("{viewer}/"))
    }

    /// `cause` may name a role or a host.
    pub(crate) fn of_outage(last_read: Timestamp, cause: &str, viewer: &str) -> Self {
        let summary =
            format!("The ledger could last be read at {} UTC, so nothing is being checked.", moment(last_read));
        Self {
            message: format!("{summary} {}", for_terminal(cause)),
            ..Self::new(LEDGER_UNREADABLE, &last_read.to_string(), summary, format!("{viewer}/"))
        }
    }

    /// One line of Slack's markup. Slack gives a meaning to three characters, which would let a name call a whole channel.
    pub(crate) fn notification(&self) -> String {
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let (summary, link) = (escaped(&self.summary), escaped(&self.link).replace('|', "%7C"));
        let (finding, time, id) = (self.finding, moment(self.timestamp), &self.alert);
        format!("`{finding}` at {time} UTC. {summary} <{link}|Open in the viewer> (alert {id})")
    }
}
