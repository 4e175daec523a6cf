//! One model of a call, which every answer about a ledger is a view of.
//!
//! On the way in, [`tracker`] turns what an adapter observes of a call into entries.
//!
//! On the way out, a line becomes an [`EntrySummary`]. [`History`] joins summaries into [`Call`]s, [`judge`] says of each run whether
//! it was approved, and [`findings_of`] turns that into findings. Nothing here touches a file: whatever has to be
//! looked up or put aside goes through [`Surroundings`] and [`Storage`].
//!
//! In between, [`enforcement`] asks that judge about a run before it starts.

mod approval;
pub mod arguments;
mod call;
pub mod enforcement;
mod findings;
mod history;
pub mod keys;
pub mod reading;
mod retries;
mod session;
mod summary;
mod surroundings;
pub mod tracker;
mod unlinked;

pub use approval::{Doubt, Grade, Judgement, Ruling, Verdict, Violation, judge};
pub use call::{Attempt, Call, Closing, State, put_in_order};
pub use findings::{FindingKind, PendingFinding, findings_of};
pub use history::{History, Shelf, Storage};
pub use retries::Retries;
pub use session::{Naming, Owner, Session};
pub use summary::{EntrySummary, Location, Place, StreamIndex, resolution_of};
pub use surroundings::Surroundings;
pub use unlinked::Unlinked;
