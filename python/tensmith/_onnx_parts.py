"""Runs only the part of an ONNX model that a call's outputs need.

A part is compiled on its own, and has its own copy of its weights. So calls share a part whenever
they need the same nodes, and a session has room for only a few. Once that is used up, a call takes
the least part that has its outputs. If that fails, the fault may lie in what was not asked for, so
the call's own part replaces the oldest.
"""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

from . import _native
from ._errors import Error, InputError
from ._forks import PerProcess
from ._onnx_model import OnnxModel

# A session has as many parts as models of its size would fit in this many bytes, within bounds.
_PARTS_BYTES = 1 << 30
_FEWEST_PARTS, _MOST_PARTS = 2, 16
# How many lists of names are remembered.
_MOST_ROUTES = 1024


class _Route(NamedTuple):
    """How the calls that ask for one list of names are served."""

    model: OnnxModel
    positions: list[int]
    is_final: bool
    """Whether no lesser part can be had."""


class OnnxParts:
    def __init__(self, whole: OnnxModel, size: int) -> None:
        """`size` is that of the model's files."""
        self._whole = whole
        self._all = frozenset(whole._output_names)
        self._room = min(max(_PARTS_BYTES // max(size, 1), _FEWEST_PARTS), _MOST_PARTS)
        self._parts: dict[frozenset[str], OnnxModel] = {}
        self._routes: dict[tuple[str, ...], _Route] = {}
        self._routing = PerProcess(threading.RLock)

    def check(self, names: tuple[str, ...]) -> None:
        for name in names:
            if name not in self._all:
                known = ", ".join(f"`{name}`" for name in self._whole._output_names)
                raise InputError(f"the model has no output {name!r}; expected {known}")

    def run(
        self,
        names: tuple[str, ...],
        feed: dict[str, Any],
        cancel: _native.CancelFlag | None,
        launches: list[_native._Launch] | None,
    ) -> list[Any]:
        model, positions, is_final = self._routes.get(names) or self._route(names, insist=False)
        try:
            outputs = model.run(feed, cancel, launches)
        except Error:
            if is_final or (cancel is not None and cancel.raised):
                raise
        else:
            return [outputs[position] for position in positions]
        model, positions, _ = self._route(names, insist=True)
        outputs = model.run(feed, cancel, launches)
        return [outputs[position] for position in positions]

    def _route(self, names: tuple[str, ...], *, insist: bool) -> _Route:
        self.check(names)
        with self._routing.get():
            model, is_final = self._model_for(frozenset(names), insist)
            places = {name: place for place, name in enumerate(model._output_names)}
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            route = self._routes[names] = _Route(model, [places[name] for name in names], is_final)
        return route

    def _model_for(self, asked: frozenset[str], insist: bool) -> tuple[OnnxModel, bool]:
        try:
            wanted = asked if asked == self._all else self._whole.outputs_with(asked)
            if wanted == self._all:
                return self._whole, True
            if wanted not in self._parts:
                if len(self._parts) >= self._room and not insist:
                    return self._least_with(asked), False
                self._keep(wanted, self._whole.part(wanted))
            return self._parts[wanted], True
        except Error:
            # The file is gone, say. What is compiled already gives the same outputs.
            return self._least_with(asked), True

    def _least_with(self, asked: frozenset[str]) -> OnnxModel:
        least = min((outputs for outputs in self._parts if asked <= outputs), key=len, default=None)
        return self._whole if least is None else self._parts[least]

    def _keep(self, outputs: frozenset[str], part: OnnxModel) -> None:
        if len(self._parts) >= self._room:
            del self._parts[next(iter(self._parts))]
            self._routes.clear()
        self._parts[outputs] = part
