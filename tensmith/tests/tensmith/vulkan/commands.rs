//! The command, with a device and without one.

use serde_json::Value;

use crate::support::{Shell, assert_digit_probabilities, tensor_in};

const ON_DIGITS: &str = "digits.tsm --inputs digits.safetensors";

/// Whether the command succeeded on a machine with no driver, and its standard error.
fn without_a_driver(shell: &Shell, line: &str) -> (bool, String) {
    let output = shell.command(line).env("VK_DRIVER_FILES", "no-driver.json").output().unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn an_artifact_is_made_without_a_device_and_runs_only_with_one() {
    let shell = Shell::new();
    for line in
        ["compile digits.onnx --target vulkan -o digits.tsm", "inspect digits.tsm", "devices"]
    {
        assert!(without_a_driver(&shell, line).0, "{line}");
    }
    let (succeeded, refusal) = without_a_driver(&shell, &format!("run {ON_DIGITS}"));
    assert!(!succeeded && refusal.contains("mesa-vulkan-drivers"), "{refusal}");

    let devices = shell.json("devices --json");
    let name = devices["devices"][0]["name"].as_str().unwrap();
    assert!(shell.prints("devices").contains(name));
    shell.refuses(&format!("run {ON_DIGITS} --device no-such"), name);
    shell.refuses("run digits.onnx --device 0", "the target `vulkan`");
    shell.prints(&format!("run {ON_DIGITS} --device 0 --output out.npz"));
    assert_digit_probabilities(&tensor_in(shell.path("out.npz"), "probabilities"), 10);
    assert_eq!(
        shell.json(&format!("bench {ON_DIGITS} --device 0 --runs 2 --json"))["device"],
        name
    );
}

#[test]
fn a_profile_says_where_each_step_ran() {
    let shell = Shell::new();
    shell.prints("compile digits.onnx --target vulkan -o digits.tsm");
    let profile = shell.json(&format!("profile {ON_DIGITS} --runs 2 --json"));
    let steps = profile["kernels"].as_array().unwrap();
    let named = |part: &'static str| {
        steps.iter().filter(move |step| step["name"].as_str().unwrap().contains(part))
    };
    let is_timed_there =
        |step: &Value| step["device"] == "vulkan" && step["ms"].as_f64() > Some(0.0);
    for part in ["contraction", "device.upload", "device.download"] {
        assert!(named(part).count() > 0 && named(part).all(is_timed_there), "{part}: {profile}");
    }
    let on_cpu = shell.json("profile digits.onnx --inputs digits.safetensors --runs 2 --json");
    assert!(on_cpu["kernels"].as_array().unwrap().iter().all(|step| step["device"] == "cpu"));
}

#[test]
fn a_model_is_verified_and_tuned_on_its_device() {
    let shell = Shell::new();
    shell.put("square.tsir", "func f(%x: f32[40, 40]) { %y = matmul(%x, %x)  return y = %y }");
    shell.prints("verify square.tsir --target vulkan");
    let report = shell.json("tune square.tsir --target vulkan --records r.json --budget 0 --json");
    assert!(report["tried"].as_u64() > Some(0) && report["rejected"] == 0, "{report}");
    assert!(String::from_utf8(shell.read("r.json")).unwrap().contains("vulkan"));
    shell.prints("verify square.tsir --target vulkan --records r.json");
}

#[test]
fn what_stays_on_the_cpu_is_compiled_for_the_named_one_and_shown() {
    let shell = Shell::new();
    shell.put("sine.tsir", "func f(%x: f64[n]) { %y = sin(%x)  return y = %y }");
    for (cpu, architecture) in [("x86-64-v2", "x86_64"), ("aarch64", "aarch64")] {
        let line = format!("compile sine.tsir --target vulkan+{cpu} -o sine.tsm");
        assert_eq!(shell.exits(0, &line).1, "");
        assert!(shell.prints("inspect sine.tsm").contains(&format!("needs: {architecture}")));
    }
    assert!(shell.prints("profile sine.tsir --target vulkan --runs 1").contains("on the CPU"));
}
