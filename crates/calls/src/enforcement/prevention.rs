//! Why a call was stopped, and the entry that says so.

use std::fmt;

use decision_ledger_format::{Basis, Decision, Entry, Policy, Source};

use crate::{approval::Violation, findings::FindingKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prevention {
    /// `check` would have found this, had the call run.
    Violation(Violation),
    /// The claims have no request for it.
    RequestNotSeen,
    /// Its arguments cannot be compared with those that were approved.
    NotChecked,
    Expired,
    /// The claims could not be read or written.
    ClaimFailed,
}

impl Prevention {
    const ALL: [Self; 8] = [
        Self::Violation(Violation::Changed),
        Self::Violation(Violation::UsedAgain),
        Self::Violation(Violation::AfterRejection),
        Self::Violation(Violation::WithoutApproval),
        Self::RequestNotSeen,
        Self::NotChecked,
        Self::Expired,
        Self::ClaimFailed,
    ];

    /// The `policy.rule` of the refusal. Alerts may rely on it: it never changes.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Violation(violation) => FindingKind::from(violation).name(),
            Self::RequestNotSeen => FindingKind::RequestNotSeen.name(),
            Self::NotChecked => FindingKind::NotChecked.name(),
            Self::Expired => "approval_expired",
            Self::ClaimFailed => "claim_failed",
        }
    }

    /// The one that this refusal records. `None` for a rule of a later release.
    pub fn of(refusal: &Entry) -> Option<Self> {
        let policy = refusal.policy.as_ref().filter(|policy| policy.source == Source::Ledger)?;
        Self::ALL.into_iter().find(|prevention| policy.rule.as_deref() == Some(prevention.rule()))
    }

    /// Whether a model was told this of a call that was prevented.
    pub fn is_told_as(text: &str) -> bool {
        Self::ALL.iter().any(|prevention| prevention.to_string() == text)
    }

    /// A clause that follows "because". A model is told it, so it names no place and no value.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Violation(Violation::Changed) => "its tool or its arguments are not those that were approved",
            Self::Violation(Violation::UsedAgain) => "its approval was already spent",
            Self::Violation(Violation::AfterRejection) => "its request for approval was rejected",
            Self::Violation(Violation::WithoutApproval) => "it needs approval, and no answer gives that",
            Self::RequestNotSeen => "there is no record of what its approver was shown",
            Self::NotChecked => "its arguments cannot be compared with those that were approved",
            Self::Expired => "its request for approval has expired",
            Self::ClaimFailed => "its approval could not be claimed",
        }
    }

    /// The entry that takes the place of this `tool_call`.
    pub fn refusal(self, mut call: Entry) -> Entry {
        let rule = Some(self.rule().into());
        let confirmation = call.confirmation.get_or_insert_default();
        confirmation.required = true;
        confirmation.enforced = true;
        Entry {
            decision: Some(Decision::ToolRefused),
            policy: Some(Policy { source: Source::Ledger, rule, basis: Some(Basis::Observed), ..Policy::default() }),
            evidence: None,
            answer: Some(self.to_string().into()),
            ..call
        }
    }
}

/// What the model is told in the place of a result.
impl fmt::Display for Prevention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self != Self::Violation(Violation::UsedAgain) {
            return write!(f, "This call was not run, because {}.", self.reason());
        }
        // It may be the only result that the model ever sees of the call, and must not invite a second payment.
        f.write_str(
            "This call was not run again, because its approval was already spent by an earlier run, which may have \
             taken effect. Find out whether it did before you repeat the call.",
        )
    }
}
