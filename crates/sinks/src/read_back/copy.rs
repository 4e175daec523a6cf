//! Erasing and pruning in a sink. The streams concerned are pulled, so that the same plan serves as for a directory.

use std::collections::BTreeMap;

use decision_ledger::{
    Error, Result, Snapshot,
    format::{Runs, SigningKey, Timestamp},
    text::Search,
    upkeep::{Plan, Subject},
};
use decision_ledger_services::Failure;

use super::{
    increments::Increments,
    pull::{chosen, pull_from},
};
use crate::{
    Destination,
    follow::Link,
    store::{Selection, Store, Streams, upkeep_streams},
    temporary::Scratch,
};

/// Some streams of a sink, in a private directory that goes when this is dropped.
pub struct Copy {
    pub snapshot: Snapshot,
    destination: Destination,
    store: Box<dyn Store>,
    _directory: Scratch,
}

impl Copy {
    /// Of every stream that may concern the subject.
    pub fn about(destination: &Destination, subject: &Subject) -> Result<Self> {
        // The start of an id is kept when it is cut.
        let start: String = subject.text().chars().take(32).collect();
        let search = Search::new(&start).ok();
        let mentions = search.map(|search| search.ascii_part().to_owned()).filter(|part| !part.is_empty());
        Self::of(destination, &Selection { mentions, ..Selection::default() })
    }

    /// Of every stream that has entries from before `time`.
    pub fn before(destination: &Destination, time: Timestamp) -> Result<Self> {
        Self::of(destination, &Selection::new(None, None, Some(time)))
    }

    pub fn whole(destination: &Destination) -> Result<Self> {
        Self::of(destination, &Selection::default())
    }

    /// Of the streams that hold its erasures, prunes and holds.
    pub fn of_upkeep(destination: &Destination) -> Result<Self> {
        Self::pull(destination, |store| upkeep_streams(store).map(Some))
    }

    fn of(destination: &Destination, selection: &Selection) -> Result<Self> {
        Self::pull(destination, |store| chosen(store, selection))
    }

    fn pull(
        destination: &Destination,
        choose: impl FnOnce(&mut dyn Store) -> Result<Option<Vec<String>>, Failure>,
    ) -> Result<Self> {
        let directory = Scratch::new_in(&std::env::temp_dir(), "decision-ledger-");
        let directory =
            directory.map_err(|error| Error::Storage(format!("cannot make a temporary directory: {error}")))?;
        let ledger = directory.path().join("ledger");
        let pull = || {
            let mut store = destination.open()?;
            let names = choose(store.as_mut())?;
            pull_from(
                store.as_mut(),
                names.as_deref().map_or(Streams::All, Streams::Named),
                &ledger,
                None,
                &Increments::default(),
                &|_| Ok(()),
            )?;
            Ok::<_, Failure>(store)
        };
        let store = pull().map_err(|failure| destination.error(failure))?;
        Ok(Self { snapshot: Snapshot::open(ledger)?, destination: destination.clone(), store, _directory: directory })
    }

    /// Carries out in the sink a plan that was made for this copy. The signed permits go first, so an interruption
    /// leaves a sink that verifies, and the next plan finishes the work.
    pub fn carry_out(&mut self, plan: &Plan, key: &SigningKey) -> Result<()> {
        plan.carry_out(key)?;
        self.deliver_additions(key)?;
        let mut blank = BTreeMap::<String, Runs>::new();
        for (stream, runs) in plan.blank.iter().chain(&plan.unfinished) {
            blank.entry(stream.clone()).or_default().add(runs.ranges());
        }
        let removed =
            plan.remove.iter().map(|(_, prune)| (prune.stream.clone(), prune.size)).collect::<BTreeMap<_, _>>();
        let mut change = || {
            self.store.blank(&blank)?;
            if removed.is_empty() { Ok(()) } else { self.store.remove(&removed) }
        };
        change().map_err(|failure| self.destination.error(failure))
    }

    /// Delivers to the sink the streams that were written to this copy since it was pulled.
    pub fn deliver_additions(&self, key: &SigningKey) -> Result<()> {
        let mut added = Snapshot::open(&self.snapshot.directory)?.streams;
        added.retain(|stream| self.snapshot.stream(&stream.name).is_none());
        let mut link = Link::new(self.destination.clone(), Some(key.clone()));
        added
            .iter()
            .try_for_each(|stream| link.deliver_whole(stream))
            .map_err(|failure| self.destination.error(failure))
    }
}
