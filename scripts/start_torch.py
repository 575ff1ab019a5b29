"""Time the first `generate` calls of a model under `torch.compile`, with and without a warm cache.

    pip install . transformers
    python scripts/start_torch.py [MODEL] [--dynamic] [--threads N] [--cpu-time]

Three processes each answer two prompts of different lengths. The first has the backend "eager", and
so shows Dynamo's own time. The other two have Tensmith, and share a cache that starts empty.

Tensmith's start is its import and the first call of each graph, which finds or compiles the graph and
runs it. Exits with 1 if Tensmith falls back or the answers differ.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

PROMPTS = (
    "Translate to German: The house is wonderful.",
    "Translate to French: We walked along the river until the sun went down behind the hills.",
)
NEW_TOKENS = 20
PROCESSES = {"Dynamo alone": "eager", "First": "tensmith", "Second": "tensmith"}


def measure(args: argparse.Namespace) -> list[dict[str, Any]]:
    """For each prompt: the answer, the number of new graphs, and the seconds."""
    import torch
    import transformers

    clock = time.process_time if args.cpu_time else time.perf_counter
    spent: Counter[str] = Counter()

    @contextmanager
    def timed(part: str) -> Iterator[None]:
        start = clock()
        yield
        spent[part] += clock() - start  # type: ignore[assignment]

    def backend(module: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        spent["graphs"] += 1
        with timed("start"):
            graph = torch._dynamo.lookup_backend(args.backend)(module, inputs)
        parts = iter(["start"])

        def call(*inputs: Any) -> Any:
            with timed(next(parts, "later")):
                return graph(*inputs)

        return call

    warnings.filterwarnings("error", "Tensmith leaves a graph")
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(args.threads or torch.get_num_threads())
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(args.model).eval()
    model.forward = torch.compile(model.forward, backend=backend, dynamic=args.dynamic or None)
    rows = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        spent.update(graphs=0, start=0, later=0)
        with timed("total"):
            answer = model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False)
        rows.append({"tokens": inputs["input_ids"].numel(), "answer": answer.tolist(), **spent})
        spent.clear()
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="google/flan-t5-small")
    parser.add_argument("--dynamic", action="store_true", help="compile with dynamic=True")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--cpu-time", action="store_true", help="add up all threads' busy time")
    parser.add_argument("--backend", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.backend:
        print(json.dumps(measure(args)))
        return 0
    print("| Process | Prompt's tokens | Graphs | Backend's start, s | Later calls, s | Total, s |")
    print("|---|--:|--:|--:|--:|--:|")
    answers = []
    with TemporaryDirectory() as cache:
        for label, backend in PROCESSES.items():
            words = [sys.executable, *sys.argv, "--backend", backend]
            environment = os.environ | {"TENSMITH_CACHE_DIR": cache}
            child = subprocess.run(words, env=environment, stdout=subprocess.PIPE, check=False)
            if child.returncode:
                return 1
            rows = json.loads(child.stdout.splitlines()[-1])
            answers.append([row["answer"] for row in rows])
            for row in rows:
                figures = "{tokens} | {graphs} | {start:.2f} | {later:.2f} | {total:.1f}"
                print(f"| {label} | {figures.format(**row)} |", flush=True)
    if any(answer != answers[0] for answer in answers):
        print(f"the answers differ: {answers}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
