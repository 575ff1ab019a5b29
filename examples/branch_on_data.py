"""From a module that branches with `torch.cond` to an artifact that runs without PyTorch.

pip install torch
python examples/branch_on_data.py limiter.tsm
"""

import sys

import numpy as np
import torch

import tensmith


class Limiter(torch.nn.Module):
    """Scales a signal down if its peak is above 1."""

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        peak = signal.abs().max()
        return torch.cond(peak > 1, lambda: signal / peak, lambda: signal.clone())


def build(path: str) -> None:
    # The artifact holds both branches, whichever the example takes.
    shapes = {"signal": {0: torch.export.Dim("length")}}
    tensmith.compile(Limiter(), (torch.zeros(8),), dynamic_shapes=shapes).save(path)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build(sys.argv[1])
    limiter = tensmith.load(sys.argv[1])
    for signal in ([0.5, -0.25], [1.0, -4.0, 2.0]):
        print(signal, "->", limiter(np.array(signal, np.float32)).tolist())
