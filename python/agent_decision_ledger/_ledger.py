"""The door to the ledger that needs no framework. Every adapter is built on it."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self, TypedDict, Unpack

from . import _exit
from ._native import Receipt, Recorder, read_entries
from ._options import LedgerOptions, for_rust

Sink = str | os.PathLike[str] | None
Status = Literal["returned", "raised", "cancelled", "pending", "not_started"]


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


class Ledger:
    """Records decisions. It may be shared by threads and event loops, forked, copied and pickled.

    Args:
        sink: A directory. Default: `$DECISION_LEDGER`, or else `.decision-ledger`.

    Raises:
        ValueError: An option is wrong. Nothing is created until the first entry.
    """

    def __init__(self, sink: Sink = None, **options: Unpack[LedgerOptions]) -> None:
        self.__setstate__((None if sink is None else os.fspath(sink), for_rust(options)))

    def __getstate__(self) -> tuple[str | None, dict[str, Any]]:
        """The configuration alone: a copy finds the key where it runs, and begins a stream of its own."""
        return self._configuration

    def __setstate__(self, configuration: tuple[str | None, dict[str, Any]]) -> None:
        sink, options = self._configuration = configuration
        self._timeout = options.get("timeout", 30)
        if not isinstance(self._timeout, int | float) or not self._timeout > 0:
            raise ValueError(f"timeout is {self._timeout!r}; give a number of seconds above 0")
        self._recorder = Recorder(sink, {name: value for name, value in options.items() if name != "timeout"})
        _exit.recorders.add(self._recorder)

    def record(self, entry: dict[str, Any], observed: dict[str, Any] | None = None) -> Receipt:
        """Stores a decision in the entry's shape, and fills in what is missing. Act on it once this returns.

        Args:
            observed: What is known beside the entry and is not stored as it is, such as `secrets` to mask.

        Raises:
            ValueError: A field is unknown or has a value that the schema does not allow.
            LedgerError: The decision could not be stored, and `on_failure` is `"stop"`.
        """
        return self._recorder.record(entry, observed)

    async def arecord(self, entry: dict[str, Any], observed: dict[str, Any] | None = None) -> Receipt:
        """`record` for asyncio. It never blocks the event loop, and tasks that wait together share one sync."""
        if not self._recorder.is_open():
            await self._wait(None)
        receipt = self._recorder.append(entry, observed)
        if receipt.must_wait:
            await self._wait(receipt)
        return receipt

    async def _wait(self, receipt: Receipt | None) -> None:
        import asyncio  # Here, because it would slow the start of the command.

        from ._waiting import wait

        try:
            await wait(self._recorder, receipt, self._timeout)
        except (asyncio.CancelledError, GeneratorExit):
            if receipt is not None and receipt.is_call:
                self.outcome(receipt, "not_started")
            raise

    @property
    def _waits_at_end_of_run(self) -> bool:
        """Whether the first sink is something other than a directory."""
        return False

    async def _end_of_run(self) -> None:
        """Waits, for at most `timeout`, until the first sink has every entry and the checkpoint. It never raises."""

    def outcome(self, call: Receipt, status: Status = "returned", *, result: Any = None, error: Any = None) -> None:
        """Closes a `tool_call`. Of `result`, only a digest and the size are kept. A failure to store never raises."""
        self._recorder.outcome(call, {"status": status, "error": error}, {"result": result})

    def entries(self, **equal: object) -> list[dict[str, Any]]:
        """The stored entries, stream by stream, whose fields equal the given values. It verifies nothing."""
        found: list[Mapping[str, Any]] = read_entries(self._recorder.directory)
        return [dict(entry) for entry in found if all(entry.get(name) == value for name, value in equal.items())]

    def flush(self) -> None:
        """Syncs and signs every entry so far, or raises `LedgerError`."""
        self._recorder.flush()

    def close(self) -> None:
        """Flushes, and ends this process's stream. It may be called at any time: a later entry begins a new one."""
        self._recorder.close()

    def health(self) -> Health:
        return self._recorder.health()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
