"""Sizes and indices round as PyTorch's do. One compilation serves many sizes."""

import itertools

import pytest
import torch
from torch.export import Dim
from torch.nn import functional
from torch.testing import assert_close

import tensmith

FACTORS = [0.3, 0.7, 1.05, 1.1, 1.5, 2.02, 2.3, 3.0, 41.0]
NEAREST = ["nearest", "nearest-exact"]
EXACT = {"rtol": 0, "atol": 0}


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, other):
        return self.function(x, other)


def compare(function, pairs, **tolerance):
    """The last axes of the function's two inputs are dynamic."""
    pairs = list(pairs)
    shapes = [{x.ndim - 1: Dim.DYNAMIC} for x in pairs[-1]]
    model = tensmith.compile(Calls(function), pairs[-1], dynamic_shapes=shapes)
    for pair in pairs:
        sizes = [x.shape for x in pair]
        assert_close(model(*pair), function(*pair), **tolerance, msg=f"{sizes}: {{}}".format)


def counting(length, leading, dtype=torch.float32):
    return torch.arange(length, dtype=dtype).expand(*leading, length).contiguous()


@pytest.mark.parametrize("mode", NEAREST)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("leading", [(1, 1), (1, 1, 60)])
def test_nearest_to_every_size(mode, dtype, leading):
    def resize(x, like):
        return functional.interpolate(x, (*leading[2:], like.shape[0]), mode=mode)

    sizes = itertools.product(range(2, 40), range(2, 100))
    compare(resize, ((counting(n, leading, dtype), torch.empty(m)) for n, m in sizes), **EXACT)


@pytest.mark.parametrize("mode", [*NEAREST, "bilinear", "bicubic"])
@pytest.mark.parametrize("recomputes", [False, True])
def test_scale_factors(mode, recomputes):
    def resize(x, _):
        options = {"mode": mode, "recompute_scale_factor": recomputes}
        return [functional.interpolate(x, scale_factor=(1.0, f), **options) for f in FACTORS]

    tolerance = EXACT if mode in NEAREST else {"rtol": 1e-5, "atol": 1e-4}
    compare(resize, ((counting(n, (1, 1, 2)), torch.empty(2)) for n in range(7, 200)), **tolerance)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing_by_scale_factors(mode):
    def resize(x, _):
        options = {"mode": mode, "antialias": True}
        return [functional.interpolate(x, scale_factor=(1.0, f), **options) for f in FACTORS[:4]]

    pairs = ((torch.rand(1, 1, 2, n), torch.empty(2)) for n in range(7, 100))
    compare(resize, pairs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("aligns", [False, True])
def test_interpolation_along_a_long_axis(aligns):
    def resize(x, like):
        return functional.interpolate(x, like.shape[0], mode="linear", align_corners=aligns)

    compare(resize, [(torch.rand(1, 1, 441_000), torch.empty(160_001))], rtol=0, atol=1e-5)


def test_adaptive_pools():
    def pool(x, _):
        return [functional.interpolate(x, size, mode="area") for size in (3, 7, 41)]

    compare(pool, ((counting(n, (1, 1)), torch.empty(2)) for n in range(2, 100)))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("rank", [2, 3])
def test_the_nearest_element_to_a_grid_of_ties(padding, rank):
    def sample(x, points):
        grid = functional.pad(points.view(*[1] * rank, -1, 1), (0, rank - 1))
        return [functional.grid_sample(x, grid, "nearest", padding, flag) for flag in (False, True)]

    def ties(n):
        return torch.cat([torch.linspace(-3, 3, 6 * m + 1).double() for m in (n, n - 1)]).float()

    pairs = ((counting(n, [1] * (rank + 1)) + 1, ties(n)) for n in range(2, 150))
    compare(sample, pairs, **EXACT)


def test_an_affine_grid_that_halves_an_image():
    def halve(x, _):
        def to(n):
            grid = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, 3, n], align_corners=False)
            return functional.grid_sample(x[..., : 2 * n], grid, "nearest", align_corners=False)

        return [to(n) for n in (3, 7, 12, 25, 49, 112)]

    compare(halve, [(counting(300, (1, 1, 3)), torch.empty(2))], **EXACT)


def test_evenly_spaced_indices():
    def spread(*_):
        return [torch.linspace(0, last, count).long() for last in (29, 99) for count in (8, 30, 59)]

    compare(spread, [(torch.ones(2), torch.ones(2))], **EXACT)
