"""Runs models in onnxruntime and in Tensmith."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import onnx
import onnxruntime
from onnx import helper, numpy_helper
from steps import Data, Model, Value, model_of

TIMEOUT_SECONDS = 60
FATAL_ONLY = 4

onnxruntime.set_default_logger_severity(FATAL_ONLY)


class Refusal(Exception):
    """An engine gave no result."""


def run_onnxruntime(
    nodes: Sequence[onnx.NodeProto], inputs: Sequence[Value], outputs: Sequence[str], opset: int
) -> list[Value]:
    """Runs the nodes as they are written, with no graph optimisation."""
    declared = [v.declared(None if v.is_sequence else v.shape) for v in inputs]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    model = model_of(helper.make_graph(nodes, "step", declared, results), opset)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = FATAL_ONLY
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        found = session.run(None, {value.name: value.data for value in inputs})
    # Its errors share no base class.
    except Exception as error:
        raise Refusal(str(error)) from error
    values = []
    for port, data in zip(session.get_outputs(), found, strict=True):
        element = port.type.rpartition("(")[2].rstrip(")").upper()
        dtype = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(element))
        values.append(Value(port.name, data, dtype))
    return values


def save(model: Model, outputs: Sequence[Value], folder: Path) -> None:
    """Writes `model.onnx` and its inputs as `tensmith run` reads them."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("*put_*.pb"):
        stale.unlink()
    onnx.save(model.proto(outputs), folder / "model.onnx")
    for position, (value, _) in enumerate(model.inputs):
        encode = numpy_helper.from_list if value.is_sequence else numpy_helper.from_array
        (folder / f"input_{position}.pb").write_bytes(encode(value.data).SerializeToString())


def run_tensmith(
    command: Sequence[str], model: Model, outputs: Sequence[Value], folder: Path
) -> list[Data]:
    """Runs `command`, which is `tensmith run` with any options, on files in `folder`."""
    save(model, outputs, folder)
    words = [*command, f"{folder}/model.onnx", "--inputs", f"{folder}", "--output", f"{folder}"]
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise Refusal("it hung") from error
    if done.returncode != 0:
        raise Refusal(f"status {done.returncode}: {' '.join(done.stderr.split())}")
    results: list[Data] = []
    for position, value in enumerate(outputs):
        encoded = (folder / f"output_{position}.pb").read_bytes()
        if value.is_sequence:
            tensors = onnx.SequenceProto.FromString(encoded).tensor_values
            results.append([numpy_helper.to_array(tensor) for tensor in tensors])
        else:
            results.append(numpy_helper.to_array(onnx.TensorProto.FromString(encoded)))
    return results
