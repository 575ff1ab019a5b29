"""Corners of PyTorch's semantics, each beside eager PyTorch of whichever release is installed."""

import collections
import copy
import dataclasses
import io
import math

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import Dim
from torch.nn import functional

import tensmith

pytestmark = pytest.mark.filterwarnings("ignore")

HASH = 0x9E3779B97F4A7C15
NEWEST = pytest.mark.skipif(torch.__version__ < "2.16", reason="older releases cannot export it")


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def agrees(model, module, *inputs):
    with torch.no_grad():
        expected = copy.deepcopy(module)(*(x.clone() for x in inputs))
    torch.testing.assert_close(model(*inputs), expected, equal_nan=True)


def check(function, *inputs):
    module = function if isinstance(function, nn.Module) else Function(function)
    agrees(tensmith.compile(module, inputs), module, *inputs)


def with_any_rows(function):
    module, rows = Function(function), (({0: Dim.AUTO},),)
    return tensmith.compile(module, (torch.ones(9, 2),), dynamic_shapes=rows), module


def saved(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue()


SCALARS = {
    "clamp_min": lambda x, s: x.clamp(min=s),
    "clamp_max": lambda x, s: x.clone().clamp_max_(s),
    "hardtanh": lambda x, s: torch.ops.aten.hardtanh(x, -s, s),
    "less": lambda x, s: x < s,
    "add": lambda x, s: x + s,
    "alpha": lambda x, s: x.sub(x, alpha=s),
    "fill": lambda x, s: x.clone().fill_(s),
    "fill_one": lambda x, s: x.new_full((), s),
    "masked_fill": lambda x, s: x.masked_fill(x > 1, s),
    "where": lambda x, s: torch.where(x > 1, s, x),
    "threshold": lambda x, s: functional.threshold(x, s, 7),
    "pad": lambda x, s: torch.constant_pad_nd(x, (1, 0), s),
    "pow": lambda x, s: x**s,
    "xor": lambda x, s: x ^ s,
}


@pytest.mark.parametrize("name", SCALARS)
@pytest.mark.parametrize(
    ("dtype", "scalar"),
    [(torch.uint8, -1), (torch.int8, 300), (torch.int64, HASH), (torch.float16, 1e5)],
)
def test_a_scalar_that_the_dtype_lacks(name, dtype, scalar):
    module, x = Function(lambda x: SCALARS[name](x, scalar)), torch.tensor([1, 44, 100]).to(dtype)
    try:
        module(x)
    except (RuntimeError, TypeError, OverflowError):
        with pytest.raises((tensmith.Error, RuntimeError, TypeError, OverflowError)):
            tensmith.compile(module, (x,))(x)
    else:
        check(module, x)


@pytest.mark.parametrize(
    ("shape", "maybe_view"),
    [
        ((2, 2), lambda y: torch.einsum("ii->i", y)),
        ((2, 3, 2), lambda y: torch.einsum("iji->ji", y)[1]),
        ((2, 3, 4), lambda y: torch.einsum("k...->...k", y)[0]),
        ((2, 1), lambda y: torch.einsum("ij->i", y)),
        ((3,), torch.cartesian_prod),
        ((2, 3), lambda y: y.sum_to_size(2, 3)),
        ((), lambda y: y.sum_to_size(())),
        ((1, 1, 2, 2), lambda y: y.to(memory_format=torch.channels_last)),
        ((2, 1, 1, 1), lambda y: y.to(memory_format=torch.channels_last)),
        ((2, 3, 1, 1, 1), lambda y: y.to(memory_format=torch.channels_last_3d)),
        ((1, 1, 2, 2), lambda y: y.contiguous(memory_format=torch.channels_last)),
        ((1, 2, 2, 1), lambda y: y.permute(0, 3, 1, 2).to(memory_format=torch.contiguous_format)),
        ((2, 3), lambda y: y.t().to(memory_format=torch.contiguous_format)),
        ((1, 3), lambda y: y.t().reshape(-1)),
        ((2, 4), lambda y: torch.add(y[0, :3].clone(), 1, out=y[1])),
    ],
)
def test_a_write_reaches_the_input_only_through_a_view(shape, maybe_view):
    def function(x):
        y = x * 1
        maybe_view(y).add_(10)
        return y

    check(function, torch.rand(shape))


def test_a_dynamic_dim_of_1_matters_only_if_the_original_is_read():
    model, module = with_any_rows(lambda x: (x * 2).t().contiguous().add_(1))
    agrees(model, module, torch.rand(1, 2))
    model, module = with_any_rows(lambda x: (y := x * 2).t().reshape(-1).add_(1).sum() + y)
    agrees(model, module, torch.rand(3, 2))
    with pytest.raises(tensmith.Error, match="PyTorch gives a view"):
        model(torch.rand(1, 2))


@NEWEST
def test_the_position_of_a_quantile():
    check(lambda x: (x.quantile(0.7, interpolation="lower"), x.quantile(0.33)), torch.arange(11.0))


def test_an_infinite_slope():
    check(lambda x: functional.leaky_relu(x, math.inf), torch.tensor([-1.0, 0, 1]))


@pytest.mark.parametrize("dim", [None, -3, -2, 0, 2])
def test_weight_norm(dim):
    check(nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 4), dim=dim), torch.rand(2, 5))


@pytest.mark.parametrize(
    "name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", pytest.param("e8m0fnu", marks=NEWEST)]
)
def test_overflow_of_float8(name):
    dtype = getattr(torch, f"float8_{name}")
    x = torch.tensor([464, 465, -1e3, 1e5, math.inf, -math.inf, math.nan, 0, 1.5])
    check(lambda x: (x.to(dtype).float(), torch.empty(9, dtype=dtype).copy_(x).float()), x)


@pytest.mark.parametrize("context", [lambda: torch.device("meta"), FakeTensorMode])
def test_weights_without_values_are_refused(context):
    with context():
        module, example = nn.BatchNorm1d(3, affine=False).eval(), torch.empty(2, 3)
        program = torch.export.export(module, (example,))
    with pytest.raises(tensmith.Error, match="has no values"):
        tensmith.compile(program)


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x / 3, x * 0.1, x.sqrt(), x.logsumexp(0), torch.where(x > 1, 0.1, x)),
        lambda x: (torch.where(x > 1, 0.1, 0.2), x.clamp(0.1), 0.5**x, torch.linspace(0, 1, 3)),
        lambda x: x > 2.0**24 + 0.5,
    ],
)
def test_default_dtype(default, function):
    torch.set_default_dtype(default)
    try:
        check(function, torch.tensor([1, 3, 2**24 + 1]))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: functional.pad(x, (0, 0, 0, math.ceil(len_of(x) / 4) * 4 - len_of(x))),
        lambda x: x[: math.floor(len_of(x) * 0.6)] * 2,
        lambda x: x * round(len_of(x) / 4) + round(len_of(x) / 200, 2) + abs(11 - len_of(x)),
        lambda x: x * torch.sym_sum([len_of(x), len_of(x) // 2, 3]) / len_of(x) ** 0.5,
        lambda x: (
            torch.tensor([len_of(x), 2]),
            torch.tensor(len_of(x) / 2),
            torch.tensor(x.shape),
        ),
        lambda x: torch.tensor([[len_of(x), 0.5], [True, x.numel()]]),
        lambda x: x.char().clamp(max=len_of(x) - 2),
        lambda x: torch.add(x, 1, out=torch.empty(0)) * 2,
        pytest.param(
            lambda x: torch.max(x, 1, out=(torch.empty(0), torch.empty(0, dtype=torch.long)))[0],
            marks=NEWEST,
        ),
    ],
)
def test_functions_of_sizes(function):
    model, module = with_any_rows(function)
    for rows in (9, 10, 15):
        agrees(model, module, torch.arange(2.0 * rows).view(rows, 2))


def len_of(x):
    return x.shape[0]


@NEWEST
@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[n : n + 2] * 2,
        lambda x, n: x[1:, -n:][n - 1 :] + 1,
        lambda x, n: x[n.item()] + x.select(1, -n.item()).sum(),
        lambda x, n: (y := x * 1)[n:].zero_().sum() + y,
        lambda x, _: torch.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a * 2 + i), (0, x))[
            1
        ],
        lambda x, n: (
            x
            * torch.while_loop(
                lambda _, a, __: a < 9, lambda i, a, j: (i + 1, a * 2, j - 2), (0, n, 5)
            )[2]
        ),
    ],
)
def test_integers_from_data(function):
    x, module = torch.arange(20.0).view(5, 4), Function(function)
    model = tensmith.compile(torch.export.export(module, (x, torch.tensor(2))))
    for n in (2, 1, 3):
        agrees(model, module, x, torch.tensor(n))


@pytest.mark.parametrize(("outer", "inner"), [(True, False), (False, True)])
def test_autocast_is_kept_for_each_device(outer, inner):
    def function(x):
        with torch.autocast("cpu", enabled=outer), torch.autocast("cuda", enabled=inner):
            return x @ x.T

    check(function, torch.rand(3, 2))


def test_results_of_several_dtypes_are_no_sign_of_autocast():
    check(torch.broadcast_tensors, torch.rand(2, 3), torch.rand(3).half())


def test_export_under_autocast():
    module = nn.Sequential(nn.Conv1d(2, 2, 1), nn.Linear(3, 4), nn.LayerNorm(4), nn.Softmax(-1))
    x = torch.rand(1, 2, 3)
    with torch.autocast("cpu"):
        check(module, x)
        agrees(tensmith.compile(torch.export.export(module, (x,))), module, x)


@NEWEST
@pytest.mark.parametrize("is_strict", [False, True])
def test_prims(is_strict):
    def function(x, y):
        z = (x * 1).addcmul_(x, y, value=2).addcdiv_(x, y, value=0.5)
        return z, x.t().index_fill(0, torch.tensor([1]), 7), x.t().lerp(y.t().contiguous(), 0.3)

    module, inputs = Function(function), (torch.rand(2, 3), torch.rand(2, 3) + 1)
    program = torch.export.export(module, inputs, strict=is_strict)
    agrees(tensmith.compile(program), module, *inputs)
    agrees(tensmith.compile(program.run_decompositions()), module, *inputs)


def test_a_lazily_negated_weight():
    module = nn.Linear(2, 1)
    module.weight = nn.Parameter(torch.tensor([[1 + 2j, 3 + 4j]]).conj().imag)
    x = torch.rand(2)
    torch.testing.assert_close(tensmith.compile(module, (x,))(x), module(x).detach())


Pair = collections.namedtuple("Pair", "u U")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test.Pair")


@dataclasses.dataclass
class Record:
    k: torch.Tensor
    K: torch.Tensor


torch.export.register_dataclass(Record, serialized_type_name="test.Record")


class Cased(nn.Module):
    def forward(self, x, X, pair, record, *rest, **named):
        later = (X, pair.U, record.K, rest[1], named["Y"])
        return x + 1 if all(y.shape[0] % 3 == 0 for y in later) else x - 1


@NEWEST
@pytest.mark.parametrize("is_strict", [False, True])
def test_guards_on_inputs_that_differ_in_case(is_strict):
    x, free = [torch.ones(size) for size in (4, 6) * 5], {0: Dim.AUTO}
    args = (x[0], x[1], Pair(*x[2:4]), Record(*x[4:6]), *x[6:8])
    two = (free, free)
    shapes = (free, free, Pair(*two), list(two), two, {"y": free, "Y": free})
    kwargs = {"y": x[8], "Y": x[9]}
    program = torch.export.export(Cased(), args, kwargs, dynamic_shapes=shapes, strict=is_strict)
    model = tensmith.compile(saved(program))
    names = program.graph_signature.user_inputs
    for changed in names:
        feed = dict(zip(names, x, strict=True)) | {changed: torch.ones(7)}
        if names.index(changed) % 2:
            with pytest.raises(tensmith.Error, match="% 3"):
                model.run(feed)
        else:
            assert model.run(feed)["output_0"][0] == 2


def test_an_example_that_is_a_window():
    module, window = Function(lambda x: x.reshape(-1) + 1), torch.ones(6, 9)[:, :4]
    shapes = (({0: Dim.AUTO, 1: Dim.AUTO},),)
    program = torch.export.export(module, (window,), dynamic_shapes=shapes)
    agrees(tensmith.compile(program), module, torch.rand(3, 9))
