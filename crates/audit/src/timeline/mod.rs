//! One timeline for a session, an invocation, a call or a trace, across pauses, workers and sub-agents.

mod account;
mod arguments;
mod arrange;
mod difference;
mod gather;
mod judged;
mod narrate;
mod remote;
mod stages;
mod step;
mod subject;
mod window;

use std::collections::BTreeSet;

pub use account::Section;
pub use arguments::{ArgumentRow, ArgumentTable, ArgumentValue};
use decision_ledger::{
    Error, Result,
    format::{Decision, Entry, Gap, Timestamp, line::Line},
    stored_label,
};
use decision_ledger_calls::{
    EntrySummary, Owner, Place, Session, State,
    keys::{Map, Set, SetupId},
    put_in_order,
};
pub use difference::Piece;
use gather::Gathered;
use judged::Judged;
use serde::Serialize;
pub use step::{Event, FirstSeen, SessionName, Step};
pub use subject::{Several, Subject};
use window::Omitted;

use crate::{
    Damage, EntryId, Filter, Integrity, Period, Reader,
    check::Finding,
    describe::{self, counted},
    gaps,
};

/// On each side of what is shown.
const MAX_MARKED_ELSEWHERE: usize = 10;
/// Findings are described for at most so many of a timeline's entries, the failures first.
const MAX_FINDINGS: usize = 1000;

/// How to build a timeline.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only entries of this period are shown. Findings still weigh all of them.
    pub period: Period,
    /// Of the sessions that have one id, only those of this user. An empty name stands for none.
    pub user: Option<String>,
    /// Of the sessions that have one id, only those of this app. An empty name stands for none.
    pub app: Option<String>,
    /// The entries that this matches are marked. An empty filter marks none.
    pub marks: Filter,
    /// A timeline that is too long to show whole is shown around this entry, or else around the first that is marked.
    pub focus: Option<EntryId>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    pub subject: Subject,
    /// The whole id.
    pub id: String,
    pub sessions: BTreeSet<String>,
    pub apps: BTreeSet<String>,
    pub users: BTreeSet<String>,
    /// The sessions that its steps belong to. There are several where different users or apps chose one id.
    pub owners: BTreeSet<SessionName>,
    pub streams: BTreeSet<String>,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub integrity: Integrity,
    /// The times at which a writer could not store entries that may have been of this timeline.
    pub gaps: Vec<Gap>,
    /// The configurations that its entries cite.
    pub setups: Vec<Entry>,
    /// In the order in which they began. A sub-agent's follow the call that it worked for.
    pub steps: Vec<Step>,
    /// How many earlier entries were left out for the size of the timeline.
    pub omitted: u64,
    /// The same, of later entries. There are some only where the timeline has a focus or marks.
    #[serde(skip)]
    pub omitted_later: u64,
    /// A few marked entries among those that were left out, on each side. The nearest are kept.
    #[serde(skip)]
    pub marked_elsewhere: Vec<EntryId>,
    pub damage: Damage,
}

impl Timeline {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.steps.iter().flat_map(|step| &step.findings)
    }

    /// How many of its notices say that something could not be checked.
    pub fn unchecked(&self) -> u64 {
        self.findings().filter(|finding| finding.finding.is_unchecked()).count() as u64
    }

    /// `None` unless its steps belong to several sessions.
    pub fn note_on_owners(&self) -> Option<String> {
        match (self.owners.len(), self.subject) {
            (0 | 1, _) => None,
            (count, Subject::Session) => Some(format!("{count} sessions have this id, and each step says whose it is")),
            (count, _) => Some(format!("it spans {count} sessions, and each step says whose it is")),
        }
    }

    /// Whether a time of day alone would be unclear.
    pub fn spans_days(&self) -> bool {
        describe::moment(self.started)[..10] != describe::moment(self.ended)[..10]
    }

    /// What is said once of the whole timeline, and not on each of its lines.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let calls = || events_of(&self.steps).filter(|event| event.summary.is(Decision::ToolCall));
        match calls().filter(|call| narrate::lacks_authority(&call.entry)).count() {
            0 => {}
            unknown if unknown == calls().count() => remarks.push("authority unknown for every call".into()),
            _ => remarks.push("authority unknown where a call names none".into()),
        }
        match events_of(&self.steps).filter(|event| event.summary.is_erased).count() {
            0 => {}
            erased => remarks.push(format!("the content of {} is erased", counted(erased as u64, "entry", "entries"))),
        }
        remarks
    }
}

fn events_of(steps: &[Step]) -> impl Iterator<Item = &Event> {
    steps.iter().flat_map(|step| &step.events)
}

impl Reader<'_> {
    /// The timeline of what has this id, or of the only thing whose id starts so.
    pub fn timeline(&self, id: &str, options: &Options) -> Result<Timeline> {
        Ok(self.timeline_or_several(id, options)??)
    }

    /// [`timeline`](Self::timeline) for a caller that can offer a choice.
    pub fn timeline_or_several(&self, id: &str, options: &Options) -> Result<Result<Timeline, Several>> {
        let [user, app] = [&options.user, &options.app].map(|name| name.as_deref().map(stored_label));
        let options = &Options { user, app, ..options.clone() };
        // Space around an id was most likely pasted with it, and may be part of it.
        match self.timeline_of_exactly(id, options) {
            Err(Error::Usage(_)) if id != id.trim() => self.timeline_of_exactly(id.trim(), options),
            result => result,
        }
    }

    fn timeline_of_exactly(&self, id: &str, options: &Options) -> Result<Result<Timeline, Several>> {
        if id.is_empty() {
            return Err(Error::Usage("the id is empty".into()));
        }
        match gather::gather(self, &stored_label(id), options.owner())? {
            Ok(gathered) => self.timeline_of(gathered, options).map(Ok),
            Err(several) => Ok(Err(several)),
        }
    }

    fn timeline_of(&self, gathered: Gathered, options: &Options) -> Result<Timeline> {
        let Gathered { subject, id, named, mut entries, gaps, setups, called } = gathered;
        let mut judged = Judged::of(&entries, &gaps, self)?;
        put_in_order(&mut entries, |entry| entry);
        entries.retain(|entry| options.period.range().contains(&entry.time));
        let mut omitted = Omitted::default();
        let mut marked_elsewhere = Vec::new();
        if !window::fits(&entries) {
            let is_wanted = |entry: &EntrySummary| subject == Subject::Session || named.contains(&entry.place);
            let marked = self.marked_positions(&entries, &options.marks)?;
            let focus = match &options.focus {
                Some(id) => self.position_of(id, &entries)?,
                None => marked.first().copied(),
            };
            let all = entries.clone();
            omitted = window::narrow(&mut entries, is_wanted, focus, &judged);
            let earlier = marked.iter().rev().filter(|at| **at < omitted.shown.start).take(MAX_MARKED_ELSEWHERE);
            let later = marked.iter().filter(|at| **at >= omitted.shown.end).take(MAX_MARKED_ELSEWHERE);
            for position in BTreeSet::from_iter(earlier.chain(later)) {
                marked_elsewhere.extend(self.id_of(all[*position].place)?);
            }
        }
        let events = self.read_events(entries, &options.marks)?;

        let mut steps = arrange::into_steps(events, &judged);
        arrange::assign_sessions(&mut steps, &named);
        keep_own_sessions(&mut steps, &named, &called, options);
        steps.iter_mut().for_each(|step| narrate::narrate(step, &judged));
        remote::join(&mut steps);
        let mut steps = arrange::nest(steps);
        arrange::trace_origins(&mut steps);
        if subject != Subject::Session {
            arrange::focus(&mut steps, &named);
        }
        self.add_findings(&mut steps, &mut judged, options.focus.as_ref())?;

        let times = || events_of(&steps).map(|event| event.summary.time);
        let Some((started, ended)) = times().min().zip(times().max()) else {
            return Err(self.nothing_to_show(subject, &id, options));
        };
        let distinct = |field: fn(&Entry) -> &Option<String>| -> BTreeSet<String> {
            events_of(&steps).filter_map(|event| field(&event.entry).clone()).collect()
        };
        let cited = distinct(|entry| &entry.setup_id).into_iter().filter_map(|id| setups.get(&SetupId::of_text(&id)));
        let mut setups: Vec<Place> = cited.copied().collect();
        setups.sort();
        let unsigned = events_of(&steps).filter(|event| !event.summary.is_signed).count() as u64;
        let own_steps = || steps.iter().filter(|step| step.session.is_some() && !step.is_remote);
        Ok(Timeline {
            subject,
            id,
            sessions: distinct(|entry| &entry.session_id),
            apps: distinct(|entry| &entry.app),
            users: distinct(|entry| &entry.user_id),
            owners: own_steps().map(|step| step.session_name.clone()).collect(),
            streams: events_of(&steps).map(|event| self.stream(event.summary.place).name.clone()).collect(),
            started: Timestamp::from_micros(started),
            ended: Timestamp::from_micros(ended),
            integrity: self.integrity_of(Some(unsigned)),
            gaps: self.gaps_concerning(&steps, &gaps, started, ended)?,
            setups: setups.into_iter().filter_map(|place| self.entry(place).transpose()).collect::<Result<_>>()?,
            steps,
            omitted: omitted.earlier,
            omitted_later: omitted.later,
            marked_elsewhere,
            damage: self.damage(),
        })
    }

    fn position_of(&self, id: &EntryId, entries: &[EntrySummary]) -> Result<Option<usize>> {
        for (position, entry) in entries.iter().enumerate() {
            if self.stream(entry.place).name == id.stream && self.id_of(entry.place)?.as_ref() == Some(id) {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// Of marked entries that follow each other in one step, it gives the first.
    fn marked_positions(&self, entries: &[EntrySummary], marks: &Filter) -> Result<Vec<usize>> {
        let mut positions = Vec::<usize>::new();
        for (position, entry) in entries.iter().enumerate().filter(|_| !marks.is_empty()) {
            let is_of_last = |last: &usize| entry.step_id().is_some() && entries[*last].step_id() == entry.step_id();
            if !positions.last().is_some_and(is_of_last) && self.is_match(marks, entry.place)? {
                positions.push(position);
            }
        }
        Ok(positions)
    }

    fn read_events(&self, entries: Vec<EntrySummary>, marks: &Filter) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for summary in entries {
            let bytes = self.line(summary.place)?;
            let altered = Line::split(&bytes).is_ok_and(|line| self.is_altered(self.stream(summary.place), &line));
            let is_marked = !marks.is_empty() && self.is_match(marks, summary.place)?;
            let entry = self.parse(summary.place, &bytes);
            events.extend(entry.map(|entry| Event { altered, is_marked, ..Event::new(summary, entry) }));
        }
        Ok(events)
    }

    fn add_findings(&self, steps: &mut [Step], judged: &mut Judged, focus: Option<&EntryId>) -> Result<()> {
        let mut step_of_entry = Map::default();
        for (position, step) in steps.iter().enumerate() {
            step_of_entry.extend(step.events.iter().map(|event| (event.summary.place, position)));
        }
        judged.findings.retain(|finding| step_of_entry.contains_key(&finding.subject.place));
        let in_focus = focus.and_then(|id| steps.iter().position(|step| step.has_entry(id)));
        let is_elsewhere = |place| Some(step_of_entry[&place]) != in_focus;
        judged
            .findings
            .sort_by_key(|finding| (is_elsewhere(finding.subject.place), finding.kind, finding.subject.time));
        for finding in judged.findings.iter().take(MAX_FINDINGS) {
            steps[step_of_entry[&finding.subject.place]].findings.push(Finding::of(finding, self)?);
        }
        Ok(())
    }

    fn gaps_concerning(&self, steps: &[Step], gaps: &[EntrySummary], started: i64, ended: i64) -> Result<Vec<Gap>> {
        let sessions: Set<Session> = steps.iter().filter_map(|step| step.session).collect();
        let is_shown = |other: Session| sessions.iter().any(|own| own.id == other.id && own.owner.may_be(other.owner));
        // What was lost may be the very end of a session, which then has a call with no outcome in that writer's stream.
        let unfinished = steps.iter().filter(|step| matches!(step.state, State::OutcomeUnknown | State::Running));
        let cut_short: Set<_> = unfinished.flat_map(|step| &step.events).map(|event| event.summary.stream).collect();
        let mut concerning = Vec::new();
        for summary in gaps {
            let Some(entry) = self.entry(summary.place)? else { continue };
            let ended = if cut_short.contains(&summary.stream) { i64::MAX } else { ended };
            if gaps::could_concern(&entry, is_shown, started..=ended) {
                concerning.extend(entry.gap);
            }
        }
        Ok(concerning)
    }

    fn nothing_to_show(&self, subject: Subject, id: &str, options: &Options) -> Error {
        let user = options.user.as_deref().map(|user| format!(" of user {}", describe::name(user))).unwrap_or_default();
        let app = options.app.as_deref().map(|app| format!(" of app {}", describe::name(app))).unwrap_or_default();
        let when = if options.period == Period::default() { "" } else { " in that period" };
        let why = format!("{} {} has no entry{user}{app}{when}", subject.name(), describe::name(id));
        Error::Usage(self.damage().warning().unwrap_or(why))
    }
}

impl Options {
    fn owner(&self) -> Owner {
        let [user, app] = [&self.user, &self.app].map(|name| name.as_deref().filter(|name| !name.is_empty()));
        Owner::named(user, app)
    }

    fn wants(&self, session: &SessionName) -> bool {
        let matches = |wanted: &Option<String>, name: &Option<String>| {
            wanted.as_ref().is_none_or(|wanted| wanted == name.as_deref().unwrap_or_default())
        };
        matches(&self.user, &session.user_id) && matches(&self.app, &session.app)
    }
}

/// Leaves out the steps of other users and apps than were asked for, and of sessions that only share an id with ours.
/// A session that was `called` from another service stays for now, and is marked.
fn keep_own_sessions(steps: &mut Vec<Step>, named: &Set<Place>, called: &Set<Session>, options: &Options) {
    let named_steps = steps.iter().filter(|step| arrange::has_any(step, named));
    let own: Set<_> =
        named_steps.filter(|step| options.wants(&step.session_name)).filter_map(|step| step.session).collect();
    let wants_anyone = options.user.is_none() && options.app.is_none();
    // An answer may lie in its giver's own session, which then has that step alone.
    let is_answered_by_wanted = |step: &Step| {
        let mut answers =
            step.events.iter().filter(|event| event.summary.is_answer() && named.contains(&event.summary.place));
        own.is_empty() && answers.any(|answer| options.wants(&SessionName::of(&answer.entry)))
    };
    for step in steps.iter_mut() {
        step.is_remote = step.session.is_some_and(|session| called.contains(&session));
    }
    steps.retain(|step| match step.session {
        Some(session) => own.contains(&session) || step.is_remote || is_answered_by_wanted(step),
        None => !own.is_empty() || wants_anyone,
    });
}
