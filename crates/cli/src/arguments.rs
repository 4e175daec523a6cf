//! Arguments that several commands take.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use decision_ledger::{Trust, format::Timestamp, keys};
pub use decision_ledger_audit::parse_time;
use decision_ledger_audit::{Integrity, IntegrityState, NOTHING_TO_VERIFY, Period, Reader, parse_end};
use decision_ledger_sources::{Question, Reading, Source};
use jiff::SpanRelativeTo;

use crate::{
    Answer,
    answer::Altered,
    output::{Bar, print_billed},
};

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// A directory, a .jsonl file, a bundle, or a sink's URL [default: $DECISION_LEDGER, or else .decision-ledger]
    #[arg(long, global = true, value_name = "LOCATION")]
    ledger: Option<String>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub json: bool,
}

impl Shared {
    pub fn location(&self) -> String {
        self.ledger.clone().unwrap_or_else(decision_ledger::default_location)
    }

    pub fn source(&self) -> Result<Source> {
        Ok(Source::new(&self.location())?)
    }

    /// Asks a question of the ledger, and shows progress. Damage and tampering get a warning, and make the answer no.
    pub fn read<T>(
        &self,
        question: Question<'_>,
        reading: Reading<'_>,
        ask: impl FnOnce(&Reader<'_>) -> Result<T>,
    ) -> Result<Read<T>> {
        read_from(&self.source()?, question, reading, &mut |warning| log::warn!("{warning}"), ask)
    }
}

/// [`Shared::read`], which gives its warnings to `warn`.
pub fn read_from<T>(
    source: &Source,
    question: Question<'_>,
    reading: Reading<'_>,
    warn: &mut dyn FnMut(String),
    ask: impl FnOnce(&Reader<'_>) -> Result<T>,
) -> Result<Read<T>> {
    let bar = Bar::default();
    let read = source.read(question, &Reading { progress: &bar, ..reading }, |reader| {
        (ask(reader), reader.integrity(), reader.damage().warning())
    });
    print_billed(source.take_billed());
    let (value, integrity, damage) = read?;
    let is_altered = integrity.state == IntegrityState::Failed;
    let answer = if is_altered || damage.is_some() { Answer::No } else { Answer::Yes };
    let failure =
        is_altered.then(|| format!("{}: {}; run `decision-ledger verify`", integrity.label().0, integrity.detail));
    [damage, failure, integrity.note_on_partial()].into_iter().flatten().for_each(warn);
    // What was asked for may be just what was taken away.
    let value = value.map_err(|error| if is_altered { error.context(Altered) } else { error })?;
    Ok(Read { value, integrity, answer })
}

pub struct Read<T> {
    pub value: T,
    pub integrity: Integrity,
    pub answer: Answer,
}

impl<T> Read<T> {
    /// For an answer that has no place to say how far it is verified.
    pub fn warn_unless_sound(&self) {
        self.doubt().iter().for_each(|doubt| log::warn!("{doubt}"));
    }

    pub fn doubt(&self) -> Option<String> {
        let Integrity { state, detail, .. } = &self.integrity;
        let is_doubtful = matches!(state, IntegrityState::SignerNotTrusted | IntegrityState::NotVerified);
        (is_doubtful && !detail.ends_with(NOTHING_TO_VERIFY)).then(|| format!("{}: {detail}", self.integrity.label().0))
    }
}

#[derive(Args)]
pub struct Keys {
    /// Also trust this public key, or the keys in this file. May be repeated
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

impl Keys {
    pub fn trust(&self) -> Result<Trust> {
        Ok(Trust { keys: keys::trusted(&self.keys)?, against: Vec::new() })
    }
}

#[derive(Args)]
pub struct During {
    /// From this date or time, in UTC unless it has an offset, or this long ago, such as 2h
    #[arg(long, visible_alias = "from", value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Up to this time. A date alone includes that day
    #[arg(long, visible_alias = "to", value_name = "TIME", value_parser = parse_end)]
    until: Option<Timestamp>,
}

impl During {
    pub fn period(&self) -> Result<Period> {
        Ok(Period::new(self.since, self.until)?)
    }
}

/// A length of time, in which a day has 24 hours.
pub fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let age = text.trim().parse::<jiff::Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let age = age.map_err(|_| "expected a length of time such as 90s, 10m, 2h or 1d")?;
    Ok(age.unsigned_abs().min(Duration::from_secs(u32::MAX.into())))
}
