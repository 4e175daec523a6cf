//! The most recent sessions, and activity over time.

mod counts;
mod facets;
mod sessions;
mod summed;

use std::{cmp::Reverse, panic, thread};

use counts::Activity;
pub use counts::Counts;
use decision_ledger::{
    Result, Segment,
    format::{Decision, Timestamp},
};
use decision_ledger_calls::{Call, EntrySummary, FindingKind, Judgement, PendingFinding};
pub(crate) use facets::Facets;
use serde::Serialize;
use sessions::{Invocations, Matching, Sessions, Tallies, Tally};
pub(crate) use summed::Summed;
use summed::SummedLists;

use crate::{
    Filter, Period, Reader,
    check::Finding,
    describe::{counted, unsearched},
    examiner::{Examiner, Listener},
    gaps,
    index::{Index, Part},
    reader::{GO_ON, Row, Unreadable},
};

/// Which sessions to list.
#[derive(Clone, Debug)]
pub struct Query {
    /// A session is listed if one of its entries matches.
    pub filter: Filter,
    /// Whether a session must also have a finding in the filter's period.
    pub only_with_findings: bool,
    pub skip: usize,
    pub limit: usize,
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
    /// Its findings, without the notices.
    pub findings: u64,
    /// Its notices that something could not be checked, and the gaps that took entries of it.
    pub unchecked: u64,
    /// How many of its entries are erased.
    pub erased: u64,
    /// The counts of those of its entries that the filter matches.
    #[serde(skip)]
    pub matching: Counts,
    /// Those of its findings that the filter picks.
    #[serde(skip)]
    pub picked_findings: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// The newest first.
    pub sessions: Vec<Session>,
    /// How many sessions there are to list.
    pub total: u64,
    /// Those that the filter picks. `None` where a table is too large to judge it whole unasked.
    pub findings: Option<u64>,
    /// How many of them are in no row, as a gap is, or one that concerns a listed session and is about another's call.
    pub findings_in_no_row: u64,
    /// The counts of the matching entries, of the sessions with findings if only those are wanted.
    pub counts: Counts,
    /// Matching decisions that belong to no session and no invocation.
    pub unattached: u64,
    /// Erased entries that no remaining entry ties to a session, and their findings.
    pub erased: u64,
    pub findings_of_erased: u64,
    /// Erased entries that the filter could not look into.
    pub unsearched: u64,
    /// The start of each stretch of `bar_seconds`, with the matching entries in it. It is empty if only the sessions with
    /// findings are wanted.
    pub activity: Vec<(Timestamp, Counts)>,
    pub bar_seconds: i64,
}

impl Overview {
    /// What the list cannot show for erasure, or `None` if nothing.
    pub fn note_on_erased(&self) -> Option<String> {
        let findings = match self.findings_of_erased {
            0 => String::new(),
            count => format!("; `check` has {} about them", counted(count, "finding", "findings")),
        };
        let entries = counted(self.erased, "erased entry belongs", "erased entries belong");
        let unplaced = (self.erased > 0).then(|| format!("{entries} to no session that is left{findings}"));
        let notes: Vec<_> = unplaced.into_iter().chain(unsearched(self.unsearched)).collect();
        (!notes.is_empty()).then(|| notes.join("; "))
    }
}

/// What one block holds.
#[derive(Default)]
struct Block {
    entries: Vec<EntrySummary>,
    summed: Summed,
    unsearched: u64,
}

impl Block {
    fn add(&mut self, row: &Row<'_>, filter: &Filter, has_erasures: bool) -> Result<(), Unreadable> {
        let (entry, matches) = row.view(|view| {
            let matches = row.is_hit && filter.matches(row, view)?;
            Ok((row.add_summary(view, &mut self.entries)?, matches))
        })?;
        self.summed.add(entry, row.stream, matches, has_erasures);
        self.unsearched += u64::from(filter.cannot_search(row));
        Ok(())
    }
}

/// Adds to the sessions what only whole calls show.
struct Corrections<'a> {
    reader: &'a Reader<'a>,
    filter: &'a Filter,
    sessions: Sessions,
    activity: Activity,
    unattached: u64,
    unsearched: u64,
    picked_findings: u64,
    /// The times of the matching calls that turned out to be no runs.
    not_run: Vec<i64>,
}

impl<'a> Corrections<'a> {
    fn new(reader: &'a Reader<'a>, filter: &'a Filter) -> Self {
        let (sessions, activity) = (Sessions::new(), Activity::default());
        Self {
            reader,
            filter,
            sessions,
            activity,
            unattached: 0,
            unsearched: 0,
            picked_findings: 0,
            not_run: Vec::new(),
        }
    }

    fn add_sums(&mut self, (sums, invocations): (SummedLists, Invocations)) -> Result<()> {
        self.unattached += sums.unattached;
        self.activity.merge(sums.activity);
        self.sessions.add((sums.tallies, invocations))
    }

    fn add(&mut self, entry: &EntrySummary, tally: Tally) -> Result<()> {
        let mut tallies = Tallies::default();
        tallies.add(entry, &tally);
        self.sessions.add(tallies.into_lists())
    }

    /// What a session has lost could not be checked.
    fn add_gap(&mut self, gap: &EntrySummary, has_finding_in_period: bool) -> Result<()> {
        let Some(entry) = self.reader.entry(gap.place)? else { return Ok(()) };
        let mut tallies = Tallies::default();
        if entry.gap.as_ref().is_some_and(gaps::may_have_lost) {
            for session in entry.affected.iter().filter_map(gaps::session_of) {
                tallies.add_to(session, &Tally { unchecked: 1, has_finding_in_period, ..Tally::NOTHING });
            }
        }
        self.sessions.add(tallies.into_lists())
    }
}

impl Listener for Corrections<'_> {
    fn finding(&mut self, finding: PendingFinding) -> Result<()> {
        let fails = finding.kind.fails();
        let picked_findings = u64::from(fails && self.reader.is_picked(self.filter, &finding)?);
        self.picked_findings += picked_findings;
        if finding.kind == FindingKind::Gap {
            return self.add_gap(&finding.subject, picked_findings > 0);
        }
        let (findings, unchecked) = (fails.into(), finding.kind.is_unchecked().into());
        if findings + unchecked == 0 {
            return Ok(());
        }
        let has_finding_in_period = fails && self.filter.period.range().contains(&finding.subject.time);
        self.add(
            &finding.subject,
            Tally { findings, unchecked, picked_findings, has_finding_in_period, ..Tally::NOTHING },
        )
    }

    fn call(&mut self, call: &Call, _: &Judgement) -> Result<()> {
        for attempt in call.attempts.iter().filter(|attempt| attempt.entry.is(Decision::ToolCall) && !attempt.is_run())
        {
            let is_match = self.reader.is_match(self.filter, attempt.entry.place)?;
            let matching = is_match.then_some(Matching { not_run: 1, ..Matching::default() });
            self.add(&attempt.entry, Tally { not_run: 1, matching, ..Tally::NOTHING })?;
            self.not_run.extend(is_match.then_some(attempt.entry.time));
        }
        Ok(())
    }
}

impl Reader<'_> {
    pub fn overview(&self, query: &Query) -> Result<Overview> {
        let mut overview = Overview::default();
        let mut listener = match self.index {
            Some(index) => self.sum_up_indexed(index, &query.filter)?,
            None => self.sum_up(&query.filter)?,
        };
        let counted = &self.grounds.counted;
        listener.activity.replace(&counted.decisions);
        for time in listener.not_run {
            let counts = listener.activity.at(time);
            counts.calls = counts.calls.saturating_sub(1);
        }

        overview.unattached = listener.unattached;
        // Those that were fetched are among those that a database counted.
        overview.unsearched = listener.unsearched.max(counted.unsearched);
        let wanted = query.skip.saturating_add(query.limit);
        let mut newest = Vec::new();
        let mut findings_in_rows = 0;
        let unplaced = listener.sessions.finish(|session| {
            if let Some(matching) = session.matching
                && (session.has_finding_in_period || !query.only_with_findings)
            {
                overview.total += 1;
                overview.counts.add(matching.counts.less_calls(matching.not_run));
                findings_in_rows += session.picked_findings;
                newest.push(session);
            }
            if newest.len() > wanted.saturating_mul(2).max(1000) {
                keep_newest(&mut newest, wanted);
            }
        })?;
        keep_newest(&mut newest, wanted);
        for tally in newest.iter().skip(query.skip) {
            overview.sessions.extend(self.session(tally)?);
        }
        overview.total = counted.sessions.unwrap_or_default().max(overview.total);
        overview.erased = counted.unplaced.unwrap_or(unplaced.erased);
        overview.findings_of_erased = unplaced.findings;
        if !counted.lacks_findings {
            let findings = listener.picked_findings + u64::from(Finding::of_damage(self).is_some());
            overview.findings = Some(findings);
            overview.findings_in_no_row = findings.saturating_sub(findings_in_rows);
        }
        if !query.only_with_findings {
            overview.counts = listener.activity.sum();
            (overview.bar_seconds, overview.activity) = listener.activity.bars();
        }
        Ok(overview)
    }

    fn sum_up<'a>(&'a self, filter: &'a Filter) -> Result<Corrections<'a>> {
        let (mut listener, mut examiner) = (Corrections::new(self, filter), Examiner::new(self, None));
        let add_row = |block: &mut Block, row: &Row<'_>| block.add(row, filter, self.erased.has_erasures());
        self.scan(filter.needle().as_ref(), add_row, |block| {
            listener.unsearched += block.unsearched;
            listener.add_sums(block.summed.into_lists())?;
            block.entries.iter().try_for_each(|entry| examiner.push(entry, &mut listener))?;
            self.recycle(block.entries);
            GO_ON
        })?;
        examiner.finish(&mut listener)?;
        Ok(listener)
    }

    /// One thread adds up the sessions while another judges the calls.
    fn sum_up_indexed<'a>(&'a self, index: &Index, filter: &'a Filter) -> Result<Corrections<'a>> {
        let add_up = || -> Result<_> {
            let mut sums = Corrections::new(self, filter);
            let matched = self.add_indexed_sums(index, &mut sums)?;
            if !filter.is_empty() {
                let mut rest = index.matching(self.snapshot, filter);
                let segments = rest.streams.iter_mut().flat_map(|stream| &mut stream.segments);
                for (segment, _) in segments.zip(matched).filter(|(_, is_matched)| *is_matched) {
                    segment.only_blocks = Some(Vec::new());
                }
                sums.unsearched = self.of_part(&rest).add_matches(&mut sums)?;
            }
            Ok(sums)
        };
        thread::scope(|scope| {
            let adding_up = scope.spawn(add_up);
            let (mut judged, mut examiner) = (Corrections::new(self, filter), Examiner::new(self, None));
            self.each_eventful(&Period::default().range(), None, |entry| examiner.push(entry, &mut judged))?;
            examiner.finish(&mut judged)?;
            let mut sums = adding_up.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?;
            sums.sessions.merge(judged.sessions)?;
            Ok(Corrections { not_run: judged.not_run, picked_findings: judged.picked_findings, ..sums })
        })
    }

    /// A segment that the index lacks is read. It returns for each segment whether its sums say what the filter matches.
    /// In the others, nothing counts as matching yet.
    fn add_indexed_sums(&self, index: &Index, listener: &mut Corrections<'_>) -> Result<Vec<bool>> {
        let (has_erasures, filter, all) = (self.erased.has_erasures(), listener.filter, Filter::default());
        let mut matched = Vec::new();
        for (position, segment) in (0..).zip(self.segments()) {
            let invocations = if has_erasures { index.part(segment, Part::Invocations) } else { Some(Vec::new()) };
            if let Some((mut sums, invocations)) = index.part::<SummedLists>(segment, Part::Sessions).zip(invocations) {
                sums.tallies.relocate(position);
                let (sums, is_matched) = with_matches(sums, filter, index, segment);
                matched.push(is_matched);
                listener.add_sums((sums, invocations))?;
                continue;
            }
            matched.push(filter.is_empty());
            let add_row = |block: &mut Block, row: &Row<'_>| block.add(row, &all, has_erasures);
            let add_block = |block: Block| {
                self.recycle(block.entries);
                let (sums, invocations) = block.summed.into_lists();
                listener
                    .add_sums((if filter.is_empty() { sums } else { sums.without_matches() }, invocations))
                    .and(GO_ON)
            };
            self.scan_segments(|other| other == position, None, add_row, add_block)?;
        }
        Ok(matched)
    }

    /// Says which sessions match, whose sums are there already. It returns how many erased entries it could not look into.
    fn add_matches(&self, listener: &mut Corrections<'_>) -> Result<u64> {
        let filter = listener.filter;
        let add_row = |block: &mut Block, row: &Row<'_>| {
            block.unsearched += u64::from(filter.cannot_search(row));
            if let Some(entry) = filter.select(row, |view| row.summary_of(view))? {
                block.summed.add_match(&entry?, row.stream);
            }
            Ok(())
        };
        let mut unsearched = 0;
        self.scan(filter.needle().as_ref(), add_row, |block| {
            unsearched += block.unsearched;
            listener.add_sums(block.summed.into_lists()).and(GO_ON)
        })?;
        Ok(unsearched)
    }

    fn session(&self, tally: &Tally) -> Result<Option<Session>> {
        let Some((_, place)) = tally.label else { return Ok(None) };
        let Some(entry) = self.entry(place)? else { return Ok(None) };
        Ok(entry.session_id.or(entry.invocation_id).map(|id| Session {
            id,
            app: entry.app,
            user_id: entry.user_id,
            started: Timestamp::from_micros(tally.started),
            ended: Timestamp::from_micros(tally.ended),
            counts: tally.counts.less_calls(tally.not_run),
            findings: tally.findings,
            unchecked: tally.unchecked,
            erased: tally.erased,
            matching: tally.matching.map(|it| it.counts.less_calls(it.not_run)).unwrap_or_default(),
            picked_findings: tally.picked_findings,
        }))
    }
}

/// A segment's sums with what the filter matches, if the index can tell, and otherwise with no matches.
fn with_matches(sums: SummedLists, filter: &Filter, index: &Index, segment: &Segment) -> (SummedLists, bool) {
    let totals = index.totals(segment).filter(|totals| totals.lies_within(&filter.period.range()));
    if filter.is_empty() || (totals.is_some() && filter.asks_only_for_time()) {
        return (sums, true);
    }
    let has_facets = totals.is_some_and(|totals| totals.erased == 0) && Facets::can_answer(filter);
    match has_facets.then(|| index.part::<Facets>(segment, Part::Facets)).flatten() {
        Some(facets) => (facets.apply(filter, sums), true),
        None => (sums.without_matches(), false),
    }
}

fn keep_newest(sessions: &mut Vec<Tally>, count: usize) {
    let newest_first = |session: &Tally| Reverse((session.ended, session.started, session.label));
    if sessions.len() > count {
        sessions.select_nth_unstable_by_key(count, newest_first);
        sessions.truncate(count);
    }
    sessions.sort_by_key(newest_first);
}
