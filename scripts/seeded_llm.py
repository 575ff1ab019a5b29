"""Write a Llama-shaped GGUF file of seeded random weights, to time a large model without one.

    pip install numpy gguf
    python scripts/seeded_llm.py seeded.gguf [--type Q8_0] [--layers 4]

The default sizes are Qwen2.5-1.5B's. Blocks are drawn directly, a few at a time, so this needs
little memory. The file has no tokeniser: feed it tokens.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

# How many codes each type has, all equally likely here.
LEVELS = {Type.Q4_0: 16, Type.Q8_0: 256}
BLOCKS_AT_ONCE = 1 << 18


def shapes(args: argparse.Namespace) -> Iterator[tuple[str, tuple[int, ...]]]:
    queries, keys = args.heads * args.head_width, args.key_heads * args.head_width
    yield "token_embd", (args.vocabulary, args.hidden)
    for layer in range(args.layers):
        yield f"blk.{layer}.attn_norm", (args.hidden,)
        yield f"blk.{layer}.attn_q", (queries, args.hidden)
        yield f"blk.{layer}.attn_k", (keys, args.hidden)
        yield f"blk.{layer}.attn_v", (keys, args.hidden)
        yield f"blk.{layer}.attn_output", (args.hidden, queries)
        yield f"blk.{layer}.ffn_norm", (args.hidden,)
        yield f"blk.{layer}.ffn_gate", (args.inner, args.hidden)
        yield f"blk.{layer}.ffn_up", (args.inner, args.hidden)
        yield f"blk.{layer}.ffn_down", (args.hidden, args.inner)
    yield "output_norm", (args.hidden,)


def matrix(random: np.random.Generator, kind: Type, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """The bytes of a matrix whose product keeps the size of a vector's elements."""
    length, size = gguf.GGML_QUANT_SIZES[kind]
    scale = math.sqrt(12 / shape[1]) / LEVELS[kind]
    total = math.prod(shape) // length
    for start in range(0, total, BLOCKS_AT_ONCE):
        count = min(BLOCKS_AT_ONCE, total - start)
        blocks = random.integers(0, 256, (count, size), np.uint8)
        # Scales of both signs, since the mean code is not quite the zero.
        scales = scale * random.uniform(0.5, 1.5, count) * random.choice([-1, 1], count)
        blocks[:, :2] = scales.astype("<f2").view(np.uint8).reshape(count, 2)
        yield blocks


def write_header(args: argparse.Namespace, path: Path) -> int:
    """Gives the alignment of the tensors that must follow."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{args.type}"])
    writer.add_block_count(args.layers)
    writer.add_context_length(args.context)
    writer.add_embedding_length(args.hidden)
    writer.add_feed_forward_length(args.inner)
    writer.add_head_count(args.heads)
    writer.add_head_count_kv(args.key_heads)
    writer.add_key_length(args.head_width)
    writer.add_value_length(args.head_width)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_rope_freq_base(1e6)
    writer.add_vocab_size(args.vocabulary)
    writer.add_tokenizer_model("none")
    for name, shape in shapes(args):
        kind = Type[args.type] if len(shape) == 2 else Type.F32
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(f"{name}.weight", shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    return writer.data_alignment


def write(args: argparse.Namespace, path: Path) -> None:
    alignment = write_header(args, path)
    random = np.random.default_rng(args.seed)
    with path.open("ab") as file:
        for _, shape in shapes(args):
            file.write(bytes(-file.tell() % alignment))
            if len(shape) == 2:
                file.writelines(part.data for part in matrix(random, Type[args.type], shape))
            else:
                file.write(random.uniform(0.5, 1.5, shape).astype("<f4").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("output", type=Path)
    add("--type", choices=[kind.name for kind in LEVELS], default="Q4_0")
    add("--seed", type=int, default=0)
    sizes = {"layers": 28, "hidden": 1536, "inner": 8960, "heads": 12, "key-heads": 2}
    sizes |= {"head-width": 128, "vocabulary": 151936, "context": 32768}
    for name, size in sizes.items():
        add(f"--{name}", type=int, default=size, help="[default: %(default)s]")
    args = parser.parse_args()
    if min(getattr(args, name.replace("-", "_")) for name in sizes) < 1:
        parser.error("every size must be at least 1")
    if any(shape[-1] % 32 for _, shape in shapes(args)):
        parser.error("--hidden, --inner and heads times their width must be multiples of 32")

    partial = args.output.with_name(f"{args.output.name}.part")
    try:
        write(args, partial)
        partial.replace(args.output)
    finally:
        partial.unlink(missing_ok=True)
    weights = sum(math.prod(shape) for _, shape in shapes(args))
    print(f"{args.output}: {weights:,} weights in {args.output.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
