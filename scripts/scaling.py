"""Measure how the CPU time and the peak memory of compiling grow with the number of nodes.

    pip install numpy onnx    # and GNU time: apt install time
    python scripts/scaling.py [--only REGEX] [--nodes 2500,5000,10000,20000]

Prints a Markdown table, and exits with 1 if a figure grows much faster than the graph.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

BUILT_BINARY = Path(__file__).resolve().parents[1] / "target/release/tensmith"
WIDTH = 16
# How many times more a node may cost in the largest graph than in the smallest.
TOLERATED_GROWTH = 2


@dataclass
class Graph:
    """Nodes with ONNX's operators, on matrices of `batch` rows and WIDTH columns."""

    inputs: list[str] = field(default_factory=lambda: ["x"])
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    nodes: list[tuple[str, list[str], str, dict[str, Any]]] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append((op, list(inputs), f"v{len(self.nodes)}", attributes))
        return self.nodes[-1][2]

    def constant(self, value: np.ndarray) -> str:
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(np.random.default_rng(len(self.weights)).random(shape, np.float32))

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, self.constant(np.array(shape)))


def chain(g: Graph, x: str) -> str:
    return g.add("Tanh", g.add("Mul", g.add("Relu", g.add("Add", x, "x")), g.weight(WIDTH)))


def dense(g: Graph, x: str) -> str:
    product = g.add("Add", g.add("MatMul", x, g.weight(WIDTH, WIDTH)), g.weight(WIDTH))
    return g.add("Add", x, g.add("Relu", product))


def transformer(g: Graph, x: str) -> str:
    norm = g.add("LayerNormalization", x, g.weight(WIDTH), g.weight(WIDTH))
    q, k, v = (g.add("MatMul", norm, g.weight(WIDTH, WIDTH)) for _ in range(3))
    scores = g.add("Softmax", g.add("MatMul", q, g.add("Transpose", k)))
    return dense(g, g.add("Add", x, g.add("MatMul", scores, v)))


def convolution(g: Graph, x: str) -> str:
    image = g.add("Conv", g.reshape(x, -1, 1, 4, 4), g.weight(8, 1, 3, 3), pads=[1] * 4)
    image = g.add("Conv", g.add("Relu", image), g.weight(1, 8, 1, 1), g.weight(1))
    return g.add("Add", x, g.reshape(image, -1, WIDTH))


def sizes(g: Graph, x: str) -> str:
    """Rows are chosen by their data, so each block has a new dynamic dim."""
    chosen = g.add("Greater", g.add("ReduceMax", x, axes=[1], keepdims=0), g.weight())
    x = g.add("Compress", x, chosen, axis=0)
    rows = g.add("Gather", g.add("Shape", x), g.constant(np.array([0])))
    shape = g.add("Concat", rows, g.constant(np.array([4, 4])), axis=0)
    return g.reshape(g.add("Tanh", g.add("Reshape", x, shape)), -1, WIDTH)


def branches(g: Graph, x: str) -> str:
    def side(op: str) -> Any:
        node = helper.make_node(op, [x], [f"{op}_{x}"])
        return helper.make_graph([node], op, [], [helper.make_empty_tensor_value_info(f"{op}_{x}")])

    condition = g.add("Greater", g.add("ReduceSum", x, keepdims=0), g.weight())
    return g.add("If", condition, then_branch=side("Tanh"), else_branch=side("Relu"))


def repeated(block: Callable[[Graph, str], str]) -> Callable[[Graph, int], list[str]]:
    def build(g: Graph, nodes: int) -> list[str]:
        x = "x"
        while len(g.nodes) < nodes:
            x = block(g, x)
        return [x]

    return build


def fan(g: Graph, nodes: int) -> list[str]:
    parts = [g.add("Relu", g.add("Add", "x", g.weight(WIDTH))) for _ in range(nodes // 2)]
    return [g.add("Concat", *parts, axis=1)]


def siblings(g: Graph, nodes: int) -> list[str]:
    return [g.add("Relu", g.add("MatMul", "x", g.weight(WIDTH, WIDTH))) for _ in range(nodes // 2)]


def ports(g: Graph, nodes: int) -> list[str]:
    g.inputs = [f"x{number}" for number in range(nodes)]
    return [g.add("Tanh", x) for x in g.inputs]


def write_onnx(g: Graph, path: Path) -> None:
    nodes = [helper.make_node(op, xs, [y], **attributes) for op, xs, y, attributes in g.nodes]
    inputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, ["n", WIDTH]) for x in g.inputs]
    outputs = [helper.make_empty_tensor_value_info(y) for y in g.outputs]
    weights = [numpy_helper.from_array(value, name) for name, value in g.weights.items()]
    graph = helper.make_graph(nodes, "g", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())


def write_graph_def(g: Graph, path: Path) -> None:
    def node(name: str, op: str, inputs: list[str], **attributes: str) -> str:
        fields = [f'input: "{x}"' for x in inputs]
        fields += [f'attr {{ key: "{key}" value {{ {v} }} }}' for key, v in attributes.items()]
        return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}'

    def dims(*shape: int) -> str:
        return " ".join(f"dim {{ size: {size} }}" for size in shape)

    ty = {"dtype": "type: DT_FLOAT", "shape": f"shape {{ {dims(-1, WIDTH)} }}"}
    lines = [node(x, "Placeholder", [], **ty) for x in g.inputs]
    for name, value in g.weights.items():
        tensor = f"tensor_shape {{ {dims(*value.shape)} }} float_val: {value.ravel().tolist()}"
        lines.append(node(name, "Const", [], value=f"tensor {{ dtype: DT_FLOAT {tensor} }}"))
    for op, xs, y, _ in g.nodes:
        if op == "Concat":
            lines.append(node("axis", "Const", [], value="tensor { dtype: DT_INT32 int_val: 1 }"))
            op, xs = "ConcatV2", [*xs, "axis"]
        lines.append(node(y, op, xs))
    path.write_text("\n".join(lines))


def write_pt2(g: Graph, path: Path) -> None:
    def ty(*shape: int) -> dict[str, Any]:
        sizes = [{"as_int": size} for size in shape]
        strides = [*sizes[1:], {"as_int": 1}]
        place = {"sizes": sizes, "strides": strides, "storage_offset": {"as_int": 0}}
        return place | {"dtype": 7, "layout": 7}

    def tensors(names: list[str]) -> list[Any]:
        return [{"as_tensor": {"name": name}} for name in names]

    types = {name: ty(*value.shape) for name, value in g.weights.items()}
    stored = {w: {"path_name": w, "use_pickle": False, "tensor_meta": types[w]} for w in types}
    types |= {x: ty(4, WIDTH) for x in g.inputs}
    nodes = []
    for op, xs, y, _ in g.nodes:
        target = op.lower() + (".Tensor" if op in ("Add", "Mul") else ".default")
        arguments = dict(zip(["self", "other"], tensors(xs), strict=False))
        types[y] = ty(4, WIDTH * (len(xs) if op == "Concat" else 1))
        if op == "Concat":
            target, parts = "cat.default", [{"name": x} for x in xs]
            arguments = {"tensors": {"as_tensors": parts}, "dim": {"as_int": 1}}
        call = {"target": f"torch.ops.aten.{target}", "outputs": tensors([y]), "metadata": {}}
        nodes.append(call | {"inputs": [{"name": n, "arg": a} for n, a in arguments.items()]})
    ends = {"inputs": tensors([*g.weights, *g.inputs]), "outputs": tensors(g.outputs)}
    graph = ends | {"nodes": nodes, "tensor_values": types, "sym_int_values": {}}
    specs: list[Any] = [{"parameter": {"parameter_name": name}} for name in g.weights]
    specs += [{"user_input": {}}] * len(g.inputs)
    signature = {"input_specs": specs, "output_specs": [{"user_output": {}}] * len(g.outputs)}
    program = {"graph_module": {"graph": graph, "signature": signature}, "range_constraints": {}}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("m/archive_format", "pt2")
        for name, contents in {
            "models/model": program | {"schema_version": {"major": 8}},
            "data/weights/model_weights_config": {"config": stored},
            "data/constants/model_constants_config": {"config": {}},
        }.items():
            archive.writestr(f"m/{name}.json", json.dumps(contents))
        for name, value in g.weights.items():
            archive.writestr(f"m/data/weights/{name}", value.tobytes())


FORMATS = {"ONNX": write_onnx, "GraphDef": write_graph_def, ".pt2": write_pt2}
GRAPHS = [
    ("Elementwise chain", repeated(chain), list(FORMATS)),
    ("Dense blocks", repeated(dense), list(FORMATS)),
    ("Fan-out and one concatenation", fan, list(FORMATS)),
    ("An input and an output per node", ports, list(FORMATS)),
    ("Products of one input", siblings, ["ONNX"]),
    ("Transformer blocks", repeated(transformer), ["ONNX"]),
    ("Convolution blocks", repeated(convolution), ["ONNX"]),
    ("Sizes from data", repeated(sizes), ["ONNX"]),
    ("Branches", repeated(branches), ["ONNX"]),
]


def measure(binary: str, model: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes. GNU time starts the command, as Python's size would count."""
    command = ["time", "--format=%U %S %M", binary, "compile", str(model), "-o", f"{model}.tsm"]
    environment = os.environ | {"TENSMITH_CACHE_DIR": str(model.parent / "cache")}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    if done.returncode != 0:
        sys.exit(done.stderr)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, kilobytes / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="regular expression for `graph, format`")
    parser.add_argument("--nodes", default="2500,5000,10000,20000")
    parser.add_argument("--binary", default=str(BUILT_BINARY))
    args = parser.parse_args()
    counts = [int(count) for count in args.nodes.split(",")]
    print("| Graph |", " | ".join(f"{count:,} nodes" for count in counts), "|")
    print("|---" * (len(counts) + 1) + "|")
    is_linear = True
    for name, build, formats in GRAPHS:
        for form in (form for form in formats if re.search(args.only, f"{name}, {form}")):
            figures = []
            for count in counts:
                graph = Graph()
                graph.outputs = build(graph, count)
                with tempfile.TemporaryDirectory() as folder:
                    FORMATS[form](graph, model := Path(folder) / "model")
                    figures.append(measure(args.binary, model))
            cells = (f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in figures)
            print(f"| {name}, {form} |", " | ".join(cells), "|", flush=True)
            allowed = TOLERATED_GROWTH * counts[-1] / counts[0]
            is_linear &= bool(np.all(np.array(figures[-1]) <= allowed * np.array(figures[0])))
    return int(not is_linear)


if __name__ == "__main__":
    sys.exit(main())
