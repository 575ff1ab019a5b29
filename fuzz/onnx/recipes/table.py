"""The recipes, and how often each is chosen."""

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
    while True:
        chosen = g.pick(_SMOOTH if g.depth else _ALL)
        for _ in range(3):
            if results := g.attempt(chosen):
                return results
