"""Write src/schemas.txt: the arguments of every overload that has a row in src/ops.

A .pt2 file leaves out arguments that are at their default, and holds no defaults.
Run this after adding a row, with a Python that has PyTorch, torchvision and transformers. Without
torchao, its operators' lines stay as they are.
"""

import importlib.util
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch._inductor.inductor_prims  # It defines `prims.fma`.
import torch.ao.quantization.fx._decomposed  # It defines `quantized_decomposed`.
import torchvision  # noqa: F401
import transformers.integrations.moe  # noqa: F401  It defines `grouped_mm_fallback`.

SOURCE = Path(__file__).resolve().parents[1] / "src"
ROW = re.compile(r'\b(one|many|view|views|number|plain|float|exact)!?\(\s*"([\w: ]+)"')
HEADER = """\
# Written by tools/schemas.py from PyTorch {version}. One overload a line, with its arguments:
# `name!` receives a result, `name[2]` repeats a single value, and a default follows `=` as JSON.
"""
# The file numbers these differently from the schemas, and records their effect with each result.
ENUMS = ("ScalarType", "Layout", "MemoryFormat")


def operator_names() -> Iterator[str]:
    """Each row's names, and the variants that the importer derives from them."""
    for file in (SOURCE / "ops").rglob("*.rs"):
        for kind, names in ROW.findall(file.read_text()):
            suffixes = ["", "_", "_copy", "_scatter"] if kind.startswith("view") else ["", "_"]
            yield from (name + suffix for name in names.split() for suffix in suffixes)


def describe(argument: Any, results: set[str]) -> str:
    text: str = argument.name
    alias = argument.alias_info
    if alias and alias.is_write and alias.before_set & results:
        text += "!"
    if argument.N:
        text += f"[{argument.N}]"
    if argument.has_default_value():
        is_enum = any(enum in str(argument.real_type) for enum in ENUMS)
        text += "=" + json.dumps(None if is_enum else argument.default_value, separators=(",", ":"))
    return text


def overloads(name: str) -> Iterator[str]:
    namespace, _, operator = name.rpartition("::")
    packet = getattr(getattr(torch.ops, namespace or "aten"), operator, None)
    for overload in packet.overloads() if packet else []:
        op = getattr(packet, overload)
        schema = op._schema
        # The others are TorchScript's functions of Python values, or take lists to write into.
        if not torch._C._dispatch_has_kernel(op.name()) or re.search(r"!\)\[\]", str(schema)):
            continue
        results = {key for r in schema.returns if r.alias_info for key in r.alias_info.before_set}
        yield " ".join([f"{name}.{overload}", *(describe(a, results) for a in schema.arguments)])


def main() -> None:
    lines = []
    if importlib.util.find_spec("torchao"):
        importlib.import_module("torchao.quantization")
    else:
        old = (SOURCE / "schemas.txt").read_text().splitlines()
        lines = [line for line in old if line.startswith("torchao::")]
    lines = sorted(lines + [line for name in set(operator_names()) for line in overloads(name)])
    version = torch.__version__.split("+")[0]
    (SOURCE / "schemas.txt").write_text(HEADER.format(version=version) + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
