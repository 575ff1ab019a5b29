"""`tensmith.ray`. Only `ray_cluster.py` starts Ray, cut off from the network."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import ray_cluster

import tensmith
import tensmith.ray

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
scores (float[n, 3] x) => (float[n, 2] y, float total)
<float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
    y = MatMul(x, w)
    total = ReduceSum<keepdims = 0>(y)
}
"""
WEIGHTS = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
FEATURES = np.arange(ray_cluster.ROWS * 3, dtype=np.float32).reshape(-1, 3)
# Processes get a namespace too, so that none outlives the test.
ISOLATED = "unshare --map-root-user --net --pid --mount-proc --kill-child".split()


@pytest.fixture(scope="module")
def model():
    return tensmith.compile(onnx.parser.parse_model(MODEL))


def test_two_nodes_lose_no_row_when_a_worker_is_killed(model, tmp_path):
    model.save(tmp_path / "model.tsm")
    np.save(tmp_path / "features.npy", FEATURES)
    script = [sys.executable, ray_cluster.__file__, tmp_path]
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        # Without a cluster's configuration, Ray asks each cloud's metadata service where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Despite its name, this is what keeps Ray to the loopback address on Linux too.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        inherited = {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ
        }
        command = [*ISOLATED, "sh", "-c", 'ip link set lo up && "$@"', "sh", *script]
        subprocess.run(command, env=inherited | settings, check=True, timeout=600)

    scored = np.load(tmp_path / "scored.npz")
    assert list(scored) == ["id", "score"]
    assert sorted(scored["id"]) == list(range(ray_cluster.ROWS))
    np.testing.assert_array_equal(scored["score"], (FEATURES @ WEIGHTS)[scored["id"]])

    events = list(map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines()))
    fetches, loads, batches = (
        [event for event in events if event["event"] == kind] for kind in ("fetch", "load", "batch")
    )
    nodes = {batch["node"] for batch in batches}
    assert len(nodes) == 2
    assert Counter(fetch["node"] for fetch in fetches) == dict.fromkeys(nodes, 1)
    assert len({Path(load["argument"]) for load in loads}) == 2
    actors = Counter(load["pid"] for load in loads)
    assert set(actors.values()) == {1}
    assert ray_cluster.ACTORS <= len(actors) < len(batches)
    assert int((tmp_path / "killed").read_text()) in actors
    assert {batch["threads"] for batch in batches} == {ray_cluster.CPUS}
    assert (tmp_path / "threads_of_half_a_cpu").read_text() == "1"


@pytest.fixture
def predict(model, monkeypatch):
    """Runs a predictor on one batch in this process, with no Ray."""

    def run(batch, **options):
        predictor = tensmith.ray.predictor(model, **{"outputs": {"y": "y"}} | options)
        actor = object.__new__(predictor)
        actor.model = model
        return actor(batch)

    monkeypatch.setattr("ray.put", lambda contents: None)
    return run


def lists(*rows):
    column = np.empty(len(rows), object)
    column[:] = [np.array(row, np.float32) for row in rows]
    return column


BATCH = {"id": np.arange(2), "x": FEATURES[:2]}


@pytest.mark.parametrize(
    ("keep", "columns"), [(None, ["id", "y"]), ([], ["y"]), (["x"], ["x", "y"])]
)
def test_kept_columns(predict, keep, columns):
    assert list(predict(BATCH, keep=keep)) == columns


def test_a_column_of_lists_is_stacked(predict):
    scores = predict({"x": lists([1, 0, 0], [0, 0, 1])})["y"]
    np.testing.assert_array_equal(scores, WEIGHTS[[0, 2]])


@pytest.mark.parametrize(
    ("batch", "options", "error", "message"),
    [
        (BATCH, {"inputs": {"z": "x"}}, ValueError, r"no input 'z'; it has \['x'\]"),
        (BATCH, {"outputs": {"z": "z"}}, ValueError, "no output 'z'"),
        (BATCH, {"outputs": ["y"]}, TypeError, "must map"),
        (BATCH, {"outputs": {"y": "a", "total": "a"}}, ValueError, "its own column"),
        (BATCH, {"outputs": {"y": "id"}}, ValueError, "would replace the column 'id'"),
        (BATCH, {"outputs": None}, ValueError, "'total' has the shape"),
        (BATCH, {"keep": "id"}, TypeError, "list of columns"),
        (BATCH, {"keep": ["name"]}, tensmith.InputError, "no 'name' for `keep`"),
        (BATCH, {"inputs": {"x": "pixels"}}, tensmith.InputError, "no 'pixels' for input 'x'"),
        ({"x": lists([1, 2, 3], [4])}, {}, tensmith.InputError, "differ in shape"),
        ({"x": np.array([["a"] * 3], object)}, {}, tensmith.InputError, "x"),
        ([1, 2], {}, TypeError, "batch_format"),
    ],
)
def test_mistakes_are_explained(predict, batch, options, error, message):
    with pytest.raises(error, match=message):
        predict(batch, **options)
