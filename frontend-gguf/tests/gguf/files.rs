//! What is read of a GGUF file, and what is refused by name.

use serde_json::json;
use tensmith_frontend_gguf::{Options, import_bytes};
use tensmith_ir::{ErrorKind, Tensor};

use crate::support::{Folder, assert_refused, error_of, fixture, imported, logits};
use crate::writer::{F32, Gguf, TABLE, list};

fn import(bytes: Vec<u8>) -> Result<tensmith_ir::Function, tensmith_ir::Error> {
    import_bytes(bytes, &Options::default())
}

#[test]
fn what_does_not_change_the_result_is_passed_over() {
    let tokens = Tensor::from_slice(&[1, 3], &[1_i64, 0, 1]).unwrap();
    let run = |bytes| logits(&import(bytes).unwrap(), &tokens, &[3]);
    let plain = run(Gguf::llama().bytes());
    let wordy = Gguf::llama().with(json!({
        "general.tags": [["lists"], ["of", "lists"]],
        "llama.expert_count": 0,
        "llama.attention.causal": true,
        "llama.rope.scaling.type": "none",
        "llama.rope.scaling.factor": 4.0,
        "split.count": 0,
        "tokenizer.ggml.model": "rwkv",
    }));
    assert_eq!(run(wordy.with_raw("general.languages", 9, &list(8, 0)).bytes()), plain);
    for alignment in [1, 4096] {
        let file = Gguf::llama().with(json!({"general.alignment": alignment}));
        assert_eq!(run(file.aligned_to(alignment)), plain);
    }
    let mut second_version = Gguf::llama().bytes();
    second_version[4] = 2;
    assert_eq!(run(second_version), plain);
}

#[test]
fn settings_that_are_not_implemented_are_refused() {
    for (settings, cause) in [
        (json!({"general.architecture": "gemma3"}), "the architecture \"gemma3\""),
        (json!({"llama.expert_count": 8}), "\"llama.expert_count\" = 8"),
        (json!({"llama.final_logit_softcapping": 30.5}), "softcapping\" = 30.5"),
        (json!({"llama.attention.scale": 0.25}), "attention.scale\" = 0.25"),
        (json!({"llama.attention.causal": false}), "causal\" = false"),
        (json!({"llama.attention.value_length": 4}), "value_length\" = 4"),
        (json!({"llama.rope.dimension_count": 0}), "dimension_count\" = 0"),
        (json!({"llama.rope.scaling.type": "longrope"}), "scaling \"longrope\""),
        (json!({"llama.rope.scaling.attn_factor": 1.5}), "attn_factor\" = 1.5"),
    ] {
        let error = Gguf::llama().with(settings).import().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert!(error.to_string().contains("export"), "{error}");
        assert_refused::<()>(Err(error), cause);
    }
    assert_refused(Gguf::llama().with(json!({"general.type": "adapter"})).import(), "adapter");
}

#[test]
fn settings_that_cannot_be_are_refused() {
    for (settings, cause) in [
        (json!({"llama.block_count": null}), "lacks the setting \"llama.block_count\""),
        (json!({"llama.block_count": -1}), "is -1, not a count"),
        (json!({"llama.block_count": 1_u64 << 40}), "more than 1024"),
        (json!({"llama.block_count": 2}), "no tensor \"blk.1.attn_norm.weight\""),
        (json!({"llama.attention.head_count": 0}), "the number of heads is 0"),
        (json!({"llama.attention.head_count": [1, 2]}), "is a list of 2, not a count"),
        (json!({"llama.attention.head_count_kv": 2}), "cannot share"),
        (json!({"llama.attention.key_length": 3}), "in pairs"),
        (json!({"llama.attention.layer_norm_rms_epsilon": -1}), "epsilon"),
        (json!({"llama.rope.scaling.factor": -2}), "a frequency of -0.5"),
        (
            json!({"llama.feed_forward_length": 2}),
            "is [1, 256], but the model's settings call for [2, 256]",
        ),
        (json!({"general.alignment": 0}), "its alignment is 0"),
    ] {
        assert_refused(Gguf::llama().with(settings).import(), cause);
    }
}

#[test]
fn tensors_that_cannot_be_used_are_refused() {
    let with = |name, dims: &[u64], kind, length| {
        Gguf::llama().with_tensor(name, dims, kind, &vec![0; length])
    };
    let q3 = with("output.weight", &TABLE, 11, 220);
    assert_refused(q3.import(), "\"output.weight\" has the type Q3_K, which is not supported");
    assert_refused(q3.with(json!({"general.architecture": "phi3"})).import(), "phi3");
    assert_refused(with("output.weight", &TABLE, 99, 0).import(), "number 99");
    assert_refused(with("blk.0.attn_sinks", &[1], F32, 4).import(), "\"blk.0.attn_sinks\"");
    assert_refused(with("blk.0.attn_norm.bias", &[1], F32, 4).import(), "attn_norm.bias");
    assert_refused(with("output_norm.weight", &[256], 8, 272).import(), "is quantised");
    assert_refused(with("output.weight", &[32, 16], 8, 544).import(), "no whole blocks of Q8_0");
    assert_refused(with("output.weight", &TABLE, F32, 32).import(), "overlaps another");
    assert_refused(with("x", &[1 << 62, 1 << 62], F32, 0).import(), "runs past its end");
    assert_refused(with("x", &[1; 5], F32, 4).import(), "has 5 dims");
}

#[test]
fn a_header_that_cannot_be_read_is_refused() {
    let patched = |at: usize, bytes: &[u8]| {
        let mut file = Gguf::llama().bytes();
        file[at..at + bytes.len()].copy_from_slice(bytes);
        import(file)
    };
    assert_refused(patched(0, b"GGML"), "does not start as");
    assert_refused(patched(4, &[0, 0, 0, 3]), "big-endian");
    assert_refused(patched(4, &[1]), "version 1");
    assert_refused(patched(8, &[0xff; 8]), "tensors, more than 65536");
    assert_refused(patched(16, &[0xff; 8]), "settings, more than 65536");
    assert_refused(patched(24, &[0xff; 8]), "runs past its end");
    assert_refused(patched(32, &[0xff]), "not UTF-8");
    let with = |kind, value: &[u8]| Gguf::llama().with_raw("x", kind, value).import();
    assert_refused(with(13, &[]), "unknown type 13");
    assert_refused(with(9, &list(8, u64::MAX)), "runs past its end");
    assert_refused(with(9, &list(9, 1).repeat(100_000)), "nests more than 8");
    let long = [list(0, 5 << 20), vec![0; 5 << 20]].concat();
    assert_refused(with(9, &long), "more than 4194304 items");
}

#[test]
fn a_split_model_needs_its_first_part_and_the_others_beside_it() {
    let part =
        |n: usize| std::fs::read(fixture(&format!("mistral-0000{n}-of-00002.gguf"))).unwrap();
    let folder = Folder::empty();
    let [first, second] = ["a b.é-00001-of-00002.gguf", "a b.é-00002-of-00002.gguf"];
    folder.put(first, part(1));
    assert_refused(imported(folder.path(first)), "put all 2 parts");
    folder.put(second, part(1));
    assert_refused(imported(folder.path(first)), "is part 1 of 2, and not what its name says");
    folder.put(second, &part(2)[..2000]);
    assert_refused(imported(folder.path(first)), second);
    folder.put(second, part(2));
    assert!(error_of(folder.path(first), "mistral") < 1e-5);
    assert_refused(imported(folder.path(second)), "give the first part");
    folder.put("renamed.gguf", part(1));
    assert_refused(imported(folder.path("renamed.gguf")), "NAME-00001-of-00002.gguf");
    assert_refused(import(part(1)), "split into 2 files");
}
