"""A compiled model."""

from __future__ import annotations

import json
import operator
import os
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from . import _devices, _forks, _native
from ._calls import as_dict, check_timeout, inputs_of, result_of
from ._devices import Device
from ._state import Session

if TYPE_CHECKING:
    import numpy as np

    from ._structure import Structure


@dataclass(frozen=True)
class Port:
    """One input or output of a model."""

    name: str
    dtype: np.dtype[Any]
    """It is `object` for strings."""
    shape: tuple[int | str | None, ...] | None
    """For each dim its size, its name, or `None` for any size. It is `None` if the rank is free."""
    sequence: bool = False
    """Whether the value is a list of arrays, each of this dtype and shape."""
    optional: bool = False
    """Whether the input may be left out, or the output may be `None`."""
    keys: np.dtype[Any] | None = None
    """The keys' dtype, if the value is a dict. With a dim in `shape`, it is a list of dicts."""


class Model:
    """Native code for one model, from `compile` or `load`. Many threads may call it at once.

    Inputs are NumPy arrays, DLPack arrays, numbers or lists. Outputs are torch tensors if an input
    is one, and NumPy arrays otherwise.
    """

    def __init__(self, native: _native.Model, structure: Structure | None = None) -> None:
        if not isinstance(native, _native.Model):
            raise TypeError("a Model comes from tensmith.compile or tensmith.load")
        self._native = native
        self._structure = structure
        self._requested_threads: int | None = None
        self._inputs = tuple(Port(*fields) for fields in native.inputs())
        self._outputs = tuple(Port(*fields) for fields in native.outputs())
        self._input_names = tuple(port.name for port in self._inputs)
        self._output_names = tuple(port.name for port in self._outputs)
        self._states = dict(native.states())
        self._carries = structure is not None and structure.carries(self._states)
        # It is made by the first call, since a model for another CPU can have none.
        self._own: Session | None = None
        self._making_own = _forks.PerProcess(threading.RLock)

    @property
    def inputs(self) -> tuple[Port, ...]:
        """The inputs, in the order of a call's arguments."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        """The outputs, in order."""
        return self._outputs

    @property
    def states(self) -> dict[str, str]:
        """For each input that a session keeps, the output that is its next value."""
        return dict(self._states)

    def session(self) -> Session:
        """A new session, which carries the model's states from call to call."""
        tied = set(self._states.values())
        return Session(
            self._native.session(),
            tuple(port for port in self._inputs if port.name not in self._states),
            tuple(port for port in self._outputs if port.name not in tied),
            self._structure if self._carries or not self._states else None,
        )

    @property
    def own_session(self) -> Session | None:
        """The session in which calls of a compiled module carry the buffers that it changes."""
        if self._carries and self._own is None:
            with self._making_own.get():
                self._own = self._own or self.session()
        return self._own

    @property
    def threads(self) -> int:
        """How many threads share a kernel. Set it to `None` or 0 for one per available core."""
        return self._native.threads()

    @threads.setter
    def threads(self, threads: int | None) -> None:
        self._native.set_threads(thread_count(threads))
        self._requested_threads = threads

    @property
    def device(self) -> Device | None:
        """The GPU that it runs on, if it is for one. Set it to a device, a number or a name."""
        return _devices.numbered(self._native.device())

    @device.setter
    def device(self, device: _devices.Choice) -> None:
        self._native.set_device(_devices.wish(device))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the model on inputs given in order or by name.

        It gives the one output, or a tuple of several. A model compiled from PyTorch takes and
        gives what the module does, nested in the same way, and carries the buffers that it changes.
        """
        inputs = inputs_of(self._structure, self._input_names, args, kwargs)
        if self._carries and (session := self.own_session):
            given = {name: inputs.pop(name) for name in self._states if name in inputs}
            states = {name: value for name, value in given.items() if value is not None}
            outputs = session._run_from(states, inputs)
        else:
            if self._states and (left_out := self._states.keys() - inputs.keys()):
                warnings.warn(
                    f"the state `{min(left_out)}` starts anew in each call of this model; use "
                    "`model.session()` to carry it, or `model.run` to say that it should not be",
                    stacklevel=2,
                )
            outputs = self._native.run(inputs, True, None, None)
        return result_of(self._structure, outputs)

    def run(self, inputs: Mapping[str, Any], *, timeout: float | None = None) -> dict[str, Any]:
        """Runs the model on named inputs, and gives every output by name. It carries no state.

        After `timeout` seconds, it stops with `DeadlineError`.
        """
        if timeout is not None:
            check_timeout(timeout)
        outputs = self._native.run(as_dict(inputs), True, timeout, None)
        return dict(zip(self._output_names, outputs))  # noqa: B905

    def profile(
        self,
        /,
        *args: Any,
        runs: int | None = None,
        statistic: Literal["median", "min"] = "median",
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Times each kernel over many calls with these arguments, as `tensmith profile --json` does.

        It makes `runs` calls after warming up, or else as many as take about a second.
        """
        if runs is not None and operator.index(runs) < 1:
            raise ValueError(f"runs must be at least 1, not {runs}")
        if statistic not in ("median", "min"):
            raise ValueError(f"statistic must be 'median' or 'min', not {statistic!r}")
        inputs = inputs_of(self._structure, self._input_names, args, kwargs)
        # The machine's limits are measured by kernels that are compiled on the spot.
        with _forks.held_back():
            report: dict[str, Any] = json.loads(self._native.profile(inputs, runs, statistic))
        return report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.tsm` artifact. If this fails, a file already at `path` is left as it was."""
        self._native.save(path)

    def __getstate__(self) -> dict[str, Any]:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.tsm")
            self.save(path)
            artifact = path.read_bytes()
        threads = self._requested_threads
        state: dict[str, Any] = {
            "artifact": artifact,
            "structure": self._structure,
            "threads": threads,
        }
        if self._own:
            session = self._own.fork()
            state["buffers"] = {name: session.state(name) for name in self._states}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The mapping outlives the file.
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.tsm")
            path.write_bytes(state["artifact"])
            Model.__init__(self, _native.load(path, True), state["structure"])
        self.threads = state["threads"]
        if "buffers" in state and (session := self.own_session):
            for name, value in state["buffers"].items():
                session.set_state(name, value)

    def __repr__(self) -> str:
        lines = "".join(f"\n  {line}" for line in self._native.signature().splitlines())
        return f"<tensmith.Model{lines}>"


def thread_count(threads: int | None) -> int:
    count = 0 if threads is None else operator.index(threads)
    if count < 0:
        raise ValueError(f"threads must be at least 1, or 0 for one per core, not {threads}")
    return count


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    mmap: bool = True,
    device: _devices.Choice | None = None,
) -> Model:
    """Loads a `.tsm` artifact. It is native code: load only what you would run.

    The file is mapped, so it must not be overwritten or truncated while the model lives. With
    `mmap=False` it is read into memory instead, and its weights are checked.
    """
    native = _native.load(path, bool(mmap))
    native.check_machine()
    model = Model(native)
    model.threads = threads
    if device is not None:
        model.device = device
    return model
