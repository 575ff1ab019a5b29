"""onnxruntime's options, for `InferenceSession`."""

import enum
import operator
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from . import _native
from ._errors import InputError, UnsupportedError
from ._onnx_initializers import with_initializers
from ._session_values import OrtValue, content

CPU_PROVIDER = "CPUExecutionProvider"

# Entries that tune onnxruntime's threads and memory, and so change no result.
_HARMLESS_ENTRIES = (
    "session.intra_op.allow_spinning",
    "session.inter_op.allow_spinning",
    "session.force_spinning_stop",
    "session.dynamic_block_base",
    "session.disable_prepacking",
    "session.use_env_allocators",
    "session.use_device_allocator_for_initializers",
    "session.intra_op_thread_affinities",
    "memory.enable_memory_arena_shrinkage",
)
# Where the external data of a model is, if that is given as bytes.
_FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"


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

    `intra_op_num_threads`, profiling, free dimension overrides and initializers take effect.
    `optimized_model_filepath` causes a warning. The rest tune onnxruntime's insides, and do nothing.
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
    _denoted: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _files: dict[str, memoryview] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, dim_name: str, dim_value: int, /) -> None:
        """Fixes a named dim. Inputs that then have no free dim are compiled for that shape."""
        self._sizes[dim_name] = operator.index(dim_value)

    def add_free_dimension_override_by_denotation(self, denotation: str, dim_value: int, /) -> None:
        """Fixes the inputs' free dims that the file gives this meaning, such as `DATA_BATCH`."""
        self._denoted[denotation.lower()] = operator.index(dim_value)

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces an initializer by one of its type and shape, as that is when a session is made."""
        self._initializers[name] = content(value)

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """As `add_initializer`, for each. Their files are then not needed."""
        if len(names) != len(values):
            raise InputError(f"got {len(names)} names for {len(values)} initializers")
        self._initializers.update(zip(names, map(content, values), strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of files of external data, by their names in the model."""
        if not len(names) == len(buffers) == len(lengths):
            raise InputError("expected as many names as buffers and lengths")
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._files[os.path.normpath(name)] = memoryview(buffer).cast("B")[:length]

    def add_provider(self, provider_name: str, provider_options: dict[str, str], /) -> None:
        """Warns of a provider other than the CPU."""
        check_providers([provider_name])

    def has_providers(self) -> bool:
        """False: there is only the CPU, which needs no adding."""
        return False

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

    def _completed(self, source: str | bytes) -> str | bytes:
        """The model with the initializers and the external data that these options give."""
        folder = self._entries.get(_FOLDER_ENTRY, "") if isinstance(source, bytes) else ""
        if self._initializers or self._files or folder:
            return with_initializers(source, self._initializers, self._files, folder)
        return source


def session_options(given: Any) -> SessionOptions:
    """What a session is given, as ours. Warns of what will be ignored."""
    options = SessionOptions() if given is None else given
    if not isinstance(options, SessionOptions):
        if type(given).__name__ != "SessionOptions":
            raise TypeError(f"sess_options must be a tensmith.SessionOptions, not {type(given)}")
        _warn(
            "these are onnxruntime's own SessionOptions, whose entries, dimension overrides and "
            "initializers cannot be read and are ignored; make them after replace_onnxruntime()",
            depth=4,
        )
        names = (x.name for x in fields(SessionOptions) if x.init and hasattr(given, x.name))
        options = SessionOptions(**{name: getattr(given, name) for name in names})
    if options.optimized_model_filepath:
        _warn("optimized_model_filepath is ignored; use tensmith.compile(...).save", depth=4)
    return options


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


def flag_of(options: RunOptions) -> _native.CancelFlag:
    if not isinstance(options, RunOptions):
        raise TypeError(f"run_options must be a tensmith.RunOptions, not {type(options)}")
    return options._flag


def _warn(message: str, depth: int) -> None:
    warnings.warn(f"Tensmith: {message}", stacklevel=depth)


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if key not in _HARMLESS_ENTRIES and key != _FOLDER_ENTRY:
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
