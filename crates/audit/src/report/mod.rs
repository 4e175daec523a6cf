//! A report for an auditor: every call with its authority and approval, refusals, oversight and coverage.
//!
//! One scan makes the summary. A second lists the calls, which are never held in memory.

mod calls;
mod html;
mod table;
mod tally;

use std::collections::BTreeMap;

use decision_ledger::{Error, Result, Trust, format::Timestamp};
pub use table::{Cell, Table, TableName};

use crate::{
    Integrity, Period, Reader,
    check::{Checker, Event, Fact, Finding, FindingKind, Key, Newest, Totals, key_of},
    integrity::Examined,
    overview::Counts,
    reader::{GO_ON, Row},
    words::name,
};

/// So many findings of each kind are described. All are counted.
const FINDINGS_PER_KIND: usize = 200;

/// What a report covers.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub period: Period,
    pub session: Option<String>,
    /// With none, every tool.
    pub tools: Vec<String>,
    pub trust: Trust,
    /// Verify the streams, however large they are.
    pub verify: bool,
}

pub struct Report<'a> {
    pub options: &'a Options,
    pub made: Timestamp,
    pub counts: Counts,
    pub totals: Totals,
    pub integrity: Integrity,
    pub findings: Vec<Finding>,
    tables: BTreeMap<TableName, Table>,
    reader: &'a Reader<'a>,
    scope: Scope,
    notes: calls::Notes,
}

/// [`Options`] as keys.
struct Scope {
    period: std::ops::Range<i64>,
    session: Option<Key>,
    tools: Vec<Key>,
}

impl Scope {
    fn covers(&self, time: i64, conversation: Key, tool: Key) -> bool {
        self.period.contains(&time)
            && self.session.is_none_or(|session| session == conversation)
            && (self.tools.is_empty() || self.tools.contains(&tool))
    }
}

impl Reader<'_> {
    pub fn report<'a>(&'a self, options: &'a Options) -> Result<Report<'a>> {
        let (session, tools) = (options.session.as_deref().map(key_of), options.tools.iter().map(|tool| key_of(tool)));
        let scope = Scope { period: options.period.range(), session, tools: tools.collect() };
        let (mut notes, mut approvers) = (calls::Notes::default(), tally::Approvers::default());
        let (mut totals, mut newest, mut gaps) = (Totals::default(), Newest::default(), Vec::new());
        let mut checker = Checker::new(self, Default::default(), |event| {
            notes.take(&event, &scope);
            match event {
                Event::Lead(lead) if lead.kind == FindingKind::Gap => gaps.push(lead),
                Event::Lead(lead) if scope.covers(lead.time, lead.conversation, lead.tool) => {
                    *totals.kinds.entry(lead.kind).or_default() += 1;
                    newest.push(lead, FINDINGS_PER_KIND);
                }
                Event::Answered { request, answer }
                    if scope.covers(answer.time, answer.conversation(), answer.tool) =>
                {
                    approvers.add(request, answer);
                }
                _ => {}
            }
            Ok(())
        });
        let mut whole = tally::Tally::default();
        let visit = |(tally, facts): &mut (tally::Tally, Vec<_>), row: &Row<'_>| {
            row.glance(|glance| {
                let fact = Fact::of(row, glance)?;
                tally.add(self, &fact, glance, &scope);
                facts.push(fact);
                Ok(())
            })
        };
        self.scan(None, visit, |(tally, facts)| {
            whole.merge(tally);
            facts.into_iter().try_for_each(|fact| checker.push(fact)).and(GO_ON)
        })?;
        checker.finish()?;
        if let Some(session) = options.session.as_deref().filter(|_| whole.writers.is_empty()) {
            return Err(Error::Usage(format!("session {} has no entry to report; give its whole id", name(session))));
        }

        // Nobody knows whose entries a gap held, so it concerns every session of its time.
        let span = whole.span().filter(|_| scope.session.is_some()).unwrap_or(scope.period.clone());
        for lead in gaps {
            let gap = self.entry(lead.places[0])?.and_then(|entry| entry.gap);
            if gap.is_some_and(|gap| gap.from.micros() < span.end && gap.to.micros() >= span.start) {
                *totals.kinds.entry(lead.kind).or_default() += 1;
                newest.push(lead, FINDINGS_PER_KIND);
            }
        }
        let findings = newest.describe(self, FINDINGS_PER_KIND)?;
        totals.entries = whole.writers.values().map(|writer| writer.entries).sum();
        totals.unsigned = whole.writers.values().map(|writer| writer.unsigned).sum();
        let streams = whole.writers.keys().map(|&index| self.snapshot.streams[index as usize].name.as_str()).collect();
        let examined = Examined { streams, unsigned: Some(totals.unsigned), altered: None };
        let tables = BTreeMap::from([
            (TableName::Findings, table::findings(&findings)),
            (TableName::Tools, whole.tools(self)?),
            (TableName::Refusals, whole.refusals(self)?),
            (TableName::Approvers, approvers.table(self, &mut notes.approvers)?),
            (TableName::Writers, whole.writers(self)),
            (TableName::Unseen, whole.unseen(self, &findings)?),
        ]);
        notes.sort();
        let (made, integrity) = (Timestamp::now(), examined.judge(self, &options.trust, options.verify)?);
        Ok(Report {
            options,
            made,
            counts: whole.counts,
            totals,
            integrity,
            findings,
            tables,
            reader: self,
            scope,
            notes,
        })
    }
}

impl Report<'_> {
    /// Every table but that of the calls.
    pub fn summary(&self) -> &BTreeMap<TableName, Table> {
        &self.tables
    }
}
