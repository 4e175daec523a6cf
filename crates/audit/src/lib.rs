//! Answers questions about a decision ledger: timelines, searches, findings and reports.
//!
//! The command, the Python package and the viewer all call this crate, so they give the same answers. Each answer is
//! a scan through a [`Reader`], in memory that barely depends on the size of the ledger.

mod buckets;
mod cell;
pub mod check;
pub mod export;
mod field;
mod find;
mod glance;
pub mod import;
mod integrity;
pub mod overview;
mod period;
mod raw;
mod reader;
pub mod report;
pub mod timeline;
pub mod words;

pub use cell::{csv_cell, csv_row};
pub use field::Field;
pub use find::{Filter, Found, Group};
pub use integrity::{Integrity, IntegrityState};
pub use period::{Period, parse_end, parse_time};
pub use reader::{Damage, Reader};

type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
type Set<K> = std::collections::HashSet<K, foldhash::fast::RandomState>;
