"""What a long-lived process needs. What measures the process, or could kill it, has its own."""

import ctypes
import ctypes.util
import platform
import time

import numpy as np
import pytest
from models import parse, run_python
from numpy.testing import assert_allclose, assert_array_equal

import tensmith

STATUS = """
        import gc, os, resource, numpy as np, tensmith, models
        def status(field):
            lines = open("/proc/self/status")
            return next(int(line.split()[1]) for line in lines if line.startswith(field))
"""


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def apart(count):
    """Boxes of which none suppresses another."""
    return (np.arange(count, dtype=np.float32)[:, None] * 2 + np.float32([0, 0, 1, 1]))[None]


PAIRS = "t = Transpose(x) d = Sub(x, t) a = Abs(d)"
# Each takes seconds or hours, nearly all of it in one kernel or builtin.
LONG_STEPS = {
    "many tasks": (
        (
            "(float[1, n, 64] x) => (y) { t = Transpose<perm=[0, 2, 1]>(x) s = MatMul(x, t)"
            " p = Softmax(s) y = MatMul(p, x) }"
        ),
        lambda: {"x": noise(1, 60_000, 64)},
    ),
    "one sum": (
        f"(float[n, 1] x) => (y) {{ {PAIRS} y = ReduceSum(a) }}",
        lambda: {"x": noise(2_000_000, 1)},
    ),
    "one maximum": (
        f"(float[n, 1] x) => (y) {{ {PAIRS} y = ReduceMax(a) }}",
        lambda: {"x": noise(2_000_000, 1)},
    ),
    "a range": (
        (
            "(int64 n) => (y) <int64 zero = {0}, int64 one = {1}>"
            " { r = Range(zero, n, one) s = Mul(r, r) y = ReduceMax(s) }"
        ),
        lambda: {"n": 2**42},
    ),
    "suppression": (
        (
            "(float[1, n, 4] b, float[1, 1, n] s) => (y) <int64[1] most = {9999999}>"
            " { y = NonMaxSuppression(b, s, most) }"
        ),
        lambda: {"b": apart(300_000), "s": noise(1, 1, 300_000)},
    ),
    "determinant": ("(float[n, n] x) => (y) { y = Det(x) }", lambda: {"x": noise(3000, 3000)}),
    "sort": (
        "(float[n] x, int64[1] k) => (y) { v, y = TopK(x, k) }",
        lambda: {"x": noise(20_000_000), "k": [20_000_000]},
    ),
    "unique": ("(float[n] x) => (y) { y = Unique(x) }", lambda: {"x": noise(10_000_000)}),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("step", LONG_STEPS)
def test_a_timeout_stops_one_long_step(step, threads):
    graph, inputs = LONG_STEPS[step]
    model, feed = tensmith.compile(parse(graph), threads=threads), inputs()
    start = time.process_time()
    with pytest.raises(TimeoutError):
        model.run(feed, timeout=0.1)
    assert time.process_time() - start < 0.7


def test_ctrl_c_stops_one_long_task_and_the_model_goes_on():
    script = f"""
        import os, signal, threading, numpy as np, tensmith, models
        model = tensmith.compile(models.parse({LONG_STEPS["one sum"][0]!r}), threads=1)
        x = np.ones((9_000_000, 1), np.float32)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model(x)
        except KeyboardInterrupt:
            print(model(np.float32([[1], [4]])).item())
    """
    assert run_python(script) == "6.0"


def test_the_caller_s_rounding_mode_changes_nothing_and_is_kept():
    graph = parse(
        "(float[n] x) => (y, z) <float third = {0.3}, int64 axis = {0}>"
        " { c = Mul(w, third) s = ReduceSum(c) y = Div(x, s) z = CumSum(x, axis) }",
        w=noise(5000),
    )
    x, libm = noise(400_000), ctypes.CDLL(ctypes.util.find_library("m"))
    expected = tensmith.compile(graph, cache=False)(x)
    towards_zero = {"x86_64": 0xC00, "aarch64": 0xC00000}[platform.machine()]
    nearest = np.float32(1) / np.float32(3)
    libm.fesetround(towards_zero)
    try:
        found = tensmith.compile(graph, threads=3, cache=False)(x)
        assert np.float32(1) / np.float32(3) < nearest
    finally:
        libm.fesetround(0)
    assert_array_equal(found, expected)


def test_memory_is_kept_only_while_huge_calls_recur():
    script = f"""{STATUS}
        graph = "(float[n, 256] x) => (y) {{ h = MatMul(x, w) y = Softmax<axis=0>(h) }}"
        model = tensmith.compile(models.parse(graph, w=models.WEIGHT))
        huge, small = np.ones((70_000, 256), np.float32), models.rows(0)
        before = status("VmRSS")
        def held():
            return (status("VmRSS") - before) // 1024
        model(huge)
        assert held() < 20, held()
        for _ in range(3):
            model(huge)
            for _ in range(20):
                model(small)
            assert held() > 100, held()
        for _ in range(300):
            model(small)
        assert held() < 20, held()
        output = model(huge)
        del model
        del output
        assert held() < 20, held()
    """
    run_python(script)


def test_the_memory_of_many_small_tensors_comes_back():
    script = f"""{STATUS}
        nodes = "s = SplitToSequence(x) y = ConcatFromSequence<axis=1>(s)"
        model = tensmith.compile(models.parse("(float[n, w] x) => (y) {{" + nodes + "}}"))
        before = status("VmRSS")
        model(np.ones((20_000, 1000), np.float32))
        for _ in range(300):
            model(np.ones((2, 3), np.float32))
        print((status("VmRSS") - before) // 1024)
    """
    assert int(run_python(script)) < 20


def test_models_share_threads_which_end_with_the_last():
    script = f"""{STATUS}
        before = status("Threads")
        loaded = [tensmith.compile(models.product(), threads=3) for _ in range(5)]
        for model in loaded:
            model(models.rows(0))
        print(status("Threads") - before)
        del loaded, model
        import time
        while status("Threads") > before:
            time.sleep(0.01)
    """
    assert run_python(script) == "2"


def test_compiling_distinct_models_keeps_memory_flat():
    script = """
        import ctypes, numpy as np, tensmith, models
        class Usage(ctypes.Structure):
            _fields_ = [(f"field{n}", ctypes.c_size_t) for n in range(10)]
        libc = ctypes.CDLL(None)
        libc.mallinfo2.restype = Usage
        def allocated_after(numbers):
            for n in numbers:
                graph = f'''(float[batch{n}, 2, {n}, 9] x{n}) => (y{n}) {{
                    c = Conv<pads=[1, 1, 1, 1]>(x{n}, w) y{n} = Softmax<axis=2>(c) }}'''
                tensmith.compile(models.parse(graph, w=np.full((n, 2, 3, 3), n, "f")), cache=False)
            usage = libc.mallinfo2()
            return usage.field7 + usage.field4
        warm = allocated_after(range(20, 26))
        print((allocated_after(range(26, 38)) - warm) // 12)
    """
    assert int(run_python(script)) < 10_000


@pytest.mark.parametrize(
    ("graph", "arguments"),
    [
        ("(float[n] x, int64[1] k) => (y) { v, y = TopK(x, k) }", "x, [9_000_000]"),
        ("(float[n] x) => (seq(float[]) y) { y = SplitToSequence(x) }", "x"),
        ("(float[n] x) => (seq(float[]) y) { y = SplitToSequence(x) }", "x[:500_000]"),
        ("(float[n, n] x) => (y) { y = Det(x) }", "x.reshape(6000, 6000)"),
    ],
)
def test_a_limit_on_the_address_space_gives_an_error(graph, arguments):
    script = f"""{STATUS}
        model, x = tensmith.compile(models.parse({graph!r})), np.zeros(36_000_000, np.float32)
        resource.setrlimit(resource.RLIMIT_AS, [(status("VmSize") + 150_000) * 1024] * 2)
        try:
            model({arguments})
        except tensmith.Error as error:
            print(error)
    """
    assert "out of memory" in run_python(script)


def test_threads_that_do_not_fit_are_done_without():
    script = f"""{STATUS}
        model = tensmith.compile(models.product(), threads=1000)
        x = np.tile(models.rows(0), (200, 1))
        expected = x @ models.WEIGHT
        resource.setrlimit(resource.RLIMIT_AS, [(status("VmSize") + 200_000) * 1024] * 2)
        assert (model(x) == expected).all()
        try:
            tensmith.compile(models.counter(), cache=False)
        except tensmith.Error as error:
            print(error)
    """
    assert "cannot start the compiler's thread" in run_python(script)


@pytest.mark.parametrize("channels", ["4", "c"])
@pytest.mark.parametrize("size", [70, 2**40, 2**40 + 1])
def test_a_window_far_wider_than_the_channels_costs_no_more_than_they(size, channels):
    node = f"y = LRN<size={size}, alpha={float(size)}, beta=1.0>(x)"
    model = tensmith.compile(parse(f"(float[1, {channels}, 2, 2] x) => (y) {{ {node} }}"))
    x = noise(1, 4, 2, 2)
    found = model.run({"x": x}, timeout=10)["y"]
    assert_allclose(found, x / (1 + (x * x).sum(1, keepdims=True)), rtol=1e-5)


@pytest.mark.parametrize("rows", ["5", "n"])
@pytest.mark.parametrize(("pool", "reduce"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_a_pool_s_cost_does_not_follow_its_padding(pool, reduce, rows):
    # Each window ends at its own row, and takes every second row before it.
    attributes = f"kernel_shape=[{2**40}, 1], dilations=[2, 1], pads=[{2**41 - 2}, 0, 0, 0]"
    graph = parse(f"(float[1, 2, {rows}, 3] x) => (y) {{ y = {pool}<{attributes}>(x) }}")
    x = noise(1, 2, 5, 3) - 2
    expected = np.stack([reduce(x[:, :, row::-2], axis=2) for row in range(5)], axis=2)
    assert_allclose(tensmith.compile(graph).run({"x": x}, timeout=10)["y"], expected, rtol=1e-6)


def test_seeded_draws_move_on_and_each_node_has_its_own_stream():
    graph = parse(
        """(int64 trips) => (first, second, looped) {
            first = RandomUniform<shape=[3], seed=1.0>()
            second = RandomUniform<shape=[3], seed=1.0>()
            looped = Loop(trips, ) <body = b (int64 i, bool go) => (bool more, float[3] drawn) {
                more = Identity(go)
                drawn = RandomUniform<shape=[3], seed=1.0>()
            }>
        }"""
    )
    model = tensmith.compile(graph)
    first, second, looped = (np.array(draws) for draws in zip(model(2), model(2), strict=True))
    assert_array_equal(first, second)
    assert_array_equal(first, looped[0])
    assert len(set(looped.flat)) == 12
    assert_array_equal(tensmith.compile(graph)(4)[2], looped.reshape(4, 3))


def test_forked_children_draw_different_numbers():
    script = """
        import os, tensmith, models
        model = tensmith.compile(models.parse("() => (y) { y = RandomUniform<shape=[4]>() }"))
        model()
        for _ in range(3):
            if os.fork() == 0:
                print(model(), flush=True)
                os._exit(0)
            os.wait()
    """
    assert len(set(run_python(script).splitlines())) == 3
