//! Each family and block type gives transformers' logits, for a prompt and the steps after it.

use tensmith_frontend_gguf::{Options, import};
use tensmith_ir::{Function, NodeKind, Tensor, interpret};

use crate::support::{assert_refused, error, error_of, expected, fixture, imported, logits};
use crate::writer::{F32, Gguf, TABLE};

#[test]
fn folders_match_transformers() {
    for name in ["llama", "llama_biases", "mistral", "ministral", "qwen2", "qwen2_windows", "qwen3"]
    {
        let error = error_of(fixture(name), name);
        assert!(error < 1e-5, "{name}: {error}");
    }
}

#[test]
fn gguf_files_match_transformers() {
    for file in ["llama", "llama_biases", "mistral-00001-of-00002", "qwen2", "qwen3"] {
        let error = error_of(fixture(&format!("{file}.gguf")), file.split('-').next().unwrap());
        assert!(error < 1e-5, "{file}: {error}");
    }
}

#[test]
fn matrices_of_blocks_differ_only_by_the_rounding_of_activations() {
    // The interpreter is slow on a model this wide, so only the first tokens are fed.
    let tokens = Tensor::from_slice(&[1, 3], &expected("tokens").as_slice::<i64>().unwrap()[..3]);
    let found = logits(&imported(fixture("blocks.gguf")).unwrap(), &tokens.unwrap(), &[3]);
    let error = error(&found, &expected("blocks").to_f64s()[..found.len()]);
    assert!(error < 0.02, "{error}");
}

#[test]
fn each_block_type_holds_what_the_gguf_package_decodes() {
    let tokens = Tensor::from_slice(&[1, 2], &[1_i64, 0]).unwrap();
    let types = [("Q4_0", 2), ("Q4_1", 3), ("Q5_0", 6), ("Q5_1", 7), ("Q8_0", 8)];
    for (name, id) in types.into_iter().chain([("Q4_K", 12), ("Q5_K", 13), ("Q6_K", 14)]) {
        // Nothing is rounded where only the embedding is in blocks.
        let [packed, plain] = [("bytes", id), ("values", F32)].map(|(part, id)| {
            let table = expected(&format!("{name}.{part}"));
            let file = Gguf::llama().with_tensor("token_embd.weight", &TABLE, id, table.bytes());
            logits(&file.import().unwrap(), &tokens, &[2])
        });
        assert!(error(&packed, &plain) < 1e-5, "{name}");
    }
}

fn tables(function: &Function) -> usize {
    let mut count = 0;
    function.body().walk(&mut |node| {
        count += usize::from(matches!(node.kind(), NodeKind::Constant(x) if x.shape() == [2, 256]));
    });
    count
}

#[test]
fn a_table_that_is_stored_twice_is_kept_once() {
    let table = expected("Q8_0.values");
    let file = Gguf::llama().with_tensor("token_embd.weight", &TABLE, F32, table.bytes());
    let twice = file.clone().with_tensor("output.weight", &TABLE, F32, table.bytes());
    let tied = file.clone().without_tensor("output.weight");
    let [untied, twice, tied] = [file, twice, tied].map(|file| tables(&file.import().unwrap()));
    assert_eq!([twice, tied], [untied - 1; 2]);
}

#[test]
fn a_token_outside_the_vocabulary_is_an_error() {
    let function = Gguf::llama().import().unwrap();
    let run = |token: i64| {
        let past = Tensor::from_slice::<f32>(&[1, 1, 0, 2], &[]).unwrap();
        let inputs = [Tensor::from_slice(&[1, 1], &[token]).unwrap(), past.clone(), past];
        interpret(&function, &inputs.map(Into::into))
    };
    run(1).unwrap();
    assert_refused(run(2), "out of range");
    assert_refused(run(-1), "out of range");
}

#[test]
fn a_pinned_dim_is_pinned_in_every_input() {
    let path = fixture("llama.gguf");
    let last = |function: Function| {
        let (name, value) = function.outputs().last().unwrap();
        format!("{name}: {}", function.ty(value))
    };
    assert_eq!(last(imported(&path).unwrap()), "present.1.value: f32[batch, 2, past + tokens, 8]");
    let ids = Options::default().with_shape("input_ids", [3, 1]);
    assert_eq!(last(import(&path, &ids).unwrap()), "present.1.value: f32[3, 2, past + 1, 8]");
    let with_past =
        |shape: &[usize]| import(&path, &ids.clone().with_shape("past_key_values.0.key", shape));
    assert_eq!(last(with_past(&[3, 2, 6, 8]).unwrap()), "present.1.value: f32[3, 2, 7, 8]");
    for wrong in [&[1, 2, 6, 8][..], &[3, 4, 6, 8], &[3, 2, 6]] {
        assert_refused(with_past(wrong), "is f32[3, 2, past, 8], and cannot be");
    }
    assert_refused(import(&path, &ids.clone().with_shape("mask", [1])), "which is no input");
    assert_refused(import(&path, &ids.with_fetch("x")), "leave it out for this GGUF file");
}
