"""Calls that Dynamo records but `torch.export` does not, in ordinary operators."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch.amp import autocast_mode
from torch.nn import functional

# The `mask_type` of a mask of shape [batch, keys]. The others broadcast as they are.
_KEY_PADDING = 1


def _encoder_layer(
    src: Tensor,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    """The fast path of `nn.TransformerEncoderLayer`, which masks wherever `mask` is not zero."""

    def attend(x: Tensor) -> Tensor:
        heads = functional.linear(x, qkv_weight, qkv_bias).unflatten(-1, (3, num_heads, -1))
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        scores = query @ key.mT / math.sqrt(embed_dim // num_heads)
        if mask is not None:
            hidden = mask[:, None, None] if mask_type == _KEY_PADDING else mask
            scores = scores.masked_fill(hidden != 0, -math.inf)
        mixed = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        return functional.linear(mixed, proj_weight, proj_bias)

    def feed_forward(x: Tensor) -> Tensor:
        x = functional.linear(x, ffn_weight_1, ffn_bias_1)
        x = functional.gelu(x) if use_gelu else x.relu()
        return functional.linear(x, ffn_weight_2, ffn_bias_2)

    x = src
    for block, weight, bias in (
        (attend, norm_weight_1, norm_bias_1),
        (feed_forward, norm_weight_2, norm_bias_2),
    ):
        if norm_first:
            x = x + block(functional.layer_norm(x, (embed_dim,), weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), (embed_dim,), weight, bias, eps)
    return x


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
    torch._transformer_encoder_layer_fwd: _encoder_layer,
    tag_activation_checkpoint: _checkpoint,
    torch._C._autograd._get_data_attr: lambda x: x.detach(),
    autocast_mode._enter_autocast: _enter_autocast,
    autocast_mode._exit_autocast: _exit_autocast,
}
