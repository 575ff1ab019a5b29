"""Keeps `fork` away from compilations, and a child away from its parent's locks and threads."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class PerProcess(Generic[_T]):
    """One value for each process, made when it is first used.

    In a forked child, a lock's holder and a pool's threads do not exist.
    """

    def __init__(self, make: Callable[[], _T]) -> None:
        self._make = make
        self._made: dict[int, _T] = {}

    def get(self) -> _T:
        process = os.getpid()
        return self._made.get(process) or self._made.setdefault(process, self._make())

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)


class _Gate:
    """Makes a fork wait for other threads' compilations.

    They hold locks, on the compiler's tables and in LLVM, that nobody would release in the child.
    """

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(
            before=self._close, after_in_parent=self._open, after_in_child=self._reset
        )

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._compiling: list[int] = []
        self._forking = 0

    def _close(self) -> None:
        with self._changed:
            self._forking += 1
            # A signal's handler may fork in the midst of its own thread's compilation.
            self._changed.wait_for(lambda: set(self._compiling) <= {threading.get_ident()})

    def _open(self) -> None:
        with self._changed:
            self._forking -= 1
            self._changed.notify_all()

    @contextmanager
    def held_back(self) -> Iterator[None]:
        changed, compiling = self._changed, self._compiling
        with changed:
            changed.wait_for(lambda: not self._forking)
            compiling.append(threading.get_ident())
        try:
            yield
        finally:
            with changed:
                compiling.remove(threading.get_ident())
                changed.notify_all()


held_back = _Gate().held_back
