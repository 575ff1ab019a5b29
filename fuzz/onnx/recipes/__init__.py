"""Recipes: each adds a few steps to a graph, and gives the values that later ones may use."""

from graph import Graph
from steps import Value

from . import control, elementwise, images, indexing, layers, layout, microsoft, quantized
from .table import follow

__all__ = [
    "control",
    "elementwise",
    "fill",
    "images",
    "indexing",
    "layers",
    "layout",
    "microsoft",
    "quantized",
]


def fill(g: Graph) -> list[Value]:
    """Gives the graph its steps, and chooses its outputs."""
    for _ in range(g.between(2, 9)):
        follow(g)
    read = {value for step in g.steps for value in step.inputs}
    return [value for value in g.model.results() if value not in read or g.chance(0.08)]
