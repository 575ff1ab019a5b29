"""ONNX's backend interface. `full/test_onnx_runner.py` has ONNX's own runner drive it."""

import numpy as np
import onnx
import pytest
from models import WEIGHT, parse, sum_and_difference
from numpy.testing import assert_array_equal

import tensmith.backend

A = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_a_prepared_model_takes_a_list_or_a_mapping():
    prepared = tensmith.backend.prepare(sum_and_difference(), threads=1, rtol=0.1)
    for inputs in ([A, 2 * A], {"b": 2 * A, "a": A}):
        outputs = prepared.run(inputs)
        assert_array_equal(outputs[0], 3 * A)
        assert_array_equal(outputs["difference"], -A)
    assert_array_equal(tensmith.backend.run_model(sum_and_difference(), [A, A]).sum, 2 * A)


def test_initializers_and_open_ranks_are_fed():
    model = parse("(float[256, 256] w, float[] x) => (float[] y) { y = Add(x, w) }", w=WEIGHT)
    prepared = tensmith.backend.prepare(model)
    assert_array_equal(prepared.run([WEIGHT[0]]).y, WEIGHT[0] + WEIGHT)
    assert_array_equal(prepared.run([WEIGHT, 2 * WEIGHT]).y, 3 * WEIGHT)


def test_one_node_runs_at_the_opset_asked_for():
    clip = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_array_equal(tensmith.backend.run_node(clip, [A, np.float32(2)]).y, np.minimum(A, 2))
    old = onnx.helper.make_node("Clip", ["x"], ["y"], max=3.0)
    assert_array_equal(tensmith.backend.run_node(old, [A], opset_version=9).y, np.minimum(A, 3))


def test_only_the_cpu_is_supported():
    assert tensmith.backend.supports_device("CPU")
    assert not tensmith.backend.is_compatible(sum_and_difference(), "CUDA:1")
    with pytest.raises(tensmith.UnsupportedError, match="CUDA"):
        tensmith.backend.prepare(sum_and_difference(), "CUDA")
