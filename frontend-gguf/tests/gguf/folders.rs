//! Folders as users have them.

use std::os::unix::fs::symlink;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::json;

use crate::support::{Folder, assert_refused, error_of, fixture, imported};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

type Named<'a> = Vec<(String, TensorView<'a>)>;

/// The tied Llama, with a change to its tensors.
fn llama_with(change: impl Fn(&mut Named<'_>)) -> Folder {
    let folder = Folder::copy_of("llama");
    let bytes = folder.read(WEIGHTS);
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.sort_by_key(|(name, _)| !name.contains("embed_tokens"));
    change(&mut tensors);
    folder.put(WEIGHTS, safetensors::serialize(tensors, None).unwrap());
    folder
}

fn small(dtype: Dtype) -> TensorView<'static> {
    TensorView::new(dtype, vec![1], &[0; 4]).unwrap()
}

#[test]
fn other_spellings_of_a_model_give_its_logits() {
    let marked = Folder::copy_of("llama");
    let config = String::from_utf8(marked.read("config.json")).unwrap().replace('\n', "\r\n");
    let odd = r#"{"limit": [-Infinity, NaN], "note": "\\\" NaN \\","#;
    marked.put("config.json", format!("\u{feff}{odd}{}", &config[1..]));
    for folder in [
        marked,
        llama_with(|tensors| tensors[0].0 = "lm_head.weight".to_owned()),
        llama_with(|tensors| tensors.push(("lm_head.weight".to_owned(), tensors[0].1.clone()))),
        llama_with(|tensors| tensors.iter_mut().for_each(|(name, _)| drop(name.drain(..6)))),
        llama_with(|tensors| {
            let name = "model.layers.0.self_attn.rotary_emb.inv_freq".to_owned();
            tensors.push((name, small(Dtype::F32)));
        }),
        Folder::copy_of("llama").with(json!({"rope_scaling": null, "sliding_window": 2})),
    ] {
        assert!(error_of(&folder, "llama") < 1e-5);
    }
}

#[test]
fn links_are_followed() {
    let folder = Folder::empty();
    for entry in fixture("mistral").read_dir().unwrap().map(Result::unwrap) {
        symlink(entry.path(), folder.as_ref().join(entry.file_name())).unwrap();
    }
    assert!(error_of(&folder, "mistral") < 1e-5);
    folder.remove(INDEX);
    symlink("../../blobs/gone", folder.path(INDEX)).unwrap();
    assert_refused(imported(&folder), "a link to nothing");
}

#[test]
fn settings_that_are_not_implemented_are_refused() {
    let rope = |parameters| json!({"rope_parameters": parameters});
    for (settings, cause) in [
        (json!({"model_type": "gemma3"}), "the architecture \"gemma3\""),
        (json!({"architectures": ["Qwen3ForSequenceClassification"]}), "the class \"Qwen3For"),
        (json!({"auto_map": {"AutoModelForCausalLM": "own.Model"}}), "code of its own"),
        (json!({"hidden_act": "gelu"}), "\"hidden_act\" = \"gelu\""),
        (json!({"num_experts": 8}), "\"num_experts\" = 8"),
        (json!({"is_causal": false}), "\"is_causal\" = false"),
        (json!({"partial_rotary_factor": 0.5}), "\"partial_rotary_factor\" = 0.5"),
        (rope(json!({"partial_rotary_factor": 0.5})), "\"partial_rotary_factor\" = 0.5"),
        (rope(json!({"rope_type": "dynamic", "factor": 2})), "scaling \"dynamic\""),
        (rope(json!({"full_attention": {"rope_theta": 5}})), "\"full_attention\" = {"),
        (json!({"layer_types": ["full_attention", "linear_attention"]}), "\"linear_attention\""),
        (json!({"layer_types": ["full_attention"]}), "1 \"layer_types\" for 2 layers"),
        (json!({"quantization_config": {"quant_method": "awq"}}), "by \"awq\", which is not"),
        (json!({"quantization_config": {"load_in_4bit": true}}), "--weights q4"),
        (json!({"hidden_size": "16"}), "\"hidden_size\" cannot be read"),
        (json!({"num_hidden_layers": null}), "\"num_hidden_layers\" is missing"),
        (json!({"attention_bias": true}), "no tensor \"layers.0.self_attn.q_proj.bias\""),
    ] {
        assert_refused(imported(Folder::copy_of("qwen3").with(settings)), cause);
    }
    let shorter = Folder::copy_of("llama").with(json!({"num_hidden_layers": 1}));
    assert_refused(imported(shorter), "\"layers.1.input_layernorm.weight\", and 8 more,");
    let untied = Folder::copy_of("llama").with(json!({"tie_word_embeddings": false}));
    assert_refused(imported(untied), "no tensor \"lm_head.weight\"");
    let packed = llama_with(|tensors| tensors.push(("qweight".to_owned(), small(Dtype::I32))));
    assert_refused(imported(packed), "\"qweight\" is I32");
}

#[test]
fn a_missing_or_broken_file_is_named() {
    let folder = Folder::copy_of("llama");
    let whole = folder.read(WEIGHTS);
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 4\n";
    for (contents, cause) in [
        (&whole[..whole.len() - 1], "model.safetensors is truncated or damaged"),
        (&[], "model.safetensors is truncated or damaged"),
        (pointer, "git lfs pull"),
    ] {
        folder.put(WEIGHTS, contents);
        assert_refused(imported(&folder), cause);
    }
    folder.remove(WEIGHTS);
    assert_refused(imported(&folder), "has no model.safetensors");
    folder.put("pytorch_model.bin", b"PK");
    assert_refused(imported(&folder), "pickled (pytorch_model.bin)");
    for (file, cause) in [
        ("gone.safetensors", "gone.safetensors"),
        ("../model.safetensors", "outside the folder"),
        ("/model.safetensors", "outside the folder"),
    ] {
        folder.put(INDEX, json!({"weight_map": {"lm_head.weight": file}}).to_string());
        assert_refused(imported(&folder), cause);
    }
    folder.put("config.json", "{\"model_type\": ");
    assert_refused(imported(&folder), "config.json is truncated or damaged");
    folder.remove("config.json");
    assert_refused(imported(&folder), "has no config.json");
    folder.put("adapter_config.json", "{}");
    assert_refused(imported(&folder), "merge_and_unload");
}
