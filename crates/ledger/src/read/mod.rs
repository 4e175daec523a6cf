//! Reading is a parallel scan with a substring filter before parsing.

mod digests;
mod held;
mod links;
mod memory;
mod proofs;
mod scan;
mod segment;
mod signatures;
mod snapshot;
mod trust;
mod upkeep;
mod verification;
mod verify;
mod verify_streams;

pub use digests::each_digest;
pub use held::Held;
pub use links::{LinkedSession, called_sessions};
pub use memory::Memory;
pub use proofs::{permits, prove};
pub use scan::{Block, RawLine, scan, scan_segments};
pub use segment::{BLOCK_BYTES, Digest, OpenSegment, Segment, Stamp};
pub use snapshot::{PULLED, Snapshot, StoredStream};
pub use trust::Trust;
pub(crate) use upkeep::Upkeep;
pub use verification::{Summary, Verification};
pub use verify::{Verifier, read_bundle, verify, verify_bundle, verify_with};
