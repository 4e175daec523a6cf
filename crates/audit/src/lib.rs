//! Answers questions about a decision ledger: timelines, searches, findings and reports.
//!
//! The command, the Python package and the viewer all call this crate, so they give the same answers. Each answer is
//! a scan through a [`Reader`], of a whole snapshot or of what an index or a database picked from it.

mod buckets;
mod called;
mod cell;
pub mod check;
mod damage;
pub mod describe;
mod entry_id;
mod examiner;
pub mod export;
mod field;
mod find;
mod gaps;
mod grounds;
pub mod index;
mod needle;
pub mod overview;
mod period;
mod progress;
mod reader;
pub mod related;
pub mod report;
mod setups;
mod surroundings;
pub mod timeline;
mod unseen;

pub use cell::{csv_cell, csv_row};
pub use damage::Damage;
pub use decision_ledger_calls::{FindingKind, State};
pub use entry_id::EntryId;
pub use field::Field;
pub use find::{Filter, Found, Group};
pub use grounds::{Absence, Counted, Grounds, Integrity, IntegrityState, NOTHING_TO_VERIFY};
pub use period::{Period, parse_end, parse_time};
pub use progress::{Progress, Quiet};
pub use reader::Reader;
pub use surroundings::GRACE_IN_A_COPY;
