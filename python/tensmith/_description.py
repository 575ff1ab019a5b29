"""What objects of transformers say of a model's text, as the extension reads it from files."""

from typing import Any

# A configuration answers to the first of these even if it spells that in another way.
_CONTEXTS = ("max_position_embeddings", "max_target_positions", "max_seq_len", "seq_length")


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
    context = next(filter(None, (getattr(config, name, None) for name in _CONTEXTS)), None)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this it would change its frequencies, which an export does not.
        context = rope["original_max_position_embeddings"]
    elif context and rope.get("rope_type") == "yarn":
        trained = rope.get("original_max_position_embeddings") or context
        context = max(context, int((rope.get("factor") or 1) * trained))
    return {
        "context": context if context and context > 0 else None,
        "stop_tokens": [ends] if isinstance(ends, int) else list(ends or ()),
    }
