//! Finds contradictions between entries: the writer accepts any history, and this judges it.

mod approvals;
mod checker;
mod fact;
mod finding;
mod setups;

use std::{ops::ControlFlow, time::Duration};

pub(crate) use checker::{Checker, Event};
use decision_ledger::{Result, format::Timestamp};
pub(crate) use fact::{Fact, Key, key_of, pair};
pub(crate) use finding::Lead;
pub use finding::{Finding, FindingKind};

use crate::{
    Period, Reader,
    reader::{GO_ON, Row},
};

/// Findings are in order of time among so many.
const SORTED_FINDINGS: usize = 200_000;

/// What to check.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Only findings of this period are given. Entries outside it still count as evidence.
    pub period: Period,
    /// A call younger than this is taken to be running, also where no writer can be seen to be alive.
    pub grace: Duration,
}

/// How many entries were checked, and how many findings there are of each kind.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub entries: u64,
    pub unsigned: u64,
    pub kinds: std::collections::BTreeMap<FindingKind, u64>,
}

impl Totals {
    pub fn failures(&self) -> u64 {
        self.kinds.iter().filter(|(kind, _)| kind.fails()).map(|(_, count)| count).sum()
    }

    pub fn notices(&self) -> u64 {
        self.kinds.values().sum::<u64>() - self.failures()
    }
}

/// The newest leads of each kind.
#[derive(Default)]
pub(crate) struct Newest(std::collections::BTreeMap<FindingKind, Vec<Lead>>);

impl Newest {
    pub(crate) fn push(&mut self, lead: Lead, limit: usize) {
        let leads = self.0.entry(lead.kind).or_default();
        leads.push(lead);
        if leads.len() > limit.saturating_mul(2) {
            keep_newest(leads, limit);
        }
    }

    /// By kind, and the newest first.
    pub(crate) fn describe(self, reader: &Reader<'_>, limit: usize) -> Result<Vec<Finding>> {
        let kept = self.0.into_values().flat_map(|mut leads| (keep_newest(&mut leads, limit), leads).1);
        kept.map(|lead| lead.describe(reader)).collect()
    }
}

fn keep_newest(leads: &mut Vec<Lead>, limit: usize) {
    leads.sort_by_key(|lead| std::cmp::Reverse(lead.time));
    leads.truncate(limit);
}

impl Reader<'_> {
    /// Calls `visit` with every finding and notice. It verifies no hash or signature.
    pub fn check(&self, scope: &Scope, mut visit: impl FnMut(Finding) -> ControlFlow<()>) -> Result<Totals> {
        let (mut leads, mut wanted) = (Vec::new(), true);
        let mut deliver = |leads: &mut Vec<Lead>| {
            leads.sort_by_key(|lead| lead.time);
            for lead in leads.drain(..) {
                wanted = wanted && visit(lead.describe(self)?).is_continue();
            }
            Ok(())
        };
        let totals = self.leads(scope, |lead| {
            leads.push(lead);
            if leads.len() < SORTED_FINDINGS { Ok(()) } else { deliver(&mut leads) }
        })?;
        deliver(&mut leads).map(|()| totals)
    }

    /// [`check`](Self::check) for a person: all are counted, and the newest `limit` of each kind are described.
    pub fn check_newest(&self, scope: &Scope, limit: usize) -> Result<(Totals, Vec<Finding>)> {
        let mut newest = Newest::default();
        let totals = self.leads(scope, |lead| {
            newest.push(lead, limit);
            Ok(())
        })?;
        Ok((totals, newest.describe(self, limit)?))
    }

    fn leads(&self, scope: &Scope, mut visit: impl FnMut(Lead) -> Result<()>) -> Result<Totals> {
        let (mut totals, mut kinds, period) = (Totals::default(), Totals::default().kinds, scope.period.range());
        let mut checker = Checker::new(self, scope.grace, |event| match event {
            Event::Lead(lead) if period.contains(&lead.time) => {
                *kinds.entry(lead.kind).or_default() += 1;
                visit(lead)
            }
            _ => Ok(()),
        });
        let collect = |facts: &mut Vec<Fact>, row: &Row<'_>| Fact::read(row).map(|fact| facts.push(fact));
        self.scan(None, collect, |facts| {
            for fact in facts {
                totals.entries += u64::from(period.contains(&fact.time));
                totals.unsigned += u64::from(period.contains(&fact.time) && !fact.is_signed);
                checker.push(fact)?;
            }
            GO_ON
        })?;
        checker.finish()?;
        if self.damage().lines > 0 {
            kinds.insert(FindingKind::UnreadableLines, 1);
            visit(Lead { time: Timestamp::now().micros(), ..Lead::new(FindingKind::UnreadableLines, []) })?;
        }
        Ok(Totals { kinds, ..totals })
    }
}
