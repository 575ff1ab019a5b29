"""Race Tensmith against onnxruntime on your own ONNX model, and check that they agree.

    pip install numpy onnxruntime safetensors
    python scripts/race.py model.onnx [--inputs inputs.safetensors] [--threads N]

The engines take turns, so that a busy moment slows both; each one's figure is the median of its
best round. Exits with 1 if their outputs differ.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

Tensors = dict[str, np.ndarray]

BUILT_BINARY = Path(__file__).resolve().parents[1] / "target/release/tensmith"
WARM_UP_RUNS = 3
MIN_RUNS = 5
ROUND_MS = 1000


def tensmith(binary: str, *words: object) -> str:
    """Run the command, and stop with its message if it fails."""
    done = subprocess.run([binary, *map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"tensmith {words[0]} failed:\n{done.stderr}")
    return done.stdout


def run_onnxruntime(model: Path, feed: Tensors, threads: int) -> tuple[Tensors, list[float]]:
    """The outputs, and one round of times. The session then ends, and its threads with it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    for _ in range(WARM_UP_RUNS):
        values = session.run(None, feed)
    times: list[float] = []
    total = 0.0
    while len(times) < MIN_RUNS or total < ROUND_MS:
        start = time.perf_counter()
        session.run(None, feed)
        times.append((time.perf_counter() - start) * 1e3)
        total += times[-1]
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, values, strict=True)), times


def difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest error over the largest value. Integers, infinities and NaNs must be equal."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return np.inf
    if theirs.dtype.kind != "f":
        return 0.0 if np.array_equal(ours, theirs) else np.inf
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return np.inf
    got, want = ours[finite].astype(np.float64), theirs[finite].astype(np.float64)
    return float(np.abs(got - want).max(initial=0) / (np.abs(want).max(initial=0) or 1))


def race(args: argparse.Namespace, scratch: Path) -> int:
    artifact, output = scratch / "model.tsm", scratch / "outputs.safetensors"
    start = time.perf_counter()
    tensmith(args.binary, "compile", args.model, "-o", artifact)
    print(f"compiled in {time.perf_counter() - start:.1f} s")

    # Tensmith makes up any inputs that were not given, and both engines read what it saved.
    inputs = scratch / "inputs.safetensors"
    given = ["--inputs", args.inputs] if args.inputs else [f"--dim={dim}" for dim in args.dim]
    tensmith(args.binary, "run", artifact, *given, "--save-inputs", inputs, "--output", output)
    feed, ours = load_file(inputs), load_file(output)

    peer_ms, our_ms = [], []
    for _ in range(args.rounds):
        theirs, times = run_onnxruntime(args.model, feed, args.threads)
        peer_ms.append(statistics.median(times))
        flags = ["--inputs", inputs, "--threads", args.threads, "--runs", len(times), "--json"]
        our_ms.append(json.loads(tensmith(args.binary, "bench", artifact, *flags))["median_ms"])

    errors = {name: difference(ours[name], value) for name, value in theirs.items()}
    for name, error in errors.items():
        print(f"{name}: differs by {error:.1e} of its largest value")
    print(f"onnxruntime {min(peer_ms):10.3f} ms")
    print(f"tensmith    {min(our_ms):10.3f} ms")
    print(f"speed-up    {min(peer_ms) / min(our_ms):10.2f} on {args.threads} threads")
    if any(error > args.tolerance for error in errors.values()):
        print(f"the outputs differ by more than {args.tolerance}", file=sys.stderr)
        return 1
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("model", type=Path)
    add("--inputs", type=Path, help="a .safetensors or .npz file; the default is seeded values")
    add("--dim", action="append", default=[], metavar="NAME=SIZE", help="sizes of seeded inputs")
    add("--threads", type=int, default=os.cpu_count())
    add("--rounds", type=int, default=5)
    add(
        "--tolerance", type=float, default=1e-3, help="allowed error over an output's largest value"
    )
    add("--binary", default=str(BUILT_BINARY) if BUILT_BINARY.exists() else "tensmith")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not shutil.which(args.binary):
        sys.exit(f"cannot find {args.binary}; run `cargo build --release`, or pass --binary")
    with tempfile.TemporaryDirectory() as scratch:
        return race(args, Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
