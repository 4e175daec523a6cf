//! Waiting for the disk without blocking an event loop.
//!
//! A thread does the waiting and then makes a pipe readable. It never needs the GIL, and belongs to no loop.

use std::{
    io::{PipeReader, Write},
    os::fd::{AsRawFd, RawFd},
    sync::{Arc, OnceLock},
    thread,
};

use decision_ledger::Result;
use pyo3::prelude::*;

#[pyclass(frozen, module = "agent_decision_ledger._native")]
pub struct Pending(Arc<Shared>);

struct Shared {
    ready: PipeReader,
    results: Vec<OnceLock<Result<()>>>,
}

impl Pending {
    /// Calls `wait` with each index below `count`, in order, on another thread.
    pub fn start(count: usize, wait: impl Fn(usize) -> Result<()> + Send + 'static) -> PyResult<Self> {
        let (ready, mut signal) = std::io::pipe()?;
        let shared = Arc::new(Shared { ready, results: vec![OnceLock::new(); count] });
        let pending = Self(shared.clone());
        thread::Builder::new().name("ledger-wait".into()).spawn(move || {
            shared.results.iter().enumerate().for_each(|(index, result)| _ = result.set(wait(index)));
            signal.write_all(b".")
        })?;
        Ok(pending)
    }

    /// `None` while that wait is not over.
    pub fn result(&self, index: usize) -> Option<Result<()>> {
        self.0.results.get(index)?.get().cloned()
    }
}

#[pymethods]
impl Pending {
    fn fileno(&self) -> RawFd {
        self.0.ready.as_raw_fd()
    }
}
