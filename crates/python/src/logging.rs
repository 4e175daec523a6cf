//! Passes Rust's warnings on to Python's `logging`.
//!
//! They wait in a queue until the next call from Python. Taking the GIL where they arise, under a lock or on another
//! thread, could deadlock.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering},
};

use pyo3::prelude::*;

const MAX_WAITING: usize = 64;

static WAITING: Mutex<Vec<(log::Level, String)>> = Mutex::new(Vec::new());
static ANY_WAITING: AtomicBool = AtomicBool::new(false);

struct Queue;

impl log::Log for Queue {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("decision_ledger")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata())
            && let Ok(mut waiting) = WAITING.try_lock()
            && waiting.len() < MAX_WAITING
        {
            waiting.push((record.level(), record.args().to_string()));
            ANY_WAITING.store(true, Ordering::Release);
        }
    }

    fn flush(&self) {}
}

pub fn install() {
    if log::set_logger(&Queue).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

pub fn pass_on(py: Python<'_>) {
    if !ANY_WAITING.load(Ordering::Acquire) {
        return;
    }
    let Ok(mut waiting) = WAITING.try_lock() else { return };
    ANY_WAITING.store(false, Ordering::Release);
    let messages = std::mem::take(&mut *waiting);
    drop(waiting);
    for (level, message) in messages {
        let logger =
            py.import("logging").and_then(|module| module.call_method1("getLogger", ("agent_decision_ledger",)));
        let method = if level == log::Level::Error { "error" } else { "warning" };
        // A broken log handler must not fail the recording.
        let _ = logger.and_then(|logger| logger.call_method1(method, ("%s", message)));
    }
}
