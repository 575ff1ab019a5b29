"""Runs a function in TensorFlow and, as a SavedModel, in Tensmith."""

import tempfile

import numpy as np
import tensorflow as tf

import tensmith


def compiled(function, *specs, **options):
    """A spec is a `TensorSpec`, or the shape of `f32`s."""
    specs = [spec if isinstance(spec, tf.TensorSpec) else tf.TensorSpec(spec) for spec in specs]
    specs = [tf.TensorSpec(spec.shape, spec.dtype, f"x_{n}") for n, spec in enumerate(specs)]
    module = tf.Module()
    module.call = tf.function(function, input_signature=specs, autograph=False)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures=module.call)
        return tensmith.compile(folder, **options)


def compare(function, cases, specs=None, atol=0):
    """Without `specs`, every dim is dynamic."""
    cases = [[np.asarray(x) for x in case] for case in cases]
    specs = specs or [tf.TensorSpec([None] * x.ndim, x.dtype) for x in cases[0]]
    model = compiled(function, *specs)
    for case in cases:
        results = [tf.nest.flatten(call(*case)) for call in (model, function)]
        for found, expected in zip(*results, strict=True):
            expected = np.asarray(expected)
            if (found.dtype, found.shape) != (expected.dtype, expected.shape) or not np.allclose(
                found.astype(np.float64), expected.astype(np.float64), 0, atol
            ):
                raise AssertionError(f"{case} gives {found!r}, not {expected!r}")


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
