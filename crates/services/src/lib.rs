//! Blocking clients for the services to which a ledger is delivered.
//!
//! This crate knows nothing of ledgers and depends on no other crate of the workspace, because code that calls
//! Google's clients is slow to compile. Every call ends within a time limit. No client may be used after a fork.

pub mod bigquery;
mod failure;
mod google;
pub mod http;
pub mod logging;
pub mod postgres;
mod runtime;
mod table;
mod tls;

pub use failure::{Failure, FailureKind};
pub use google::Endpoint;
pub use table::{Cell, CellType, TextRow};
pub use tls::{Tls, TlsMode};
