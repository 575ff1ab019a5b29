"""A model with the state that it carries from call to call."""

from __future__ import annotations

import operator
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._calls import as_dict, check_timeout, inputs_of, result_of
from ._forks import PerProcess

if TYPE_CHECKING:
    import numpy as np

    from ._model import Port
    from ._structure import Structure


class Session:
    """Runs a model, and gives each of its states the value that the last call left.

    It comes from `Model.session`. A call that fails leaves the state as it was. Threads that share
    a session take turns; sessions of one model run side by side.
    """

    def __init__(
        self,
        native: _native.Session,
        inputs: tuple[Port, ...] = (),
        outputs: tuple[Port, ...] = (),
        structure: Structure | None = None,
    ) -> None:
        if not isinstance(native, _native.Session):
            raise TypeError("a Session comes from model.session()")
        self._native, self._structure = native, structure
        self._inputs, self._outputs = inputs, outputs
        self._input_names = tuple(port.name for port in inputs)
        self._output_names = tuple(port.name for port in outputs)
        self._turn = PerProcess(threading.RLock).get

    @property
    def inputs(self) -> tuple[Port, ...]:
        """The model's inputs that are not state, in the order of a call's arguments."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        """The model's outputs that are not state."""
        return self._outputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the model on inputs given in order or by name, as calling a `Model` does."""
        inputs = inputs_of(self._structure, self._input_names, args, kwargs)
        with self._turn():
            outputs = self._native.run(inputs, None)
        return result_of(self._structure, outputs)

    def run(self, inputs: Mapping[str, Any], *, timeout: float | None = None) -> dict[str, Any]:
        """Runs the model on named inputs, and gives the outputs that are not state, by name.

        After `timeout` seconds, it stops with `DeadlineError`.
        """
        if timeout is not None:
            check_timeout(timeout)
        with self._turn():
            outputs = self._native.run(as_dict(inputs), timeout)
        return dict(zip(self._output_names, outputs))  # noqa: B905

    def _run_from(self, states: dict[str, Any], inputs: dict[str, Any]) -> list[Any]:
        """Runs with some states replaced, which they stay only if that succeeds."""
        with self._turn():
            native = self._native.fork() if states else self._native
            for name, value in states.items():
                native.set_state(name, value)
            outputs = native.run(inputs, None)
            self._native = native
        return outputs

    def fork(self) -> Session:
        """Another session with the same state. They share its memory until either runs."""
        with self._turn():
            return Session(self._native.fork(), self._inputs, self._outputs, self._structure)

    __copy__ = fork

    def __deepcopy__(self, _: object) -> Session:
        return self.fork()

    def reset(self) -> None:
        """Forgets all state, and frees its memory."""
        with self._turn():
            self._native.reset()

    def truncate(self, length: int) -> None:
        """Keeps only the first `length` positions of every cache."""
        if not 0 <= operator.index(length) < 2**63:
            raise ValueError(f"length must be from 0 to that of the caches, not {length}")
        with self._turn():
            self._native.truncate(length)

    def state(self, name: str) -> np.ndarray:
        """A copy of a state, by its input's name."""
        with self._turn():
            return self._native.state(name)

    def set_state(self, name: str, value: Any) -> None:
        """Replaces a state, by its input's name, with a copy of `value`."""
        with self._turn():
            self._native.set_state(name, value)

    def __repr__(self) -> str:
        inputs, outputs = map(", ".join, (self._input_names, self._output_names))
        return f"<tensmith.Session ({inputs}) -> ({outputs})>"
