"""`torch.compile` freezes weights, and never computes with stale ones."""

import copy
import gc
import multiprocessing
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from dynamo_support import Net, assert_close, compiled
from torch import nn

from tensmith._dynamo import freezing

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
