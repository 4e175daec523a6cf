//! From what a framework did to a stored entry: complete it, mask it, fit it to a line, append it, wait for it.

mod conceal;
mod delivery;
mod enforcing;
mod entropy;
mod excerpt;
mod fit;
mod losses;
mod meaning;
mod options;
mod prepare;
mod receipt;
mod recorded;
mod recorder;
mod secrets;
mod sessions;
mod writer;

pub use decision_ledger_calls::tracker::{Credential, CredentialKind, Observed, ProposedCall, confirmation_id};
pub use delivery::{Delivery, Sinks};
pub use fit::stored_label;
pub use losses::{Health, SinkHealth};
pub use options::{Durability, OnFailure, Options, PerTool};
pub use receipt::Receipt;
pub use recorder::Recorder;
pub use secrets::Kept;
