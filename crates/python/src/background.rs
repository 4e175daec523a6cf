//! Waiting for the disk without blocking an event loop.
//!
//! A thread does the waiting and then rings the loop's bell. It never needs the GIL, and belongs to no loop.

use std::{
    io::{self, PipeReader, PipeWriter, Write},
    os::fd::{AsRawFd, RawFd},
    process,
    sync::{Arc, Mutex, OnceLock, mpsc},
    thread,
    time::Duration,
};

use decision_ledger::Result;
use pyo3::prelude::*;

/// A thread ends after so long without work.
const IDLE: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

/// The threads that wait for a job, each with its process. Nobody waits for this lock: a forked child may have
/// inherited it held.
static IDLE_THREADS: Mutex<Vec<(u32, mpsc::SyncSender<Job>)>> = Mutex::new(Vec::new());

/// A pipe that gets a byte whenever a wait is over.
#[pyclass(frozen, module = "agent_decision_ledger._native")]
pub struct Bell(Arc<(PipeReader, PipeWriter)>);

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Arc::new(io::pipe()?)))
    }

    fn fileno(&self) -> RawFd {
        self.0.0.as_raw_fd()
    }
}

/// Some waits, which end in order.
#[pyclass(frozen, module = "agent_decision_ledger._native")]
pub struct Pending(Arc<[OnceLock<Result<()>>]>);

impl Pending {
    /// Calls `wait` with each index below `count` on another thread, and then rings.
    pub fn start(bell: &Bell, count: usize, wait: impl Fn(usize) -> Result<()> + Send + 'static) -> PyResult<Self> {
        let results: Arc<[_]> = vec![OnceLock::new(); count].into();
        let (pending, pipe) = (Self(results.clone()), bell.0.clone());
        run_in_background(Box::new(move || {
            results.iter().enumerate().for_each(|(index, result)| _ = result.set(wait(index)));
            let _ = (&pipe.1).write_all(b".");
        }))?;
        Ok(pending)
    }

    /// `None` while that wait is not over.
    pub fn result(&self, index: usize) -> Option<Result<()>> {
        self.0.get(index)?.get().cloned()
    }
}

#[pymethods]
impl Pending {
    fn is_over(&self) -> bool {
        self.0.last().is_none_or(|result| result.get().is_some())
    }

    fn has_succeeded(&self) -> bool {
        self.0.iter().all(|result| matches!(result.get(), Some(Ok(()))))
    }
}

/// No job waits for another: where no thread is idle, one is started.
fn run_in_background(mut job: Job) -> io::Result<()> {
    while let Some((owner, thread)) = IDLE_THREADS.try_lock().ok().and_then(|mut idle| idle.pop()) {
        if owner != process::id() {
            std::mem::forget(thread);
            continue;
        }
        match thread.send(job) {
            Ok(()) => return Ok(()),
            Err(mpsc::SendError(unsent)) => job = unsent,
        }
    }
    thread::Builder::new().name("ledger-wait".into()).spawn(move || work(job)).map(drop)
}

fn work(mut job: Job) -> Option<()> {
    loop {
        job();
        // With no buffer, a job is either taken or handed back to its sender.
        let (sender, next) = mpsc::sync_channel(0);
        IDLE_THREADS.try_lock().ok()?.push((process::id(), sender));
        job = next.recv_timeout(IDLE).ok()?;
    }
}
