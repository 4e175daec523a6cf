//! The parts of a decision and of its outcome.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Hash, Untrusted};

/// Stands for a word that a later release added. No writer uses it.
pub const NOT_UNDERSTOOD: &str = "not_understood";

/// One of a set of words, to which a later release may add.
pub trait Word: Sized {
    /// A word that this release does not know gives the variant `NotUnderstood`.
    fn from_bytes(word: &[u8]) -> Self;
}

/// Defines an enum that is stored as a word.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ::core::hash::Hash, Serialize, Deserialize, JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
            /// Something that this release does not know. The line still has the word itself.
            #[serde(other, rename = "not_understood")]
            #[schemars(skip)]
            NotUnderstood,
        }

        impl $name {
            /// The words that this release knows.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                    Self::NotUnderstood => $crate::NOT_UNDERSTOOD,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl $crate::Word for $name {
            #[inline]
            fn from_bytes(word: &[u8]) -> Self {
                $(if word == $word.as_bytes() { return Self::$variant; })+
                Self::NotUnderstood
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match $crate::Word::from_bytes(word.as_bytes()) {
                    Self::NotUnderstood => Err(format!("{word:?} is not one of: {}", [$($word),+].join(", "))),
                    known => Ok(known),
                }
            }
        }
    };
}
pub(crate) use words;

words! {
    /// What was decided.
    Decision {
        /// The tool is about to run, or with `reported` evidence has run. Written once for each execution.
        ToolCall = "tool_call",
        /// A proposed call was stopped and did not run.
        ToolRefused = "tool_refused",
        /// A call is parked for approval.
        ConfirmationRequired = "confirmation_required",
        /// An answer arrived, as it was submitted, whether or not the framework then honoured it.
        ConfirmationResolved = "confirmation_resolved",
        /// Something answered in the tool's place, and nothing shows that it meant to refuse.
        ToolSubstituted = "tool_substituted",
        /// A guard or a safety filter stopped or withheld something other than a tool call.
        ContentRefused = "content_refused",
    }
}

words! {
    /// How a fact is known.
    Basis {
        /// The recorder saw it.
        Observed = "observed",
        /// The application stated it.
        Declared = "declared",
        /// It is the likeliest reading of what was seen.
        Inferred = "inferred",
    }
}

words! {
    /// How close the recorder came to the act.
    Evidence {
        /// The function's body was entered.
        Entered = "entered",
        /// The call was handed to the tool.
        Dispatched = "dispatched",
        /// The recorder was told of it, afterwards or by a third party.
        Reported = "reported",
    }
}

words! {
    /// Where content was refused.
    Stage {
        Input = "input",
        Agent = "agent",
        ModelInput = "model_input",
        ModelOutput = "model_output",
        ToolOutput = "tool_output",
    }
}

words! {
    /// How an execution ended.
    Status {
        /// The tool gave a result, which may describe a failure.
        Returned = "returned",
        Raised = "raised",
        /// The tool had started, and may have acted.
        Cancelled = "cancelled",
        /// The tool goes on in the background, or asked for approval or credentials.
        Pending = "pending",
        /// The call was written, and then the tool did not start.
        NotStarted = "not_started",
    }
}

words! {
    /// What kind of thing decided.
    #[derive(Default)]
    Source {
        /// A plugin or middleware.
        Plugin = "plugin",
        /// A callback, a hook, or a node of a graph.
        Callback = "callback",
        /// The tool itself.
        ToolContext = "tool_context",
        /// A requirement of approval, or the answer to one.
        Confirmation = "confirmation",
        /// A tool that the application named as its way to ask a person. No tool waits to run on the answer.
        ApprovalTool = "approval_tool",
        /// A standing grant, which `grant_id` cites. Nobody was asked about this call.
        Grant = "grant",
        /// The framework itself, or its own rules and modes.
        Framework = "framework",
        /// The recorder, which enforces approvals. `rule` says what it prevented.
        Ledger = "ledger",
        /// A service that screens content.
        Guardrail = "guardrail",
        /// The model's provider, as with a safety filter.
        Model = "model",
        /// Nothing decided. For a call, nobody objected, which is not the same as a rule allowing it.
        #[default]
        None = "none",
        /// The recorder could not see whether anything decided.
        Unknown = "unknown",
    }
}

words! {
    /// What a policy said.
    PolicyOutcome {
        Allow = "allow",
        Deny = "deny",
        Escalate = "escalate",
    }
}

/// Who decided, and on which rule. It lies in the head and outlives erasure, so it must name no person.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    pub source: Source,
    /// Null unless the guard declares it or the guard is one whose rules are known.
    pub rule: Option<String>,
    /// Null for an answer that neither approves nor rejects, and for a substitute that no rule allowed.
    pub outcome: Option<PolicyOutcome>,
    /// The guard's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// `file:line` of the guard's `return` or `raise`, or of its definition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The version of the rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
}

words! {
    /// What one guard did with a call.
    Verdict {
        Passed = "passed",
        /// It edited the arguments, or the answer to a request for approval.
        Changed = "changed",
        /// It answered in the tool's place.
        Stopped = "stopped",
        /// It asked for approval.
        Escalated = "escalated",
        Raised = "raised",
    }
}

/// One guard that a call went through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub by: String,
    pub verdict: Verdict,
}

words! {
    /// Who supplied the credential that a tool used.
    #[derive(Default)]
    AuthorityMode {
        /// The agent's own, the same for every user.
        AgentAuth = "agent-auth",
        /// The end user's.
        UserAuth = "user-auth",
        #[default]
        Unknown = "unknown",
    }
}

/// Under whose authority a tool runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Authority {
    pub mode: AuthorityMode,
    /// An account, a client id, the user as the application asserts it, or a credential's keyed fingerprint.
    pub principal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// The kind of credential, such as `api_key` or `oauth2_authorization_code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The OAuth client through which a user's authority is exercised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// The account that a service account acts as, by delegation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

words! {
    /// What an answer to a request for approval said.
    Resolution {
        Approved = "approved",
        Rejected = "rejected",
        /// Approved with other arguments, which are the answer's `args`.
        Edited = "edited",
        /// The answer stands in for the tool's result, or supplies input.
        Responded = "responded",
        Cancelled = "cancelled",
        Unknown = "unknown",
    }
}

words! {
    /// What answered a request for approval.
    ApproverKind {
        Human = "human",
        Automated = "automated",
    }
}

words! {
    /// The way by which an answer came.
    Channel {
        /// The application handed it to the framework, in the framework's usual way.
        Client = "client",
        /// The application put it in the session's history, where the recorder found it.
        Session = "session",
        /// It is the result of a tool that asks a person.
        Tool = "tool",
        /// Another agent sent it over A2A. Nothing shows that a person gave it.
        A2a = "a2a",
    }
}

words! {
    /// How long a standing grant lasts.
    GrantScope {
        Run = "run",
        Session = "session",
        /// It is saved, and outlives the session.
        Persistent = "persistent",
    }
}

/// What an answer permitted or forbade beyond its own call, as it was submitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    /// That of the term that lasts longest.
    pub scope: GrantScope,
    /// The rules, directories or modes, in the framework's own form.
    pub terms: Value,
}

/// Whether a call needed approval, and the answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Confirmation {
    pub required: bool,
    /// What came with the answer. A name in it is the client's claim.
    pub response_payload: Option<Value>,
    /// On an answer, as it was submitted. On an attempt, as the framework applied it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    /// Who answered. Null unless the application names them.
    pub approver: Option<String>,
    /// Absent unless the application states it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver_kind: Option<ApproverKind>,
    /// On an answer, the way by which it came, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<Channel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// What the approver was asked. It may quote the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The recorder was enforcing this approval. A `tool_call` that has it claimed the approval before it started.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub enforced: bool,
}

impl Resolution {
    /// Whether it lets a tool run.
    pub fn allows(self) -> bool {
        matches!(self, Self::Approved | Self::Edited)
    }

    pub fn denies(self) -> bool {
        matches!(self, Self::Rejected | Self::Cancelled)
    }
}

words! {
    /// There is one level: nothing that a model says is trusted.
    #[derive(Default)]
    Trust {
        #[default]
        UntrustedGenerated = "untrusted_generated",
    }
}

/// The model's own thoughts and words from the reply that held the call, shared by that reply's calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rationale {
    /// Null if the model said nothing, or if rationale is not recorded.
    pub text: Option<Untrusted>,
    pub trust: Trust,
}

impl Rationale {
    pub fn said(text: impl Into<String>) -> Self {
        Self { text: Some(Untrusted::new(text)), trust: Trust::UntrustedGenerated }
    }
}

/// An argument whose value first appeared in a tool's result, and in no message of the user. A lead, not an alarm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    /// The path to the value, such as `to` or `recipients[0]`.
    pub argument: String,
    /// The call whose result held it.
    pub tool: Option<String>,
    pub invocation_id: Option<String>,
    pub step: Option<u32>,
    /// The words around the value in that result, masked. Whoever could write to the tool's source chose them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted_excerpt: Option<Untrusted>,
}

words! {
    /// Which end of a call between two services an entry was written at.
    Side {
        Caller = "caller",
        Callee = "callee",
    }
}

/// One end of a call between two services. The two ends have the same `context_id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub side: Side,
    /// A2A's id of the conversation. The caller has it from the callee's reply.
    pub context_id: String,
}

/// One request, as an outside service's log has it. The caller chose the attempt id that it carried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attestation {
    /// Whose log it is, such as `google_cloud_audit`.
    pub issuer: String,
    /// Whom the service authenticated.
    pub principal: Option<String>,
    pub service: Option<String>,
    pub method: Option<String>,
    pub resource: Option<String>,
    /// Whether the service permitted the request. Null if its log does not say.
    pub granted: Option<bool>,
}

/// What is kept of a tool's result: the digest and size of its canonical form, after masking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResultDigest {
    pub digest: Hash,
    pub size: u64,
    /// Whether the result reads as an error. It is left out if it does not, which is no proof of success.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

/// A keyed digest of arguments as they were before masking. Two with the same `key_id` can be compared by anyone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyedDigest {
    pub key_id: String,
    pub digest: Hash,
}
