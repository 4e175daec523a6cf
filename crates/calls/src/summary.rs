//! The little that is needed of an entry to join it to its call and to judge it.

use std::num::{NonZeroU16, NonZeroU32};

use decision_ledger_format::{
    Basis, Channel, Decision, Entry, Evidence, Kind, PolicyOutcome, RawJson, Resolution, Source, Status, Verdict,
    line::LineView,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    keys::{AppName, AttemptId, ConfirmationId, Digest, GroupId, InvocationId, SessionId, StepId, ToolName, UserId},
    reading::reads_as_refusal,
    session::{Naming, Owner, Session},
};

/// Where a line lies. Places sort in the order of the ledger, which is stream by stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub segment: u32,
    pub offset: u64,
    pub length: u32,
}

/// A stream's position among those of its ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StreamIndex(pub u32);

/// What a reader knows of a line beside its bytes.
#[derive(Clone, Copy)]
pub struct Location {
    pub place: Place,
    pub stream: StreamIndex,
    /// Whether it lies within its stream's checkpoint.
    pub is_signed: bool,
}

/// Millions pass from one core to another, so it is kept within two cache lines.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EntrySummary {
    pub place: Place,
    pub stream: StreamIndex,
    /// Microseconds since 1970, by its writer's clock.
    pub time: i64,
    pub kind: Kind,
    pub decision: Option<Decision>,
    /// Whether it lies within its stream's checkpoint. Nothing here verifies that checkpoint.
    pub is_signed: bool,
    pub is_erased: bool,
    /// False if a word that the rules go by is one that this release does not know.
    pub is_understood: bool,
    pub session_id: Option<SessionId>,
    pub owner: Owner,
    pub invocation: Option<InvocationId>,
    /// Whether a client may have chosen the invocation's id, which is then unique only in its session.
    pub has_chosen_invocation: bool,
    pub step: Option<NonZeroU32>,
    pub tool: Option<ToolName>,
    /// A short hash of the framework's id for the call. It only tells apart two calls that were given one step.
    pub call_id: Option<NonZeroU16>,
    pub attempt: Option<AttemptId>,
    /// Whether a client may have chosen the attempt's id, which may then be used again in another step.
    pub has_chosen_attempt: bool,
    pub confirmation: Option<ConfirmationId>,
    /// Whether a client may have chosen the id that ties it to an approval. Such an id is unique only in its session.
    pub has_chosen_link: bool,
    pub source: Source,
    pub status: Option<Status>,
    /// The `step` of the first call in the model's reply.
    pub reply_step: Option<NonZeroU32>,
    /// Whether it is a refusal whose answer may only have stood in for a tool's result or a model's reply.
    pub only_stood_in: bool,
    /// Whether the recorder was only told of it, so that another writer may have recorded a proposal of it.
    pub is_reported: bool,
    pub needs_approval: bool,
    /// On an answer, what was submitted. On an attempt, what the framework applied.
    pub resolution: Option<Resolution>,
    /// Whether erasure left only that the answer allowed the call, and not whether it edited the arguments.
    pub may_have_edited: bool,
    pub approver: Option<UserId>,
    /// Whether it is an answer that another agent sent.
    pub is_from_peer: bool,
    /// Where the entry needs approval, a digest of its arguments. Two that are equal prove that the arguments were the
    /// same, and two that differ prove nothing.
    pub arguments: Option<Digest>,
}

const _: () = assert!(size_of::<EntrySummary>() <= 128);

impl EntrySummary {
    /// `None` if the line lacks what its kind needs.
    #[inline(always)]
    pub fn of(view: &LineView<'_>, location: Location) -> Option<Self> {
        let kind = view.kind().word()?;
        let decision = view.decision().word();
        if kind == Kind::Decision && decision.is_none() {
            return None;
        }
        let session_id = SessionId::of(view.session_id());
        let scope = |id: RawJson<'_>| if view.is_in_content(id) { session_id.map_or(0, SessionId::hash) } else { 0 };
        let link = view.confirmation_id().or(view.invocation_id());
        let status = view.status().word();
        let has_policy = kind == Kind::Decision && !view.has_usual_policy();
        let source = if has_policy { view.policy().get("source").word().unwrap_or_default() } else { Source::None };
        let needs_approval = decision.is_some_and(|decision| needs_approval(decision, view));
        let approval = if needs_approval { Approval::of(decision, view) } else { Approval::default() };
        let is_understood = kind != Kind::NotUnderstood
            && decision != Some(Decision::NotUnderstood)
            && status != Some(Status::NotUnderstood)
            && source != Source::NotUnderstood
            && approval.resolution != Some(Resolution::NotUnderstood);
        Some(Self {
            place: location.place,
            stream: location.stream,
            time: view.time(),
            kind,
            decision,
            is_signed: location.is_signed,
            is_erased: view.is_erased(),
            is_understood,
            session_id,
            owner: Owner { user: UserId::of(view.user_id()), app: AppName::of(view.app()) },
            invocation: InvocationId::within(scope(view.invocation_id()), view.invocation_id()),
            has_chosen_invocation: view.is_in_content(view.invocation_id()),
            step: small_number(view.step()),
            tool: ToolName::of(view.tool()),
            call_id: GroupId::of(view.call_id()).map(|id| NonZeroU16::MIN | (id.hash() >> 48) as u16),
            attempt: AttemptId::within(scope(view.attempt_id()), view.attempt_id()),
            has_chosen_attempt: view.is_in_content(view.attempt_id()),
            confirmation: ConfirmationId::within(scope(view.confirmation_id()), view.confirmation_id()),
            has_chosen_link: !link.is_some() || view.is_in_content(link),
            source,
            status,
            reply_step: small_number(view.reply_step()),
            only_stood_in: matches!(decision, Some(Decision::ToolRefused | Decision::ContentRefused))
                && only_stood_in(source, view),
            is_reported: view.evidence().word() == Some(Evidence::Reported),
            needs_approval,
            resolution: approval.resolution,
            may_have_edited: approval.may_have_edited,
            approver: approval.approver,
            is_from_peer: approval.is_from_peer,
            arguments: approval.arguments,
        })
    }

    pub fn is(&self, decision: Decision) -> bool {
        self.decision == Some(decision)
    }

    pub fn is_request(&self) -> bool {
        self.is(Decision::ConfirmationRequired)
    }

    pub fn is_answer(&self) -> bool {
        self.is(Decision::ConfirmationResolved)
    }

    /// Whether it is one pass of a call through the framework, which ran, was refused or was answered in its place.
    pub fn is_attempt(&self) -> bool {
        matches!(self.decision, Some(Decision::ToolCall | Decision::ToolRefused | Decision::ToolSubstituted))
    }

    /// A guard that answered in the model's place, in words that do not read as a refusal, is not counted as refusing.
    pub fn is_refusal(&self) -> bool {
        self.is(Decision::ToolRefused) || (self.is(Decision::ContentRefused) && !self.only_stood_in)
    }

    /// Whether it is a call that the ledger itself stopped.
    pub fn is_prevented(&self) -> bool {
        self.is(Decision::ToolRefused) && self.source == Source::Ledger
    }

    /// Whether its resolution lets a tool run.
    pub fn allows(&self) -> bool {
        self.resolution.is_some_and(Resolution::allows)
    }

    pub fn denies(&self) -> bool {
        self.resolution.is_some_and(Resolution::denies)
    }

    pub fn step_id(&self) -> Option<StepId> {
        Some(StepId::of_pair(self.invocation?.hash(), self.step?.get().into()))
    }

    /// The step within which its attempt's id is unique, or `None` if it is unique everywhere. Bedrock announces an
    /// attempt in one invocation, and asks about it in another.
    #[inline]
    pub fn step_of_attempt(&self) -> Option<StepId> {
        self.has_chosen_attempt.then(|| self.step_id())?
    }

    /// Whether erasure took every id that tied it to an approval.
    pub fn is_unlinked(&self) -> bool {
        self.is_erased && self.confirmation.is_none() && self.step_id().is_none()
    }

    /// The session as this entry names it. Where a framework has no sessions, an invocation stands for one.
    pub fn session(&self) -> Option<Session> {
        let stand_in = || self.invocation.filter(|_| !self.is_erased).map(SessionId::from);
        Some(Session { id: self.session_id.or_else(stand_in)?, owner: self.owner })
    }

    /// Whether its owner says whose session it is. The entries that only follow another may leave that out.
    pub fn names_its_session(&self) -> bool {
        let stands_alone = matches!(self.kind, Kind::Decision | Kind::Proposal | Kind::OutOfView | Kind::Link);
        stands_alone && !self.is_answer() && !self.is_erased
    }

    /// `None` if it says nothing of whose session it is.
    pub fn naming(&self) -> Option<Naming> {
        if self.names_its_session() {
            return self.session().and(Some(Naming::Whole));
        }
        self.session_id.and(Some(if self.may_name_its_giver() { Naming::MayBeGiver } else { Naming::InPart }))
    }

    /// Whether it is an answer whose user may be whoever gave it, and not whose call it is.
    pub fn may_name_its_giver(&self) -> bool {
        self.is_answer() && self.approver.is_some() && self.approver == self.owner.user
    }

    /// Never negative, whatever two clocks say.
    pub fn seconds_after(&self, earlier: &Self) -> f64 {
        (self.time - earlier.time).max(0) as f64 / 1e6
    }
}

#[inline(always)]
fn needs_approval(decision: Decision, view: &LineView<'_>) -> bool {
    matches!(decision, Decision::ConfirmationRequired | Decision::ConfirmationResolved)
        || view.confirmation_id().is_some()
        || view.resolution().is_some()
        || (!view.has_usual_confirmation() && view.confirmation().get("required").is_true())
}

/// The part of a summary that is read only where approval is needed.
#[derive(Default)]
struct Approval {
    resolution: Option<Resolution>,
    may_have_edited: bool,
    approver: Option<UserId>,
    is_from_peer: bool,
    arguments: Option<Digest>,
}

impl Approval {
    fn of(decision: Option<Decision>, view: &LineView<'_>) -> Self {
        let [resolution, approver, channel] = view.confirmation().get_each(["resolution", "approver", "channel"]);
        let stated = resolution.or(view.resolution()).word();
        let is_unstated_answer = stated.is_none() && decision == Some(Decision::ConfirmationResolved);
        let implied = is_unstated_answer.then(|| implied_resolution(view.policy().get("outcome").word()));
        let digest = if view.masked().is_some() { view.args_hmac().get("digest") } else { view.args_digest() };
        Self {
            resolution: stated.or(implied),
            may_have_edited: view.is_erased() && implied == Some(Resolution::Approved),
            approver: UserId::of(approver),
            is_from_peer: channel.word() == Some(Channel::A2a),
            arguments: Digest::of(digest),
        }
    }
}

/// What an answer said. Once the content of an answer of format 1 is erased, only its policy's outcome is left.
pub fn resolution_of(answer: &Entry) -> Resolution {
    let stated = answer.confirmation.as_ref().and_then(|confirmation| confirmation.resolution);
    let outcome = answer.policy.as_ref().and_then(|policy| policy.outcome);
    stated.or(answer.resolution).unwrap_or_else(|| implied_resolution(outcome))
}

fn implied_resolution(outcome: Option<PolicyOutcome>) -> Resolution {
    match outcome {
        Some(PolicyOutcome::Allow) => Resolution::Approved,
        Some(PolicyOutcome::Deny) => Resolution::Rejected,
        _ => Resolution::Unknown,
    }
}

#[inline]
fn small_number(value: RawJson<'_>) -> Option<NonZeroU32> {
    NonZeroU32::new(value.number()?.try_into().ok()?)
}

/// A guard that declares nothing may be a cache or a mock, so its answer has to read as a refusal or an error.
fn only_stood_in(source: Source, view: &LineView<'_>) -> bool {
    if !matches!(source, Source::Plugin | Source::Callback | Source::Unknown) {
        return false;
    }
    let [rule, basis] = view.policy().get_each(["rule", "basis"]);
    let is_stated = rule.is_some() || basis.word() != Some(Basis::Inferred);
    let answer = serde_json::from_slice::<Value>(view.answer().json()).ok().filter(|answer| !answer.is_null());
    let was_raised = || view.checks().items().any(|check| check.get("verdict").word() == Some(Verdict::Raised));
    !is_stated && answer.is_some_and(|answer| !reads_as_refusal(&answer)) && !was_raised()
}
