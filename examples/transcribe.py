"""Write down English speech with Whisper. The decoder's cache grows in place, in a session.

pip install torch transformers
python examples/transcribe.py speech.wav

The file has one channel of 16-bit samples at 16 kHz, as this makes it:
ffmpeg -i speech.mp3 -ac 1 -ar 16000 speech.wav
"""

import sys
import wave

import numpy as np
import torch
from torch.export import Dim
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor, DynamicCache, EncoderDecoderCache

import tensmith

NAME = "openai/whisper-tiny"
RATE, SECONDS = 16000, 30
START = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
# Each layer's keys and values, as [batch, heads, positions, width].
Layers = list[tuple[torch.Tensor, torch.Tensor]]


def layers_of(cache: DynamicCache) -> Layers:
    return [(layer.keys, layer.values) for layer in cache.layers]


class Encoder(torch.nn.Module):
    """Gives the encoded input, and the keys and values that the decoder's layers make of it."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, source: torch.Tensor) -> tuple[torch.Tensor, Layers]:
        encoded = self.model.get_encoder()(source).last_hidden_state
        # One token makes the decoder fill that cache. The compiler drops the rest of its work.
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        token = torch.zeros(1, 1, dtype=torch.long)
        self.model(decoder_input_ids=token, encoder_outputs=(encoded,), cache=cache)
        return encoded, layers_of(cache.cross_attention_cache)


class Decoder(torch.nn.Module):
    """Takes new tokens and the cache, and gives the next token's logits and the longer cache."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, tokens: torch.Tensor, encoded: torch.Tensor, cross: Layers, past: Layers
    ) -> tuple[torch.Tensor, Layers]:
        cache = EncoderDecoderCache(DynamicCache(past), DynamicCache(cross))
        result = self.model(decoder_input_ids=tokens, encoder_outputs=(encoded,), cache=cache)
        return result.logits[0, -1], layers_of(cache.self_attention_cache)


def compile_both(
    model: torch.nn.Module, source: torch.Tensor
) -> tuple[tensmith.Model, tensmith.Model]:
    """The encoder for inputs like `source`, and the decoder with its cache as state."""
    encoder = tensmith.compile(Encoder(model).eval(), (source,))
    encoded, cross = encoder(source)
    # The exporter takes a size of 0 or 1 for a constant, so the examples are longer.
    past = [(keys[:, :, :3].clone(), values[:, :, :3].clone()) for keys, values in cross]
    example = (torch.zeros(1, 2, dtype=torch.long), encoded, cross, past)
    layers = len(past)
    shapes = ({1: Dim.DYNAMIC}, None, [(None, None)] * layers, [({2: Dim.DYNAMIC},) * 2] * layers)
    # The logits are output 0, and each layer's keys and values follow.
    state = {f"past_{n // 2}_{n % 2}": f"output_{n + 1}" for n in range(2 * layers)}
    decoder = tensmith.compile(Decoder(model).eval(), example, dynamic_shapes=shapes, state=state)
    return encoder, decoder


def read_sound(path: str) -> np.ndarray:
    try:
        with wave.open(path) as file:
            if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, RATE):
                raise wave.Error("it is not one channel of 16 bits at 16 kHz")
            samples = file.readframes(file.getnframes())
    except (OSError, EOFError, wave.Error) as cause:
        sys.exit(f"cannot read {path}: {str(cause) or 'it is cut short'}\n\n{__doc__}")
    return np.frombuffer(samples, "<i2", len(samples) // 2) / np.float32(32768)


def main(path: str) -> None:
    sound = read_sound(path)
    processor = AutoProcessor.from_pretrained(NAME)
    model = AutoModelForSpeechSeq2Seq.from_pretrained(NAME)
    config, tokenizer = model.generation_config, processor.tokenizer
    frames = 2 * model.config.max_source_positions
    encoder, decoder = compile_both(model, torch.zeros(1, model.config.num_mel_bins, frames))

    for start in range(0, len(sound), RATE * SECONDS):
        piece = sound[start : start + RATE * SECONDS]
        features = processor(piece, sampling_rate=RATE, return_tensors="pt").input_features
        encoded, cross = encoder(features)
        session, new = decoder.session(), tokenizer.convert_tokens_to_ids(START)
        text: list[int] = []
        while len(START) + len(text) < model.config.max_target_positions:
            logits = session(torch.tensor([new]), encoded, *(x for pair in cross for x in pair))
            # Whisper never writes some tokens, such as brackets, and never starts with others.
            logits[
                config.suppress_tokens + ([] if text else config.begin_suppress_tokens)
            ] = -np.inf
            new = [int(logits.argmax())]
            if new == [tokenizer.eos_token_id]:
                break
            text += new
        print(tokenizer.decode(text, skip_special_tokens=True).strip())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
