"""Saves programs together as one model, in each of the forms that TensorFlow's models come in."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from program import Program, run_line

v1 = tf.compat.v1

# The path to compile, and the options for `tensmith.compile`.
Saved = tuple[Path, dict[str, Any]]


def _outputs(programs: Sequence[Program], tensors: dict[str, Any]) -> dict[str, Any]:
    for line in (line for program in programs for line in program.lines):
        results = run_line(line, {x.name: tensors[x.name] for x in line.operands})
        tensors.update(zip(map(str, line.results), results, strict=True))
    return {f"y{x}": tensors[x.name] for program in programs for x in program.outputs()}


def _specs(programs: Sequence[Program]) -> list[tf.TensorSpec]:
    inputs = [pair for program in programs for pair in program.inputs.items()]
    return [tf.TensorSpec(shape, x.dtype, x.name) for x, shape in inputs]


def _constants(programs: Sequence[Program]) -> dict[str, Any]:
    return {x.name: x.data[0] for program in programs for x in program.constants}


def saved_model(programs: Sequence[Program], folder: Path) -> Saved:
    """Its constants of floats are variables."""
    specs, constants, module = _specs(programs), _constants(programs), tf.Module()
    module.weights = {name: tf.Variable(x) for name, x in constants.items() if x.dtype.kind == "f"}

    def serve(*inputs: Any) -> dict[str, Any]:
        held = {**constants, **module.weights}
        tensors = {name: tf.convert_to_tensor(x) for name, x in held.items()}
        tensors.update({spec.name: x for spec, x in zip(specs, inputs, strict=True)})
        return _outputs(programs, tensors)

    signature = tf.function(serve, specs, autograph=False)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder / "saved_model"), signature, options)
    return folder / "saved_model", {}


def graph_def(programs: Sequence[Program], folder: Path) -> Saved:
    """Its branches and loops are functions."""
    with tf.Graph().as_default() as graph:
        tensors = {name: tf.constant(x) for name, x in _constants(programs).items()}
        tensors.update({x.name: v1.placeholder(x.dtype, x.shape, x.name) for x in _specs(programs)})
        fetch = [tf.identity(x, name).op.name for name, x in _outputs(programs, tensors).items()]
    (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return folder / "model.pb", {"fetch": fetch}


def graph_def_v1(programs: Sequence[Program], folder: Path) -> Saved:
    """Its branches and loops are switches and frames."""
    v1.disable_control_flow_v2()
    try:
        return graph_def(programs, folder)
    finally:
        v1.enable_control_flow_v2()


Format = Callable[[Sequence[Program], Path], Saved]
FORMATS: list[Format] = [saved_model, graph_def, graph_def_v1]
