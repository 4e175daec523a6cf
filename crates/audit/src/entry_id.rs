//! The name of one entry. It never changes, and says nothing of whom the entry is about.

use std::{fmt, str::FromStr};

use decision_ledger::{Error, format::Entry};
use serde::{Serialize, Serializer};

/// It is written as `STREAM:SEQ`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId {
    pub stream: String,
    pub seq: u64,
}

impl EntryId {
    pub fn of(entry: &Entry) -> Self {
        Self { stream: entry.stream.clone(), seq: entry.seq }
    }

    pub fn names(&self, entry: &Entry) -> bool {
        self.seq == entry.seq && self.stream == entry.stream
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.stream, self.seq)
    }
}

impl Serialize for EntryId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl FromStr for EntryId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.trim().rsplit_once(':');
        let id = parts.and_then(|(stream, seq)| Some(Self { stream: stream.into(), seq: seq.parse().ok()? }));
        id.ok_or_else(|| Error::Usage("an entry is named as STREAM:SEQ; the link may have been cut short".into()))
    }
}
