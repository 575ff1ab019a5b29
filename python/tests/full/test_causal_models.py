"""Causal models of transformers, as language models, give the logits that they give in PyTorch."""

import copy
import itertools

import pytest
import torch
import transformers
from numpy.testing import assert_allclose

import tensmith

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
WINDOWED = GROUPED | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES = {
    "gemma": GROUPED,
    "gemma2": WINDOWED | {"attn_logit_softcapping": 2.0, "attn_implementation": "eager"},
    "gemma3_text": WINDOWED,
    "gpt2": {},
    "mixtral": GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "phi": {"partial_rotary_factor": 0.5},
    "phi3": {"num_key_value_heads": 2, "sliding_window": 5},
}
TOKENS = torch.randint(3, 50, (21,), generator=torch.Generator().manual_seed(0))


def seeded(family, settings=None, **options):
    torch.manual_seed(0)
    settings = FAMILIES[family] if settings is None else settings
    config = transformers.AutoConfig.for_model(family, **SIZES, **settings)
    return transformers.AutoModelForCausalLM.from_config(config, **options)


def assert_agrees(model, module):
    with torch.no_grad():
        expected = module.eval()(TOKENS[None]).logits[0].numpy()
    sequence = model.start()
    for pieces in ([1] * 21, [7, 1, 2, 11], [21]):
        sequence.truncate(0)
        for end in itertools.accumulate(pieces):
            logits = sequence.feed(TOKENS[len(sequence) : end])
            assert_allclose(logits, expected[end - 1], atol=2e-4, err_msg=f"{end} of {pieces}")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_agrees_token_by_token_and_in_pieces(family):
    module = seeded(family)
    model = tensmith.LanguageModel(module)
    assert (model.context, model.vocabulary_size) == (64, 50)
    assert module.training, "the module is left as it was"
    assert_agrees(model, module)


def test_a_narrow_model_is_computed_in_f32_and_stays_narrow():
    module = seeded("gemma", dtype=torch.bfloat16)
    model = tensmith.LanguageModel(module)
    assert {parameter.dtype for parameter in module.parameters()} == {torch.bfloat16}
    assert_agrees(model, copy.deepcopy(module).float())


def test_the_context_ends_where_rotary_frequencies_would_change():
    factors = {"short_factor": [1.0, 1.5, 2.0, 2.5], "long_factor": [9.0] * 4}
    rope = {"rope_type": "longrope", "rope_theta": 100.0} | factors
    module = seeded("phi3", {"rope_parameters": rope, "original_max_position_embeddings": 32})
    # This leaves the module with the frequencies for long texts.
    module(torch.ones(1, 40, dtype=torch.long))
    model = tensmith.LanguageModel(module)
    assert model.context == 32
    assert_agrees(model, module)


def test_what_has_no_cache_of_keys_and_values_is_refused():
    with pytest.raises(tensmith.UnsupportedError, match="recurrent state"):
        tensmith.LanguageModel(seeded("mamba", {}))
    with pytest.raises(tensmith.UnsupportedError, match="AutoModelForCausalLM"):
        tensmith.LanguageModel(seeded("gpt2").transformer)


@pytest.fixture(scope="module")
def chatting(tmp_path_factory):
    """A seeded model that was loaded from a folder with a real tokeniser, and that tokeniser."""
    folder = tmp_path_factory.mktemp("model")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SIZES | {"vocab_size": len(tokenizer)})
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    module = transformers.AutoModelForCausalLM.from_pretrained(folder)
    return tensmith.LanguageModel(module), module, tokenizer


def test_a_reply_is_that_of_transformers(chatting):
    model, module, tokenizer = chatting
    chat = [{"role": "user", "content": " Grüße, 世界 🙂\n"}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    assert model.encode(chat) == inputs["input_ids"][0].tolist()
    tokens = module.generate(**inputs, max_new_tokens=16, repetition_penalty=1.3)[0, -16:]
    generation = model.generate(chat, max_tokens=16, repetition_penalty=1.3)
    assert "".join(generation) == tokenizer.decode(tokens, skip_special_tokens=True)


def test_a_template_with_tools_is_spelt_as_transformers_spells_it(chatting, tmp_path):
    model, _, tokenizer = chatting
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = """{{- bos_token }}
{% set seen = namespace(turns=0) %}
{% if tools %}
    {% for tool in tools %}
{{ tool | tojson(indent=2) }}{{ tool | tojson }}
    {% endfor %}
{% endif %}
{% for turn in messages[::-1] if turn.role != 'tool' %}
    {% if turn.content.startswith('#') %}{% continue %}{% endif %}
    {% set seen.turns = seen.turns + 1 %}
    {%- generation %}{{ turn['role'] | title }}: {{ turn.content.split('|')[-1].lstrip('\\n') }}
    {% endgeneration %}
{% endfor %}
{{ seen.turns ~ strftime_now(' %Y') }} {{ thinks is defined and thinks }} {{ documents }}
"""
    chat = [{"role": "user", "content": text} for text in ("a|\n <b> & 'é'", "# skipped", "c")]
    variables = {"tools": [{"name": "f<é>", "limits": [0.5, None, True, {}]}], "thinks": False}
    model.save(tmp_path / "model.tsm")
    model = tensmith.LanguageModel(tmp_path / "model.tsm", tokenizer=tokenizer)
    expected = tokenizer.apply_chat_template(chat, tokenize=False, **variables)
    assert model.apply_chat_template(chat, **variables) == expected
