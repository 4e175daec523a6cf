//! What enforcement needs of a place that every worker shares. A store orders marks, and never judges them.

use std::{fmt, time::Instant};

use decision_ledger_calls::enforcement::Mark;

use crate::{
    Result,
    format::{Hash, Timestamp},
};

/// Names a store. It touches neither disk nor network.
pub trait Claims: fmt::Debug + Send + Sync {
    /// Each process opens its own, because a forked child must not share a connection.
    fn open(&self) -> Box<dyn ClaimStore>;
}

/// A list of marks for each approval. Every method keeps trying until its `deadline`, unless that is of no use.
pub trait ClaimStore: Send + Sync {
    /// The marks of an approval in order, or the requests that were made for a step.
    fn read(&self, key: Hash, deadline: Instant) -> Result<Vec<Mark>>;

    /// Adds a mark to its approval's list, durably, and returns that list. The mark is not added twice.
    ///
    /// With `after`, it is added only if the mark with that id is still the last. Of any number of workers who try
    /// that at once, one succeeds. A list that comes back without the mark may be out of date.
    fn append(&self, mark: &Mark, after: Option<&str>, deadline: Instant) -> Result<Vec<Mark>>;

    /// Counts the approvals that have no mark since `before`. With `removes`, each is removed whole, and its request
    /// with it, so it allows nothing afterwards.
    fn prune(&self, before: Timestamp, removes: bool) -> Result<u64>;
}
