"""onnxruntime's options and module-level functions, for `InferenceSession`."""

import enum
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._errors import UnsupportedError

CPU_PROVIDER = "CPUExecutionProvider"

# Entries that tune onnxruntime's threads and memory, and so change no result.
_HARMLESS_ENTRIES = (
    "session.intra_op.allow_spinning",
    "session.inter_op.allow_spinning",
    "session.force_spinning_stop",
    "session.dynamic_block_base",
    "session.disable_prepacking",
    "session.use_env_allocators",
    "memory.enable_memory_arena_shrinkage",
)


class GraphOptimizationLevel(enum.IntEnum):
    """onnxruntime's levels. Tensmith optimises fully at each."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """onnxruntime's modes. In each, Tensmith runs one kernel at a time on all its threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """onnxruntime's orders. Tensmith fixes its own when it compiles."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """The options of an `InferenceSession`.

    `intra_op_num_threads` and free dimension overrides take effect. `enable_profiling` and
    `optimized_model_filepath` cause a warning. The rest tune onnxruntime's insides, and do nothing.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, dim_name: str, dim_value: int, /) -> None:
        """Fixes a named dim. Inputs that then have no free dim are compiled for that shape."""
        self._sizes[dim_name] = dim_value

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Keeps the entry, and warns if onnxruntime would do more with it than tune itself."""
        _add_entry(self._entries, key, value)

    def get_session_config_entry(self, key: str, /) -> str:
        """The value of an entry that was added."""
        return _get_entry(self._entries, key)

    def register_custom_ops_library(self, path: str, /) -> None:
        """Always refuses."""
        raise UnsupportedError(
            f"Tensmith cannot use onnxruntime's custom operators in {path}; define each by a .tsir "
            "function, with `InferenceSession(..., operators={name: path})`"
        )

    def _warn_of_ignored(self) -> None:
        if self.enable_profiling:
            _warn("enable_profiling is ignored; use the command `tensmith profile`", depth=4)
        if self.optimized_model_filepath:
            _warn("optimized_model_filepath is ignored; use tensmith.compile(...).save", depth=4)


class RunOptions:
    """The options of `InferenceSession.run`. Only `terminate` takes effect."""

    __slots__ = (
        "_entries",
        "_flag",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._flag = _native.CancelFlag()
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

    @property
    def terminate(self) -> bool:
        """While this is true, runs with these options stop with an `Error`."""
        return self._flag.raised

    @terminate.setter
    def terminate(self, terminate: bool) -> None:
        self._flag.raised = bool(terminate)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Keeps the entry, and warns if onnxruntime would do more with it than tune itself."""
        _add_entry(self._entries, key, value)

    def get_run_config_entry(self, key: str, /) -> str:
        """The value of an entry that was added."""
        return _get_entry(self._entries, key)


def _warn(message: str, depth: int) -> None:
    warnings.warn(f"Tensmith: {message}", stacklevel=depth)


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if key not in _HARMLESS_ENTRIES:
        _warn(f"the configuration entry {key!r} is ignored", depth=4)
    entries[key] = value


def _get_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry {key!r}")
    return entries[key]


def check_providers(providers: Sequence[Any] | None) -> None:
    """Warns of providers other than the CPU, as onnxruntime does of those that it lacks."""
    if isinstance(providers, str):
        raise TypeError(f"providers must be a list, such as [{CPU_PROVIDER!r}]")
    for provider in providers or ():
        name = provider[0] if isinstance(provider, tuple) else provider
        if name != CPU_PROVIDER:
            _warn(f"the provider {name!r} is not available; the model runs on the CPU", depth=4)


def get_available_providers() -> list[str]:
    """The CPU, by onnxruntime's name for it."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """The CPU, by onnxruntime's name for it."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """Always `"CPU"`."""
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """Does nothing: the library writes no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Does nothing: the library writes no log."""


def disable_telemetry_events() -> None:
    """Does nothing: Tensmith has no telemetry."""
