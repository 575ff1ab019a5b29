"""ONNX's Fourier transforms, beside NumPy's."""

import numpy as np
import onnx
import pytest

import tensmith


def session(graph):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {graph}')
    return tensmith.InferenceSession(model.SerializeToString())


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("inverse", [0, 1])
def test_the_length_and_the_axis_may_arrive_at_run_time(inverse):
    dft = session(f"""(float[a, b, c, 2] x, int64 n, int64 axis) => (float[] y) {{
        y = DFT <inverse = {inverse}> (x, n, axis) }}""")
    x = np.random.default_rng(0).standard_normal((3, 300, 5, 2), np.float32)
    for n, axis in [(300, 1), (65536, 1), (1009, -2), (2, 0)]:
        (found,) = dft.run(None, {"x": x, "n": np.array(n), "axis": np.array(axis)})
        z = x[..., 0] + 1j * x[..., 1].astype(np.float64)
        expected = as_pairs((np.fft.ifft if inverse else np.fft.fft)(z, n, axis % 4))
        np.testing.assert_allclose(found, expected, 0, 2e-6 * np.abs(expected).max())


def test_long_frames():
    stft = session("""(float[1, n, 1] x, float[400] window) => (float[] y) <int64 step = {160}> {
        y = STFT(x, step, window) }""")
    x, window = np.random.default_rng(0).standard_normal(16000, np.float32), np.hanning(400)
    (found,) = stft.run(None, {"x": x[None, :, None], "window": window.astype(np.float32)})
    frames = np.lib.stride_tricks.sliding_window_view(x, 400)[::160]
    np.testing.assert_allclose(found[0], as_pairs(np.fft.rfft(frames * window)), 0, 3e-5)
