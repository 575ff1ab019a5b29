"""What the tests of `torch.compile` share."""

import contextlib
import warnings

import torch
from torch import nn

FALLBACK = "Tensmith leaves a graph to eager PyTorch"


@contextlib.contextmanager
def one_fallback(reason):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    messages = [str(warning.message) for warning in caught if FALLBACK in str(warning.message)]
    assert len(messages) == 1, messages
    assert reason in messages[0]


def compiled(function, **options):
    return torch.compile(function, backend="tensmith", **options)


def assert_close(got, want, tolerance=1e-4):
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance)


class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, width), nn.BatchNorm1d(width)
        self.eval()

    def forward(self, x):
        return self.norm(self.linear(x)).tanh()
