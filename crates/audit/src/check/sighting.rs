//! A finding that is named, and not yet described.

use decision_ledger::{
    Result,
    format::{Timestamp, line::Line},
};
use decision_ledger_calls::{Doubt, FindingKind, PendingFinding};

use super::finding::Finding;
use crate::{EntryId, Reader};

/// Its kind and its subject tell it from any other, in every reading of the ledger.
pub struct Sighting<'a> {
    pub kind: FindingKind,
    /// The entry that it is about.
    pub subject: EntryId,
    pub timestamp: Timestamp,
    pending: PendingFinding,
    reader: &'a Reader<'a>,
}

impl<'a> Sighting<'a> {
    /// `None` if its line cannot be read any more.
    pub(super) fn of(pending: PendingFinding, reader: &'a Reader<'a>) -> Result<Option<Self>> {
        let (kind, timestamp) = (pending.kind, Timestamp::from_micros(pending.subject.time));
        let subject = reader.id_of(pending.subject.place)?;
        Ok(subject.map(|subject| Self { kind, subject, timestamp, pending, reader }))
    }

    /// Whether it becomes a finding soon, unless a writer signs its approval.
    pub fn awaits_signature(&self) -> bool {
        self.pending.doubt == Some(Doubt::NotSignedYet)
    }

    /// The tool's name, if the application chose it. One that a model invented is content, and may name a person.
    pub fn registered_tool(&self) -> Result<Option<String>> {
        let line = self.reader.line(self.pending.subject.place)?;
        Ok(Line::split(&line).and_then(|line| line.head_entry()).ok().and_then(|head| head.tool))
    }

    pub fn describe(&self) -> Result<Finding> {
        Finding::of(&self.pending, self.reader)
    }
}
