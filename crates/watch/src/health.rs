//! Whether the watch is doing its job. It says nothing of whether the ledger is sound.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use decision_ledger::parallel::lock;
use decision_ledger_audit::Progress;
use decision_ledger_services::Failure;

/// A database that fails over is back within this time, and nobody need be woken for it.
const PATIENCE: Duration = Duration::from_secs(60);
/// A lost permission or a dropped table will not pass.
const PATIENCE_IF_PERMANENT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Health(Mutex<Status>);

#[derive(Clone, Default)]
pub(crate) struct Status {
    /// When the read that is under way last got on.
    last_heartbeat: Option<Instant>,
    /// The last failure, and when the failures began.
    read_failure: Option<(Failure, Instant)>,
    pub(crate) read_failures: u64,
    is_hook_failing: bool,
    pub(crate) hook_failures: u64,
    is_audit_failing: bool,
    pub(crate) is_output_stalled: bool,
    pub(crate) billed: u64,
}

impl Status {
    fn is_hanging(&self) -> bool {
        self.last_heartbeat.is_some_and(|last| last.elapsed() > PATIENCE)
    }

    pub(crate) fn read_failure(&self) -> Option<&str> {
        self.read_failure.as_ref().map(|(failure, _)| failure.message.as_str())
    }

    /// Why nothing is being checked, once that is worth telling.
    pub(crate) fn outage(&self) -> Option<String> {
        let has_lasted = |(failure, began): &&(Failure, Instant)| {
            began.elapsed() > if failure.is_permanent() { PATIENCE_IF_PERMANENT } else { PATIENCE }
        };
        let failure = self.read_failure.as_ref().filter(has_lasted).map(|(failure, _)| failure.message.clone());
        failure.or_else(|| self.is_hanging().then(|| "It does not answer.".into()))
    }

    /// What is wrong, in words that anybody may see.
    pub(crate) fn complaint(&self) -> Option<&'static str> {
        let complaints = [
            (self.read_failure.is_some() || self.is_hanging(), "the ledger cannot be read"),
            (self.is_hook_failing, "the hook does not take notifications"),
            (self.is_audit_failing, "the ledger cannot be verified whole"),
            (self.is_output_stalled, "nobody reads the output"),
        ];
        complaints.into_iter().find(|(is_so, _)| *is_so).map(|(_, complaint)| complaint)
    }
}

/// Logs a failure when it begins and when it ends, and not each time that it is met again.
fn log_change(what: &str, was_failing: bool, failure: Option<&str>) {
    match failure {
        Some(cause) if !was_failing => log::warn!("cannot {what}, and keeps trying: {cause}"),
        None if was_failing => log::warn!("can {what} again"),
        _ => {}
    }
}

impl Health {
    pub(crate) fn status(&self) -> Status {
        lock(&self.0).clone()
    }

    pub(crate) fn note_heartbeat(&self) {
        lock(&self.0).last_heartbeat = Some(Instant::now());
    }

    pub(crate) fn note_read(&self, failure: Option<Failure>) {
        let status = &mut *lock(&self.0);
        let earlier = status.read_failure.take();
        log_change("read the ledger", earlier.is_some(), failure.as_ref().map(|failure| failure.message.as_str()));
        status.last_heartbeat = None;
        status.read_failures += u64::from(failure.is_some());
        status.read_failure = failure.map(|failure| (failure, earlier.map_or_else(Instant::now, |(_, began)| began)));
    }

    pub(crate) fn note_post(&self, failure: Option<&str>) {
        let status = &mut *lock(&self.0);
        log_change("post to the hook", status.is_hook_failing, failure);
        status.is_hook_failing = failure.is_some();
        status.hook_failures += u64::from(failure.is_some());
    }

    pub(crate) fn note_audit(&self, failure: Option<&str>) {
        let status = &mut *lock(&self.0);
        log_change("verify the whole ledger", status.is_audit_failing, failure);
        status.is_audit_failing = failure.is_some();
    }

    pub(crate) fn note_output(&self, is_stalled: bool) {
        lock(&self.0).is_output_stalled = is_stalled;
    }

    pub(crate) fn add_billed(&self, bytes: u64) {
        lock(&self.0).billed += bytes;
    }
}

/// The first read of a large directory takes minutes, and is no outage.
impl Progress for Health {
    fn begin(&self, _: &'static str, _: u64) {}

    fn advance(&self, _: u64) {
        self.note_heartbeat();
    }

    fn end(&self) {}
}
