"""The recipes. Each adds a line or two to a program."""

from program import Maker

from . import control, elementwise, images, indexing, layout, reductions

RECIPES = [
    recipe
    for family in (control, elementwise, images, indexing, layout, reductions)
    for recipe in family.RECIPES
]


def fill(maker: Maker) -> list[str]:
    """Adds two to five lines, and gives the names of their recipes."""
    names: list[str] = []
    lines, wanted = maker.program.lines, maker.randint(2, 5)
    while len(lines) < wanted:
        recipe, before = maker.choice(RECIPES), len(lines)
        maker.operands.clear()
        recipe(maker)
        names += [recipe.__name__] * (len(lines) > before)
    return names
