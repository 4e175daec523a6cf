//! What the file that marks a pulled stream says of the pulls that made it.

use std::{collections::BTreeMap, fs, io, path::Path};

use decision_ledger::{PULLED, Stamp, StoredStream};
use serde::{Deserialize, Serialize};

use crate::store::Fingerprint;

/// Release 0.1.0 left the file empty.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Mark {
    /// For each sink, one past the highest `seq` that it has given.
    ends: BTreeMap<String, u64>,
    pub(super) last: Option<LastPull>,
}

/// A pull that left the stream with all that its sink had.
#[derive(Serialize, Deserialize)]
pub(super) struct LastPull {
    sink: String,
    rows: Fingerprint,
    /// If they are others now, the files may not be what was pulled.
    files: Vec<Stamp>,
}

impl Mark {
    pub(super) fn read(stream: &Path) -> Self {
        fs::read(stream.join(PULLED)).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    pub(super) fn write(&self, mut file: impl io::Write) -> io::Result<()> {
        file.write_all(&serde_json::to_vec(self)?)
    }

    /// A kill leaves the stream's earlier mark whole.
    pub(super) fn replace_in(&self, stream: &Path) -> io::Result<()> {
        let draft = stream.join(format!("{PULLED}.draft"));
        let file = crate::open_private(&draft)?;
        file.set_len(0)?;
        self.write(file)?;
        fs::rename(draft, stream.join(PULLED))
    }

    /// One past the highest `seq` that this sink has given. `None` if the mark does not say which sink gave any.
    pub(super) fn end_of(&self, sink: &str) -> Option<u64> {
        (!self.ends.is_empty()).then(|| self.ends.get(sink).copied().unwrap_or(0))
    }

    pub(super) fn note_end(&mut self, sink: &str, end: u64) {
        let known = self.ends.entry(sink.into()).or_default();
        *known = end.max(*known);
    }

    /// The rows that the last pull brought, if it was from this sink and the stream still has just those.
    pub(super) fn into_rows(self, sink: &str, stream: &StoredStream) -> Option<Fingerprint> {
        self.last.filter(|last| last.sink == sink && last.files == stamps_of(stream)).map(|last| last.rows)
    }
}

impl LastPull {
    pub(super) fn new(sink: &str, rows: &Fingerprint, stream: &StoredStream) -> Self {
        Self { sink: sink.into(), rows: rows.clone(), files: stamps_of(stream) }
    }
}

fn stamps_of(stream: &StoredStream) -> Vec<Stamp> {
    stream.segments.iter().filter_map(|segment| Some(Stamp::of(&segment.path.metadata().ok()?))).collect()
}
