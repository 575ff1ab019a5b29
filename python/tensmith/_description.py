"""What objects of transformers say of a model's text, as the extension reads it from files."""

from typing import Any


def of_tokenizer(tokenizer: Any) -> dict[str, Any]:
    """For a tokeniser of transformers, or one of tokenizers."""
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise TypeError(
            f"a {type(tokenizer).__name__} cannot be saved as a tokenizer.json; give a fast "
            "tokeniser of transformers, or a folder that has that file"
        )
    template = getattr(tokenizer, "chat_template", None)
    return {
        "tokenizer": backend.to_str(),
        "chat_template": template.get("default") if isinstance(template, dict) else template,
        "bos_token": getattr(tokenizer, "bos_token", None),
        "eos_token": getattr(tokenizer, "eos_token", None),
        "stop_tokens": [],
    }


def of_model(model: Any) -> dict[str, Any]:
    config = model.config.get_text_config(decoder=True)
    ends = getattr(getattr(model, "generation_config", config), "eos_token_id", None)
    context = getattr(config, "max_position_embeddings", None)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this it would change its frequencies, which an export does not.
        context = rope["original_max_position_embeddings"]
    return {
        "context": context if context and context > 0 else None,
        "stop_tokens": [ends] if isinstance(ends, int) else list(ends or ()),
    }
