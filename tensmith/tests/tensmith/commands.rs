//! Each command, used as intended.

use serde_json::json;
use tensmith::{Tensor, tensor_files};
use tensmith_frontend_onnx::{ValueKind, decode_value, encode_value};

use crate::support::{Shell, assert_digit_probabilities, tensor_in};

#[test]
fn an_artifact_runs_with_every_kind_of_tensor_file() {
    let shell = Shell::new();
    // The name says nothing of the format.
    shell.put("modèle", shell.read("digits.onnx"));
    assert_eq!(shell.exits(0, "compile modèle -o digits.tsm"), Default::default());

    let pixels = tensor_in(shell.path("digits.safetensors"), "pixels");
    shell.put_tensors("in.npz", &[("pixels", pixels.clone())]);
    shell.put_tensors("in.npy", &[("pixels", pixels.clone())]);
    shell.put("input_0.pb", encode_value("", &pixels.into(), ValueKind::Tensor).unwrap());

    shell.prints("run digits.tsm --inputs digits.safetensors --output out.npz --threads 1");
    let result = tensor_in(shell.path("out.npz"), "probabilities");
    assert_digit_probabilities(&result, 10);
    shell.prints("run digits.tsm --inputs in.npz --output out.safetensors --threads 3");
    assert_eq!(tensor_in(shell.path("out.safetensors"), "probabilities"), result);
    shell.prints("run digits.tsm --input pixels=in.npy --output out.npy");
    assert_eq!(tensor_files::read_npy(shell.path("out.npy")).unwrap(), result);
    shell.prints("run digits.tsm --inputs . --output .");
    assert_eq!(decode_value(&shell.read("output_0.pb"), ValueKind::Tensor).unwrap(), result.into());
}

#[test]
fn an_if_inside_a_loop_compiles_and_runs() {
    let shell = Shell::new();
    shell.prints("compile loop.tsir -o loop.tsm");
    // It doubles on even trips, and adds one on odd ones.
    for (trips, expected) in [(0i64, [1.0, -2.0]), (1, [2.0, -4.0]), (5, [14.0, -10.0])] {
        let x = Tensor::from_slice(&[2], &[1.0f32, -2.0]).unwrap();
        shell.put_tensors(
            "in.npz",
            &[("x", x), ("trips", Tensor::from_slice(&[], &[trips]).unwrap())],
        );
        for model in ["loop.tsm", "loop.tsir --interpret"] {
            shell.prints(&format!("run {model} --inputs in.npz --output out.npz"));
            assert_eq!(tensor_in(shell.path("out.npz"), "y").to_f64s(), expected, "{model}");
        }
    }
}

#[test]
fn seeded_inputs_follow_the_seed_and_the_dims() {
    let shell = Shell::new();
    shell.prints("compile loop.tsir -o loop.tsm");
    let made = |flags: &str| {
        let (stdout, stderr) =
            shell.exits(0, &format!("run loop.tsm --save-inputs in.npz {flags}"));
        assert!(stdout.starts_with("y: f32[") && stderr.contains("seeded"), "{stdout}{stderr}");
        tensor_in(shell.path("in.npz"), "x")
    };
    assert_eq!(made("").shape(), [1]);
    let x = made("--dim n=40");
    assert_eq!(x.shape(), [40]);
    assert!(x.to_f64s().iter().all(|value| value.abs() <= 1.0));
    assert_eq!(made("--dim n=40"), x);
    assert_ne!(made("--dim n=40 --seed 1"), x);
}

#[test]
fn bench_reports_the_runs_that_were_asked_for() {
    let timing = Shell::new().json("bench loop.tsir --threads 1 --runs 7 --json");
    assert_eq!((&timing["runs"], &timing["threads"]), (&json!(7), &json!(1)));
    let times = ["min_ms", "median_ms", "p90_ms"].map(|key| timing[key].as_f64().unwrap());
    assert!(times[0] > 0.0 && times.is_sorted(), "{timing}");
}

#[test]
fn profile_sums_the_launches_of_each_kernel() {
    let shell = Shell::new();
    let (x, trips) =
        (Tensor::from_vec(&[1000], vec![0.0f32; 1000]), Tensor::from_slice(&[], &[5i64]));
    shell.put_tensors("in.npz", &[("x", x.unwrap()), ("trips", trips.unwrap())]);
    let report = shell.json(
        "profile loop.tsir --inputs in.npz --threads 2 --runs 3 --in-order --json --trace t.json",
    );
    let rows = report["kernels"].as_array().unwrap();
    let counts: Vec<_> = rows.iter().map(|row| row["count"].as_u64().unwrap()).collect();
    assert_eq!(counts, [3, 2], "{report}");
    assert!(rows[0]["bytes"].as_u64().unwrap() >= 3 * 2 * 4000);
    assert!(rows[0]["types"].as_str().unwrap().ends_with("-> f32[n]"));
    // No machine is outside these bounds, and a probe whose work was optimised away would be.
    assert!((0.1..2000.0).contains(&report["peak_gflops"].as_f64().unwrap()), "{report}");
    assert!((0.01..1000.0).contains(&report["peak_gb_per_s"].as_f64().unwrap()), "{report}");

    let trace: serde_json::Value = serde_json::from_slice(&shell.read("t.json")).unwrap();
    let events =
        |phase| trace["traceEvents"].as_array().unwrap().iter().filter(move |e| e["ph"] == phase);
    assert_eq!((events("M").count(), events("X").count()), (2, 5));
}

#[test]
fn inspect_describes_a_model() {
    let shell = Shell::new();
    insta::assert_snapshot!(shell.prints("inspect digits.onnx"));
    let report = shell.json("inspect digits.onnx --json");
    assert_eq!(report["inputs"][0]["dims"], json!(["batch", 1, 8, 8]));
    assert_eq!(report["operators"]["conv"], 2);
    let pinned = shell.json("inspect digits.onnx --json --shape pixels=3x1x8x8");
    assert_eq!(pinned["outputs"][0]["type"], "f32[3, 10]");
}

#[test]
fn an_artifact_for_another_cpu_is_described_but_not_run() {
    let shell = Shell::new();
    let is_arm = cfg!(target_arch = "aarch64");
    let (target, architecture) =
        if is_arm { ("x86-64-v3", "x86_64") } else { ("aarch64", "aarch64") };
    shell.prints(&format!("compile loop.tsir -o other.tsm --target {target}"));
    let report = shell.json("inspect other.tsm --json --verify");
    assert_eq!((&report["architecture"], &report["kernels"]), (&json!(architecture), &json!(2)));
    assert!(shell.prints("inspect other.tsm --bytecode").contains("launch"));
    shell.refuses("run other.tsm", architecture);
}

#[test]
fn opt_prints_what_it_can_read_again() {
    let shell = Shell::new();
    let printed = shell.prints("opt loop.tsir --passes fold-constants,eliminate-dead-code");
    shell.put("again.tsir", &printed);
    assert_eq!(shell.prints("opt again.tsir"), printed);
    assert!(printed.contains("compute") && !printed.contains("launch"), "{printed}");
    assert!(shell.prints("opt loop.tsir --passes all").contains("launch"));
}

#[test]
fn dumps_and_logs_go_to_standard_error() {
    let shell = Shell::new();
    let (stdout, stderr) =
        shell.exits(0, "compile loop.tsir -o a.tsm --dump-after import,flatten-tuples");
    let headings: Vec<_> = stderr.lines().filter(|line| line.contains(" after ")).collect();
    assert_eq!((stdout.as_str(), headings), ("", vec!["# after import", "# after flatten-tuples"]));
    let (stdout, stderr) = shell.exits(0, "compile loop.tsir -o a.tsm -v");
    assert!(stdout.is_empty() && stderr.contains("fold-constants") && stderr.contains("time.busy"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let shell = Shell::new();
    for line in ["opt digits.onnx", "completions bash", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = shell.command(line).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}

#[test]
fn the_version_is_the_package_s() {
    assert_eq!(
        Shell::new().prints("--version"),
        concat!("tensmith ", env!("CARGO_PKG_VERSION"), "\n")
    );
}
