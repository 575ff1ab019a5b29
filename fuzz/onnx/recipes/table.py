"""The recipes, and how often each is chosen."""

import re
from collections.abc import Callable

from graph import Graph
from steps import Value

Recipe = Callable[[Graph], Value | list[Value]]

_ALL: list[Recipe] = []
_SMOOTH: list[Recipe] = []


def recipe(weight: int, is_smooth: bool = False) -> Callable[[Recipe], Recipe]:
    """A subgraph is compared whole, so it takes only smooth recipes, which do not magnify
    rounding."""

    def add(function: Recipe) -> Recipe:
        _ALL.extend([function] * weight)
        _SMOOTH.extend([function] * weight * is_smooth)
        return function

    return add


def follow(g: Graph) -> list[Value]:
    """Follows the first random recipe that fits."""
    named = [f for f in _ALL if re.search(g.recipes, f"{f.__module__}.{f.__name__}")]
    while True:
        # The named ones may not suit the model's opset.
        chosen = g.pick(_SMOOTH if g.depth else named if g.chance(0.95) else _ALL)
        for _ in range(3):
            if results := g.attempt(chosen):
                return results
