//! One timeline for a session, an invocation, a call or a trace, across pauses, workers and sub-agents.

mod account;
mod arguments;
mod gather;
mod step;

use std::collections::BTreeSet;

pub use account::{ArgumentRow, Section};
pub use arguments::Change;
pub(crate) use arguments::{changers, unapproved_changes};
use decision_ledger::{
    Error, Result, Trust,
    format::{
        Decision, Entry, Gap, Kind, Timestamp,
        line::{Content, Line},
    },
};
pub use gather::Subject;
use serde::Serialize;
pub use step::{Event, FirstSeen, State, Step};

use crate::{
    Damage, Integrity, Map, Period, Reader, Set,
    check::{self, Checker, Fact, Finding, Lead, key_of},
    integrity,
    reader::Place,
};

/// A timeline shows at most the newest so many entries, and so many of their bytes.
const MAX_SHOWN: usize = 10_000;
const MAX_SHOWN_BYTES: u64 = 12 << 20;

type Placed = (Place, Entry);

/// How to build a timeline.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub trust: Trust,
    /// Verify the streams that hold the entries, however large they are.
    pub verify: bool,
    /// Only entries of this period are shown. Findings still weigh all of them.
    pub period: Period,
}

#[derive(Clone, Debug, Serialize)]
pub struct Timeline {
    pub subject: Subject,
    /// The whole id.
    pub id: String,
    pub sessions: BTreeSet<String>,
    pub apps: BTreeSet<String>,
    pub users: BTreeSet<String>,
    pub streams: BTreeSet<String>,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub integrity: Integrity,
    /// Times during it at which any writer could not store entries.
    pub gaps: Vec<Gap>,
    /// The configurations that its entries cite.
    pub setups: Vec<Entry>,
    /// In the order in which they began. A sub-agent's follow the call that it worked for.
    pub steps: Vec<Step>,
    /// How many earlier entries were left out for the size of the timeline.
    pub omitted: u64,
    pub damage: Damage,
}

impl Timeline {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.steps.iter().flat_map(|step| &step.findings)
    }
}

impl Reader<'_> {
    /// The timeline of what has this id, or of the only thing whose id starts so.
    pub fn timeline(&self, id: &str, options: &Options) -> Result<Timeline> {
        if id.is_empty() {
            return Err(Error::Usage("the id is empty".into()));
        }
        let gather::Gathered { subject, id, named, mut facts, housekeeping } = gather::gather(self, id)?;
        let leads = self.leads_among(&facts)?;
        self.put_in_order(&mut facts);
        facts.retain(|fact| options.period.range().contains(&fact.time));
        let omitted = keep_near(&mut facts, |fact| subject == Subject::Session || named.contains(&fact.place));

        let (mut events, mut altered) = (Vec::new(), Set::default());
        for fact in facts {
            let bytes = self.line(fact.place)?;
            if Line::split(&bytes).is_ok_and(|line| line.check_content() == Content::Altered) {
                altered.insert(fact.place);
            }
            events.extend(self.parse(fact.place, &bytes).map(|entry| Event::new(fact, entry)));
        }
        let mut steps = step::arrange(events, leads, self)?;
        if subject != Subject::Session {
            step::focus(&mut steps, &named);
        }

        let events = || steps.iter().flat_map(|step| &step.events);
        let times = || events().map(|event| event.fact.time);
        let nothing = || Error::Usage(self.damage().warning().unwrap_or("it has no entry in that period".into()));
        let (started, ended) = times().min().zip(times().max()).ok_or_else(nothing)?;
        let distinct =
            |field: fn(&Entry) -> &Option<String>| events().filter_map(|e| field(&e.entry).clone()).collect();
        let (gaps, setups) = self.surroundings(&housekeeping, &distinct(|entry| &entry.setup_id), started..=ended)?;
        let places = events().map(|event| event.fact.place).chain(setups.iter().map(|(place, _)| *place));
        let examined = integrity::Examined {
            streams: places.map(|place| self.stream(place).name.as_str()).collect(),
            unsigned: Some(events().filter(|event| !event.fact.is_signed).count() as u64),
            altered: Some(events().filter(|event| altered.contains(&event.fact.place)).count() as u64),
        };
        Ok(Timeline {
            subject,
            id,
            sessions: distinct(|entry| &entry.session_id),
            apps: distinct(|entry| &entry.app),
            users: distinct(|entry| &entry.user_id),
            streams: events().map(|event| self.stream(event.fact.place).name.clone()).collect(),
            started: Timestamp::from_micros(started),
            ended: Timestamp::from_micros(ended),
            integrity: examined.judge(self, &options.trust, options.verify)?,
            gaps,
            setups: setups.into_iter().map(|(_, entry)| entry).collect(),
            steps,
            omitted,
            damage: self.damage(),
        })
    }

    fn leads_among(&self, facts: &[Fact]) -> Result<Vec<Lead>> {
        let mut leads = Vec::new();
        let mut checker = Checker::new(self, Default::default(), |event| {
            if let check::Event::Lead(lead) = event {
                leads.push(lead);
            }
            Ok(())
        });
        facts.iter().try_for_each(|fact| checker.push(*fact))?;
        checker.finish().map(|()| leads)
    }

    /// Clocks only merge the streams: each keeps its own order, and nothing comes before the request that it cites.
    fn put_in_order(&self, facts: &mut [Fact]) {
        let requests = facts.iter().filter(|fact| fact.is(Decision::ConfirmationRequired) && fact.approval != 0);
        let asked: Map<_, _> = requests.rev().map(|request| (request.approval, request)).collect();
        let (mut order, mut clock) = (Map::default(), (u32::MAX, 0));
        for fact in facts.iter() {
            let stream = self.stream_index(fact.place);
            let request = asked.get(&fact.approval).filter(|request| self.stream_index(request.place) != stream);
            let time = request.map_or(fact.time, |request| fact.time.max(request.time + 1));
            clock = (stream, if stream == clock.0 { clock.1.max(time) } else { time });
            order.insert(fact.place, clock.1);
        }
        facts.sort_by_key(|fact| (order[&fact.place], fact.place));
    }

    /// The gaps that overlap a span of time, and the setups with these ids.
    fn surroundings(
        &self,
        housekeeping: &[Fact],
        setup_ids: &BTreeSet<String>,
        span: std::ops::RangeInclusive<i64>,
    ) -> Result<(Vec<Gap>, Vec<Placed>)> {
        let cited: Set<_> = setup_ids.iter().map(|id| key_of(id)).collect();
        let (mut gaps, mut setups) = (Vec::new(), Vec::new());
        for fact in housekeeping {
            if fact.kind == Kind::Gap && fact.time >= *span.start() {
                let overlaps = |gap: &Gap| gap.from.micros() <= *span.end() && gap.to.micros() >= *span.start();
                gaps.extend(self.entry(fact.place)?.and_then(|entry| entry.gap).filter(overlaps));
            } else if fact.kind == Kind::Setup && cited.contains(&fact.subject) {
                setups.extend(self.entry(fact.place)?.map(|entry| (fact.place, entry)));
            }
        }
        Ok((gaps, setups))
    }
}

/// If there are too many, keeps those up to a little past the last that is wanted. Returns how many wanted ones went.
fn keep_near(facts: &mut Vec<Fact>, is_wanted: impl Fn(&Fact) -> bool) -> u64 {
    let fitting = |facts: &[Fact]| {
        let sizes = facts.iter().rev().scan(0, |sum, fact| Some((*sum += u64::from(fact.place.length), *sum).1));
        sizes.take(MAX_SHOWN).take_while(|sum| *sum <= MAX_SHOWN_BYTES).count()
    };
    if fitting(facts) < facts.len() {
        facts.truncate(facts.iter().rposition(&is_wanted).unwrap_or(0) + 100);
    }
    facts.drain(..facts.len() - fitting(facts)).filter(is_wanted).count() as u64
}
