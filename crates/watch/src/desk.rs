//! What the threads of a watch share. Everything is told here, which is why it is told once.

use std::{collections::BTreeMap, sync::Arc};

use decision_ledger::{Result, format::Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Alert,
    memory::Memory,
    printer::Printer,
    streams::{Fault, Streams},
};

const STREAMS: &str = "streams";
const FAULTS: &str = "faults";
const PROGRESS: &str = "progress";

/// What is remembered of the ledger as a whole.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Findings from before this are passed over, until all that the ledger had at the first start has been read.
    pub(crate) since: Option<Timestamp>,
    /// `None` until the ledger was first read.
    pub(crate) last_read: Option<Timestamp>,
    /// When an entry was last seen to have arrived, or else when the ledger was first read.
    pub(crate) last_growth: Option<Timestamp>,
    pub(crate) last_audit: Option<Timestamp>,
    /// What the table says of its edits, and what it said before the last audit.
    pub(crate) edits: String,
    pub(crate) audited_edits: String,
    /// They differ if a row that was gone has been seen to be back, and no audit has begun since.
    pub(crate) refills: u64,
    pub(crate) audited_refills: u64,
}

pub(crate) struct Desk {
    pub(crate) memory: Memory,
    streams: Arc<Streams>,
    faults: BTreeMap<String, Fault>,
    progress: Progress,
    pub(crate) printer: Printer,
}

impl Desk {
    pub(crate) fn open(memory: Memory, printer: Printer) -> Result<Self> {
        let (streams, faults) = (Arc::new(memory.load(STREAMS)?), memory.load(FAULTS)?);
        let progress = memory.load(PROGRESS)?.remove(PROGRESS).unwrap_or_default();
        Ok(Self { memory, streams, faults, progress, printer })
    }

    /// It is printed before it is remembered, so a kill in between repeats it and never loses it.
    pub(crate) fn tell(&mut self, alert: &Alert) -> Result<()> {
        if self.memory.was_told(&alert.alert)? {
            return Ok(());
        }
        let notification = alert.notification();
        self.printer.print(alert)?;
        self.memory.note_told(&alert.alert, alert.finding, &notification)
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

    /// The first entry that is gone of each stream that has lost any.
    pub(crate) fn first_gone(&self) -> BTreeMap<String, u64> {
        self.faults.iter().filter_map(|(name, fault)| Some((name.clone(), fault.gone_from?))).collect()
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
