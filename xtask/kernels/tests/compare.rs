//! The comparison, between stand-ins for builds that each hand out one real artifact.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;
use tensmith::Compiler;

const TARGET: &str = "x86-64-v2";

const MODEL: &str = r#"func model(%x: f32[n, 2]) {
  %w = constant f32[2] {1.5, 2.5}
  %scaled = compute f32[n, 2] { %x[i0, i1] * %w[i1] } @ "scale"
  %shifted = compute f32[n] { %x[i0, 0] + 3.0 } @ "shift"
  return scaled = %scaled, shifted = %shifted
}"#;

/// A script cannot start while another thread's child has it open for writing.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

struct Bench {
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Bench {
    fn new() -> Self {
        let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let bench = Self { folder: tempfile::tempdir().unwrap(), _turn: turn };
        bench.write("models/model.tsir", MODEL);
        bench
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// A build that logs its arguments to `NAME.log`, and then runs `action`.
    fn script(&self, name: &str, action: &str) {
        self.write(name, &format!("#!/bin/sh\necho \"$@\" >> {name}.log\n{action}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A build that makes of every model what `compiler` makes of this one.
    fn build_from(&self, name: &str, compiler: Compiler, model: &Path) {
        compiler.compile_to_file(model, self.path(&format!("{name}.tsm"))).unwrap();
        self.script(name, &format!("cp {name}.tsm \"$4\""));
    }

    fn build(&self, name: &str, target: &str, text: &str) {
        self.write("source.tsir", text);
        self.build_from(name, Compiler::new().target(target), &self.path("source.tsir"));
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.path(&format!("{name}.log"))).unwrap()
    }

    /// Whether the builds `old` and `new` agree, and the report.
    fn compare(&self, flags: &[&str]) -> (bool, String) {
        let output = Command::new(env!("CARGO_BIN_EXE_compare-kernels"))
            .args("models --old old --new new --results results".split(' '))
            .args(flags)
            .current_dir(&self.folder)
            .output()
            .unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    /// The report's lines on kernels, without the kernels' names.
    fn changes(&self) -> Vec<String> {
        let (agree, report) = self.compare(&[]);
        assert!(!agree, "{report}");
        let kernels = report.lines().filter(|line| line.starts_with("  "));
        kernels.map(|line| line.split_once(": ").map_or(line, |(_, rest)| rest).into()).collect()
    }
}

fn bench_with(new_target: &str, new_model: &str) -> Bench {
    let bench = Bench::new();
    bench.build("old", TARGET, MODEL);
    bench.build("new", new_target, new_model);
    bench
}

#[test]
fn the_names_of_nodes_do_not_count() {
    let (agree, report) = bench_with(TARGET, &MODEL.replace("\"shift\"", "\"add\"")).compare(&[]);
    assert!(agree && report.contains("2 launches"), "{report}");
}

#[test]
fn a_changed_weight_is_found() {
    assert_eq!(bench_with(TARGET, &MODEL.replace("2.5", "2.6")).changes(), ["weights  # scale"]);
}

#[test]
fn a_changed_literal_is_found_and_shown() {
    let bench = bench_with(TARGET, &MODEL.replace("+ 3.0", "+ 4.0"));
    assert_eq!(bench.changes(), ["code  # shift"]);
    let (_, report) = bench.compare(&["--diff"]);
    let (_, assembly) = report.split_once("+++ new/k").unwrap();
    assert!(assembly.contains("\n-") && assembly.contains("\n+"), "{report}");
}

#[test]
fn a_changed_target_is_found() {
    let changes = bench_with("x86-64-v3", MODEL).changes();
    assert!(changes.len() == 2 && changes.iter().all(|c| c.starts_with("code")), "{changes:?}");
}

#[test]
fn an_added_kernel_is_listed_alone_though_it_renumbers_the_others() {
    let first = "%first = compute f32[n] { %x[i0, 1] * 7.0 } @ \"first\"\n  %w =";
    let longer = MODEL.replace("%w =", first).replace("return", "return first = %first,");
    assert_eq!(bench_with(TARGET, &longer).changes(), ["added  # first"]);
}

#[test]
fn a_change_outside_the_kernels_is_found() {
    let checked = MODEL.replace("  return", "  check n != 77 else \"n is 77\" ()\n  return");
    let changes = bench_with(TARGET, &checked).changes();
    assert!(matches!(&changes[..], [only] if only.contains("bytecode")), "{changes:?}");
}

#[test]
fn a_changed_knob_is_found() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let digits = root.join("examples/digits/model.onnx");
    let records = root.join("tensmith/tests/released/records-1/digits.json");
    let bench = Bench::new();
    bench.build_from("old", Compiler::new().target(TARGET), &digits);
    bench.build_from("new", Compiler::new().target(TARGET).records(records), &digits);
    let changes = bench.changes();
    let changed = |node| changes.iter().any(|change| change.contains(node));
    assert!(changed("Gemm") && !changed("Softmax"), "{changes:?}");
}

#[test]
fn a_model_must_compile_with_both_builds_and_one_must_be_compared() {
    let bench = Bench::new();
    bench.build("old", TARGET, MODEL);
    bench.script("new", "echo 'error: no such operator' >&2; exit 1");
    let (agree, report) = bench.compare(&[]);
    assert!(
        !agree && report.contains("only the old build compiles it: error: no such"),
        "{report}"
    );

    bench.script("old", "exit 1");
    let (agree, report) = bench.compare(&[]);
    assert!(!agree && report.contains("no model was compared"), "{report}");
}

#[test]
fn a_result_is_remembered_until_the_model_the_target_or_the_build_changes() {
    let bench = bench_with(TARGET, MODEL);
    let compilations = |flags: &[&str]| {
        assert!(bench.compare(&[&["--filter", "net.onnx"], flags].concat()).0);
        bench.log("old").lines().count()
    };
    bench.write("models/net.onnx", "a graph");
    bench.write("models/weights.bin", "weights");
    assert_eq!([compilations(&[]), compilations(&[])], [1, 1]);
    bench.write("models/weights.bin", "other weights");
    assert_eq!(compilations(&[]), 2);
    bench.write("models/net.onnx", "another graph");
    assert_eq!(compilations(&[]), 3);
    assert_eq!(compilations(&["--target", "aarch64"]), 4);
    bench.script("old", "cp ./old.tsm \"$4\"");
    assert_eq!(compilations(&[]), 5);
}

#[test]
fn models_are_found_in_the_folders_of_test_cases() {
    let bench = bench_with(TARGET, MODEL);
    bench.write("models/frozen/model.pb", "a graph");
    bench.write("models/frozen/case.json", r#"{"rtol": 0.1, "outputs": ["a:0", "b:1"]}"#);
    bench.write("models/node/test_data_set_0/input_0.pb", "a tensor");
    bench.write("models/saved/saved_model.pb", "a SavedModel");
    bench.write("models/saved/fingerprint.pb", "no model");
    assert!(bench.compare(&[]).0);
    let log = bench.log("new");
    let models: Vec<_> = log.lines().map(|line| line.split(' ').nth(1).unwrap()).collect();
    assert_eq!(models, ["models/frozen/model.pb", "models/model.tsir", "models/saved"]);
    assert!(log.lines().next().unwrap().ends_with("--fetch a:0,b:1"), "{log}");
}
