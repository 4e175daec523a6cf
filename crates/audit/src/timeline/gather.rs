//! From an id, or the start of one, to every entry that belongs with it.

use std::collections::BTreeSet;

use decision_ledger::{Error, Result, format::Kind};
use memchr::memmem::Finder;
use serde::Serialize;
use serde_json::Value;

use crate::{
    Reader, Set,
    check::{Fact, Key},
    glance::Glance,
    raw::Raw,
    reader::{GO_ON, Place, Row, needle},
    words::{name, number},
};

const MAX_ENTRIES: usize = 200_000;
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

fn ids<'a>(glance: &Glance<'a>) -> [(Subject, Raw<'a>); 6] {
    [
        (Subject::Session, glance.session_id),
        (Subject::Invocation, glance.invocation_id),
        (Subject::Call, glance.attempt_id),
        (Subject::Call, glance.confirmation_id),
        (Subject::Call, glance.call_id),
        (Subject::Trace, glance.trace_id),
    ]
}

pub(super) struct Gathered {
    pub(super) subject: Subject,
    pub(super) id: String,
    /// The entries that hold the id.
    pub(super) named: Set<Place>,
    /// Those and the rest of their sessions, in the order of the ledger.
    pub(super) facts: Vec<Fact>,
    /// Every gap, and the first entry of each setup.
    pub(super) housekeeping: Vec<Fact>,
}

/// What one block holds.
#[derive(Default)]
struct Sifted {
    hits: Vec<(Subject, String, Fact)>,
    housekeeping: Vec<Fact>,
    erased_in: Option<u32>,
}

pub(super) fn gather(reader: &Reader<'_>, id: &str) -> Result<Gathered> {
    let quoted = Value::from(id).to_string();
    let prefix = &quoted.as_bytes()[..quoted.len() - 1];
    let sift = |sifted: &mut Sifted, row: &Row<'_>| {
        if row.bytes.ends_with(b" }") {
            sifted.erased_in = Some(row.place.segment);
        }
        if matches!(row.kind_initial, b'g' | b's') {
            sifted.housekeeping.push(Fact::read(row)?);
        } else if row.is_hit {
            row.glance(|glance| {
                for (subject, full) in ids(glance).into_iter().filter(|(_, full)| full.0.starts_with(prefix)) {
                    sifted.hits.push((subject, full.text().into(), Fact::of(row, glance)?));
                }
                Ok(())
            })?;
        }
        Ok(())
    };
    let (mut candidates, mut housekeeping) = (Candidates::default(), Vec::new());
    let (mut setups, mut erased) = (Set::default(), Set::default());
    reader.scan(Some(&needle(prefix)), sift, |sifted| {
        erased.extend(sifted.erased_in);
        housekeeping
            .extend(sifted.housekeeping.into_iter().filter(|f| f.kind == Kind::Gap || setups.insert(f.subject)));
        sifted.hits.into_iter().for_each(|(subject, full, fact)| candidates.push(full != id, subject, full, fact));
        GO_ON
    })?;
    let (subject, id, mut facts) = candidates.choose(id)?;
    let named = facts.iter().map(|fact| fact.place).collect();

    if subject != Subject::Session {
        let sessions: Set<Key> = facts.iter().map(|fact| fact.session).collect();
        let first = reader.entry(facts[0].place)?.and_then(|entry| entry.session_id).filter(|_| sessions.len() == 1);
        let needle = first.map(|session| needle(Value::from(session).to_string().as_bytes()));
        extend(reader, &mut facts, |_| true, needle.as_ref(), false)?;
    }
    // Erased entries have lost their session, and the ids in their heads still tie them to it.
    if !erased.is_empty() {
        extend(reader, &mut facts, |segment| erased.contains(&segment), None, true)?;
    }
    Ok(Gathered { subject, id, named, facts, housekeeping })
}

/// Adds the entries that share a session, an invocation, an attempt or an approval with `facts`.
fn extend(
    reader: &Reader<'_>,
    facts: &mut Vec<Fact>,
    segments: impl Fn(u32) -> bool,
    needle: Option<&Finder<'_>>,
    only_erased: bool,
) -> Result<()> {
    let links = |fact: &Fact| [fact.session, fact.invocation, fact.attempt, fact.approval].into_iter().zip(0u8..);
    let known: Set<_> = facts.iter().flat_map(links).filter(|(key, _)| *key != 0).collect();
    let collect = |found: &mut Vec<Fact>, row: &Row<'_>| {
        if row.is_hit && (!only_erased || row.bytes.ends_with(b" }")) {
            let fact = Fact::read(row)?;
            found.extend(links(&fact).any(|link| known.contains(&link)).then_some(fact));
        }
        Ok(())
    };
    let before = facts.len();
    reader.scan_segments(segments, needle, collect, |found| {
        facts.extend(found);
        if facts.len() > before + MAX_ENTRIES { Err(too_many()) } else { GO_ON }
    })?;
    facts.sort_by_key(|fact| fact.place);
    facts.dedup_by_key(|fact| fact.place);
    Ok(())
}

fn too_many() -> Error {
    Error::Usage(format!("that has over {} entries, too many for a timeline; use `find`", number(MAX_ENTRIES as u64)))
}

/// The ids that start with what was typed. A whole id wins over longer ones.
#[derive(Default)]
struct Candidates {
    /// Whether it is longer than what was typed, what it names, and the id.
    best: BTreeSet<(bool, Subject, String)>,
    /// The entries of the first.
    facts: Vec<Fact>,
}

impl Candidates {
    fn push(&mut self, is_longer: bool, subject: Subject, id: String, fact: Fact) {
        let candidate = (is_longer, subject, id);
        let order = self.best.first().map(|first| candidate.cmp(first));
        if order.is_none_or(|order| order.is_lt()) {
            self.facts.clear();
        }
        let is_new = self.facts.last().is_none_or(|last| last.place != fact.place);
        if order.is_none_or(|order| order.is_le()) && is_new && self.facts.len() <= MAX_ENTRIES {
            self.facts.push(fact);
        }
        if self.best.insert(candidate) && self.best.len() > MAX_CANDIDATES {
            self.best.pop_last();
        }
    }

    fn choose(mut self, typed: &str) -> Result<(Subject, String, Vec<Fact>)> {
        let typed = name(typed);
        let Some((is_longer, subject, id)) = self.best.pop_first() else {
            return Err(Error::Usage(format!(
                "no session, invocation, call or trace has an id that starts with {typed}"
            )));
        };
        if is_longer && self.best.iter().any(|(_, _, other)| *other != id) {
            let others = self.best.iter().map(|(_, subject, id)| format!(", {} {}", subject.name(), name(id)));
            let (kind, id, others) = (subject.name(), name(&id), others.collect::<String>());
            return Err(Error::Usage(format!("several ids start with {typed}, such as {kind} {id}{others}")));
        }
        if self.facts.len() > MAX_ENTRIES { Err(too_many()) } else { Ok((subject, id, self.facts)) }
    }
}
