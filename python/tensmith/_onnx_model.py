"""An ONNX model that takes every feed that onnxruntime does, by compiling again where it must.

Compiled code has one rank for each input, and most initializers compiled in. onnxruntime takes any
shape for an input that is declared as a scalar or with no rank, and lets a call replace any
initializer that is listed as an input.
"""

from __future__ import annotations

from typing import Any

from . import _native
from ._compile import compile_source
from ._errors import Error, InputError
from ._model import Model, thread_count
from ._onnx_file import OnnxFile, Reread
from ._session_values import OrtValue

# The importer's words for an input whose rank neither the file nor the graph settles.
_OPEN_RANK = "does not say how many dims"

# For each input that may have any shape: a rank, or the shape of a scalar in further axes.
_Forms = tuple[tuple[str, int | tuple[int, ...]], ...]


class OnnxModel:
    def __init__(
        self,
        file: OnnxFile,
        options: _native._Options,
        threads: int | None,
        reread: Reread | None = None,
    ) -> None:
        """With `reread`, the model comes from that, since the file was opened some time ago."""
        thread_count(threads)
        self._file, self._options, self.threads = file, options, threads
        pinned = dict(options["shapes"])
        tensors = (x for x in file.inputs if x.type.startswith("tensor") and x.name not in pinned)
        self._any_shape = [x for x in tensors if not x.dims]
        # The model as the file declares it, unless that leaves a rank open.
        self.declared: Model | None = None
        try:
            self.declared = self._compile(reread.source() if reread else file.source, options)
        except Error as error:
            if _OPEN_RANK not in str(error) or not self._any_shape:
                raise
        names = [x.name for x in file.inputs + file.overridable]
        compiled = self.declared._input_names if self.declared else ()
        self._input_names = (*dict.fromkeys([*names, *compiled]),)
        outputs = tuple(options["fetch"] or (x.name for x in file.outputs))
        self._output_names = self.declared._output_names if self.declared else outputs
        may_compile_again = self._any_shape or file.overridable or len(file.outputs) > 1
        self._reread = reread or (Reread(file) if may_compile_again else None)
        # Each takes all the initializers that were ever fed with those forms.
        self._others: dict[_Forms, Model] = {}

    def outputs_with(self, asked: frozenset[str]) -> frozenset[str]:
        """The outputs of the least part that gives those `asked` for."""
        if self._reread is None:
            return frozenset(self._output_names)
        return frozenset(_native.onnx_outputs_with(self._reread.source(), list(asked)))

    def part(self, outputs: frozenset[str]) -> OnnxModel:
        """The model with only these outputs. It takes the same inputs."""
        options = self._options.copy()
        # In the file's order, so that the compile cache knows the part again.
        options["fetch"] = [name for name in dict.fromkeys(self._output_names) if name in outputs]
        return OnnxModel(self._file, options, self.threads, self._reread)

    def run(
        self,
        feed: dict[str, Any],
        cancel: _native.CancelFlag | None,
        launches: list[_native._Launch] | None = None,
    ) -> list[Any]:
        """Adds each launch to `launches`, if that is given."""
        if self.declared is not None:
            try:
                if launches is None:
                    return self.declared._native.run(feed, False, None, cancel)
                return _traced(self.declared, feed, cancel, launches)
            except InputError:
                if not self._file.inputs and not self._file.overridable:
                    raise
        feed = {name: x._value if isinstance(x, OrtValue) else x for name, x in feed.items()}
        feed = {name: value for name, value in feed.items() if value is not None}
        model = self._model_for(feed)
        # The importer leaves out an input that nothing reads, if it lacks the type.
        unread = {x.name for x in self._file.inputs}.difference(model._input_names)
        feed = {name: value for name, value in feed.items() if name not in unread}
        if launches is None:
            return model._native.run(feed, False, None, cancel)
        return _traced(model, feed, cancel, launches)

    def _model_for(self, feed: dict[str, Any]) -> Model:
        forms = self._forms(feed)
        model = self._others.get(forms, None if forms else self.declared)
        overridable = [x.name for x in self._file.overridable]
        taken = set(model._input_names if model else ())
        if model and all(name in taken for name in overridable if name in feed):
            return model

        options = self._options.copy()
        wanted = [name for name in overridable if name in feed or name in taken]
        options["feed"] = sorted({*options["feed"], *wanted})
        options["ranks"] = [(name, form) for name, form in forms if isinstance(form, int)]
        shapes = [(name, list(form)) for name, form in forms if isinstance(form, tuple)]
        options["shapes"] = options["shapes"] + shapes
        assert self._reread is not None
        model = self._others[forms] = self._compile(self._reread.source(), options)
        return model

    def _forms(self, feed: dict[str, Any]) -> _Forms:
        """Those of the inputs that the declared model does not take as they are."""
        # `import tensmith` does without it.
        import numpy as np

        ports = {port.name: port for port in self.declared.inputs} if self.declared else {}
        forms: list[tuple[str, int | tuple[int, ...]]] = []
        for name, _, dims in self._any_shape:
            port = ports.get(name)
            if self.declared and (port is None or port.shape is None):
                continue
            if name not in feed:
                raise InputError(f"input `{name}`: missing")
            try:
                shape = tuple(np.shape(feed[name]))
            except ValueError as cause:
                raise InputError(f"input `{name}`: {cause}") from cause
            if port is None or len(port.shape or ()) != len(shape):
                is_scalar = dims == [] and all(size == 1 for size in shape)
                forms.append((name, shape if is_scalar else len(shape)))
        return tuple(forms)

    def _compile(self, source: str | bytes, options: _native._Options) -> Model:
        model = Model(compile_source(source, options))
        model.threads = self.threads
        return model


def _traced(
    model: Model,
    feed: dict[str, Any],
    cancel: _native.CancelFlag | None,
    launches: list[_native._Launch],
) -> list[Any]:
    outputs, made = model._native.trace(feed, cancel)
    launches.extend(made)
    return outputs
