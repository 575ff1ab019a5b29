"""Race a language model against llama.cpp or onnxruntime-genai, in tokens a second and in memory.

    pip install numpy llama-cpp-python onnxruntime-genai
    python scripts/race_llm.py model.gguf
    python scripts/race_llm.py FOLDER --weights q4 --peer model.gguf --peer genai-folder

A peer is a .gguf file for llama.cpp, which runs with flash attention and without, or a folder from
onnxruntime-genai's builder. Each engine runs in a process of its own, in turns, and its figure is
the best of all rounds.
"""

import argparse
import ctypes
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np

PROMPT = 512
STEPS = 32
REPEATS = 3
SHALLOW = 128
# Any model has these tokens, and none is special.
TOKENS = range(100, 1000)


@dataclass
class Engine:
    feed: Callable[[np.ndarray], object]
    keep: Callable[[int], object]


def open_tensmith(path: Path, weights: Any, threads: int, _context: int) -> Engine:
    import tensmith

    sequence = tensmith.LanguageModel(path, weights=weights, threads=threads).start()
    return Engine(sequence.feed, sequence.truncate)


def open_llama(path: Path, flash: bool, threads: int, context: int) -> Engine:
    import llama_cpp

    sizes = {"n_ctx": context, "n_batch": PROMPT, "n_threads": threads, "n_threads_batch": threads}
    model = llama_cpp.Llama(str(path), flash_attn=flash, verbose=False, **sizes)

    # The C functions, since the Python class does more for each token than they do.
    def feed(tokens: np.ndarray) -> None:
        ids = (ctypes.c_int32 * len(tokens))(*tokens.tolist())
        if llama_cpp.llama_decode(model.ctx, llama_cpp.llama_batch_get_one(ids, len(ids))) != 0:
            raise RuntimeError("llama.cpp refused the tokens")

    memory = llama_cpp.llama_get_memory(model.ctx)
    return Engine(feed, lambda length: llama_cpp.llama_memory_seq_rm(memory, 0, length, -1))


def open_genai(folder: Path, threads: int, context: int) -> Engine:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    options = f'{{"session_options": {{"intra_op_num_threads": {threads}}}}}'
    config.overlay(f'{{"model": {{"decoder": {options}}}}}')
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=context)
    generator = genai.Generator(model, parameters)
    return Engine(generator.append_tokens, generator.rewind_to)


def measure(open_engine: Callable[[int, int], Engine], threads: int, deep: int) -> list[float]:
    """Three rates, and then the seconds to open and the peak megabytes."""
    start = time.perf_counter()
    engine = open_engine(threads, max(deep, PROMPT) + 2 * STEPS)
    opened = time.perf_counter() - start
    random = np.random.default_rng(0)

    def draw(*shape: int) -> np.ndarray:
        return random.integers(TOKENS.start, TOKENS.stop, shape, np.int32)

    def rate(depth: int, calls: int, count: int) -> float:
        engine.keep(0)
        for done in range(0, depth, PROMPT):
            engine.feed(draw(min(PROMPT, depth - done)))
        seconds = []
        for pieces in draw(REPEATS, calls, count):
            engine.keep(depth)
            start = time.perf_counter()
            for tokens in pieces:
                engine.feed(tokens)
            seconds.append(time.perf_counter() - start)
        return calls * count / min(seconds)

    rates = [rate(0, 1, PROMPT), rate(SHALLOW, STEPS, 1), rate(deep, STEPS, 1)]
    return [*rates, opened, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--weights", help="as tensmith.LanguageModel takes it")
    parser.add_argument("--peer", type=Path, action="append", help="by default the model itself")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--deep", type=int, default=2048, help="the tokens before the last test")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    engines = {"Tensmith": partial(open_tensmith, args.model, args.weights)}
    for peer in args.peer or [args.model]:
        if peer.is_dir():
            engines[f"onnxruntime-genai, {peer.name}"] = partial(open_genai, peer)
        else:
            engines[f"llama.cpp, {peer.name}"] = partial(open_llama, peer, False)
            engines[f"llama.cpp, {peer.name}, flash"] = partial(open_llama, peer, True)
    rounds: dict[str, list[list[float]]] = {name: [] for name in engines}
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes:
        for _ in range(args.rounds):
            for name, open_engine in engines.items():
                figures = processes.submit(measure, open_engine, args.threads, args.deep).result()
                rounds[name].append(figures)

    print(
        f"| Engine | Prompt of {PROMPT} | After {SHALLOW} | After {args.deep} | Open, s | Peak MB |"
    )
    print("|---|---|---|---|---|---|")
    for name, figures_by_round in rounds.items():
        table = np.array(figures_by_round)
        rates = " | ".join(f"{rate:.0f}" for rate in table[:, :3].max(0))
        # The first round may have compiled the model.
        opened, peak = (
            f"{table[0, n]:.{places}f}, then {table[-1, n]:.{places}f}"
            for n, places in [(3, 2), (4, 0)]
        )
        print(f"| {name} | {rates} | {opened} | {peak} |")


if __name__ == "__main__":
    main()
