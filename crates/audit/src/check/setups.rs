//! Notices when an agent runs without a guard that it had before.

use decision_ledger::Result;

use super::{Fact, Key};
use crate::{Map, Reader, Set};

/// Numbers stand for agents and for lists of guards.
#[derive(Default)]
pub(super) struct Setups {
    agents: Map<[Option<String>; 3], usize>,
    lists: Map<Vec<String>, usize>,
    by_id: Map<Key, (usize, usize)>,
    /// The agent, the list and the entry.
    seen: Vec<(usize, usize, Fact)>,
}

impl Setups {
    pub(super) fn push(&mut self, reader: &Reader<'_>, fact: Fact) -> Result<()> {
        let (agent, list) = match self.by_id.get(&fact.subject).filter(|_| fact.subject != 0) {
            Some(known) => *known,
            None => {
                let Some(entry) = reader.entry(fact.place)? else { return Ok(()) };
                let Some(setup) = entry.setup else { return Ok(()) };
                let (agents, lists) = (self.agents.len(), self.lists.len());
                let agent = *self.agents.entry([entry.framework, entry.app, entry.agent]).or_insert(agents);
                let list = *self.lists.entry(setup.guards.into_iter().map(|g| g.name).collect()).or_insert(lists);
                self.by_id.insert(fact.subject, (agent, list));
                (agent, list)
            }
        };
        self.seen.push((agent, list, fact));
        Ok(())
    }

    /// The setups before and after each distinct change that lost a guard, the last time that it was made.
    pub(super) fn removals(&mut self) -> impl Iterator<Item = [&Fact; 2]> {
        self.seen.sort_by_key(|(agent, _, fact)| (*agent, fact.time));
        let lists: Map<_, _> = self.lists.iter().map(|(guards, list)| (*list, guards)).collect();
        let mut reported = Set::default();
        self.seen.windows(2).rev().filter_map(move |pair| {
            let ((agent, before, earlier), (same, after, later)) = (&pair[0], &pair[1]);
            let is_loss = agent == same && lists[before].iter().any(|guard| !lists[after].contains(guard));
            (is_loss && reported.insert((agent, before, after))).then_some([earlier, later])
        })
    }
}
