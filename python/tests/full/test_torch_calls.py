"""Calling models with torch tensors, and compiled modules as the modules are called."""

import pickle

import numpy as np
import pytest
import torch
from models import sum_and_difference
from torch.testing import assert_close
from torch.torch_version import TorchVersion

import tensmith


class Double(torch.nn.Module):
    def forward(self, x):
        return x + x


class Nested(torch.nn.Module):
    def forward(self, pair, scale, *, named):
        total = (pair[0] + pair[1]) * scale
        return {"total": total, "rest": [named["p"] - named["q"], None, pair[0].shape[0]]}


def test_tensors_in_give_tensors_out():
    model, x = tensmith.compile(sum_and_difference()), torch.arange(6.0).reshape(3, 2).T
    assert_close(model(x, torch.nn.Parameter(x + 1)), (2 * x + 1, -torch.ones(2, 3)))
    assert_close(model.run({"a": x, "b": x.numpy()})["sum"], 2 * x)
    session = tensmith.InferenceSession(sum_and_difference().SerializeToString())
    assert type(session.run(None, {"a": x, "b": x})[0]) is np.ndarray


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int64, torch.bool])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_dtypes_and_shapes_pass_through(dtype, shape):
    x = (torch.rand(shape) * 9).to(dtype)
    model = tensmith.compile(Double(), (x,))
    assert_close(model(x), x + x)
    assert_close(model(x=x.t().contiguous().t()), x + x)


def test_a_tensor_that_is_not_in_memory_is_refused():
    model = tensmith.compile(Double(), (torch.ones(2),))
    for x in (torch.ones(2, device="meta"), torch.ones(2).to_sparse()):
        with pytest.raises(tensmith.InputError, match="input `x`"):
            model(x)


def test_a_module_keeps_its_nesting():
    def example(n):
        return ((torch.rand(n), torch.rand(n)), 3), {
            "named": {"p": torch.rand(2), "q": torch.rand(2)}
        }

    n = {0: torch.export.Dim("n")}
    dims = ((n, n), None, {"p": None, "q": None})
    program = torch.export.export(Nested(), *example(4), dynamic_shapes=dims)
    model = pickle.loads(pickle.dumps(tensmith.compile(program)))
    args, kwargs = example(5)
    expected = Nested()(*args, **kwargs)
    assert_close(model(*args, named=dict(reversed(kwargs["named"].items()))), expected)
    assert_close(model(*args[0], *kwargs["named"].values()), expected)
    with pytest.raises(tensmith.InputError, match="fixed as 3"):
        model(args[0], 4, **kwargs)


def test_a_change_in_place_is_warned_of_and_not_made():
    class InPlace(torch.nn.Module):
        def forward(self, x):
            return x.add_(1) * 2

    with pytest.warns(UserWarning, match="x_updated"):
        model = tensmith.compile(InPlace(), (torch.zeros(2),))
    x = torch.zeros(2)
    assert model(x).tolist() == [2, 2]
    assert model.run({"x": x})["x_updated"].tolist() == [1, 1]
    assert not x.any()


def test_an_older_pytorch_is_told_so(monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.8.1+cpu"))
    with pytest.raises(tensmith.UnsupportedError, match="needs PyTorch 2.9 or newer.*2.8.1"):
        tensmith.compile(Double(), (torch.ones(2),))
    with pytest.raises(Exception, match="needs PyTorch 2.9 or newer"):
        torch.compile(Double(), backend="tensmith")(torch.ones(2))
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.9.0a0+git1234567"))
    assert tensmith.compile(Double(), (torch.ones(1),))(torch.ones(1)) == 2
