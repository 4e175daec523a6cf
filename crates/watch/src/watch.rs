//! Starts the threads of a watch, and looks after them.

use std::{
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use decision_ledger::{
    Error, Result,
    format::{Hash, Timestamp},
    parallel::lock,
};
use decision_ledger_services::http::Client;
use decision_ledger_sources::Source;
use etcetera::BaseStrategy;

use crate::{
    Alert, Options, auditor, desk::Desk, follower::Follower, health::Health, memory::Memory, metrics, notifier,
    printer::Printer, shared::Shared,
};

const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Watch(Arc<Shared>);

impl Watch {
    /// `print` must have written the alert out when it returns.
    pub fn open(
        source: Source,
        options: Options,
        print: impl FnMut(&Alert) -> io::Result<()> + Send + 'static,
    ) -> Result<Self> {
        let hook = options.notify.as_deref().map(Client::of_hook).transpose();
        let hook = hook.map_err(|failure| Error::Usage(format!("--notify: {failure}")))?;
        if options.since.is_some_and(|since| since > Timestamp::now()) {
            return Err(Error::Usage("--since is in the future; give `now` to leave out the findings so far".into()));
        }
        let directory = options.state.clone().map_or_else(default_state, Ok)?;
        let mut desk = Desk::open(Memory::open(&directory, &name_of_memory(&source)?)?, Printer::start(print))?;
        let has_read_before = desk.progress().last_read.is_some();
        if !has_read_before {
            desk.update_progress(|progress| progress.since = options.since)?;
        }
        // A directory that was never seen may be a slip of the hand. One that was seen and is gone has lost its streams.
        let source = match source.directory() {
            Some(directory) => {
                if !has_read_before {
                    source.snapshot()?;
                }
                Source::of_directory(directory)
            }
            None => source,
        };
        let (desk, health, posting) = (Mutex::new(desk), Health::default(), Mutex::default());
        Ok(Self(Arc::new(Shared { source, options, hook, desk, health, posting })))
    }

    /// It fails if a ledger that it has never read cannot be read. Otherwise it outlasts any outage, and returns once
    /// `should_stop` is set. The process must then end, because its threads go on.
    pub fn run(&self, should_stop: &AtomicBool) -> Result<()> {
        let shared = &self.0;
        let mut threads = vec![
            self.spawn(|shared| Follower::new(shared).keep_following(shared)),
            self.spawn(|shared| auditor::keep_auditing(shared)),
        ];
        threads.extend(shared.hook.is_some().then(|| self.spawn(notifier::keep_posting)));
        while !should_stop.load(Ordering::Relaxed) {
            thread::sleep(TICK);
            if threads.iter().any(thread::JoinHandle::is_finished) {
                return Err(Error::Storage("the watch cannot go on".into()));
            }
            self.look_for_outage()?;
        }
        // Nothing is then told or posted without being remembered.
        std::mem::forget((lock(&shared.posting), lock(&shared.desk)));
        Ok(())
    }

    fn spawn(&self, work: impl FnOnce(&Shared) + Send + 'static) -> thread::JoinHandle<()> {
        let shared = self.0.clone();
        thread::spawn(move || work(&shared))
    }

    /// The follower cannot say this itself while it waits for a database that does not answer.
    fn look_for_outage(&self) -> Result<()> {
        let (mut desk, status) = (lock(&self.0.desk), self.0.health.status());
        self.0.health.note_output(desk.printer.is_stalled()?);
        match (desk.progress().last_read, status.outage()) {
            (Some(last_read), Some(cause)) => desk.tell(&Alert::of_outage(last_read, &cause, &self.0.options.viewer)),
            (None, _) => status.read_failure().map_or(Ok(()), |cause| Err(Error::Storage(cause.into()))),
            (Some(_), None) => Ok(()),
        }
    }

    /// Whether it knows nothing of this ledger from an earlier run.
    pub fn is_first_start(&self) -> bool {
        lock(&self.0.desk).progress().last_read.is_none()
    }

    /// Whether a line is waiting for somebody to read the output.
    pub fn is_output_stalled(&self) -> bool {
        self.0.health.status().is_output_stalled
    }

    /// `None` while it can read the ledger and post what it finds.
    pub fn complaint(&self) -> Option<&'static str> {
        self.0.health.status().complaint()
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> Result<String> {
        metrics::text(&self.0)
    }
}

fn default_state() -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy().ok().and_then(|strategy| strategy.state_dir());
    let base = base.ok_or_else(|| Error::Usage("there is no home directory; give --state".into()))?;
    Ok(base.join("agent-decision-ledger"))
}

/// It goes by where the ledger is said to be, so that what is put there in its place is held against it.
fn name_of_memory(source: &Source) -> Result<String> {
    let place = match (source.directory(), source.sink()) {
        (Some(directory), _) => {
            let absolute = std::path::absolute(directory).map_err(|why| Error::Usage(format!("--ledger: {why}")))?;
            let plain: PathBuf = absolute.components().collect();
            Hash::of(&[plain.as_os_str().as_bytes()]).to_string()[..16].into()
        }
        (_, Some(sink)) if !sink.is_cloud_logging() => sink.id(),
        _ => return Err(Error::Usage("`watch` follows a directory, a .jsonl file, PostgreSQL or BigQuery".into())),
    };
    Ok(format!("watch-{place}.sqlite"))
}
