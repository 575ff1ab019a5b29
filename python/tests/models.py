"""Small ONNX models that several test files use."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx

TESTS = Path(__file__).parent
DIGITS = TESTS.parents[1] / "examples/digits/model.onnx"


def parse(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def sum_and_difference():
    return parse(
        """(float[n, 3] a, float[n, 3] b) => (float[n, 3] sum, float[n, 3] difference) {
            sum = Add(a, b)
            difference = Sub(a, b)
        }"""
    )


def counter():
    """Adds 1 to `x` for as many trips as it is asked."""
    return parse(
        """(int64 trips, double x) => (double y) {
            y = Loop(trips, , x) <body = b (int64 i, bool go, double v) => (bool more, double w) {
                more = Identity(go)
                one = Constant<value = double {1}>()
                w = Add(v, one)
            }>
        }"""
    )


FOREVER = 2**62
WEIGHT = np.random.default_rng(0).integers(-4, 5, (256, 256)).astype(np.float32)


def product():
    """Large enough to need the thread pool, and exact on small integers."""
    return parse("(float[n, 256] x) => (float[n, 256] y) { y = MatMul(x, w) }", w=WEIGHT)


def rows(seed):
    return np.random.default_rng(seed).integers(-4, 5, (64, 256)).astype(np.float32)


def run_python(code, *arguments):
    """What a script prints in a fresh interpreter, where it can import this file."""
    code = f"import sys; sys.path.append({str(TESTS)!r})\n{textwrap.dedent(code)}"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
