"""Compares Tensmith with onnxruntime on random ONNX models. See docs/fuzzing.md."""

import argparse
import os
import signal
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import engines
import onnx
import recipes
from graph import Graph
from judge import Fault, Judge

GENERATION_SECONDS = 60


@dataclass
class Report:
    verdict: str
    fault: str | None = None
    counts: Counter[str] = field(default_factory=Counter)


def try_seed(seed: int, options: argparse.Namespace) -> Report:
    # The signal ends this process if onnxruntime hangs.
    signal.alarm(GENERATION_SECONDS)
    graph = Graph(seed)
    outputs = recipes.fill(graph)
    signal.alarm(0)
    model = graph.model
    onnx.checker.check_model(model.proto(outputs))
    counts = Counter({f"operator: {n.op_type}": 1 for step in model.steps for n in step.nodes})
    counts[f"opset: {model.opset:2}"] = 1
    counts.update({f"excluded: {reason}": count for reason, count in graph.excluded.items()})
    with tempfile.TemporaryDirectory() as folder:
        verdict = Judge(options.tensmith, Path(folder), options.interpret).judge(model, outputs)
    if not isinstance(verdict, Fault):
        return Report(verdict, counts=counts)
    engines.save(verdict.model, verdict.outputs, options.keep / str(seed))
    return Report("faults", verdict.text, counts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="cargo xtask fuzz --onnx", description=__doc__)
    parser.add_argument("--tensmith", default="tensmith", help="the command to test")
    parser.add_argument("--seed", type=int, default=0, help="the first model's seed")
    parser.add_argument("--count", type=int, default=300, help="how many models to try")
    parser.add_argument(
        "--interpret", action="store_true", help="test only the importer and the interpreter"
    )
    parser.add_argument(
        "--keep", type=Path, default=Path("target/fuzz"), help="where to save failing models"
    )
    parser.add_argument(
        "--coverage", action="store_true", help="list the operators, opsets and exclusions met"
    )
    options = parser.parse_args()
    verdicts: Counter[str] = Counter({"agreed": 0, "faults": 0})
    counts: Counter[str] = Counter()
    worker = ProcessPoolExecutor(1)
    for seed in range(options.seed, options.seed + options.count):
        try:
            report = worker.submit(try_seed, seed, options).result()
        except BrokenProcessPool:
            report, worker = Report("ended onnxruntime's process"), ProcessPoolExecutor(1)
        verdicts[report.verdict] += 1
        counts += report.counts
        if report.fault:
            print(f"{options.keep / str(seed)}: {report.fault}", flush=True)
    worker.shutdown()
    for feature in sorted(counts) if options.coverage else []:
        print(f"{counts[feature]:7} {feature}")
    summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    print(f"{options.count} models: {summary}")
    return 1 if verdicts["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
