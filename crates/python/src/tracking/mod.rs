//! The adapter API. Each method is one observation, which goes to the tracker and from there to every ledger of the run.
//!
//! No lock is held while a Python value is read, because reading one can run Python code, and so another thread.

mod adk;
mod admission;
mod call;
mod events;
mod given;
mod mapping;
mod run;
mod storing;
mod writer;

pub use self::{
    adk::{AdkEvents, AdkPauses, AdkSubmission},
    call::{Answer, Call, Execution},
    mapping::Mapping,
    run::Run,
    storing::Storing,
};
