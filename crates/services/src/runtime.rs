//! Runs asynchronous clients for blocking callers.

use std::time::Duration;

use crate::Failure;

/// For a write. It is shorter than a ledger's default wait, so that a dead connection is replaced in time.
pub(crate) const BRIEF: Duration = Duration::from_secs(20);
/// For a query, which may scan a large table.
pub(crate) const LONG: Duration = Duration::from_secs(30 * 60);

/// Its one thread answers pings and renews tokens between calls.
pub(crate) struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    pub(crate) fn start() -> Result<Self, Failure> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Ok(Self(Some(builder.worker_threads(1).thread_name("ledger-network").enable_all().build()?)))
    }

    pub(crate) fn run<T>(&self, limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let runtime = self.0.as_ref().expect("it is taken only when dropped");
        let timed = runtime.block_on(async { tokio::time::timeout(limit, work).await });
        timed.unwrap_or_else(|_| Err(Failure::passing(format!("no answer within {} seconds", limit.as_secs()))))
    }
}

impl Drop for Runtime {
    /// A name lookup that hangs must not hold up the caller.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
