//! Whether a call may run on its approval, asked before it does.
//!
//! Each approval has a list of [`Mark`]s, which every worker sees in one order. [`prevention`] puts that list and the
//! run that is about to start before the same judge that `check` uses.

mod mark;
mod marked_call;
mod prevention;
mod rules;
mod subject;

pub use mark::{Event, Mark};
pub use prevention::Prevention;
pub use rules::prevention;
pub use subject::Subject;
