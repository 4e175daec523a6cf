//! An entry between being appended and being acknowledged.

use std::{sync::Mutex, time::Instant};

use super::{Kept, OnFailure, enforcing::Note, writer::OpenStream};
use crate::{Error, Result, format::Entry, parallel::lock};

/// An entry that was appended, and may not be durable yet.
pub struct Receipt {
    /// As it was stored, after masking and cutting. Its `stream` is empty if it was lost.
    pub entry: Entry,
    pub(super) stream: Option<OpenStream>,
    pub(super) on_failure: OnFailure,
    pub(super) must_sync: bool,
    /// When it was appended, if it must reach a sink.
    pub(super) awaits_sink: Option<Instant>,
    /// While a call lasts, its credentials stay masked, however many other sessions come and go.
    pub(super) kept: Mutex<Kept>,
    /// What enforcement is to keep of a request or an answer.
    pub(super) note: Option<Note>,
}

impl Receipt {
    /// Whether the caller must [`settle`](crate::Recorder::settle) this before it acts.
    pub fn must_wait(&self) -> bool {
        self.must_sync || self.awaits_sink.is_some() || self.note.is_some()
    }

    /// The wait of `settle`, for a caller with a deadline of its own. After an `Err`, or past that deadline, the
    /// caller must [`give_up`](crate::Recorder::give_up).
    pub fn wait(&self) -> Result<()> {
        let Some(stream) = &self.stream else { return Ok(()) };
        if self.must_sync {
            stream.log.sync(self.entry.seq + 1)?;
        }
        let awaited = stream.delivery.as_ref().zip(self.awaits_sink);
        awaited.map_or(Ok(()), |(delivery, since)| delivery.wait(self.entry.seq, since, self.on_failure))
    }

    /// Lets go of the call's secrets once its outcome is recorded. Dropping the receipt does the same.
    pub fn end_call(&self) {
        *lock(&self.kept) = Kept::default();
    }

    /// The error for a wait that its caller cut short.
    pub fn lateness(&self) -> Option<Error> {
        self.awaits_sink.and(self.stream.as_ref()?.delivery.as_ref()).map(|delivery| delivery.lateness())
    }
}
