"""Runs a function in TensorFlow and, as a SavedModel, in Tensmith."""

import tempfile

import numpy as np
import tensorflow as tf

import tensmith


def compiled(function, *specs, parts=(), **options):
    """A spec is a `TensorSpec`, or the shape of `f32`s. `parts` are the tables that it reads."""
    specs = [spec if isinstance(spec, tf.TensorSpec) else tf.TensorSpec(spec) for spec in specs]
    specs = [tf.TensorSpec(spec.shape, spec.dtype, f"x_{n}") for n, spec in enumerate(specs)]
    module = tf.Module()
    module.parts = list(parts)
    module.call = tf.function(function, input_signature=specs, autograph=False)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures=module.call)
        return tensmith.compile(folder, **options)


def agree(found, expected, atol=0):
    """Whether two results are the same. Strings are text in one, and bytes in the other."""
    expected = np.asarray(expected, object if isinstance(expected, bytes) else None)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return False
    if found.dtype == object:
        return [x.encode("utf-8", "surrogateescape") for x in found.flat] == list(expected.flat)
    if found.dtype.kind in "iu" and not atol:
        return np.array_equal(found, expected)
    return np.allclose(found.astype(np.float64), expected.astype(np.float64), 0, atol, True)


def compare(function, cases, specs=None, atol=0, parts=()):
    """Without `specs`, every dim is dynamic."""
    cases = [[np.asarray(x) for x in case] for case in cases]
    specs = specs or [tf.TensorSpec([None] * x.ndim, x.dtype) for x in cases[0]]
    model = compiled(function, *specs, parts=parts)
    for case in cases:
        results = [tf.nest.flatten(call(*case)) for call in (model, function)]
        for found, expected in zip(*results, strict=True):
            if not agree(found, expected, atol):
                raise AssertionError(f"{case} gives {found!r}, not {expected!r}")


def texts(*rows, shape=None):
    """Strings, as an array of objects."""
    array = np.array(rows, object)
    return array if shape is None else array.reshape(shape)


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
