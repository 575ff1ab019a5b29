"""The operators that only onnxruntime has."""

from . import codes, fused, small, transformers

__all__ = ["codes", "fused", "small", "transformers"]
