"""Complex numbers and Fourier transforms, each beside TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from beside_tensorflow import compiled

import tensmith


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def check(functions, inputs, tolerance=3e-5):
    """Each function is given two complex tensors and a real one, whose last dim is dynamic."""

    def all_results(x):
        operands = tf.complex(x[0], x[1]), tf.complex(x[2], x[3]), x[4]
        results = [function(*operands) for function in functions.values()]
        return [
            tf.stack([tf.math.real(y), tf.math.imag(y)]) if y.dtype.is_complex else y
            for y in results
        ]

    model = compiled(all_results, tf.TensorSpec([*inputs[0].shape[:-1], None], inputs[0].dtype))
    wrong = []
    for x in inputs:
        for name, found, expected in zip(functions, model(x), all_results(x), strict=True):
            expected = expected.numpy()
            is_alike = (found.dtype, found.shape) == (expected.dtype, expected.shape)
            scale = min(np.abs(expected).max(initial=0), 100)
            if not is_alike or not np.allclose(found, expected, tolerance, tolerance * scale):
                wrong.append((name, x.shape))
    assert not wrong


UNARY = """abs angle conj cos cosh exp expm1 log log1p negative reciprocal rsqrt sigmoid sign sin
    sinh sqrt square tan tanh acos acosh asin asinh atan atanh"""
BINARY = """add divide divide_no_nan multiply multiply_no_nan pow squared_difference subtract xdivy
    xlog1py xlogy"""


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-5), (np.float64, 1e-12)])
def test_arithmetic(dtype, tolerance):
    functions = {name: lambda z, w, x, f=name: getattr(tf.math, f)(z) for name in UNARY.split()}
    for name in BINARY.split():
        functions[name] = lambda z, w, x, f=name: getattr(tf.math, f)(z, w[0])
    functions |= {
        "zeros": lambda z, w, x: tf.math.divide_no_nan(z, z * 0) + tf.math.xlogy(z * 0, z * 0),
        "zero_powers": lambda z, w, x: tf.zeros_like(z) ** (tf.exp(w * 0.1)),
        "scalars": lambda z, w, x: (z * 2j + 1) / (3 - 1j) + tf.ones_like(z) + tf.zeros_like(z),
        "equal": lambda z, w, x: (tf.where(x > 0, z, w) == z) & (z != tf.math.conj(z)),
        "casts": lambda z, w, x: tf.cast(z, tf.complex128) * tf.cast(x, tf.complex128),
        "to_real": lambda z, w, x: tf.cast(z * 3, tf.int32),
        "to_bool": lambda z, w, x: tf.cast(
            tf.complex(tf.nn.relu(x), tf.nn.relu(x - 1)[::-1]), bool
        ),
        "sums": lambda z, w, x: (
            tf.reduce_sum(z, -1, True) + tf.reduce_mean(z, 0) + tf.cumsum(z, -1)
        ),
        "products": lambda z, w, x: tf.reduce_prod(z, 0) + tf.math.cumprod(z, -1, True, True),
        "norms": lambda z, w, x: tf.math.reduce_euclidean_norm(z, 0) + tf.norm(z),
        "matmul": lambda z, w, x: (
            tf.matmul(z, w, transpose_b=True) + tf.matmul(z, w, adjoint_b=True)
        ),
        "batched": lambda z, w, x: tf.matmul(z[None], w[None], adjoint_a=True),
        "einsum": lambda z, w, x: tf.einsum("ij,kj->ki", z, w) + tf.einsum("ij->i", z),
    }
    check(functions, [noise(5, 3, n, dtype=dtype) for n in (4, 9)], tolerance)


def test_moving_elements():
    functions = {
        "transpose": lambda z, w, x: tf.transpose(z) + tf.transpose(w, conjugate=True),
        "slice": lambda z, w, x: z[1:, None, ::-2] + z[..., -1][:2, None, None],
        "reshape": lambda z, w, x: tf.squeeze(tf.reshape(z, [-1, 1, 3]), 1),
        "join": lambda z, w, x: tf.stack([tf.concat([z, w], -1), tf.tile(z, [1, 2])], -1),
        "split": lambda z, w, x: tf.split(z, [1, -1], -1)[1] * tf.unstack(w)[1][0],
        "pad": lambda z, w, x: tf.pad(z, [[0, 1], [2, 1]], constant_values=1j),
        "mirror": lambda z, w, x: tf.pad(z, [[0, 1], [2, 1]], "REFLECT"),
        "roll": lambda z, w, x: tf.roll(z, 1, -1) + tf.reverse(z, [-1]) + tf.signal.fftshift(z),
        "gather": lambda z, w, x: tf.gather(z, [2, 0, 1], axis=-1) + tf.gather_nd(z, [[1, 2]]),
        "mask": lambda z, w, x: tf.boolean_mask(z, x > 0),
        "scatter": lambda z, w, x: tf.tensor_scatter_nd_add(z, [[0], [2], [0]], w),
        "fill": lambda z, w, x: tf.fill(tf.shape(z), w[0, 0]) + tf.linalg.band_part(z, 0, 1),
        "cond": lambda z, w, x: tf.cond(x[0, 0] > 0, lambda: z * w, lambda: tf.exp(z)),
        "while": lambda z, w, x: tf.while_loop(
            lambda z: tf.reduce_sum(tf.abs(z)) < 100, lambda z: [z * (1 + 1j)], [z]
        )[0],
        "map": lambda z, w, x: tf.map_fn(lambda row: row * w[0], z),
        "scan": lambda z, w, x: tf.scan(lambda h, u: h * 0.5j + u, tf.transpose(z)),
    }
    check(functions, [noise(5, 3, 4), -noise(5, 3, 4), noise(5, 3, 7)])


def test_transforms():
    signal = tf.signal
    functions = {
        name: lambda z, w, x, f=name: getattr(signal, f)(x if f.startswith("r") else z)
        for kind in ("fft", "ifft", "rfft", "irfft")
        for name in (kind, f"{kind}2d", f"{kind}3d")
    }
    functions |= {
        "padded": lambda z, w, x: signal.irfft2d(signal.rfft2d(x, [5, 134]), [3, 67]),
        "cut": lambda z, w, x: signal.rfft3d(x, [2, 3, 5]),
        "masked": lambda z, w, x: signal.inverse_stft(signal.stft(x, 6, 2) * z[0, 0, 0], 6, 2),
        "dct": lambda z, w, x: signal.idct(signal.dct(x[..., :6], norm="ortho") ** 2),
    }
    check(functions, [noise(5, 2, 4, length) for length in (12, 7, 97, 400)])


def test_complex_inputs_and_outputs_are_refused():
    with pytest.raises(tensmith.Error, match=r"x_0.*tf\.complex"):
        compiled(tf.abs, tf.TensorSpec([2], tf.complex64))
    with pytest.raises(tensmith.Error, match=r"output.*tf\.math\.real"):
        compiled(tf.signal.rfft, [4])
