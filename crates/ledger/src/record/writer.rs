//! The stream that a process is writing, and what it must say before its next entry.

use std::{collections::HashSet, fs, path::Path, sync::Arc};

use super::{
    Delivery, OnFailure, Options,
    fit::fit,
    losses::{Loss, Losses},
};
use crate::{
    Result,
    format::{SigningKey, line::Unplaced},
    write::Stream,
};

#[derive(Default)]
pub(super) struct Writer {
    pub(super) stream: Option<OpenStream>,
    /// That of the newest stream, also once that is closed.
    pub(super) delivery: Option<Arc<dyn Delivery>>,
    pub(super) losses: Losses,
    /// The setups that the current segment holds. Each segment has its own, so that pruning orphans no entry.
    pub(super) setups: HashSet<(u32, String)>,
}

/// A stream on disk, and its way to the sinks.
#[derive(Clone)]
pub(super) struct OpenStream {
    pub(super) log: Arc<Stream>,
    pub(super) delivery: Option<Arc<dyn Delivery>>,
}

impl OpenStream {
    pub(super) fn create(ledger: &Path, key: &SigningKey, options: &Options) -> Result<Self> {
        let log = Stream::create(ledger, "", key.clone(), options.segment_bytes)?;
        let directory = ledger.join(&log.name);
        let delivery = options.sinks.as_ref().map(|sinks| sinks.follow(&directory, key, options.timeout)).transpose();
        Ok(Self { log, delivery: delivery.inspect_err(|_| drop(fs::remove_dir_all(&directory)))? })
    }

    pub(super) fn append(&self, line: &Unplaced) -> Result<u64> {
        let seq = self.log.append(line)?;
        self.delivery.iter().for_each(|delivery| delivery.appended(seq + 1, line.size()));
        Ok(seq)
    }

    /// Waits until the sinks have what is signed. Only one that holds the record can fail this.
    pub(super) fn deliver(&self) -> Result<()> {
        let (Some(delivery), signed) = (&self.delivery, self.log.signed()) else { return Ok(()) };
        let secured = delivery.secure(signed, OnFailure::Stop);
        delivery.catch_up(signed);
        secured
    }
}

impl Writer {
    /// The current stream. One that failed or was deleted is let go, and what it left unsynced is counted.
    pub(super) fn usable_stream(&mut self) -> Option<OpenStream> {
        if let Some(OpenStream { log, delivery }) = self.stream.take_if(|stream| !stream.log.is_usable()) {
            self.setups.clear();
            delivery.iter().for_each(|delivery| delivery.end(false));
            if let Some(cause) = log.failure() {
                self.losses.count(Loss::Unconfirmed(log.written() - log.synced()), cause);
                // What it did sync is still to be signed, and not on this thread.
                let _ = std::thread::Builder::new().spawn(move || log.checkpoint());
            }
        }
        self.stream.clone()
    }

    pub(super) fn write_gap(&mut self, stream: &OpenStream) -> Result<()> {
        if let Some(mut gap) = self.losses.gap_entry() {
            stream.append(&fit(&mut gap, crate::random(), true))?;
            self.losses.gap_written();
        }
        Ok(())
    }
}
