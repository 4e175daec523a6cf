//! Whether each run of a call was approved.

mod matching;
mod rules;
mod signatures;
mod verdict;

pub(crate) use matching::request_of_uncited_run;
pub use signatures::judge;
pub use verdict::{Doubt, Grade, Judgement, Ruling, Verdict, Violation};
