//! Erasing and pruning. Each makes a [`Plan`], which changes nothing until it is carried out.
//!
//! Carrying it out first syncs and signs entries that say what will go, and only then removes it. An interruption
//! therefore leaves a ledger that verifies, and the next plan finishes the work.

mod erase;
mod plan;
mod prune;
mod subject;

pub use erase::plan_erasure;
pub use plan::{Plan, write_upkeep};
pub use prune::plan_prune;
pub use subject::Subject;
