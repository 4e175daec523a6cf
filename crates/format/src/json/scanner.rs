//! The one hand-written reader of JSON. It finds where each value ends, and builds nothing.
//!
//! [`Scanner::value`] checks the syntax on its way. [`Scanner::skip`] takes it on trust, in a third of the time.
//!
//! Every line of a ledger passes through it. `docs/performance.md` compares it with the libraries.

use std::ops::Range;

use wide::i8x16;

/// How many containers may be open at once. `serde_json` allows as many.
const MAX_DEPTH: u32 = 127;
/// No number this short, without an exponent, is out of a parser's range.
const MAX_PLAIN_DIGITS: usize = 64;
const LANES: usize = 16;

/// What a scan demands beyond the syntax. `None` ends the scan.
pub(crate) trait Rules {
    /// Meets what parsers may disagree on: a `\u` escape, an escape in a key, or a number that may be out of range.
    fn meet_unusual(&mut self) -> Option<()> {
        Some(())
    }

    fn meet_escape(&mut self) {}

    /// Returns a mark for the object, which the other two methods get back.
    fn open_object(&mut self) -> usize {
        0
    }

    fn meet_key(&mut self, _json: &[u8], _key: Range<usize>, _mark: usize, _object_start: usize) -> Option<()> {
        Some(())
    }

    fn close_object(&mut self, _mark: usize) {}
}

/// Demands nothing, and notes whether a string had an escape.
#[derive(Default)]
pub(crate) struct Lenient {
    pub(crate) met_escape: bool,
}

impl Rules for Lenient {
    fn meet_escape(&mut self) {
        self.met_escape = true;
    }
}

/// Each method takes the offset at which to go on, and returns the offset after what it read.
pub(crate) struct Scanner<'a, R> {
    pub(crate) json: &'a [u8],
    pub(crate) rules: R,
}

impl<'a> Scanner<'a, Lenient> {
    pub(crate) fn new(json: &'a [u8]) -> Self {
        Self { json, rules: Lenient::default() }
    }

    /// Reads a value without looking into its containers.
    #[inline(always)]
    pub(crate) fn skip(&mut self, at: usize) -> Option<usize> {
        match self.json.get(at)? {
            b'"' => self.string::<1>(at + 1),
            b'{' => self.skip_container::<b'{', b'}'>(at + 1),
            b'[' => self.skip_container::<b'[', b']'>(at + 1),
            _ => self.scalar(at),
        }
    }

    /// Counts the brackets of the container's own kind outside strings. Between two of them it need only count quotes.
    #[inline(never)]
    fn skip_container<const OPEN: u8, const CLOSE: u8>(&self, mut at: usize) -> Option<usize> {
        let mut depth = 1;
        // An odd number of bits means that a string is open.
        let mut quotes = 0u32;
        let mut padded;
        loop {
            let rest = self.json.get(at..).filter(|rest| !rest.is_empty())?;
            let bytes = match rest.first_chunk() {
                Some(bytes) => bytes,
                None => {
                    padded = [b' '; 2 * LANES];
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            };
            let stops = places_of(bytes, &[OPEN, CLOSE, b'\\']);
            quotes ^= places_of(bytes, b"\"") & stops.wrapping_sub(1) & !stops;
            let passed = stops.trailing_zeros() as usize;
            at += passed;
            let Some(&stop) = bytes.get(passed) else { continue };
            at += if stop == b'\\' { 2 } else { 1 };
            if quotes.count_ones().is_multiple_of(2) {
                depth += i32::from(stop == OPEN) - i32::from(stop == CLOSE);
            }
            if depth == 0 {
                return Some(at);
            }
        }
    }
}

impl<R: Rules> Scanner<'_, R> {
    /// `depth` is the number of containers around the value.
    #[inline(always)]
    pub(crate) fn value(&mut self, at: usize, depth: u32) -> Option<usize> {
        match self.json.get(at)? {
            b'"' => self.string::<2>(at + 1),
            b'{' if depth < MAX_DEPTH => self.object(at + 1, depth + 1),
            b'[' if depth < MAX_DEPTH => self.array(at + 1, depth + 1),
            _ => self.scalar(at),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, at: usize) -> Option<usize> {
        match self.json.get(at..)? {
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Some(at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
            [b'-', ..] => self.number(at + 1),
            _ => self.number(at),
        }
    }

    /// Reads a key and its colon. It returns where the key lies within its quotes, and where the value begins.
    #[inline(always)]
    pub(crate) fn key(&mut self, at: usize) -> Option<(Range<usize>, usize)> {
        if *self.json.get(at)? != b'"' {
            return None;
        }
        let mut end = self.next_special::<1>(at + 1);
        if self.json.get(end..end + 2)? == b"\":" {
            return Some((at + 1..end, self.skip_space(end + 2)));
        }
        self.rules.meet_unusual()?;
        end = self.string::<1>(at + 1)? - 1;
        let colon = self.skip_space(end + 1);
        (*self.json.get(colon)? == b':').then(|| (at + 1..end, self.skip_space(colon + 1)))
    }

    #[inline(always)]
    pub(crate) fn skip_space(&self, mut at: usize) -> usize {
        while let Some(&byte @ ..=b' ') = self.json.get(at)
            && matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
        {
            at += 1;
        }
        at
    }

    fn object(&mut self, start: usize, depth: u32) -> Option<usize> {
        let mut at = self.skip_space(start);
        if *self.json.get(at)? == b'}' {
            return Some(at + 1);
        }
        let mark = self.rules.open_object();
        loop {
            let (key, value) = self.key(at)?;
            self.rules.meet_key(self.json, key, mark, start)?;
            at = self.value(value, depth)?;
            at = self.skip_space(at);
            match self.json.get(at)? {
                b',' => at = self.skip_space(at + 1),
                b'}' => break,
                _ => return None,
            }
        }
        self.rules.close_object(mark);
        Some(at + 1)
    }

    fn array(&mut self, start: usize, depth: u32) -> Option<usize> {
        let mut at = self.skip_space(start);
        if *self.json.get(at)? == b']' {
            return Some(at + 1);
        }
        loop {
            at = self.value(at, depth)?;
            at = self.skip_space(at);
            match self.json.get(at)? {
                b',' => at = self.skip_space(at + 1),
                b']' => return Some(at + 1),
                _ => return None,
            }
        }
    }

    #[inline(always)]
    fn number(&mut self, start: usize) -> Option<usize> {
        let mut at = self.digits(start)?;
        if at > start + 1 && self.json[start] == b'0' {
            return None;
        }
        if self.json.get(at) == Some(&b'.') {
            at = self.digits(at + 1)?;
        }
        if matches!(self.json.get(at), Some(b'e' | b'E')) {
            self.rules.meet_unusual()?;
            let has_sign = matches!(self.json.get(at + 1), Some(b'+' | b'-'));
            at = self.digits(at + 1 + usize::from(has_sign))?;
        } else if at - start > MAX_PLAIN_DIGITS {
            self.rules.meet_unusual()?;
        }
        Some(at)
    }

    #[inline(always)]
    fn digits(&self, at: usize) -> Option<usize> {
        let count = self.json.get(at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(at + count)
    }

    /// `at` follows the opening quote.
    #[inline(always)]
    fn string<const WIDTH: usize>(&mut self, mut at: usize) -> Option<usize> {
        loop {
            at = self.next_special::<WIDTH>(at);
            if *self.json.get(at)? == b'"' {
                return Some(at + 1);
            }
            at = self.special_character(at)?;
        }
    }

    /// Reads an escape, or a run of characters beyond ASCII.
    #[cold]
    fn special_character(&mut self, at: usize) -> Option<usize> {
        if self.json[at] == b'\\' {
            self.rules.meet_escape();
        }
        match &self.json[at..] {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(at + 2),
            [b'\\', b'u', rest @ ..] => {
                self.rules.meet_unusual()?;
                rest.get(..4)?.iter().all(u8::is_ascii_hexdigit).then_some(at + 6)
            }
            rest @ [0x80..=0xff, ..] => {
                let beyond_ascii = &rest[..rest.iter().position(u8::is_ascii)?];
                Some(at + str::from_utf8(beyond_ascii).ok()?.len())
            }
            _ => None,
        }
    }

    /// The offset of the next quote, backslash, control character or byte beyond ASCII, or else of the end.
    /// It looks at `WIDTH` times [`LANES`] bytes in each step.
    #[inline(always)]
    fn next_special<const WIDTH: usize>(&self, mut at: usize) -> usize {
        while let Some(bytes) = self.json.get(at..at + WIDTH * LANES) {
            let special = bytes.as_chunks().0.iter().rev().fold(0, |later, bytes| later << LANES | specials(bytes));
            if special != 0 {
                return at + special.trailing_zeros() as usize;
            }
            at += WIDTH * LANES;
        }
        if WIDTH > 1 {
            return self.next_special::<1>(at);
        }
        let is_special = |&byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\' | 0x80..);
        self.json.iter().skip(at).position(is_special).map_or(self.json.len(), |found| at + found)
    }
}

/// What follows a string of exactly so many bytes, at least [`LANES`], if `json` begins with one that has no escape.
#[inline(always)]
pub(crate) fn after_string_of_length(json: &[u8], length: usize) -> Option<&[u8]> {
    let ([b'"', text @ .., b'"'], rest) = json.split_at_checked(length + 2)? else { return None };
    let mut found = i8x16::splat(0);
    for start in (0..length).step_by(LANES) {
        found |= equal_to_any(text[start.min(length - LANES)..].first_chunk()?, b"\"\\");
    }
    (found.to_bitmask() == 0).then_some(rest)
}

/// What follows a whole number of fewer than [`LANES`] digits, if `json` begins with one and goes on beyond it.
#[inline(always)]
pub(crate) fn after_short_number(json: &[u8]) -> Option<&[u8]> {
    let lanes = lanes_of(json.first_chunk()?);
    let others = lanes.simd_lt(i8x16::splat(b'0'.cast_signed())) | i8x16::splat(b'9'.cast_signed()).simd_lt(lanes);
    let digits = others.to_bitmask().trailing_zeros() as usize;
    ((1..LANES).contains(&digits) && json[digits] == b',').then(|| &json[digits..])
}

/// What follows a string of fewer than [`LANES`] bytes, if `json` begins with one that is plain ASCII.
#[inline(always)]
pub(crate) fn after_short_string(json: &[u8]) -> Option<&[u8]> {
    let [b'"', text @ ..] = json.first_chunk::<{ 1 + LANES }>()? else { return None };
    let length = specials(text).trailing_zeros() as usize;
    (*text.get(length)? == b'"').then(|| &json[length + 2..])
}

/// Whether each byte lies between the two ASCII bytes at its place. There are at least [`LANES`].
#[inline(always)]
pub(crate) fn is_between<const N: usize>(bytes: &[u8; N], lowest: &[u8; N], highest: &[u8; N]) -> bool {
    let mut outside = i8x16::splat(0);
    for start in (0..N).step_by(LANES).map(|start| start.min(N - LANES)) {
        let lanes = |bytes: &[u8; N]| lanes_of(&bytes[start..].as_chunks().0[0]);
        outside |= lanes(bytes).simd_lt(lanes(lowest)) | lanes(highest).simd_lt(lanes(bytes));
    }
    outside.to_bitmask() == 0
}

/// A bit for each byte that is a quote, a backslash, a control character or beyond ASCII.
#[inline(always)]
fn specials(bytes: &[u8; LANES]) -> u32 {
    // The comparison is signed, so bytes beyond ASCII are below a space too.
    let below_space = lanes_of(bytes).simd_lt(i8x16::splat(0x20));
    (equal_to_any(bytes, b"\"\\") | below_space).to_bitmask()
}

/// A bit for each byte that is one of `wanted`.
#[inline(always)]
fn places_of(bytes: &[u8; 2 * LANES], wanted: &[u8]) -> u32 {
    bytes.as_chunks().0.iter().rev().fold(0, |later, bytes| later << LANES | equal_to_any(bytes, wanted).to_bitmask())
}

#[inline(always)]
fn lanes_of(bytes: &[u8; LANES]) -> i8x16 {
    wide::bytemuck::cast(*bytes)
}

#[inline(always)]
fn equal_to_any(bytes: &[u8; LANES], wanted: &[u8]) -> i8x16 {
    let lanes = lanes_of(bytes);
    wanted.iter().fold(i8x16::splat(0), |any, byte| any | lanes.simd_eq(i8x16::splat(byte.cast_signed())))
}
