//! What the tracker hands to a recorder.

use decision_ledger_format::{Basis, Entry, Policy, Source};
use serde::Deserialize;
use serde_json::Value;

use super::credential::Credential;

/// An entry, with what the recorder must know beside it.
#[derive(Clone, Debug)]
pub struct Report {
    pub entry: Entry,
    pub observed: Observed,
}

impl Report {
    /// Of something that has happened already, so that a failure to store it stops nothing.
    pub fn after_the_fact(entry: Entry) -> Self {
        Self { entry, observed: Observed { after_the_fact: true, ..Observed::default() } }
    }

    /// Something waits to act on it, so it must be stored first.
    pub fn before_the_act(mut self) -> Self {
        self.observed.after_the_fact = false;
        self
    }
}

/// What an adapter knows beside the entry. None of it is stored as it is.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Observed {
    pub credential: Option<Credential>,
    /// Credentials that the framework handled. They are masked in this entry and in the session's later ones.
    pub secrets: Vec<String>,
    /// The arguments as handed to the tool, if it coerced or dropped some before its body got `args`.
    pub handed_args: Option<Value>,
    /// The tool's result, of which an outcome keeps the digest and size.
    pub result: Option<Value>,
    /// The framework marks the result as an error, however it reads.
    pub is_error: bool,
    /// The tool's name is the model's invention, so it must stay erasable.
    pub invented_tool: bool,
    /// Nothing waits to act on this decision, so a failure to store it is counted and is not an error.
    pub after_the_fact: bool,
    /// Calls that are yet to be recorded. The words of their reply may quote a secret from any of them.
    pub foreseen: Vec<ProposedCall>,
    /// The call was proposed in an earlier run, so another worker may have asked for its approval.
    pub is_resumed: bool,
    /// The tool that this outcome leaves pending is at work, and has not stopped to ask. Its approval stays spent.
    pub goes_on: bool,
    /// Enforcement has let this call through already.
    #[serde(skip)]
    pub is_admitted: bool,
}

/// A call that a model's reply holds.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProposedCall {
    pub session_id: Option<String>,
    pub tool: Option<String>,
    pub args: Value,
}

impl From<&Entry> for ProposedCall {
    fn from(call: &Entry) -> Self {
        Self {
            session_id: call.session_id.clone(),
            tool: call.tool.clone(),
            args: call.args.clone().unwrap_or_default(),
        }
    }
}

/// A policy that names no guard and no rule.
pub fn policy(source: Source, basis: Basis) -> Policy {
    Policy { source, basis: Some(basis), ..Policy::default() }
}

/// For a source that does not show whether anything decided.
pub fn unknown_policy() -> Policy {
    Policy { source: Source::Unknown, ..Policy::default() }
}
