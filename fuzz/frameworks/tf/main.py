"""Compares Tensmith with TensorFlow on random programs. See docs/fuzzing.md."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
# oneDNN's kernels are not the ones that define the ops.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import campaign
import numpy as np
import recipes
import tensorflow as tf
from campaign import AGREED, FAULT, Report, Trial
from comparison import difference, largest
from formats import FORMATS, Format
from program import LARGE, RUNS, Maker, Program

import tensmith

# How many programs share one model, and so one compilation.
BATCH = 6

# The refusals of empty results that docs/tensorflow.md lists, by a part of their message.
KNOWN_LIMITS = ["beside several dims of 0", "does not fit in a padded axis", "for a dim of 0"]


def try_together(programs: Sequence[Program], save: Format, folder: Path) -> Report:
    try:
        with campaign.time_limit():
            path, options = save(programs, folder)
    # Its checks of a graph are not those of its kernels.
    except (ValueError, TypeError, tf.errors.OpError):
        return Report("not traced by TensorFlow")
    try:
        with campaign.tensmith_runs():
            model = tensmith.compile(path, cache=False, **options)
            inputs = {x.name: x for program in programs for x in program.inputs}
            feeds = [{x.name: inputs[x.name].data[n] for x in model.inputs} for n in range(RUNS)]
            runs = [model.run(feed) for feed in feeds]
    except tensmith.Error as error:
        results = [x for program in programs for line in program.lines for x in line.results]
        has_empty_result = any(0 in shape for x in results for shape in x.shapes)
        if has_empty_result and any(limit in str(error) for limit in KNOWN_LIMITS):
            return Report("refused at a known limit")
        return Report(FAULT, str(error))
    for program in programs:
        for run, found in enumerate(runs):
            scale = max([1, *(largest(x.data[run]) for x in program.read())])
            for x in program.outputs():
                if problem := difference(found[f"y{x}"], x.data[run], scale):
                    return Report(FAULT, f"{x} in run {run}: {problem}")
    return Report(AGREED)


def try_alone(program: Program, save: Format, folder: Path) -> Report:
    """After a fault, leaves the fewest lines that show one in `folder`."""
    report = try_together([program], save, folder)
    for count in range(1, len(program.lines) + 1) if report.fault else []:
        shorter = program.up_to(count)
        if fault := try_together([shorter], save, folder).fault:
            describe(shorter, folder)
            return Report(FAULT, f"{shorter.lines[-1].text} as {save.__name__}: {fault}")
    return report


def describe(program: Program, folder: Path) -> None:
    (folder / "program.txt").write_text(str(program))
    for run in range(RUNS):
        feed = {x.name: x.data[run] for x in program.inputs}
        np.savez(folder / f"inputs_{run}.npz", allow_pickle=False, **feed)


def make(trial: Trial) -> tuple[Program, Counter[str]]:
    maker = Maker(trial.seed)
    with campaign.time_limit():
        counts = Counter({f"recipe: {name}": 1 for name in recipes.fill(maker)})
    program = maker.program.up_to(len(maker.program.lines))
    describe(program, trial.folder)
    counts.update({f"excluded: {reason}": count for reason, count in maker.excluded.items()})
    for kind, values in [("input", list(program.inputs)), ("constant", program.constants)]:
        counts[f"a large {kind}"] += any(x.data[0].size >= LARGE for x in values)
    counts["a dynamic dim"] += any(None in shape for shape in program.inputs.values())
    return program, counts


def try_programs(trials: Sequence[Trial], _: argparse.Namespace) -> list[Report]:
    reports = []
    for save, sharing in groupby(trials, lambda trial: FORMATS[trial.seed // BATCH % len(FORMATS)]):
        group = list(sharing)
        programs, counts = zip(*map(make, group), strict=True)
        whole = try_together(programs, save, group[0].folder)
        own = [
            Report(AGREED) if whole.verdict == AGREED else try_alone(program, save, trial.folder)
            for program, trial in zip(programs, group, strict=True)
        ]
        if whole.fault and not any(report.fault for report in own):
            try_together(programs, save, group[0].folder)
            own[0] = Report(FAULT, f"only beside the next {len(group) - 1} seeds: {whole.fault}")
        for report, reached in zip(own, counts, strict=True):
            report.counts = reached + Counter([f"format: {save.__name__}"])
        reports += own
    return reports


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    np.seterr(all="ignore")
    parsed = campaign.parser("--tensorflow", __doc__).parse_args()
    sys.exit(campaign.run(try_programs, parsed, "TensorFlow", BATCH))
