"""Custom operators that `.tsir` functions define, compared with eager PyTorch."""

import pytest
import torch
from dynamo_support import assert_close, compiled, one_fallback

import tensmith


@torch.library.custom_op("outside::swish", mutates_args=())
def swish(x: torch.Tensor, beta: float = 1.5) -> torch.Tensor:
    return x * torch.sigmoid(beta * x)


@torch.library.custom_op("outside::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> torch.Tensor:
    return 2 * x.add_(1)


swish.register_fake(lambda x, beta=1.5: torch.empty_like(x))
bump.register_fake(lambda x: torch.empty_like(x))

SWISH = """
func swish(%x: f32[n, m], %beta: f32[] = constant f32[] {1.5}) {
  %y = compute f32[n, m] { %x[i0, i1] / (1.0 + exp(-%beta[] * %x[i0, i1])) }
  return %y
}"""
BUMP = "func bump(%x: f32[n]) { %y = compute f32[n] { 2.0 * (%x[i0] + 1.0) } return %y }"


class Branching(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 8)

    def forward(self, x):
        y = swish(self.linear(x), 0.25)
        return torch.cond(x.sum() > 0, lambda y: swish(y), lambda y: -y, (y,))


class Bumping(torch.nn.Module):
    def forward(self, x):
        y = x.exp()
        return bump(y) + y


def test_a_module_with_a_branch_and_a_dynamic_dim():
    module, dynamic = Branching(), ({0: torch.export.Dim.DYNAMIC},)
    model = tensmith.compile(
        module, (torch.ones(3, 4),), dynamic_shapes=dynamic, operators={"outside::swish": SWISH}
    )
    for x in (torch.rand(5, 4), -torch.rand(2, 4)):
        assert_close(model(x), module(x))


def test_each_graph_gets_the_operators_that_it_calls(compilations):
    def function(x):
        y = swish(x, 2.0)
        torch._dynamo.graph_break()
        return y.cos()

    x = torch.randn(3, 4)
    fast = compiled(function, options={"operators": {"outside::swish": SWISH}})
    assert_close(fast(x), function(x))
    assert len(compilations) == 2


def test_an_operator_that_changes_an_argument_is_refused():
    module, x, operators = Bumping(), torch.randn(3), {"outside::bump": BUMP}
    with pytest.raises(tensmith.UnsupportedError, match="changes an argument in place"):
        tensmith.compile(module, (x,), operators=operators)
    with one_fallback("changes an argument in place"):
        assert_close(compiled(module, options={"operators": operators})(x), module(x))
