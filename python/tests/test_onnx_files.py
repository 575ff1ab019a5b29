"""What ONNX files leave open, through compiled code and artifacts."""

import numpy as np
import pytest
from models import parse

import tensmith


def saved_and_loaded(model, tmp_path, **options):
    tensmith.compile(model, **options).save(tmp_path / "model.tsm")
    return tensmith.load(tmp_path / "model.tsm")


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_one_name_may_stand_for_two_sizes(tmp_path):
    source = parse(
        """(float[batch, seq, 2] a, float[batch, seq, 2] b) => (float[] y) {
            keys = Transpose<perm = [0, 2, 1]>(b)
            y = MatMul(a, keys)
        }"""
    )
    model = saved_and_loaded(source, tmp_path)
    shapes = [tuple(port.shape) for port in (*model.inputs, *model.outputs)]
    assert shapes == [("batch", "seq", 2), ("batch", "seq", 2), ("batch", "seq", "seq")]
    a, b = counting(2, 1, 2), counting(2, 5, 2)
    np.testing.assert_array_equal(model(a, b), a @ b.transpose(0, 2, 1))
    with pytest.raises(tensmith.InputError, match="`batch` is 3 here but 2 in `a`"):
        model(a, counting(3, 5, 2))


def test_the_rank_of_an_output_may_follow_the_sizes(tmp_path):
    source = parse(
        """(float[n, 1, 3] x) => (float[n, 2] y) {
            rows = Squeeze(x)
            y = MatMul(rows, w)
        }""",
        w=counting(3, 2),
    )
    model = saved_and_loaded(source, tmp_path)
    assert not model.outputs[0].optional
    for rows in (4, 1):
        x = counting(rows, 1, 3)
        np.testing.assert_array_equal(model(x), x.squeeze() @ counting(3, 2), strict=True)


def test_a_small_listed_initializer_can_be_fed_to_an_artifact(tmp_path):
    source = parse(
        "(float[2] shift, float[n, 2] x) => (float[n, 2] y) { y = Add(x, shift) }",
        shift=counting(2),
    )
    model, x = saved_and_loaded(source, tmp_path), counting(3, 2)
    np.testing.assert_array_equal(model(x), x + counting(2))
    np.testing.assert_array_equal(model(x, shift=-counting(2)), x - counting(2))


def test_halves_do_not_overflow_between_operators():
    source = parse(
        """(float16[n, 64] x) => (float16[n, 64] y) {
            scores = MatMul(x, w)
            y = Softmax(scores)
        }""",
        w=np.full((64, 64), 300, np.float16),
    )
    y = tensmith.compile(source)(np.full((3, 64), 300, np.float16))
    np.testing.assert_array_equal(y, np.full((3, 64), 1 / 64, np.float16), strict=True)


def test_a_channel_in_other_units_hides_no_outlier_from_a_convolution():
    random = np.random.default_rng(0)
    w = random.standard_normal((32, 32, 3, 3), np.float32) / 17
    x = random.standard_normal((1, 32, 24, 24), np.float32)
    w[:, 0] *= 1e-5
    x[:, 0] += 1e5
    source = parse("(float[1, 32, 24, 24] x) => (float[] y) { y = Conv(x, w) }", w=w)
    model = tensmith.compile(source)
    clean = model(x)
    x[0, 1, 9, 9] = -3e7
    is_apart = np.ones(clean.shape, bool)
    is_apart[..., 7:10, 7:10] = False
    np.testing.assert_allclose(model(x)[is_apart], clean[is_apart], atol=1e-4)
