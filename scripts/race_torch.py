"""Race `torch.compile`'s Tensmith backend against eager PyTorch and Inductor.

    pip install . timm transformers
    python scripts/race_torch.py [resnet18] [bert] [--threads N] [--rounds N]

The engines take turns in one process, so that a busy moment slows all; each one's figure is the
median of its best round. Exits with 1 if Tensmith falls back or the outputs differ.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers
from torch.utils._pytree import tree_leaves

Case = tuple[torch.nn.Module, tuple[torch.Tensor, ...]]

# Threads spin for a while after their work, and would take the cores from the next engine.
PAUSE_S = 0.3
WARM_UP_RUNS = 2
MIN_RUNS = 3
TOLERANCE = 1e-3
ENGINES: dict[str, Callable[[torch.nn.Module], Any]] = {
    "Eager": lambda model: model,
    "Inductor": lambda model: torch.compile(model),
    "Inductor, frozen": lambda model: torch.compile(model, options={"freezing": True}),
    "Tensmith": lambda model: torch.compile(model, backend="tensmith"),
}


def resnet18() -> Case:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return model, (torch.randn(1, 3, 224, 224),)


def bert() -> Case:
    model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    return model, (torch.randint(1000, 20000, (1, 128)), torch.ones(1, 128, dtype=torch.long))


CASES = {"resnet18": resnet18, "bert": bert}


def round_ms(engine: Any, inputs: tuple[torch.Tensor, ...], seconds: float) -> float:
    time.sleep(PAUSE_S)
    for _ in range(WARM_UP_RUNS):
        engine(*inputs)
    times: list[float] = []
    while len(times) < MIN_RUNS or sum(times) < seconds:
        start = time.perf_counter()
        engine(*inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def difference(got: Any, want: Any) -> float:
    """The largest error in any output, over that output's largest value."""
    pairs = zip(tree_leaves(got), tree_leaves(want), strict=True)
    return torch.stack([(x - y).abs().max() / y.abs().max() for x, y in pairs]).max().item()


def race(name: str, rounds: int, seconds: float) -> bool:
    """Prints a table's rows for one model, and says whether the engines agree."""
    model, inputs = CASES[name]()
    want = model.eval()(*inputs)
    engines, first_s, errors = {}, {}, {}
    for label, prepare in ENGINES.items():
        start = time.perf_counter()
        # Dynamo reads this setting too, to know that it may take parameters for constants.
        with torch._inductor.config.patch(freezing="frozen" in label):
            engines[label] = prepare(model)
            got = engines[label](*inputs)
        first_s[label], errors[label] = time.perf_counter() - start, difference(got, want)
    times: dict[str, list[float]] = {label: [] for label in engines}
    with torch.compiler.set_stance("fail_on_recompile"):
        for _ in range(rounds):
            for label, engine in engines.items():
                times[label].append(round_ms(engine, inputs, seconds))
    for label in engines:
        ms, speed_up = min(times[label]), min(times["Eager"]) / min(times[label])
        figures = f"{ms:.1f} | {speed_up:.2f} | {first_s[label]:.1f} | {errors[label]:.0e}"
        print(f"| {name} | {label} | {figures} |", flush=True)
    return all(error <= TOLERANCE for error in errors.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(CASES), help=" or ".join(CASES))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of a round")
    args = parser.parse_args()
    if args.rounds < 1 or args.threads < 1 or not set(args.models) <= set(CASES):
        parser.error(f"the models are {list(CASES)}, and rounds and threads are at least 1")
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    warnings.filterwarnings("error", "Tensmith leaves a graph")
    print(f"PyTorch {torch.__version__}, {args.threads} threads\n")
    print("| Model | Engine | ms | Speed-up | First call, s | Error |\n|---|---|--:|--:|--:|--:|")
    with torch.no_grad():
        agreed = [race(name, args.rounds, args.seconds) for name in args.models]
    if not all(agreed):
        print(f"some outputs differ by more than {TOLERANCE}", file=sys.stderr)
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
