//! The sums of a report. Rows are counted under hashes, and named afterwards from one of their entries.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use decision_ledger::{
    Result,
    format::{Decision, Entry, Kind, Resolution, Timestamp},
};

use super::{Cell, Scope, Table};
use crate::{
    Map, Reader,
    check::{Fact, Finding, FindingKind, Key, pair},
    glance::Glance,
    overview::Counts,
    reader::Place,
    words,
};

/// Past so many rows, the others are summed in one.
const MAX_ROWS: usize = 50_000;
const OTHERS: Key = 2;

/// Each count has the place of its first entry.
#[derive(Default)]
struct Rows(Map<Key, (u64, Place)>);

impl Rows {
    fn add(&mut self, key: Key, count: u64, place: Place) {
        let key = if self.0.len() < MAX_ROWS || self.0.contains_key(&key) { key } else { OTHERS };
        self.0.entry(key).or_insert((0, place)).0 += count;
    }

    /// The largest first. `name` gives the cells before the count.
    fn name<const N: usize>(
        &self,
        reader: &Reader<'_>,
        name: impl Fn(Entry) -> [Option<String>; N],
    ) -> Result<Vec<Vec<Cell<'static>>>> {
        let mut rows: Vec<_> = self.0.iter().collect();
        rows.sort_by_key(|(_, (count, place))| (Reverse(*count), *place));
        let named = rows.into_iter().map(|(&key, &(count, place))| {
            let names = reader.entry(place)?.filter(|_| key != OTHERS).map(&name);
            let names = names.unwrap_or([(); N].map(|()| Some("(others)".into())));
            Ok(names.into_iter().map(Cell::text).chain([Cell::Count(count)]).collect())
        });
        named.collect()
    }
}

pub(super) struct Writer {
    pub(super) entries: u64,
    pub(super) unsigned: u64,
    erased: u64,
    span: Range<i64>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) counts: Counts,
    /// By the index of the stream.
    pub(super) writers: BTreeMap<u32, Writer>,
    tools: Rows,
    refusals: Rows,
    boundaries: Rows,
    setups: Rows,
    cited_setups: crate::Set<Key>,
}

impl Tally {
    pub(super) fn add(&mut self, reader: &Reader<'_>, fact: &Fact, glance: &Glance<'_>, scope: &Scope) {
        if fact.kind == Kind::Setup {
            self.setups.add(pair(1, glance.setup_id), 1, fact.place);
        }
        if !scope.covers(fact.time, fact.conversation(), fact.tool) {
            return;
        }
        let (unsigned, erased) = (u64::from(!fact.is_signed), u64::from(fact.is_erased));
        self.add_writer(
            reader.stream_index(fact.place),
            Writer { entries: 1, unsigned, erased, span: fact.time..fact.time + 1 },
        );
        self.counts.add(Counts::of(fact.decision));
        match fact.decision {
            Some(Decision::ToolCall) => {
                self.tools.add([glance.tool, glance.authority.get("mode")].into_iter().fold(1, pair), 1, fact.place);
            }
            Some(Decision::ToolRefused | Decision::ContentRefused) => {
                let parts = ["source", "by", "rule", "revision"].map(|part| glance.policy.get(part));
                self.refusals.add(parts.into_iter().fold(1, pair), 1, fact.place);
            }
            None if fact.kind == Kind::OutOfView => self.boundaries.add(pair(1, glance.boundary), 1, fact.place),
            _ => return,
        }
        self.cited_setups.insert(pair(1, glance.setup_id));
    }

    fn add_writer(&mut self, stream: u32, more: Writer) {
        let writer = self.writers.entry(stream).or_insert(Writer {
            entries: 0,
            unsigned: 0,
            erased: 0,
            span: more.span.clone(),
        });
        writer.entries += more.entries;
        writer.unsigned += more.unsigned;
        writer.erased += more.erased;
        writer.span = writer.span.start.min(more.span.start)..writer.span.end.max(more.span.end);
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.counts.add(other.counts);
        self.cited_setups.extend(other.cited_setups);
        other.writers.into_iter().for_each(|(stream, writer)| self.add_writer(stream, writer));
        for (rows, more) in [
            (&mut self.tools, other.tools),
            (&mut self.refusals, other.refusals),
            (&mut self.boundaries, other.boundaries),
            (&mut self.setups, other.setups),
        ] {
            more.0.into_iter().for_each(|(key, (count, place))| rows.add(key, count, place));
        }
    }

    pub(super) fn span(&self) -> Option<Range<i64>> {
        self.writers.values().map(|writer| writer.span.clone()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    pub(super) fn tools(&self, reader: &Reader<'_>) -> Result<Table> {
        let mode = |entry: &Entry| entry.authority.as_ref().map_or("erased", |authority| authority.mode.as_str());
        let rows = self.tools.name(reader, |entry| [entry.tool.clone(), Some(mode(&entry).into())])?;
        Ok(Table { columns: &["tool", "authority", "calls"], rows })
    }

    pub(super) fn refusals(&self, reader: &Reader<'_>) -> Result<Table> {
        let rows = self.refusals.name(reader, |entry| {
            let policy = entry.policy.unwrap_or_default();
            [policy.rule, policy.revision, policy.by, Some(policy.source.to_string())]
        })?;
        Ok(Table { columns: &["rule", "revision", "guard", "source", "refusals"], rows })
    }

    pub(super) fn writers(&self, reader: &Reader<'_>) -> Table {
        let rows = self.writers.iter().map(|(&index, writer)| {
            let stream = &reader.snapshot.streams[index as usize];
            let state = if stream.is_live() { "running" } else { "not seen running" };
            let span = [writer.span.start, writer.span.end - 1].map(|time| Cell::Time(Timestamp::from_micros(time)));
            let counts = [writer.entries, writer.unsigned, writer.erased].map(Cell::Count);
            [stream.name.clone(), state.into()]
                .map(|text| Cell::Text(text.into()))
                .into_iter()
                .chain(span)
                .chain(counts)
                .collect()
        });
        Table { columns: &["stream", "writer", "first", "last", "entries", "unsigned", "erased"], rows: rows.collect() }
    }

    /// Gaps, the places where the view ended, and what the configurations say that they cannot see.
    pub(super) fn unseen(&self, reader: &Reader<'_>, findings: &[Finding]) -> Result<Table> {
        let row =
            |what: &'static str, detail: String, count| vec![Cell::Text(what.into()), Cell::Text(detail.into()), count];
        let gaps = findings.iter().filter(|finding| finding.finding == FindingKind::Gap);
        let mut rows: Vec<_> = gaps.map(|gap| row("gap", gap.message.clone(), Cell::Count(1))).collect();
        let boundary =
            |entry: Entry| [Some("out of view".into()), entry.boundary.map(|why| words::boundary(why).into())];
        rows.extend(self.boundaries.name(reader, boundary)?);
        let mut limits = std::collections::BTreeSet::new();
        for (_, (_, place)) in self.setups.0.iter().filter(|(id, _)| self.cited_setups.contains(id)) {
            limits
                .extend(reader.entry(*place)?.and_then(|entry| entry.setup).into_iter().flat_map(|setup| setup.limits));
        }
        rows.extend(limits.into_iter().map(|limit| row("limit", limit, Cell::Empty)));
        let damage = reader.damage();
        rows.extend(damage.warning().map(|warning| row("damage", warning, Cell::Count(damage.lines))));
        Ok(Table { columns: &["what", "detail", "count"], rows })
    }
}

#[derive(Default)]
struct Approver {
    place: Place,
    answers: u64,
    approved: u64,
    rejected: u64,
    own: u64,
    waits: Vec<f32>,
}

/// Each request's first answer, by who gave it.
#[derive(Default)]
pub(super) struct Approvers(Map<Key, Approver>);

impl Approvers {
    pub(super) fn add(&mut self, request: Option<&Fact>, answer: &Fact) {
        let key =
            if self.0.len() < MAX_ROWS || self.0.contains_key(&answer.approver) { answer.approver } else { OTHERS };
        let approver = self.0.entry(key).or_insert_with(|| Approver { place: answer.place, ..Approver::default() });
        let is_approval = matches!(answer.resolution, Some(Resolution::Approved | Resolution::Edited));
        approver.answers += 1;
        approver.approved += u64::from(is_approval);
        approver.rejected += u64::from(answer.resolution == Some(Resolution::Rejected));
        approver.own += u64::from(is_approval && answer.is_own);
        approver.waits.extend(request.map(|request| answer.seconds_after(request) as f32));
    }

    /// `names` learns the name under each key.
    pub(super) fn table(self, reader: &Reader<'_>, names: &mut Map<Key, String>) -> Result<Table> {
        let mut rows = Vec::new();
        for (key, Approver { place, answers, approved, rejected, own, mut waits }) in self.0 {
            let name = reader.entry(place)?.and_then(|entry| entry.confirmation?.approver);
            names.extend(name.clone().map(|name| (key, name)));
            let name = if key == OTHERS { "(others)".into() } else { name.unwrap_or("(unidentified)".into()) };
            waits.sort_unstable_by(f32::total_cmp);
            let median = waits.get(waits.len() / 2).map(|upper| (upper + waits[(waits.len() - 1) / 2]) / 2.0);
            let waits =
                [median, waits.last().copied()].map(|wait| wait.map_or(Cell::Empty, |wait| Cell::Seconds(wait.into())));
            let mut row = vec![Cell::Text(name.clone().into())];
            row.extend([answers, approved, rejected].map(Cell::Count));
            row.extend([Cell::Share(approved as f64 / answers as f64), Cell::Count(own)].into_iter().chain(waits));
            rows.push(((Reverse(answers), name), row));
        }
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        let columns = &[
            "approver",
            "answers",
            "approved",
            "rejected",
            "approval_rate",
            "self_approved",
            "median_seconds",
            "longest_seconds",
        ];
        Ok(Table { columns, rows: rows.into_iter().map(|(_, row)| row).collect() })
    }
}
