//! Finds the members of a line without building its entry, which is several times faster than parsing it.
//!
//! It follows the line's structure and does not validate its strings. Whatever is shown to a person is parsed in full.

use std::{borrow::Cow, str::FromStr};

use jiff::{civil::DateTime, tz::Offset};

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
    pub(crate) fn word<T: FromStr>(self) -> Option<T> {
        let [b'"', word @ .., b'"'] = self.0 else { return None };
        str::from_utf8(word).ok()?.parse().ok()
    }

    /// A member of an object.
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

impl<'a> Members<'a> {
    #[inline]
    fn next_key(&self) -> Option<&'a [u8]> {
        let [b'{' | b',', b'"', key @ ..] = self.0 else { return None };
        key.get(..string_end(key)?)
    }

    #[inline]
    fn take_value(&mut self, key: &[u8]) -> Option<Raw<'a>> {
        let value = self.0.get(key.len() + 3..)?.strip_prefix(b":")?;
        let (value, rest) = value.split_at(value_length(value)?);
        self.0 = rest;
        Some(Raw(if value == b"null" { b"" } else { value }))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a [u8], Raw<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let key = self.next_key()?;
        Some((key, self.take_value(key)?))
    }
}

/// Where the closing quote is, in text that starts after the opening one. It looks at eight bytes at a time.
#[inline]
fn string_end(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let mut at = 0;
    loop {
        if let Some(word) = text.get(at..)?.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)) {
            let zero_where = |byte: u8| word ^ (ONES * u64::from(byte));
            let [quote, backslash] = [b'"', b'\\'].map(|byte| zero_where(byte).wrapping_sub(ONES) & !zero_where(byte));
            let found = (quote | backslash) & (ONES << 7);
            if found == 0 {
                at += 8;
                continue;
            }
            at += found.trailing_zeros() as usize / 8;
        }
        match text.get(at)? {
            b'"' => return Some(at),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

#[inline]
fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'"' => Some(string_end(&text[1..])? + 2),
        b'{' | b'[' => {
            let (mut at, mut depth) = (1, 1);
            while depth > 0 {
                match text.get(at)? {
                    b'"' => at += string_end(&text[at + 1..])? + 1,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                at += 1;
            }
            Some(at)
        }
        _ => text.iter().position(|byte| matches!(byte, b',' | b'}' | b']')).filter(|&length| length > 0),
    }
}

macro_rules! glance {
    ($($field:ident = $key:literal),+ $(,)?) => {
        /// The members of a line that come before its arguments. Of an erased line, only those of the head.
        #[derive(Default)]
        pub(crate) struct Glance<'a> {
            $(pub(crate) $field: Raw<'a>,)+
            /// Microseconds since 1970.
            pub(crate) time: i64,
            pub(crate) is_erased: bool,
            content: &'a [u8],
            rest: Members<'a>,
        }

        impl<'a> Glance<'a> {
            #[inline]
            fn set(&mut self, key: &[u8], value: Raw<'a>) {
                match key {
                    $($key => self.$field = value,)+
                    _ => {}
                }
            }
        }
    };
}

glance! {
    stream = b"stream", seq = b"seq", timestamp = b"timestamp", kind = b"kind", decision = b"decision", tool = b"tool",
    invocation_id = b"invocation_id", step = b"step", policy = b"policy", attempt_id = b"attempt_id",
    confirmation_id = b"confirmation_id", grant_id = b"grant_id", setup_id = b"setup_id", trace_id = b"trace_id",
    framework = b"framework", evidence = b"evidence", checks = b"checks", status = b"status",
    replaced_by = b"replaced_by", boundary = b"boundary", session_id = b"session_id", user_id = b"user_id",
    app = b"app", agent = b"agent", call_id = b"call_id", authority = b"authority", confirmation = b"confirmation",
}

impl<'a> Glance<'a> {
    /// `None` if the line is not laid out as an entry.
    pub(crate) fn of(line: &'a [u8]) -> Option<Self> {
        let (mut glance, mut members) = (Self::default(), Members(line));
        while members.0 != b"}" {
            let key = members.next_key()?;
            if matches!(key, b"args" | b"result" | b"model_rationale") {
                break;
            }
            glance.set(key, members.take_value(key)?);
            if key == b"content_hash" {
                glance.content = members.0;
                glance.is_erased = !members.0.starts_with(br#","salt":""#) || line.ends_with(b" }");
                if glance.is_erased {
                    members = Members(b"}");
                }
            }
        }
        (glance.rest, glance.time) = (members, micros(glance.timestamp.0)?);
        (!glance.content.is_empty() && glance.kind.is_some()).then_some(glance)
    }

    /// A member that comes with or after the arguments, and so costs more to reach.
    pub(crate) fn late(&self, name: &str) -> Raw<'a> {
        Raw(self.rest.0).get(name)
    }

    /// Whether one of this line's members lies in the head, where only machine-made ids do.
    pub(crate) fn is_in_head(&self, member: Raw<'_>) -> bool {
        member.0.as_ptr() < self.content.as_ptr()
    }

    pub(crate) fn seq(&self) -> u64 {
        number(self.seq.0).unwrap_or(u64::MAX)
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    let push = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    digits.iter().try_fold(0, push)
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
