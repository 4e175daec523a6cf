//! A quick way to accept the JSON that writers produce, several times faster than a parser.
//!
//! It never refuses: whatever is unusual or wrong is left to the parser, which also words the error.

use wide::i8x16;

const MAX_DEPTH: u32 = 32;
/// Of all the objects that are open at once. It bounds the search for a key's twin.
const MAX_KEYS: usize = 128;
/// No number this short, without an exponent, is out of a parser's range.
const MAX_DIGITS: usize = 64;
const LANES: usize = 16;

/// True only for UTF-8 that is one JSON object, in which no object repeats a key.
pub(crate) fn is_plain(json: &[u8]) -> bool {
    let mut reader = Reader { json, keys: [(0, 0); MAX_KEYS], open_keys: 0, seen: [0; 64] };
    json.len() <= usize::from(u16::MAX) && json.first() == Some(&b'{') && reader.object(1, 0) == Some(json.len())
}

/// Each method takes the offset at which to go on, and returns the offset after what it read.
struct Reader<'a> {
    json: &'a [u8],
    /// The start and end of each key of the open objects.
    keys: [(u16, u16); MAX_KEYS],
    open_keys: usize,
    /// A bit for each hash of a key and its object. Only a key whose bit is set can be a repeat.
    seen: [u64; 64],
}

impl Reader<'_> {
    fn object(&mut self, mut at: usize, depth: u32) -> Option<usize> {
        if *self.json.get(at)? == b'}' {
            return Some(at + 1);
        }
        let (first_key, object) = (self.open_keys, at);
        loop {
            if *self.json.get(at)? != b'"' {
                return None;
            }
            // A key with an escape has other spellings, so it is for the parser.
            let end = self.next_special::<1>(at + 1);
            if self.json.get(end..end + 2)? != b"\":" {
                return None;
            }
            self.add_key(at + 1, end, first_key, object)?;
            at = self.value(end + 2, depth)? + 1;
            match self.json.get(at - 1)? {
                b',' => {}
                b'}' => break,
                _ => return None,
            }
        }
        self.open_keys = first_key;
        Some(at)
    }

    #[inline(always)]
    fn add_key(&mut self, start: usize, end: usize, first_key: usize, object: usize) -> Option<()> {
        let ends = u64::from(self.json[start]) << 8 | u64::from(self.json[end - 1]);
        let traits = ends << 32 | (object << 8 ^ (end - start)) as u64;
        let hash = traits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52;
        let (word, bit) = (&mut self.seen[(hash >> 6) as usize], 1 << (hash & 63));
        let may_repeat = *word & bit != 0;
        *word |= bit;
        if may_repeat && self.has_key(&self.json[start..end], first_key) {
            return None;
        }
        *self.keys.get_mut(self.open_keys)? = (start as u16, end as u16);
        self.open_keys += 1;
        Some(())
    }

    #[cold]
    fn has_key(&self, key: &[u8], first_key: usize) -> bool {
        self.keys[first_key..self.open_keys].iter().any(|&(start, end)| &self.json[start.into()..end.into()] == key)
    }

    fn array(&mut self, mut at: usize, depth: u32) -> Option<usize> {
        if *self.json.get(at)? == b']' {
            return Some(at + 1);
        }
        loop {
            at = self.value(at, depth)? + 1;
            match self.json.get(at - 1)? {
                b',' => {}
                b']' => return Some(at),
                _ => return None,
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: u32) -> Option<usize> {
        let rest = self.json.get(at..)?;
        if *rest.first()? == b'"' {
            return self.string(at + 1);
        }
        match rest {
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => Some(at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => Some(at + 5),
            [b'{', ..] if depth < MAX_DEPTH => self.object(at + 1, depth + 1),
            [b'[', ..] if depth < MAX_DEPTH => self.array(at + 1, depth + 1),
            [b'-', ..] => self.number(at + 1),
            _ => self.number(at),
        }
    }

    #[inline(always)]
    fn number(&self, at: usize) -> Option<usize> {
        let digits = |at: usize| {
            let count = self.json.get(at..)?.iter().take(MAX_DIGITS).position(|byte| !byte.is_ascii_digit())?;
            (count > 0).then_some(at + count)
        };
        let end = digits(at).filter(|&end| end == at + 1 || self.json[at] != b'0')?;
        if self.json[end] == b'.' { digits(end + 1) } else { Some(end) }
    }

    #[inline(always)]
    fn string(&self, mut at: usize) -> Option<usize> {
        loop {
            at = self.next_special::<2>(at);
            if *self.json.get(at)? == b'"' {
                return Some(at + 1);
            }
            at = match &self.json[at..] {
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => at + 2,
                rest @ [0x80..=0xff, ..] => {
                    let beyond_ascii = &rest[..rest.iter().position(u8::is_ascii)?];
                    at + str::from_utf8(beyond_ascii).ok()?.len()
                }
                _ => return None,
            };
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

#[inline(always)]
fn specials(bytes: &[u8; LANES]) -> u32 {
    let lanes = i8x16::from_array(bytes.map(u8::cast_signed));
    let equals = |byte: u8| lanes.simd_eq(i8x16::splat(byte.cast_signed()));
    // Signed, so bytes beyond ASCII are below a space too.
    (equals(b'"') | equals(b'\\') | lanes.simd_lt(i8x16::splat(0x20))).to_bitmask()
}
