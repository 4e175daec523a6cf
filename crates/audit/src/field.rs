//! The fields that entries can be filtered and counted by.

use std::{borrow::Cow, str::FromStr};

use decision_ledger::format::{AuthorityMode, Decision, Kind, Resolution, Source, Status};

use crate::{glance::Glance, raw::Raw};

macro_rules! fields {
    ($($variant:ident = $name:literal),+ $(,)?) => {
        /// A field of an entry, or one that is derived from it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field { $($variant),+ }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }
    };
}

fields! {
    Decision = "decision", Tool = "tool", Principal = "principal", Authority = "authority", User = "user",
    Approver = "approver", Resolution = "resolution", Agent = "agent", App = "app", Guard = "guard", Rule = "rule",
    Source = "source", Session = "session", Invocation = "invocation", Step = "step", Call = "call",
    Attempt = "attempt", Confirmation = "confirmation", Trace = "trace", Setup = "setup", Kind = "kind",
    Status = "status", Framework = "framework", Stream = "stream", Seq = "seq", Day = "day", Hour = "hour",
}

impl FromStr for Field {
    type Err = String;

    /// Takes `session_id` as well as `session`.
    fn from_str(name: &str) -> Result<Self, String> {
        let short = name.strip_suffix("_id").unwrap_or(name);
        Self::ALL.iter().copied().find(|field| field.name() == short).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|field| field.name()).collect();
            format!("there is no field {name:?}; use one of: {}", names.join(", "))
        })
    }
}

impl Field {
    /// Refuses a word that the field can never have.
    pub(crate) fn validate(self, value: &str) -> Result<(), String> {
        match self {
            Self::Decision => value.parse::<Decision>().map(drop),
            Self::Kind => value.parse::<Kind>().map(drop),
            Self::Status => value.parse::<Status>().map(drop),
            Self::Authority => value.parse::<AuthorityMode>().map(drop),
            Self::Resolution => value.parse::<Resolution>().map(drop),
            Self::Source => value.parse::<Source>().map(drop),
            Self::Step | Self::Seq => value.parse::<u64>().map(drop).map_err(|_| format!("{value:?} is no number")),
            _ => Ok(()),
        }
    }

    /// Whether its value is a whole JSON string in the line.
    pub(crate) fn is_string(self) -> bool {
        !matches!(self, Self::Step | Self::Seq | Self::Day | Self::Hour)
    }

    /// The value that the entry is counted under. For `guard` it is the one that decided.
    pub(crate) fn of<'a>(self, glance: &Glance<'a>) -> Option<Cow<'a, str>> {
        let time = |length: usize| Raw(&glance.timestamp.0[1..=length]);
        let raw = match self {
            Self::Decision => glance.decision,
            Self::Tool => glance.tool,
            Self::Principal => glance.authority.get("principal"),
            Self::Authority => glance.authority.get("mode"),
            Self::User => glance.user_id,
            Self::Approver => glance.confirmation.get("approver"),
            Self::Resolution => glance.confirmation.get("resolution"),
            Self::Agent => glance.agent,
            Self::App => glance.app,
            Self::Guard => glance.policy.get("by").or(glance.replaced_by),
            Self::Rule => glance.policy.get("rule"),
            Self::Source => glance.policy.get("source"),
            Self::Session => glance.session_id,
            Self::Invocation => glance.invocation_id,
            Self::Step => glance.step,
            Self::Call => glance.call_id,
            Self::Attempt => glance.attempt_id,
            Self::Confirmation => glance.confirmation_id,
            Self::Trace => glance.trace_id,
            Self::Setup => glance.setup_id,
            Self::Kind => glance.kind,
            Self::Status => glance.status,
            Self::Framework => glance.framework,
            Self::Stream => glance.stream,
            Self::Seq => glance.seq,
            Self::Day => time("2027-01-02".len()),
            Self::Hour => time("2027-01-02T08".len()),
        };
        raw.is_some().then(|| raw.text())
    }

    /// A guard also matches the calls that it changed or escalated, and not those that it merely passed.
    pub(crate) fn matches(self, glance: &Glance<'_>, wanted: &[String]) -> bool {
        let is_wanted = |text: Cow<'_, str>| wanted.iter().any(|one| *one == text);
        let acted = |check: Raw<'_>| check.get("verdict").text() != "passed" && is_wanted(check.get("by").text());
        self.of(glance).is_some_and(is_wanted) || (self == Self::Guard && glance.checks.items().any(acted))
    }
}
