"""Calls that Dynamo records but `torch.export` does not, in ordinary operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch.amp import autocast_mode


def _checkpoint(body: torch.fx.GraphModule, *args: Any, **options: Any) -> Any:
    return body(*args)


def _enter_autocast(*args: Any) -> torch.autocast:
    """PyTorch 2.9 records the call that this replaces, but traces on with the old setting."""
    region = torch.autocast(*args)
    region.__enter__()
    return region


def _exit_autocast(region: torch.autocast) -> None:
    region.__exit__(None, None, None)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    tag_activation_checkpoint: _checkpoint,
    torch._C._autograd._get_data_attr: lambda x: x.detach(),
    autocast_mode._enter_autocast: _enter_autocast,
    autocast_mode._exit_autocast: _exit_autocast,
}
