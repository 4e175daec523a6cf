//! A report for an auditor: every call with its authority and approval, refusals, oversight and coverage.
//!
//! One scan makes the summary. A second lists the calls, which are never held in memory.

mod approvers;
mod calls;
mod html;
mod options;
mod table;
mod tally;
mod tools;
mod write;
mod writers;

use std::collections::BTreeMap;

use approvers::Approvers;
use calls::Notes;
use decision_ledger::{
    Error, Result, Snapshot,
    format::{Decision, Timestamp},
};
use decision_ledger_calls::{Call, FindingKind, Judgement, PendingFinding};
pub use html::{Calls, STYLE};
pub use options::Options;
use options::Scope;
pub use table::{Cell, Table, TableName};
use tally::{Block, Tally};
use tools::Use;
pub use writers::Signer;

use crate::{
    Filter, Integrity, Period, Reader,
    check::{Finding, Listing, Newest, Totals},
    describe::{name, owner},
    examiner::{Examiner, Listener},
    gaps,
    overview::Counts,
    reader::{GO_ON, Row},
};

/// So many findings of each kind are described. All are counted.
const FINDINGS_PER_KIND: usize = 200;

pub struct Report<'a> {
    pub options: &'a Options,
    pub made: Timestamp,
    pub counts: Counts,
    pub totals: Totals,
    pub integrity: Integrity,
    /// The keys of the streams that it rests on, each with its number of streams.
    pub signers: BTreeMap<Signer, u64>,
    pub findings: Vec<Finding>,
    tables: BTreeMap<TableName, Table>,
    /// How many of the refusals are of content, and so have no row among the calls.
    content_refusals: u64,
    reader: &'a Reader<'a>,
    /// The blocks that hold what it covers, where the index can tell and they are few.
    part: Option<Snapshot>,
    scope: Scope,
    notes: Notes,
}

/// What the first scan gathers.
struct Gathering<'a> {
    reader: &'a Reader<'a>,
    filter: &'a Filter,
    scope: &'a Scope,
    tally: Tally,
    notes: Notes,
    approvers: Approvers,
    totals: Totals,
    newest: Newest,
    /// Whether a gap concerns the report is known only at the end.
    gaps: Vec<PendingFinding>,
}

impl Listener for Gathering<'_> {
    fn finding(&mut self, finding: PendingFinding) -> Result<()> {
        if !self.reader.is_picked(self.filter, &finding)? {
            return Ok(());
        }
        if finding.kind == FindingKind::Gap {
            self.gaps.push(finding);
        } else if self.concerns_chosen(&finding)? {
            self.notes.add_finding(&finding);
            self.keep(finding);
        }
        Ok(())
    }

    fn call(&mut self, call: &Call, judgement: &Judgement) -> Result<()> {
        self.notes.add_call(call, judgement, self.scope);
        self.approvers.add_call(call, judgement, self.scope);
        for attempt in call.attempts.iter().filter(|attempt| attempt.entry.is(Decision::ToolCall) && !attempt.is_run())
        {
            let entry = &attempt.entry;
            if self.scope.covers(entry)
                && let Some(call) = self.reader.reread(entry.place, |_, view| Ok(Use::of(entry, view)))?
            {
                self.tally.tools.take_back(&call);
                self.tally.counts.calls = self.tally.counts.calls.saturating_sub(1);
            }
        }
        Ok(())
    }
}

impl<'a> Gathering<'a> {
    fn scan(reader: &'a Reader<'a>, part: Option<&Snapshot>, filter: &'a Filter, scope: &'a Scope) -> Result<Self> {
        let (tally, notes, approvers, totals, gaps) = Default::default();
        let newest = Newest::new(Listing { limit: FINDINGS_PER_KIND, ..Listing::default() });
        let mut gathering = Self { reader, filter, scope, tally, notes, approvers, totals, newest, gaps };
        let mut examiner = Examiner::new(reader, None);
        let add_row = |block: &mut Block, row: &Row<'_>| block.add(row, scope);
        reader.within(part, |reader| {
            reader.scan(None, add_row, |block| {
                gathering.tally.add(&block, scope);
                if part.is_none() {
                    block.entries.iter().try_for_each(|entry| examiner.push(entry, &mut gathering))?;
                }
                reader.recycle(block.entries);
                GO_ON
            })
        })?;
        if part.is_some() {
            reader.each_eventful(&Period::default().range(), part, |entry| {
                gathering.tally.note_setup(reader, entry)?;
                examiner.push(entry, &mut gathering)
            })?;
        }
        examiner.finish(&mut gathering)?;
        gathering.keep_gaps()?;
        Ok(gathering)
    }

    /// An approval that was misused elsewhere also concerns the session that gave it.
    fn concerns_chosen(&self, finding: &PendingFinding) -> Result<bool> {
        if self.scope.chooses(&finding.subject) {
            return Ok(true);
        }
        for place in finding.evidence.iter().filter(|_| finding.kind.fails()) {
            let evidence = self.reader.reread(*place, |row, view| row.summary_of(view))?;
            if evidence.is_some_and(|entry| entry.is_request() && self.scope.chooses(&entry)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn keep(&mut self, finding: PendingFinding) {
        self.totals.count(finding.kind);
        self.newest.push(finding);
    }

    fn keep_gaps(&mut self) -> Result<()> {
        let (scope, covered) = (self.scope, self.tally.writers.sum());
        let times = if scope.chooses_sessions() { covered.first..=covered.last } else { i64::MIN..=i64::MAX };
        for finding in std::mem::take(&mut self.gaps) {
            let Some(entry) = self.reader.entry(finding.subject.place)? else { continue };
            if gaps::could_concern(&entry, |session| scope.may_choose(session), times.clone()) {
                self.keep(finding);
            }
        }
        Ok(())
    }
}

impl Reader<'_> {
    pub fn report<'a>(&'a self, options: &'a Options) -> Result<Report<'a>> {
        let part = self.part_for(options);
        let scope = self.within(part.as_ref(), |reader| Scope::new(options, reader))?;
        let Gathering { tally, mut notes, approvers, mut totals, newest, .. } =
            Gathering::scan(self, part.as_ref(), &options.filter, &scope)?;
        let covered = tally.writers.sum();
        if scope.chooses_sessions() && covered.entries == 0 {
            return Err(self.nothing_to_report(options, totals.kinds.contains_key(&FindingKind::Gap)));
        }
        totals.entries = covered.entries;
        totals.unsigned = covered.unsigned;
        totals.erased = covered.erased;
        let findings = newest.describe(self, &mut totals)?;
        notes.approvers = approvers.names(self)?;
        notes.sort();

        let (writers, signers) = tally.writers.table(self, &options.trust);
        let tables = BTreeMap::from([
            (TableName::Findings, table::findings(&findings)),
            (TableName::Tools, tally.tools.table(self)?),
            (TableName::Refusals, tally.refusals(self)?),
            (TableName::Approvers, approvers.table(&notes.approvers)),
            (TableName::Writers, writers),
            (TableName::Unseen, tally.unseen(self, &options.filter, &findings)?),
        ]);
        Ok(Report {
            options,
            made: Timestamp::now(),
            counts: tally.counts,
            integrity: self.integrity_of(Some(totals.unsigned)),
            totals,
            signers,
            findings,
            tables,
            content_refusals: tally.content_refusals,
            reader: self,
            part,
            scope,
            notes,
        })
    }

    /// A part is read twice, so it has to be small. Chosen sessions are told by entries outside the period too.
    fn part_for(&self, options: &Options) -> Option<Snapshot> {
        let chooses_sessions = options.session.is_some() || options.user.is_some() || options.app.is_some();
        let index = self.index.filter(|_| !chooses_sessions && !options.filter.is_empty())?;
        let part = index.matching(self.snapshot, &options.filter);
        let bytes: u64 = part.segments().map(|(_, segment)| segment.scanned_bytes()).sum();
        (bytes < self.snapshot.bytes() / 2).then_some(part)
    }

    fn nothing_to_report(&self, options: &Options, has_gap: bool) -> Error {
        let Options { session, user, app, .. } = options;
        let whose = match session {
            Some(session) if user.is_none() && app.is_none() => format!("session {}", name(session)),
            Some(session) => format!("session {} of {}", name(session), owner(user.as_deref(), app.as_deref())),
            None => owner(user.as_deref(), app.as_deref()),
        };
        let erased = if self.erased.has_erasures() { ". Erased entries cannot be searched" } else { "" };
        let why = if has_gap { "a gap may have taken them, see `check`" } else { "give the whole id" };
        Error::Usage(format!("{whose} has no entry to report; {why}{erased}"))
    }
}

impl Report<'_> {
    /// Every table but that of the calls.
    pub fn summary(&self) -> &BTreeMap<TableName, Table> {
        &self.tables
    }
}
