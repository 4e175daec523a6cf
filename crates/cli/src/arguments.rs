//! Arguments that several commands take.

use anyhow::{Result, bail};
use clap::Args;
use decision_ledger::{Snapshot, Trust, format::Timestamp, keys};
use jiff::{Span, ZonedDateTime, civil::DateTime, tz::TimeZone};

#[derive(Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// The ledger's directory [default: $DECISION_LEDGER, or else .decision-ledger]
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

    pub fn snapshot(&self) -> Result<Snapshot> {
        let location = self.location();
        if let Some((scheme, _)) = location.split_once("://") {
            bail!("this command reads a directory, and the ledger is a {scheme}:// URL; give --ledger DIRECTORY");
        }
        Ok(Snapshot::open(location)?)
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

/// A time as people type it. Without an offset it is UTC, as every time that the command prints is.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let (text, now) = (text.trim(), ZonedDateTime::now().with_time_zone(TimeZone::UTC));
    let named = match text.to_ascii_lowercase().as_str() {
        "now" => Some(now.clone()),
        "today" => now.start_of_day().ok(),
        "yesterday" => now.yesterday().and_then(|day| day.start_of_day()).ok(),
        _ => None,
    };
    let written = || {
        let civil = || text.trim_end_matches(" UTC").parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok();
        text.parse::<jiff::Timestamp>().ok().or_else(|| Some(civil()?.timestamp()))
    };
    let ago = || Some(now.checked_sub(text.parse::<Span>().ok()?.abs()).ok()?.timestamp());
    let time = named.map(|time| time.timestamp()).or_else(written).or_else(ago);
    time.map(Timestamp::from).ok_or_else(|| "expected a time such as 2027-01-02, '2027-01-02 08:30', 2h or 180d".into())
}
