//! From an id, or the start of one, to every entry that belongs with it.

use decision_ledger::{
    Error, Result,
    format::{Decision, Kind, line::LineView},
};
use decision_ledger_calls::{
    EntrySummary, Owner, Place, Session,
    keys::{AttemptId, ConfirmationId, InvocationId, Map, SessionId, Set, SetupId, StepId},
};
use memchr::memmem::Finder;

use super::subject::{Candidates, Chosen, MAX_ENTRIES, Several, Subject, ids_in, too_many};
use crate::{
    Reader, needle,
    reader::{GO_ON, Row, Unreadable},
};

/// An approval leads to a run elsewhere, and that to its outcome. Nothing honest leads further than this.
const MAX_ROUNDS: usize = 4;

pub(super) struct Gathered {
    pub(super) subject: Subject,
    pub(super) id: String,
    /// The entries that hold the id.
    pub(super) named: Set<Place>,
    /// Those, the rest of their sessions and the rest of their calls, in the order of the ledger.
    pub(super) entries: Vec<EntrySummary>,
    pub(super) gaps: Vec<EntrySummary>,
    /// The first entry of each setup.
    pub(super) setups: Map<SetupId, Place>,
    /// The sessions of other services that worked for these. Their entries are among the rest.
    pub(super) called: Set<Session>,
}

/// What one block holds.
#[derive(Default)]
struct Block {
    hits: Vec<(Subject, String, EntrySummary)>,
    gaps: Vec<EntrySummary>,
    setups: Vec<(SetupId, Place)>,
    erased: u64,
}

impl Block {
    fn add(&mut self, row: &Row<'_>, start: &str) -> Result<(), Unreadable> {
        self.erased += u64::from(row.is_erased());
        let may_be_gap_or_setup = matches!(LineView::kind_initial(row.bytes).ok_or(Unreadable)?, b'g' | b's');
        if !may_be_gap_or_setup && !row.is_hit {
            return Ok(());
        }
        row.view(|view| {
            let entry = row.summary_of(view)?;
            match entry.kind {
                Kind::Gap => self.gaps.push(entry),
                Kind::Setup => self.setups.extend(SetupId::of(view.setup_id()).map(|id| (id, entry.place))),
                _ => {
                    let ids = ids_in(view).filter(|(_, id)| id.starts_with(start));
                    self.hits.extend(ids.map(|(subject, id)| (subject, id.into(), entry)));
                }
            }
            Ok(())
        })
    }
}

/// Only the entries that may be of `owner` count as named.
pub(super) fn gather(reader: &Reader<'_>, start: &str, owner: Owner) -> Result<Result<Gathered, Several>> {
    let mut candidates = Candidates::new(start);
    let (mut gaps, mut setups, mut erased) = (Vec::new(), Map::default(), 0);
    let add_row = |block: &mut Block, row: &Row<'_>| block.add(row, start);
    reader.scan(needle::for_start(start).as_ref(), add_row, |block| {
        erased += block.erased;
        gaps.extend(block.gaps);
        for (id, place) in block.setups {
            setups.entry(id).or_insert(place);
        }
        for (subject, id, entry) in block.hits {
            // Other users' approvals are needed to tell whose each answer is, and other apps' calls for each outcome.
            if entry.needs_approval || entry.owner.may_be(Owner { app: None, ..owner }) {
                candidates.push(subject, id, entry);
            }
        }
        GO_ON
    })?;
    let lost_entries = || has_lost_entries(reader, &gaps, start);
    let chosen =
        candidates.choose(erased + reader.grounds.counted.unsearched, owner != Owner::default()).or_else(|error| {
            match lost_entries()? {
                true => Err(Error::Usage(format!(
                    "{error}. A gap names that session, so its entries were lost; see `check`"
                ))),
                false => Err(error),
            }
        })?;
    let Chosen { subject, id, mut entries } = match chosen {
        Ok(chosen) => chosen,
        Err(several) => return Ok(Err(several)),
    };
    let named = entries.iter().filter(|entry| entry.owner.may_be(owner)).map(|entry| entry.place).collect();

    if subject != Subject::Session {
        add_sessions(reader, &mut entries)?;
    }
    let called = add_called_sessions(reader, &mut entries)?;
    if erased > 0 {
        add_erased(reader, &mut entries)?;
    }
    add_rest_of_calls(reader, &mut entries)?;
    Ok(Ok(Gathered { subject, id, named, entries, gaps, setups, called }))
}

fn has_lost_entries(reader: &Reader<'_>, gaps: &[EntrySummary], session_id: &str) -> Result<bool> {
    for gap in gaps {
        let affected = reader.entry(gap.place)?.map(|entry| entry.affected).unwrap_or_default();
        if affected.iter().any(|session| session.session_id.as_deref() == Some(session_id)) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Session(SessionId),
    Invocation(InvocationId),
    Step(StepId),
    Attempt(AttemptId),
    Confirmation(ConfirmationId),
}

fn links_of(entry: &EntrySummary) -> impl Iterator<Item = Link> + use<> {
    let links = [
        entry.session_id.map(Link::Session),
        entry.invocation.map(Link::Invocation),
        entry.step_id().map(Link::Step),
        entry.attempt.map(Link::Attempt),
        entry.confirmation.map(Link::Confirmation),
    ];
    links.into_iter().flatten()
}

fn add_sessions(reader: &Reader<'_>, entries: &mut Vec<EntrySummary>) -> Result<()> {
    let has_one_session = entries.iter().all(|entry| entry.session_id == entries[0].session_id);
    let session = reader.entry(entries[0].place)?.and_then(|entry| entry.session_id).filter(|_| has_one_session);
    let needle = session.as_deref().and_then(needle::for_string);
    let links = entries.iter().flat_map(links_of).collect();
    add_linked(reader, entries, &links, |_| true, needle.as_ref(), |row| row.is_hit)
}

fn add_called_sessions(reader: &Reader<'_>, entries: &mut Vec<EntrySummary>) -> Result<Set<Session>> {
    let callers: Set<_> =
        entries.iter().filter(|entry| entry.kind == Kind::Link).filter_map(EntrySummary::session).collect();
    if callers.is_empty() {
        return Ok(Set::default());
    }
    let called = reader.sessions_called_by(|session| callers.contains(&session))?;
    let searcher = needle::for_any(&called.values().cloned().collect());
    let called: Set<_> = called.into_keys().collect();
    if !called.is_empty() {
        let links = called.iter().map(|session| Link::Session(session.id)).collect();
        let may_have_id = |row: &Row<'_>| searcher.as_ref().is_none_or(|searcher| searcher.find(row.bytes).is_some());
        add_linked(reader, entries, &links, |_| true, None, may_have_id)?;
    }
    Ok(called)
}

/// Erased entries have lost their session, and the ids in their heads still tie them to it.
fn add_erased(reader: &Reader<'_>, entries: &mut Vec<EntrySummary>) -> Result<()> {
    let links = entries.iter().flat_map(links_of).collect();
    add_linked(reader, entries, &links, |segment| reader.has_erased_lines(segment), None, |row| row.is_erased())
}

/// An answer or an outcome need not name its session, and an approval may have been used in another. A call is judged
/// whole, so they are looked for in the whole ledger.
fn add_rest_of_calls(reader: &Reader<'_>, entries: &mut Vec<EntrySummary>) -> Result<()> {
    let mut searched = Set::default();
    for _ in 0..MAX_ROUNDS {
        let ended: Set<_> =
            entries.iter().filter(|entry| entry.kind == Kind::Outcome).map(|entry| entry.attempt).collect();
        let (mut links, mut ids) = (Set::default(), Set::default());
        for summary in entries.iter() {
            let lacks_outcome = summary.is(Decision::ToolCall) && !ended.contains(&summary.attempt);
            let is_open = |link: &Link| match link {
                Link::Step(_) | Link::Confirmation(_) => summary.needs_approval,
                Link::Attempt(_) => lacks_outcome,
                Link::Session(_) | Link::Invocation(_) => false,
            };
            for link in links_of(summary).filter(|link| is_open(link) && searched.insert(*link)) {
                let Some(entry) = reader.entry(summary.place)? else { continue };
                let id = match link {
                    Link::Confirmation(_) => entry.confirmation_id,
                    Link::Attempt(_) => entry.attempt_id,
                    _ => entry.invocation_id,
                };
                ids.extend(id);
                links.insert(link);
            }
        }
        if links.is_empty() {
            break;
        }
        let searcher = needle::for_any(&ids);
        let may_have_id = |row: &Row<'_>| searcher.as_ref().is_none_or(|searcher| searcher.find(row.bytes).is_some());
        add_linked(reader, entries, &links, |_| true, None, may_have_id)?;
    }
    Ok(())
}

/// Adds the entries that have one of `links`, among those of some segments that `may_be_linked` picks.
fn add_linked(
    reader: &Reader<'_>,
    entries: &mut Vec<EntrySummary>,
    links: &Set<Link>,
    segments: impl Fn(u32) -> bool,
    needle: Option<&Finder<'_>>,
    may_be_linked: impl Fn(&Row<'_>) -> bool + Sync,
) -> Result<()> {
    let collect = |found: &mut Vec<EntrySummary>, row: &Row<'_>| {
        if may_be_linked(row) {
            let entry = row.summary()?;
            if links_of(&entry).any(|link| links.contains(&link)) {
                found.push(entry);
            }
        }
        Ok(())
    };
    let limit = entries.len() + MAX_ENTRIES;
    reader.scan_segments(segments, needle, collect, |found| {
        entries.extend(found);
        if entries.len() > limit { Err(too_many()) } else { GO_ON }
    })?;
    entries.sort_by_key(|entry| entry.place);
    entries.dedup_by_key(|entry| entry.place);
    Ok(())
}
