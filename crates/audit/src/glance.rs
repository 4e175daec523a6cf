//! Finds the members of a line without building its entry, which is several times faster than parsing it.
//!
//! It follows the line's structure and does not validate its strings. Whatever is shown to a person is parsed in full.

use std::{borrow::Cow, str::FromStr};

use jiff::{civil::DateTime, tz::Offset};
use wide::u8x16;

/// The JSON text of a value. It is empty where the value is absent or null.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Raw<'a>(pub(crate) &'a [u8]);

impl<'a> Raw<'a> {
    pub(crate) fn is_some(self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn or(self, other: Self) -> Self {
        if self.is_some() { self } else { other }
    }

    /// A string's text, or any other value's JSON.
    pub(crate) fn text(self) -> Cow<'a, str> {
        match self.0 {
            [b'"', .., b'"'] if self.0.contains(&b'\\') => {
                serde_json::from_slice::<String>(self.0).unwrap_or_default().into()
            }
            [b'"', text @ .., b'"'] | text => {
                str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::from)
            }
        }
    }

    /// One of a fixed set of words.
    #[inline]
    pub(crate) fn word<T: FromStr>(self) -> Option<T> {
        let [b'"', word @ .., b'"'] = self.0 else { return None };
        str::from_utf8(word).ok()?.parse().ok()
    }

    /// A member of an object.
    #[inline]
    pub(crate) fn get(self, name: &str) -> Self {
        Members(self.0).find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value).unwrap_or_default()
    }

    /// The items of an array.
    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let item = rest.split_first().filter(|(before, _)| matches!(before, b'[' | b','))?.1;
            let (item, after) = item.split_at(value_length(item)?);
            rest = after;
            Some(Self(item))
        })
    }
}

/// The members of a compact object. What remains starts with the brace or comma before the next.
#[derive(Clone, Copy, Default)]
struct Members<'a>(&'a [u8]);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a [u8], Raw<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let [b'{' | b',', b'"', text @ ..] = self.0 else { return None };
        let (key, text) = text.split_at(string_end(text)?);
        let value;
        (value, self.0) = split_value(text.strip_prefix(b"\":")?, None)?;
        Some((key, value))
    }
}

/// The value that `text` starts with, and what follows it.
#[inline(always)]
fn split_value(text: &[u8], length: Option<usize>) -> Option<(Raw<'_>, &[u8])> {
    let length = match (length, text) {
        (Some(length), _) => length,
        (None, [b'"', string @ ..]) => string_end(string)? + 2,
        (None, [b'n', b'u', b'l', b'l', rest @ ..]) => return Some((Raw::default(), rest)),
        _ => value_length(text)?,
    };
    text.split_at_checked(length).map(|(value, rest)| (Raw(value), rest))
}

const LANES: usize = 16;

/// The next bytes of `text`, if there are enough, as a function from some bytes to a bit for each place that has one.
#[inline(always)]
fn lanes(text: &[u8], at: usize) -> Option<impl Fn(&[u8]) -> u32> {
    let lanes = u8x16::from(*text.get(at..)?.first_chunk::<LANES>()?);
    Some(move |bytes: &[u8]| {
        bytes.iter().fold(u8x16::splat(0), |any, &b| any | lanes.simd_eq(u8x16::splat(b))).to_bitmask()
    })
}

/// Where the closing quote is, in text that starts after the opening one.
#[inline(always)]
fn string_end(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        match lanes(text, at).map(|places| places(b"\"\\")) {
            Some(0) => {
                at += LANES;
                continue;
            }
            Some(found) => at += found.trailing_zeros() as usize,
            None => {}
        }
        match text.get(at)? {
            b'"' => return Some(at),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'"' => Some(string_end(&text[1..])? + 2),
        b'{' | b'[' => container_length(text),
        _ => text.iter().position(|byte| matches!(byte, b',' | b'}' | b']')).filter(|&length| length > 0),
    }
}

/// Counts brackets outside strings. Where there is neither a bracket nor an escape, it need only count quotes.
fn container_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth, mut in_string) = (1, 1, false);
    while depth > 0 {
        if let Some(places) = lanes(text, at) {
            let plain = (places(b"{}[]\\") | 1 << LANES).trailing_zeros();
            in_string ^= (places(b"\"") & ((1 << plain) - 1)).count_ones() % 2 == 1;
            at += plain as usize;
            if plain as usize == LANES {
                continue;
            }
        }
        match text.get(at)? {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    Some(at)
}

/// The members are listed in the order in which they are written, so most are recognised by one comparison. Any other
/// order gives the same result, more slowly.
macro_rules! glance {
    ($($field:ident),+ $(,)?) => {
        /// The members of a line that come before its arguments. Of an erased line, only those of the head.
        #[derive(Default)]
        pub(crate) struct Glance<'a> {
            $(pub(crate) $field: Raw<'a>,)+
            /// Microseconds since 1970.
            pub(crate) time: i64,
            pub(crate) is_erased: bool,
            content: &'a [u8],
            rest: &'a [u8],
        }

        impl<'a> Glance<'a> {
            /// Takes the known members that come next, and returns what follows them.
            #[inline(always)]
            fn take_known(&mut self, mut rest: &'a [u8]) -> Option<&'a [u8]> {
                $(if let Some(text) = rest.strip_prefix(concat!(",\"", stringify!($field), "\":").as_bytes()) {
                    (self.$field, rest) = split_value(text, usual_length(stringify!($field), text))?;
                })+
                Some(rest)
            }
        }
    };
}

glance! {
    stream, seq, prev, timestamp, kind, decision, tool, invocation_id, step, policy, attempt_id, parent_attempt_id,
    confirmation_id, setup_id, trace_id, span_id, framework, evidence, checks, status, replaced_by, boundary,
    session_id, user_id, app, agent, call_id, authority, confirmation,
}

/// The length of a value that has its commonest form, which saves looking for its end.
#[inline(always)]
fn usual_length(name: &str, text: &[u8]) -> Option<usize> {
    let quoted =
        |length: usize| (text.first() == Some(&b'"') && text.get(length + 1) == Some(&b'"')).then_some(length + 2);
    let exactly = |usual: &str| text.starts_with(usual.as_bytes()).then_some(usual.len());
    match name {
        "prev" => quoted(64),
        "timestamp" => quoted(27),
        "policy" => exactly(r#"{"source":"none","rule":null,"outcome":"allow"}"#),
        "confirmation" => exactly(r#"{"required":false,"response_payload":null,"approver":null}"#),
        _ => None,
    }
}

impl<'a> Glance<'a> {
    /// `None` if the line is not laid out as an entry.
    #[inline]
    pub(crate) fn of(line: &'a [u8]) -> Option<Self> {
        const CONTENT_HASH: &[u8] = br#","content_hash":""#;
        const SALT: &[u8] = br#","salt":""#;
        let mut glance = Self::default();
        let is_head_end = |rest: &[u8]| rest.starts_with(CONTENT_HASH);
        let head_end = glance.take_until(line.strip_prefix(br#"{"v":1"#)?, is_head_end)?;
        glance.content = head_end.get(CONTENT_HASH.len() + 64..)?.strip_prefix(b"\"")?;
        glance.is_erased = !glance.content.starts_with(SALT) || line.ends_with(b" }");
        if !glance.is_erased {
            let is_late =
                |rest: &[u8]| rest.starts_with(br#","args":"#) || rest.starts_with(br#","result":"#) || rest == b"}";
            glance.rest = glance.take_until(glance.content.get(SALT.len() + 32..)?.strip_prefix(b"\"")?, is_late)?;
        }
        glance.time = micros(glance.timestamp.0)?;
        glance.kind.is_some().then_some(glance)
    }

    #[inline(always)]
    fn take_until(&mut self, mut rest: &'a [u8], is_end: impl Fn(&[u8]) -> bool) -> Option<&'a [u8]> {
        loop {
            let after = self.take_known(rest)?;
            if is_end(after) {
                return Some(after);
            }
            let mut members = Members(after);
            if after.len() == rest.len() {
                members.next()?;
            }
            rest = members.0;
        }
    }

    /// The arguments or their digest, which cost more to reach.
    pub(crate) fn late(&self, name: &str) -> Raw<'a> {
        Raw(self.rest).get(name)
    }

    /// Whether one of this line's members lies in the head, where only machine-made ids do.
    pub(crate) fn is_in_head(&self, member: Raw<'_>) -> bool {
        member.0.as_ptr() < self.content.as_ptr()
    }

    pub(crate) fn seq(&self) -> u64 {
        number(self.seq.0).unwrap_or(u64::MAX)
    }
}

#[inline(always)]
fn number(digits: &[u8]) -> Option<u64> {
    let push = |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'));
    if digits.len() < 20 { digits.iter().try_fold(0, push) } else { None }
}

/// Reads `"2027-01-02T08:30:00.000000Z"`.
fn micros(text: &[u8]) -> Option<i64> {
    let text: &[u8; 29] = text.try_into().ok()?;
    let two = |at: usize| number(&text[at..at + 2]).map(|number| number as i8);
    let civil = DateTime::new(number(&text[1..5])? as i16, two(6)?, two(9)?, two(12)?, two(15)?, two(18)?, 0).ok()?;
    Some(Offset::UTC.to_timestamp(civil).ok()?.as_second() * 1_000_000 + number(&text[21..27])? as i64)
}

/// The first letter of the line's `kind`, at a fraction of the cost of a glance. `None` if the line is no entry.
pub(crate) fn kind_initial(line: &[u8]) -> Option<u8> {
    let framed = line.strip_prefix(br#"{"v":1,"#)?.strip_suffix(b"}")?;
    memchr::memchr_iter(b'k', framed).find_map(|at| framed[at..].strip_prefix(br#"kind":""#)?.first().copied())
}

#[cfg(test)]
mod tests {
    use decision_ledger::format::{
        Confirmation, Decision, Entry, Timestamp,
        line::{Position, Unplaced},
    };
    use rand::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_glance_agrees_with_a_full_parse_whatever_the_text_and_never_panics_on_a_damaged_line() {
        let pieces = ["\"", "\\", "}", "]", "{", ",", ":", "é", "\n", "abcdefg", r#","session_id":"x""#, " "];
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let mut text = || (0..random.random_range(1..9)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let [tool, session, key, approver]: [String; 4] = [text(), text(), text(), text()];
            let payload = json!({&key: [{"approver": "other", "session_id": &key}]});
            let entry = Entry {
                timestamp: Some(Timestamp::now()),
                session_id: Some(session.clone()),
                confirmation: Some(Confirmation {
                    response_payload: Some(payload.clone()),
                    approver: Some(approver.clone()),
                    ..Confirmation::default()
                }),
                error: Some(key),
                ..Entry::about_call(Decision::ToolCall, &tool, payload)
            };
            let mut line = Vec::new();
            Unplaced::new(&entry, [0; 16], false).place(Position { stream: "k", seq: 7, prev: None }, &mut line);
            line.pop();

            let glance = Glance::of(&line).unwrap();
            assert_eq!((glance.tool.text(), glance.session_id.text()), (tool.into(), session.into()));
            assert_eq!(glance.confirmation.get("approver").text(), approver);
            assert_eq!(Some(glance.late("error").text().into()), entry.error);
            assert_eq!((glance.seq(), Some(glance.time)), (7, entry.timestamp.map(crate::period::micros)));
            assert_eq!(kind_initial(&line), Some(b'd'));

            let at = random.random_range(0..line.len());
            Glance::of(&line[..at]).map(|glance| glance.late("error"));
            line[at] = random.random();
            Glance::of(&line).map(|glance| glance.late("error"));
        }
    }
}
