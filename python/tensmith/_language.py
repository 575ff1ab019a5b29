"""Language models: a decoder with its cache, its tokeniser and its chat template."""

from __future__ import annotations

import json
import operator
import os
from collections import abc
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _compile, _description, _devices, _forks, _native
from ._devices import Device
from ._errors import InputError
from ._generation import Generation, GenerationOptions, settings_of
from ._model import thread_count

if TYPE_CHECKING:
    from typing import Unpack

    import numpy as np
    import numpy.typing as npt
    import torch

Messages: TypeAlias = abc.Sequence[abc.Mapping[str, Any]]
Prompt: TypeAlias = "str | Messages | npt.ArrayLike"


class LanguageModel:
    """A compiled language model. Any number of sequences may use it at once, from any threads.

    >>> model = tensmith.LanguageModel("model.gguf")
    >>> for text in model.generate([{"role": "user", "content": "Why is the sky blue?"}]):
    ...     print(text, end="", flush=True)
    """

    def __init__(
        self,
        path_or_module: str | os.PathLike[str] | torch.nn.Module,
        weights: Literal["f32", "f16", "bf16", "q8", "q4"] | None = None,
        threads: int | None = None,
        *,
        cache_dtype: Literal["f32", "f16", "bf16"] | None = None,
        tokenizer: Any = None,
        cache: bool = True,
        target: str | None = None,
        device: _devices.Choice | None = None,
    ) -> None:
        """Compiles a model, or finds it in the compile cache.

        Args:
            path_or_module: A `.gguf` file, a Hugging Face folder, an ONNX or `.pt2` decoder or the
                folder that holds one, a `.tsm` from `save`, or a causal model of transformers.
            weights: How the weights are stored. The default is as the model has them.
            threads: How many threads share a kernel. The default is one per available core.
            cache_dtype: How keys and values are stored. The default is `"f16"` if the weights are
                quantised or `weights` narrows them, and else `"f32"`.
            tokenizer: A tokeniser of transformers, or the folder or `.gguf` file that has one. The
                default is the one in or beside the model.
            cache: Whether to use the compile cache on disk.
            target: `"vulkan"` for a GPU. The default is this CPU.
            device: For `"vulkan"`, one of `devices()`, its number or a part of its name.
        """
        thread_count(threads)
        options = _compile.options_of(target=target, weights=weights, cache=cache)
        options["cache_dtype"] = cache_dtype
        is_path = isinstance(tokenizer, str | os.PathLike)
        description = {} if is_path or tokenizer is None else _description.of_tokenizer(tokenizer)
        source: str | bytes
        if isinstance(path_or_module, str | os.PathLike):
            source = os.fsdecode(path_or_module)
        elif _compile.is_instance(path_or_module, "transformers", "PreTrainedModel"):
            from . import _torch_versions

            _torch_versions.check()
            from . import _transformers

            source = _transformers.decoder_file(path_or_module)
            if tokenizer is None:
                description = _transformers.tokenizer_beside(path_or_module)
            description |= _description.of_model(path_or_module)
        else:
            raise TypeError(
                f"a {type(path_or_module).__name__} is no language model; give a path, or a "
                "causal model of transformers"
            )
        with _forks.held_back():
            native = _native.language_model(source, options)
        if description:
            native = native.with_description(json.dumps(description))
        self._native = native.with_tokenizer(tokenizer) if is_path else native
        self.threads = threads
        if device is not None:
            self.device = device

    @property
    def context(self) -> int | None:
        """The most tokens that a sequence may have, if the model's files say."""
        return self._native.context()

    @property
    def vocabulary_size(self) -> int:
        """How many logits there are. Every token is below this."""
        return self._native.vocabulary_size()

    @property
    def has_chat_template(self) -> bool:
        """Whether the model takes chats."""
        return self._native.has_chat_template()

    @property
    def threads(self) -> int:
        """How many threads share a kernel. Set it to `None` or 0 for one per available core."""
        return self._native.threads()

    @threads.setter
    def threads(self, threads: int | None) -> None:
        self._native.set_threads(thread_count(threads))

    @property
    def device(self) -> Device | None:
        """The GPU that it runs on, if it is for one. Set it to a device, a number or a name."""
        return _devices.numbered(self._native.device())

    @device.setter
    def device(self, device: _devices.Choice) -> None:
        self._native.set_device(_devices.wish(device))

    def start(self) -> Sequence:
        """A sequence with no tokens."""
        return Sequence(self, self._native.start())

    def generate(self, prompt: Prompt, **options: Unpack[GenerationOptions]) -> Generation:
        """Continues a text or tokens, or answers a chat, in a new sequence.

        `Sequence.generate` has the options, and keeps the cache for a later prompt.
        """
        return self.start().generate(prompt, **options)

    def encode(self, prompt: str | Messages) -> list[int]:
        """The tokens that `generate` reads for a text or a chat."""
        if isinstance(prompt, str):
            return self._native.encode(prompt, False)
        return self._native.encode(self.apply_chat_template(prompt), True)

    def decode(self, tokens: npt.ArrayLike) -> str:
        """The text of `tokens`, without the special ones."""
        return self._native.decode(tokens)

    def apply_chat_template(self, messages: Messages, /, **variables: Any) -> str:
        """A chat as the model's template spells it, up to where the reply starts.

        `variables` are what else the template reads, such as `tools`.
        """
        if not _is_chat(messages):
            raise InputError("input `messages`: expected a list of dicts with a role and a content")
        variables = variables | {"messages": [dict(message) for message in messages]}
        return self._native.apply_chat_template(json.dumps(variables))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one `.tsm` artifact, which holds the tokeniser too."""
        self._native.save(path)

    def __repr__(self) -> str:
        sizes = f"vocabulary_size={self.vocabulary_size} context={self.context}"
        return f"<tensmith.LanguageModel {sizes}>"


def _is_chat(prompt: Any) -> bool:
    is_list = isinstance(prompt, list | tuple) and len(prompt) > 0
    return is_list and all(isinstance(message, abc.Mapping) for message in prompt)


class Sequence:
    """The tokens that a model has read, with their keys and values. One thread uses it at a time.

    A call that fails or is interrupted leaves it as it was.
    """

    def __init__(self, model: LanguageModel, native: _native.Sequence) -> None:
        if not isinstance(native, _native.Sequence):
            raise TypeError("a Sequence comes from LanguageModel.start")
        self._model, self._native = model, native

    def __len__(self) -> int:
        return self._native.length()

    @property
    def tokens(self) -> list[int]:
        """The tokens so far."""
        return self._native.tokens()

    def feed(self, tokens: npt.ArrayLike) -> npt.NDArray[np.float32]:
        """Appends a 1-d array or a list of integers, and gives the logits of the next token."""
        return self._native.feed(tokens)

    def truncate(self, length: int) -> None:
        """Keeps only the first `length` tokens."""
        if not 0 <= operator.index(length) < 2**63:
            raise InputError(
                f"input `length`: cannot keep {length} tokens of a sequence of {len(self)}"
            )
        self._native.truncate(length)

    def fork(self) -> Sequence:
        """A sequence with the same tokens. The two share the cache until one of them grows."""
        return Sequence(self._model, self._native.fork())

    __copy__ = fork

    def __deepcopy__(self, memo: object) -> Sequence:
        return self.fork()

    def generate(self, prompt: Prompt, **options: Unpack[GenerationOptions]) -> Generation:
        """Continues a text or tokens, or answers a chat, and yields the new text in pieces.

        The prompt is the whole text or chat so far. As much of the cache is kept as the prompt
        starts with, and the sequence then holds the prompt and the new tokens.

        Args:
            prompt: A string, tokens, or messages such as `{"role": "user", "content": "Hi"}`.
            temperature: Divides the logits; 0 takes the likeliest token. The default is 1 once
                `top_k`, `top_p`, `min_p` or `seed` is given, and else 0.
            top_k: Samples among this many of the likeliest tokens.
            top_p: Samples among the fewest tokens that together have this probability.
            min_p: Samples among the tokens with at least this part of the best's probability.
            repetition_penalty: Above 1, makes the tokens so far less likely.
            seed: Makes sampling repeatable.
            max_tokens: The most new tokens. The default is as many as the context holds.
            stop: Strings before which the text ends.
            stop_tokens: Tokens that end it, beside the model's own.
            template_variables: What else the chat template reads, such as `tools`.
        """
        settings, is_chat = settings_of(options), _is_chat(prompt)
        variables = options.get("template_variables") or {}
        given: Any = prompt
        if is_chat or variables or isinstance(prompt, abc.Mapping):
            given = self._model.apply_chat_template(given, **variables)
        return Generation(self._native.generate(given, is_chat, settings), self._native)

    def __repr__(self) -> str:
        return f"<tensmith.Sequence of {len(self)} tokens>"
