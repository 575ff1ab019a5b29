"""The profile of a compiled module."""

import pytest
import torch

import tensmith


class Scaled(torch.nn.Module):
    def forward(self, pair, *, scale):
        return {"product": pair[0] @ pair[1] * scale}


def test_a_profile_takes_the_arguments_of_forward():
    pair = (torch.randn(8, 16), torch.randn(16, 32))
    model = tensmith.compile(Scaled(), {"pair": pair, "scale": 2.0})
    report = model.profile(pair, scale=2.0, runs=2)
    assert report["runs"] == 2 and len(report["inputs"]) == 2
    assert any("aten.matmul" in source for row in report["kernels"] for source in row["sources"])
    with pytest.raises(tensmith.InputError, match="scale"):
        model.profile(pair, scale=3.0)
