"""Exports any causal model of transformers as a decoder whose caches grow."""

import copy
import inspect
from itertools import chain
from typing import Any, TypeAlias

import torch
from torch.export import Dim
from transformers import AutoTokenizer, DynamicCache

from . import _description, _export, _saving
from ._errors import UnsupportedError

# Each layer's keys and values, as [batch, heads, tokens so far, width].
Layers: TypeAlias = list[tuple[torch.Tensor, torch.Tensor]]


def _fix_frequencies(layer: Any) -> None:
    """Keeps a rotary embedding whose frequencies follow the text's length at those for short texts.

    A change would spoil the keys in the cache, so the context ends where it would come.
    """
    if getattr(layer, "rope_type", None) in ("dynamic", "longrope"):
        layer.rope_type, layer.inv_freq = "default", layer.original_inv_freq.clone()


class _Decoder(torch.nn.Module):  # type: ignore[misc]
    """Takes new tokens and the cache, and gives logits and the longer cache, all in f32."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        # All but the weights are copied, so the user's module stays as it is.
        self.model = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
        for layer in self.model.modules():
            _fix_frequencies(layer)
        if self.model.config._attn_implementation not in ("eager", "sdpa"):
            self.model.set_attn_implementation("eager")
        takes = inspect.signature(model.forward).parameters
        self.options = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
        # The argument was renamed in the course of transformers 5.
        self.cache_name = "cache" if "cache" in takes else "past_key_values"
        self.eval()

    def read(self, tokens: torch.Tensor, past: Layers, weights: dict[str, Any]) -> Any:
        # Given no configuration, it keeps every token. A sliding window is then only in the mask.
        cache = DynamicCache(past or None)
        options = {self.cache_name: cache, "use_cache": True, "return_dict": True}
        result = torch.func.functional_call(self.model, weights, (tokens,), options | self.options)
        return result.logits, [(layer.keys, layer.values) for layer in cache.layers]

    def forward(self, input_ids: torch.Tensor, past: Layers) -> Any:
        # The casts are traced and not run, so no f32 copy of a narrow model is made here.
        tensors = chain(self.model.named_parameters(), self.model.named_buffers())
        widened = {name: tensor.float() for name, tensor in tensors if tensor.is_floating_point()}
        return self.read(input_ids, past, widened)


def decoder_file(model: Any) -> bytes:
    """The bytes of a `.pt2` file for `model`."""
    name = type(model).__name__
    if model.config.is_encoder_decoder or not model.can_generate():
        raise UnsupportedError(f"{name} is no causal model; load it with AutoModelForCausalLM")
    if any(parameter.device.type != "cpu" for parameter in model.parameters()):
        raise UnsupportedError(f"{name} has weights that are not on the CPU; load it there")
    try:
        if any(hasattr(layer, "conv_states") for layer in DynamicCache(config=model.config).layers):
            raise ValueError("it has a recurrent state")
        decoder = _Decoder(model)
        # The exporter takes a size of 0 or 1 for a constant, so the examples are longer.
        with torch.no_grad():
            _, layers = decoder.read(torch.zeros(1, 3, dtype=torch.long), [], {})
        past = [(torch.zeros(keys.shape), torch.zeros(values.shape)) for keys, values in layers]
        shapes = ({1: Dim.DYNAMIC}, [({2: Dim.DYNAMIC},) * 2] * len(past))
        program = _export.export(decoder, (torch.zeros(1, 2, dtype=torch.long), past), {}, shapes)
    except Exception as cause:
        reason = next(iter(str(cause).strip().splitlines()), type(cause).__name__)
        raise UnsupportedError(
            f"{name} cannot be exported with a cache of keys and values ({reason}); compile its "
            "step with tensmith.compile, and run that in a session"
        ) from cause
    return _saving.save(program)


def tokenizer_beside(model: Any) -> dict[str, Any]:
    """The description of the tokeniser where `model` was loaded from, if there is one."""
    if not model.name_or_path:
        return {}
    try:
        tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, trust_remote_code=False)
        # Where it finds no files, it may make one that has only special tokens.
        is_real = len(tokenizer) > len(tokenizer.get_added_vocab())
        return _description.of_tokenizer(tokenizer) if is_real else {}
    except (OSError, ValueError, TypeError, ImportError):
        return {}
