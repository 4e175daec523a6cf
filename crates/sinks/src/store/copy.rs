//! Erasing and pruning in a sink. The streams concerned are pulled, so that the same plan serves as for a directory.

use std::collections::{BTreeMap, HashSet};

use decision_ledger::{
    Error, Result, Snapshot,
    format::{Runs, SigningKey, Timestamp},
    upkeep::{Plan, Subject},
};
use tempfile::TempDir;

use super::{Selection, Store, pull::pull_from};
use crate::{Destination, follow::Link};

/// Some streams of a sink, in a private directory that goes when this is dropped.
pub struct Copy {
    pub snapshot: Snapshot,
    destination: Destination,
    store: Box<dyn Store>,
    _directory: TempDir,
}

impl Copy {
    /// Of every stream that may concern the subject.
    pub fn about(destination: &Destination, subject: &Subject) -> Result<Self> {
        // Letters and digits are spelt alike in JSON and in URLs. The start of an id is kept when it is cut.
        let start: String = subject.text().chars().take(32).collect();
        let word = start.split(|c: char| !c.is_ascii_alphanumeric()).rev().max_by_key(|word| word.len());
        let mentions = word.filter(|word| !word.is_empty()).map(str::to_ascii_lowercase);
        Self::of(destination, &Selection { mentions, ..Selection::default() })
    }

    /// Of every stream that has entries from before `time`.
    pub fn before(destination: &Destination, time: Timestamp) -> Result<Self> {
        Self::of(destination, &Selection::new(None, None, Some(time)))
    }

    pub fn whole(destination: &Destination) -> Result<Self> {
        Self::of(destination, &Selection::default())
    }

    fn of(destination: &Destination, selection: &Selection) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("decision-ledger-").tempdir();
        let directory =
            directory.map_err(|error| Error::Storage(format!("cannot make a temporary directory: {error}")))?;
        let ledger = directory.path().join("ledger");
        let mut store = destination.open().map_err(|failure| destination.error(failure))?;
        pull_from(store.as_mut(), selection, &ledger).map_err(|failure| destination.error(failure))?;
        Ok(Self { snapshot: Snapshot::open(ledger)?, destination: destination.clone(), store, _directory: directory })
    }

    /// Carries out in the sink a plan that was made for this copy. The signed permits go first, so an interruption
    /// leaves a sink that verifies, and the next plan finishes the work.
    pub fn carry_out(&mut self, plan: &Plan, key: &SigningKey) -> Result<()> {
        let known: HashSet<_> = self.snapshot.streams.iter().map(|stream| &stream.name).collect();
        plan.carry_out(key)?;
        let mut permits = Snapshot::open(&self.snapshot.directory)?.streams;
        permits.retain(|stream| !known.contains(&stream.name));

        let mut blank = BTreeMap::<String, Runs>::new();
        for (stream, runs) in plan.blank.iter().chain(&plan.unfinished) {
            blank.entry(stream.clone()).or_default().add(runs.ranges());
        }
        let removed =
            plan.remove.iter().map(|(_, prune)| (prune.stream.clone(), prune.size)).collect::<BTreeMap<_, _>>();
        let mut link = Link::new(self.destination.clone(), Some(key.clone()));
        let mut change = || {
            permits.iter().try_for_each(|permit| link.deliver_whole(permit))?;
            self.store.blank(&blank)?;
            if removed.is_empty() { Ok(()) } else { self.store.remove(&removed) }
        };
        change().map_err(|failure| self.destination.error(failure))
    }
}
