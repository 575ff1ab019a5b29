"""Rank sentences by their likeness to the first, with MiniLM from ONNX. It needs no PyTorch.

pip install huggingface_hub tokenizers
python examples/embed_sentences.py "A cat sleeps." "Stocks fell." "The kitten naps."
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tensmith


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(256)
        # One compilation serves any number of sentences, of any length.
        self.model = tensmith.compile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def __call__(self, sentences: list[str]) -> np.ndarray:
        """A vector of length 1 for each sentence."""
        encoded = self.tokenizer.encode_batch(sentences)
        ids = np.array([sentence.ids for sentence in encoded])
        mask = np.array([sentence.attention_mask for sentence in encoded])
        tokens = self.model(input_ids=ids, attention_mask=mask, token_type_ids=np.zeros_like(ids))
        sums = tokens.sum(axis=1, where=mask[..., None] == 1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


if __name__ == "__main__":
    if len(sentences := sys.argv[1:]) < 2:
        sys.exit(__doc__)
    query, *others = Embedder()(sentences)
    for likeness, sentence in sorted(zip(others @ query, sentences[1:], strict=True), reverse=True):
        print(f"{likeness:.4f}  {sentence}")
