"""Compares random PyTorch programs, or OpInfo's samples with negative dims, with eager PyTorch."""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence

import campaign
import opinfo
import torch
from campaign import Report, Trial
from cases import Case, try_cases
from programs import RUN_OF_SEEDS, Program

SAMPLES_IN_A_MODULE = 8
# It is filled before the worker is forked.
_samples: list[opinfo.Sample] = []


def _keep(trial: Trial, source: str, case: Case) -> None:
    tensors = (x for own in [*case.input_sets, case.buffers] for x in own)
    types = [f"{x.dtype}{list(x.shape)} by {x.stride()}" for x in tensors]
    (trial.folder / "case.txt").write_text("\n".join([source, *types, f"{case.tracing}\n"]))
    torch.save({"inputs": case.input_sets, "buffers": case.buffers}, trial.folder / "tensors.pt")


def _reports(cases: Sequence[Case], options: argparse.Namespace) -> list[Report]:
    reports = try_cases(cases)
    for report in reports:
        if report.verdict != campaign.FAULT and not options.refusals:
            report.fault = None
    return reports


def try_programs(trials: Sequence[Trial], options: argparse.Namespace) -> list[Report]:
    with campaign.time_limit():
        programs = [Program(trial.seed) for trial in trials]
    for trial, program in zip(trials, programs, strict=True):
        _keep(trial, program.source, program.case)
    reports = _reports([program.case for program in programs], options)
    for report, program in zip(reports, programs, strict=True):
        report.counts += program.counts
    return reports


def try_samples(trials: Sequence[Trial], options: argparse.Namespace) -> list[Report]:
    samples = [_samples[trial.seed] for trial in trials]
    exclusions = [sample.exclusion() for sample in samples]
    cases = []
    for trial, sample, exclusion in zip(trials, samples, exclusions, strict=True):
        if not exclusion:
            cases.append(sample.case())
            _keep(trial, str(sample), cases[-1])
    reports = iter(_reports(cases, options))
    return [Report(f"left out as {why}") if why else next(reports) for why in exclusions]


def main() -> int:
    parser = campaign.parser("--torch", __doc__)
    parser.add_argument(
        "--opinfo",
        choices=["own", "made"],
        help="try OpInfo's samples with negative dims, or ones made from its others; "
        "the seed is then a sample's number",
    )
    parser.add_argument(
        "--refusals", action="store_true", help="also show and keep what is refused or not exported"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    if not options.opinfo:
        return campaign.run(try_programs, options, "PyTorch", RUN_OF_SEEDS)
    _samples.extend(opinfo.samples(are_made=options.opinfo == "made"))
    options.count = max(min(options.count, len(_samples) - options.seed), 0)
    return campaign.run(try_samples, options, "PyTorch", SAMPLES_IN_A_MODULE)


if __name__ == "__main__":
    sys.exit(main())
