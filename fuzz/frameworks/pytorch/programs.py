"""Makes a short program from a seed. Each statement is run as it is made, and kept if it runs."""

import math
import random
import warnings
from collections import Counter
from typing import Any

import torch
from cases import Case, Tracing, twin
from statements import KINDS
from torch import Tensor

# So many seeds in a row are traced alike, and can share a module.
RUN_OF_SEEDS = 4
TRACINGS = {
    Tracing(): 6,
    Tracing(is_decomposed=True): 2,
    Tracing(is_strict=True): 1,
    Tracing(default_dtype=torch.float64): 1,
}
DTYPES = [
    *[torch.float32] * 4,
    *(torch.float64, torch.float16, torch.bfloat16, torch.bool),
    *(torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
]
FORMATS = ["torch.contiguous_format", "torch.channels_last", "torch.preserve_format"]
ORDINARY = ["0", "1", "2", "3", "(-1)", "(-2)", "7", "0.5", "2.5", "(-1.5)", "0.1", "True"]
EXTREME = [
    *("127", "128", "255", "256", "300", "(-129)", "(-300)", "32768", "(-32769)", "70000"),
    *("(2**31)", "(-(2**31) - 1)", "(2**32 + 2)", "(2**63 - 1)", "0x9E3779B97F4A7C15"),
    *("1e5", "(-1e9)", "1e39", "1e-8", "math.inf", "(-math.inf)", "math.nan"),
]
# The builder folds constants of up to 2,048 elements, and larger ones take other paths.
LARGE = 2100
MOST_ELEMENTS = 60_000
GLOBALS = {"torch": torch, "F": torch.nn.functional, "math": math}

Scope = dict[str, Any]


def _is_exact(x: Tensor) -> bool:
    """Whether sums and products of the elements are free of rounding, in any order."""
    if not x.is_floating_point():
        return True
    wide = x.double()
    return bool(((wide * 4).frac() == 0).all() and (wide.abs() <= 64).all())


def _overlaps_itself(x: Tensor) -> bool:
    count = x.untyped_storage().nbytes() // x.element_size()
    places = torch.arange(count).as_strided(x.shape, x.stride(), x.storage_offset())
    return bool(places.unique().numel() < x.numel())


def _shares(x: Tensor, y: Tensor) -> bool:
    return bool(x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr())


def _broadcasts_to(y: Tensor, x: Tensor) -> bool:
    pairs = zip(reversed(y.shape), reversed(x.shape), strict=False)
    return y.dim() <= x.dim() and all(own in (1, other) for own, other in pairs)


class Program:
    """`source` defines the function of `case`."""

    def __init__(self, seed: int) -> None:
        shared = random.Random(seed // RUN_OF_SEEDS)
        tracing = shared.choices(list(TRACINGS), list(TRACINGS.values()))[0]
        self._random = random.Random(f"program {seed}")
        self._generator = torch.Generator().manual_seed(seed)
        self._lines: list[str] = []
        self._unusable: set[str] = set()
        self._raises = False
        self.counts: Counter[str] = Counter()
        self._make_tensors(is_dynamic=shared.random() < 0.35)
        outer = torch.get_default_dtype()
        torch.set_default_dtype(tracing.default_dtype)
        with warnings.catch_warnings(action="ignore"):
            self._make_statements()
        torch.set_default_dtype(outer)
        results = [name for name in self._scopes[0] if name.startswith("v")] or ["x0 * 1"]
        body = [*self._lines, f"return ({', '.join(results)},)"]
        self.source = "\n    ".join([f"def function({', '.join(self._names)}):", *body]) + "\n"
        scope = dict(GLOBALS)
        exec(self.source, scope)  # noqa: S102 - the source is our own
        self.case = Case(scope["function"], self._sets, self._buffers, tracing, self._raises)

    def _tensor(self, shape: list[int], dtype: torch.dtype, layout: float) -> Tensor:
        """Small multiples of a half. `layout` chooses among contiguous, transposed and a window."""
        is_window, is_transposed = layout < 0.1 and bool(shape), 0.1 <= layout < 0.25
        stored = shape[::-1] if is_transposed else [size + is_window for size in shape]
        x = torch.randint(-9, 10, stored, generator=self._generator)
        x = (x / 2 if dtype.is_floating_point else x > 0 if dtype == torch.bool else x).to(dtype)
        if is_window:
            return x[(slice(1, None),) * len(shape)]
        return x.permute(list(reversed(range(x.dim())))) if is_transposed else x

    def _make_tensors(self, is_dynamic: bool) -> None:
        choose = self._random
        shape = [
            choose.choice([1, 2, 3, 3, 4, 5, 6]) for _ in range(choose.choice([1, 2, 2, 3, 4]))
        ]
        if choose.random() < 0.4:
            shape[choose.randrange(len(shape))] *= -(-LARGE // math.prod(shape))
        shapes, axis = [shape], choose.randrange(len(shape))
        if is_dynamic:
            shape[axis] = max(shape[axis], 4)
            other = choose.choice([1, shape[axis] + 1, shape[axis] + 4, shape[axis] * 2])
            shapes.append([*shape[:axis], other, *shape[axis + 1 :]])
        dtype = choose.choice(DTYPES)
        kinds = [
            (0, dtype, choose.random()),
            (choose.randrange(len(shape) + 1), choose.choice(DTYPES), choose.random()),
        ]
        self._sets = [[self._tensor(own[cut:], *rest) for cut, *rest in kinds] for own in shapes]
        fixed = shape[axis + 1 :] if is_dynamic else shape
        self._buffers = [self._tensor(fixed, choose.choice([dtype, *DTYPES[3:]]), choose.random())]
        self._names = ["x0", "x1", "buffer"]

    def _run(self, lines: list[str]) -> list[Scope]:
        """The tensors after `lines`, for each input set."""
        scopes = []
        for inputs in self._sets:
            scope = dict(zip(self._names, map(twin, inputs + self._buffers), strict=True))
            exec("\n".join(lines), dict(GLOBALS), scope)  # noqa: S102 - the source is our own
            scopes.append(scope)
        return scopes

    def _make_statements(self) -> None:
        self._scopes = self._run([])
        length = self._random.randint(4, 9)
        for _ in range(20 * length):
            if len(self._lines) == length or self._raises:
                break
            kind = self._random.choices(list(KINDS), [weight for _, weight in KINDS.values()])[0]
            self._try(kind, self._random.choice(KINDS[kind][0]))

    def _try(self, kind: str, template: str) -> None:
        fields, name = self._fields(is_written=kind == "update"), f"v{len(self._lines)}"
        # The exporter cannot index by a mask of rank 0.
        if fields is None or ("[{mask}" in template and not self._scopes[0][fields["x"]].dim()):
            return
        line = ("" if kind == "update" else f"{name} = ") + template.format_map(fields)
        try:
            scopes = self._run([*self._lines, line])
        except Exception as error:  # noqa: BLE001 - operators raise many unrelated types
            is_overflow = "without overflow" in str(error) or "representable range" in str(error)
            if not is_overflow or len(self._sets) > 1 or self._random.random() < 0.8:
                return
            self._raises, scopes = True, [scope | {name: None} for scope in self._scopes]
            line = line if kind != "update" else f"{line}; {name} = {fields['x']}"
        else:
            if any(scope[name].numel() > MOST_ELEMENTS for scope in scopes if name in scope):
                return
        self._lines.append(line)
        self._scopes = scopes
        self._unusable |= {name} if kind == "rounded" else set()
        self.counts[template] += 1

    def _usable(self) -> list[str]:
        return [
            name
            for name in self._scopes[0]
            if name not in self._unusable and all(_is_exact(own[name]) for own in self._scopes)
        ]

    def _fields(self, is_written: bool) -> dict[str, Any] | None:
        choose, scope, usable = self._random, self._scopes[0], self._usable()
        usable = [own for own in usable if len({each[own].dim() for each in self._scopes}) == 1]
        if not usable:
            return None
        # Later tensors are likelier, so that views are taken of views.
        name = choose.choices(usable, range(1, len(usable) + 1))[0]
        x = scope[name]
        # PyTorch leaves open what a write does to elements that it also reads or writes elsewhere.
        if is_written and any(_overlaps_itself(own[name]) for own in self._scopes):
            return None

        def other(must_match: bool = False) -> str:
            fits = [own for own in usable if _broadcasts_to(scope[own], x)]
            own = choose.choice(fits)
            shares = any(_shares(each[own], each[name]) for each in self._scopes)
            own += ".clone()" if is_written and shares else ""
            return f"{own}.to({x.dtype}).expand_as({name})" if must_match else own

        def number() -> str:
            return choose.choice(EXTREME if choose.random() < 0.5 else ORDINARY)

        rank = max(x.dim(), 1)
        axes = [axis - choose.choice([0, rank, rank]) for axis in choose.sample(range(rank), rank)]
        size = min([*own[name].shape, 1][axes[0] % rank] for own in self._scopes)
        return {
            "x": name,
            "y": other(),
            "z": other(),
            "like": other(must_match=True),
            "mask": f"({other()} > 0)",
            "d": axes[0],
            "e": axes[-1],
            "n": f"{name}.shape[{axes[0]}]",
            "i": choose.randint(-3, 3),
            "j": choose.randint(-3, 5),
            "k": choose.randint(1, 3),
            "s": number(),
            "t": number(),
            "indices": f"torch.tensor({choose.sample(range(size), min(size, 2))})",
            "order": axes,
            "dtype": choose.choice([x.dtype, choose.choice(DTYPES)]),
            "format": choose.choice(FORMATS),
            "flag": choose.random() < 0.5,
        }
