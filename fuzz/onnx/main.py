"""Compares Tensmith with onnxruntime on random ONNX models. See docs/fuzzing.md."""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import campaign
import engines
import onnx
import recipes
from campaign import Report, Trial
from graph import Graph
from judge import Fault, Judge
from steps import operator_of


def try_model(trial: Trial, options: argparse.Namespace) -> Report:
    with campaign.time_limit():
        graph = Graph(trial.seed, options.recipes)
        outputs = recipes.fill(graph)
    model = graph.model
    nodes = [node for step in model.steps for node in step.nodes]
    # The checker does not know what onnxruntime adds to the default domain.
    if all(node.domain or onnx.defs.has(node.op_type, model.opset) for node in nodes):
        onnx.checker.check_model(model.proto(outputs))
    counts = Counter({f"operator: {operator_of(node)}": 1 for node in nodes})
    counts[f"opset: {model.opset:2}"] = 1
    counts.update({f"excluded: {reason}": count for reason, count in graph.excluded.items()})
    with tempfile.TemporaryDirectory() as folder:
        verdict = Judge(options.tensmith, Path(folder), options.interpret).judge(model, outputs)
    if not isinstance(verdict, Fault):
        return Report(verdict, counts=counts)
    engines.save(verdict.model, verdict.outputs, trial.folder)
    return Report(campaign.FAULT, verdict.text, counts)


def try_models(trials: Sequence[Trial], options: argparse.Namespace) -> list[Report]:
    return [try_model(trial, options) for trial in trials]


def main() -> int:
    parser = campaign.parser("--onnx", __doc__)
    parser.add_argument("--tensmith", default="tensmith", help="the command to test")
    parser.add_argument(
        "--interpret", action="store_true", help="test only the importer and the interpreter"
    )
    parser.add_argument(
        "--recipes", default="", help="mostly follow the recipes whose names match this pattern"
    )
    return campaign.run(try_models, parser.parse_args(), "onnxruntime")


if __name__ == "__main__":
    sys.exit(main())
