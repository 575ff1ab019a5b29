"""Sessions, which carry a model's state."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import FOREVER, counter, parse
from numpy.testing import assert_array_equal

import tensmith

STREAM = """(float[batch, n] x, float[batch, past] rows, float[batch, m] last)
    => (float[batch, ?] all, float[batch] sums, float[batch, n] same) {
    all = Concat<axis = 1>(rows, x)
    axes = Constant<value = int64[1] {1}>()
    sums = ReduceSum<keepdims = 0>(all, axes)
    same = Identity(x)
}"""
TIES = {"rows": "all", "last": "same"}


@pytest.fixture(scope="module")
def model():
    return tensmith.compile(parse(STREAM), state=TIES)


def test_a_session_takes_and_gives_what_is_not_state(model):
    session = model.session()
    assert model.states == TIES
    assert model.own_session is None
    assert [port.name for port in (*session.inputs, *session.outputs)] == ["x", "sums"]
    assert_array_equal(session([[1, 2], [3, 4]]), [3, 7])
    assert_array_equal(session.run({"x": [[10], [20]]})["sums"], [13, 27])
    assert_array_equal(session.state("rows"), [[1, 2, 10], [3, 4, 20]])
    with pytest.raises(tensmith.InputError, match="reset the session"):
        session(x=[[1]])
    with pytest.raises(tensmith.Error, match="in a session"):
        model([[1]], [[1]], [[1]])
    session.reset()
    assert session(x=[[1]]) == 1


def test_a_session_shares_no_array_with_its_caller(model):
    session, x = model.session(), np.ones((1, 2), np.float32)
    session(x)
    session.set_state("rows", x)
    x[:] = session.state("last")[:] = session.state("rows")[:] = 9
    assert_array_equal(session.state("last"), [[1, 1]])
    assert session([[0]]) == 2


@pytest.mark.parametrize("fork", [tensmith.Session.fork, copy.copy, copy.deepcopy])
def test_a_fork_is_cut_and_goes_its_own_way(model, fork):
    session = model.session()
    session([[1, 2, 3]])
    other = fork(session)
    other.truncate(1)
    assert (other([[10]]), session([[10]])) == (11, 16)


def test_threads_take_turns_with_one_session(model):
    session = model.session()
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda _: session([[1]]).item(), range(200))
    assert sorted(sums) == list(range(1, 201))


def test_a_call_that_times_out_leaves_the_state():
    session = tensmith.compile(counter(), state={"x": "y"}).session()
    session(3)
    with pytest.raises(tensmith.DeadlineError):
        session.run({"trips": FOREVER}, timeout=0.01)
    assert session.state("x") == 3


def test_a_narrow_cache_rounds_and_is_saved(tmp_path):
    tensmith.compile(parse(STREAM), state=TIES, cache_dtype="f16").save(tmp_path / "model.tsm")
    session = tensmith.load(tmp_path / "model.tsm").session()
    assert session([[0.1]]) == np.float32(np.float16(0.1))
    assert session.state("rows").dtype == np.float32


def test_mistakes_are_named(model):
    session = model.session()
    for error, message, mistake in [
        (tensmith.Error, "no state `row`", lambda: session.set_state("row", [[1]])),
        (tensmith.Error, "no state `x`", lambda: session.state("x")),
        (tensmith.InputError, "rank must be 2", lambda: session.set_state("rows", [1])),
        (tensmith.InputError, "`set_state`", lambda: session([[1]], rows=[[1]])),
        (tensmith.Error, "`rows` has 0", lambda: session.truncate(1)),
        (ValueError, "not -1", lambda: session.truncate(-1)),
        (TypeError, "model.session", lambda: tensmith.Session(model)),
        (TypeError, "must map names", lambda: tensmith.compile(parse(STREAM), state=["rows"])),
        (tensmith.Error, "no output", lambda: tensmith.compile(parse(STREAM), state={"x": "y"})),
    ]:
        with pytest.raises(error, match=message):
            mistake()


def test_a_call_that_would_restart_a_state_warns(tmp_path):
    total = parse("""(float[1] x, float[1] total) => (float[1] next) <float[1] total = {0}> {
        next = Add(total, x)
    }""")
    tensmith.compile(total, feed=["total"], state={"total": "next"}).save(tmp_path / "total.tsm")
    loaded = tensmith.load(tmp_path / "total.tsm")
    with pytest.warns(UserWarning, match="`total` starts anew"):
        assert loaded([2]) == 2
