"""`operators=`, with the definitions that docs/custom-operators.md shows."""

import re

import numpy as np
import onnx
import pytest
from models import TESTS

import tensmith
import tensmith.backend

DOCS = (TESTS.parents[1] / "docs/custom-operators.md").read_text()
SWISH, GATED = re.findall(r"```tsir\n(.*?)```", DOCS, re.DOTALL)
X = np.linspace(-3, 3, 12, dtype=np.float32).reshape(2, 6)


def parse(graph):
    header = '<ir_version: 10, opset_import: ["": 21, "com.example": 1]>'
    return onnx.parser.parse_model(f"{header} g {graph}")


MODEL = parse(
    """(float[n, 6] x) => (float[n, 6] y) {
        plain = com.example.Swish(x)
        y = com.example.Swish<beta = 0.5>(plain)
    }"""
)


def assert_swished_twice(y):
    plain = X / (1 + np.exp(-X))
    np.testing.assert_allclose(y, plain / (1 + np.exp(-0.5 * plain)), rtol=1e-5)


def test_a_definition_is_a_path_or_text(tmp_path):
    path = tmp_path / "swish.tsir"
    path.write_text(SWISH)
    for definition in (path, str(path), SWISH):
        model = tensmith.compile(MODEL, operators={"com.example.Swish": definition})
        assert_swished_twice(model(X))


def test_sessions_and_the_backend_take_operators():
    operators = {"com.example.Swish": SWISH}
    session = tensmith.InferenceSession(MODEL.SerializeToString(), operators=operators)
    assert_swished_twice(*session.run(None, {"x": X}))
    assert_swished_twice(*tensmith.backend.prepare(MODEL, operators=operators).run([X]))


def test_sizes_come_from_dims_and_attributes():
    model = parse(
        """(float[n, m] x, float[b] bias) => (float[n, 2] y, float[n] sums) {
            y, sums = com.example.Gated<top = 2>(x, bias)
        }"""
    )
    model = tensmith.compile(model, operators={"com.example.Gated": GATED})
    bias = np.float32([1, 2, 3])
    y, sums = model(X, bias)
    expected = X[:, :2] * X[:, 3:5] + bias[:2]
    np.testing.assert_allclose(y, expected, rtol=1e-5)
    np.testing.assert_allclose(sums, expected.sum(1), rtol=1e-5)
    with pytest.raises(tensmith.Error, match="top is 2, but there are 1 columns"):
        model(X[:, :2], bias[:1])
    with pytest.raises(tensmith.Error, match=r"`2\*half` is 4, but is given 6"):
        model(X, bias[:2])


def test_a_changed_text_is_compiled_again():
    texts = (SWISH, SWISH.replace("mul(%x, %gate)", "mul(%gate, %gate)"))
    first, second = (tensmith.compile(MODEL, operators={"com.example.Swish": t}) for t in texts)
    assert first(X).min() < 0 < second(X).min()


@pytest.mark.parametrize(
    ("operators", "error", "words"),
    [
        (None, tensmith.UnsupportedError, "operators="),
        ({"com.example.Swish": "absent.tsir"}, FileNotFoundError, "absent.tsir"),
        ({"com.example.Swish": "func f() {"}, tensmith.Error, "text for com.example.Swish: line 1"),
        ({"com.example.Swish": np.tanh}, TypeError, "path or the text"),
        (["com.example.Swish=swish.tsir"], TypeError, "must be a mapping"),
    ],
)
def test_wrong_operators_are_refused(operators, error, words):
    with pytest.raises(error, match=words):
        tensmith.compile(MODEL, operators=operators)
