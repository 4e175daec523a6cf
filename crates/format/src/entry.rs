//! The entry: one flat JSON object. `fields/table.rs` says what is done with each of its fields.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{facts::words, *};

words! {
    /// What an entry is about.
    #[derive(Default)]
    Kind {
        #[default]
        Decision = "decision",
        /// Closes the `tool_call` that has the same `attempt_id`.
        Outcome = "outcome",
        /// A call that is yet to be decided, where the recorder cannot see a tool start. If no decision follows under
        /// the same `attempt_id`, the call may or may not have run.
        Proposal = "proposal",
        /// What an outside service recorded of a request that carried this `attempt_id`.
        Attestation = "attestation",
        /// A configuration, which later entries cite by `setup_id`.
        Setup = "setup",
        /// The recorder's view ends here.
        OutOfView = "out_of_view",
        /// Ties the session to one in another service, which it called or which called it.
        Link = "link",
        /// Counts entries that could not be stored.
        Gap = "gap",
        /// Permits content to be blank.
        Erasure = "erasure",
        /// Permits the start of a stream to be gone.
        Prune = "prune",
        /// Keeps entries from being erased or pruned.
        Hold = "hold",
        /// Ends a hold.
        Release = "release",
    }
}

/// One line of a ledger. The recorder fills in its position, its hashes and whatever else is missing.
///
/// A field that this release does not know stays in the line, and is not read into this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Entry {
    /// The format version.
    pub v: u32,
    /// The writer's stream.
    pub stream: String,
    /// The position in the stream, from 0.
    pub seq: u64,
    /// The leaf hash of the entry before. Null for the first.
    pub prev: Option<Hash>,
    /// When it happened. Order comes from `seq` and links, never from clocks alone.
    pub timestamp: Option<Timestamp>,
    /// When the entry was written, where `timestamp` is by someone else's clock.
    pub recorded_at: Option<Timestamp>,
    pub kind: Kind,
    /// What was decided.
    pub decision: Option<Decision>,
    /// The framework that was observed, such as `adk`.
    pub framework: Option<String>,
    /// The configuration in force.
    pub setup_id: Option<String>,
    /// The invocation that proposed the call. All entries about one call share it, also after a pause.
    pub invocation_id: Option<String>,
    /// The call's position among its invocation's calls, from 1.
    pub step: Option<u32>,
    /// Where other calls came before this one in the model's reply, the `step` of the first of them.
    pub reply_step: Option<u32>,
    pub tool: Option<String>,
    /// One for each pass of a call through the framework.
    pub attempt_id: Option<String>,
    /// The call that a sub-agent works for.
    pub parent_attempt_id: Option<String>,
    /// Shared by a request for approval, its answers and the attempts that follow.
    pub confirmation_id: Option<String>,
    /// The `confirmation_id` of an earlier answer whose standing grant covers this call.
    pub grant_id: Option<String>,
    /// Derived from the source's own ids, so that importing a record which the ledger holds adds nothing.
    pub import_id: Option<String>,
    /// OpenTelemetry's.
    pub trace_id: Option<String>,
    pub span_id: Option<String>,
    pub evidence: Option<Evidence>,
    pub stage: Option<Stage>,
    pub policy: Option<Policy>,
    /// The guards that the call was seen to go through, in order. A framework may hide others.
    pub checks: Option<Vec<Check>>,
    pub status: Option<Status>,
    /// The guard that swapped the tool's result or error for something else.
    pub replaced_by: Option<String>,
    /// On an answer, and on an attempt that needed approval: `confirmation.resolution`, or `unknown` if it has none.
    /// It lies in the head, so that erasing a person does not change what was decided.
    pub resolution: Option<Resolution>,
    pub boundary: Option<Boundary>,
    pub gap: Option<Gap>,
    pub erasure: Option<Erasure>,
    pub prune: Option<Prune>,
    pub hold: Option<Hold>,
    pub release: Option<Release>,
    /// On a stream's first entry, the key that signs the stream. Stating it earns no trust.
    pub public_key: Option<StatedKey>,
    /// On every 256th entry, the roots of the perfect subtrees of 256 or more leaves that end just before it, smallest
    /// first.
    pub subtrees: Option<Vec<Hash>>,
    /// The hash of the content's exact bytes. It ends the head.
    pub content_hash: Option<Hash>,

    /// Random, so that erased content cannot be guessed from its hash. It starts the content.
    pub salt: Option<String>,
    /// The root session, also inside a nested runner.
    pub session_id: Option<String>,
    /// The caller, as the application asserts it.
    pub user_id: Option<String>,
    pub app: Option<String>,
    pub agent: Option<String>,
    /// The framework's id for the call. It may repeat.
    pub call_id: Option<String>,
    pub authority: Option<Authority>,
    pub confirmation: Option<Confirmation>,
    /// What the tool got. On a request for approval, what the approver was shown.
    pub args: Option<Value>,
    /// What the model sent, when that differs.
    pub proposed_args: Option<Value>,
    /// The digest of the arguments as handed to the tool, before it coerced them: after masking, before cutting.
    pub args_digest: Option<Hash>,
    /// A keyed digest of the same arguments before masking. It is there also where they are withheld.
    pub args_hmac: Option<KeyedDigest>,
    pub origins: Vec<Origin>,
    /// What a guard answered or raised, or what a client supplied as a result. It is untrusted.
    pub answer: Option<Value>,
    pub result: Option<ResultDigest>,
    /// What the tool raised.
    pub error: Option<String>,
    pub setup: Option<Setup>,
    pub attestation: Option<Attestation>,
    pub link: Option<Link>,
    /// On a gap, every session whose entries it counts. It is absent if they are not all known.
    pub affected: Vec<AffectedSession>,
    /// Why somebody erased, pruned, placed a hold or released it, in their own words.
    pub reason: Option<String>,
    /// Fields that only one framework has.
    pub native: Option<Value>,
    /// The paths of values that were masked or withheld, such as `args.password`.
    pub masked: Vec<String>,
    /// The original size in bytes of each field that was cut to fit the line.
    pub cut: BTreeMap<String, u64>,
    pub model_rationale: Option<Rationale>,
}

/// Why an entry would be a contradiction in itself. Contradictions between entries are for readers to find.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidEntry {
    #[error("an entry of kind `{kind}` needs `{field}`")]
    Lacks { kind: &'static str, field: &'static str },
    #[error("an entry of kind `{kind}` cannot have `{field}`")]
    Surplus { kind: &'static str, field: &'static str },
    #[error("a `{0}` cannot have the policy outcome `{1}`")]
    Contradicts(Decision, PolicyOutcome),
    #[error("`step` counts from 1")]
    StepZero,
}

impl Entry {
    /// A decision that concerns no tool.
    pub fn decided(decision: Decision) -> Self {
        Self { decision: Some(decision), ..Self::default() }
    }

    /// A decision about a call.
    pub fn about_call(decision: Decision, tool: impl Into<String>, args: Value) -> Self {
        Self { tool: Some(tool.into()), args: Some(args), ..Self::decided(decision) }
    }

    /// Where the decision came from. An entry without a policy has `Source::None`.
    pub fn policy_source(&self) -> Source {
        self.policy.as_ref().map_or(Source::None, |policy| policy.source)
    }

    /// The outcome that closes this call.
    pub fn outcome(&self, status: Status) -> Self {
        Self {
            kind: Kind::Outcome,
            status: Some(status),
            framework: self.framework.clone(),
            invocation_id: self.invocation_id.clone(),
            step: self.step,
            tool: self.tool.clone(),
            attempt_id: self.attempt_id.clone(),
            trace_id: self.trace_id.clone(),
            span_id: self.span_id.clone(),
            session_id: self.session_id.clone(),
            user_id: self.user_id.clone(),
            app: self.app.clone(),
            ..Self::default()
        }
    }

    /// Whether a field of this name holds objects whose keys a model, a tool or a user chose.
    pub fn has_free_keys(field: &str) -> bool {
        matches!(field, "args" | "proposed_args" | "answer" | "native" | "response_payload" | "terms")
    }

    /// Whether this entry was read from a line whose content is blank.
    pub fn is_erased(&self) -> bool {
        self.content_hash.is_some() && self.salt.is_none()
    }

    /// Checks that the entry has what its kind needs, and nothing that belongs to another kind.
    pub fn validate(&self) -> Result<(), InvalidEntry> {
        let kind = self.kind.as_str();
        for (owner, field, present) in [
            (Kind::Decision, "decision", self.decision.is_some()),
            (Kind::Outcome, "status", self.status.is_some()),
            (Kind::Attestation, "attestation", self.attestation.is_some()),
            (Kind::Setup, "setup", self.setup.is_some()),
            (Kind::OutOfView, "boundary", self.boundary.is_some()),
            (Kind::Link, "link", self.link.is_some()),
            (Kind::Gap, "gap", self.gap.is_some()),
            (Kind::Erasure, "erasure", self.erasure.is_some()),
            (Kind::Prune, "prune", self.prune.is_some()),
            (Kind::Hold, "hold", self.hold.is_some()),
            (Kind::Release, "release", self.release.is_some()),
        ] {
            match (owner == self.kind, present) {
                (true, false) => return Err(InvalidEntry::Lacks { kind, field }),
                (false, true) => return Err(InvalidEntry::Surplus { kind, field }),
                _ => {}
            }
        }
        if self.kind != Kind::Gap && !self.affected.is_empty() {
            return Err(InvalidEntry::Surplus { kind, field: "affected" });
        }
        if self.step == Some(0) {
            return Err(InvalidEntry::StepZero);
        }
        if matches!(self.kind, Kind::Outcome | Kind::Proposal | Kind::Attestation) && self.attempt_id.is_none() {
            return Err(InvalidEntry::Lacks { kind, field: "attempt_id" });
        }
        if self.kind == Kind::Proposal && self.tool.is_none() {
            return Err(InvalidEntry::Lacks { kind, field: "tool" });
        }
        match (self.decision, self.policy.as_ref().and_then(|policy| policy.outcome)) {
            (Some(decision @ (Decision::ToolCall | Decision::ToolRefused | Decision::ToolSubstituted)), _)
                if self.tool.is_none() =>
            {
                Err(InvalidEntry::Lacks { kind: decision.as_str(), field: "tool" })
            }
            (Some(decision), Some(outcome)) if decision.permitted_outcome().is_some_and(|only| only != outcome) => {
                Err(InvalidEntry::Contradicts(decision, outcome))
            }
            _ => Ok(()),
        }
    }
}

impl Decision {
    /// The policy outcome that this decision implies. An answer's depends on what it says.
    pub fn policy_outcome(self) -> Option<PolicyOutcome> {
        match self {
            Self::ToolCall => Some(PolicyOutcome::Allow),
            Self::ToolRefused | Self::ContentRefused => Some(PolicyOutcome::Deny),
            Self::ConfirmationRequired => Some(PolicyOutcome::Escalate),
            Self::ToolSubstituted | Self::ConfirmationResolved | Self::NotUnderstood => None,
        }
    }

    /// The only policy outcome that this decision can have, if it has one at all.
    pub(crate) fn permitted_outcome(self) -> Option<PolicyOutcome> {
        if self == Self::ToolSubstituted { Some(PolicyOutcome::Allow) } else { self.policy_outcome() }
    }
}
