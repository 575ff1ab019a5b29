"""What the fuzzers that compare Tensmith with a framework share: options, a worker, the summary.

A fuzzer gives `run` a function from trials to their reports. It is called in one long-lived worker
process, which is replaced if it crashes or hangs.
"""

import argparse
import multiprocessing
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

AGREED = "agreed"
FAULT = "faults"
LIMIT_SECONDS = 120

# A forked worker starts with the framework imported, and shares the flag below.
_FORKS = multiprocessing.get_context("fork")
_tensmith_is_running = _FORKS.RawValue("b", False)


@dataclass
class Trial:
    """One program to try. What is written to `folder` is kept after a fault, even a crash."""

    seed: int
    folder: Path


@dataclass
class Report:
    """How a trial ended. `counts` holds what it reached, for `--coverage`."""

    verdict: str
    fault: str | None = None
    counts: Counter[str] = field(default_factory=Counter)


Fuzzer = Callable[[Sequence[Trial], argparse.Namespace], list[Report]]


@contextmanager
def time_limit() -> Iterator[None]:
    """Ends the worker if the block hangs. It does not nest."""
    signal.alarm(LIMIT_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)


@contextmanager
def tensmith_runs() -> Iterator[None]:
    """A `time_limit` in which a crash or a hang is a fault. Elsewhere it is the framework's."""
    _tensmith_is_running.value = True
    try:
        with time_limit():
            yield
    finally:
        _tensmith_is_running.value = False


def parser(flag: str, description: str | None) -> argparse.ArgumentParser:
    """The options of `cargo xtask fuzz FLAG`, to which a fuzzer may add its own."""
    options = argparse.ArgumentParser(prog=f"cargo xtask fuzz {flag}", description=description)
    options.add_argument("--seed", type=int, default=0, help="the first program's seed")
    options.add_argument("--count", type=int, default=300, help="how many programs to try")
    options.add_argument(
        "--keep", type=Path, default=Path("target/fuzz"), help="where to save failing programs"
    )
    options.add_argument(
        "--coverage", action="store_true", help="list the operators and exclusions met"
    )
    return options


class _Worker:
    def __init__(self, fuzzer: Fuzzer, options: argparse.Namespace, framework: str) -> None:
        self.fuzzer, self.options, self.framework = fuzzer, options, framework
        self.process = ProcessPoolExecutor(1, _FORKS)

    def reports(self, trials: Sequence[Trial]) -> list[Report]:
        """If the process ends, the trials are repeated one by one, to find which ended it."""
        _tensmith_is_running.value = False
        try:
            return self.process.submit(self.fuzzer, trials, self.options).result()
        except BrokenProcessPool:
            self.process = ProcessPoolExecutor(1, _FORKS)
        if len(trials) > 1:
            return [report for trial in trials for report in self.reports([trial])]
        if _tensmith_is_running.value:
            return [Report(FAULT, "Tensmith crashed or hung")]
        return [Report(f"ended {self.framework}'s process")]


def _keep(trial: Trial, folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    shutil.copytree(trial.folder, folder)


def run(fuzzer: Fuzzer, options: argparse.Namespace, framework: str, batch: int = 1) -> int:
    """Tries the seeds, `batch` at a time, prints each fault and a summary, and gives the status."""
    verdicts: Counter[str] = Counter({AGREED: 0, FAULT: 0})
    counts: Counter[str] = Counter()
    worker = _Worker(fuzzer, options, framework)
    seeds = range(options.seed, options.seed + options.count)
    for start in range(0, len(seeds), batch):
        with tempfile.TemporaryDirectory() as scratch:
            trials = [Trial(seed, Path(scratch, str(seed))) for seed in seeds[start:][:batch]]
            for trial in trials:
                trial.folder.mkdir()
            for trial, report in zip(trials, worker.reports(trials), strict=True):
                verdicts[report.verdict] += 1
                counts += report.counts
                if report.fault:
                    folder = options.keep / str(trial.seed)
                    _keep(trial, folder)
                    print(f"{folder}: {report.fault}", flush=True)
    worker.process.shutdown()
    for feature in sorted(counts) if options.coverage else []:
        print(f"{counts[feature]:7} {feature}")
    summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    print(f"{options.count} programs: {summary}")
    return 1 if verdicts[FAULT] else 0
