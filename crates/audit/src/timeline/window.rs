//! Which entries are shown of a timeline that has too many.

use std::ops::Range;

use decision_ledger_calls::EntrySummary;

use super::judged::Judged;

/// A timeline shows at most so many entries, and so many of their bytes.
const MAX_SHOWN: usize = 10_000;
const MAX_SHOWN_BYTES: u64 = 12 << 20;
/// So many entries are kept past the last that is wanted, since the end of its call may be among them.
const MARGIN: usize = 100;

/// How many wanted entries were left out.
#[derive(Default)]
pub(super) struct Omitted {
    pub(super) earlier: u64,
    pub(super) later: u64,
    /// The positions of those that were kept, beside the rest of the call in focus.
    pub(super) shown: Range<usize>,
}

pub(super) fn fits(entries: &[EntrySummary]) -> bool {
    count_fitting(entries.iter()) == entries.len()
}

/// Keeps the newest that are wanted, or else those around the entry at the position `focus`, with the rest of its call.
pub(super) fn narrow(
    entries: &mut Vec<EntrySummary>,
    is_wanted: impl Fn(&EntrySummary) -> bool,
    focus: Option<usize>,
    judged: &Judged,
) -> Omitted {
    let start_for = |end: usize| end - count_fitting(entries[..end].iter().rev());
    let last_wanted = entries.iter().rposition(&is_wanted).unwrap_or(0);
    let mut end = entries.len().min(last_wanted + MARGIN);
    if let Some(focus) = focus.filter(|focus| *focus < start_for(end) + MARGIN) {
        end = end.min(focus + 1 + count_fitting(entries[focus..].iter()) / 2);
    }
    let start = start_for(end);

    let call = focus.and_then(|focus| judged.call_of(entries[focus].place));
    let mut room_for_call = MARGIN;
    let mut omitted = Omitted { shown: start..end, ..Omitted::default() };
    let mut kept = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        if (start..end).contains(&position) {
            kept.push(*entry);
        } else if call.is_some() && judged.call_of(entry.place) == call && room_for_call > 0 {
            room_for_call -= 1;
            kept.push(*entry);
        } else if is_wanted(entry) {
            *(if position < start { &mut omitted.earlier } else { &mut omitted.later }) += 1;
        }
    }
    *entries = kept;
    omitted
}

fn count_fitting<'a>(entries: impl Iterator<Item = &'a EntrySummary>) -> usize {
    let mut bytes = 0;
    let fits = |entry: &&EntrySummary| {
        bytes += u64::from(entry.place.length);
        bytes <= MAX_SHOWN_BYTES
    };
    entries.take(MAX_SHOWN).take_while(fits).count()
}
