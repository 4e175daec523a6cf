//! What the threads of a watch share. Everything is told here, which is why it is told once.

use std::{collections::BTreeMap, io, sync::Arc};

use decision_ledger::{Error, Result, format::Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Alert,
    memory::Memory,
    streams::{Fault, Streams},
};

const STREAMS: &str = "streams";
const FAULTS: &str = "faults";
const PROGRESS: &str = "progress";

pub(crate) type Print = Box<dyn FnMut(&Alert) -> io::Result<()> + Send>;

/// What is remembered of the ledger as a whole.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Findings from before this are not told.
    pub(crate) since: Option<Timestamp>,
    /// `None` until the ledger was first read.
    pub(crate) last_read: Option<Timestamp>,
    /// When an entry was last seen to have arrived, or else when the ledger was first read.
    pub(crate) last_growth: Option<Timestamp>,
    pub(crate) last_audit: Option<Timestamp>,
    /// What the table says of its edits, and what it said before the last audit.
    pub(crate) edits: String,
    pub(crate) audited_edits: String,
}

pub(crate) struct Desk {
    pub(crate) memory: Memory,
    streams: Arc<Streams>,
    faults: BTreeMap<String, Fault>,
    progress: Progress,
    print: Print,
    print_failure: Option<Error>,
}

impl Desk {
    pub(crate) fn open(memory: Memory, print: Print) -> Result<Self> {
        let (streams, faults) = (Arc::new(memory.load(STREAMS)?), memory.load(FAULTS)?);
        let progress = memory.load(PROGRESS)?.remove(PROGRESS).unwrap_or_default();
        Ok(Self { memory, streams, faults, progress, print, print_failure: None })
    }

    /// It is printed before it is remembered, so a kill in between repeats it and never loses it.
    pub(crate) fn tell(&mut self, alert: &Alert) -> Result<()> {
        if self.memory.was_told(&alert.alert)? {
            return Ok(());
        }
        let notification = alert.notification();
        let printed = (self.print)(alert).map_err(|why| Error::Storage(format!("cannot print: {why}")));
        printed.inspect_err(|error| self.print_failure = Some(error.clone()))?;
        self.memory.note_told(&alert.alert, alert.finding, &notification)
    }

    /// An output that was closed will not open again, so the watch ends.
    pub(crate) fn print_failure(&self) -> Option<Error> {
        self.print_failure.clone()
    }

    pub(crate) fn streams(&self) -> Arc<Streams> {
        self.streams.clone()
    }

    pub(crate) fn set_streams(&mut self, streams: Streams) -> Result<()> {
        let changed = streams.iter().filter(|(name, followed)| self.streams.get(*name) != Some(followed));
        let gone = self.streams.keys().filter(|name| !streams.contains_key(*name));
        let changes = changed.map(|(name, followed)| (name.as_str(), Some(followed)));
        self.memory.keep(STREAMS, changes.chain(gone.map(|name| (name.as_str(), None))))?;
        self.streams = Arc::new(streams);
        Ok(())
    }

    pub(crate) fn fault(&self, stream: &str) -> Fault {
        self.faults.get(stream).cloned().unwrap_or_default()
    }

    pub(crate) fn set_fault(&mut self, stream: &str, fault: Fault) -> Result<()> {
        self.memory.keep(FAULTS, [(stream, Some(&fault))])?;
        self.faults.insert(stream.into(), fault);
        Ok(())
    }

    pub(crate) fn count_failing_streams(&self) -> usize {
        self.faults.values().filter(|fault| !fault.places.is_empty()).count()
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.progress
    }

    pub(crate) fn update_progress(&mut self, update: impl FnOnce(&mut Progress)) -> Result<()> {
        update(&mut self.progress);
        self.memory.keep(PROGRESS, [(PROGRESS, Some(&self.progress))])
    }
}
