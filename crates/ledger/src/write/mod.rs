//! Streams on disk.
//!
//! ```text
//! ledger/<stream>/000001.jsonl …   append-only segments
//! ledger/<stream>/checkpoint       signed size and root
//! ```
//!
//! One process writes a stream, and no other ever extends it. So no lock is waited for, and a writer signs only bytes
//! that it wrote itself.

mod files;
mod stream;

pub use files::create_private_directories;
pub(crate) use files::*;
pub(crate) use stream::Stream;
