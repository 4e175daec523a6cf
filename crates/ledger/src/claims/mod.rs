//! Enforcing approvals: where their marks are kept, and how a run claims one.

mod directory;
mod enforcer;
mod store;

pub use decision_ledger_calls::enforcement::{Mark, Prevention};
pub use directory::DirectoryClaims;
pub(crate) use enforcer::{Ending, Enforcer};
pub use store::{ClaimStore, Claims};
