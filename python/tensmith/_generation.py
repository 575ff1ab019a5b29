"""Text as a language model writes it, and the options for that."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from . import _native
from ._errors import InputError


class GenerationOptions(TypedDict, total=False):
    """The keywords of `generate`."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    seed: int | None
    max_tokens: int | None
    stop: str | Iterable[str] | None
    stop_tokens: Iterable[int] | None
    template_variables: Mapping[str, Any] | None


def settings_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as the extension takes them. It checks the floats itself."""
    known = GenerationOptions.__annotations__
    for name in options.keys() - known:
        raise TypeError(f"generate has no option {name!r}; it has {', '.join(known)}")
    settings = {name: options.get(name) for name in known}
    for name in ("top_k", "seed", "max_tokens"):
        value = settings[name]
        if value is not None and not 0 <= operator.index(value) < 2**64:
            raise InputError(f"input `{name}`: expected an integer from 0 to 2**64, got {value}")
    stop, tokens = settings["stop"], settings["stop_tokens"]
    return settings | {
        "stop": [stop] if isinstance(stop, str) else list(stop or ()),
        "stop_tokens": [] if tokens is None else list(tokens),
    }


class Generation:
    """Yields new text in pieces. It computes nothing until it is asked, and may be left at any time.

    Its times leave out what the caller does between pieces.
    """

    def __init__(self, native: _native.Generation, sequence: _native.Sequence) -> None:
        if not isinstance(native, _native.Generation):
            raise TypeError("a Generation comes from generate")
        self._native, self._sequence = native, sequence
        self._pieces: list[str] = []

    def __iter__(self) -> Generation:
        return self

    def __next__(self) -> str:
        text = self._native.next(self._sequence)
        if text is None:
            raise StopIteration
        self._pieces.append(text)
        return text

    @property
    def text(self) -> str:
        """All that it has yielded so far."""
        return "".join(self._pieces)

    @property
    def tokens(self) -> list[int]:
        """The new tokens so far, with the stop token if there was one."""
        return self._native.tokens()

    @property
    def stop_reason(self) -> Literal["stop_token", "stop_string", "max_tokens", "context"] | None:
        """Why it ended, once it has."""
        return self._native.stop_reason()

    @property
    def prompt_tokens(self) -> int:
        """How many tokens the prompt has."""
        return self._native.statistics()[0]

    @property
    def reused_tokens(self) -> int:
        """How many of those were in the cache already."""
        return self._native.statistics()[1]

    @property
    def prompt_tokens_per_second(self) -> float | None:
        """How fast the rest of the prompt was read, once it has been."""
        return self._native.statistics()[2]

    @property
    def tokens_per_second(self) -> float | None:
        """How fast the tokens after the first were made, once there are any."""
        return self._native.statistics()[3]

    def __repr__(self) -> str:
        return f"<tensmith.Generation of {len(self.tokens)} tokens so far; iterate over it>"
