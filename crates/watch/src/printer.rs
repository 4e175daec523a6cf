//! Prints on a thread of its own, so that an output which nobody reads stops no post.

use std::{
    io,
    sync::mpsc::{Receiver, SyncSender, channel, sync_channel},
    thread,
    time::Duration,
};

use decision_ledger::{Error, Result};

use crate::Alert;

/// A line that takes longer is left to be printed later.
const PATIENCE: Duration = Duration::from_secs(1);
/// With so many lines waiting, further alerts are only posted.
const MAX_WAITING: usize = 10_000;

pub(crate) struct Printer {
    alerts: SyncSender<Alert>,
    results: Receiver<io::Result<()>>,
    waiting: usize,
    failure: Option<Error>,
}

impl Printer {
    pub(crate) fn start(mut print: impl FnMut(&Alert) -> io::Result<()> + Send + 'static) -> Self {
        let (alerts, to_print) = sync_channel::<Alert>(MAX_WAITING);
        let (printed, results) = channel();
        thread::spawn(move || to_print.into_iter().try_for_each(|alert| printed.send(print(&alert))));
        Self { alerts, results, waiting: 0, failure: None }
    }

    /// On `Ok` the line is out, unless the output is stalled.
    pub(crate) fn print(&mut self, alert: &Alert) -> Result<()> {
        let was_stalled = self.is_stalled()?;
        self.waiting += usize::from(self.alerts.try_send(alert.clone()).is_ok());
        if !was_stalled && let Ok(result) = self.results.recv_timeout(PATIENCE) {
            self.note(result);
        }
        self.is_stalled().map(drop)
    }

    /// It fails once the output is closed.
    pub(crate) fn is_stalled(&mut self) -> Result<bool> {
        while let Ok(result) = self.results.try_recv() {
            self.note(result);
        }
        self.failure.clone().map_or(Ok(self.waiting > 0), Err)
    }

    fn note(&mut self, result: io::Result<()>) {
        self.waiting -= 1;
        if let Err(why) = result {
            self.failure = Some(Error::Storage(format!("cannot print: {why}")));
        }
    }
}
