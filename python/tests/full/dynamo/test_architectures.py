"""Whole architectures go through `torch.compile` with no fallback."""

import pytest
import timm
import torch
import transformers
from dynamo_support import assert_close, compiled

SMALL = {
    "vocab_size": 99,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}


def small(kind, head=transformers.AutoModel, **options):
    return head.from_config(transformers.AutoConfig.for_model(kind, **SMALL, **options)).eval()


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[-1, length // 2 :] = 0
    return {"input_ids": torch.randint(3, 99, (batch, length)), "attention_mask": mask}


def test_resnet18(compilations):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    fast = compiled(model, fullgraph=True)
    for batch in (1, 2, 3):
        x = torch.randn(batch, 3, 224, 224)
        assert_close(fast(x), model(x), 1e-3)
    assert [len(model.inputs) for model in compilations] == [1, 1]


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_encoders(kind, compilations):
    model = small(kind)
    fast = compiled(model, fullgraph=True, dynamic=True)
    for batch, length in ((2, 7), (3, 12), (5, 33)):
        inputs = text(batch, length)
        assert_close(dict(fast(**inputs)), dict(model(**inputs)))
    assert len(compilations) == 1


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_pytorchs_own_encoder_layer(activation, norm_first):
    layer = torch.nn.TransformerEncoderLayer(
        16, 2, 32, activation=activation, batch_first=True, norm_first=norm_first
    ).eval()
    fast = compiled(layer, fullgraph=True)
    for length, masks in (
        (5, {}),
        (6, {"src_key_padding_mask": torch.arange(6) > torch.tensor([[2], [9]])}),
        (7, {"src_mask": torch.nn.Transformer.generate_square_subsequent_mask(7)}),
    ):
        x = torch.randn(2, length, 16)
        assert_close(fast(x, **masks), layer(x, **masks))


def test_vit(compilations):
    model, x = small("vit", image_size=32, patch_size=8), torch.randn(2, 3, 32, 32)
    assert_close(dict(compiled(model, fullgraph=True)(x)), dict(model(x)))
    assert len(compilations) == 1


def test_wav2vec2_with_any_length(compilations):
    convolutions = {"conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    model = small("wav2vec2", num_conv_pos_embeddings=16, **convolutions)
    fast = compiled(model)
    for length in (400, 777, 900):
        x = torch.randn(2, length)
        assert_close(dict(fast(x)), dict(model(x)))
    assert len(compilations) == 2


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_generate(kind, compilations):
    tokens = {"bos_token_id": 1, "eos_token_id": None, "pad_token_id": 0}
    model = small(kind, transformers.AutoModelForCausalLM, **tokens)
    options = {"max_new_tokens": 10, "output_logits": True, "return_dict_in_generate": True}
    prompt = torch.randint(3, 99, (1, 5))
    want = model.generate(prompt, **options)
    model.forward = compiled(model.forward)
    got = model.generate(prompt, **options)
    assert_close((got.sequences, got.logits), (want.sequences, want.logits))
    assert 1 <= len(compilations) <= 3
