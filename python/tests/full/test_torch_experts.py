"""Mixtures of experts from transformers, as `torch.export` gives them."""

import pytest
import torch
import transformers

import tensmith

HIDDEN, INNER, CHOSEN = 64, 256, 2
SIZES = {
    "vocab_size": 32,
    "hidden_size": HIDDEN,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_experts_per_tok": CHOSEN,
    "initializer_range": 0.1,
    "use_cache": False,
}
KINDS = {
    "mixtral": {"intermediate_size": INNER},
    "qwen3_moe": {"moe_intermediate_size": INNER, "num_experts": 12},
}


def exported(kind, dtype=torch.float32, **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **KINDS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, **options).eval()
    lengths = ({1: torch.export.Dim.DYNAMIC},)
    with torch.no_grad():
        return model, torch.export.export(model, (tokens(5),), dynamic_shapes=lengths)


def tokens(count):
    return torch.randint(32, (1, count), generator=torch.Generator().manual_seed(count))


@pytest.mark.parametrize(
    ("kind", "options"),
    [("mixtral", {}), ("mixtral", {"experts_implementation": "batched_mm"}), ("qwen3_moe", {})],
)
def test_a_step_matches_eager_and_reads_only_the_chosen_experts(kind, options):
    model, program = exported(kind, **options)
    compiled = tensmith.compile(program)
    for count in (1, 2, 37):
        with torch.no_grad():
            want = model(tokens(count)).logits
        torch.testing.assert_close(compiled(tokens(count)).logits, want, atol=1e-4, rtol=1e-4)
    read = sum(row["bytes"] for row in compiled.profile(tokens(1), runs=1)["kernels"])
    # All the other weights are smaller than one expert's.
    assert read // (3 * HIDDEN * INNER * 4) == CHOSEN


def test_bfloat16_uses_the_operator_of_pytorch_itself():
    model, program = exported("mixtral", torch.bfloat16)
    assert "aten._grouped_mm" in str(program.graph)
    with torch.no_grad():
        want = model(tokens(3)).logits
    torch.testing.assert_close(tensmith.compile(program)(tokens(3)).logits, want, atol=0.1, rtol=0)
