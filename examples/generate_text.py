"""Continue a text with GPT-2, or any other causal model of transformers.

pip install torch transformers
python examples/generate_text.py "The best way to learn a language is"
"""

import sys

from transformers import AutoModelForCausalLM

import tensmith

NAME = "openai-community/gpt2"


def main(prompt: str) -> None:
    # A .gguf file or an ONNX export is given by its path instead, and needs no PyTorch.
    model = tensmith.LanguageModel(AutoModelForCausalLM.from_pretrained(NAME))
    generation = model.generate(prompt, max_tokens=30)
    print(prompt, end="")
    for text in generation:
        print(text, end="", flush=True)
    print()
    if generation.tokens_per_second:
        print(f"{generation.tokens_per_second:.0f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
