"""Times a whole call from Python on models that do next to nothing.

Each time includes the run itself, so it is an upper bound on what Python adds.

    pip install tensmith onnx; python scripts/call_overhead.py
"""

import importlib.util
import statistics
import timeit
from collections.abc import Callable

import numpy as np
import onnx

import tensmith

CALLS = 2_000
REPEATS = 25


def negations(count: int) -> bytes:
    """A model with `count` inputs, and as many outputs."""
    inputs = ", ".join(f"float[n] x{index}" for index in range(count))
    outputs = ", ".join(f"float[n] y{index}" for index in range(count))
    nodes = " ".join(f"y{index} = Neg(x{index})" for index in range(count))
    text = f'<ir_version: 10, opset_import: ["": 21]> g ({inputs}) => ({outputs}) {{ {nodes} }}'
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def calls(count: int) -> dict[str, Callable[[], object]]:
    """Each way to call the model, by name."""
    source = negations(count)
    feed = {f"x{index}": np.ones(4, np.float32) for index in range(count)}
    arrays = list(feed.values())
    model, session = tensmith.compile(source), tensmith.InferenceSession(source)
    ways = {
        "model(...)": lambda: model(*arrays),
        "model.run": lambda: model.run(feed),
        "InferenceSession.run": lambda: session.run(None, feed),
    }
    if importlib.util.find_spec("torch"):
        import torch

        tensors = [torch.from_numpy(array) for array in arrays]
        ways["model(...) on torch tensors"] = lambda: model(*tensors)
    if importlib.util.find_spec("onnxruntime"):
        import onnxruntime

        theirs = onnxruntime.InferenceSession(source)
        ways["onnxruntime"] = lambda: theirs.run(None, feed)
    return ways


def main() -> None:
    for count in (1, 3, 24):
        print(f"{count} in, {count} out")
        for name, call in calls(count).items():
            seconds = statistics.median(timeit.repeat(call, number=CALLS, repeat=REPEATS)) / CALLS
            print(f"  {name:30} {seconds * 1e6:6.1f} us")


if __name__ == "__main__":
    main()
