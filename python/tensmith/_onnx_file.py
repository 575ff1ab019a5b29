"""What an ONNX file declares, and a way to read the same model again later."""

import os
from pathlib import Path
from typing import NamedTuple

from . import _native
from ._errors import FileError

Dim = int | str | None

# Before this version of the format, every initializer had to be listed as an input.
_FIRST_IR_WITH_DEFAULTS = 4
# A file up to this size is kept in memory, so that it may be deleted or replaced.
_KEPT_BYTES = 16 << 20


class Declared(NamedTuple):
    """An input or an output."""

    name: str
    type: str
    dims: list[Dim] | None


class OnnxFile:
    """The lists are empty for a model in another format."""

    def __init__(self, source: str | bytes) -> None:
        self.source = source
        self.header = _native.onnx_header(source)
        names = set(self.header["initializers"])
        inputs = [Declared(*fields) for fields in self.header["inputs"]]
        self.inputs = [x for x in inputs if x.name not in names]
        has_defaults = self.header["ir_version"] >= _FIRST_IR_WITH_DEFAULTS
        self.overridable = [x for x in inputs if x.name in names and has_defaults]
        self.outputs = [Declared(*fields) for fields in self.header["outputs"]]
        self._external = set(self.header["external_files"])

    def size(self) -> int:
        """In bytes, with the external data."""
        if isinstance(self.source, bytes):
            return len(self.source)
        path = Path(self.source)
        states = map(_state, [path, *(path.parent / name for name in self._external)])
        return sum(state[1] for state in states if state)


class Reread:
    """The model of an `OnnxFile` as it is now, or an error if that is lost."""

    def __init__(self, file: OnnxFile) -> None:
        self._source = file.source
        self._states: dict[Path, tuple[int, ...] | None] = {}
        if isinstance(file.source, str):
            path = Path(file.source).absolute()
            if not file._external and path.stat().st_size <= _KEPT_BYTES:
                self._source = path.read_bytes()
            else:
                self._source = str(path)
                paths = [path, *(path.parent / name for name in file._external)]
                self._states = {path: _state(path) for path in paths}

    def source(self) -> str | bytes:
        for path, state in self._states.items():
            if _state(path) != state:
                raise FileError(
                    f"these inputs need the model to be compiled again, but {path} has changed or "
                    "is gone; keep the file, or make a new session"
                )
        return self._source


def _state(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
