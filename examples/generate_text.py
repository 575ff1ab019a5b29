"""Continue a text with GPT-2. One compiled step reads the prompt, and then each new token.

pip install torch transformers
python examples/generate_text.py "The best way to learn a language is"
"""

import sys

import torch
from torch.export import Dim
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import tensmith

NAME = "openai-community/gpt2"
# Each layer's keys and values, as [batch, heads, tokens so far, width].
Cache = list[tuple[torch.Tensor, torch.Tensor]]


class Step(torch.nn.Module):
    """Takes new tokens and the cache, and gives the next token's logits and the longer cache."""

    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(NAME)
        self.config = self.model.config

    def forward(self, tokens: torch.Tensor, past: Cache) -> tuple[torch.Tensor, Cache]:
        cache = DynamicCache(past)
        logits = self.model(tokens, past_key_values=cache, logits_to_keep=1).logits
        return logits[0, -1], [(layer.keys, layer.values) for layer in cache.layers]

    def blank_cache(self, length: int) -> Cache:
        shape = (1, self.config.n_head, length, self.config.n_embd // self.config.n_head)
        return [(torch.zeros(shape), torch.zeros(shape)) for _ in range(self.config.n_layer)]


def generate(prompt: str, count: int = 30) -> str:
    """The prompt and up to `count` more tokens, each the likeliest."""
    tokenizer, step = AutoTokenizer.from_pretrained(NAME), Step().eval()
    # The exporter takes a size of 0 or 1 for a constant, so the examples are longer.
    example = (torch.zeros(1, 2, dtype=torch.long), step.blank_cache(3))
    shapes = ({1: Dim.DYNAMIC}, [({2: Dim.DYNAMIC},) * 2] * step.config.n_layer)
    model = tensmith.compile(step, example, dynamic_shapes=shapes)

    text = tokenizer.encode(prompt)
    new, cache = list(text), step.blank_cache(0)
    for _ in range(min(count, step.config.n_positions - len(text))):
        logits, cache = model(torch.tensor([new]), cache)
        new = [int(logits.argmax())]
        if new == [tokenizer.eos_token_id]:
            break
        text += new
    return tokenizer.decode(text)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1]:
        sys.exit(__doc__)
    print(generate(sys.argv[1]))
