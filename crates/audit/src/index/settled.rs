//! Sets aside the entries of a segment that give no finding, so that `check` reads only the rest.
//!
//! Entries are set aside by whole invocations, and only if the judge finds nothing in them as they stand alone. Their ties
//! are kept, because an entry of another segment may yet belong with them.

use std::ops::RangeInclusive;

use decision_ledger::{
    Result, Segment,
    format::{Decision, Entry, Kind},
};
use decision_ledger_calls::{
    EntrySummary, History, Place, Retries, Session, StreamIndex, Surroundings, Unlinked, findings_of, judge,
    keys::{AttemptId, ConfirmationId, GroupId, Map, SessionId, Set},
};

use crate::buckets::InBuckets;

/// What ties entries across segments: an invocation, an approval, an attempt or a session.
#[derive(Clone, Copy)]
pub(super) struct Tie {
    pub(super) key: u64,
    /// Whether the entries that have it could change what is found in others that do.
    pub(super) leads: bool,
    /// The first and the last block of those entries, if they were set aside.
    pub(super) blocks: Option<(u16, u16)>,
}

impl Tie {
    const BYTES: usize = 13;

    pub(super) fn write(self, out: &mut Vec<u8>) {
        let (first, last) = self.blocks.unwrap_or_default();
        out.extend_from_slice(&self.key.to_le_bytes());
        out.extend_from_slice(&first.to_le_bytes());
        out.extend_from_slice(&last.to_le_bytes());
        out.push(u8::from(self.leads) | u8::from(self.blocks.is_some()) << 1);
    }

    pub(super) fn all_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks::<{ Self::BYTES }>().0.iter().map(|&[key @ .., a, b, c, d, flags]| Self {
            key: u64::from_le_bytes(key),
            leads: flags & 1 != 0,
            blocks: (flags & 2 != 0).then_some((u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]))),
        })
    }
}

/// The entry's invocation, or else its session.
#[inline]
pub(super) fn group_of(entry: &EntrySummary) -> Option<u64> {
    entry.invocation.map(|id| id.hash()).or(entry.session_id.map(SessionId::hash))
}

/// A gap casts doubt on the approvals of the sessions that it names.
pub(super) fn tie_of_loss(session: SessionId) -> u64 {
    GroupId::of_pair(session.hash(), 0).hash()
}

/// Each of the entry's ties but its group, with whether it leads.
pub(super) fn further_ties(entry: &EntrySummary, is_kept: bool) -> impl Iterator<Item = (u64, bool)> + use<> {
    let is_plain = entry.kind == Kind::Outcome || (entry.is(Decision::ToolCall) && !entry.is_reported);
    let is_proposal = entry.kind == Kind::Proposal;
    // A proposal that is kept may be decided in another invocation.
    let attempt = entry.attempt.filter(|_| !is_plain && is_kept == is_proposal).map(|id| (id.hash(), is_kept));
    let confirmation = entry.confirmation.map(|id| (id.hash(), true));
    let session = entry.session().filter(|_| entry.needs_approval && !is_kept).map(|it| (tie_of_loss(it.id), false));
    [attempt, confirmation, session].into_iter().flatten()
}

struct Group {
    is_kept: bool,
    leads: bool,
    blocks: (u16, u16),
}

/// The entries that are kept, and the ties of all. `entries` are those of the segment, in order.
pub(super) fn set_aside(segment: &Segment, entries: &[EntrySummary]) -> Result<(Vec<EntrySummary>, Vec<Tie>)> {
    let mut groups = Map::<u64, Group>::default();
    for (entry, key) in entries.iter().filter_map(|entry| Some((entry, group_of(entry)?))) {
        let block = segment.block_at(entry.place.offset) as u16;
        let group = groups.entry(key).or_insert(Group { is_kept: false, leads: false, blocks: (block, block) });
        group.blocks.1 = block;
        group.leads |= entry.needs_approval || entry.is(Decision::ToolRefused);
        group.is_kept |= rests_on_more(entry);
    }
    for key in entangled_groups(entries).into_iter().chain(groups_with_findings(entries)?).flatten() {
        groups.entry(key).and_modify(|group| group.is_kept = true);
    }

    let blocks_of = |group: &Group| (!group.is_kept).then_some(group.blocks);
    let tie_of =
        |(&key, group): (&u64, &Group)| Tie { key, leads: group.leads || group.is_kept, blocks: blocks_of(group) };
    let (mut kept, mut ties) = (Vec::new(), Vec::from_iter(groups.iter().map(tie_of)));
    let mut seen = Set::default();
    for entry in entries {
        let blocks = group_of(entry).and_then(|key| blocks_of(&groups[&key]));
        kept.extend(blocks.is_none().then_some(entry));
        let further = further_ties(entry, blocks.is_none()).filter(|(key, _)| seen.insert((*key, blocks)));
        ties.extend(further.map(|(key, leads)| Tie { key, leads, blocks }));
    }
    Ok((kept, ties))
}

/// Whether what is found in the entry depends on more than the entries that it is tied to.
fn rests_on_more(entry: &EntrySummary) -> bool {
    !entry.is_signed
        || !entry.is_understood
        || matches!(entry.kind, Kind::Gap | Kind::Setup)
        || (entry.needs_approval && entry.has_chosen_link)
        || (entry.kind == Kind::Outcome && entry.attempt.is_none())
}

/// The groups that share an attempt or an approval with another, or have an outcome whose call is not here.
fn entangled_groups(entries: &[EntrySummary]) -> Vec<Option<u64>> {
    let mut by_attempt = Map::<AttemptId, (Option<u64>, bool)>::with_capacity_and_hasher(entries.len(), <_>::default());
    let mut by_confirmation = Map::<ConfirmationId, Option<u64>>::default();
    let mut entangled = Vec::new();
    for entry in entries {
        let group = group_of(entry);
        if let Some(attempt) = entry.attempt {
            let (first, is_open) = by_attempt.entry(attempt).or_insert((group, false));
            let is_stray = entry.kind == Kind::Outcome && !std::mem::take(is_open);
            *is_open |= entry.is(Decision::ToolCall);
            if *first != group || is_stray {
                entangled.extend([*first, group]);
            }
        }
        if let Some(first) = entry.confirmation.map(|id| *by_confirmation.entry(id).or_insert(group))
            && first != group
        {
            entangled.extend([first, group]);
        }
    }
    entangled
}

/// It also gives those with a call that turned out to be no run, which the list of sessions takes back.
fn groups_with_findings(entries: &[EntrySummary]) -> Result<Vec<Option<u64>>> {
    let surroundings = Alone { entries, unlinked: Unlinked::default() };
    let (mut history, mut retries) = (History::<InBuckets>::without_routine(), Retries::default());
    let mut found = Vec::new();
    for entry in entries {
        found.extend(retries.push(entry).map(|retry| group_of(&retry.subject)));
        history.push(entry, &surroundings)?;
    }
    history.finish(&surroundings, |call| {
        let was_not_run = call.attempts.iter().any(|attempt| attempt.entry.is(Decision::ToolCall) && !attempt.is_run());
        if was_not_run || !findings_of(call, &judge(call, &surroundings), &surroundings).is_empty() {
            found.extend(call.entries().map(group_of));
        }
        Ok(())
    })?;
    Ok(found)
}

/// A segment with nothing around it. What would have to be read again is unknown, and so gives a notice.
struct Alone<'a> {
    entries: &'a [EntrySummary],
    unlinked: Unlinked,
}

impl Surroundings for Alone<'_> {
    fn now(&self) -> i64 {
        i64::MAX
    }

    fn may_go_on(&self, _: &EntrySummary) -> bool {
        false
    }

    fn pruned_before(&self, _: Option<StreamIndex>) -> Option<i64> {
        None
    }

    fn has_lost_entries(&self, _: Session, _: RangeInclusive<i64>) -> bool {
        false
    }

    fn unlinked(&self) -> &Unlinked {
        &self.unlinked
    }

    fn entry(&self, _: Place) -> Option<Entry> {
        None
    }

    fn summary(&self, place: Place) -> Option<EntrySummary> {
        Some(self.entries[self.entries.binary_search_by_key(&place, |entry| entry.place).ok()?])
    }
}
