//! Cuts a long value down to what differs from another, with a little of what surrounds that.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use decision_ledger_calls::keys::Map;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// A word of up to so many bytes is marked whole.
const SHORT: usize = 80;
/// So many bytes are shown on each side of what differs.
const CONTEXT: usize = 60;
/// Where more words than this are new, or the comparison takes longer, more is marked than differs, and never less.
const MAX_NEW_WORDS: usize = 200;
const TIME_TO_COMPARE: Duration = Duration::from_secs(2);

/// A part of a value's text.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub text: String,
    pub differs: bool,
}

/// Where two texts differ: the ranges of the first, and those of the second. A range is empty where its text lacks something.
pub(super) fn differences(before: &str, after: &str) -> [Vec<Range<usize>>; 2] {
    let [old, new] = [before, after].map(words);
    let [old_starts, new_starts] = [&old, &new].map(|words| starts(words));
    let time = if count_unshared(&old, &new) > MAX_NEW_WORDS { Duration::ZERO } else { TIME_TO_COMPARE };
    let deadline = Some(Instant::now() + time);
    let mut found = [Vec::new(), Vec::new()];
    for change in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        let (tag, old_words, new_words) = change.as_tag_tuple();
        if tag != DiffTag::Equal {
            let mut in_old = old_starts[old_words.start]..old_starts[old_words.end];
            let mut in_new = new_starts[new_words.start]..new_starts[new_words.end];
            if in_old.len().min(in_new.len()) > SHORT {
                let (start, end) = shared_ends(&before[in_old.clone()], &after[in_new.clone()]);
                in_old = in_old.start + start..in_old.end - end;
                in_new = in_new.start + start..in_new.end - end;
            }
            found[0].push(in_old);
            found[1].push(in_new);
        }
    }
    found
}

/// Each run of letters and digits, and each other character.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let end = text.find(|c: char| !c.is_alphanumeric()).unwrap_or(text.len()).max(first.len_utf8());
        words.push(&text[..end]);
        text = &text[end..];
    }
    words
}

/// How many words only one of the lists has, in whatever order.
fn count_unshared(old: &[&str], new: &[&str]) -> usize {
    let mut balance = Map::<&str, isize>::default();
    old.iter().for_each(|word| *balance.entry(word).or_default() += 1);
    new.iter().for_each(|word| *balance.entry(word).or_default() -= 1);
    balance.values().map(|count| count.unsigned_abs()).sum()
}

/// Where each word starts, and where the last ends.
fn starts(words: &[&str]) -> Vec<usize> {
    let mut starts = vec![0];
    words.iter().for_each(|word| starts.push(starts[starts.len() - 1] + word.len()));
    starts
}

/// How many bytes two texts share at their start, and how many more at their end.
fn shared_ends(one: &str, other: &str) -> (usize, usize) {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(same, _)| same.len_utf8()).sum()
    }
    let start = shared(one.chars().zip(other.chars()));
    (start, shared(one[start..].chars().rev().zip(other[start..].chars().rev())))
}

/// All that lies in the ranges, and what is near them. An ellipsis stands for the rest.
pub(super) fn pieces(text: &str, mut ranges: Vec<Range<usize>>) -> Vec<Piece> {
    ranges.sort_by_key(|range| range.start);
    let mut pieces = Vec::new();
    let mut shown = None;
    for range in ranges {
        let start = range.start.max(shown.unwrap_or(0));
        let end = range.end.max(start);
        pieces.push(Piece { text: context(&text[shown.unwrap_or(0)..start], shown.is_some(), true), differs: false });
        pieces.push(Piece { text: spelt_out(&text[start..end]), differs: true });
        shown = Some(end);
    }
    pieces.push(Piece { text: context(&text[shown.unwrap_or(0)..], true, false), differs: false });
    pieces.retain(|piece| !piece.text.is_empty());
    pieces
}

/// Escapes what would look like something else: an unusual space, and a letter of another script within a Latin word.
fn spelt_out(text: &str) -> String {
    const FIRST_NOT_LATIN: char = '\u{300}';
    let mut spelt = String::new();
    for word in words(text) {
        let has_latin = word.contains(|c: char| c.is_ascii_alphabetic());
        for c in word.chars() {
            match (c.is_whitespace() && c != ' ') || (has_latin && c >= FIRST_NOT_LATIN) {
                true => spelt.extend(c.escape_unicode()),
                false => spelt.push(c),
            }
        }
    }
    spelt
}

fn context(same: &str, keeps_start: bool, keeps_end: bool) -> String {
    if same.len() <= 3 * CONTEXT {
        return same.into();
    }
    let start = if keeps_start { &same[..same.floor_char_boundary(CONTEXT)] } else { "" };
    let end = if keeps_end { &same[same.floor_char_boundary(same.len() - CONTEXT)..] } else { "" };
    format!("{start}…{end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(before: &str, after: &str) -> [String; 2] {
        let [old, new] = differences(before, after);
        let mark = |piece: Piece| if piece.differs { format!("[{}]", piece.text) } else { piece.text };
        [pieces(before, old), pieces(after, new)].map(|pieces| pieces.into_iter().map(mark).collect())
    }

    #[test]
    fn each_of_two_changes_that_lie_far_apart_is_shown_and_what_lies_between_is_not() {
        let filler = "und so weiter für ".repeat(500);
        let [before, after] = marked(&format!("{filler}Ann {filler}5"), &format!("{filler}Eve {filler}5000"));
        assert!(before.contains("für [Ann] und") && before.ends_with("für [5]"), "{before}");
        assert!(after.starts_with('…') && after.contains("[Eve]") && after.ends_with("[5000]") && after.len() < 250);
    }

    #[test]
    fn what_looks_the_same_is_spelt_out() {
        assert_eq!(marked("rm a\u{a0}/home", "rm a /home"), [r"rm a[\u{a0}]/home", "rm a[ ]/home"]);
        assert_eq!(marked("paypal.com", "p\u{430}ypal.com"), ["[paypal].com", r"[p\u{430}ypal].com"]);
        assert_eq!(marked("für Иван", "fürs Иван и Анна"), ["[für] Иван", "[fürs] Иван[ и Анна]"]);
    }

    #[test]
    fn a_change_within_one_long_word_is_found_and_so_is_the_place_of_a_deletion() {
        let half = "é".repeat(3000);
        assert!(marked(&format!("{half}a{half}"), &format!("{half}b{half}"))[1].contains("é[b]é"));
        let [before, after] = marked(&format!("{half} do not pay {half}"), &format!("{half} do pay {half}"));
        assert!(before.contains("not") && after.contains("do pay") && !after.contains('['));
    }
}
