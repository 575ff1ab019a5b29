"""Threads, signals and forks. What could hang runs in a process of its own."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from models import DIGITS, FOREVER, WEIGHT, counter, product, rows, run_python
from numpy.testing import assert_array_equal

import tensmith


def test_one_model_serves_many_threads():
    model = tensmith.compile(product(), threads=2)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda seed: model(rows(seed)), range(64)))
    for seed, result in enumerate(results):
        assert_array_equal(result, rows(seed) @ WEIGHT)


def test_a_timeout_stops_a_loop():
    model = tensmith.compile(counter())
    with pytest.raises(TimeoutError, match="deadline"):
        model.run({"trips": FOREVER, "x": 0}, timeout=0.01)
    for timeout in (60, float("inf")):
        assert model.run({"trips": 5, "x": 1}, timeout=timeout) == {"y": 6}


def test_another_thread_goes_on_during_a_run_and_can_stop_it():
    session, options = (
        tensmith.InferenceSession(counter().SerializeToString()),
        tensmith.RunOptions(),
    )
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(tensmith.Error, match="cancelled"):
        session.run(None, {"trips": 10**9, "x": 0}, options)
    options.terminate = False
    assert session.run(None, {"trips": 2, "x": 0}, options) == [2]


def test_another_thread_goes_on_during_a_compilation():
    ticks = 0
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(tensmith.compile, DIGITS, cache=False)
        while not compiling.done():
            time.sleep(0.001)
            ticks += 1
    assert compiling.result().inputs and ticks > 10


def test_ctrl_c_stops_a_loop():
    script = """
        import os, signal, threading, tensmith, models
        model = tensmith.compile(models.counter())
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model(models.FOREVER, 0)
        except KeyboardInterrupt:
            print(model(3, 0))
    """
    assert run_python(script) == "3.0"


def test_a_handler_that_does_not_raise_lets_the_run_go_on():
    script = """
        import signal, tensmith, models
        model, heard = tensmith.compile(models.counter()), []
        def handle(*_):
            heard.append(model(len(heard), 0).item())
            if len(heard) == 3:
                raise LookupError
            signal.setitimer(signal.ITIMER_REAL, 0.02)
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            model(models.FOREVER, 0)
        except LookupError:
            print(heard)
    """
    assert run_python(script) == "[0.0, 1.0, 2.0]"


def test_ctrl_c_stops_a_compilation(tmp_path):
    script = """
        import os, pathlib, signal, sys, threading, numpy as np, tensmith, models
        os.environ["TENSMITH_CACHE_DIR"] = sys.argv[1]
        sizes = range(8, 208)
        nodes = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in sizes)
        weights = {f"w{n}": np.ones((n, n + 1), np.float32) for n in sizes}
        graph = models.parse(f"(float[b, 8] x8) => (float[b, 208] x208) {{ {nodes} }}", **weights)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            tensmith.compile(graph)
        except KeyboardInterrupt:
            finished = list(pathlib.Path(sys.argv[1]).rglob("*.tsm"))
            print(finished, tensmith.compile(models.counter())(3, 0))
    """
    assert run_python(script, tmp_path) == "[] 3.0"


def test_a_forked_child_runs_and_compiles_while_the_parent_is_busy():
    script = """
        import os, signal, threading, tensmith, models
        model, x, done = tensmith.compile(models.product(), threads=2), models.rows(0), False
        expected = model(x)
        def repeat(work):
            while not done:
                work()
        works = [lambda: model(x), lambda: tensmith.compile(models.counter(), cache=False)]
        threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
        for thread in threads:
            thread.start()
        statuses = []
        for _ in range(4):
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                fresh = tensmith.compile(models.counter(), cache=False)
                os._exit(not ((model(x) == expected).all() and fresh(3, 0) == 3))
            statuses.append(os.waitpid(child, 0)[1])
        done = True
        print(statuses)
    """
    assert run_python(script) == "[0, 0, 0, 0]"


def test_a_fork_that_waited_for_the_first_compilation_inherits_no_lock():
    script = """
        import os, signal, sys, threading, tensmith
        sys.setswitchinterval(1e-6)
        def compile_digits():
            return tensmith.compile(sys.argv[1], cache=False)
        thread = threading.Thread(target=compile_digits)
        thread.start()
        while len(os.listdir("/proc/self/task")) < 3 and thread.is_alive():
            pass
        child = os.fork()
        if child == 0:
            signal.alarm(60)
            os._exit(compile_digits().inputs[0].name != "pixels")
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(script, DIGITS) == "0"
