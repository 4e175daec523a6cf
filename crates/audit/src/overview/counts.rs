//! How many decisions there were, in all and over time.

use decision_ledger::format::{Decision, Timestamp};
use decision_ledger_calls::{EntrySummary, keys::Map};
use serde::{Deserialize, Serialize};

const MINUTE: i64 = 60_000_000;
const MAX_BARS: i64 = 72;

/// How many decisions there were of each sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// The runs of tools. A call that never started, or whose tool says that it did not act, is none.
    pub calls: u64,
    /// The refusals of calls and of content.
    pub refusals: u64,
    /// The requests for approval.
    pub requests: u64,
}

impl Counts {
    /// A `tool_call` is counted as a run until its call shows that it was none.
    pub(crate) fn of(entry: &EntrySummary) -> Self {
        Self {
            calls: u64::from(entry.is(Decision::ToolCall)),
            refusals: u64::from(entry.is_refusal()),
            requests: u64::from(entry.is_request()),
        }
    }

    fn counter_of(&mut self, decision: Decision) -> Option<&mut u64> {
        match decision {
            Decision::ToolCall => Some(&mut self.calls),
            Decision::ToolRefused | Decision::ContentRefused => Some(&mut self.refusals),
            Decision::ConfirmationRequired => Some(&mut self.requests),
            _ => None,
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.refusals += other.refusals;
        self.requests += other.requests;
    }

    /// The same, without so many calls that turned out to be no runs.
    pub(super) fn less_calls(self, not_run: u64) -> Self {
        Self { calls: self.calls.saturating_sub(not_run), ..self }
    }

    pub fn total(&self) -> u64 {
        self.calls + self.refusals + self.requests
    }
}

/// The counts of each minute.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Activity(Map<i64, Counts>);

impl Activity {
    /// `time` is in microseconds since 1970.
    pub(super) fn at(&mut self, time: i64) -> &mut Counts {
        self.0.entry(time / MINUTE).or_default()
    }

    /// Puts a database's counts of these decisions in the place of those of the few entries that were fetched.
    pub(super) fn replace(&mut self, counted: &[(i64, Decision, u64)]) {
        for (time, decision, _) in counted {
            self.at(*time).counter_of(*decision).into_iter().for_each(|counter| *counter = 0);
        }
        for (time, decision, count) in counted {
            self.at(*time).counter_of(*decision).into_iter().for_each(|counter| *counter += count);
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        for (minute, counts) in other.0 {
            self.0.entry(minute).or_default().add(counts);
        }
    }

    pub(super) fn sum(&self) -> Counts {
        let mut sum = Counts::default();
        self.0.values().for_each(|counts| sum.add(*counts));
        sum
    }

    /// Bars of the shortest round length at which they are few enough to draw, and that length in seconds.
    pub(super) fn bars(&self) -> (i64, Vec<(Timestamp, Counts)>) {
        let Some((&first, &last)) = self.0.keys().min().zip(self.0.keys().max()) else { return (60, Vec::new()) };
        let weeks = (0..).map(|doublings| 10_080 << doublings);
        let mut lengths = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880].into_iter().chain(weeks);
        let length = lengths.find(|length| last / length - first / length < MAX_BARS).unwrap_or(1);
        let empty_bar = |bar| (Timestamp::from_micros(bar * length * MINUTE), Counts::default());
        let mut bars: Vec<_> = (first / length..=last / length).map(empty_bar).collect();
        for (minute, counts) in &self.0 {
            bars[(minute / length - first / length) as usize].1.add(*counts);
        }
        (length * 60, bars)
    }
}
