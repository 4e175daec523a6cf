//! The line layout.
//!
//! ```text
//! {"v":2,"stream":"…","seq":7,"prev":"…","timestamp":"…","kind":"…",…,"content_hash":"…","salt":"…",…}
//! |<---------------------------------- head ------------------------------------------->|<-content->|
//! ```
//!
//! The Merkle leaf is the head's exact bytes, and `content_hash` covers the content's. Nothing is serialised again to
//! be hashed. Erasing overwrites the content with spaces, so the line stays JSON, and offsets and proofs hold.

mod read;
mod usual;
mod view;
mod write;

pub use read::{Content, Line, LineError};
pub use view::{Frame, LineView};
pub use write::{Position, TooLong, Unplaced, is_generated};

use crate::Timestamp;

/// The longest line, without its newline.
pub const MAX_LINE_BYTES: usize = 64 * 1024 - 1;
const MAX_STREAM_NAME_BYTES: usize = 64;

const CONTENT_HASH_KEY: &[u8] = br#","content_hash":""#;
const SALT_KEY: &[u8] = br#","salt":""#;

/// Whether a stream may have this name. Such a name is safe in a path, a query and a terminal.
pub fn is_stream_name(name: &str) -> bool {
    // Without branches, which a random name would mispredict on every line.
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_');
    (1..=MAX_STREAM_NAME_BYTES).contains(&name.len()) && name.bytes().fold(true, |all, byte| all & is_allowed(byte))
}

/// How this project's writers begin a stream's name with the time at which they made it.
pub const STREAM_START_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// When a stream began, to the second. Another writer's name need not say.
pub fn start_of_stream(name: &str) -> Option<Timestamp> {
    let time = jiff::civil::DateTime::strptime(STREAM_START_FORMAT, name.split_once('-')?.0).ok()?;
    Some(Timestamp::from_micros(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_microsecond()))
}
