//! What the id that somebody typed names.

use std::{borrow::Cow, collections::BTreeSet};

use decision_ledger::{Error, Result, format::line::LineView};
use decision_ledger_calls::EntrySummary;
use serde::Serialize;

use crate::describe::{name, number, unsearched};

pub(super) const MAX_ENTRIES: usize = 200_000;
const MAX_CANDIDATES: usize = 6;

/// What an id names. Of two with the same id, the first wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Session,
    Invocation,
    Call,
    Trace,
}

impl Subject {
    pub fn name(self) -> &'static str {
        ["session", "invocation", "call", "trace"][self as usize]
    }
}

pub(super) fn ids_in<'a>(view: &LineView<'a>) -> impl Iterator<Item = (Subject, Cow<'a, str>)> + use<'a> {
    let ids = [
        (Subject::Session, view.session_id()),
        (Subject::Invocation, view.invocation_id()),
        (Subject::Call, view.attempt_id()),
        (Subject::Call, view.confirmation_id()),
        (Subject::Call, view.call_id()),
        (Subject::Trace, view.trace_id()),
    ];
    ids.into_iter().filter_map(|(subject, id)| Some((subject, id.text()?)))
}

pub(super) fn too_many() -> Error {
    Error::Usage(format!("that has over {} entries, too many for a timeline; use `find`", number(MAX_ENTRIES as u64)))
}

/// What was typed is the start of several ids.
#[derive(Clone, Debug)]
pub struct Several {
    typed: String,
    /// The first few.
    pub ids: Vec<(Subject, String)>,
}

impl From<Several> for Error {
    fn from(several: Several) -> Self {
        let ids: Vec<_> = several.ids.iter().map(|(subject, id)| format!("{} {}", subject.name(), name(id))).collect();
        Self::Usage(format!("several ids start with {}, such as {}", name(&several.typed), ids.join(", ")))
    }
}

/// The one thing that an id names.
pub(super) struct Chosen {
    pub(super) subject: Subject,
    pub(super) id: String,
    pub(super) entries: Vec<EntrySummary>,
}

/// The best comes first in order, so a whole id wins over longer ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_longer: bool,
    subject: Subject,
    id: String,
}

/// The ids that start with what was typed.
pub(super) struct Candidates<'a> {
    typed: &'a str,
    best: BTreeSet<Candidate>,
    /// The entries of the very best.
    entries: Vec<EntrySummary>,
}

impl<'a> Candidates<'a> {
    pub(super) fn new(typed: &'a str) -> Self {
        Self { typed, best: BTreeSet::new(), entries: Vec::new() }
    }

    pub(super) fn push(&mut self, subject: Subject, id: String, entry: EntrySummary) {
        let candidate = Candidate { is_longer: id != self.typed, subject, id };
        let order = self.best.first().map(|first| candidate.cmp(first));
        if order.is_none_or(|order| order.is_lt()) {
            self.entries.clear();
        }
        let is_new = self.entries.last().is_none_or(|last| last.place != entry.place);
        if order.is_none_or(|order| order.is_le()) && is_new && self.entries.len() <= MAX_ENTRIES {
            self.entries.push(entry);
        }
        if self.best.insert(candidate) && self.best.len() > MAX_CANDIDATES {
            self.best.pop_last();
        }
    }

    /// `erased` is the number of entries whose ids could not all be read.
    pub(super) fn choose(mut self, erased: u64, is_of_one_owner: bool) -> Result<Result<Chosen, Several>> {
        let typed = name(self.typed);
        let Some(Candidate { is_longer, subject, id }) = self.best.pop_first() else {
            let unsearched = unsearched(erased).map(|note| format!("; {note}")).unwrap_or_default();
            let whose = if is_of_one_owner { " of that user and app" } else { "" };
            return Err(Error::Usage(format!(
                "no session, invocation, call or trace{whose} has an id that starts with {typed}{unsearched}"
            )));
        };
        if is_longer && self.best.iter().any(|other| other.id != id) {
            let others = self.best.into_iter().map(|other| (other.subject, other.id));
            let ids = [(subject, id)].into_iter().chain(others).collect();
            return Ok(Err(Several { typed: self.typed.into(), ids }));
        }
        if self.entries.len() > MAX_ENTRIES {
            return Err(too_many());
        }
        Ok(Ok(Chosen { subject, id, entries: self.entries }))
    }
}
