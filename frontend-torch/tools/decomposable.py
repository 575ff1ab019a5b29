"""Write src/decomposable.txt: the operators that `run_decompositions()` makes supported.

An error advises that call only for these. Each was tried, on OpInfo's samples: most decompositions
end in another operator that has no row. Run this after tools/schemas.py, with a Python that has
PyTorch and expecttest.
"""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

SOURCE = Path(__file__).resolve().parents[1] / "src"
SAMPLES_OF_AN_OPERATOR = 3
LINES = (SOURCE / "schemas.txt").read_text().splitlines()
OVERLOADS = {line.split()[0].replace("::", ".") for line in LINES}


class Call(torch.nn.Module):
    """An operator on a sample, whose tensors are the inputs."""

    def __init__(self, operator: Any, sample: Any) -> None:
        super().__init__()
        leaves, nesting = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self.example = tuple(x for x in leaves if torch.is_tensor(x))

        def call(tensors: Any) -> Any:
            filled = [next(tensors) if torch.is_tensor(x) else x for x in leaves]
            first, args, kwargs = pytree.tree_unflatten(filled, nesting)
            return operator.op(first, *args, **kwargs)

        self.call = call

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.call(iter(tensors))


def unsupported(program: ExportedProgram | torch.fx.GraphModule) -> set[str]:
    targets = (node.target for node in program.graph.nodes)
    names = {str(target) for target in targets if isinstance(target, torch._ops.OpOverload)}
    return {name for name in names if name.removeprefix("aten.") not in OVERLOADS}


def is_real(program: ExportedProgram) -> bool:
    values = pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes])
    return not any(x.is_complex() or x.is_sparse for x in values if torch.is_tensor(x))


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    cured: set[str] = set()
    left: set[str] = set()
    for operator in op_db:
        dtypes = operator.supported_dtypes("cpu")
        for dtype in [own for own in (torch.float32, torch.int64) if own in dtypes][:1]:
            for sample in list(operator.sample_inputs("cpu", dtype))[:SAMPLES_OF_AN_OPERATOR]:
                call = Call(operator, sample)
                try:
                    # This trace is much quicker than an export, and finds the same operators.
                    if not unsupported(make_fx(call, pre_dispatch=True)(*call.example)):
                        break
                    program = torch.export.export(call, call.example)
                    decomposed = program.run_decompositions()
                except Exception:  # noqa: BLE001, S112 - tracing raises many unrelated types
                    continue
                is_cured = is_real(decomposed) and not unsupported(decomposed)
                (cured if is_cured else left).update(unsupported(program))
    (SOURCE / "decomposable.txt").write_text("".join(f"{name}\n" for name in sorted(cured - left)))


if __name__ == "__main__":
    main()
