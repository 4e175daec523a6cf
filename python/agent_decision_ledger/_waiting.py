"""Waits for storage without blocking the event loop.

Entries that become ready in one tick of the loop share one sync, and their tasks resume in order. A thread for each
would reorder parallel tools.
"""

import asyncio
import contextlib
import functools
import os
import select
import weakref
from collections.abc import Callable
from contextvars import Context

from ._native import Bell, LedgerError, Pending, Receipt, Recorder, Storing

Loop = asyncio.AbstractEventLoop
Waiter = tuple[Receipt | None, "asyncio.Future[None]"]

_MAX_POLL_SECONDS = 86_400

_watches: "weakref.WeakKeyDictionary[Loop, _Watch]" = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_watches.clear)


def wait(recorder: Recorder, receipt: Receipt | None) -> "asyncio.Future[None]":
    """Done once the entry is stored, or with `None` once the stream is open. `on_failure` applies to an entry."""
    loop = asyncio.get_running_loop()
    watch = _watch_of(loop)
    queue = watch.queues.get(recorder) or _Queue(loop, watch, recorder)
    if not queue.gathered:
        queue.deadline = loop.time() + recorder.timeout
    future = loop.create_future()
    queue.gathered.append((receipt, future))
    return future


async def stored(storing: Storing) -> None:
    """What `await` does with the entries of an observation."""
    for recorder in storing._unopened():
        await wait(recorder, None)
    for recorder, receipt in storing._unsettled():
        try:
            await wait(recorder, receipt)
        except LedgerError:
            raise storing._give_up(receipt) from None
        except BaseException:
            storing._give_up(None)
            raise


async def enforced(storing: Storing, run: int, timeout: float) -> None:
    """What `await` does where approvals are claimed too. Those of one run take turns, so its tools start in order."""
    loop, over = asyncio.get_running_loop(), asyncio.Event()
    watch = _watch_of(loop)
    try:
        async with watch.turns.setdefault(run, asyncio.Lock()):
            # The claims and the entry each have their own timeout. This one is for a disk that never answers.
            watch.start(loop, storing._start_enforcing, loop.time() + 3 * timeout, lambda _: over.set())
            await over.wait()
    except BaseException:
        storing._give_up(None)
        raise
    storing._finish_enforcing()


async def record_on_thread(record: Callable[[], Receipt], abandon: Callable[[Receipt], None]) -> Receipt:
    """If the caller is cancelled, the entry is stored all the same, and `abandon` gets its receipt."""

    def abandon_once_stored(stored: "asyncio.Future[Receipt]") -> None:
        if not stored.cancelled() and stored.exception() is None:
            abandon(stored.result())

    recording = asyncio.get_running_loop().run_in_executor(None, record)
    try:
        return await asyncio.shield(recording)
    except asyncio.CancelledError:
        recording.add_done_callback(abandon_once_stored)
        raise


async def secure(recorders: list[Recorder]) -> None:
    """Returns once the first sink of each has every entry and the checkpoint, or has had its time."""
    loop = asyncio.get_running_loop()
    for recorder in recorders:
        await _secure_one(loop, recorder)


async def _secure_one(loop: Loop, recorder: Recorder) -> None:
    over = asyncio.Event()
    _watch_of(loop).start(loop, recorder.start_securing, loop.time() + recorder.timeout, lambda _: over.set())
    try:
        await over.wait()
    finally:
        recorder.health()  # passes a failure on to `logging`


def secure_blocking(recorders: list[Recorder]) -> None:
    for recorder in recorders:
        with contextlib.suppress(OSError):  # no thread or pipe is to be had
            bell, waiter = Bell(), select.poll()
            recorder.start_securing(bell)
            waiter.register(bell.fileno(), select.POLLIN)
            waiter.poll(min(recorder.timeout, _MAX_POLL_SECONDS) * 1000)
        recorder.health()  # passes a failure on to `logging`


def _watch_of(loop: Loop) -> "_Watch":
    if watch := _watches.get(loop):
        return watch
    # A loop that was closed while something waited is kept alive by that wait.
    for reference in _watches.keyrefs():
        if (other := reference()) and other.is_closed():
            _watches.pop(other, None)
    return _watches.setdefault(loop, _Watch())


class _Watch:
    """Tells one loop when waits on other threads are over, or overdue.

    It lasts as long as its loop, so that no wait pays for a new pipe. Between waits it holds neither the loop,
    nor a recorder, nor the context of a caller.
    """

    def __init__(self) -> None:
        self.queues: dict[Recorder, _Queue] = {}
        self.turns: weakref.WeakValueDictionary[int, asyncio.Lock] = weakref.WeakValueDictionary()
        self._bell: Bell | None = None
        self._waits: dict[Pending, tuple[asyncio.TimerHandle, Callable[[Pending], None]]] = {}

    def start(
        self, loop: Loop, begin: Callable[[Bell], Pending], deadline: float, finish: Callable[[Pending | None], None]
    ) -> None:
        """`finish` is called once: with `None`, at once, if no thread or pipe is to be had."""
        try:
            pending = begin(self._bell or self._listen(loop))
        except OSError:
            finish(None)
        else:
            self._waits[pending] = loop.call_at(deadline, self._end, pending), finish

    def _listen(self, loop: Loop) -> Bell:
        bell = Bell()
        os.set_blocking(bell.fileno(), False)
        Context().run(loop.add_reader, bell.fileno(), self._rang, bell)
        self._bell = bell
        return bell

    def _rang(self, bell: Bell) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(bell.fileno(), 256)
        for pending in list(filter(Pending.is_over, self._waits)):
            self._end(pending)

    def _end(self, pending: Pending) -> None:
        timer, finish = self._waits.pop(pending)
        timer.cancel()
        finish(pending)


class _Queue:
    """One batch is with the disk at a time, and the next gathers meanwhile. It exists only while something waits."""

    def __init__(self, loop: Loop, watch: _Watch, recorder: Recorder) -> None:
        self.gathered: list[Waiter] = []
        self.deadline = 0.0
        self._loop, self._watch, self._recorder = loop, watch, recorder
        watch.queues[recorder] = self
        loop.call_soon(self._start)

    def _start(self) -> None:
        batch, self.gathered = self.gathered, []
        if batch:
            begin = functools.partial(self._recorder.start_waiting, [receipt for receipt, _ in batch])
            self._watch.start(self._loop, begin, self.deadline, functools.partial(self._finish, batch))
        else:
            del self._watch.queues[self._recorder]

    def _finish(self, batch: list[Waiter], pending: Pending | None) -> None:
        is_stored = pending is not None and pending.has_succeeded()
        for index, (receipt, future) in enumerate(batch):
            if future.cancelled():
                continue
            try:
                if not is_stored and receipt is not None:
                    self._recorder.finish_waiting(pending, index, receipt)
            except LedgerError as error:
                future.set_exception(error)
            else:
                future.set_result(None)
        self._start()
