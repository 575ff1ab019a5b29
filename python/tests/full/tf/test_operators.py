"""Ops whose rules are TensorFlow's own."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from beside_tensorflow import compare, compiled, counting

import tensmith

BANDS = [(-1, 1), (0, 2), (1, 2), (-2, -1), (-2, 0), (1, 1), -1]


@pytest.mark.parametrize("align", ["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT", "V2"])
def test_several_diagonals(align):
    version, options = ("V2", {}) if align == "V2" else ("V3", {"align": align})
    names = ["MatrixDiagPart", "MatrixSetDiag", "MatrixDiag"]
    take, put, spread = (getattr(tf.raw_ops, name + version) for name in names)

    def bands(x):
        results = []
        for k in BANDS:
            packed = take(input=x, k=k, padding_value=-7.0, **options)
            # TensorFlow's shape function fails on several diagonals of dynamic length.
            unshaped = tf.raw_ops.PlaceholderWithDefault(input=-packed, shape=None)
            results += [packed, put(input=x, diagonal=unshaped, k=k, **options)]
            for rows in (-1, tf.shape(x)[1]):
                sizes = {"num_rows": rows, "num_cols": -1}
                results.append(spread(diagonal=packed, k=k, **sizes, padding_value=0.5, **options))
        return results

    compare(bands, ([counting(2, *sides)] for sides in itertools.product([3, 4, 6], repeat=2)))


def test_the_groups_follow_dynamic_channels():
    def convolve(x):
        return tf.nn.conv2d(x, counting(2, 3, 2, 6) % 5, [1, 2, 1, 1], "SAME")

    compare(convolve, ([counting(2, 5, 4, channels) % 7] for channels in (2, 4, 6, 12)))
    model = compiled(convolve, [None] * 4)
    for channels in (0, 1, 3, 8):
        with pytest.raises(tensmith.Error, match="channels"):
            model(counting(1, 4, 4, channels))


def test_a_depthwise_filter_may_have_dynamic_channels():
    cases = ((counting(1, 4, 4, c), counting(2, 2, c, 2)) for c in (1, 3))
    compare(lambda x, kernel: tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "VALID"), cases)


def test_weights_that_turn_out_empty_count_as_ones():
    cases = [(np.int32([1, 1, 3]), counting(n)) for n in (0, 3)]
    compare(lambda x, weights: tf.raw_ops.Bincount(arr=x, size=4, weights=weights), cases)


def test_shapes_that_do_not_broadcast_are_unequal():
    def equality(x, y):
        x, y = tf.convert_to_tensor(x), tf.convert_to_tensor(y)
        return x == y, x != y

    compare(equality, [(counting(2), counting(3))], [[2], [3]])


def test_indices_out_of_range_may_be_ignored():
    def ignoring(x, points):
        policy = {"bad_indices_policy": "IGNORE"}
        rows = tf.gather_nd(x, points, **policy)
        return rows, tf.tensor_scatter_nd_add(x, points, rows + 1, **policy)

    case = counting(2, 3, 2), np.int32([[1, 2], [2, 0], [0, 3], [-1, 0], [0, 0]])
    compare(ignoring, [case], [[None] * 3, tf.TensorSpec([None, 2], tf.int32)])


@pytest.mark.parametrize("source", [np.float64, np.float32, np.float16, np.int32])
def test_casts_that_truncate(source):
    def cast(x):
        dtypes = [tf.float32, tf.float16, tf.bfloat16, tf.int32]
        return [tf.raw_ops.Cast(x=x, DstT=dtype, Truncate=True) for dtype in dtypes]

    compare(cast, [[(np.arange(-200.0, 200) * 123.4567).astype(source)]])


def test_the_diagonal_of_a_tensor():
    def both(x):
        return tf.linalg.tensor_diag(x), tf.linalg.tensor_diag_part(x[:, :, None, None] + x)

    compare(both, [[counting(2, 3)]])


def test_a_pool_over_the_channels():
    compare(
        lambda x: tf.nn.max_pool(x % 5, [1, 1, 1, 3], [1, 1, 1, 3], "VALID"),
        [[counting(2, 2, 2, 6)]],
    )


def test_empty_tensors():
    def empty(x):
        return tf.reduce_mean(tf.cast(x, tf.int32), 0), tf.reshape(x, [tf.shape(x)[0], -1, 2])

    compare(empty, [[counting(0, 4)], [counting(3, 4)]])


def test_searches_pass_over_nan():
    def search(x):
        bounds = [tf.searchsorted([[-1.0, 2.0]] * 2, x, side) for side in ("left", "right")]
        return tf.argmax(x, 1), tf.argmin(x, 1), *bounds

    compare(search, [[np.float32([[np.nan, 1, 3, 0], [np.nan, -np.inf, np.nan, -np.inf]])]])


def test_printing_changes_nothing():
    def noisy(x):
        tf.print("x is", x, {"shape": tf.shape(x)}, tf.strings.as_string(x))
        return tf.compat.v1.Print(x + 1, [x, "text"], "message")

    compare(noisy, [[counting(3)]])


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_stateless_floats_are_tensorflows(dtype):
    def draw(x, seed):
        shape = tf.shape(x)
        older = tf.raw_ops.StatelessRandomUniform(shape=shape, seed=seed, dtype=dtype)
        uniform = tf.random.stateless_uniform(shape, seed, dtype=dtype)
        return older, uniform, tf.random.stateless_normal(shape, seed, dtype=dtype)

    cases = [(counting(*shape), np.int32(seed)) for shape, seed in SHAPES_AND_SEEDS]
    compare(draw, cases, atol={2: 4e-3, 4: 1e-5, 8: 1e-12}[dtype.size])


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_stateless_integers_are_tensorflows(dtype):
    def draw(x, seed):
        bounds = [(-5, 90), (None, None)]
        numbers = [tf.random.stateless_uniform(tf.shape(x), seed, *b, dtype) for b in bounds]
        return [tf.bitcast(tensor, tf.uint8) for tensor in numbers]

    compare(draw, [(counting(*shape), np.int64(seed)) for shape, seed in SHAPES_AND_SEEDS])


SHAPES_AND_SEEDS = [((1, 1), [0, 0]), ((3, 7), [1, 2]), ((3, 7), [1, 2]), ((50, 101), [-4, 99])]
