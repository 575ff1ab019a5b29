"""Sizes and indices round as onnxruntime's do. One compilation serves many sizes."""

import itertools

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import tensmith

COORDINATES = "half_pixel half_pixel_symmetric pytorch_half_pixel asymmetric align_corners".split()
ROUNDINGS = "round_prefer_floor round_prefer_ceil floor ceil".split()
SCALES = [0.3, 1 / 3, 0.7, 1.0, 1.05, 1.1, 1.5, 2.3, 3.0, 41.0]


def compare(inputs, nodes, cases, atol=0, opset=21):
    """Each node gives one output."""
    outputs = ", ".join(f"float[] y{n}" for n in range(len(nodes)))
    body = "\n".join(f"y{n} = {node}" for n, node in enumerate(nodes))
    text = f'<ir_version: 10, opset_import: ["": {opset}]> g ({inputs[0]}) => ({outputs})'
    model = onnx.parser.parse_model(f"{text} <{', '.join(inputs[1:])}> {{ {body} }}")
    ours = tensmith.InferenceSession(model.SerializeToString())
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    for case in cases:
        feed = {port.name: x for port, x in zip(theirs.get_inputs(), case, strict=True)}
        results = zip(nodes, ours.run(None, feed), theirs.run(None, feed), strict=True)
        for node, found, expected in results:
            if found.shape != expected.shape or not np.allclose(found, expected, 0, atol):
                pytest.fail(f"{node} of {case} is {found}, not {expected}")


def floats(*values):
    return np.array(values, np.float32)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def nearest(coordinates, operands):
    attribute = f'coordinate_transformation_mode = "{coordinates}"'
    return [f'Resize<{attribute}, nearest_mode = "{mode}">({operands})' for mode in ROUNDINGS]


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_to_every_size(coordinates):
    sizes = itertools.product(range(1, 40), range(1, 90))
    cases = ((counting(n), np.array([m])) for n, m in sizes)
    compare(["float[N] x, int64[1] size"], nearest(coordinates, "x, , , size"), cases)


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_by_scales_that_arrive_late(coordinates):
    cases = ((counting(n), floats(scale)) for n in range(4, 100) for scale in SCALES)
    compare(["float[N] x, float[1] scale"], nearest(coordinates, "x, , scale"), cases)


@pytest.mark.parametrize("opset", [10, 21])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_constant_scales(opset, mode):
    constants = [f"float[2] s{n} = {{1.0, {scale}}}" for n, scale in enumerate(SCALES)]
    image = "x" if opset == 10 else "x, "
    nodes = [f'Resize<mode = "{mode}">({image}, s{n})' for n in range(len(SCALES))]
    cases = ([counting(1, n) % 2] for n in [*range(4, 200), 50_001])
    compare(["float[1, N] x", *constants], nodes, cases, 1e-5, opset)


def test_a_size_that_rounds_up_on_a_long_axis():
    cases = ([counting(n)] for n in range(6_000_001, 6_000_011, 3))
    compare(["float[N] x", "float[1] s = {0.7}"], ["Resize(x, , s)"], cases)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_a_kept_aspect_ratio(policy):
    node = f'Resize<keep_aspect_ratio_policy = "{policy}", axes = [0, 1]>(x, , , size)'
    sizes = itertools.product(range(6, 30), range(6, 16), range(5, 25))
    cases = ((counting(h, w), np.array([m, m])) for h, w, m in sizes)
    compare(["float[H, W] x, int64[2] size"], [node], cases)


def test_crops_that_end_on_the_edge():
    sizes = itertools.product(range(2, 30), range(1, 30), [0, 0.1, 0.3])
    cases = ((counting(n) + 1, floats(start, 1), np.array([m])) for n, m, start in sizes if n != m)
    nodes = nearest("tf_crop_and_resize", "x, region, , size")
    compare(["float[N] x, float[2] region, int64[1] size"], nodes, cases)


def test_float_ranges():
    bounds = itertools.product([0, -1, 0.3], [1, 2.1, 10], [0.001, 0.01, 0.1, 0.3, 0.7, -0.1])
    cases = ([np.array(x, np.float32) for x in three] for three in bounds)
    compare(["float start, float end, float step"], ["Range(start, end, step)"], cases)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_the_nearest_element_to_a_grid_of_ties(padding):
    def ties(n):
        points = np.concatenate([np.linspace(-3, 3, 6 * m + 1) for m in (n, n - 1)])
        return np.stack([points, 0 * points], -1).astype(np.float32)[None, None]

    attributes = f'mode = "nearest", padding_mode = "{padding}"'
    nodes = [f"GridSample<{attributes}, align_corners = {flag}>(x, grid)" for flag in (0, 1)]
    cases = ((counting(1, 1, 2, n) + 1, ties(n)) for n in range(2, 150))
    compare(["float[1, 1, 2, N] x, float[1, 1, M, 2] grid"], nodes, cases)


def test_the_bins_of_regions():
    corners = np.sort(np.random.default_rng(0).integers(-20, 250, (3000, 2, 2)), 1).reshape(-1, 4)
    boxes, images = corners.astype(np.float32), np.zeros(len(corners), np.int64)
    nodes = [
        "MaxRoiPool<pooled_shape = [7, 3], spatial_scale = 0.1>(x, regions)",
        "RoiAlign<output_height = 7, output_width = 3, spatial_scale = 0.1>(x, boxes, images)",
    ]
    case = [counting(1, 1, 20, 20), np.pad(boxes, ((0, 0), (1, 0))), boxes, images]
    inputs = "float[1, 1, 20, 20] x, float[N, 5] regions, float[N, 4] boxes, int64[N] images"
    compare([inputs], nodes, [case], 1e-3)


def test_the_bins_of_a_mel_matrix():
    settings = itertools.product(
        [8, 23, 40], [256, 400, 512], [8000, 16000], [0, 20, 125], [3000, 3800]
    )
    cases = ([*map(np.array, s[:3]), *(np.array(x, np.float32) for x in s[3:])] for s in settings)
    inputs = "int64 bins, int64 length, int64 rate, float low, float high"
    compare([inputs], ["MelWeightMatrix(bins, length, rate, low, high)"], cases, 1e-6)
