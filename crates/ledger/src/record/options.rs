//! How a recorder behaves.

use std::{collections::HashMap, sync::Arc, time::Duration};

use decision_ledger_calls::tracker::Settings;
use serde::{Deserialize, Deserializer, de::Error};

use crate::{
    Masking, Sinks,
    claims::Claims,
    format::{Authority, SigningKey},
};

/// What a decision survives once it is acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    /// A power loss.
    #[default]
    Sync,
    /// The death of the process. It is synced within a quarter of a second.
    Write,
}

/// What happens when a decision cannot be stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    /// The caller gets an error, and does not act.
    #[default]
    Stop,
    /// The caller goes on, and a `gap` entry later counts what was lost.
    Continue,
}

/// A setting with a default, and exceptions by the tool's name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PerTool<T: Default> {
    pub default: T,
    pub tools: HashMap<String, T>,
}

impl<T: Default> PerTool<T> {
    pub fn get(&self, tool: Option<&str>) -> &T {
        tool.and_then(|tool| self.tools.get(tool)).unwrap_or(&self.default)
    }
}

impl PerTool<bool> {
    /// Whether it is on for some tool.
    pub fn any(&self) -> bool {
        self.default || self.tools.values().any(|is_on| *is_on)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub durability: Durability,
    pub on_failure: PerTool<OnFailure>,
    /// The authority of tools whose own is unknown. `user-auth` with no principal means the entry's `user_id`.
    pub authority: PerTool<Authority>,
    pub record_model_rationale: bool,
    /// Whether an argument that is traced to a result is kept with the words around it there.
    pub record_excerpts: bool,
    /// What adapters are to make of guards and tools that say nothing of themselves.
    pub tracking: Settings,
    /// The tools whose calls, if they need approval, run only as they were approved and only once.
    pub enforce_approvals: PerTool<bool>,
    /// How long after its request an enforced approval can be used. With `None` there is no limit.
    pub approval_ttl: PerTool<Option<Duration>>,
    /// Where approvals are claimed. With `None`, in the recorder's directory.
    #[serde(skip)]
    pub claims: Option<Arc<dyn Claims>>,
    pub mask: Masking,
    /// A new segment begins once one has this many bytes.
    pub segment_bytes: u64,
    /// How long to wait for a sink before `on_failure` applies.
    #[serde(deserialize_with = "seconds")]
    pub timeout: Duration,
    /// Where else the entries go.
    #[serde(skip)]
    pub sinks: Option<Arc<dyn Sinks>>,
    /// With `None`, the key that [`keys::load_or_create`](crate::keys::load_or_create) gives.
    #[serde(skip)]
    pub key: Option<SigningKey>,
}

/// Anything longer than a year, such as infinity, counts as a year.
fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(deserializer)?.min(365.0 * 86_400.0)).map_err(D::Error::custom)
}

impl Default for Options {
    fn default() -> Self {
        Self {
            durability: Durability::default(),
            on_failure: PerTool::default(),
            authority: PerTool::default(),
            record_model_rationale: true,
            record_excerpts: false,
            tracking: Settings::default(),
            enforce_approvals: PerTool::default(),
            approval_ttl: PerTool::default(),
            claims: None,
            mask: Masking::default(),
            segment_bytes: 64 << 20,
            timeout: Duration::from_secs(30),
            sinks: None,
            key: None,
        }
    }
}
