import os
from typing import Any, TypeAlias, TypedDict, final

import numpy as np

__all__ = [
    "CancelFlag",
    "Model",
    "__version__",
    "checksums",
    "command",
    "compile",
    "load",
    "onnx_header",
]
__version__: str

_Path: TypeAlias = str | os.PathLike[str]
_Dims: TypeAlias = list[int | str | None]
_ValueInfo: TypeAlias = tuple[str, str, _Dims | None]
_PortFields: TypeAlias = tuple[str, np.dtype[Any], tuple[int | str | None, ...] | None, bool, bool]

class _Options(TypedDict):
    shapes: list[tuple[str, list[int]]]
    ranks: list[tuple[str, int]]
    fetch: list[str]
    feed: list[str]
    signature: str | None
    operator_files: dict[str, str]
    operator_texts: dict[str, str]
    target: str | None
    weights: str | None
    typical: dict[str, int]
    records: _Path | None
    cache: bool

class _Header(TypedDict):
    ir_version: int
    producer_name: str
    domain: str
    model_version: int | None
    description: str
    graph_name: str
    graph_description: str
    metadata: list[tuple[str, str]]
    inputs: list[_ValueInfo]
    outputs: list[_ValueInfo]
    initializers: list[str]
    external_files: list[str]

@final
class CancelFlag:
    raised: bool

@final
class Model:
    def run(
        self, inputs: dict[str, Any], mirror: bool, timeout: float | None, cancel: CancelFlag | None
    ) -> list[Any]: ...
    def profile(self, inputs: dict[str, Any], runs: int | None, statistic: str) -> str: ...
    def save(self, path: _Path) -> None: ...
    def check_cpu(self) -> None: ...
    def inputs(self) -> list[_PortFields]: ...
    def outputs(self) -> list[_PortFields]: ...
    def signature(self) -> str: ...
    def threads(self) -> int: ...
    def set_threads(self, threads: int) -> None: ...

def checksums(arrays: list[np.ndarray], threads: int) -> list[int]: ...
def command(words: list[str]) -> int: ...
def compile(source: bytes | _Path, options: _Options) -> Model: ...
def load(path: _Path, mmap: bool) -> Model: ...
def onnx_header(source: bytes | _Path) -> _Header: ...
