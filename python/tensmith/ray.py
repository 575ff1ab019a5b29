"""Batch prediction with Ray Data.

predictor = tensmith.ray.predictor("model.tsm", inputs={"x": "image"})
dataset.map_batches(predictor, batch_size=64, num_cpus=2)
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import ray
from filelock import FileLock

import tensmith

__all__ = ["predictor"]


def predictor(
    model: tensmith.Model | str | os.PathLike[str],
    *,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    keep: Iterable[str] | None = None,
) -> type:
    """A class for `Dataset.map_batches` that runs a model on each batch.

    The artifact goes to each node once, through Ray's object store. Each actor loads it once, and
    runs it on as many threads as the actor has CPUs.

    Args:
        model: A compiled model, or the path of a `.tsm` file on this machine.
        inputs: The column for each of the model's inputs, if not the one of the same name.
        outputs: The outputs to return, with a column for each. The default is all, by their names.
        keep: The columns to pass through. The default is all that are not inputs.
    """
    if isinstance(model, str | os.PathLike):
        model = tensmith.load(model)
    if not isinstance(model, tensmith.Model):
        raise TypeError(
            f"`model` must be a tensmith.Model or the path of a .tsm file, not a "
            f"{type(model).__name__}; call tensmith.compile on it first"
        )
    columns = _Columns.of(model, inputs, outputs, keep)
    artifact = _Artifact.put(model)

    class TensmithPredictor:
        """One actor's model. A subclass may use `model`, and wrap `__call__`."""

        def __init__(self) -> None:
            cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
            self.model = tensmith.load(artifact.local_path(), threads=max(int(cpus), 1))

        def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return columns.predict(self.model, batch)

    return TensmithPredictor


@dataclass(frozen=True)
class _Artifact:
    """A `.tsm` file in the object store."""

    contents: Any
    digest: str

    @staticmethod
    def put(model: tensmith.Model) -> "_Artifact":
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.tsm")
            model.save(path)
            # An array, unlike bytes, is read from the store without a copy.
            contents = np.fromfile(path, np.uint8)
        return _Artifact(ray.put(contents), hashlib.sha256(contents.data).hexdigest())

    def local_path(self) -> Path:
        """This node's copy. Its first actor writes it, and all map it and so share the weights."""
        context = ray.get_runtime_context()
        # Ray 2.52 has no public way to this folder.
        session = Path(context.worker.node.get_session_dir_path())
        folder = session / f"tensmith-{context.get_node_id()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"{self.digest}.tsm"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                partial = path.with_suffix(".partial")
                partial.write_bytes(ray.get(self.contents).data)
                partial.replace(path)
        return path


@dataclass(frozen=True)
class _Columns:
    """The column of each input and output, and the columns that are passed through."""

    inputs: dict[str, str]
    optional: frozenset[str]
    outputs: dict[str, str]
    keep: tuple[str, ...] | None

    @staticmethod
    def of(
        model: tensmith.Model,
        inputs: Mapping[str, str] | None,
        outputs: Mapping[str, str] | None,
        keep: Iterable[str] | None,
    ) -> "_Columns":
        own_inputs = {port.name: port.name for port in model.inputs}
        own_outputs = {port.name: port.name for port in model.outputs}
        for kind, given, own in (("input", inputs, own_inputs), ("output", outputs, own_outputs)):
            if not isinstance(given, Mapping | None):
                raise TypeError(f"`{kind}s` must map the model's {kind}s to columns")
            for name in given or ():
                if name not in own:
                    raise ValueError(f"the model has no {kind} {name!r}; it has {list(own)}")
        if isinstance(keep, str):
            raise TypeError(f"`keep` must be a list of columns, such as [{keep!r}]")
        inputs, outputs = dict(inputs or {}), dict(own_outputs if outputs is None else outputs)
        if not outputs or len(set(outputs.values())) < len(outputs):
            raise ValueError("`outputs` must name at least one output, each with its own column")
        optional = frozenset(port.name for port in model.inputs if port.optional) - inputs.keys()
        return _Columns(own_inputs | inputs, optional, outputs, None if keep is None else (*keep,))

    def predict(
        self, model: tensmith.Model, batch: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        if not isinstance(batch, Mapping):
            raise TypeError(
                f"a batch is a {type(batch).__name__}; pass batch_format='numpy' to map_batches"
            )
        kept = self._kept(batch)
        feed = {
            name: _stacked(_column(batch, column, f"input {name!r}; see `inputs`"), column)
            for name, column in self.inputs.items()
            if column in batch or name not in self.optional
        }
        results = model.run(feed)
        rows = len(next(iter(batch.values())))
        for name in self.outputs:
            if (shape := np.shape(results[name]))[:1] != (rows,):
                raise ValueError(
                    f"output {name!r} has the shape {shape}, not a row for each of the batch's "
                    f"{rows}; leave it out of `outputs`"
                )
        return kept | {column: results[name] for name, column in self.outputs.items()}

    def _kept(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        others = (column for column in batch if column not in self.inputs.values())
        names = others if self.keep is None else self.keep
        kept = {column: _column(batch, column, "`keep`") for column in names}
        for name, column in self.outputs.items():
            if column in kept:
                raise ValueError(
                    f"output {name!r} would replace the column {column!r}; "
                    "give it another in `outputs`, or leave that out of `keep`"
                )
        return kept


def _column(batch: Mapping[str, np.ndarray], column: str, purpose: str) -> np.ndarray:
    if column not in batch:
        raise tensmith.InputError(
            f"the dataset has the columns {list(batch)}, but no {column!r} for {purpose}"
        )
    return batch[column]


def _stacked(values: np.ndarray, column: str) -> np.ndarray:
    """A column as one array. Ray gives a column of lists, as in Parquet, as an array of arrays."""
    if values.dtype != object:
        return values
    try:
        return np.array(_nested(values))
    except ValueError:
        raise tensmith.InputError(
            f"the rows of column {column!r} differ in shape; pad or resize them first"
        ) from None


def _nested(values: Any) -> Any:
    is_boxed = isinstance(values, np.ndarray) and values.dtype == object
    return [_nested(row) for row in values] if is_boxed else values
