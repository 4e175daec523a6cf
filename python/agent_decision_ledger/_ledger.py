"""The door to the ledger that needs no framework. Every adapter is built on it."""

import functools
import importlib
import os
from collections.abc import Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

from . import _exit
from ._native import LedgerError, Readable, Receipt, Recorder
from ._options import LedgerOptions, for_rust
from ._reader import Reader
from ._sinks import OneSink, native_sinks

Sink = OneSink | Sequence[OneSink] | None
Configuration = tuple[Any, dict[str, Any]]
Status = Literal["returned", "raised", "cancelled", "pending", "not_started"]


@functools.cache
def _waiting() -> Any:
    """Imported on first use, because asyncio would slow the start of the command."""
    return importlib.import_module("._waiting", __package__)


class SinkHealth(TypedDict):
    """How far one sink is with the newest stream of this process. `lag` counts entries."""

    name: str
    ok: bool
    delivered: int
    lag: int
    lag_seconds: float
    refused: int
    last_error: str | None


class Health(TypedDict):
    """The state of a ledger in this process. It is plain JSON, so a health endpoint can return it."""

    ok: bool
    stream: str | None
    written: int
    synced: int
    signed: int
    lost: int
    unconfirmed: int
    stopped: int
    last_error: str | None
    sinks: list[SinkHealth]
    spool_bytes: int | None


class Ledger(Reader):
    """Records and reads decisions. It may be shared by threads and event loops, forked, copied and pickled.

    Args:
        sink: A directory, a `.jsonl` file, a URL, an object from `sinks`, a function, or a list of them. The first is
            the record, and decisions wait for it. Default: `$DECISION_LEDGER`, or else `.decision-ledger`.

    Raises:
        ValueError: A sink or an option is wrong. Nothing is created until the first entry.
    """

    def __init__(self, sink: Sink = None, **options: Unpack[LedgerOptions]) -> None:
        listed = tuple(sink) if isinstance(sink, list | tuple) else None if sink is None else (sink,)
        self.__setstate__((listed, for_rust(options)))

    def __getstate__(self) -> Configuration:
        """The configuration alone: a copy finds the key where it runs, and begins a stream of its own."""
        return self._configuration

    def __deepcopy__(self, _: object) -> Self:
        """A copy delivers to the same functions, and not to copies of the objects that they belong to."""
        copy = type(self).__new__(type(self))
        copy.__setstate__(self._configuration)
        return copy

    def __setstate__(self, configuration: Configuration) -> None:
        listed, options = self._configuration = configuration
        timeout = options.get("timeout", 30)
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise ValueError(f"timeout is {timeout!r}; give a number of seconds above 0")
        native = {**options, "timeout": float(min(timeout, 1e9))}
        spool_bytes = native.pop("spool_bytes", None)
        if spool_bytes is not None and not (isinstance(spool_bytes, int) and 0 <= spool_bytes < 2**63):
            raise ValueError(f"spool_bytes is {spool_bytes!r}; give a whole number of bytes")
        sinks = None if listed is None else native_sinks(listed)
        claims = None if (place := native.pop("claims", None)) is None else native_sinks([place])[0]
        self._recorder = Recorder(sinks, native, spool_bytes, claims)
        _exit.recorders.add(self._recorder)

    def record(self, entry: dict[str, Any], observed: dict[str, Any] | None = None) -> Receipt:
        """Stores a decision in the entry's shape, and fills in what is missing. Act on it once this returns.

        Args:
            observed: What is known beside the entry and is not stored as it is, such as `secrets` to mask.

        Raises:
            ValueError: A field is unknown or has a value that the schema does not allow.
            LedgerError: The decision could not be stored, and `on_failure` is `"stop"`.
            CallPrevented: It is a call that `enforce_approvals` stops. A refusal was stored in its place.
        """
        return self._recorder.record(entry, observed)

    async def arecord(self, entry: dict[str, Any], observed: dict[str, Any] | None = None) -> Receipt:
        """`record` for asyncio. It never blocks the event loop, and tasks that wait together share one sync."""
        if self._recorder.waits_for_claims(entry, observed):
            record = functools.partial(self.record, entry, observed)
            stored: Receipt = await _waiting().record_on_thread(record, self._abandon)
            return stored
        if not self._recorder.is_open():
            await self._wait(None)
        receipt = self._recorder.append(entry, observed)
        if receipt.must_wait:
            await self._wait(receipt)
        return receipt

    async def _wait(self, receipt: Receipt | None) -> None:
        try:
            await _waiting().wait(self._recorder, receipt)
        except LedgerError:  # The recorder has closed the call.
            raise
        except BaseException:
            if receipt is not None:
                self._abandon(receipt)
            raise

    def _abandon(self, receipt: Receipt) -> None:
        if receipt.is_call:
            self.outcome(receipt, "not_started")

    @property
    def enforces_approvals(self) -> bool:
        """Whether `enforce_approvals` is on for any tool."""
        return self._recorder.place_of_claims() is not None

    @property
    def timeout(self) -> float:
        """The seconds that a decision waits for storage."""
        return self._recorder.timeout

    def shares_a_sink_with(self, other: "Ledger") -> bool:
        """Claims count as a sink, because the second ledger would find each approval spent by the first."""
        shares_claims = (
            self.enforces_approvals and self._recorder.place_of_claims() == other._recorder.place_of_claims()
        )
        return shares_claims or any(place in other._places for place in self._places)

    def adds_nothing_to(self, other: "Ledger") -> bool:
        """Its sinks begin the other's list, so that the same one holds the record, and it has no options of its own."""
        begins_list = self._places == other._places[: len(self._places)]
        return begins_list and self._configuration[1] in (other._configuration[1], for_rust({}))

    @functools.cached_property
    def _places(self) -> list[object]:
        """For each sink, something that equals another ledger's only if that writes to the same place."""
        given: Sequence[object] = self._configuration[0] or [None]
        places = [
            os.path.realpath(place) if place and os.path.isabs(place) else place for place in self._recorder.places()
        ]
        return [place or getattr(sink, "function", sink) for sink, place in zip(given, places, strict=True)]

    def outcome(self, call: Receipt, status: Status = "returned", *, result: Any = None, error: Any = None) -> None:
        """Closes a `tool_call`. Of `result`, only a digest and the size are kept. A failure to store never raises."""
        self._recorder.outcome(call, {"status": status, "error": error}, result)

    def _readable(self) -> Readable:
        return self._recorder.readable()

    def flush(self) -> None:
        """Syncs and signs every entry so far, and waits for the sinks. `LedgerError`: the first lacks some."""
        self._recorder.flush()

    def close(self) -> None:
        """Flushes, and ends this process's stream. It may be called at any time: a later entry begins a new one."""
        self._recorder.close()

    def health(self) -> Health:
        """With sinks, the first call begins to connect, and `ok` is false until a sink with the record answers."""
        return self._recorder.health()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
