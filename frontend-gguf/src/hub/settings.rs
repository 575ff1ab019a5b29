//! A decoder's configuration, from `config.json`. Defaults are those of transformers.

use serde_json::{Value, json};
use tensmith_ir::{Error, Result};

use super::json::Object;
use super::shards::UNQUANTISED;
use crate::config::{Config, layer_count};
use crate::refusals::{EXPORT, not_implemented, quoted, shortened};
use crate::rotary::{DEFAULT_BASE, Rotation, Scaling, YARN_FAST, YARN_SLOW, yarn_gain};
use crate::tensors::Role;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
}

/// By `model_type`. Ministral is Mistral with a window in only some layers.
const FAMILIES: [(&str, Family); 5] = [
    ("llama", Family::Llama),
    ("mistral", Family::Mistral),
    ("ministral", Family::Mistral),
    ("qwen2", Family::Qwen2),
    ("qwen3", Family::Qwen3),
];

const DEFAULT_WINDOW: usize = 4096;
const DEFAULT_FULL_LAYERS: usize = 28;

pub(super) fn config(settings: &Object) -> Result<Config> {
    let family = family(settings)?;
    check_implemented(settings)?;
    let layers = layer_count(settings.require("num_hidden_layers")?)?;
    let hidden: usize = settings.require("hidden_size")?;
    let heads: usize = settings.require("num_attention_heads")?;
    let (key_heads, head_width) = match family {
        Family::Llama => (None, None),
        Family::Mistral => (Some(8), None),
        Family::Qwen2 => (Some(32), None),
        Family::Qwen3 => (Some(32), Some(128)),
    };
    let config = Config {
        vocabulary: settings.require("vocab_size")?,
        hidden,
        inner: settings.require("intermediate_size")?,
        heads,
        key_heads: settings.get_or("num_key_value_heads", key_heads)?.unwrap_or(heads),
        head_width: settings.get_or("head_dim", head_width)?.unwrap_or(hidden / heads.max(1)),
        epsilon: settings.get("rms_norm_eps")?.unwrap_or(1e-6),
        rotation: rotation(settings)?,
        windows: windows(settings, family, layers)?,
        biased: biased(settings, family)?,
        has_head_norms: family == Family::Qwen3,
        is_tied: settings.get("tie_word_embeddings")?.unwrap_or(false),
        is_interleaved: false,
    };
    config.check()?;
    Ok(config)
}

fn family(settings: &Object) -> Result<Family> {
    let name: &str = settings.require("model_type")?;
    let Some(&(_, family)) = FAMILIES.iter().find(|(known, _)| *known == name) else {
        let (name, known) = (quoted(name), FAMILIES.map(|(known, _)| known).join(", "));
        let cause = format!("the architecture {name} is not supported, only {known}");
        return Err(Error::unsupported(cause).with_remedy(EXPORT));
    };
    let is_decoder = |class: &&str| {
        let class = class.to_ascii_lowercase();
        FAMILIES.iter().any(|(known, _)| class.strip_prefix(known) == Some("forcausallm"))
    };
    let classes: Vec<&str> = settings.get("architectures")?.unwrap_or_default();
    match classes.first() {
        Some(class) if !classes.iter().any(is_decoder) => {
            Err(not_implemented(format!("the class {}", quoted(class))))
        }
        _ => Ok(family),
    }
}

/// Refuses the settings with which relatives of these families compute something else.
fn check_implemented(settings: &Object) -> Result<()> {
    let quantization = settings.value("quantization_config").or(settings.value("quantization"));
    if let Some(quantization) = quantization {
        let method = quantization["quant_method"].as_str().map(quoted);
        let method = method.unwrap_or_else(|| "another tool".to_owned());
        let cause = format!("the weights are quantised by {method}, which is not supported");
        return Err(Error::unsupported(cause).with_remedy(UNQUANTISED));
    }
    if settings.value("auto_map").is_some_and(|code| code["AutoModelForCausalLM"].is_string()) {
        return Err(not_implemented("a model with code of its own (\"auto_map\")"));
    }
    let neutral = [
        (&["hidden_act"][..], json!(["silu", "swish"])),
        (&["is_causal"], json!([true])),
        (&["rope_interleaved", "use_bidirectional_attention"], json!([false])),
        (&["num_experts", "num_local_experts", "n_routed_experts"], json!([0])),
        (&["attn_logit_softcapping", "final_logit_softcapping", "clip_qkv"], json!([0, 0.0])),
        (&["partial_rotary_factor", "logit_scale", "logits_scaling"], json!([1, 1.0])),
        (&["embedding_multiplier", "residual_multiplier"], json!([1, 1.0])),
        (&["attention_multiplier", "attention_chunk_size", "no_rope_layers"], json!([])),
        (&["per_layer_config"], json!([{}])),
    ];
    for (keys, allowed) in &neutral {
        let is_allowed = |value| allowed.as_array().is_some_and(|list| list.contains(value));
        for key in *keys {
            if let Some(value) = settings.value(key).filter(|value| !is_allowed(value)) {
                return Err(refusal(key, value));
            }
        }
    }
    Ok(())
}

fn refusal(key: &str, value: &Value) -> Error {
    not_implemented(format!("the setting {} = {}", quoted(key), shortened(&value.to_string())))
}

fn biased(settings: &Object, family: Family) -> Result<Vec<Role>> {
    let is_set = |key| settings.get(key).map(|flag| flag == Some(true));
    let mut roles = Vec::new();
    if family == Family::Qwen2 {
        roles.extend([Role::Query, Role::Key, Role::Value]);
    }
    if matches!(family, Family::Llama | Family::Qwen3) && is_set("attention_bias")? {
        roles.extend([Role::Query, Role::Key, Role::Value, Role::AttentionOutput]);
    }
    if family == Family::Llama && is_set("mlp_bias")? {
        roles.extend([Role::Gate, Role::Up, Role::Down]);
    }
    Ok(roles)
}

fn windows(settings: &Object, family: Family, layers: usize) -> Result<Vec<Option<usize>>> {
    let (has_window, full_layers) = match family {
        Family::Llama => (false, 0),
        Family::Mistral => (true, 0),
        Family::Qwen2 | Family::Qwen3 => (
            settings.get("use_sliding_window")? == Some(true),
            settings.get("max_window_layers")?.unwrap_or(DEFAULT_FULL_LAYERS),
        ),
    };
    let window =
        if has_window { settings.get_or("sliding_window", Some(DEFAULT_WINDOW))? } else { None };
    let Some(kinds) = settings.get::<Vec<&str>>("layer_types")? else {
        return Ok((0..layers).map(|layer| window.filter(|_| layer >= full_layers)).collect());
    };
    if kinds.len() != layers {
        let count = kinds.len();
        return Err(Error::invalid(format!(
            "there are {count} \"layer_types\" for {layers} layers"
        )));
    }
    let of_kind = |kind| match (kind, window) {
        ("full_attention", _) => Ok(None),
        ("sliding_attention", Some(_)) => Ok(window),
        ("sliding_attention", None) => {
            Err(Error::invalid("a layer has \"sliding_attention\", but the model has no window"))
        }
        _ => Err(not_implemented(format!("the layer type {}", quoted(kind)))),
    };
    kinds.into_iter().map(of_kind).collect()
}

/// transformers 4 has `rope_theta` and `rope_scaling`, and 5 has both in `rope_parameters`.
fn rotation(settings: &Object) -> Result<Rotation> {
    let older = settings.get::<Object>("rope_scaling")?.filter(|older| !older.0.is_empty());
    let rope = older.or(settings.get("rope_parameters")?).unwrap_or_default();
    let base = rope.get("rope_theta")?.or(settings.get("rope_theta")?).unwrap_or(DEFAULT_BASE);
    let trained = || match settings.get(TRAINED)?.or(rope.get(TRAINED)?) {
        Some(trained) => Ok(trained),
        None => settings.require::<f64>("max_position_embeddings"),
    };
    let scaling = match rope.get("rope_type")?.or(rope.get("type")?).unwrap_or("default") {
        "default" => Scaling::None,
        "linear" => Scaling::Linear { factor: rope.require("factor")? },
        "llama3" => Scaling::Llama3 {
            factor: rope.require("factor")?,
            trained: trained()?,
            slow: rope.require("low_freq_factor")?,
            fast: rope.require("high_freq_factor")?,
        },
        "yarn" => yarn(&rope, rope.require("factor")?, trained()?)?,
        other => return Err(not_implemented(format!("the rotary scaling {}", quoted(other)))),
    };
    let is_known = |key: &str, value: &Value| match key {
        "partial_rotary_factor" => value.as_f64() == Some(1.0),
        _ => ROTARY_SETTINGS.contains(&key),
    };
    match rope.0.iter().find(|(key, value)| !value.is_null() && !is_known(key, value)) {
        Some((key, value)) => Err(refusal(key, value)),
        None => Ok(Rotation { base, scaling, divisors: None }),
    }
}

pub(super) const TRAINED: &str = "original_max_position_embeddings";

#[rustfmt::skip]
const ROTARY_SETTINGS: &[&str] = &[
    "rope_type", "type", "rope_theta", "factor", TRAINED, "low_freq_factor", "high_freq_factor",
    "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate", "finetuned",
];

fn yarn(rope: &Object, factor: f64, trained: f64) -> Result<Scaling> {
    let unless_zero = |key| rope.get::<f64>(key).map(|number| number.filter(|&x| x != 0.0));
    let usual_gain = match unless_zero("mscale")?.zip(unless_zero("mscale_all_dim")?) {
        Some((over, under)) => yarn_gain(factor, over) / yarn_gain(factor, under),
        None => yarn_gain(factor, 1.0),
    };
    Ok(Scaling::Yarn {
        factor,
        trained,
        slow: unless_zero("beta_slow")?.unwrap_or(YARN_SLOW),
        fast: unless_zero("beta_fast")?.unwrap_or(YARN_FAST),
        rounds: rope.get("truncate")?.unwrap_or(true),
        gain: rope.get("attention_factor")?.unwrap_or(usual_gain),
    })
}
