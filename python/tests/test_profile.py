"""A model's profile."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from models import FOREVER, counter, product, rows

import tensmith


@pytest.fixture(scope="module")
def model():
    return tensmith.compile(product(), threads=1)


def test_a_profile_has_what_the_command_prints(model, tmp_path):
    def untimed(report):
        counted = ("kernel", "name", "types", "sources", "count", "flops", "bytes")
        kernels = [(list(row), [row[key] for key in counted]) for row in report["kernels"]]
        settings = [report[key] for key in ("inputs", "threads", "runs", "statistic")]
        return list(report), settings, kernels

    model.save(tmp_path / "m.tsm")
    flags = "--json --dim n=64 --threads 1 --runs 4 --statistic min".split()
    command = [sys.executable, "-m", "tensmith", "profile", tmp_path / "m.tsm", *flags]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    report = model.profile(x=rows(0), runs=4, statistic="min")
    assert untimed(report) == untimed(printed)
    (row,) = report["kernels"]
    assert row["flops"] == 2 * 64 * 256 * 256
    assert 0 < row["ms"] <= report["call_ms"]


def test_wrong_arguments_are_refused(model):
    with pytest.raises(tensmith.InputError, match="axis 1 must be 256"):
        model.profile(rows(0)[:, :3])
    with pytest.raises(ValueError, match="runs must be at least 1"):
        model.profile(rows(0), runs=0)
    with pytest.raises(ValueError, match="'median' or 'min'"):
        model.profile(rows(0), statistic="mean")


def test_a_signal_stops_a_profile():
    endless = tensmith.compile(counter())
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            endless.profile(np.int64(FOREVER), 0.0)
    finally:
        signal.signal(signal.SIGALRM, previous)
