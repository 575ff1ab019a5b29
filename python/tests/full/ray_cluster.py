"""Runs predictions on a Ray cluster of two nodes, and writes what happened to a folder.

`test_ray.py` starts this in a network namespace of its own.
"""

import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import ray
from ray.cluster_utils import Cluster

import tensmith.ray

ACTORS, CPUS, ROWS, FATAL_ROW = 4, 3, 400, 250


def observed(predictor, folder):
    """The predictor, with a log of what each actor does. One kills itself part-way."""

    def log(event, **facts):
        node = ray.get_runtime_context().get_node_id()
        with open(folder / "events.jsonl", "a") as file:
            file.write(json.dumps({"event": event, "node": node, "pid": os.getpid(), **facts}))
            file.write("\n")

    def logged(event, function):
        def call(*args, **kwargs):
            log(event, argument=str(args[0]))
            return function(*args, **kwargs)

        return call

    class Observed(predictor):
        def __init__(self):
            tensmith.load = logged("load", tensmith.load)
            with mock.patch("ray.get", logged("fetch", ray.get)):
                super().__init__()

        def __call__(self, batch):
            log("batch", threads=self.model.threads)
            if FATAL_ROW in batch["id"] and not (folder / "killed").exists():
                (folder / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    return Observed


def predict(folder):
    predictor = tensmith.ray.predictor(
        folder / "model.tsm", inputs={"x": "features"}, outputs={"y": "score"}
    )
    # Actors must get the artifact from Ray, not from this path.
    (folder / "model.tsm").unlink()
    features = np.load(folder / "features.npy")
    rows = [{"id": row, "features": features[row]} for row in range(ROWS)]
    dataset = ray.data.from_items(rows, override_num_blocks=40)
    pool = ray.data.ActorPoolStrategy(size=ACTORS)
    scored = dataset.map_batches(
        observed(predictor, folder), batch_size=10, num_cpus=CPUS, compute=pool
    )
    np.savez(folder / "scored.npz", **scored.materialize().take_batch(2 * ROWS))

    class Fractional(predictor):
        def threads(self):
            return self.model.threads

    actor = ray.remote(num_cpus=0.5)(Fractional).remote()
    (folder / "threads_of_half_a_cpu").write_text(str(ray.get(actor.threads.remote())))


def main():
    # Ray looks for outside addresses and for a cloud's metadata.
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes:
        sys.exit("this runs only in a network namespace with nothing but loopback")
    node = {"num_cpus": ACTORS * CPUS // 2 + 1, "node_ip_address": "127.0.0.1"}
    cluster = Cluster()
    try:
        cluster.add_node(include_dashboard=False, **node)
        cluster.add_node(**node)
        ray.init(address=cluster.address)
        ray.data.DataContext.get_current().wait_for_min_actors_s = 300
        predict(Path(sys.argv[1]))
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main()
