"""`torch.compile` finds in the disk cache what it compiled before, and nothing else."""

import copy
import functools
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from dynamo_support import Net, assert_close, compiled
from torch import nn
from torch.nn import functional

from tensmith._dynamo import cache, freezing, trace

X = torch.linspace(-1, 1, 12).reshape(3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSMITH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def exports(function, *calls, tolerance=1e-5, **options):
    """Checks some calls against eager PyTorch as a new process would make them, and counts exports."""
    torch.compiler.reset()
    fast = compiled(function, **options)
    with mock.patch.object(trace, "export", wraps=trace.export) as export:
        for args in calls or [X]:
            args = args if isinstance(args, tuple) else (args,)
            given, twins = copy.deepcopy(args), copy.deepcopy(args)
            assert_close((fast(*given), given), (function(*twins), twins), tolerance)
    return export.call_count


def branch(x):
    return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))


def in_a_region(x):
    with torch.autocast("cpu", enabled=False), torch.no_grad():
        return functional.max_pool1d(x, 2)[..., 1:].to(torch.float64)


KEPT = {
    "module": lambda: Net(),
    "branch": lambda: branch,
    "region": lambda: in_a_region,
    "update": lambda: lambda x: x.mul_(2)[1:],
    "strides": lambda: lambda x: (x.T * 2, x.max(0)),
    "overloads": lambda: lambda x: torch.ops.aten.add(x, torch.ops.aten.relu.default(x)),
    "complex": lambda: lambda x: torch.fft.rfft(x) * 2j,
    "encoder": lambda: nn.TransformerEncoderLayer(4, 2, 8).eval(),
}


@pytest.mark.parametrize("make", KEPT.values(), ids=KEPT)
def test_a_graph_is_exported_once(make):
    function = make()
    assert [exports(function), exports(copy.deepcopy(function))] == [1, 0]


def test_dynamic_sizes_may_have_other_values():
    model = Net()
    assert exports(model, torch.randn(5, 4), dynamic=True) == 1
    assert exports(model, torch.randn(7, 4), torch.randn(2, 4), dynamic=True) == 0


def test_a_model_that_the_exporter_narrowed_is_not_used_for_other_sizes():
    export = trace.export

    def narrowed(*args):
        with mock.patch.object(trace, "_dynamic_shape", lambda fake: None):
            return export(*args)

    def function(x, n):
        return x * n

    with mock.patch.object(trace, "export", narrowed):
        for args, counts in (((X, 5), [1, 0]), ((X, 6), [1, 0]), ((X[:2], 5), [1, 0])):
            assert [exports(function, args, args, dynamic=True) for _ in counts] == counts


def test_changed_weights_are_compiled():
    model = Net(300_000)
    assert exports(model) == 1
    # It is in the second of the pieces that threads share.
    model.linear.weight.data[-1, -1] += 5
    assert exports(model) == 1
    model.linear.weight.data = model.linear.weight.data.reshape(4, -1).T
    assert [exports(model), exports(model)] == [1, 0]


def test_unfrozen_weights_may_differ():
    model, options = Net(), {"freeze": False}
    assert [exports(model), exports(model, options=options)] == [1, 1]
    assert exports(Net(), options=options) == 0


def test_a_weight_that_is_written_during_the_compilation_leaves_no_entry(folder):
    model, export = Net(), trace.export

    def write_first(*args):
        model.linear.bias.data.add_(1)
        return export(*args)

    with mock.patch.object(trace, "export", write_first):
        compiled(model)(X)
    assert not list(folder.iterdir())


def test_training_does_not_fill_the_cache(folder, monkeypatch):
    monkeypatch.setattr(freezing, "WORTHWHILE_CALLS", 0)
    model = Net()
    fast = compiled(model)
    for _ in range(freezing.MAX_CACHED_CHANGES + 2):
        assert_close(fast(X), model(X))
        model.linear.bias.add_(1)
    assert len(list(folder.glob("*.code"))) == freezing.MAX_CACHED_CHANGES


NEIGHBOURS = {
    "function": (lambda x: x.sin(), lambda x: x.cos()),
    "last digit": (lambda x: x.double() - 0.1 > -0.1, lambda x: x.double() - 0.1 > -0.1 - 2**-56),
    "sign of zero": (lambda x: 1 / (x * 0.0), lambda x: 1 / (x * -0.0)),
    "type of number": (lambda x: x.long() + 1, lambda x: x.long() + 1.0),
    "order": (lambda x: x - x.exp(), lambda x: x.exp() - x),
    "keyword": (lambda x: functional.gelu(x), lambda x: functional.gelu(x, approximate="tanh")),
    "slice": (lambda x: x[:, :2] + 1, lambda x: x[:, ::2] + 1),
    "constant": (lambda x: x + torch.tensor([1.0]), lambda x: x + torch.tensor([2.0])),
    "body": (branch, lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: -x, (x,))),
}


@pytest.mark.parametrize("pair", NEIGHBOURS.values(), ids=NEIGHBOURS)
def test_changed_code_is_compiled(pair):
    assert [exports(function) for function in (*pair, pair[0])] == [1, 1, 0]


def test_changed_inputs_are_compiled():
    def function(x):
        x.reshape(-1).add_(1)
        return x * 2

    inputs = X, X.double(), X[:2], X.T.contiguous().T
    assert [exports(function, x) for x in inputs] == [1, 1, 1, 1]


def test_a_float_that_dynamo_passes_in_a_tensor_counts():
    def function(x, eps):
        return functional.layer_norm(x, (4,), eps=eps)

    for eps in (0.5, 0.25, 0.5):
        exports(function, (X, eps), dynamic=True)


def test_changed_settings_are_compiled():
    def function(x):
        return (x @ x.T).double(), x.long() / 3

    assert exports(function) == 1
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype):
            assert exports(function, tolerance=1e-2) == 1
    torch.set_default_dtype(torch.float64)
    try:
        assert exports(function) == 1
    finally:
        torch.set_default_dtype(torch.float32)
    assert exports(function) == 0


@pytest.mark.parametrize("version", [(cache, "_PACKAGE"), (torch.version, "git_version")])
def test_another_version_compiles_again(version, monkeypatch):
    model = Net()
    assert exports(model) == 1
    monkeypatch.setattr(*version, "another")
    assert exports(model) == 1


FACTOR = [2.0]


@torch.library.custom_op("cached::scale", mutates_args=())
def scale(x: torch.Tensor) -> torch.Tensor:
    return x * FACTOR[0]


scale.register_fake(torch.empty_like)


def test_a_changed_definition_is_compiled(tmp_path):
    path, counts = tmp_path / "scale.tsir", []
    for FACTOR[0] in (2.0, 3.0, 2.0):
        body = f"%y = compute f32[n, m] {{ %x[i0, i1] * {FACTOR[0]} }} return %y"
        path.write_text(f"func scale(%x: f32[n, m]) {{ {body} }}")
        counts.append(exports(lambda x: scale(x), options={"operators": {"cached::scale": path}}))
    assert counts == [1, 1, 0]


def test_a_function_that_dynamo_does_not_read_is_not_cached(folder):
    factor = [2.0]

    @torch.compiler.allow_in_graph
    @functools.wraps(functional.relu)
    def opaque(x):
        return x * factor[0]

    for factor[0] in (2.0, 3.0):
        assert exports(lambda x: opaque(x)) == 1
    assert not list(folder.iterdir())


def test_nothing_is_found_while_a_function_of_pytorch_is_replaced(monkeypatch):
    def function(x):
        return functional.softsign(x)

    assert exports(function) == 1
    monkeypatch.setattr(torch.Tensor, "abs", lambda x: x * x)
    assert exports(function) == 1


STAND_INS = [torch.sigmoid, functools.partial(torch.clamp, min=0.5), nn.Tanh(), functional.softsign]


@pytest.mark.parametrize("stand_in", STAND_INS, ids=["native", "partial", "object", "alias"])
def test_any_callable_may_replace_a_function_of_pytorch(stand_in, monkeypatch):
    def function(x):
        return functional.relu(x)

    assert exports(function) == 1
    monkeypatch.setattr(torch, "relu", stand_in)
    assert exports(function) == 1


def test_the_cache_can_be_turned_off(folder, monkeypatch):
    model = Net()
    assert exports(model, options={"cache": False}) == 1
    assert not folder.exists()
    assert [exports(model), exports(model, options={"cache": False})] == [1, 1]
    with torch.compiler.config.patch(force_disable_caches=True):
        assert exports(model) == 1
    monkeypatch.setenv("TENSMITH_CACHE_MB", "0")
    assert exports(model) == 1


def flipped(old, place):
    return old[:place] + bytes([old[place] ^ 1]) + old[place + 1 :]


DAMAGES = {
    "first byte": lambda old: flipped(old, 0),
    "middle byte": lambda old: flipped(old, len(old) // 2),
    "cut": lambda old: old[:-9],
    "empty": lambda old: b"",
}


@pytest.mark.parametrize("kind", ["code", "header", "note", "weight"])
def test_a_damaged_entry_is_replaced(kind, folder):
    model = nn.Linear(4, 20_000)
    # The second leaves the files mapped.
    assert [exports(model), exports(model)] == [1, 0]
    (path,) = folder.glob(f"*.{kind}")
    for damage in DAMAGES.values():
        damaged = damage(path.read_bytes())
        path.write_bytes(damaged)
        assert exports(model) == 1
    assert exports(model) == 0


def test_graphs_share_the_files_of_their_weights(folder, compilations):
    model, calls = nn.Embedding(20_000, 4), (torch.tensor([1, 2]), torch.tensor([[3]]))
    assert [exports(model, *calls), exports(model, *calls)] == [2, 0]
    (path,) = folder.glob("*.weight")
    assert Path("/proc/self/maps").read_text().count(path.name) == 1


def test_one_entry_cannot_stand_in_for_another(folder):
    models = Net(), Net()
    assert [exports(model) for model in models] == [1, 1]
    for kind in ("code", "header", "note"):
        first, second = folder.glob(f"*.{kind}")
        first.rename(folder / "aside")
        second.rename(first)
        (folder / "aside").rename(second)
    assert [exports(model) for model in models] == [1, 1]


PROCESS = """
import sys, torch
from dynamo_support import Net, assert_close, compiled
torch.manual_seed(0)
model, x = Net(), torch.randn(int(sys.argv[1]), 4)
fast = torch.no_grad()(compiled(model, dynamic=True))
print("ready", flush=True)
sys.stdin.read()
assert_close(fast(x), model(x))
assert "ml_dtypes" not in sys.modules, "it is slow to import"
print("exported" if "tensmith._saving" in sys.modules else "found")
"""


def test_two_processes_at_once_leave_an_entry_for_a_third():
    def at_once(*batches):
        paths = [Path(__file__).parent, *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        words = [sys.executable, "-W", "error:Tensmith leaves", "-c", PROCESS]
        children = [subprocess.Popen([*words, n], env=environment, **pipes) for n in batches]
        assert [child.stdout.readline() for child in children] == ["ready\n"] * len(children)
        for child in children:
            child.stdin.close()
        said = [child.stdout.read().strip() for child in children]
        assert [child.wait() for child in children] == [0] * len(children)
        return said

    assert "exported" in at_once("3", "5")
    assert at_once("7") == ["found"]
