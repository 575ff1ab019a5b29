"""A compiled module takes a call as its `forward` does: it gives eager's result, or refuses."""

import dataclasses
import math
import pickle
import warnings

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tensmith

A, B, C = torch.tensor([5.0]), torch.tensor([1.0]), torch.tensor([20.0])


class Difference(nn.Module):
    def forward(self, a, bValue, scale=1.0, *, shift=None):
        return (a - bValue) * scale + (0 if shift is None else shift)


def module_of(forward):
    return type("Local", (nn.Module,), {"forward": forward})()


def agree(model, module, *args, **kwargs):
    assert_close(model(*args, **kwargs), module(*args, **kwargs))


def refuse(message, model, *args, **kwargs):
    with pytest.raises(tensmith.InputError, match=message):
        model(*args, **kwargs)


SOURCES = {
    "module": lambda kwargs: tensmith.compile(Difference(), kwargs),
    "program": lambda kwargs: tensmith.compile(torch.export.export(Difference(), (), kwargs)),
    "pickle": lambda kwargs: pickle.loads(pickle.dumps(tensmith.compile(Difference(), kwargs))),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_positions_and_keywords_follow_forward(source):
    model, module = source({"bValue": B, "a": A}), Difference()
    agree(model, module, A, B)
    agree(model, module, A, bValue=B)
    agree(model, module, a=A, bValue=B)
    agree(model, module, A, B, 1.0, shift=None)
    assert model({"a": A, "bValue": B}) == model(a=A, bvalue=B) == 4
    refuse("`scale`: the example that was compiled has only `a`, `bValue`", model, A, B, 2.0)
    refuse("`shift`", model, A, B, shift=C)


def test_a_saved_module_keeps_the_order_of_forward(tmp_path):
    tensmith.compile(Difference(), {"shift": C, "bValue": B, "a": A}).save(tmp_path / "model.tsm")
    assert tensmith.load(tmp_path / "model.tsm")(A, B, C) == 24


def test_a_position_does_not_skip_a_parameter():
    module = module_of(
        lambda self, x, add=None, times=None: x + add if times is None else x * times
    )
    model = tensmith.compile(module, {"x": A, "times": C})
    agree(model, module, A, None, C)
    refuse("`add`", model, A, C)
    refuse("`times`", model, A)


def test_a_fixed_argument_is_left_out_only_if_that_means_the_same():
    model = tensmith.compile(Difference(), (A, B, 10.0))
    agree(model, Difference(), A, bValue=B, scale=10.0)
    refuse("fixed as 10.0 by the export, and in this call it is 1.0", model, A, B)
    refuse("fixed as 10.0", model, {"a": A, "bValue": B})
    assert model.run({"a": A, "bvalue": B})["output_0"] == 40
    agree(tensmith.compile(Difference(), (A, B, 1.0)), Difference(), A, B)
    # With no default, leaving it out can mean nothing else.
    assert tensmith.compile(module_of(lambda self, x, n: x * n), (A, 3))(A) == 15


def test_a_fixed_tuple_is_not_taken_for_a_flat_call():
    module = module_of(lambda self, x, dims=None: x.sum(dims))
    model = tensmith.compile(module, (torch.ones(2, 3), (0,)))
    agree(model, module, torch.ones(2, 3), dims=(0,))
    for others in ((), (1,), ((1,),), ([0],)):
        refuse("`dims`", model, torch.ones(2, 3), *others)


@pytest.mark.parametrize(
    ("fixed", "others"),
    [(1, [1.0, True, "1"]), (True, [1]), (0.0, [-0.0, 0, None, A]), (math.nan, [0.0])],
)
def test_fixed_values_that_python_calls_equal_differ(fixed, others):
    module, x = module_of(lambda self, x, k: x * k), torch.tensor([True])
    model = tensmith.compile(module, (x, fixed))
    assert_close(model(x, type(fixed)(fixed)), module(x, fixed), equal_nan=True)
    for other in others:
        refuse("fixed as", model, x, other)


def test_among_floats_a_whole_number_may_be_spelled_either_way():
    model = tensmith.compile(Difference(), (A, B, 2.0))
    agree(model, Difference(), A, B, 2)
    refuse("fixed as", tensmith.compile(Difference(), (A, B, -0.0)), A, B, 0)
    refuse(
        "fixed as", tensmith.compile(Difference(), (A.long(), B.long(), 2.0)), A.long(), B.long(), 2
    )


def test_a_dynamic_int_is_no_float():
    module, x = module_of(lambda self, x, n: x * n), torch.arange(3)
    model = tensmith.compile(module, (x, 4), dynamic_shapes=(None, torch.export.Dim.DYNAMIC))
    agree(model, module, x, 7)
    refuse("expected an int", model, x, 7.0)


def test_any_number_of_arguments():
    module = module_of(
        lambda self, x, *rest, **more: (x - rest[0]) * rest[1] + more["p"] / more["q"]
    )
    program = torch.export.export(module, (A, B, 2), {"p": C, "q": A + 0})
    model = tensmith.compile(program)
    agree(model, module, A, C, 2, q=B, p=A)
    refuse("missing", model, A, C, q=B, p=A)
    refuse("has only", model, A, C, 2, q=B, p=A, r=A)


def test_a_program_of_an_unknown_class_assumes_nothing():
    module = module_of(lambda self, a, k=1.0, b=None, c=None: a * k + b - c)
    model = tensmith.compile(torch.export.export(module, (A, 2.0), {"c": C, "b": B}))
    agree(model, module, A, k=2.0, b=B, c=C)
    refuse("has only", model, A, 2.0, B, C)
    refuse("`k`: missing", model, A, b=B, c=C)


BY_KEY = {
    "looked up": lambda d: d["p"] - d["q"] * d["r"],
    "mapped": lambda d: {key: value * 2 for key, value in d.items()},
}
BY_ORDER = {
    "joined": lambda d: torch.cat(list(d.values())),
    "the middle": lambda d: list(d.values())[1] * 2,
    "listed": lambda d: [value * 2 for value in d.values()],
}


@pytest.mark.parametrize("name", [*BY_KEY, *BY_ORDER])
@pytest.mark.parametrize("as_keywords", [False, True])
def test_keys_in_another_order(name, as_keywords):
    function = (BY_KEY | BY_ORDER)[name]
    example, other = {"p": A, "q": B, "r": C}, {"q": A, "r": B, "p": C}
    if as_keywords:
        module = module_of(lambda self, **d: function(d))
        model, call = tensmith.compile(module, example), lambda model, d: model(**d)
    else:
        module = module_of(lambda self, d: function(d))
        model, call = tensmith.compile(module, (example,)), lambda model, d: model(d)
    assert_close(call(model, example), call(module, example))
    if name in BY_KEY:
        assert_close(call(model, other), call(module, other))
    else:
        refuse("not in the example's order", call, model, other)


def test_a_module_that_takes_one_dict():
    module = module_of(lambda self, batch: batch["x"] - batch["y"])
    with pytest.raises(TypeError, match=r"\(example,\)"):
        tensmith.compile(module, {"x": A, "y": B})
    model = tensmith.compile(module, ({"x": A, "y": B},))
    agree(model, module, {"y": A, "x": C})
    assert model({"batch_x": C, "batch_y": A}) == model(C, A) == 15
    refuse("`batch`: it must nest", model, {"x": A, "z": B})


@dataclasses.dataclass
class Pair:
    first: torch.Tensor
    second: torch.Tensor | None = None


def test_dataclasses_and_lists():
    torch.export.register_dataclass(Pair, serialized_type_name="tests.Pair")
    module = module_of(lambda self, pair, rest: Pair(pair.first - pair.second, rest[0]))
    model = tensmith.compile(module, (Pair(A, B), [C]))
    assert model(Pair(second=A, first=C), [B]) == Pair(C - A, B)
    refuse("`pair`", model, Pair(A), [B])
    refuse("`rest`", model, Pair(A, B), (B,))


def test_one_tensor_twice():
    module = module_of(lambda self, a, b: a - b if a is not b else a)
    agree(tensmith.compile(module, (A, A)), module, A, B)
    with pytest.warns(UserWarning, match="a_updated"):
        model = tensmith.compile(module_of(lambda self, a, b: a.mul_(2) + b), (A.clone(), B))
    both = torch.tensor([1.0, 2.0])
    assert model(both[:1], both[1:]) == 4
    refuse("shares memory with `b`", model, both[:1], both[:1])


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.calls = nn.Buffer(torch.zeros(1)), 0

    def forward(self, newValue, log=None):
        if log is not None:
            self.calls += 1
            log.append(newValue)
        return self.total.add_(newValue) * 1


def test_a_buffer_is_passed_beside_the_arguments():
    model = tensmith.compile(Total(), (A,))
    assert model(A) == 5
    assert model(newValue=A, total=C) == model({"newvalue": A, "total": C}) == 25
    assert model.run({"newvalue": A})["total_updated"] == 5


def test_a_buffer_is_carried_as_the_module_carries_it():
    module = Total()
    with warnings.catch_warnings(action="error"):
        model = tensmith.compile(module, (A,))
    for x in (A, B, C):
        assert model(x) == module(x)
    refuse("`newvalue`", model, torch.ones(2), total=C)
    twin = pickle.loads(pickle.dumps(model))
    assert model(A) == twin(A) == module(A)
    assert model.session()(newValue=B) == B
    model.own_session.reset()
    assert model(A) == A


def test_a_buffer_beside_a_tied_argument_needs_a_session():
    class Both(Total):
        def forward(self, x, past):
            return self.total.add_(x) + past.sum(), torch.cat([past, x])

    sizes = (None, {0: torch.export.Dim.DYNAMIC})
    with pytest.warns(UserWarning, match="total_updated"):
        model = tensmith.compile(
            Both(), (A, torch.ones(3)), dynamic_shapes=sizes, state={"past": "output_1"}
        )
    session = model.session()
    assert [session(A).item() for _ in range(3)] == [5, 15, 25]
    session.truncate(1)
    assert session(A) == 25


def test_changes_in_python_are_warned_of():
    with warnings.catch_warnings(record=True, action="always") as caught:
        tensmith.compile(Total(), (A, [B]))
    (warning,) = (warning for warning in caught if "in Python" in str(warning.message))
    assert "its arguments, `self.calls`" in str(warning.message)
    assert warning.filename == __file__


def test_hooks_are_compiled_in_and_left_alone():
    module = Difference()
    module.register_forward_pre_hook(lambda _, args: (args[1], args[0]))
    module.register_forward_hook(lambda _, args, result: result * 3)
    agree(tensmith.compile(module, (A, B)), module, C, B)
    assert (len(module._forward_pre_hooks), len(module._forward_hooks)) == (1, 1)


@pytest.mark.parametrize(("is_made_so", "is_compiled_so"), [(1, 1), (1, 0), (0, 1)])
def test_inference_mode(is_made_so, is_compiled_so):
    with torch.inference_mode(bool(is_made_so)):
        module = nn.Sequential(nn.Linear(2, 3), nn.ReLU(inplace=True))
    with torch.inference_mode():
        x = torch.ones(4, 2)
        want = module(x)
    with torch.inference_mode(bool(is_compiled_so)):
        assert_close(tensmith.compile(module, (x,))(x), want)


def test_lazily_negated_inputs():
    negated = torch.complex(A, C).conj().imag
    assert negated.is_neg()
    model = tensmith.compile(Difference(), (negated, B))
    agree(model, Difference(), negated, B)
    agree(model, Difference(), A, negated)
