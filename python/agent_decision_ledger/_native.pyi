from collections.abc import Generator, Sequence
from datetime import timedelta
from typing import Any, Literal, final

from ._approver import Approver
from ._ledger import Health, Ledger, Status
from ._observations import Ruling, Site
from ._sink_object import NativeSink

VERSION: str

class LedgerError(OSError):
    """The ledger could not be written or read."""

class CallPrevented(LedgerError):  # noqa: N818
    """No approval allows this call, so it must not run. The refusal is recorded, and the text is for the model."""

class EntryRefused(Exception):  # noqa: N818
    """Raised by a sink function: it will never take some entry of this batch, and it stored none of them."""

@final
class Readable:
    def __new__(cls, location: str) -> Readable: ...

@final
class Receipt:
    """Says where an entry was stored. `stream` and `seq` are `None` if it was lost under `on_failure="continue"`."""

    @property
    def stream(self) -> str | None: ...
    @property
    def seq(self) -> int | None: ...
    @property
    def attempt_id(self) -> str | None: ...
    @property
    def is_call(self) -> bool: ...
    @property
    def must_wait(self) -> bool: ...

@final
class Kept:
    """Keeps credentials masked for as long as it lives."""

@final
class Storing:
    """The entries of one observation. Await it, or call `wait`, before anything acts on them.

    Either raises `LedgerError` if something waits to act on an entry that cannot be stored, and so may the observation.
    """

    def wait(self) -> None: ...
    def __await__(self) -> Generator[Any]: ...
    @property
    def is_urgent(self) -> bool:
        """False if the entries are written already, and nothing waits to act on them."""
    def _unopened(self) -> list[Recorder]: ...
    def _unsettled(self) -> list[tuple[Recorder, Receipt]]: ...
    def _start_enforcing(self, bell: Bell) -> Pending: ...
    def _finish_enforcing(self) -> None: ...
    def _give_up(self, failed: Receipt | None) -> LedgerError: ...

@final
class Run:
    """One run of an agent, in one or more ledgers. It may be shared by threads.

    Args:
        invocation_id: Default: a random one.
        version: The framework's. With `limits`, which say what cannot be seen there, it makes a `setup` entry.
        within: The run that this one is nested in, whose credentials it shares.
    """

    def __new__(
        cls,
        ledgers: Sequence[Ledger],
        framework: str,
        *,
        session_id: object = None,
        invocation_id: object = None,
        user_id: object = None,
        app: object = None,
        version: str | None = None,
        limits: Sequence[str] = (),
        within: Run | None = None,
    ) -> Run: ...
    @property
    def count(self) -> int:
        """It grows with each decision."""
    def opened(self) -> Storing:
        """Creates the files that the first entry otherwise would. In async code, await it before `set_up`."""
    def set_up(self, agent: str | None, setup: dict[str, Any]) -> str | None:
        """Records an agent's configuration unless it is known, and returns the `setup_id` for a `Site`."""
    def heard(self, said: object, *, site: Site | None = None) -> None:
        """What the user or the application said. It is not stored, and keeps its words from being traced to a tool."""
    def last_heard(self) -> str | None:
        """The session's newest invocation that `heard` was told of in this process."""
    def recall_result(self, tool: str, invocation_id: str, result: object) -> None:
        """A result that another process recorded, to which arguments may be traced."""
    def withhold_results(self, tool: str) -> None:
        """A guard changed a result of this tool after its outcome, so no excerpt is taken from those so far."""
    def conceal(self, secrets: list[str]) -> None:
        """Credentials to mask in the session's later entries."""
    def foresee(self, calls: Sequence[tuple[str, object]]) -> Kept:
        """The tools and arguments of one reply, where `replied` is not used. Its words may quote a secret of any."""
    def replied(
        self,
        calls: Sequence[tuple[str, object, object]],
        said: str | None = None,
        *,
        site: Site | None = None,
        calls_before: int | None = None,
        beside: Call | None = None,
    ) -> list[Call]:
        """The model proposed these calls, each a tool, its arguments and its id. It writes nothing.

        `calls_before` is how many the invocation had made, where it began in another run. Calls that were added to
        a reply are given `beside` one of its own.
        """
    def call(self, tool: str | None, args: object = None, call_id: object = None, *, site: Site | None = None) -> Call:
        """A call that has no place among the model's. With no tool, it can only be asked about and answered."""
    def screened(
        self, stage: str, ruling: Ruling, *, preempts: bool = False, site: Site | None = None
    ) -> Storing | None:
        """A guard saw content at this stage. With `preempts`, its answer took the place of what would have run."""
    def handed_over(self, *, site: Site | None = None) -> tuple[str, Storing]:
        """The work goes to an agent in another process. It also returns the id for `linked`."""
    def linked(
        self,
        side: Literal["caller", "callee"],
        context_id: str,
        *,
        hand_over_id: str | None = None,
        site: Site | None = None,
    ) -> Storing:
        """This session is one end of a conversation between two services."""
    def end(self, since: int = 0) -> Storing | None:
        """Begins to sign and deliver. If `count` is above `since`, it returns a wait for a sink with the record."""

@final
class Answer:
    """An answer to a request for approval, as it was submitted. `args` are those that it sets, if it edits them."""

    def __new__(
        cls,
        resolution: Literal["approved", "rejected", "edited", "responded", "cancelled", "unknown"],
        payload: object = None,
        *,
        args: object = None,
    ) -> Answer: ...
    @staticmethod
    def to_interrupt(submitted: object, count: int | None) -> list[Answer]:
        """Reads an answer in LangGraph's form. With a `count`, it is to a batch of so many requests."""
    @property
    def allows(self) -> bool: ...
    @property
    def is_verdict(self) -> bool:
        """Whether it settles that a call may run or may not. Any other answer only gives input."""

@final
class Call:
    """One call, from its proposal to each of its attempts."""

    @property
    def attempt_id(self) -> str | None: ...
    @property
    def is_decided(self) -> bool:
        """Whether an entry says that the current attempt ran or did not."""
    @property
    def follows_a_request(self) -> bool: ...
    @property
    def was_answered_in_its_place(self) -> bool:
        """Whether the answer that it follows rejects it, or stands in for its result."""
    def seen_at(self, site: Site) -> None: ...
    def came_from_model(self, said: str | None, args: object = None) -> None:
        """The model's words, and its arguments if a guard has since changed them."""
    def added_by(self, guard: str) -> None:
        """A guard put the call in the reply, so neither its arguments nor any words are the model's."""
    def changed_by(self, guard: str | None, args: object = None, *, tool: str | None = None) -> None:
        """A guard edited the call in the reply."""
    def answer_changed_by(self, guard: str) -> None: ...
    def resumes(self) -> None:
        """It was proposed in an earlier run, so enforcement looks for a request even if none is cited."""
    def may_be_invented(self) -> None:
        """Nothing shows that the tool exists, so its name stays erasable."""
    def uses(self, credential: dict[str, Any] | None, secrets: list[str] | None = None) -> None:
        """The tool's credential, and the values to mask."""
    def guard_ruled(
        self, ruling: Ruling, *, edited: object = None, asks: bool = False, is_late: bool = False
    ) -> Storing | None:
        """The call went through a guard, which may have left `edited` arguments or asked for approval.

        After a decision this begins a retry, unless it `is_late`, as for a guard that has run the tool itself.
        """
    def allowed_by(self, ruling: Ruling) -> None:
        """What guards declared as they let it through, where each cannot be seen on its own."""
    def asked_by(self, ruling: Ruling) -> None:
        """Who asks for approval, where the request itself is seen later."""
    def asked(
        self,
        confirmation_id: str,
        *,
        by: Ruling | None = None,
        shown: object = None,
        hint: str | None = None,
        native: object = None,
    ) -> Storing:
        """Approval is asked. `shown` are the arguments that the approver sees, if they may not be the call's."""
    def answered(
        self,
        confirmation_id: str,
        answer: Answer,
        *,
        approver: Approver | str | None = None,
        is_certain: bool = True,
        binds: bool = True,
    ) -> Storing:
        """An answer arrived. `is_certain` is false where its meaning rests on a convention.

        Unless `binds` is false, as for mere input, the call's next attempt follows it.
        """
    def follows(self, confirmation_id: str, answer: Answer | None = None, *, is_certain: bool = True) -> None:
        """Ties the call to a request and to an answer that was recorded already. It writes nothing."""
    def is_handed(self, is_confirmed: bool, payload: object = None) -> None:
        """The framework is seen to hand this answer to the attempt."""
    def dispatched(self) -> str | None:
        """The framework hands the call to its tool, which may yet not start. It returns the attempt's id."""
    def started(
        self,
        args: object,
        evidence: Literal["entered", "dispatched", "reported"] = "dispatched",
        *,
        tool: str | None = None,
        handed: object = None,
        attempt_id: str | None = None,
    ) -> Execution:
        """The tool is about to get these arguments. `handed` are those before it coerced them. A retry starts again.

        Waiting for the result raises `CallPrevented` if enforcement stops the call.
        """
    def stopped_by_last_guard(self) -> Storing | None:
        """The tool was not reached. It is `None` unless the last guard had answered."""
    def stopped_by(self, ruling: Ruling) -> Storing:
        """A guard answered in the tool's place, or raised."""
    def dropped_by(self, ruling: Ruling) -> Storing:
        """A guard took the call out of the model's reply."""
    def stopped_by_answer(self, told: object = None) -> Storing:
        """The answer that it follows kept it from running. `told` is what the model gets."""
    def stopped_by_framework(self, rule: str, told: object = None, *, is_certain: bool = True) -> Storing: ...
    def answered_or_run_by(self, ruling: Ruling) -> Storing:
        """Code answered it that may also have run its tool unseen."""

@final
class Execution:
    """A tool that is about to start. It may start once this has been awaited, or `wait` has returned."""

    @property
    def attempt_id(self) -> str | None: ...
    def wait(self) -> None: ...
    def __await__(self) -> Generator[Any]: ...
    def declared(self, ruling: Ruling) -> Storing | None:
        """What the tool declared, and its result as the ruling's answer."""
    def ended(
        self,
        status: Status = "returned",
        *,
        result: object = None,
        error: str | None = None,
        is_error: bool = False,
        goes_on: bool = False,
        hold: bool = False,
    ) -> None:
        """Writes the outcome, or with `hold` leaves that to `close`. A failure to store it never raises.

        A tool that is `"pending"` has stopped to ask, and may be entered again on its approval, unless it `goes_on`.
        """
    def replaced_by(self, ruling: Ruling) -> None: ...
    def screened(self, ruling: Ruling, is_replaced: bool) -> Storing | None:
        """A guard saw the result of an execution that is held."""
    def left_view(self, boundary: str) -> Storing: ...
    def note(self, name: str, fact: object) -> None:
        """A fact for the outcome's `native`."""
    def close(self) -> None: ...

@final
class Mapping:
    """Reads a framework's own JSON, as `import` does."""

    @staticmethod
    def bedrock(run: Run) -> Mapping: ...
    @staticmethod
    def claude(run: Run) -> Mapping: ...
    def read(self, run: Run, record: object) -> Storing: ...
    def finish(self, run: Run) -> Storing: ...
    def discard(self) -> None: ...

@final
class AdkPauses:
    def __new__(cls) -> AdkPauses: ...

@final
class AdkSubmission:
    @property
    def id(self) -> str: ...
    @property
    def may_have_approver(self) -> bool: ...
    def is_recorded(self) -> list[bool]: ...
    def store(self, channel: str, approvers: list[tuple[int, object]]) -> Storing: ...

@final
class AdkEvents:
    """Reads ADK's events, as `import` does."""

    def __new__(cls, run: Run, pauses: AdkPauses) -> AdkEvents: ...
    def lacks_beginning(self, invocation_id: str) -> None: ...
    def recall(self, events: list[Any], unheeded: int, tool_nodes: set[str], site: Site) -> list[AdkSubmission]: ...
    def message(self, content: object, site: Site) -> list[AdkSubmission]: ...
    def leaves_siblings(self, call: Call) -> None: ...
    def announce(self, event: object) -> list[bool]: ...
    def first_waiting(self, tool: str) -> tuple[str, str | None, str | None] | None: ...
    def dispatch(self, names: Sequence[object], args: object, site: Site, sees_guards: bool) -> tuple[Call, bool]: ...
    def run_code(self, site: Site) -> Call: ...
    def own_refusal(self, call: Call, result: object) -> Storing | None: ...
    def requested(self, event: object, shown: object, is_relayed: bool, site: Site) -> Storing: ...
    def pause(self, call: Call) -> None: ...
    def relayed(self, event: object, site: Site) -> Storing: ...
    def provider_ran(self, reply: object, runs_code_itself: bool, said: str | None, site: Site) -> Storing: ...
    def provider_blocked(self, reply: object, site: Site) -> Storing | None: ...

@final
class Bell:
    def fileno(self) -> int: ...

@final
class Pending:
    def is_over(self) -> bool: ...
    def has_succeeded(self) -> bool: ...

@final
class Recorder:
    def __new__(
        cls, sinks: list[NativeSink] | None, options: dict[str, Any], spool_bytes: int | None, claims: NativeSink | None
    ) -> Recorder: ...
    def readable(self) -> Readable: ...
    @property
    def timeout(self) -> float: ...
    def places(self) -> list[str | None]: ...
    def place_of_claims(self) -> str | None: ...
    def waits_for_claims(self, entry: dict[str, Any], observed: dict[str, Any] | None = None) -> bool: ...
    def is_delivering(self) -> bool: ...
    def start_securing(self, bell: Bell) -> Pending: ...
    def append(self, entry: dict[str, Any], observed: dict[str, Any] | None = None) -> Receipt: ...
    def record(self, entry: dict[str, Any], observed: dict[str, Any] | None = None) -> Receipt: ...
    def outcome(self, receipt: Receipt, ending: dict[str, Any], result: object) -> Receipt: ...
    def start_waiting(self, receipts: list[Receipt | None], bell: Bell) -> Pending: ...
    def finish_waiting(self, pending: Pending | None, index: int, receipt: Receipt) -> None: ...
    def is_open(self) -> bool: ...
    def flush(self) -> None: ...
    def close(self) -> None: ...
    def health(self) -> Health: ...

def confirmation_id(session_id: str, scope: str, request: str) -> str:
    """An id that every host derives alike, from a request's own id and whatever that is unique within."""

def is_secret(name: str, value: str) -> bool: ...
def random_id() -> str: ...
def default_location() -> str: ...
def read_entries(
    ledger: Readable, keys: Sequence[str], bounds: tuple[str | None, str | None], terms: list[tuple[str, str]]
) -> tuple[list[Any], str | None]: ...
def read_findings(
    ledger: Readable, keys: Sequence[str], bounds: tuple[str | None, str | None], grace: timedelta | None
) -> Any: ...
def read_timeline(
    ledger: Readable, keys: Sequence[str], id: str, verify: bool, user: str | None, app: str | None
) -> Any: ...
def verify(ledger: Readable, keys: Sequence[str], against: str | None) -> Any: ...
def wait_for_collected_recorders() -> None: ...
def run_command(arguments: list[str]) -> int: ...
