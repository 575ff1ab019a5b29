//! Mistakes and broken files: each gets its cause, its exit status, and no file changes.

use std::io::{Cursor, Write};

use tensmith::{DType, Tensor};

use crate::support::Shell;

fn zipped(names: &[&str]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for name in names {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(b"contents").unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    let shell = Shell::new();
    shell.put("out.tsm", "an earlier artifact");
    let onnx = shell.read("digits.onnx");
    let cases: &[(&[u8], &str)] = &[
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 4\n", "git lfs pull"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html>\n<html></html>", "HTML"),
        (b"{\"error\": \"not found\"}", "JSON"),
        (b"ir_version: 8\n", "text form"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0", "model.export"),
        (b"\x1c\0\0\0TFL3\0\0", "TensorFlow Lite"),
        (b"\x80\x02}q\x00.", "torch.export"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "unpack"),
        (b"\xff\xfef\0n\0", "UTF-8"),
        (b"\x89PNG\r\n\x1a\n", "is not a model"),
        (&zipped(&["m/data.pkl", "m/version"]), "torch.save checkpoint"),
        (&zipped(&["m/data.pkl", "m/constants.pkl"]), "TorchScript"),
        (&zipped(&["config.json", "model.weights.h5"]), "Keras"),
        (&zipped(&["weight.npy"]), "tensors only"),
        (&zipped(&["model.onnx"]), "unpack"),
        (&zipped(&["m/archive_format"])[..40], "truncated"),
        (&shell.read("digits.safetensors"), "tensors only"),
        (&onnx[..onnx.len() / 2], "damaged"),
    ];
    for (bytes, cause) in cases {
        shell.put("model.onnx", bytes);
        shell.refuses("compile model.onnx -o out.tsm", cause);
    }
    shell.refuses("compile absent.onnx -o out.tsm", "cannot read absent.onnx");
    shell.refuses("compile . -o out.tsm", "did you mean ./digits.onnx?");
}

#[test]
fn wrong_usage_exits_with_2() {
    let shell = Shell::new();
    for line in [
        "",
        "translate digits.onnx",
        "compile digits.onnx",
        "compile digits.onnx -o out.tsm --shape pixels",
        "compile digits.onnx -o out.tsm --target z80",
        "compile digits.onnx -o out.tsm --dump-after nothing",
        "run digits.onnx --threads 0",
        "run digits.onnx --input pixels.npy",
        "run digits.onnx --inputs digits.safetensors --dim batch=2",
        "run digits.onnx --interpret --target aarch64",
        "bench digits.onnx --runs 0",
        "opt loop.tsir --passes nothing",
    ] {
        let (stdout, stderr) = shell.exits(2, line);
        assert!(stdout.is_empty() && stderr.contains("--help"), "{line}: {stderr}");
    }
}

#[test]
fn wrong_inputs_are_explained_and_leave_the_output_alone() {
    let shell = Shell::new();
    shell.prints("compile digits.onnx -o digits.tsm");
    shell.put("out.npz", "an earlier result");
    let zeros = |dtype, shape: &[usize]| Tensor::zeros(dtype, shape).unwrap();
    let cases: &[(&[_], &str)] = &[
        (&[], "input `pixels`: missing; expected f32[batch, 1, 8, 8]"),
        (&[("image", zeros(DType::F32, &[1, 1, 8, 8]))], "no such input; expected `pixels`"),
        (&[("pixels", zeros(DType::F64, &[1, 1, 8, 8]))], "the dtype must be f32"),
        (&[("pixels", zeros(DType::F32, &[8, 8]))], "the rank must be 4"),
        (&[("pixels", zeros(DType::F32, &[1, 1, 8, 9]))], "axis 3 must be 8"),
    ];
    for (tensors, cause) in cases {
        shell.put_tensors("in.safetensors", tensors);
        for model in ["digits.tsm", "digits.onnx --interpret"] {
            shell.refuses(&format!("run {model} --inputs in.safetensors -o out.npz"), cause);
        }
    }
    shell.put_tensors("in.npy", &[("pixels", zeros(DType::F32, &[1, 1, 8, 8]))]);
    shell.refuses("run digits.tsm --inputs in.npy -o out.npz", "NAME=FILE");
    shell.refuses("run digits.tsm --inputs . -o out.npz", "input_0.pb");
    shell.refuses("run digits.tsm --dim length=3 -o out.npz", "no dynamic dim `length`");
    shell.refuses("run digits.tsm --shape pixels=1x1x8x8 -o out.npz", "already compiled");
    shell.refuses("compile digits.tsm -o again.tsm", "already compiled");

    let artifact = shell.read("digits.tsm");
    shell.put("digits.tsm", &artifact[..artifact.len() / 2]);
    shell.refuses("run digits.tsm --inputs digits.safetensors -o out.npz", "cut short");
}

#[test]
fn an_output_that_cannot_be_written_is_refused() {
    let shell = Shell::new();
    shell.refuses("compile digits.onnx -o absent/out.tsm", "the folder absent does not exist");
    shell.refuses("run digits.onnx -o absent/out.npz", "the folder absent does not exist");
    shell.refuses("run digits.onnx -o out.txt", ".safetensors, .npz or .npy");
    shell.refuses("compile digits.onnx -o .", "it is a folder");
    shell.refuses("compile digits.onnx -o ./digits.onnx", "is the model itself");
}

#[test]
fn an_option_of_another_format_is_refused() {
    let shell = Shell::new();
    shell.refuses("inspect digits.onnx --fetch y:0", "GraphDef");
    shell.refuses("inspect digits.onnx --signature serve", "SavedModel");
    shell.refuses("inspect digits.onnx --shape image=1x1x8x8", "image");
}
