//! Damaged files are read or refused, and never make a reader panic.

use fastrand::Rng;
use tensmith_frontend_gguf::{Error, Options, describe_bytes, import_bytes};
use tensmith_ir::{ErrorKind, Function, verify};

use crate::descriptions::{file_with, recorded};
use crate::support::{Folder, assert_refused, fixture, imported};

/// The headers of the fixtures are shorter than this.
const HEADER_BYTES: usize = 2048;

/// `file` with a byte or a number changed within its first `length` bytes.
fn damaged(file: &[u8], length: usize, random: &mut Rng) -> Vec<u8> {
    let mut file = file.to_vec();
    let at = random.usize(..length.min(file.len() - 8));
    let near_a_power = (1_u64 << random.u8(..64)).wrapping_sub(random.u64(..3));
    match random.u8(..4) {
        0 => file[at] ^= 1 << random.u8(..8),
        1 => file[at] = random.choice(*b"\0\x01\x09\xff0129-.e").unwrap(),
        2 => file[at..at + 4].copy_from_slice(&near_a_power.to_le_bytes()[..4]),
        _ => file[at..at + 8].copy_from_slice(&near_a_power.to_le_bytes()),
    }
    file
}

/// Whether it was read.
fn check(outcome: Result<Function, Error>) -> bool {
    match &outcome {
        Ok(function) => verify(function).unwrap(),
        Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
    }
    outcome.is_ok()
}

#[test]
fn a_changed_gguf_header() {
    let mut random = Rng::with_seed(0);
    for name in ["llama.gguf", "qwen2.gguf", "blocks.gguf"] {
        let file = std::fs::read(fixture(name)).unwrap();
        let header = if name == "blocks.gguf" { HEADER_BYTES / 2 } else { HEADER_BYTES };
        let copies = (0..150).map(|_| damaged(&file, header, &mut random));
        let read = copies.map(|copy| check(import_bytes(copy, &Options::default())));
        assert!((1..100).contains(&read.filter(|&is_read| is_read).count()), "{name}");
    }
}

#[test]
fn a_changed_folder() {
    let (mut random, folder) = (Rng::with_seed(0), Folder::copy_of("qwen2"));
    for name in ["config.json", "model.safetensors"] {
        let (file, mut read) = (folder.read(name), 0);
        for _ in 0..300 {
            folder.remove(name);
            folder.put(name, damaged(&file, HEADER_BYTES, &mut random));
            read += usize::from(check(imported(&folder)));
        }
        assert!(read < 200, "{name}");
        folder.put(name, file);
    }
}

#[test]
fn a_tokeniser_from_a_changed_vocabulary_is_json_or_absent() {
    let mut random = Rng::with_seed(0);
    for kind in recorded()["kinds"].as_array().unwrap() {
        let file = file_with(&[&kind["vocabulary"], &kind["cases"][0]["settings"]]).bytes();
        for _ in 0..100 {
            let Ok(found) = describe_bytes(&damaged(&file, file.len(), &mut random)) else {
                continue;
            };
            assert_ne!(found.tokenizer.is_some(), found.tokenizer_problem.is_some());
            found.tokenizer.inspect(|text| drop(text.parse::<serde_json::Value>().unwrap()));
        }
    }
}

#[test]
fn a_file_that_was_cut_off_anywhere() {
    let file = std::fs::read(fixture("qwen3.gguf")).unwrap();
    // The last bytes may be padding.
    for length in (4..file.len() - 32).step_by(13) {
        let outcome = import_bytes(file[..length].to_vec(), &Options::default());
        assert_refused(outcome, "truncated or damaged");
    }
}
