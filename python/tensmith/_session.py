"""onnxruntime's `InferenceSession`, on a compiled model."""

from __future__ import annotations

import os
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _compile, _session_metadata
from ._calls import as_dict
from ._errors import Error, InputError
from ._forks import PerProcess
from ._onnx_file import OnnxFile
from ._onnx_model import OnnxModel
from ._onnx_parts import OnnxParts
from ._session_binding import IOBinding
from ._session_errors import BINDING, LOADING, RUNNING, as_onnxruntime
from ._session_metadata import ModelMetadata, NodeArg, declared_arg, node_arg
from ._session_options import (
    CPU_PROVIDER,
    RunOptions,
    SessionOptions,
    check_providers,
    flag_of,
    session_options,
)
from ._session_profile import Profile
from ._session_values import OrtValue, content

if TYPE_CHECKING:
    from concurrent.futures import Executor


def _threads_for_runs() -> Executor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="tensmith-run")


_background = PerProcess(_threads_for_runs)


class InferenceSession:
    """Takes the place of `onnxruntime.InferenceSession`. Many threads may run it at once.

    Making one compiles the model, or finds it in the compile cache. `operators` is as in
    `tensmith.compile`, and takes the place of a library of custom operators.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        disabled_optimizers: Any = None,
        enable_fallback: Any = None,
        operators: Mapping[str, str | os.PathLike[str]] | None = None,
        **others: Any,
    ) -> None:
        if not isinstance(path_or_bytes, (str, bytes, os.PathLike)):
            raise TypeError(f"cannot load a {type(path_or_bytes).__name__}; give a path or bytes")
        self._sess_options = options = session_options(sess_options)
        check_providers(providers)
        if others:
            warnings.warn(f"Tensmith: the keywords {list(others)} are ignored", stacklevel=2)

        # Programs read these, as they do `_sess_options`, although onnxruntime has them private.
        source = _compile.path_or_bytes(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._providers = self.get_providers()

        profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        try:
            self._open_model(OnnxFile(options._completed(source)), operators)
        except Error as error:
            as_onnxruntime(error, LOADING)
            raise
        self._profile, self._profiling_start_time_ns = profile, 0
        if profile is not None:
            profile.add("session_initialization", None, [])
            self._profiling_start_time_ns = profile.start_time_ns
            # As in onnxruntime, the file is written at the session's end if not before.
            self._write_profile = weakref.finalize(self, profile.write)

    def _open_model(
        self, file: OnnxFile, operators: Mapping[str, str | os.PathLike[str]] | None
    ) -> None:
        options = self._sess_options
        self._header = file.header
        self._inputs = _session_metadata.input_args(file, options._sizes, options._denoted)
        self._overridable = [declared_arg(x, options._sizes) for x in file.overridable]
        self._outputs = [declared_arg(x, options._sizes) for x in file.outputs]
        pinned = _session_metadata.pinned_shapes(file, self._inputs)
        compile_options = _compile.options_of(pinned, operators=operators)
        self._model = OnnxModel(file, compile_options, options.intra_op_num_threads)
        self._parts = OnnxParts(self._model, file.size())

        if compiled := self._model.declared:
            shapes = {arg.name: arg.shape for arg in self._outputs}
            self._outputs = [node_arg(port, shapes.get(port.name)) for port in compiled.outputs]
            if not file.outputs:
                # The model is in another format.
                self._inputs = [node_arg(port, None) for port in compiled.inputs]
        self._output_types = {arg.name: arg.type for arg in self._outputs}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all if none is named, and gives them as NumPy arrays.

        The first call for only some of the outputs can need a compilation.
        """
        try:
            return self._run_feed(_names(output_names), as_dict(input_feed), run_options)
        except Error as error:
            as_onnxruntime(error, RUNNING)
            raise

    def _run_feed(
        self, names: tuple[str, ...], feed: dict[str, Any], run_options: RunOptions | None
    ) -> list[Any]:
        cancel = None if run_options is None else flag_of(run_options)
        if cancel is not None and cancel.raised:
            raise Error("the run was cancelled")
        profile = self._profile
        if profile is None:
            if not names:
                return self._model.run(feed, cancel)
            return self._parts.run(names, feed, cancel, None)
        start, launches = time.perf_counter_ns(), list[Any]()
        outputs = self._parts.run(names or self._model._output_names, feed, cancel, launches)
        profile.add("model_run", start, launches)
        return outputs

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, from and to `OrtValue`s."""
        names = _names(output_names) or self._model._output_names
        feed = {name: content(value) for name, value in input_dict_ort_values.items()}
        outputs = zip(names, InferenceSession.run(self, names, feed, run_options), strict=True)
        return [OrtValue(output, self._output_types[name]) for name, output in outputs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Starts a `run` in another thread, which then calls `callback(outputs, user_data, error)`.

        `error` is empty if the run succeeded. Do not write the inputs until then. Python waits for
        all such runs before it exits.
        """
        names, feed = _names(output_names), dict(as_dict(input_feed))
        if not callable(callback):
            raise TypeError(f"callback must be callable, not a {type(callback).__name__}")
        for arg in self._inputs:
            if arg.name not in feed and not arg.type.startswith("optional"):
                raise InputError(f"input `{arg.name}`: missing")

        def work() -> None:
            # The pool would keep quiet about an exception, and the caller would wait for ever.
            try:
                outputs, problem = self._run_feed(names, feed, run_options), ""
            except Exception as error:  # noqa: BLE001
                outputs, problem = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, problem)
            except Exception:  # noqa: BLE001
                sys.excepthook(*sys.exc_info())

        _background.get().submit(work)

    def io_binding(self) -> IOBinding:
        """A new binding, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the bound outputs from the bound inputs."""
        if getattr(iobinding, "_session", None) is not self:
            raise ValueError("the binding is not this session's; make one with `io_binding()`")
        try:
            iobinding._run(run_options)
        except Error as error:
            as_onnxruntime(error, BINDING)
            raise

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, in order."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in order."""
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The initializers that `run` may be fed. The first time, that can need a compilation."""
        return list(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        """The producer, the descriptions and the metadata in the model's file."""
        return _session_metadata.metadata(self._header)

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The CPU, by onnxruntime's name for it."""
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU, which has no options."""
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """Warns of providers other than the CPU."""
        check_providers(providers)

    def disable_fallback(self) -> None:
        """Does nothing: there is only the CPU."""

    def enable_fallback(self) -> None:
        """Does nothing: there is only the CPU."""

    def end_profiling(self) -> str:
        """Stops profiling, writes the profile and gives its file's name. That is empty if none."""
        profile, self._profile = self._profile, None
        return "" if profile is None else self._write_profile() or ""

    def get_profiling_start_time_ns(self) -> int:
        """When the profile began, by `time.time_ns`. It is 0 if there is none."""
        return self._profiling_start_time_ns


def _names(output_names: Sequence[str] | None) -> tuple[str, ...]:
    if not output_names:
        return ()
    if isinstance(output_names, str):
        raise TypeError(f"output_names must be a list, such as [{output_names!r}], or None")
    return tuple(output_names)
