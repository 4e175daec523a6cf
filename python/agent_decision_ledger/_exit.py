"""Signs what is still unsigned when the process ends."""

import atexit
import os
import sys
import weakref

from ._native import LedgerError, Recorder

recorders: "weakref.WeakSet[Recorder]" = weakref.WeakSet()


def flush_quietly(recorder: Recorder) -> None:
    """For callers that have nobody to raise to."""
    try:
        recorder.flush()
    except LedgerError as error:
        import logging

        logging.getLogger(__package__).error("the decision ledger was not flushed: %s", error)


def _flush_all() -> None:
    for recorder in list(recorders):
        flush_quietly(recorder)


def _flush_when_worker_ends() -> None:
    """A forked `multiprocessing` worker skips `atexit`, and drops the finalizers made before it starts."""
    if util := sys.modules.get("multiprocessing.util"):

        def register(_: object = None) -> None:
            util.Finalize(None, _flush_all, exitpriority=-1)

        register()
        util.register_after_fork(recorders, register)


atexit.register(_flush_all)
os.register_at_fork(after_in_child=_flush_when_worker_ends)
_flush_when_worker_ends()
