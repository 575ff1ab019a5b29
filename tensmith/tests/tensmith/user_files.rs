//! Files as caches, downloads and archivers leave them.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::os::unix::fs::symlink;

use tensmith::{Compiler, Tensor, tensor_files};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::onnx::{self, F32};
use crate::support::{Shell, fixture, repository, tensor_in};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 8\n";
const PT2: &str = "frontend-torch/tests/fixtures/weights.pt2";
const GRAPH_DEF: &str = r#"# Doubles its input.
node { name: "x" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT } } } }
node { name: "y" op: "Add" input: "x" input: "x" }
"#;

/// `y = x + w`, with `w` in `model.onnx_data`.
fn with_external_data() -> Vec<u8> {
    let weight = onnx::external("w", &[2], "model.onnx_data", 0);
    onnx::model(&[
        onnx::node("y Add x w", &[]),
        weight,
        onnx::input("x", F32, &[2]),
        onnx::output("y"),
    ])
}

fn pair(values: [f32; 2]) -> Tensor {
    Tensor::from_slice(&[2], &values).unwrap()
}

fn rezipped(archive: &[u8], method: CompressionMethod, names: fn(&str) -> Vec<String>) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(archive)).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    new.add_directory("folder", options).unwrap();
    for index in (0..old.len()).rev() {
        let (mut entry, mut bytes) = (old.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        for name in names(entry.name()) {
            new.start_file(name, options).unwrap();
            new.write_all(&bytes).unwrap();
        }
    }
    new.finish().unwrap().into_inner()
}

fn as_the_finder_does(name: &str) -> Vec<String> {
    vec![name.to_owned(), format!("__MACOSX/._{name}")]
}

#[test]
fn the_format_is_told_by_the_content_under_any_name() {
    let shell = Shell::new();
    let pt2 = fs::read(repository(PT2)).unwrap();
    for model in [shell.read("digits.onnx"), shell.read("loop.tsir"), pt2, GRAPH_DEF.into()] {
        let texts = ["m", "m.onnx", "m.pt2", "M.PB", "m.tsir", "m.tsm"].map(|name| {
            shell.put(name, &model);
            Compiler::new().import(shell.path(name)).unwrap().to_string()
        });
        assert!(texts.iter().all(|text| *text == texts[0]));
    }
}

#[test]
fn a_hubs_cache_of_links_is_followed() {
    let shell = Shell::new();
    fs::create_dir_all(shell.path("snapshots/main")).unwrap();
    shell.put("0a1b", with_external_data());
    shell.put("2c3d", pair([10.0, 20.0]).bytes());
    symlink("../../0a1b", shell.path("snapshots/main/model.onnx")).unwrap();
    symlink("../../2c3d", shell.path("snapshots/main/model.onnx_data")).unwrap();
    shell.put_tensors("in.npz", &[("x", pair([1.0, 2.0]))]);
    shell.prints("run snapshots/main/model.onnx --inputs in.npz -o out.npz");
    assert_eq!(tensor_in(shell.path("out.npz"), "y"), pair([11.0, 22.0]));
}

#[test]
fn a_pointer_or_a_page_is_never_read_as_weights_or_inputs() {
    let shell = Shell::new();
    shell.put("model.onnx", with_external_data());
    // Both have more bytes than the weight needs.
    for (text, cause) in [(POINTER, "git lfs pull"), ("\n<!DOCTYPE html>\n<html>", "HTML")] {
        for name in ["model.onnx_data", "input_0.pb", "file"] {
            shell.put(name, text);
        }
        shell.refuses("compile model.onnx -o out.tsm", cause);
        for option in ["--inputs .", "--inputs file", "--input pixels=file", "--records file"] {
            shell.refuses(&format!("run digits.onnx {option} -o out.npz"), cause);
        }
    }
}

#[test]
fn an_archive_that_was_zipped_again_is_the_same() {
    let pt2 = fs::read(repository(PT2)).unwrap();
    let npz = fs::read(fixture("compressed.npz")).unwrap();
    let shell = Shell::new();
    let import = |bytes: &[u8]| {
        shell.put("m.pt2", bytes);
        Compiler::new().import(shell.path("m.pt2")).unwrap().to_string()
    };
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        for names in [
            as_the_finder_does,
            |name: &str| vec![name.split_once('/').unwrap().1.to_owned()],
            |name: &str| vec![format!("Downloads/{name}").replace('/', "\\")],
        ] {
            assert_eq!(import(&rezipped(&pt2, method, names)), import(&pt2));
        }
        shell.put("in.npz", rezipped(&npz, method, as_the_finder_does));
        let mut tensors = tensor_files::read(shell.path("in.npz")).unwrap();
        tensors.reverse();
        assert_eq!(tensors, tensor_files::read(fixture("compressed.npz")).unwrap());
    }
}

#[test]
fn a_damaged_weight_in_an_archive_is_refused() {
    let mut pt2 =
        rezipped(&fs::read(repository(PT2)).unwrap(), CompressionMethod::Stored, |name| {
            vec![name.to_owned()]
        });
    let mut archive = ZipArchive::new(Cursor::new(pt2.clone())).unwrap();
    let name = archive.file_names().find(|name| name.ends_with("weight_0")).unwrap().to_owned();
    pt2[archive.by_name(&name).unwrap().data_start() as usize] ^= 1;
    let shell = Shell::new();
    shell.put("m.pt2", pt2);
    shell.refuses("compile m.pt2 -o out.tsm", "checksum is wrong");
}

#[test]
fn a_download_that_is_cut_off_anywhere_is_refused() {
    let shell = Shell::new();
    shell.put("model.onnx_data", pair([10.0, 20.0]).bytes());
    let session = repository("frontend-tf/tests/fixtures/session");
    symlink(session.join("variables"), shell.path("variables")).unwrap();
    for (name, whole) in [
        ("model.onnx", with_external_data()),
        ("model.onnx", shell.read("digits.onnx")),
        ("model.pt2", fs::read(repository(PT2)).unwrap()),
        ("saved_model.pb", fs::read(session.join("saved_model.pb")).unwrap()),
    ] {
        shell.put(name, &whole);
        Compiler::new().import(shell.path(name)).unwrap();
        let lengths = (0..whole.len()).rev().step_by(whole.len() / 200 + 1);
        for length in lengths.chain(0..20) {
            shell.put(name, &whole[..length]);
            let error = Compiler::new().import(shell.path(name)).unwrap_err().to_string();
            let is_clear = ["truncated", "damaged", "empty", "incomplete"]
                .iter()
                .any(|word| error.contains(word));
            // A few bytes may pass for text.
            assert!(is_clear || length < 4, "{name} cut at {length}: {error}");
        }
    }
    shell.put("model.onnx", with_external_data());
    shell.put("model.onnx_data", [0; 7]);
    shell.refuses("compile model.onnx -o out.tsm", "truncated");
}

#[test]
fn text_may_have_any_line_ending_and_its_errors_give_the_line() {
    let shell = Shell::new();
    let from_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    shell.put("clean.pbtxt", GRAPH_DEF);
    shell.put("windows.pbtxt", from_windows(GRAPH_DEF));
    assert_eq!(shell.prints("opt windows.pbtxt"), shell.prints("opt clean.pbtxt"));
    shell.put("returns.pbtxt", format!("# note\n{GRAPH_DEF}").replace('\n', "\r"));
    assert_eq!(shell.prints("opt returns.pbtxt"), shell.prints("opt clean.pbtxt"));
    shell.put("pasted.pbtxt", GRAPH_DEF.replace("\"Add\"", "“Add”"));
    shell.refuses("opt pasted.pbtxt", "line 3");

    shell.put("r.json", from_windows("{\"version\": 1,\n\"target\": \"aarch64\", \"sites\": {}}"));
    shell.prints("opt loop.tsir --passes fold-constants --target aarch64 --records r.json");
}

#[test]
fn a_part_of_a_tensorflow_checkpoint_is_named() {
    let shell = Shell::new();
    let index = repository("frontend-tf/tests/fixtures/session/variables/variables.index");
    shell.put("model.ckpt.index", fs::read(index).unwrap());
    let op_list = onnx::field(1, onnx::field(1, "Add")).repeat(40);
    shell.put("model.ckpt.meta", onnx::field(1, onnx::field(2, op_list)));
    shell.refuses("inspect model.ckpt.index", "TensorFlow checkpoint");
    shell.refuses("inspect model.ckpt.meta", "TensorFlow checkpoint");
}
