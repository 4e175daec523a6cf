//! A segment's sums for each tool and decision. With them, a filter that matches much of a ledger need not read it.

use decision_ledger::format::Decision;
use decision_ledger_calls::{
    EntrySummary,
    keys::{Map, ToolName},
};
use serde::{Deserialize, Serialize};

use super::{
    counts::{Activity, Counts},
    summed::{SummedLists, is_unattached},
};
use crate::{Field, Filter};

type Facet = (Option<ToolName>, Option<Decision>);

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    /// By the position of the session in the segment's lists.
    sessions: Map<u32, Counts>,
    activity: Activity,
    unattached: u64,
}

/// They hold only for a segment with no erased entry.
#[derive(Serialize, Deserialize)]
pub(crate) struct Facets(Map<Facet, Sums>);

impl Facets {
    /// `lists` are the sums of the same entries.
    pub(crate) fn of(entries: &[EntrySummary], lists: &SummedLists) -> Self {
        let positions = lists.tallies.positions();
        let mut facets = Map::<Facet, Sums>::default();
        for entry in entries {
            let (sums, counts) = (facets.entry((entry.tool, entry.decision)).or_default(), Counts::of(entry));
            if let Some(position) = entry.session().and_then(|session| positions.get(&session)) {
                sums.sessions.entry(*position).or_default().add(counts);
            }
            if counts.total() > 0 {
                sums.activity.at(entry.time).add(counts);
            }
            sums.unattached += u64::from(is_unattached(entry));
        }
        Self(facets)
    }

    /// Whether they tell what the filter matches, in a segment that lies within its period.
    pub(super) fn can_answer(filter: &Filter) -> bool {
        let is_facet = |(field, _): &(Field, _)| matches!(field, Field::Tool | Field::Decision);
        filter.terms().iter().all(is_facet) && filter.mentions().next().is_none()
    }

    /// The segment's lists, in which only what the filter matches counts as matching.
    pub(super) fn apply(self, filter: &Filter, lists: SummedLists) -> SummedLists {
        let mut lists = lists.without_matches();
        for ((tool, decision), sums) in self.0 {
            if filter.allows(Field::Tool, |name| tool == Some(ToolName::of_text(name)))
                && filter.allows(Field::Decision, |word| decision.is_some_and(|decision| decision.as_str() == word))
            {
                sums.sessions.into_iter().for_each(|(position, counts)| lists.tallies.add_match(position, counts));
                lists.activity.merge(sums.activity);
                lists.unattached += sums.unattached;
            }
        }
        lists
    }
}
