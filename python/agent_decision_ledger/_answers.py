"""What reading a ledger gives. Every string that came from a model, a tool or a user is as they wrote it."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

Entry = dict[str, Any]
State = Literal[
    "ran",
    "raised",
    "cancelled",
    "pending",
    "not_started",
    "running",
    "outcome_unknown",
    "refused",
    "substituted",
    "awaiting_approval",
    "answered",
    "other",
]


class Finding(NamedTuple):
    """A contradiction between entries or, if `fails` is false, a notice. `finding` is its stable name."""

    finding: str
    fails: bool
    timestamp: datetime
    message: str
    session_id: str | None
    tool: str | None
    id: str | None
    entries: list[Entry]
    user_id: str | None
    app: str | None
    cause: str | None
    """For `not_checked`, why, such as `erased` or `pruned`. For `prevented`, the rule."""


class Change(NamedTuple):
    """One argument that differs, such as `amount` or `to[0]`."""

    path: str
    before: Any
    after: Any


class FirstSeen(NamedTuple):
    """An argument that first appeared in the result of the step with this number. A lead, never an alarm."""

    argument: str
    tool: str | None
    number: int | None


class Event(NamedTuple):
    """One entry of a step. `label` and `detail` are for people, and may change."""

    timestamp: datetime
    label: str
    detail: str
    unsigned: bool
    entry: Entry
    altered: bool
    """Whether it is not as it was signed."""


class Step(NamedTuple):
    """One call from its proposal to its outcome, or one decision that concerns no call."""

    number: int
    depth: int
    id: str | None
    tool: str | None
    agent: str | None
    state: State
    proposed_args: Any
    approved_args: Any
    executed_args: Any
    changes: list[Change]
    changed_by: list[str]
    first_seen: list[FirstSeen]
    approver: str | None
    wait_seconds: float | None
    findings: list[Finding]
    events: list[Event]
    untrusted_rationale: str | None
    verdict: Literal["approved", "violated", "unchecked"] | None
    """The gravest verdict on any of its runs. `None` if no run needed approval."""
    erased: bool
    session_id: str | None
    user_id: str | None
    app: str | None
    untrusted_excerpts: dict[str, str]
    """For each argument in `first_seen` that has one, the words around its value in that result."""
    is_rationale_from_session: bool
    """Whether the rationale was read from a saved session, where a guard or the application may have put it."""
    is_remote: bool
    """Whether another service took the step, for the session that the timeline is of."""


class Integrity(NamedTuple):
    """How far a timeline's entries were verified. `detail` says what was checked, and what was not."""

    state: Literal["verified", "authentic", "partly_signed", "signer_not_trusted", "not_verified", "failed"]
    detail: str
    partial: str | None
    """Where the answer is from a part of a ledger, what that part covers."""


class Timeline(NamedTuple):
    subject: Literal["session", "invocation", "call", "trace"]
    id: str
    sessions: list[str]
    apps: list[str]
    users: list[str]
    streams: list[str]
    started: datetime
    ended: datetime
    integrity: Integrity
    gaps: list[dict[str, Any]]
    setups: list[Entry]
    steps: list[Step]
    omitted: int
    owners: list[dict[str, str | None]]
    """The `session_id`, `user_id` and `app` of each session that its steps belong to."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for step in self.steps for finding in step.findings]


class Problem(NamedTuple):
    """What verification found in a stream, from entry `seq` on."""

    stream: str
    seq: int | None
    cause: str
    detail: str


class Verification(NamedTuple):
    """It is true only if it passed. Unsigned entries are no fault."""

    passed: bool
    streams: int
    entries: int
    unsigned: int
    erased: int
    pruned: int
    streams_without_outside_checkpoint: int
    problems: list[Problem]
    partial: str | None
    """Where only a part of a ledger is there, what that part covers."""

    def __bool__(self) -> bool:
        return self.passed
