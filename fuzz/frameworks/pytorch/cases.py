"""Compiles several functions as one exported module, and compares each with eager PyTorch."""

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stderr
from dataclasses import dataclass, field
from typing import Any

import campaign
import ml_dtypes
import numpy as np
import torch
from campaign import Report
from comparison import difference
from torch import Tensor
from torch.export import Dim, ExportedProgram

import tensmith
from tensmith._saving import save

REFUSED = "refused"
REFUSED_AS_IN_EAGER = "refused as in eager"
REFUSED_OTHER_SIZES = "agreed, but refused for other sizes"
NOT_EXPORTED = "not exported by PyTorch"
EXPORT_DIFFERS = "changed by PyTorch's export"


@dataclass(frozen=True)
class Tracing:
    """How a module is exported."""

    is_strict: bool = False
    is_decomposed: bool = False
    default_dtype: torch.dtype = torch.float32


@dataclass
class Case:
    """A function from its inputs and then its buffers to a tuple of tensors."""

    function: Callable[..., tuple[Tensor, ...]]
    # The first set is the example. A dim is dynamic if the second has another size there.
    input_sets: list[list[Tensor]]
    buffers: list[Tensor] = field(default_factory=list)
    tracing: Tracing = field(default_factory=Tracing)
    raises: bool = False


def twin(x: Tensor) -> Tensor:
    """A tensor with the same elements, strides and offset, in a storage of its own."""
    storage = x.untyped_storage().clone()
    return torch.empty(0, dtype=x.dtype).set_(storage, x.storage_offset(), x.shape, x.stride())


def array(x: Tensor | np.ndarray) -> np.ndarray:
    if not isinstance(x, Tensor):
        return np.asarray(x)
    x = x.detach().contiguous()
    return x.float().numpy().astype(ml_dtypes.bfloat16) if x.dtype == torch.bfloat16 else x.numpy()


class Together(torch.nn.Module):
    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__()
        self.parts = [(c.function, len(c.input_sets[0]), len(c.buffers)) for c in cases]
        for number, case in enumerate(cases):
            for position, buffer in enumerate(case.buffers):
                self.register_buffer(f"buffer_{number}_{position}", twin(buffer))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = ()
        for number, (function, input_count, buffer_count) in enumerate(self.parts):
            buffers = [getattr(self, f"buffer_{number}_{n}") for n in range(buffer_count)]
            outputs += function(*inputs[:input_count], *buffers)
            inputs = inputs[input_count:]
        return outputs


def _inputs(cases: Sequence[Case], number: int) -> list[Tensor]:
    return [twin(x) for case in cases for x in case.input_sets[number]]


def _export(cases: Sequence[Case]) -> ExportedProgram:
    example, tracing = _inputs(cases, 0), cases[0].tracing
    dynamic = tuple(
        {axis: Dim.AUTO for axis in range(x.dim()) if x.shape[axis] != y.shape[axis]}
        for x, y in zip(example, _inputs(cases, -1), strict=True)
    )
    torch._dynamo.reset()
    program = torch.export.export(
        Together(cases),
        tuple(example),
        dynamic_shapes=(dynamic,) if any(dynamic) else None,
        strict=tracing.is_strict,
    )
    return program.run_decompositions() if tracing.is_decomposed else program


def _results(module: torch.nn.Module, inputs: Sequence[Tensor]) -> dict[str, np.ndarray]:
    """What a call gives and what it leaves in its inputs and buffers, under Tensmith's names."""
    results = {f"output_{n}": y for n, y in enumerate(module(*inputs))}
    results |= {f"inputs_{n}_updated": x for n, x in enumerate(inputs)}
    results |= {f"{name}_updated": x for name, x in module.named_buffers()}
    return {name: array(x) for name, x in results.items()}


def _difference(found: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> str | None:
    faults = ((name, difference(found[name], x)) for name, x in expected.items() if name in found)
    return next((f"{name}: {fault}" for name, fault in faults if fault), None)


def _compare(cases: Sequence[Case], file: bytes) -> Report:
    try:
        with campaign.tensmith_runs():
            model = tensmith.compile(file, cache=False, threads=1)
    except tensmith.Error as error:
        return _refusal(error, REFUSED_AS_IN_EAGER if cases[0].raises else REFUSED)
    for number in range(len(cases[0].input_sets)):
        module, inputs = Together(cases), _inputs(cases, number)
        feed = {f"inputs_{n}": array(x).copy() for n, x in enumerate(inputs)}
        # What has no output of its own must be as it was.
        before = feed | {name: array(x).copy() for name, x in module.named_buffers()}
        found = {f"{name}_updated": x for name, x in before.items()}
        try:
            with campaign.tensmith_runs():
                found |= model.run(feed)
        except tensmith.Error as error:
            first = REFUSED_AS_IN_EAGER if cases[0].raises else REFUSED
            return _refusal(error, REFUSED_OTHER_SIZES if number else first)
        expected = None if cases[0].raises else _results(module, inputs)
        fault = _difference(found, expected) if expected else "it runs, but eager PyTorch raises"
        if fault:
            if _is_faithful(cases, number, expected):
                return Report(campaign.FAULT, fault)
            return Report(EXPORT_DIFFERS, f"{EXPORT_DIFFERS}: {fault}")
    return Report(campaign.AGREED)


def _is_faithful(cases: Sequence[Case], number: int, expected: dict[str, Any] | None) -> bool:
    """Whether PyTorch runs the exported program as it runs the source."""
    try:
        found = _results(_export(cases).module(), _inputs(cases, number))
    except Exception:  # noqa: BLE001 - operators raise many unrelated types
        return expected is None
    return expected is not None and _difference(found, expected) is None


def _refusal(error: tensmith.Error, verdict: str) -> Report:
    if "a bug in Tensmith" in str(error):
        return Report(campaign.FAULT, str(error))
    return Report(verdict, None if verdict == REFUSED_AS_IN_EAGER else " ".join(str(error).split()))


def _try_together(cases: Sequence[Case]) -> Report:
    with ExitStack() as stack, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(cases[0].tracing.default_dtype)
        try:
            # The exporter prints a graph that it fails on.
            with campaign.time_limit(), redirect_stderr(io.StringIO()):
                file = save(_export(cases))
        except Exception as error:  # noqa: BLE001 - the exporter raises many unrelated types
            return Report(NOT_EXPORTED, f"{NOT_EXPORTED}: {error!r:.200}")
        return _compare(cases, file)


def try_cases(cases: Sequence[Case]) -> list[Report]:
    """Tries static cases that are traced alike together, and apart unless they all agree."""
    is_plain = [not case.raises and len(case.input_sets) == 1 for case in cases]
    shared = [
        case
        for case, plain in zip(cases, is_plain, strict=True)
        if plain and case.tracing == cases[0].tracing
    ]
    agree = len(shared) > 1 and _try_together(shared).verdict == campaign.AGREED
    return [
        Report(campaign.AGREED)
        if agree and any(case is other for other in shared)
        else _try_together([case])
        for case in cases
    ]
