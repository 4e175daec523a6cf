"""Waits for storage without blocking the event loop.

Entries that become ready in one tick of the loop share one sync, and their tasks resume in order. A thread for each
would reorder parallel tools.
"""

import asyncio

from ._native import LedgerError, Pending, Receipt, Recorder

Waiter = tuple[Receipt | None, "asyncio.Future[None]"]

# A queue exists only while something waits, so nothing stays bound to a loop.
_queues: dict[tuple[asyncio.AbstractEventLoop, Recorder], "_Queue"] = {}


async def wait(recorder: Recorder, receipt: Receipt | None, timeout: float) -> None:
    """Returns once the entry is stored, or with `None` once the stream is open. `on_failure` applies to an entry."""
    loop = asyncio.get_running_loop()
    if (queue := _queues.get((loop, recorder))) is None:
        for abandoned in [key for key in list(_queues) if key[0].is_closed()]:
            _queues.pop(abandoned, None)
        queue = _queues[loop, recorder] = _Queue(loop, recorder, timeout)
    future = loop.create_future()
    queue.add((receipt, future))
    await future


async def secure(recorder: Recorder, timeout: float) -> None:
    """Returns once the first sink has every entry and the checkpoint, or has had its time."""
    loop, over = asyncio.get_running_loop(), asyncio.Event()
    try:
        pending = recorder.start_securing()
    except OSError:  # no thread or pipe is to be had
        return
    timer = loop.call_later(timeout, over.set)
    loop.add_reader(pending.fileno(), over.set)
    try:
        await over.wait()
    finally:
        timer.cancel()
        loop.remove_reader(pending.fileno())
        recorder.health()  # passes a failure on to `logging`


class _Queue:
    """One batch is with the disk at a time, and the next gathers meanwhile."""

    def __init__(self, loop: asyncio.AbstractEventLoop, recorder: Recorder, timeout: float) -> None:
        self._loop, self._recorder, self._timeout = loop, recorder, timeout
        self._gathered: list[Waiter] = []
        self._deadline = 0.0
        loop.call_soon(self._start)

    def add(self, waiter: Waiter) -> None:
        if not self._gathered:
            self._deadline = self._loop.time() + self._timeout
        self._gathered.append(waiter)

    def _start(self) -> None:
        batch, self._gathered = self._gathered, []
        if not batch:
            del _queues[self._loop, self._recorder]
            return
        try:
            pending = self._recorder.start_waiting([receipt for receipt, _ in batch])
        except OSError:  # no thread or pipe is to be had
            self._finish(batch, None)
            return

        def finish() -> None:
            self._loop.remove_reader(pending.fileno())
            timer.cancel()
            self._finish(batch, pending)

        timer = self._loop.call_at(self._deadline, finish)
        self._loop.add_reader(pending.fileno(), finish)

    def _finish(self, batch: list[Waiter], pending: Pending | None) -> None:
        for index, (receipt, future) in enumerate(batch):
            if future.cancelled():
                continue
            try:
                if receipt is not None:
                    self._recorder.finish_waiting(pending, index, receipt)
            except LedgerError as error:
                future.set_exception(error)
            else:
                future.set_result(None)
        self._start()
