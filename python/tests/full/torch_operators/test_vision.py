"""torchvision's operators, and resizing by area."""

import itertools

import pytest
import torch
from beside_torch import Function, agree, compare, free
from torch.nn import functional
from torchvision import ops


def boxes(count, extent=20.0, dtype=torch.float32):
    corners = torch.rand(count, 2, dtype=dtype) * extent - 2
    return torch.cat([corners, corners + torch.rand(count, 2, dtype=dtype) * extent / 2 + 0.1], 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms_keeps_any_number(dtype):
    cases = [(boxes(n, dtype=dtype), torch.rand(n, dtype=dtype)) for n in (9, 0, 1, 300)]
    tied = torch.tensor([0.5, torch.nan, 0.5, -0.0, 0.0, torch.inf] * 5, dtype=dtype)
    # Reversed corners, boxes with no area, and an overlap of exactly 0.3.
    odd = (torch.rand(30, 4, dtype=dtype) * 4).round()
    edge = torch.tensor([[0, 0, 10, 1], [0, 0, 3, 1]], dtype=dtype)
    cases += [(boxes(30, dtype=dtype), tied), (odd, tied), (edge, tied[3:5])]

    def function(boxes, scores):
        return [boxes[ops.nms(boxes, scores, overlap)] for overlap in (0.0, 0.3, 1.0)]

    compare(function, *cases, shapes=free((0,), (0,)))


def test_batched_nms():
    cases = [(boxes(n), torch.rand(n), torch.randint(3, (n,))) for n in (9, 1, 200)]
    compare(
        lambda *inputs: ops.batched_nms(*inputs, 0.4)[:20], *cases, shapes=free((0,), (0,), (0,))
    )


def regions(count, side, dtype):
    rois = torch.cat([torch.randint(2, (count, 1)), boxes(count, 2.5 * side)], 1)
    return torch.randn(2, 12, side, side + 3).to(dtype), rois.to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_regions(dtype):
    def function(x, rois):
        options = itertools.product([-1, 2], [False, True])
        return (
            [ops.roi_align(x, rois, (2, 3), 0.5, *own) for own in options],
            [ops.ps_roi_align(x, rois, (2, 3), 0.5, samples) for samples in (-1, 3)],
            [pool(x, rois, (3, 2), 0.4) for pool in (ops.roi_pool, ops.ps_roi_pool)],
        )

    cases = [regions(count, side, dtype) for count, side in [(5, 8), (0, 4), (1, 1), (60, 21)]]
    compare(function, *cases, shapes=free((2, 3), (0,)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_roi_pool_skips_nan(dtype):
    x, rois = regions(20, 8, dtype)
    x[:, 0, ::2], x[:, 1], x[:, 2] = torch.nan, torch.nan, -torch.inf
    compare(lambda x, rois: ops.roi_pool(x, rois, 2, 0.4), (x, rois))


def test_deformable_convolution():
    def function(plain, grouped, x, offsets, mask):
        return plain(x, offsets[:, :12]), grouped(x, offsets, mask)

    window = {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 2), "dilation": (1, 3)}
    layers = (
        ops.DeformConv2d(4, 3, bias=False, **window),
        ops.DeformConv2d(4, 6, groups=2, **window),
    )
    cases = [
        (torch.randn(n, 4, 7, 6), torch.randn(n, 24, 4, 7) * 3, torch.rand(n, 12, 4, 7))
        for n in (2, 1, 0)
    ]
    compare(Function(function, *layers), *cases, shapes=free((0,), (0,), (0,)))


def test_torch_compile():
    def function(x, rois):
        kept = ops.nms(rois[:, 1:], rois[:, 1], 0.5)
        return ops.roi_align(x, rois, 2), ops.roi_pool(x, rois[kept], 2)

    compiled = torch.compile(function, backend="tensmith", fullgraph=True)
    agree(compiled, function, regions(6, 8, torch.float32))


@pytest.mark.skipif(torch.__version__ < "2.16", reason="older releases lack the mode")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_resizing_by_area(dtype):
    def function(x):
        sizes = [(3, 4), (1, 1), (7, 20), (13, 11)]
        factors = [0.45, 0.5, (0.3, 1.7), (1.05, 0.6), 1.02, (2, 3), (1, 0.34)]
        options = [{"size": size} for size in sizes] + [{"scale_factor": f} for f in factors]
        return [functional.interpolate(x, mode="inter-area", **own) for own in options]

    sides = [(10, 12), (7, 20), (8, 6), (39, 33), (13, 11), (9, 1301)]
    cases = [(torch.randn(2, 3, *own).to(dtype),) for own in sides]
    # PyTorch rounds some weights to `float32`.
    tolerance = {"rtol": 1e-5, "atol": 1e-5}
    compare(function, cases[0], **tolerance)
    compare(function, *cases, shapes=free((2, 3)), **tolerance)
