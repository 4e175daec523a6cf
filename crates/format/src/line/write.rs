//! From an entry to its line.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{CONTENT_HASH_KEY, MAX_LINE_BYTES, SALT_KEY};
use crate::fields::table::{Part, Written, with_fields};
use crate::{Decision, Entry, Hash, Kind, StatedKey, VERSION, merkle};

/// Room for the members that a position and `content_hash` add.
const POSITION_BYTES: usize = 300;
/// Room for what only some positions add: the stream's key, or the subtrees of a stream of up to 2^53 entries.
const RARE_POSITION_BYTES: usize = 16 + 46 * 67;

/// Where a line goes.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub stream: &'a str,
    pub seq: u64,
    pub prev: Option<Hash>,
    /// The stream's key, which its first line states.
    pub key: StatedKey,
    /// What [`Tree::push_completing`](merkle::Tree::push_completing) gave for the line before.
    pub subtrees: &'a [Hash],
}

/// An entry that is serialised but has no position yet, so that most of the work needs no lock.
pub struct Unplaced {
    head: Vec<u8>,
    content: Vec<u8>,
    content_hash: Hash,
}

/// An entry does not fit a line, wherever it may be placed.
#[derive(Debug)]
pub struct TooLong {
    pub excess: usize,
}

impl Unplaced {
    /// `registered_tool` says that the application chose the tool's name. One that a model invented is content.
    pub fn new(entry: &Entry, salt: [u8; 16], registered_tool: bool) -> Result<Self, TooLong> {
        let mut parts = Parts { head: Vec::with_capacity(768), content: Vec::with_capacity(1024) };
        hex_member(&mut parts.content, SALT_KEY, const_hex::Buffer::<16>::new().format(&salt));
        parts.write_fields(entry, registered_tool);
        let Parts { head, content } = parts;
        match (POSITION_BYTES + RARE_POSITION_BYTES + head.len() + content.len()).saturating_sub(MAX_LINE_BYTES) {
            0 => Ok(Self { content_hash: Hash::of(&[&content]), head, content }),
            excess => Err(TooLong { excess }),
        }
    }

    /// About how many bytes the line will have.
    pub fn size(&self) -> usize {
        POSITION_BYTES + self.head.len() + self.content.len()
    }

    /// Appends the line and its newline to `out`, and returns its leaf hash.
    pub fn place(&self, position: Position<'_>, out: &mut Vec<u8>) -> Hash {
        let start = out.len();
        member(out, r#"{"v":"#, &VERSION);
        member(out, r#","stream":"#, position.stream);
        member(out, r#","seq":"#, &position.seq);
        match position.prev {
            Some(prev) => hex_member(out, br#","prev":""#, prev.hex().as_str()),
            None => member(out, r#","prev":"#, &()),
        }
        out.extend_from_slice(&self.head);
        if position.seq == 0 {
            member(out, r#","public_key":"#, &position.key);
        }
        if !position.subtrees.is_empty() {
            member(out, r#","subtrees":"#, position.subtrees);
        }
        hex_member(out, CONTENT_HASH_KEY, self.content_hash.hex().as_str());
        let leaf = merkle::leaf_hash(&out[start..]);
        out.extend_from_slice(&self.content);
        out.extend_from_slice(b"}\n");
        leaf
    }
}

struct Parts {
    head: Vec<u8>,
    content: Vec<u8>,
}

macro_rules! is_in_head {
    (Either, tool, $entry:ident, $registered_tool:ident) => {
        $registered_tool
    };
    (Either, $id:ident, $entry:ident, $registered_tool:ident) => {
        $entry.$id.as_deref().is_none_or(is_generated)
    };
    ($part:ident, $field:ident, $entry:ident, $registered_tool:ident) => {
        Part::$part == Part::Head
    };
}

macro_rules! is_written {
    (ByLayout, $field:expr, $entry:ident) => {
        Written::ByLayout.even_as_null($entry)
    };
    (Always, $field:expr, $entry:ident) => {
        Written::Always.even_as_null($entry)
    };
    ($written:ident, $field:expr, $entry:ident) => {
        $field.is_present() || Written::$written.even_as_null($entry)
    };
}

macro_rules! write_fields {
    ($($field:ident: $part:ident, $written:ident, $treatment:tt, $column:tt;)+) => {
        impl Parts {
            fn write_fields(&mut self, entry: &Entry, registered_tool: bool) {
                $(if is_written!($written, entry.$field, entry) {
                    let is_in_head = is_in_head!($part, $field, entry, registered_tool);
                    let part = if is_in_head { &mut self.head } else { &mut self.content };
                    member(part, concat!(",\"", stringify!($field), "\":"), &entry.$field);
                })+
            }
        }
    };
}

with_fields!(write_fields);

impl Written {
    /// Whether the field is taken from this entry although it has no value.
    #[inline(always)]
    fn even_as_null(self, entry: &Entry) -> bool {
        match self {
            Self::ByLayout | Self::IfPresent => false,
            Self::Always => true,
            Self::OnDecisions => entry.kind == Kind::Decision,
            Self::OnCalls => entry.decision == Some(Decision::ToolCall),
        }
    }
}

/// A field that may have no value.
trait Optional {
    fn is_present(&self) -> bool;
}

impl<T> Optional for Option<T> {
    fn is_present(&self) -> bool {
        self.is_some()
    }
}

impl<T> Optional for Vec<T> {
    fn is_present(&self) -> bool {
        !self.is_empty()
    }
}

impl<K, V> Optional for BTreeMap<K, V> {
    fn is_present(&self) -> bool {
        !self.is_empty()
    }
}

fn member(out: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) {
    out.extend_from_slice(key.as_bytes());
    serde_json::to_writer(out, value).expect("every field of an entry is JSON");
}

/// `key` ends with the value's opening quote.
fn hex_member(out: &mut Vec<u8>, key: &[u8], digits: &str) {
    [key, digits.as_bytes(), b"\""].into_iter().for_each(|part| out.extend_from_slice(part));
}

/// Whether an id looks machine-made: a UUID or a long hex number, perhaps after a short prefix such as `e-`.
/// Any other id may have been chosen by a client and may name a person, so it is content.
pub fn is_generated(id: &str) -> bool {
    let digits = match id.split_once('-') {
        Some((prefix, rest)) if prefix.len() <= 3 && prefix.bytes().all(|byte| byte.is_ascii_lowercase()) => rest,
        _ => id,
    };
    // Without branches, which random digits would mispredict.
    let is_allowed = |byte: u8| byte.is_ascii_digit() | (b'a'..=b'f').contains(&byte) | (byte == b'-');
    (16..=64).contains(&digits.len()) && digits.bytes().fold(true, |all, byte| all & is_allowed(byte))
}
