//! Plans the erasure of every entry that concerns a person.

use std::{collections::HashSet, ops::ControlFlow};

use super::{Plan, Subject, subject::Matcher};
use crate::{
    Block, Result, Snapshot, Trust,
    format::{
        ErasureReason, Permit,
        line::{Content, Line},
    },
    read::Upkeep,
    scan,
};

const MAX_LISTED_SESSIONS: usize = 100;

#[derive(Default)]
struct Found {
    /// With the session and the attempt of each.
    matches: Vec<(u64, Option<String>, Option<String>)>,
    unfinished: Vec<u64>,
    torn: Option<(u64, usize)>,
    other_mentions: u64,
    beyond_reach: u64,
}

/// Plans to blank the content of every entry that concerns `subject`, and to finish any erasure that was interrupted.
pub fn plan_erasure(snapshot: &Snapshot, trust: &Trust, subject: Subject) -> Result<Plan> {
    let (matcher, upkeep) = (Matcher::new(subject)?, Upkeep::read(snapshot, trust)?);
    let search = |block: &Block<'_>| {
        let (mut found, permit) = (Found::default(), upkeep.trusted.for_stream(&block.stream.name));
        let has_permit = *permit != Permit::default();
        for raw in block.lines().filter(|raw| has_permit || matcher.may_match(raw.bytes)) {
            let line = Line::split(raw.bytes);
            if let Some(line) = line.as_ref().ok().filter(|line| permit.allows_blank(line.seq)) {
                found.unfinished.extend((line.check_content() != Content::Blank).then_some(line.seq));
                found.beyond_reach += u64::from(matcher.may_match(line.head()) && matcher.is_in_head(line));
            } else if matcher.may_match(raw.bytes) {
                let Ok((line, entry)) = line.and_then(|line| Ok((line, line.entry()?))) else {
                    found.beyond_reach += 1;
                    continue;
                };
                found.beyond_reach += u64::from(matcher.is_in_head(&line));
                if matcher.matches(&line, &entry) {
                    if line.check_content() == Content::Altered {
                        log::warn!("entry {} of stream {} was altered; erasing it hides that", line.seq, line.stream);
                    }
                    found.matches.push((line.seq, entry.session_id, entry.attempt_id));
                } else {
                    let by_value = matches!(matcher.subject, Subject::Value(_));
                    found.other_mentions += u64::from(!by_value && matcher.is_mentioned_in(&line));
                }
            }
        }
        let torn = block.torn().filter(|torn| matcher.may_match(torn.bytes) && block.stream.is_finished());
        Found { torn: torn.map(|torn| (torn.offset, torn.bytes.len())), ..found }
    };
    let (mut plan, mut attempts) = (Plan::new(snapshot.clone(), ErasureReason::Request), HashSet::new());
    scan(snapshot.streams.iter().filter(|stream| !stream.is_upkeep()), search, |stream, segment, found| {
        for (seq, session, attempt) in found.matches {
            plan.blank.entry(stream.name.clone()).or_default().insert(seq);
            plan.sessions.extend(session.filter(|_| plan.sessions.len() < MAX_LISTED_SESSIONS));
            attempts.extend(attempt);
        }
        for seq in found.unfinished {
            plan.unfinished.entry(stream.name.clone()).or_default().insert(seq);
        }
        plan.torn.extend(found.torn.map(|(offset, length)| (segment.path.clone(), offset, length)));
        plan.other_mentions += found.other_mentions;
        plan.beyond_reach += found.beyond_reach;
        ControlFlow::Continue(())
    })?;
    if matches!(matcher.subject, Subject::Value(_)) {
        add_outcomes(&mut plan, snapshot, &attempts)?;
    }
    Ok(plan)
}

/// An outcome does not name the person, but its digest of the result would confirm a guess at their data.
fn add_outcomes(plan: &mut Plan, snapshot: &Snapshot, attempts: &HashSet<String>) -> Result<()> {
    let needle = memchr::memmem::Finder::new(r#","kind":"outcome""#);
    let search = |block: &Block<'_>| -> Vec<u64> {
        let outcomes = block.lines_with(&needle).filter_map(|line| block.entry(line).ok()).filter(|e| !e.is_erased());
        outcomes.filter(|e| e.attempt_id.as_ref().is_some_and(|id| attempts.contains(id))).map(|e| e.seq).collect()
    };
    // A call's outcome is in a later stream if the writer was closed in between.
    scan(snapshot.streams.iter().filter(|_| !attempts.is_empty()), search, |stream, _, outcomes| {
        for seq in outcomes {
            plan.blank.entry(stream.name.clone()).or_default().insert(seq);
        }
        ControlFlow::Continue(())
    })
}
