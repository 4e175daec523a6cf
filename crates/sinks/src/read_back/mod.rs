//! Brings entries and checkpoints back from a sink.

mod batches;
mod checkpoints;
mod copy;
mod excerpt;
mod fetched;
mod increments;
mod lookout;
mod mark;
mod merge;
mod proofs;
mod pull;
mod pulled;
mod sorter;
mod verify;

pub use checkpoints::{Witnessed, checkpoints};
pub use copy::Copy;
pub use excerpt::Excerpt;
pub use fetched::fetch_whole;
pub use lookout::{Look, Lookout};
pub use pull::{pull, pull_trusting};
pub use pulled::Pulled;
pub use verify::{Verified, verify_sink};
