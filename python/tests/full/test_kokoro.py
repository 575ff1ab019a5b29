"""Kokoro's published quantised speech model, beside onnxruntime.

Two right runtimes give it different waveforms. One activation that rounds to the other code grows,
over the layers, into other durations; and in silent bins its STFT takes the phase of rounding noise.
So values are compared a stretch at a time, with each quantiser fed onnxruntime's input.
"""

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper

import tensmith

ROUNDING = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Round", "STFT")
SPECTRA = "/decoder/decoder/generator/STFT_output_0"
PHASES = "/decoder/decoder/generator/Concat_3_output_0"
STYLE = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
# "hello" as phonemes, between two marks.
TOKENS = [0, 50, 83, 54, 156, 57, 135, 0]


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")


def feed(tokens, speed):
    return {"input_ids": np.array([tokens]), "style": STYLE, "speed": np.float32([speed])}


def test_the_file_runs_as_it_is(path):
    sessions = [runtime.InferenceSession(path) for runtime in (tensmith, onnxruntime)]
    for inputs in (feed(TOKENS, 1), feed(TOKENS[:-1] + TOKENS[1:], 1.3)):
        (ours,), (theirs,) = (session.run(None, inputs) for session in sessions)
        assert np.isfinite(ours).all()
        assert np.median(abs(ours)) == pytest.approx(np.median(abs(theirs)), rel=0.5)
        assert ours.size == pytest.approx(theirs.size, rel=0.15)


def test_each_stretch_between_roundings_agrees(path):
    model, inputs = onnx.load(path), feed(TOKENS, 1)
    graph = model.graph
    cuts = [node for node in graph.node if node.op_type in ROUNDING]
    graph.output.extend(
        helper.make_empty_tensor_value_info(name)
        for name in dict.fromkeys([SPECTRA, *(node.input[0] for node in cuts)])
    )
    names = [output.name for output in graph.output]
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(names, inputs)
    expected = dict(zip(names, results, strict=True))
    for number, node in enumerate(cuts):
        name = f"given_{number}"
        inputs[name], node.input[0] = expected[node.input[0]], name
        kind = helper.np_dtype_to_tensor_dtype(inputs[name].dtype)
        graph.input.append(helper.make_tensor_value_info(name, kind, inputs[name].shape))
    results = tensmith.InferenceSession(model.SerializeToString()).run(names, inputs)
    distances = {}
    for name, found in zip(names, results, strict=True):
        assert found.shape == expected[name].shape, name
        distances[name] = np.linalg.norm(found - expected[name]) / np.linalg.norm(expected[name])
    assert len(distances) > 100
    assert {name for name, distance in distances.items() if not distance < 0.01} <= {PHASES}
