//! The sums of a report. Rows are counted under hashes, and named afterwards from one of their entries.

use std::{cmp::Reverse, collections::BTreeSet};

use decision_ledger::{
    Result,
    format::{Decision, Entry, Kind, line::LineView},
};
use decision_ledger_calls::{
    EntrySummary, FindingKind, Place,
    keys::{GroupId, Map, Set, SetupId},
};

use super::{
    options::Scope,
    table::{Cell, MAX_ROWS, OTHERS, Table},
    tools::{Tools, Use},
    writers::Writers,
};
use crate::{
    Filter, Reader,
    check::Finding,
    describe,
    overview::Counts,
    reader::{Row, Unreadable},
};

/// Each count has the place of its first entry. `None` stands for those beyond the most rows that a table has.
#[derive(Default)]
struct Rows(Map<Option<GroupId>, (u64, Place)>);

impl Rows {
    fn add(&mut self, key: GroupId, place: Place) {
        let key = Some(key).filter(|key| self.0.len() < MAX_ROWS || self.0.contains_key(&Some(*key)));
        self.0.entry(key).or_insert((0, place)).0 += 1;
    }

    /// The largest first. `name` gives the cells before the count.
    fn named<const N: usize>(
        &self,
        reader: &Reader<'_>,
        name: impl Fn(Entry) -> [Option<String>; N],
    ) -> Result<Vec<Vec<Cell<'static>>>> {
        let mut rows: Vec<_> = self.0.iter().collect();
        rows.sort_by_key(|(_, (count, place))| (Reverse(*count), *place));
        let named = rows.into_iter().map(|(key, &(count, place))| {
            let names = reader.entry(place)?.filter(|_| key.is_some()).map(&name);
            let names = names.unwrap_or([(); N].map(|()| Some(OTHERS.into())));
            Ok(names.into_iter().map(Cell::text).chain([Cell::Count(count)]).collect())
        });
        named.collect()
    }
}

/// What one block holds.
#[derive(Default)]
pub(super) struct Block {
    /// All of them, since those outside the report still count as evidence.
    pub(super) entries: Vec<EntrySummary>,
    counted: Counted,
}

impl Block {
    #[inline]
    pub(super) fn add(&mut self, row: &Row<'_>, scope: &Scope) -> Result<(), Unreadable> {
        row.view(|view| {
            let entry = row.add_summary(view, &mut self.entries)?;
            if entry.kind == Kind::Setup {
                self.counted.setups.extend(SetupId::of(view.setup_id()).map(|id| (id, entry.place)));
            }
            if entry.kind != Kind::Outcome && scope.covers(entry) {
                self.counted.count(entry, view);
            }
            Ok(())
        })
    }
}

#[derive(Default)]
struct Counted {
    counts: Counts,
    content_refusals: u64,
    uses: Vec<Use>,
    refusals: Vec<(GroupId, Place)>,
    boundaries: Vec<(GroupId, Place)>,
    setups: Vec<(SetupId, Place)>,
    cited_setups: Vec<SetupId>,
}

impl Counted {
    #[inline]
    fn count(&mut self, entry: &EntrySummary, view: &LineView<'_>) {
        self.counts.add(Counts::of(entry));
        match entry.decision {
            Some(Decision::ToolCall) => self.uses.push(Use::of(entry, view)),
            Some(_) if entry.is_refusal() => {
                self.content_refusals += u64::from(entry.is(Decision::ContentRefused));
                let mut key = GroupId::of_pair(0, 0);
                for part in view.policy().get_each(["source", "by", "rule", "revision"]) {
                    key = GroupId::within(key.hash(), part).unwrap_or(GroupId::of_pair(key.hash(), 0));
                }
                self.refusals.push((key, entry.place));
            }
            None if entry.kind == Kind::OutOfView => {
                self.boundaries.extend(GroupId::of(view.boundary()).map(|key| (key, entry.place)));
            }
            _ => return,
        }
        let setup = SetupId::of(view.setup_id());
        if setup != self.cited_setups.last().copied() {
            self.cited_setups.extend(setup);
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) counts: Counts,
    pub(super) content_refusals: u64,
    pub(super) writers: Writers,
    pub(super) tools: Tools,
    refusals: Rows,
    boundaries: Rows,
    setups: Map<SetupId, Place>,
    cited_setups: Set<SetupId>,
}

impl Tally {
    pub(super) fn add(&mut self, block: &Block, scope: &Scope) {
        self.writers.add(block.entries.iter().filter(|entry| scope.covers(entry)));
        let block = &block.counted;
        self.counts.add(block.counts);
        self.content_refusals += block.content_refusals;
        block.uses.iter().for_each(|call| self.tools.add(call));
        block.refusals.iter().for_each(|&(key, place)| self.refusals.add(key, place));
        block.boundaries.iter().for_each(|&(key, place)| self.boundaries.add(key, place));
        self.setups.extend(block.setups.iter().copied());
        self.cited_setups.extend(&block.cited_setups);
    }

    /// For an entry that may lie in no block which was added.
    pub(super) fn note_setup(&mut self, reader: &Reader<'_>, entry: &EntrySummary) -> Result<()> {
        if entry.kind == Kind::Setup {
            let id = reader.reread(entry.place, |_, view| Ok(SetupId::of(view.setup_id())))?.flatten();
            self.setups.extend(id.map(|id| (id, entry.place)));
        }
        Ok(())
    }

    pub(super) fn refusals(&self, reader: &Reader<'_>) -> Result<Table> {
        let rows = self.refusals.named(reader, |entry| {
            let policy = entry.policy.unwrap_or_default();
            [policy.rule, policy.revision, policy.by, Some(policy.source.to_string())]
        })?;
        Ok(Table { columns: &["rule", "revision", "guard", "source", "refusals"], rows })
    }

    /// Gaps, erasures, the places where the view ended, and what the configurations say that they cannot see.
    pub(super) fn unseen(&self, reader: &Reader<'_>, filter: &Filter, findings: &[Finding]) -> Result<Table> {
        let row =
            |what: &'static str, detail: String, count| vec![Cell::Text(what.into()), Cell::Text(detail.into()), count];
        let gaps = findings.iter().filter(|finding| finding.finding == FindingKind::Gap);
        let mut rows: Vec<_> = gaps.map(|gap| row("gap", gap.message.clone(), Cell::Count(1))).collect();
        let boundary =
            |entry: Entry| [Some("out of view".into()), entry.boundary.map(|why| describe::boundary(why).into())];
        rows.extend(self.boundaries.named(reader, boundary)?);
        let mut limits = BTreeSet::new();
        for place in self.cited_setups.iter().filter_map(|id| self.setups.get(id)) {
            let setup = reader.entry(*place)?.and_then(|entry| entry.setup);
            limits.extend(setup.into_iter().flat_map(|setup| setup.limits));
        }
        rows.extend(limits.into_iter().map(|limit| row("limit", limit, Cell::Empty)));
        if let erased @ 1.. = self.writers.sum().erased {
            rows.push(row("erased", "entries whose content was erased or withheld".into(), Cell::Count(erased)));
        }
        if let count @ 1.. = reader.count_unsearched(filter)? {
            rows.push(row("erased", "erased entries that could not be searched".into(), Cell::Count(count)));
        }
        rows.extend(reader.note_on_pruned(filter.period).map(|note| row("pruned", note, Cell::Empty)));
        let damage = reader.damage();
        rows.extend(damage.warning().map(|warning| row("damage", warning, Cell::Count(damage.lines))));
        Ok(Table { columns: &["what", "detail", "count"], rows })
    }
}
