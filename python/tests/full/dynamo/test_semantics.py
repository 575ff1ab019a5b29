"""`torch.compile` gives what eager PyTorch gives, or says why it runs eagerly."""

import copy
import warnings

import numpy as np
import pytest
import torch
from dynamo_support import Net, assert_close, compiled, one_fallback
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

X = torch.linspace(-1, 1, 12).reshape(3, 4)


def test_new_sizes_need_no_compilation(compilations):
    model = Net()
    fast = compiled(model)
    for rows in (3, 5, 2, 17, 64):
        x = torch.randn(rows, 4)
        assert_close(fast(x), model(x))
    assert len(compilations) == 2


def test_numbers_go_in_and_out(compilations):
    def function(x, count, scale):
        y = functional.layer_norm(x[:count] * scale, x.shape[1:], eps=1e-3) + count
        return y.reshape(-1) * scale, x.shape[0] * count, x.shape[1] / 2

    fast = compiled(function, dynamic=True)
    for rows, count, scale in ((9, 2, 0.5), (7, 3, 1.5), (12, 5, -2.0)):
        x = torch.randn(rows, 6)
        got, want = fast(x, count, scale), function(x, count, scale)
        assert_close(got, want)
        assert list(map(type, got)) == list(map(type, want))
    assert len(compilations) == 1


def test_an_integer_may_be_small_or_negative(compilations):
    fast = compiled(lambda x, n: x * n + torch.arange(n, n + 4))
    for n in (0, 1, 2, 7, -3, 0, 1):
        assert_close(fast(X, n), X * n + torch.arange(n, n + 4))
    assert len(compilations) <= 3


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def test_sizes_and_branches_that_depend_on_data():
    def function(x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return y[y > 0.5], *torch.where(y > 0.5), (x > 0).sum().item()

    fast = compiled(function, fullgraph=True)
    for x in (X + 1, X - 1, X * 0 + 0.1):
        assert_close(fast(x), function(x))


def test_each_piece_between_graph_breaks_is_compiled(compilations):
    def function(x):
        with torch.no_grad():
            y = x.sin()
            return y * 2 if y.sum() > 0 else y - 1

    with torch.enable_grad():
        for x in (X + 1, X - 1):
            assert_close(compiled(function)(x), function(x))
        assert torch.is_grad_enabled()
    assert len(compilations) == 3


def test_a_graph_may_have_no_inputs():
    fast = compiled(lambda: torch.arange(4).bfloat16() * 2)
    fast().zero_()
    assert_close(fast(), torch.tensor([0, 2, 4, 6]).bfloat16())


def test_an_unsupported_operator_is_named_once():
    def function(x):
        return torch.special.bessel_j0(x * 2) + 1

    with one_fallback("aten.special_bessel_j0"):
        for rows in (3, 3, 5, 1):
            x = torch.randn(rows, 4)
            assert_close(compiled(function)(x), function(x))


def test_bad_inputs_raise_what_pytorch_raises():
    table = nn.Embedding(5, 3)
    fast = compiled(table)
    with pytest.raises(IndexError):
        fast(torch.tensor([1, 5]))
    assert_close(fast(torch.tensor([1, 4])), table.weight[[1, 4]])


def test_unknown_options_are_refused():
    with pytest.raises(Exception, match="no options.*frozen"):
        compiled(Net(), options={"frozen": True})(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + torch.randn_like(x),
        lambda x: functional.dropout(x, 0.5),
        lambda x: functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
        lambda x: x.clone().bernoulli_(0.5),
    ],
)
def test_random_numbers_follow_the_seed(function):
    with one_fallback("random numbers"):
        torch.manual_seed(1)
        got = compiled(function)(X)
    torch.manual_seed(1)
    assert_close(got, function(X))


def test_batch_norm_in_training_mode_updates_its_statistics():
    model = Net().train()
    twin, fast = copy.deepcopy(model), compiled(model)
    for x in (X, X * 3):
        assert_close(fast(x), twin(x))
    assert_close(model.state_dict(), twin.state_dict())


def test_other_devices_and_subclasses_are_left_to_pytorch():
    class Marked(torch.Tensor):
        pass

    with one_fallback("not on the CPU"):
        assert compiled(lambda x: x + 1)(X.to("meta")).is_meta
    with one_fallback("Marked"):
        assert type(compiled(lambda x: x + 2)(X.as_subclass(Marked))) is Marked


def test_vmap_is_left_to_pytorch():
    with one_fallback("torch.func"):
        assert_close(compiled(lambda x: torch.vmap(torch.dot)(x, x))(X), X.square().sum(1))


def test_a_checkpoint_and_a_view_of_a_parameter():
    model = Net()

    def function(x):
        return checkpoint(model, x, use_reentrant=False), model.linear.weight.mT

    assert_close(compiled(function)(X), function(X))


def test_a_change_of_grad_mode_stays():
    def function(x):
        torch.set_grad_enabled(True)
        return x + 1

    with one_fallback("global setting"):
        compiled(function)(X)
    assert torch.is_grad_enabled()


def test_an_input_that_is_changed_in_place():
    def function(x, y):
        x[1:].mul_(2)
        return x + y

    fast, ours, theirs = compiled(function), X.clone(), X.clone()
    assert_close(fast(ours, X), function(theirs, X))
    assert_close(ours, theirs)
    with one_fallback("shares its memory"):
        assert_close(fast(ours, ours[:]), function(theirs, theirs[:]))
    assert_close(ours, theirs)


def test_inputs_that_share_memory_through_numpy():
    def function(x, y):
        return x.mul_(2) + y

    def run(function):
        array = np.arange(5.0)
        return function(torch.from_numpy(array[1:]), torch.from_numpy(array[:4])), array

    with one_fallback("shares its memory"):
        assert_close(run(compiled(function)), run(function))


@pytest.mark.parametrize(
    "change", [lambda x: x.t_(), lambda x: x.mul_(2).t_(), lambda x: x.resize_(2)]
)
def test_a_change_to_the_shape_of_an_input_is_kept(change):
    ours, theirs = X.clone(), X.clone()
    with warnings.catch_warnings(action="ignore"):
        assert_close(compiled(lambda x: change(x).sin())(ours), change(theirs).sin())
    assert_close(ours, theirs)


def test_inputs_and_small_results_can_grow():
    def function(x):
        values, places = torch.empty(0), torch.empty(0, dtype=torch.long)
        doubled = x * 2
        torch._dynamo.graph_break()
        torch.max(doubled, 0, out=(values, places))
        return values, places

    x = X.clone()
    assert_close(compiled(function)(x), function(X))
    assert_close(x.resize_(100)[:12], X.flatten())


def test_lazily_negated_tensors():
    def function(x):
        return x.add_(1) * 2, x[1]

    ours, theirs = X.clone(), X.clone()
    assert_close(compiled(function)(torch._neg_view(ours)), function(torch._neg_view(theirs)))
    assert_close(ours, theirs)
    with one_fallback("neg"):
        assert_close(compiled(lambda x: torch._neg_view(x))(X), -X)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint16, torch.float8_e5m2, torch.bfloat16])
def test_inputs_of_rare_types(dtype):
    x = X.abs().to(dtype)
    assert_close(compiled(lambda x: x.float() + 1)(x), x.float() + 1)


VIEWS = {
    "of an input": lambda x: (x[1:, ::2].mT, x.sin()),
    "the changed input": lambda x: (x.add_(1), x[0], x.detach()),
    "of each other": lambda x: (y := x.sin(), y[:, 0], y.mT, y),
    "pieces": lambda x: x.sin().split(2, dim=1),
    "copies": lambda x: (x.clone(), x.sin(), x.sin(), torch.ones(3), x + 0),
    "transposed": lambda x: (x.sin().mT, x.mT.cos()),
    "expanded": lambda x: (x.sum(0).expand(3, -1), x.sin().unfold(1, 2, 1)),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", VIEWS.values(), ids=VIEWS)
def test_results_have_eager_strides_and_share_memory_as_in_eager(function, dynamic):
    fast = compiled(function, dynamic=dynamic)
    for rows, first in ((5, 0), (5, 1), (7, 2)):
        ours = torch.randn(first + rows, 6)
        theirs = ours.clone()
        got, want = fast(ours[first:]), function(theirs[first:])
        assert [x.stride() for x in got] == [x.stride() for x in want]
        for mark, pair in enumerate(zip(got, want, strict=True)):
            assert_close((ours, got), (theirs, want))
            for result in pair:
                result[(-1,) * result.dim()] = mark + 10
        assert_close((ours, got), (theirs, want))


def test_an_offset_into_the_storage_is_the_callers():
    fast = compiled(lambda x: x.as_strided((2,), (1,), 5) + 1)
    assert_close(fast(X[:2]), X.flatten()[5:7] + 1)
    with one_fallback("as_strided"):
        assert_close(fast(X[1:]), X.flatten()[5:7] + 1)


@pytest.mark.parametrize("dynamic", [False, True])
def test_inputs_of_any_strides(dynamic):
    model = nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU())
    fast, x = compiled(model, dynamic=dynamic), torch.randn(2, 3, 12, 10)
    last = x.contiguous(memory_format=torch.channels_last)
    for x in (last, last[..., ::2, 1:], last.contiguous().mT, last[:1].expand(4, -1, -1, -1)):
        got, want = fast(x), model(x)
        assert_close(got, want)
        assert got.stride() == want.stride()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_floats(dtype):
    model, x = Net().to(dtype), X.to(dtype)
    assert_close(compiled(model)(x), model(x), 4 * torch.finfo(dtype).eps)


def test_autocast(compilations):
    model = Net()

    def function(x):
        with torch.autocast("cpu", enabled=False):
            exact = x @ x.mT
        return model(x), exact

    fast = compiled(function)
    with torch.autocast("cpu", torch.bfloat16):
        got, want = fast(X), function(X)
    assert got[0].dtype == torch.bfloat16
    assert_close(got[0], want[0], 2e-2)
    assert_close(got[1], want[1])
    assert_close(fast(X), function(X))
    assert len(compilations) == 2


def test_the_number_of_threads_is_pytorchs(compilations):
    fast, before = compiled(Net()), torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            fast(X)
            assert compilations[-1].threads == threads
    finally:
        torch.set_num_threads(before)


def test_forgetting_no_grad_costs_no_fallback(compilations):
    model = Net()
    with torch.enable_grad():
        got = compiled(model)(X)
        assert got.requires_grad
        assert_close(got.add_(1), model(X) + 1)
    assert len(compilations) == 1


def test_gradients_are_right_to_the_second_order():
    model = Net()

    def function(x):
        with torch.no_grad():
            constant = x.cos()
        return (model(x) * constant.sum()).mT, constant, x.exp()

    def gradients(function):
        x = X.clone().requires_grad_()
        y, constant, _ = function(x)
        assert not constant.requires_grad
        (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return slope, torch.autograd.grad(slope.square().sum(), [x, *model.parameters()])

    with torch.enable_grad(), one_fallback("differentiated"):
        assert_close(gradients(compiled(function)), gradients(function), 1e-3)


BEFORE_BACKWARD = {
    "bias through data": lambda m, x: m[0].bias.data.add_(1),
    "bias, counted": lambda m, x: m[0].bias.detach().add_(1),
    "bias replaced": lambda m, x: setattr(m[0].bias, "data", torch.ones(4)),
    "saved weight through data": lambda m, x: m[2].weight.data.sign_(),
    "saved weight replaced": lambda m, x: setattr(m[2].weight, "data", torch.ones(2, 4)),
    "scale replaced": lambda m, x: setattr(m[3].weight, "data", torch.tensor([3.0, 5.0])),
    "bias frozen": lambda m, x: m[0].bias.requires_grad_(False),
    "input through data": lambda m, x: x.data.mul_(3),
}


@pytest.mark.parametrize("freeze", [True, False])
@pytest.mark.parametrize("change", BEFORE_BACKWARD.values(), ids=BEFORE_BACKWARD)
def test_gradients_are_eagers_after_a_change(change, freeze):
    def gradients(wrap):
        torch.manual_seed(0)
        layers = nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2), nn.PReLU(2), nn.Tanh()
        model, x = nn.Sequential(*layers), X.clone()
        loss = wrap(model)(x).sum()
        change(model, x)
        loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    with torch.enable_grad(), one_fallback("differentiated"):
        got = gradients(lambda model: compiled(model, options={"freeze": freeze}))
        assert_close(got, gradients(lambda model: model))


def test_the_backward_pass_sees_the_strides_of_the_forward_one():
    def function(x):
        # With gaps in `x`, this changes a copy.
        return x.reshape(-1).mul_(2).sin() + x.sum()

    def gradient(function):
        whole = X.clone().requires_grad_()
        return torch.autograd.grad(function(whole[:, :3]).sum(), whole)

    with torch.enable_grad(), one_fallback("differentiated"):
        assert_close(gradient(compiled(function)), gradient(function))


@pytest.mark.parametrize("is_training", [False, True])
def test_a_training_loop_learns_as_in_eager(is_training, compilations):
    def train(model):
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(4):
            optimiser.zero_grad()
            model(X).square().mean().backward()
            optimiser.step()

    model = Net().train(is_training)
    twin = copy.deepcopy(model)
    with torch.enable_grad(), one_fallback("inference"):
        train(compiled(model))
        train(twin)
    assert_close(model.state_dict(), twin.state_dict())
    assert len(compilations) == 1
