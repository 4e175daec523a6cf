//! What a report covers.

use std::ops::Range;

use decision_ledger::{Result, Trust, stored_label};
use decision_ledger_calls::{
    EntrySummary, Owner, Place, Ruling, Session,
    keys::{InvocationId, SessionId, Set, ToolName},
};

use crate::{
    Field, Filter, Reader, needle,
    reader::{GO_ON, Row},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only the entries that this matches, and the findings that it picks.
    pub filter: Filter,
    pub session: Option<String>,
    /// Only the sessions of this user.
    pub user: Option<String>,
    /// Only the sessions of this app.
    pub app: Option<String>,
    /// With none, every tool.
    pub tools: Vec<String>,
    /// Only for naming the signers. The reader's grounds say what was verified.
    pub trust: Trust,
}

/// [`Options`] as keys.
pub(super) struct Scope {
    pub(super) period: Range<i64>,
    /// The places of the entries that the filter matches, in order. `None` if it asks only for a period.
    matching: Option<Vec<Place>>,
    /// Whether the filter asks about answers, so that a call is listed if the answer that it went by matches.
    pub(super) follows_answers: bool,
    session: Option<SessionId>,
    owner: Owner,
    tools: Vec<ToolName>,
    /// The invocations of the chosen sessions. They bring in the entries that do not say whose they are.
    invocations: Set<InvocationId>,
    /// The sessions that other services ran for the chosen ones. They know best what became of those calls.
    called: Set<Session>,
}

impl Scope {
    pub(super) fn new(options: &Options, reader: &Reader<'_>) -> Result<Self> {
        let [session, user, app] =
            [&options.session, &options.user, &options.app].map(|id| id.as_deref().map(stored_label));
        let mut scope = Self {
            period: options.filter.period.range(),
            matching: places_of(&options.filter, reader)?,
            follows_answers: options.filter.values_of(Field::Approver).is_some()
                && options.filter.values_of(Field::Decision).is_none(),
            session: session.as_deref().map(SessionId::of_text),
            owner: Owner::named(user.as_deref(), app.as_deref()),
            tools: options.tools.iter().map(|tool| ToolName::of_text(&stored_label(tool))).collect(),
            invocations: Set::default(),
            called: Set::default(),
        };
        let session_or_user = session.is_some() || user.is_some();
        if let Some(name) = session.or(user).or(app) {
            scope.invocations = scope.find_invocations(&name, reader)?;
        }
        if session_or_user {
            scope.called = reader
                .sessions_called_by(|caller| {
                    scope.session.is_none_or(|id| id == caller.id) && caller.owner.includes(scope.owner)
                })?
                .into_keys()
                .collect();
        }
        Ok(scope)
    }

    fn find_invocations(&self, name: &str, reader: &Reader<'_>) -> Result<Set<InvocationId>> {
        let collect = |found: &mut Vec<InvocationId>, row: &Row<'_>| {
            if row.is_hit {
                let entry = row.summary()?;
                found.extend(entry.invocation.filter(|_| self.is_of_chosen_session(&entry)));
            }
            Ok(())
        };
        let mut invocations = Set::default();
        reader.scan(needle::for_string(name).as_ref(), collect, |found| {
            invocations.extend(found);
            GO_ON
        })?;
        Ok(invocations)
    }

    pub(super) fn chooses_sessions(&self) -> bool {
        self.session.is_some() || self.owner != Owner::default()
    }

    /// Whether a session that an entry names, perhaps in part, may be one of those chosen.
    pub(super) fn may_choose(&self, session: Session) -> bool {
        self.session.is_none_or(|id| id == session.id) && self.owner.may_be(session.owner)
    }

    fn is_of_chosen_session(&self, entry: &EntrySummary) -> bool {
        let has_id = self.session.is_none_or(|id| entry.session().is_some_and(|session| session.id == id));
        let is_called =
            || !self.called.is_empty() && entry.session().is_some_and(|session| self.called.contains(&session));
        (has_id && entry.owner.includes(self.owner)) || is_called()
    }

    #[inline]
    pub(super) fn covers(&self, entry: &EntrySummary) -> bool {
        self.period.contains(&entry.time)
            && self.matching.as_ref().is_none_or(|places| places.binary_search(&entry.place).is_ok())
            && self.chooses(entry)
    }

    /// Whether a request or an attempt has a row among the calls.
    pub(super) fn lists(&self, entry: &EntrySummary, ruling: &Ruling) -> bool {
        let went_by_match =
            || self.period.contains(&entry.time) && ruling.answer.is_some_and(|answer| self.covers(&answer));
        self.covers(entry) || (self.follows_answers && went_by_match())
    }

    /// Whether the entry is of the chosen sessions and tools, whatever the filter says.
    #[inline]
    pub(super) fn chooses(&self, entry: &EntrySummary) -> bool {
        let follows_chosen = || {
            let may_be_theirs = match entry.has_chosen_invocation {
                true => self.owner.may_be(entry.owner) && entry.owner.includes(Owner { app: None, ..self.owner }),
                false => self.owner.may_be(entry.owner) || entry.is_answer(),
            };
            !entry.names_its_session()
                && may_be_theirs
                && entry.invocation.is_some_and(|id| self.invocations.contains(&id))
        };
        (self.tools.is_empty() || entry.tool.is_some_and(|tool| self.tools.contains(&tool)))
            && (!self.chooses_sessions() || self.is_of_chosen_session(entry) || follows_chosen())
    }
}

fn places_of(filter: &Filter, reader: &Reader<'_>) -> Result<Option<Vec<Place>>> {
    if filter.asks_only_for_time() {
        return Ok(None);
    }
    let collect = |found: &mut Vec<Place>, row: &Row<'_>| filter.select(row, |_| row.place).map(|it| found.extend(it));
    let mut places = Vec::new();
    reader.scan(filter.needle().as_ref(), collect, |found| {
        places.extend(found);
        GO_ON
    })?;
    Ok(Some(places))
}
