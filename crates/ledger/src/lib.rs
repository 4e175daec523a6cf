//! Records an AI agent's decisions in a signed, append-only log whose personal content can be erased.
//!
//! ```
//! use decision_ledger::{Observed, Options, Recorder, format::{Decision, Entry, Status}};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let directory = scratch.path();
//! # let key = Some(decision_ledger::keys::generate("example")?);
//! let recorder = Recorder::new(directory, Options { key, ..Options::default() })?;
//!
//! let mut call = Entry::about_call(Decision::ToolCall, "issue_refund", serde_json::json!({"amount": 900}));
//! call.session_id = Some("s1".into());
//! let stored = recorder.record(call, Observed::default())?; // On `Ok` it is on disk, and the tool may run.
//!
//! let result = Observed { result: Some("refunded".into()), ..Observed::default() };
//! recorder.record(stored.entry.outcome(Status::Returned), result)?;
//! recorder.flush()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Recorder`] writes, [`Snapshot`] reads, [`verify`] checks, and [`upkeep`] erases and prunes.

pub mod claims;
mod error;
pub mod keys;
mod mask;
pub mod parallel;
pub mod partial;
mod read;
mod record;
pub mod text;
pub mod upkeep;
mod write;

pub use decision_ledger_format as format;
pub use error::{Error, Result};
pub use mask::{MASKED, Masking, RESERVED_KEY, is_secret, without_credentials};
pub use read::*;
pub use record::*;
pub use write::{OpenDirectory, Owner, create_private_directories};

/// Names the ledger for a program that is not told where it is.
pub const LOCATION_VARIABLE: &str = "DECISION_LEDGER";
/// The ledger's directory when nothing names one. Git ignores it.
pub const DEFAULT_DIRECTORY: &str = ".decision-ledger";

/// `$DECISION_LEDGER`, or else [`DEFAULT_DIRECTORY`].
pub fn default_location() -> String {
    std::env::var(LOCATION_VARIABLE).ok().filter(|set| !set.is_empty()).unwrap_or_else(|| DEFAULT_DIRECTORY.into())
}

/// 32 hex digits that nobody can guess.
pub fn random_id() -> String {
    const_hex::encode(random::<16>())
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}
