//! `--typical`, which steers schedules and leaves dims dynamic.

use crate::support::{Shell, assert_digit_probabilities, tensor_in};

#[test]
fn a_typical_size_changes_the_code_and_not_the_results() {
    let shell = Shell::new();
    let kernels = |flags: &str| shell.prints(&format!("opt digits.onnx --passes all {flags}"));
    assert_eq!(kernels(""), kernels("--typical batch=1"));
    assert_ne!(kernels(""), kernels("--typical batch=4096"));

    shell.prints("run digits.onnx --typical batch=4096 --inputs digits.safetensors -o out.npz");
    let samples = tensor_in(shell.path("digits.safetensors"), "pixels").shape()[0];
    assert_digit_probabilities(&tensor_in(shell.path("out.npz"), "probabilities"), samples);
}

#[test]
fn wrong_typical_sizes_are_refused() {
    let shell = Shell::new();
    shell.refuses("compile digits.onnx -o m.tsm --typical rows=8", "choose from batch");
    shell.refuses("compile digits.onnx -o m.tsm --typical batch=0", "cannot typically be 0");
    shell.exits(2, "compile digits.onnx -o m.tsm --typical batch");
    shell.prints("compile digits.onnx -o m.tsm");
    shell.refuses("run m.tsm --typical batch=8", "give --typical to `tensmith compile`");
}
