"""What a team would write for itself: JSON lines in a SHA-256 chain. It neither masks nor signs."""

import hashlib
import json
import os
import threading
from pathlib import Path
from typing import Any


class Chain:
    def __init__(self, path: Path, *, sync: bool) -> None:
        self._file, self._sync = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), sync
        self._lock, self._prev = threading.Lock(), b"0" * 64

    def record(self, entry: dict[str, Any]) -> None:
        body = json.dumps(entry, separators=(",", ":")).encode()
        with self._lock:
            self._prev = hashlib.sha256(self._prev + body).hexdigest().encode()
            os.write(self._file, self._prev + b" " + body + b"\n")
            if self._sync:
                os.fdatasync(self._file)

    def close(self) -> None:
        os.close(self._file)


def verify(path: Path) -> int:
    """Hashes the stored bytes, and parses nothing."""
    prev, count = b"0" * 64, 0
    with path.open("rb") as lines:
        for line in lines:
            prev = hashlib.sha256(prev + line[65:-1]).hexdigest().encode()
            if prev != line[:64]:
                raise ValueError(f"line {count} does not match")
            count += 1
    return count
