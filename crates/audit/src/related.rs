//! Follows ids from some entries to all that belong with them, wherever entries can be looked up by id.
//!
//! It only decides what to fetch, and may fetch too much. What belongs in an answer is decided by the reader.

use std::{borrow::Cow, collections::BTreeSet};

use decision_ledger::{
    Result,
    format::{Decision, Kind, RawJson, line::LineView},
};
use decision_ledger_calls::{
    EntrySummary, Location, Place, StreamIndex,
    keys::{GroupId, Map, Set},
};

use crate::Field;

pub(crate) type Read = for<'a> fn(&LineView<'a>) -> RawJson<'a>;

/// The ids that entries are looked up by.
pub(crate) const FOLLOWED_FIELDS: [(Field, Read); 6] = [
    (Field::Session, |view| view.session_id()),
    (Field::Invocation, |view| view.invocation_id()),
    (Field::Attempt, |view| view.attempt_id()),
    (Field::Confirmation, |view| view.confirmation_id()),
    (Field::Trace, |view| view.trace_id()),
    (Field::Call, |view| view.call_id()),
];
/// What an id may name. Each is tried only if those before it have nothing.
pub const NAMING_FIELDS: [&[Field]; 3] =
    [&[Field::Session], &[Field::Invocation, Field::Attempt, Field::Confirmation, Field::Trace], &[Field::Call]];
/// Each round crosses one id. Honest entries lead no further than through some services and an approval.
const MAX_ROUNDS: usize = 200;

/// The entries that have any of these.
#[derive(Default)]
pub struct Wanted {
    pub ids: Vec<(Field, BTreeSet<String>)>,
    /// The `link` entries of these contexts.
    pub contexts: BTreeSet<String>,
    /// The `setup` entries of these streams.
    pub setups_of: BTreeSet<String>,
    pub every_setup: bool,
    pub gaps: bool,
    /// The erased entries that have lost an id which tied them to their call.
    pub unlinked: bool,
}

impl Wanted {
    fn add(&mut self, field: Field, id: &str) {
        match self.ids.iter_mut().find(|(known, _)| *known == field) {
            Some((_, ids)) => drop(ids.insert(id.into())),
            None => self.ids.push((field, BTreeSet::from([id.into()]))),
        }
    }

    fn is_nothing(&self) -> bool {
        let has_kind = self.every_setup || self.gaps || self.unlinked;
        !has_kind && self.ids.is_empty() && self.contexts.is_empty() && self.setups_of.is_empty()
    }

    pub(crate) fn has_setups_of(&self, stream: &str) -> bool {
        self.every_setup || self.setups_of.contains(stream)
    }

    pub(crate) fn has(&self, line: &[u8]) -> bool {
        let is_wanted = |view: &LineView<'_>| {
            let is_among = |field: Field, ids: &BTreeSet<String>| field.of(view).is_some_and(|id| ids.contains(&*id));
            let is_of_kind = match view.kind().word() {
                Some(Kind::Gap) => self.gaps,
                Some(Kind::Setup) => self.every_setup || is_among(Field::Stream, &self.setups_of),
                Some(Kind::Link) => context_of(view).is_some_and(|id| self.contexts.contains(&*id)),
                _ => false,
            };
            is_of_kind || self.ids.iter().any(|(field, ids)| is_among(*field, ids))
        };
        LineView::with(line, is_wanted) == Some(true)
    }
}

/// Keeps whatever it fetches, for the reader to come.
pub trait Lookup {
    /// Calls `each` with the line of every wanted entry that has ids to follow, and maybe with others.
    fn fetch(&mut self, wanted: &Wanted, each: &mut dyn FnMut(&[u8])) -> Result<()>;
}

/// How an entry came to be fetched.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Its whole session is wanted.
    Named,
    /// It is to be judged, with the rest of its invocation.
    Judged,
    /// Its session was fetched, or it follows from an entry whose session was.
    Following,
}

pub struct Related {
    next: Wanted,
    /// A key of each id that was asked for, or is about to be.
    asked: Set<GroupId>,
    /// The attempts of which only the start was seen, or only the end.
    halves: Map<String, Kind>,
    whole: Set<GroupId>,
    /// For each setup that was cited, whether its entry was seen.
    setups: Map<String, bool>,
    has_erasures: bool,
    may_need_unlinked: bool,
    follows_links: bool,
}

impl Related {
    pub fn new(has_erasures: bool) -> Self {
        let (next, asked, halves, whole, setups) = Default::default();
        Self { next, asked, halves, whole, setups, has_erasures, may_need_unlinked: false, follows_links: true }
    }

    /// For a question that has no use for the sessions of other services.
    pub fn without_links(self) -> Self {
        Self { follows_links: false, ..self }
    }

    /// Fetches all that the timeline of this whole id needs. It returns false if no entry has the id.
    pub fn fetch_around(&mut self, id: &str, lookup: &mut impl Lookup) -> Result<bool> {
        for fields in NAMING_FIELDS {
            let mut wanted = Wanted::default();
            fields.iter().for_each(|field| wanted.add(*field, id));
            self.asked.extend(fields.iter().map(|field| key_of(*field, id)));
            let role = if fields == [Field::Session] { Role::Following } else { Role::Named };
            let mut was_found = false;
            lookup.fetch(&wanted, &mut |line| was_found |= wanted.has(line) && self.take(line, role))?;
            if was_found {
                return self.fetch_rest(lookup).map(|()| true);
            }
        }
        Ok(false)
    }

    pub fn want_session(&mut self, id: &str) {
        self.want(Field::Session, id);
        // An invocation stands for a session where a framework has none.
        self.want(Field::Invocation, id);
    }

    pub fn want_every_setup(&mut self) {
        self.next.every_setup = true;
    }

    /// Notes the ids of a line that was fetched. It returns whether the line is one that a timeline shows.
    pub fn take(&mut self, line: &[u8], role: Role) -> bool {
        let nowhere = Location { place: Place::default(), stream: StreamIndex(0), is_signed: false };
        let follow = |view: &LineView<'_>| Some(self.follow(view, &EntrySummary::of(view, nowhere)?, role));
        LineView::with(line, follow).flatten() == Some(true)
    }

    fn follow(&mut self, view: &LineView<'_>, entry: &EntrySummary, role: Role) -> bool {
        self.note_setup(view, entry);
        if matches!(entry.kind, Kind::Gap | Kind::Setup) {
            return false;
        }
        let session = view.session_id().text();
        let is_link = entry.kind == Kind::Link && self.follows_links;
        if let Some(context) = context_of(view).filter(|id| is_link && self.asked.insert(key_of(Field::Kind, id))) {
            self.next.contexts.insert(context.into());
        }
        // An id that a client chose counts only within its session, and many other sessions may have it too.
        let own_id =
            |id: RawJson<'_>| id.text().filter(|_| session.is_none() || !view.is_in_content(id)).map(String::from);
        let is_tied_by_session = entry.has_chosen_link || entry.has_chosen_invocation || entry.has_chosen_attempt;
        let is_callee = is_link && view.link().get("side").text().as_deref() == Some("callee");
        if role == Role::Named || is_callee || is_tied_by_session {
            session.iter().for_each(|id| self.want(Field::Session, id));
        }
        if role != Role::Following || entry.needs_approval || self.has_erasures {
            own_id(view.invocation_id()).iter().for_each(|id| self.want(Field::Invocation, id));
        }
        own_id(view.confirmation_id()).iter().for_each(|id| self.want(Field::Confirmation, id));
        if let Some(attempt) = own_id(view.attempt_id()) {
            self.note_attempt(attempt, entry, role);
        }
        self.may_need_unlinked |= entry.has_chosen_attempt || (entry.needs_approval && entry.has_chosen_link);
        true
    }

    fn note_attempt(&mut self, attempt: String, entry: &EntrySummary, role: Role) {
        let is_half = entry.is(Decision::ToolCall) || matches!(entry.kind, Kind::Outcome | Kind::Proposal);
        if role == Role::Named {
            self.want(Field::Attempt, &attempt);
        } else if is_half && !self.whole.contains(&GroupId::of_text(&attempt)) {
            let is_outcome = |kind: Kind| kind == Kind::Outcome;
            match self.halves.remove(&attempt) {
                Some(other) if is_outcome(other) != is_outcome(entry.kind) => {
                    self.whole.insert(GroupId::of_text(&attempt));
                }
                _ => drop(self.halves.insert(attempt, entry.kind)),
            }
        }
    }

    fn note_setup(&mut self, view: &LineView<'_>, entry: &EntrySummary) {
        let Some(setup) = view.setup_id().text() else { return };
        *self.setups.entry(setup.into()).or_default() |= entry.kind == Kind::Setup;
        let stream = view.stream().text().filter(|name| self.asked.insert(key_of(Field::Stream, name)));
        self.next.setups_of.extend(stream.map(String::from));
    }

    fn want(&mut self, field: Field, id: &str) {
        if self.asked.insert(key_of(field, id)) {
            self.next.add(field, id);
        }
    }

    /// Fetches what belongs with the lines so far, and every gap.
    pub fn fetch_rest(&mut self, lookup: &mut impl Lookup) -> Result<()> {
        self.next.gaps = true;
        let (mut has_every_setup, mut has_unlinked) = (false, !self.has_erasures);
        for _ in 0..MAX_ROUNDS {
            // The other half of an attempt mostly comes with its invocation, and then need not be asked for.
            if self.next.is_nothing() {
                let halves: Vec<_> = self.halves.keys().cloned().collect();
                halves.iter().for_each(|attempt| self.want(Field::Attempt, attempt));
            }
            if self.next.is_nothing() {
                // Another writer may keep its setups in a stream of their own.
                self.next.every_setup = !has_every_setup && self.setups.values().any(|was_seen| !was_seen);
                self.next.unlinked = !has_unlinked && (self.may_need_unlinked || !self.halves.is_empty());
            }
            let wanted = std::mem::take(&mut self.next);
            if wanted.is_nothing() {
                break;
            }
            has_every_setup |= wanted.every_setup;
            has_unlinked |= wanted.unlinked;
            lookup.fetch(&wanted, &mut |line| _ = wanted.has(line) && self.take(line, Role::Following))?;
            if has_every_setup {
                self.next.setups_of.clear();
            }
        }
        Ok(())
    }
}

fn key_of(field: Field, id: &str) -> GroupId {
    GroupId::of_bytes(field as u64, id.as_bytes())
}

/// The conversation that a `link` entry is about.
pub(crate) fn context_of<'a>(view: &LineView<'a>) -> Option<Cow<'a, str>> {
    view.link().get("context_id").text()
}

/// Whether erasure took an id that tied the entry to its call.
pub(crate) fn has_lost_its_ids(entry: &EntrySummary) -> bool {
    entry.is_erased && (entry.attempt.is_none() || entry.is_unlinked())
}
