"""Inverses, solves, factors and determinants."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from beside_tensorflow import compare, compiled

import tensmith


def test_systems_and_factors():
    def function(a, b):
        flags = list(itertools.product([False, True], repeat=2))
        return (
            *[tf.linalg.inv(a, adjoint) for adjoint in (False, True)],
            *[tf.linalg.solve(a, b, adjoint) for adjoint in (False, True)],
            *[tf.linalg.triangular_solve(a[:1], b, *own) for own in flags],
            *[tf.linalg.cholesky(a), tf.linalg.det(a), *tf.linalg.slogdet(-a)],
        )

    random = np.random.default_rng(0)
    cases = [
        (random.normal(size=(batch, n, n)) * 0.3 + 2 * np.eye(n), random.normal(size=(batch, n, 2)))
        for batch, n in [(2, 3), (1, 1), (3, 6), (0, 2), (2, 0)]
    ]
    compare(function, cases, atol=1e-9)


def test_matrices_without_an_inverse_or_a_factor():
    flat = np.float32([[[1, 2], [2, 4]], [[4, 0], [0, 1]]])

    def factor(a):
        # TensorFlow does not write above the diagonal of a factor that fails.
        return tf.linalg.band_part(tf.linalg.cholesky(a), -1, 0)

    for function in (factor, lambda a: tuple(tf.linalg.slogdet(a))):
        results = [tf.nest.flatten(f(flat)) for f in (compiled(function, [2, 2, 2]), function)]
        np.testing.assert_allclose(*results, rtol=1e-6)
    with pytest.raises(tensmith.Error, match="singular"):
        compiled(tf.linalg.inv, [2, 2, 2])(flat)


def test_complex_systems():
    def function(x, y):
        a, b = tf.complex(x[0], x[1]), tf.complex(y[0], y[1])
        results = [tf.linalg.inv(a, adjoint) for adjoint in (False, True)]
        results += [tf.linalg.solve(a, b, adjoint) for adjoint in (False, True)]
        return [part(z) for z in results for part in (tf.math.real, tf.math.imag)]

    normal = np.random.default_rng(0).normal
    cases = [(normal(size=(2, 3, n, n)), normal(size=(2, 3, n, 2))) for n in (4, 1)]
    compare(function, cases, atol=1e-8)
