//! Delivers a decision ledger to BigQuery, Cloud Logging, PostgreSQL and other sinks, and brings it back.
//!
//! Sinks follow the local log with a durable cursor, so an outage is lag and not loss.
//!
//! ```
//! use decision_ledger::{Observed, Options, format::{Decision, Entry}};
//! use decision_ledger_sinks::{Location, pull, Selection};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let [file, directory, copy] = ["all.jsonl", "ledger", "copy"].map(|name| scratch.path().join(name));
//! # let key = Some(decision_ledger::keys::generate("example")?);
//! let sink = Location::parse(file.to_str().unwrap())?; // or a URL, such as "postgresql://…"
//! let locations = vec![sink.clone(), Location::Directory(directory)];
//! let recorder = decision_ledger_sinks::recorder(locations, Options { key, ..Options::default() }, None)?;
//!
//! let call = Entry::about_call(Decision::ToolCall, "issue_refund", serde_json::json!({"amount": 900}));
//! recorder.record(call, Observed::default())?; // On `Ok` the first sink has it.
//! recorder.close()?;
//!
//! assert_eq!(pull(&sink.into_sink()?, &Selection::default(), &copy)?.entries, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod claims;
mod condition;
mod database;
mod destination;
mod doctor;
mod follow;
mod location;
mod read_back;
mod row;
mod sink;
mod store;
pub mod temporary;

pub use claims::claims_at;
pub use condition::{Condition, Grouping};
pub use decision_ledger_services::{Failure, FailureKind};
pub use destination::Destination;
pub use doctor::{Step, examine};
pub use follow::{Lack, Registered, SPOOL_VARIABLE, Shipment, Shipper, other_spools, recorder, spools_of};
pub use location::Location;
pub use read_back::{
    Copy, Excerpt, Look, Lookout, Pulled, Verified, Witnessed, checkpoints, fetch_whole, pull, pull_trusting,
    verify_sink,
};
pub use sink::callback::Receiver;
pub use store::{Extent, Selection};

/// Turns an I/O error into a failure that names the file.
fn at(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Failure + '_ {
    move |error| {
        let failure = Failure::from(error);
        Failure { message: format!("{}: {failure}", path.display()), ..failure }
    }
}

/// A short name for `text` that is safe in a path.
fn short_hash(text: &str) -> String {
    decision_ledger::format::Hash::of(&[text.as_bytes()]).to_string()[..16].into()
}

fn create_private_directory(path: &std::path::Path) -> Result<(), Failure> {
    decision_ledger::create_private_directories(path).map_err(at(path))
}

/// For what goes wrong in the local log.
fn local(error: decision_ledger::Error) -> Failure {
    Failure::passing(error.to_string())
}

/// Opens for reading and writing, and creates the file for its owner only.
fn open_private(path: &std::path::Path) -> std::io::Result<std::fs::File> {
    match std::fs::File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            decision_ledger::Owner::beside(path).open_private(path)
        }
        opened => opened,
    }
}
