"""`torch.compile` freezes weights, and never computes with stale ones."""

import copy
import gc
import multiprocessing
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import safetensors.torch
import torch
from dynamo_support import Net, assert_close, compiled
from torch import nn

from tensmith import _native
from tensmith._dynamo import freezing, writes

X = torch.linspace(-1, 1, 12).reshape(3, 4)
# Its weight is too large to be compared whole.
WIDE = 20_000


def step(model, **options):
    with torch.enable_grad():
        model(X).sum().backward()
    torch.optim.Adam(model.parameters(), lr=0.1, **options).step()


def calibrate(model):
    model.train()(X * 5)
    model.eval()


def poke(weight):
    weight[777, 1] += 5


CHANGES = {
    "load_state_dict": lambda m: m.load_state_dict(Net(WIDE).state_dict()),
    "assign": lambda m: m.load_state_dict(Net(WIDE).state_dict(), assign=True),
    "optimiser": step,
    "fused optimiser": lambda m: step(m, fused=True),
    "one element": lambda m: m.linear.weight[777, 1].add_(5),
    "new parameter": lambda m: setattr(m.linear, "weight", nn.Parameter(torch.randn(WIDE, 4))),
    "new data": lambda m: setattr(m.linear.weight, "data", torch.randn(WIDE, 4)),
    "through data": lambda m: m.linear.weight.data.mul_(2),
    "through numpy": lambda m: m.linear.weight.detach().numpy().fill(0.5),
    "one element of data": lambda m: poke(m.linear.weight.data),
    "one element through numpy": lambda m: poke(m.linear.weight.detach().numpy()),
    "one element through dlpack": lambda m: poke(torch.from_dlpack(m.linear.weight.detach())),
    "and then a copy": lambda m: (poke(m.linear.weight.data), copy.deepcopy(m)),
    "buffer": lambda m: m.norm.running_var.add_(1),
    "batch norm's statistics": calibrate,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_compiled_in(change, compilations):
    model = Net(WIDE)
    fast = compiled(model)
    before = fast(X)
    change(model)
    assert not torch.allclose(model(X), before, atol=1e-2)
    assert_close(fast(X), model(X))
    assert_close(fast(X), model(X))
    assert [len(model.inputs) for model in compilations] == [1, 1]


def test_small_weights_are_compared_whole():
    model = Net(1000)
    fast = compiled(model)
    fast(X)
    model.linear.weight.data[777, 1] += 5
    assert_close(fast(X), model(X))


def numpy_view(model, folder):
    return model.linear.weight.detach().numpy()


def numpy_owner(model, folder):
    array = model.linear.weight.detach().numpy().copy()
    model.linear.weight.data = torch.from_numpy(array)
    return array


def mapped_file(model, folder):
    safetensors.torch.save_model(model, folder / "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"), assign=True)
    return model.linear.weight.data


def shared_memory(model, folder):
    return model.share_memory().linear.weight.data


@pytest.mark.parametrize("expose", [numpy_view, numpy_owner, shared_memory])
def test_memory_that_others_can_write_is_summed(expose, tmp_path, monkeypatch, compilations):
    monkeypatch.setattr(writes, "NOTICEABLE_BYTES", 0)
    model = Net(WIDE)
    handle, fast = expose(model, tmp_path), compiled(model)
    with pytest.warns(UserWarning, match="deepcopy"):
        assert_close(fast(X), fast(X))
    poke(handle)
    with pytest.warns(UserWarning, match="deepcopy"):
        assert_close(fast(X), model(X))
    assert len(compilations) == 2
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert_close(compiled(copy.deepcopy(model))(X), model(X))


@pytest.mark.parametrize("in_the_file", [False, True])
def test_a_mapped_file_is_summed_only_once_it_is_written(in_the_file, tmp_path, monkeypatch):
    model = Net(WIDE)
    handle, fast = mapped_file(model, tmp_path), compiled(model)
    before = fast(X)
    with monkeypatch.context() as patch:
        patch.setattr(writes, "_sum", None)
        assert_close(fast(X), before)
    if in_the_file:
        path = tmp_path / "model.safetensors"
        start = path.read_bytes().index(handle[3, 4:12].numpy().tobytes())
        with path.open("r+b") as file:
            file.seek(start)
            file.write(torch.tensor([50.0]).numpy().tobytes())
    else:
        poke(handle)
    assert not torch.allclose(model(X), before)
    assert_close(fast(X), model(X))


def test_a_numpy_view_is_followed_while_it_lives():
    model = Net(WIDE)
    fast = compiled(model)
    fast(X)
    view = model.linear.weight.detach().numpy()
    fast(X)
    poke(view)
    assert_close(fast(X), model(X))


def test_a_weight_is_summed_only_after_it_could_have_been_written(tmp_path, compilations):
    torch.save(Net(WIDE).state_dict(), tmp_path / "weights.pt")
    model = Net(WIDE)
    model.load_state_dict(torch.load(tmp_path / "weights.pt"), assign=True)
    fast = compiled(model)
    fast(X)
    with mock.patch.object(_native, "checksums", wraps=_native.checksums) as checksums:
        assert_close([fast(X), fast(X)], [model(X)] * 2)
        assert checksums.call_count == 0
        model.linear.weight.detach().numpy()
        assert_close([fast(X), fast(X)], [model(X)] * 2)
        assert checksums.call_count == 1
    assert len(compilations) == 1


def test_each_graph_of_a_model_sees_a_write():
    model = Net(WIDE)
    fast = compiled(model, dynamic=False)
    for _ in range(2):
        assert_close([fast(X), fast(X[:2])], [model(X), model(X[:2])])
        poke(model.linear.weight.data)


def test_a_frozen_weight_stays_where_it_is():
    model = Net(WIDE)
    address = model.linear.weight.data_ptr()
    compiled(model)(X)
    model.linear.weight.add_(1)
    assert model.linear.weight.data_ptr() == address


@pytest.mark.parametrize(
    "view",
    [lambda w: w[1:, :4], lambda w: w[:4, :4].T, lambda w: w[0, :4].expand(3, 4), torch._neg_view],
    ids=["gaps", "transposed", "expanded", "negated"],
)
def test_a_weight_may_be_any_view(view):
    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            whole = torch.randn(5, 6)
            self.whole, self.part = nn.Buffer(whole), nn.Buffer(view(whole))

        def forward(self, x):
            return x @ self.part[:, :4].T, self.whole * 2

    model = Holder()
    assert_close(compiled(model)(X), model(X))


def test_unfrozen_weights_show_every_write(compilations):
    model = Net(WIDE)
    fast = compiled(model, options={"freeze": False})
    fast(X)
    model.linear.weight.data[777, 1] += 5
    assert_close(fast(X), model(X))
    assert len(compilations) == 1


def test_weights_made_in_inference_mode_are_not_frozen(compilations):
    with torch.inference_mode():
        model = Net(WIDE)
        fast = compiled(model)
        fast(X)
        model.linear.weight[777, 1] += 5
        assert_close(fast(X), model(X))
    assert len(compilations) == 1


def test_instances_keep_their_compilations_up_to_a_limit(compilations, monkeypatch):
    monkeypatch.setattr(freezing, "MAX_COMPILATIONS", 2)
    models = [Net() for _ in range(4)]
    for model in models * 2:
        assert_close(compiled(model)(X), model(X))
    assert [len(model.inputs) for model in compilations] == [1, 1, 7]


def test_a_compilation_ends_with_its_weights(compilations):
    model = Net()
    compiled(model)(X)
    successor = copy.deepcopy(model)
    compilation = weakref.ref(compilations.pop())
    del model
    gc.collect()
    assert compilation() is None
    assert_close(compiled(successor)(X), successor(X))


@pytest.mark.parametrize("replace", [False, True])
def test_a_weight_that_keeps_changing_becomes_an_input(replace, compilations):
    model = Net()
    fast = compiled(model)
    for _ in range(10):
        assert_close(fast(X), model(X))
        if replace:
            model.norm.running_mean = model.norm.running_mean + 0.1
        else:
            model.norm.running_mean += 0.1
    assert len(compilations) <= freezing.MAX_STRIKES + 2
    assert len(compilations[-1].inputs) == 2


def test_a_buffer_that_the_model_changes_is_carried(compilations):
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.total = nn.Linear(4, 4), nn.Buffer(torch.zeros(4))

        def forward(self, x):
            self.total.add_(self.linear(x).sum(0))
            return x + self.total

    model = Total()
    twin, fast = copy.deepcopy(model), compiled(model)
    for _ in range(3):
        assert_close(fast(X), twin(X))
    assert_close(model.total, twin.total)
    assert len(compilations) == 1


def test_large_strided_buffers_in_one_storage_are_changed():
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            both = torch.zeros(2, 128, 4, 64).transpose(1, 2)
            self.keys, self.values = nn.Buffer(both[0]), nn.Buffer(both[1])

        def forward(self, x, place):
            self.keys.index_copy_(1, place, x)
            self.values.data.add_(x)
            return (self.keys * self.values).sum(1)

    model, twin = Cache(), Cache()
    fast = compiled(model)
    for place in range(3):
        inputs = torch.randn(4, 1, 64), torch.tensor([place])
        assert_close(fast(*inputs), twin(*inputs))
    assert_close(model.state_dict(), twin.state_dict())


def test_threads_share_a_compilation(compilations):
    model = Net()
    fast = torch.no_grad()(compiled(model))
    with ThreadPoolExecutor(4) as pool:
        inputs = [X * scale for scale in range(16)]
        fast(X)
        assert_close(list(pool.map(fast, inputs)), [model(x) for x in inputs])
    assert len(compilations) == 1


def test_a_child_forked_during_another_threads_call_runs(monkeypatch):
    fast = torch.no_grad()(compiled(Net()))
    want = fast(X)
    inside, forked, changed = threading.Event(), threading.Event(), freezing.Snapshot.changed

    def stall_once(snapshot, inputs):
        if not inside.is_set():
            inside.set()
            forked.wait(60)
        return changed(snapshot, inputs)

    monkeypatch.setattr(freezing.Snapshot, "changed", stall_once)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_close(fast(X), want))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fast, X)
        assert inside.wait(60)
        child.start()
        forked.set()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
