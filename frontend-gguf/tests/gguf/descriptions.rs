//! Tokenisers, templates and stop tokens.

use serde_json::{Map, Value, json};
use tensmith_frontend_gguf::{Description, Files, describe, describe_bytes};
use tokenizers::Tokenizer;

use crate::support::{Folder, assert_refused, fixture};
use crate::writer::Gguf;

pub fn recorded() -> Value {
    serde_json::from_slice(&std::fs::read(fixture("tokenizers.json")).unwrap()).unwrap()
}

/// A file with all these settings of a tokeniser.
pub fn file_with(parts: &[&Value]) -> Gguf {
    let ends = json!({"bos_token_id": 1, "eos_token_id": 2});
    let all = [&ends].into_iter().chain(parts.iter().copied());
    let settings = all.flat_map(|part| part.as_object().unwrap().clone());
    let settings: Map<_, _> = settings.map(|(k, v)| (format!("tokenizer.ggml.{k}"), v)).collect();
    Gguf::default().with(settings.into())
}

fn tokenizer(file: &Gguf) -> Tokenizer {
    describe_bytes(&file.bytes()).unwrap().tokenizer.unwrap().parse().unwrap()
}

#[test]
fn texts_are_cut_as_llama_cpp_cuts_them() {
    let recorded = recorded();
    let texts: Vec<String> = serde_json::from_value(recorded["texts"].clone()).unwrap();
    for kind in recorded["kinds"].as_array().unwrap() {
        for case in kind["cases"].as_array().unwrap() {
            let settings = &case["settings"];
            let tokenizer = tokenizer(&file_with(&[&kind["vocabulary"], settings]));
            for (text, expected) in texts.iter().zip(case["ids"].as_array().unwrap()) {
                let encoding = tokenizer.encode(&**text, true).unwrap();
                assert_eq!(&json!(encoding.get_ids()), expected, "{settings} {text:?}");
                let decoded = tokenizer.decode(encoding.get_ids(), true).unwrap();
                match text.contains("<|") {
                    true => assert!(decoded.contains("<tool>") && !decoded.contains("<|")),
                    false => assert_eq!(&decoded, text, "{settings}"),
                }
            }
        }
    }
}

#[test]
fn a_vocabulary_with_faults_still_loads() {
    let pairs = json!({
        "model": "gpt2",
        "tokens": ["a", "", "b", "ab", "b"],
        "token_type": [1, 3, 1, 1, 1],
        "merges": ["a c", "b a", "ab", " a", "a b"],
        "add_bos_token": true,
        "bos_token_id": u32::MAX,
    });
    let encoding = tokenizer(&file_with(&[&pairs])).encode("abb", true).unwrap();
    assert_eq!(encoding.get_ids(), [3, 4]);
    // Without scores that differ, the earlier token is made first.
    let pieces = json!({
        "model": "llama",
        "tokens": ["<unk>", "<s>", "</s>", "bc", "ab", "a", "b", "c"],
        "scores": ([-1000.0; 8]),
        "add_space_prefix": false,
    });
    let encoding = tokenizer(&file_with(&[&pieces])).encode("abc", true).unwrap();
    assert_eq!(encoding.get_ids(), [1, 5, 3]);
}

#[test]
fn a_file_of_any_architecture_and_tokeniser_is_described() {
    let recorded = recorded();
    let described = |settings: Value| {
        let file = file_with(&[&recorded["kinds"][0]["vocabulary"], &settings]).with(json!({
            "general.architecture": "other",
            "other.context_length": 512,
            "tokenizer.chat_template": "{{ bos_token }}",
            "tokenizer.ggml.eom_token_id": 9,
        }));
        describe_bytes(&file.with_tensor("x", &[0], 99, &[]).bytes()).unwrap()
    };
    for (settings, problem) in [
        (json!({"model": "rwkv"}), "the tokeniser \"rwkv\" is not supported"),
        (json!({"model": "gpt2", "pre": "new"}), "the pre-tokeniser \"new\" is not supported"),
        (json!({"model": "llama", "scores": [0.5]}), "but 1 entries of \"scores\""),
    ] {
        let mut found = described(settings);
        assert!(found.tokenizer_problem.take().unwrap().contains(problem), "{problem}");
        let expected = Description {
            context: Some(512),
            chat_template: Some("{{ bos_token }}".to_owned()),
            bos_token: Some("<|start|>".to_owned()),
            eos_token: Some("<|end_of_turn|>".to_owned()),
            stop_tokens: vec![2, 3, 9],
            ..Description::default()
        };
        assert_eq!(found, expected);
    }
    let bare = describe(&fixture("llama.gguf"), &Files::default()).unwrap();
    assert_eq!((bare.context, bare.tokenizer), (Some(64), None));
}

#[test]
fn a_folder_is_described_from_the_files_that_it_has() {
    let folder = Folder::empty();
    let described = || describe(folder.as_ref(), &Files::default());
    let after = |name, contents: Value| {
        folder.put(name, format!("\u{feff}{contents}"));
        described().unwrap()
    };
    assert!(described().unwrap().tokenizer_problem.unwrap().contains("has no tokenizer.json"));

    let found =
        after("config.json", json!({"n_positions": 7, "bos_token_id": 4, "eos_token_id": 5}));
    assert_eq!((found.context, found.stop_tokens, found.eos_token), (Some(7), vec![5], None));
    let added =
        [(4, "<a>"), (5, "<z>"), (6, "<end>")].map(|(id, x)| json!({"id": id, "content": x}));
    let tokenizer = json!({"added_tokens": added});
    let found = after("tokenizer.json", tokenizer.clone());
    assert_eq!((found.tokenizer, found.tokenizer_problem), (Some(tokenizer.to_string()), None));
    assert_eq!([found.bos_token.unwrap(), found.eos_token.unwrap()], ["<a>", "<z>"]);
    assert_eq!(
        after("generation_config.json", json!({"eos_token_id": [9, 8]})).stop_tokens,
        [8, 9]
    );

    let templates =
        json!([{"name": "tool_use", "template": "t"}, {"name": "default", "template": "d"}]);
    let named =
        json!({"bos_token": null, "eos_token": {"content": "<end>"}, "chat_template": templates});
    let found = after("tokenizer_config.json", named);
    assert_eq!((found.bos_token, found.stop_tokens), (None, vec![6, 8, 9]));
    assert_eq!(found.chat_template.unwrap(), "d");
    assert_eq!(after("chat_template.jinja", json!(1)).chat_template.unwrap(), "1");
    assert_eq!(
        after("genai_config.json", json!({"model": {"context_length": 3}})).context,
        Some(3)
    );

    folder.put("tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
    assert!(described().unwrap().tokenizer_problem.unwrap().contains("git lfs pull"));
    folder.put("generation_config.json", "{");
    assert_refused(described(), "generation_config.json is truncated or damaged");
}

#[test]
fn yarn_stretches_the_context() {
    let context = |name| describe(&fixture(name), &Files::default()).unwrap().context.unwrap();
    assert_eq!(["qwen2", "qwen2.gguf", "llama"].map(context), [128, 128, 64]);
}
