"""Sizes and indices round as TensorFlow's do. One compilation serves many sizes."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from beside_tensorflow import compare, counting

FLAGS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


def resizing(op):
    return lambda x, size: [op(images=x, size=size, **flags) for flags in FLAGS]


def test_nearest_to_every_size():
    sizes = itertools.product(range(1, 40), range(1, 90))
    cases = ((counting(1, 1, n, 1), np.int32([1, m])) for n, m in sizes)
    specs = [[1, 1, None, 1], tf.TensorSpec([2], tf.int32)]
    compare(resizing(tf.raw_ops.ResizeNearestNeighbor), cases, specs)


def test_nearest_by_whole_factors():
    def enlarge(x):
        resize = tf.compat.v1.image.resize_nearest_neighbor
        return [resize(x, [1, tf.shape(x)[2] * factor]) for factor in (2, 3, 41, 47, 55, 64)]

    compare(enlarge, ([counting(1, 1, n, 1)] for n in range(1, 40)))


@pytest.mark.parametrize("op", [tf.raw_ops.ResizeBilinear, tf.raw_ops.ResizeBicubic])
def test_interpolation(op):
    sizes = [*itertools.product(range(1, 20), range(1, 30)), (44_100, 16_001)]
    cases = ((counting(1, 1, n, 1) % 2, np.int32([1, m])) for n, m in sizes)
    compare(resizing(op), cases, [[1, 1, None, 1], tf.TensorSpec([2], tf.int32)], atol=1e-5)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_crops_that_end_on_the_edge(method):
    boxes = [[0, start, 1, end] for start in (0, 0.1, 0.3, 1) for end in (0, 0.5, 0.7, 1)]

    def crop(x, size):
        return tf.image.crop_and_resize(x, boxes, [0] * len(boxes), size, method)

    sizes = itertools.product(range(1, 40), repeat=2)
    cases = ((counting(1, 1, n, 1), np.int32([1, m])) for n, m in sizes)
    compare(crop, cases, [[1, 1, None, 1], tf.TensorSpec([2], tf.int32)], atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_ranges(dtype):
    bounds = itertools.product([0, -1, 0.3], [1, 2.1, 10], [0.01, 0.1, 0.3, 0.7])
    cases = (np.array(three, dtype) for three in bounds)
    compare(lambda start, end, step: tf.range(start, end, step), cases)


def test_evenly_spaced_numbers():
    cases = itertools.product(np.float32([0, 0.3]), np.float32([1, 29]), np.int32(range(1, 60)))
    compare(lambda start, stop, num: tf.raw_ops.LinSpace(start=start, stop=stop, num=num), cases)
