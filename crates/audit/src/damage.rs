//! What a reader had to leave out.

use std::collections::BTreeSet;

use decision_ledger::StoredStream;
use serde::Serialize;

use crate::describe::counted;

/// Lines that could not be read. An answer leaves them out, so it may be incomplete.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Damage {
    pub lines: u64,
    /// The place and the cause of the first few.
    pub first: Vec<String>,
    #[serde(skip)]
    pub streams: BTreeSet<String>,
}

impl Damage {
    pub(crate) const LISTED: usize = 5;

    /// `None` if no line is damaged.
    pub fn warning(&self) -> Option<String> {
        let (lines, first) = (counted(self.lines, "line", "lines"), self.first.first()?);
        Some(format!("{lines} could not be read, so this may be incomplete; run `decision-ledger verify`. {first}"))
    }

    pub(crate) fn of_one_line(stream: &StoredStream, cause: String) -> Self {
        Self { lines: 1, first: vec![cause], streams: [stream.name.clone()].into() }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.streams.extend(other.streams);
        self.lines += other.lines;
        self.first.extend(other.first.into_iter().take(Self::LISTED - self.first.len()));
    }
}
