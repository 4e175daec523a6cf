//! A reader's index of a directory, which lets each answer rest on a verification of the whole ledger.
//!
//! Its unit is the segment. One that has changed in any way is verified and indexed again.

mod build;
mod catalogue;
mod eventful;
mod ids;
mod narrow;
mod settled;
mod store;

pub use catalogue::Index;
pub(crate) use catalogue::{Part, Stretch};
pub use store::forget;
