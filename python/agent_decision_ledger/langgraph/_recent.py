"""The interrupts that this process has seen lately.

A checkpoint keeps only a task's newest interrupt, and a caller may resume before it has even that.
"""

import os
import threading
from collections import OrderedDict

from langgraph.types import Interrupt

_MAX_REMEMBERED = 1024

_interrupts: OrderedDict[tuple[str, str], Interrupt] = OrderedDict()
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def remember(session_id: str, interrupt: Interrupt) -> None:
    with _lock:
        _interrupts[session_id, interrupt.id] = interrupt
        if len(_interrupts) > _MAX_REMEMBERED:
            _interrupts.popitem(last=False)


def recall(session_id: str, interrupt_id: str) -> Interrupt | None:
    return _interrupts.get((session_id, interrupt_id))
