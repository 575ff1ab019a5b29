"""What `SessionOptions.enable_profiling` records, in the form of onnxruntime's files."""

from __future__ import annotations

import json
import os
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import FileError
from ._session_options import CPU_PROVIDER

if TYPE_CHECKING:
    from . import _native

# Later runs are left out, so that a session that is never asked for its profile stops growing.
_MOST_EVENTS = 1_000_000


class Profile:
    """Events in Chrome's trace format: one for each run, and one for each kernel in it."""

    def __init__(self, prefix: str) -> None:
        self.start_time_ns, self._zero = time.time_ns(), time.perf_counter_ns()
        self._path = f"{prefix}_{datetime.now().astimezone():%Y-%m-%d_%H-%M-%S_%f}.json"
        self._folder = Path.cwd()
        # For each step: its name, its thread, its start, its duration and its launches.
        self._steps: list[tuple[str, int, int, int, list[_native._Launch]]] = []
        self._events = 0

    def add(self, name: str, start: int | None, launches: list[_native._Launch]) -> None:
        """Notes a step that ends now. `start` is by `perf_counter_ns`, or else the profile's."""
        start = start or self._zero
        if self._events < _MOST_EVENTS:
            self._events += 1 + len(launches)
            duration = time.perf_counter_ns() - start
            thread = threading.get_native_id()
            self._steps.append((name, thread, start - self._zero, duration, launches))

    def write(self) -> str:
        """Gives the file's name."""
        events = []
        for name, thread, start, duration, launches in self._steps:
            for kernel, source, types, after, lasting in launches:
                details = {"op_name": kernel, "provider": CPU_PROVIDER, "types": types}
                label = f"{source or kernel}_kernel_time"
                events.append(_event("Node", label, thread, start + after, lasting, details))
            events.append(_event("Session", name, thread, start, duration, {}))
        path = self._folder / self._path
        unfinished = path.with_suffix(".partial")
        try:
            unfinished.write_text(json.dumps(events))
            unfinished.replace(path)
        except OSError as cause:
            unfinished.unlink(missing_ok=True)
            raise FileError(
                f"cannot write the profile {path}: {cause.strerror}; "
                "choose another `profile_file_prefix`"
            ) from cause
        return self._path if self._folder == Path.cwd() else str(path)


def _event(
    category: str, name: str, thread: int, start: int, duration: int, details: dict[str, str]
) -> dict[str, Any]:
    place = {"pid": os.getpid(), "tid": thread, "ts": start // 1000, "dur": duration // 1000}
    return {"cat": category, "name": name, "ph": "X", **place, "args": details}
