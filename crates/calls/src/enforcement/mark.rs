//! What is kept of a request, an answer or a run, so that any worker can judge the next run.

use decision_ledger_format::{Hash, KeyedDigest, Resolution, Source, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Request,
    Answer,
    /// A run was let through. It has spent the approval, unless a later mark says otherwise.
    Claim,
    /// The run of the claim with this id stopped to ask for something, and may be entered again.
    Paused(String),
    /// The tool of the claim with this id was never started, or says that it did not act.
    Unused(String),
    /// The run of the claim with this id was paused, and has now ended after all.
    Finished(String),
}

/// One event in the life of an approval. It names nobody: it holds only words of the format, a time and hashes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// Random, so that a writer who lost the reply to a write can tell whether it was made.
    pub id: String,
    pub approval: Hash,
    /// On a request, the step of its call. A run that cites no approval is led to it by that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Hash>,
    /// By its writer's clock.
    pub time: Timestamp,
    pub event: Event,
    pub source: Source,
    /// On an answer, what was submitted. On a claim, what the framework handed to the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    /// Whether the entry itself says that approval is needed.
    pub needs_approval: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<Hash>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<Hash>,
    /// Any worker can compare this. It is left out where something is masked, or a secret could be guessed from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args_digest: Option<Hash>,
    /// On a claim, that of the arguments as the tool coerced them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest_in_body: Option<Hash>,
    /// Workers with the same signing key can compare this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub args_hmac: Option<KeyedDigest>,
}

impl Mark {
    /// A mark that says how this claim's run ended.
    pub fn ended(&self, id: String, event: impl FnOnce(String) -> Event) -> Self {
        Self {
            id,
            time: Timestamp::now(),
            event: event(self.id.clone()),
            call_id: None,
            tool: None,
            args_digest: None,
            digest_in_body: None,
            args_hmac: None,
            ..self.clone()
        }
    }

    pub(super) fn has_arguments(&self) -> bool {
        self.args_digest.is_some() || self.args_hmac.is_some()
    }
}
