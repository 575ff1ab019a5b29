"""Exports a graph and compiles it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch._dynamo.convert_frame import compile_lock

import tensmith

from .. import _operators
from . import trace
from .fallback import Declined
from .graph import Graph
from .results import Results


@dataclass(frozen=True)
class Job:
    """What is to be compiled. The names in `cache.py` must cover all of it."""

    graph: Graph
    results: Results
    inputs: Sequence[Any]
    frozen: Sequence[int]
    operators: _operators.Operators


@dataclass(frozen=True)
class Binding:
    """How the graph's inputs reach a model. The cache keeps it as JSON."""

    # The position among them of each of the model's inputs.
    given: dict[str, int]
    # The position and the value of each integer that the exporter fixed.
    baked: Sequence[Sequence[int]]
    addresses_storage: bool


def build(job: Job) -> tuple[tensmith.Model, Binding]:
    # PyTorch's writer is slow to import, and a process that finds its graphs never needs it.
    from .._saving import save

    try:
        with compile_lock:
            program, positions = trace.export(job.graph, job.results, job.inputs, job.frozen)
        # Dynamo may have cut the model into several graphs, each with some of the operators.
        if operators := _operators.called_by(program, job.operators):
            _operators.check_none_mutates(program)
        model = tensmith.compile(save(program), operators=operators, cache=False)
    except (Declined, tensmith.Error):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise Declined(f"torch.export failed with {type(error).__name__}: {cause}") from error
    given = {port.name: positions.pop(port.name) for port in model.inputs if port.name in positions}
    baked = [(at, job.inputs[at]) for at in positions.values() if at not in job.frozen]
    calls = trace.calls(program)
    addresses_storage = any(arguments.get("storage_offset") is not None for _, arguments in calls)
    return model, Binding(given, baked, addresses_storage)
