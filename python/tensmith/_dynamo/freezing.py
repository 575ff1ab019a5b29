"""Keeps a compilation for each set of weights that a graph is called with, while they last.

Dynamo passes parameters and buffers as arguments, and uses one graph for all instances of a class.
"""

import functools
import gc
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._forks import PerProcess
from . import collector, memory
from .compiled import Compiled
from .writes import Checksums, Snapshot

# A compilation that served fewer calls than this was wasted.
WORTHWHILE_CALLS = 100
# A weight that has wasted this many compilations is no longer frozen.
MAX_STRIKES = 3
# Past this many compilations of a graph, kept or wasted, new weights are not frozen.
MAX_COMPILATIONS = 32
# Once a graph's weights have changed this often, they are being trained. Each new state would leave
# a copy of the model in the disk cache, and push out those that are of use.
MAX_CACHED_CHANGES = 3

# Compiles for some inputs, with those at some positions frozen. It may use the disk cache if it is
# also given what checksums are known of those.
Build = Callable[[Sequence[Any], list[int], Checksums | None], Compiled]


@dataclass
class _Entry:
    compiled: Compiled
    snapshot: Snapshot
    # References to the weights' storages. Once one is freed, its address may be another's.
    watchers: list[Any] = field(default_factory=list)
    calls: int = 0


class Compilations:
    """Finds the compilation that is right for a call's weights, and makes one if there is none."""

    def __init__(self, weights: list[int], build: Build) -> None:
        self._weights, self._build = weights, build
        self._entries: dict[tuple[int, ...], _Entry] = {}
        self._unfrozen: Compiled | None = None
        self._strikes: Counter[int] = Counter()
        self._changes = 0
        # The watchers of each wasted compilation, which go on to count its other weights' ends.
        self._wasted: list[list[Any]] = []
        self._finding = PerProcess(threading.RLock)

    def find(self, inputs: Sequence[Any]) -> Compiled:
        with self._finding.get():
            addresses = self._addresses(inputs)
            if entry := self._entries.get(addresses):
                changed = entry.snapshot.changed(inputs)
                if not changed:
                    entry.calls += 1
                    return entry.compiled
                entry.watchers.clear()
                self._drop(addresses, changed)
            if not self._weights and self._unfrozen:
                return self._unfrozen
            with collector.paused():
                return self._compile(inputs)

    def _addresses(self, inputs: Sequence[Any]) -> tuple[int, ...]:
        return tuple([memory.address(inputs[position]) for position in self._weights])

    def _compile(self, inputs: Sequence[Any]) -> Compiled:
        # An export's garbage holds the weights that it saw, and one strikes only when it is freed.
        if self._entries and self._has_room():
            gc.collect()
        # Nothing counts the writes to a tensor that was made in inference mode.
        steady = [at for at in self._weights if not inputs[at].is_inference()]
        self._freeze_only([at for at in steady if self._strikes[at] < MAX_STRIKES])
        if not self._weights or not self._has_room():
            self._unfrozen = self._unfrozen or self._build(inputs, [], {})
            return self._unfrozen
        snapshot = Snapshot(inputs, self._weights)
        checksums = snapshot.checksums if self._changes < MAX_CACHED_CHANGES else None
        compiled = self._build(inputs, self._weights, checksums)
        if compiled.frozen == self._weights:
            # This renews the marks that an export takes off. The next call acts on any change.
            snapshot.changed(inputs)
        else:
            self._freeze_only(compiled.frozen)
            snapshot = Snapshot(inputs, self._weights)
        snapshot.warn_if_slow()
        addresses = self._addresses(inputs)
        entry = self._entries[addresses] = _Entry(compiled, snapshot)
        for position in self._weights:
            on_free = functools.partial(_on_free, weakref.ref(self), addresses, position)
            entry.watchers.append(weakref.ref(inputs[position].untyped_storage(), on_free))
        return compiled

    def _has_room(self) -> bool:
        return len(self._entries) + len(self._wasted) < MAX_COMPILATIONS

    def _freeze_only(self, weights: list[int]) -> None:
        if weights != self._weights:
            self._weights = weights
            self._entries.clear()

    def _drop(self, addresses: tuple[int, ...], culprits: list[int]) -> None:
        entry = self._entries.pop(addresses, None)
        self._changes += entry is not None
        if entry is None or entry.calls < WORTHWHILE_CALLS:
            self._strikes.update(culprits)
            if entry:
                self._wasted.append(entry.watchers)


def _on_free(
    owner: weakref.ref[Compilations], addresses: tuple[int, ...], position: int, _: Any
) -> None:
    if compilations := owner():
        compilations._drop(addresses, [position])
