//! GGUF files and Hugging Face folders, compiled and cached.

use std::path::PathBuf;

use tensmith::{Compiler, DType, Tensor};

use crate::support::{Shell, repository, tensor_in};

fn fixture(name: &str) -> PathBuf {
    repository("frontend-gguf/tests/fixtures").join(name)
}

fn copy(shell: &Shell, name: &str, to: &str) {
    if !fixture(name).is_dir() {
        return shell.put(to, std::fs::read(fixture(name)).unwrap());
    }
    std::fs::create_dir(shell.path(to)).unwrap();
    for entry in fixture(name).read_dir().unwrap().map(Result::unwrap) {
        let file = entry.file_name().into_string().unwrap();
        copy(shell, &format!("{name}/{file}"), &format!("{to}/{file}"));
    }
}

#[test]
fn compiled_decoders_match_transformers_on_a_prompt_and_then_steps() {
    let tokens = tensor_in(fixture("expected.safetensors"), "tokens");
    let tokens = &tokens.as_slice::<i64>().unwrap()[..tokens.shape()[1]];
    for (file, name, layers, cache, tolerance) in [
        ("qwen3", "qwen3", 2, [1, 2, 0, 6], 1e-5),
        ("mistral-00001-of-00002.gguf", "mistral", 2, [1, 2, 0, 4], 1e-5),
        ("blocks.gguf", "blocks", 1, [1, 1, 0, 16], 0.02),
    ] {
        let model = Compiler::new().compile(fixture(file)).unwrap();
        let parts = (0..layers).flat_map(|layer| ["key", "value"].map(|x| format!("{layer}.{x}")));
        let mut past: Vec<_> =
            parts.map(|part| (part, Tensor::zeros(DType::F32, &cache).unwrap())).collect();
        let mut found = Vec::new();
        for piece in [&tokens[..8], &tokens[8..9], &tokens[9..]] {
            let ids = Tensor::from_slice(&[1, piece.len()], piece).unwrap();
            let inputs =
                past.iter().map(|(part, x)| (format!("past_key_values.{part}"), x.clone()));
            let outputs = model.run(inputs.chain([("input_ids".to_owned(), ids)])).unwrap();
            found.extend(outputs.tensor("logits").unwrap().to_f64s());
            for (part, tensor) in &mut past {
                *tensor = outputs.tensor(&format!("present.{part}")).unwrap().clone();
            }
        }
        let expected = tensor_in(fixture("expected.safetensors"), name).to_f64s();
        let largest = expected.iter().map(|x| x.abs()).fold(0.0, f64::max);
        assert_eq!(found.len() * 2, expected.len());
        for (found, expected) in found.iter().zip(expected) {
            assert!((found - expected).abs() < tolerance * largest, "{file}: {found}, {expected}");
        }
    }
}

/// What a run on seeded inputs prints, and whether the model came from the cache.
fn run(shell: &Shell, model: &str) -> (String, bool) {
    let line = format!("run -v {model} --dim tokens=1 --dim past=1");
    let (outputs, log) = shell.exits(0, &line);
    (outputs, log.contains("found in the cache"))
}

/// Changes some of the last weights of a file.
fn change(shell: &Shell, file: &str) {
    let mut bytes = shell.read(file);
    let end = bytes.len();
    bytes[end - 1024..].fill(0);
    shell.put(file, bytes);
}

#[test]
fn a_folder_is_cached_until_its_files_change() {
    let shell = Shell::new();
    copy(&shell, "mistral", "hub");
    let (first, _) = run(&shell, "hub");
    assert_eq!(run(&shell, "hub/"), (first.clone(), true));
    change(&shell, "hub/model-00002-of-00002.safetensors");
    assert_ne!(run(&shell, "hub").0, first);
    // It is preferred to the shards.
    shell.put("hub/model.safetensors", "");
    shell.refuses("run hub", "model.safetensors is truncated");
}

#[test]
fn split_files_with_the_same_first_part_are_cached_apart() {
    let shell = Shell::new();
    for (stem, part) in [("a", 1), ("a", 2), ("b", 1), ("b", 2)] {
        let name = |stem| format!("{stem}-0000{part}-of-00002.gguf");
        copy(&shell, &name("mistral"), &name(stem));
    }
    change(&shell, "b-00002-of-00002.gguf");
    let (first, _) = run(&shell, "a-00001-of-00002.gguf");
    assert_eq!(run(&shell, "./a-00001-of-00002.gguf"), (first.clone(), true));
    assert_ne!(run(&shell, "b-00001-of-00002.gguf").0, first);
}

#[test]
fn the_command_says_what_a_path_holds() {
    let shell = Shell::new();
    copy(&shell, "blocks.gguf", "model.bin");
    let report = shell.json("inspect model.bin --json");
    assert_eq!(report["format"], "GGUF file");
    let counted = report["weights"]["bytes"].as_f64().unwrap();
    assert!((0.9..1.1).contains(&(counted / shell.read("model.bin").len() as f64)), "{counted}");

    copy(&shell, "llama", "hub");
    assert_eq!(shell.json("inspect hub --json")["format"], "Hugging Face folder");
    shell.refuses("inspect hub/model.safetensors", "give the folder that also has its config.json");
    std::fs::rename(shell.path("hub/model.safetensors"), shell.path("hub/pytorch_model.bin"))
        .unwrap();
    shell.refuses("inspect hub", "pickled");
    copy(&shell, "llama.gguf", "hub/llama.gguf");
    shell.refuses("inspect hub", "did you mean hub/llama.gguf?");
}
