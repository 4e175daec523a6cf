//! Follows a ledger, and tells each finding, tampering and silence once.
//!
//! Three threads share one memory. The follower reads what is new, the auditor verifies everything again now and then,
//! and the notifier posts. So a slow database or a dead hook holds up neither of the others.

mod alert;
mod auditor;
mod desk;
mod faults;
mod files;
mod follower;
mod health;
mod memory;
mod metrics;
mod notifier;
mod options;
mod printer;
mod round;
mod shared;
mod streams;
mod table;
mod watch;

pub use alert::Alert;
pub use options::Options;
pub use watch::Watch;
