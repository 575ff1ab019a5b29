"""The decoders of Whisper and T5 keep their caches in place, as `examples/transcribe.py` builds them."""

import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "examples/transcribe.py"))
TOKENS = {"vocab_size": 50, "pad_token_id": 0, "eos_token_id": 2, "decoder_start_token_id": 1}


def whisper():
    sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    config = transformers.WhisperConfig(
        **TOKENS,
        **{f"{side}_{name}": sizes[name] for side in ("encoder", "decoder") for name in sizes},
        bos_token_id=1,
        d_model=32,
        num_mel_bins=8,
        max_source_positions=10,
        max_target_positions=80,
        init_std=0.2,
    )
    return transformers.WhisperForConditionalGeneration(config), torch.randn(1, 8, 20)


def t5():
    config = transformers.T5Config(**TOKENS, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4)
    return transformers.T5ForConditionalGeneration(config), torch.randint(3, 50, (1, 9))


@pytest.mark.parametrize("make", [whisper, t5])
def test_the_caches_grow_in_place_and_agree(make, tmp_path):
    torch.manual_seed(0)
    module, source = make()
    tokens = torch.randint(3, 50, (1, 70))
    with torch.no_grad():
        expected = module.eval()(source, decoder_input_ids=tokens).logits[0]

    encoder, decoder = EXAMPLE["compile_both"](module, source)
    encoded, cross = encoder(source)
    session = decoder.session()
    # The second round goes back into the first one's cache.
    for ends in ([0, 4, 5, 6, 63, 64, 65, 70], [5, 6, 20]):
        session.truncate(ends[0])
        for start, end in itertools.pairwise(ends):
            logits = session(tokens[:, start:end], encoded, *itertools.chain(*cross))
            torch.testing.assert_close(logits, expected[end - 1], atol=2e-4, rtol=1e-4)

    decoder.save(tmp_path / "decoder.tsm")
    command = [sys.executable, "-m", "tensmith", "inspect", "--bytecode", tmp_path / "decoder.tsm"]
    bytecode = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert bytecode.count("cache.append") == len(decoder.states) == 4
