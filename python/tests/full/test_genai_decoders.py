"""Small seeded decoders from onnxruntime-genai's builder, compared with onnxruntime."""

import numpy as np
import onnxruntime
import pytest
import tokenizers
import torch
import transformers
from onnxruntime_genai.models import builder

import tensmith

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
WINDOW = 6
LOCAL = {"head_dim": 16, "sliding_window": WINDOW, "attn_logit_softcapping": 2.0}
# The tables change once a sequence is longer than the model's first context.
LONG = {
    "original_max_position_embeddings": 8,
    "rope_parameters": {
        "type": "longrope",
        "rope_theta": 10000.0,
        "short_factor": [1.0] * 8,
        "long_factor": [2.0] * 8,
    },
}
MODELS = {
    "llama": ("llama", {}, "fp32", {}),
    "llama, tied": ("llama", {"tie_word_embeddings": True}, "int4", {"shared_embeddings": "true"}),
    "llama, f16": ("llama", {}, "fp16", {}),
    "phi3, long": ("phi3", LONG, "fp32", {}),
    "qwen3": ("qwen3", {"head_dim": 32}, "int4", {"is_symmetric": "false"}),
    "gemma2": ("gemma2", LOCAL, "fp32", {}),
}


def build(folder, kind, settings, precision, options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder / "source")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder / "source")
    paths = [str(folder / name) for name in ("source", "out", "cache")]
    pairs = [f"{name}={value}" for name, value in {**options, "hf_token": "false"}.items()]
    options = builder.parse_extra_options(None, *paths[:2], precision, "cpu", paths[2], pairs)
    builder.create_model(None, *paths[:2], precision, "cpu", paths[2], **options)
    return str(folder / "out" / "model.onnx"), getattr(config, "head_dim", 16)


def decode(session, width, dtype, steps):
    """The logits of each step. A layer whose cache slides has a buffer, and the others grow."""
    pasts = {x.name: x.shape[2] for x in session.get_inputs() if x.name.startswith("past")}
    rows = {name: WINDOW + 2 if "sliding" in dim else 0 for name, dim in pasts.items()}
    feed = {name: np.zeros((1, 2, count, width), dtype) for name, count in rows.items()}
    names, length = [name.replace("past_key_values", "present") for name in feed], 0
    for tokens in steps:
        length += tokens.shape[1]
        given = {"input_ids": tokens, "attention_mask": np.ones((1, length), np.int64)}
        given["position_ids"] = np.arange(length - tokens.shape[1], length)[None]
        given = {x.name: given[x.name] for x in session.get_inputs() if x.name in given}
        logits, *caches = session.run(["logits", *names], feed | given)
        feed = dict(zip(feed, caches, strict=True))
        yield logits


@pytest.mark.parametrize("name", MODELS)
def test_a_prompt_and_the_steps_after_it(name, tmp_path):
    path, width = build(tmp_path, *MODELS[name])
    precision = MODELS[name][2]
    dtype = np.float16 if precision == "fp16" else np.float32
    tokens = np.random.default_rng(0).integers(96, size=(1, 14))
    # In f16 the builder computes a mask, which allows only one token after a past.
    steps = np.split(tokens, range(5, 14) if precision == "fp16" else [5, 6, 7, 11, 12, 13], axis=1)
    # onnxruntime would reuse buffers by dims that the file declares falsely.
    options = onnxruntime.SessionOptions()
    options.enable_mem_reuse = False
    sessions = tensmith.InferenceSession(path), onnxruntime.InferenceSession(path, options)
    ours, theirs = (decode(session, width, dtype, steps) for session in sessions)
    sequence = tensmith.LanguageModel(path, cache=False).start()
    # Rounded activations can fall on either side of a tie.
    tolerance = 1e-4 if precision == "fp32" else 3e-2
    for step, got, want in zip(steps, ours, theirs, strict=True):
        margin = tolerance * np.abs(want).max()
        np.testing.assert_allclose(got, want, atol=margin)
        np.testing.assert_allclose(sequence.feed(step[0]), want[0, -1], atol=margin)
    # Even a cache that slides keeps every token here.
    sequence.truncate(5)
    again = sequence.feed(steps[1][0])
    want = list(decode(sessions[1], width, dtype, steps[:2]))[1]
    np.testing.assert_allclose(again, want[0, -1], atol=margin)
