//! Answers what the rules of approval ask about the ledger around a call.

use std::{
    cell::{OnceCell, RefCell},
    cmp::Reverse,
    ops::RangeInclusive,
    time::Duration,
};

use decision_ledger::{
    Error, Result,
    format::{Entry, Gap, Timestamp},
};
use decision_ledger_calls::{
    EntrySummary, Owner, Place, Session, StreamIndex, Surroundings, Unlinked,
    keys::{Map, SessionId},
};

use crate::{
    Reader, gaps,
    reader::{GO_ON, Row},
};

/// Nothing in a copy shows that a writer has gone, and a tool may run for hours.
pub const GRACE_IN_A_COPY: Duration = Duration::from_hours(24);

pub(crate) struct LedgerSurroundings<'a> {
    reader: &'a Reader<'a>,
    now: i64,
    /// Younger entries are taken to have a running writer.
    grace: Option<Duration>,
    /// For each stream, whether it may still grow.
    may_grow: Vec<OnceCell<bool>>,
    /// The time of each prune, the latest first, with its stream if that is still there.
    prunes: Vec<(i64, Option<StreamIndex>)>,
    /// The gaps that may have lost entries, under each session that they name.
    losses: Map<SessionId, Vec<(Owner, Gap)>>,
    unlinked: OnceCell<Unlinked>,
    /// The first failure to read. The rules go on without what they asked for, and the answer is then refused.
    failure: RefCell<Option<Error>>,
}

impl<'a> LedgerSurroundings<'a> {
    pub(crate) fn new(reader: &'a Reader<'a>, grace: Option<Duration>) -> Self {
        let streams = &reader.snapshot.streams;
        let index_of = |name: &str| streams.binary_search_by(|stream| stream.name.as_str().cmp(name)).ok();
        let prunes = reader.erased.prunes().iter();
        let mut prunes: Vec<_> = prunes
            .map(|prune| (prune.before.micros(), index_of(&prune.stream).map(|index| StreamIndex(index as u32))))
            .collect();
        prunes.sort_by_key(|(before, _)| Reverse(*before));
        let now = Timestamp::now().micros();
        Self {
            reader,
            now,
            grace,
            may_grow: vec![OnceCell::new(); streams.len()],
            prunes,
            losses: Map::default(),
            unlinked: OnceCell::new(),
            failure: RefCell::default(),
        }
    }

    pub(crate) fn note_gap(&mut self, summary: &EntrySummary) -> Result<()> {
        let Some(entry) = self.reader.entry(summary.place)?.filter(|_| summary.is_signed) else { return Ok(()) };
        let Some(gap) = entry.gap.filter(gaps::may_have_lost) else { return Ok(()) };
        for session in entry.affected.iter().filter_map(gaps::session_of) {
            self.losses.entry(session.id).or_default().push((session.owner, gap.clone()));
        }
        Ok(())
    }

    /// Gives the failure that any question met.
    pub(crate) fn finish(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    fn or_note<T>(&self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.failure.borrow_mut().get_or_insert(error);
                None
            }
        }
    }

    fn read_unlinked(&self) -> Result<Unlinked> {
        let collect = |erased: &mut Vec<EntrySummary>, row: &Row<'_>| {
            if row.is_erased() {
                erased.push(row.summary()?);
            }
            Ok(())
        };
        let mut unlinked = Unlinked::default();
        let has_erased_lines = |segment| self.reader.has_erased_lines(segment);
        self.reader.scan_segments(has_erased_lines, None, collect, |erased| {
            erased.iter().for_each(|entry| unlinked.push(entry));
            GO_ON
        })?;
        unlinked.finish();
        Ok(unlinked)
    }
}

impl Surroundings for LedgerSurroundings<'_> {
    fn now(&self) -> i64 {
        self.now
    }

    fn may_go_on(&self, entry: &EntrySummary) -> bool {
        let stream = self.reader.stream(entry.place);
        let grace = self.grace.or(stream.copied_at.and(Some(GRACE_IN_A_COPY))).filter(|grace| !grace.is_zero());
        // What reached a sink later is not in its copy, however long ago that was.
        // Any other copy may be the original, moved.
        let is_from_sink = stream.is_pulled || stream.is_fetched();
        let last_seen = stream.copied_at.filter(|_| is_from_sink).map_or(self.now, Timestamp::micros);
        let is_young = grace.is_some_and(|grace| entry.time > last_seen - grace.as_micros() as i64);
        is_young || *self.may_grow[entry.stream.0 as usize].get_or_init(|| !stream.is_finished())
    }

    fn pruned_before(&self, except: Option<StreamIndex>) -> Option<i64> {
        self.prunes.iter().find(|(_, stream)| except.is_none() || *stream != except).map(|(before, _)| *before)
    }

    fn has_lost_entries(&self, session: Session, times: RangeInclusive<i64>) -> bool {
        let mut losses = self.losses.get(&session.id).into_iter().flatten();
        losses.any(|(owner, gap)| owner.may_be(session.owner) && gaps::overlaps(gap, &times))
    }

    fn unlinked(&self) -> &Unlinked {
        self.unlinked.get_or_init(|| self.or_note(self.read_unlinked()).unwrap_or_default())
    }

    fn entry(&self, place: Place) -> Option<Entry> {
        self.or_note(self.reader.entry(place))?
    }

    fn summary(&self, place: Place) -> Option<EntrySummary> {
        self.or_note(self.reader.reread(place, |row, view| row.summary_of(view)))?
    }
}
