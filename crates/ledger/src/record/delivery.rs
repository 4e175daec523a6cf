//! How a recorder hands its streams to sinks. The `decision-ledger-sinks` crate implements this.

use std::{
    fmt,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Health, OnFailure};
use crate::{Error, Result, format::SigningKey};

/// The sinks of one ledger.
pub trait Sinks: fmt::Debug + Send + Sync {
    /// Whether decisions wait for the first of them.
    fn hold_the_record(&self) -> bool;

    /// Whether the local log is only a spool, which no decision needs synced.
    fn use_a_spool(&self) -> bool;

    /// Begins to deliver the new stream in the directory `stream`. No wait on the result outlasts `timeout`.
    fn follow(&self, stream: &Path, key: &SigningKey, timeout: Duration) -> Result<Arc<dyn Delivery>>;
}

/// The delivery of one stream, in the background.
pub trait Delivery: Send + Sync {
    /// Fails while the spool is full. Entries that close a decision have some room beyond that.
    fn admit(&self, is_decision: bool) -> Result<()>;

    /// The stream now has `size` entries, and grew by about `bytes`. It never waits.
    fn appended(&self, size: u64, bytes: usize);

    /// On `Ok` the first sink has entry `seq`, which was appended at `since`.
    /// A caller who would go on regardless is not held up by an outage that has already outlasted the timeout.
    fn wait(&self, seq: u64, since: Instant, on_failure: OnFailure) -> Result<()>;

    /// Why the first sink has not acknowledged an entry yet.
    fn lateness(&self) -> Error;

    /// On `Ok` the first sink has a checkpoint of at least `signed` entries, and those entries.
    fn secure(&self, signed: u64, on_failure: OnFailure) -> Result<()>;

    /// Gives the other sinks a short while to catch up. What they still lack is delivered later.
    fn catch_up(&self, signed: u64);

    /// The stream will not grow. With `wait`, it returns once the threads are done, or have had their time.
    fn end(&self, wait: bool);

    fn report(&self, health: &mut Health);
}
