//! The most recent sessions, and activity over time.

use std::cmp::Reverse;

use decision_ledger::{
    Result,
    format::{Decision, Timestamp},
};
use serde::{Deserialize, Serialize};

use crate::{
    Filter, Map, Reader,
    buckets::Buckets,
    check::{Checker, Event, Fact, Key},
    reader::{GO_ON, Place, Row},
};

const MINUTE: i64 = 60_000_000;
const MAX_BARS: i64 = 72;

/// Which sessions to list.
#[derive(Clone, Debug)]
pub struct Query {
    /// A session is listed if one of its entries matches.
    pub filter: Filter,
    pub only_with_findings: bool,
    pub skip: usize,
    pub limit: usize,
}

/// How many decisions there were of each sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub calls: u64,
    /// Of calls and of content.
    pub refusals: u64,
    /// Requests for approval.
    pub requests: u64,
}

impl Counts {
    pub(crate) fn of(decision: Option<Decision>) -> Self {
        Self {
            calls: u64::from(decision == Some(Decision::ToolCall)),
            refusals: u64::from(matches!(decision, Some(Decision::ToolRefused | Decision::ContentRefused))),
            requests: u64::from(decision == Some(Decision::ConfirmationRequired)),
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.refusals += other.refusals;
        self.requests += other.requests;
    }

    pub fn total(&self) -> u64 {
        self.calls + self.refusals + self.requests
    }
}

/// A session, counted whole. Entries without a session are listed by their invocation.
#[derive(Clone, Debug, Serialize)]
pub struct Session {
    pub id: String,
    pub app: Option<String>,
    pub user_id: Option<String>,
    pub started: Timestamp,
    pub ended: Timestamp,
    #[serde(flatten)]
    pub counts: Counts,
    /// Not counting notices.
    pub findings: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// The newest first.
    pub sessions: Vec<Session>,
    /// How many sessions there are to list, and their findings.
    pub total: u64,
    pub findings: u64,
    /// Of the matching entries.
    pub counts: Counts,
    /// Matching decisions that belong to no session and no invocation.
    pub unattached: u64,
    /// The start of each stretch of `bar_seconds`, with the matching entries in it.
    pub activity: Vec<(Timestamp, Counts)>,
    pub bar_seconds: i64,
}

/// A part of a session's tally.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Part {
    /// The time and the place of its first entry.
    first: (i64, Place),
    last: i64,
    counts: Counts,
    findings: u64,
    matches: bool,
}

impl Part {
    const NOTHING: Self = Self {
        first: (i64::MAX, Place { segment: 0, offset: 0, length: 0 }),
        last: i64::MIN,
        counts: Counts { calls: 0, refusals: 0, requests: 0 },
        findings: 0,
        matches: false,
    };

    fn add(&mut self, other: &Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.counts.add(other.counts);
        self.findings += other.findings;
        self.matches |= other.matches;
    }
}

#[derive(Default)]
struct Tally {
    facts: Vec<Fact>,
    sessions: Map<Key, Part>,
    minutes: Map<i64, Counts>,
    unattached: u64,
}

impl Reader<'_> {
    pub fn overview(&self, query: &Query) -> Result<Overview> {
        let tally = |tally: &mut Tally, row: &Row<'_>| {
            let (fact, matches) =
                row.glance(|glance| Ok((Fact::of(row, glance)?, row.is_hit && query.filter.matches(row, glance)?)))?;
            let (counts, first) = (Counts::of(fact.decision), (fact.time, fact.place));
            if matches && counts.total() > 0 {
                tally.minutes.entry(fact.time / MINUTE).or_default().add(counts);
            }
            let part = Part { first, last: fact.time, counts, findings: 0, matches };
            match fact.conversation() {
                0 => tally.unattached += u64::from(matches && fact.decision.is_some()),
                key => tally.sessions.entry(key).or_insert(Part::NOTHING).add(&part),
            }
            tally.facts.push(fact);
            Ok(())
        };
        let (parts, mut minutes) = (std::cell::RefCell::new(Buckets::default()), Map::<i64, Counts>::default());
        let mut checker = Checker::new(self, Default::default(), |event| match event {
            Event::Lead(lead) if lead.kind.fails() => {
                parts.borrow_mut().push(lead.conversation, &Part { findings: 1, ..Part::NOTHING })
            }
            _ => Ok(()),
        });
        let mut overview = Overview::default();
        self.scan(query.filter.needle().as_ref(), tally, |tally| {
            overview.unattached += tally.unattached;
            tally.minutes.into_iter().for_each(|(minute, counts)| minutes.entry(minute).or_default().add(counts));
            tally.sessions.iter().try_for_each(|(key, part)| parts.borrow_mut().push(*key, part))?;
            tally.facts.into_iter().try_for_each(|fact| checker.push(fact)).and(GO_ON)
        })?;
        checker.finish()?;

        let (mut newest, wanted) = (Vec::<Part>::new(), query.skip.saturating_add(query.limit));
        let keep_newest = |parts: &mut Vec<Part>| {
            parts.sort_by_key(|part| Reverse((part.last, part.first)));
            parts.truncate(wanted);
        };
        parts.into_inner().for_each_group(|parts| {
            let mut whole = Part::NOTHING;
            parts.iter().for_each(|part| whole.add(part));
            if whole.matches && (whole.findings > 0 || !query.only_with_findings) {
                (overview.total, overview.findings) = (overview.total + 1, overview.findings + whole.findings);
                newest.push(whole);
            }
            if newest.len() > wanted.saturating_mul(2).max(1000) {
                keep_newest(&mut newest);
            }
            Ok(())
        })?;
        keep_newest(&mut newest);
        for part in newest.iter().skip(query.skip) {
            overview.sessions.extend(self.session(part)?);
        }
        minutes.values().for_each(|counts| overview.counts.add(*counts));
        (overview.bar_seconds, overview.activity) = bars(&minutes);
        Ok(overview)
    }

    fn session(&self, part: &Part) -> Result<Option<Session>> {
        Ok(self.entry(part.first.1)?.and_then(|entry| {
            Some(Session {
                id: entry.session_id.or(entry.invocation_id)?,
                app: entry.app,
                user_id: entry.user_id,
                started: Timestamp::from_micros(part.first.0),
                ended: Timestamp::from_micros(part.last),
                counts: part.counts,
                findings: part.findings,
            })
        }))
    }
}

/// Bars of the shortest round length at which they are few enough to draw.
fn bars(minutes: &Map<i64, Counts>) -> (i64, Vec<(Timestamp, Counts)>) {
    let Some((&first, &last)) = minutes.keys().min().zip(minutes.keys().max()) else { return (60, Vec::new()) };
    let weeks = (0..).map(|doublings| 10_080 << doublings);
    let mut lengths = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880].into_iter().chain(weeks);
    let length = lengths.find(|length| last / length - first / length < MAX_BARS).unwrap_or(1);
    let starts = first / length..=last / length;
    let mut bars: Vec<_> =
        starts.map(|bar| (Timestamp::from_micros(bar * length * MINUTE), Counts::default())).collect();
    minutes.iter().for_each(|(minute, counts)| bars[(minute / length - first / length) as usize].1.add(*counts));
    (length * 60, bars)
}
