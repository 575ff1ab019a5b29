"""Holds back Python's collector of cycles.

Tracing makes objects by the million. Each time that they have grown by a quarter, the collector
would walk all the objects of PyTorch and of the user's libraries, which takes most of a second.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The threads that have turned it off.
_pausing: set[int] = set()


@contextmanager
def paused() -> Iterator[None]:
    if not gc.isenabled():
        yield
        return
    _pausing.add(threading.get_ident())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing.discard(threading.get_ident())


def _resume_in_child() -> None:
    """The thread that would turn it on again may not exist there."""
    if _pausing:
        gc.enable()
        _pausing.clear()


os.register_at_fork(after_in_child=_resume_in_child)
