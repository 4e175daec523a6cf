//! A finding as it is given to a person or a program.

use decision_ledger::{
    Result,
    format::{Entry, Timestamp, for_terminal},
};
use decision_ledger_calls::{Doubt, FindingKind, PendingFinding, enforcement::Prevention};
use serde::Serialize;

use super::message::message;
use crate::{EntryId, Reader};

/// A contradiction or a notice, with the entries that show it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub finding: FindingKind,
    /// False for a notice.
    pub fails: bool,
    pub timestamp: Timestamp,
    pub message: String,
    pub session_id: Option<String>,
    pub user_id: Option<String>,
    pub app: Option<String>,
    pub tool: Option<String>,
    /// An id that `show` takes.
    pub id: Option<String>,
    /// For `not_checked`, why. For `prevented`, the rule.
    pub cause: Option<&'static str>,
    /// The one that it is about comes last.
    pub entries: Vec<Entry>,
}

impl Finding {
    pub(crate) fn of(pending: &PendingFinding, reader: &Reader<'_>) -> Result<Self> {
        let mut entries = Vec::new();
        for place in pending.evidence.iter().chain([&pending.subject.place]) {
            entries.extend(reader.entry(*place)?);
        }
        let last = |field: fn(&Entry) -> &Option<String>| entries.iter().rev().find_map(|entry| field(entry).clone());
        let id = last(|entry| &entry.attempt_id).or_else(|| last(|entry| &entry.confirmation_id));
        Ok(Self {
            finding: pending.kind,
            fails: pending.kind.fails(),
            timestamp: Timestamp::from_micros(pending.subject.time),
            message: message(pending, &entries).unwrap_or_else(|| pending.kind.meaning().into()),
            session_id: last(|entry| &entry.session_id),
            user_id: last(|entry| &entry.user_id),
            app: last(|entry| &entry.app),
            tool: last(|entry| &entry.tool),
            id: id.or_else(|| last(|entry| &entry.session_id)),
            cause: match pending.kind {
                FindingKind::NotChecked => pending.doubt.map(Doubt::name),
                FindingKind::Prevented => entries.last().and_then(Prevention::of).map(Prevention::rule),
                _ => None,
            },
            entries,
        })
    }

    /// The entry that it is about. `None` for damage and tampering.
    pub fn subject(&self) -> Option<EntryId> {
        self.entries.last().map(EntryId::of)
    }

    /// `None` if the reader has met no damaged line, and nothing that fails to verify.
    pub(crate) fn of_damage(reader: &Reader<'_>) -> Option<Self> {
        let unreadable = reader.damage().warning().map(|warning| (FindingKind::UnreadableLines, warning));
        let altered = || Some((FindingKind::VerificationFailed, reader.grounds.first_fault()?));
        let (finding, message) = unreadable.or_else(altered)?;
        Some(Self {
            finding,
            fails: true,
            timestamp: Timestamp::now(),
            message: for_terminal(&message).into(),
            session_id: None,
            user_id: None,
            app: None,
            tool: None,
            id: None,
            cause: None,
            entries: Vec::new(),
        })
    }
}
