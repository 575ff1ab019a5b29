//! `tensmith tune`, and compiling with its records.

use serde_json::{Value, json};
use tensmith::ir::Target;
use tensmith::{Compiler, Tensor};
use tensmith_passes::Tuning;

use crate::support::{Shell, assert_digit_probabilities, repository, tensor_in};

const TUNE: &str = "tune digits.onnx --inputs digits.safetensors --records r.json --threads 1";

fn records(shell: &Shell) -> Value {
    serde_json::from_slice(&shell.read("r.json")).unwrap()
}

fn each_record(records: &mut Value) -> impl Iterator<Item = &mut Value> {
    let sites = records["sites"].as_object_mut().unwrap().values_mut();
    sites.flat_map(|knobs| knobs.as_object_mut().unwrap().values_mut())
}

#[test]
fn a_search_resumes_and_only_confirmed_records_change_the_code() {
    let shell = Shell::new();
    let mut tried = 0;
    for _ in 0..2 {
        let report = shell.json(&format!("{TUNE} --budget 0 --json"));
        assert_eq!([&report["rounds"], &report["rejected"]], [1, 0], "{report}");
        assert!(report["tried"].as_u64() > Some(1) && report["complete"] == false, "{report}");
        assert!(report["after_ms"].as_f64() <= report["before_ms"].as_f64(), "{report}");
        // Each record also lists the value that its first candidate had to beat.
        let listed = |record: &mut Value| record["tried"].as_array().unwrap().len() as u64 - 1;
        tried += report["tried"].as_u64().unwrap();
        assert_eq!(each_record(&mut records(&shell)).map(listed).sum::<u64>(), tried);
    }

    // What wins is up to the clock, so set the values here.
    let found = records(&shell);
    let artifact_with = |field: &str, position: usize| {
        let mut changed = found.clone();
        for record in each_record(&mut changed) {
            *record = json!({ field: record["tried"][position], "tried": [] });
        }
        shell.put("r.json", changed.to_string());
        shell.prints("compile digits.onnx --records r.json -o tuned.tsm");
        shell.prints("run tuned.tsm --inputs digits.safetensors --output out.npz");
        assert_digit_probabilities(&tensor_in(shell.path("out.npz"), "probabilities"), 10);
        shell.read("tuned.tsm")
    };
    shell.prints("compile digits.onnx -o plain.tsm");
    assert!(artifact_with("value", 0) != artifact_with("value", 1));
    assert!(artifact_with("proposed", 0) == shell.read("plain.tsm"));
}

#[test]
fn a_model_without_choices_is_complete_at_once() {
    let shell = Shell::new();
    let report = shell.json("tune loop.tsir --records r.json --json");
    assert!(report["rounds"] == 0 && report["complete"] == true, "{report}");
    shell.prints("bench loop.tsir --records r.json --runs 1");
}

#[test]
fn unsuitable_records_are_refused_and_left_alone() {
    let (shell, host) = (Shell::new(), Target::host().unwrap().name);
    let file = |version: u64, target: &str, sites: Value| {
        json!({ "version": version, "target": target, "sites": sites }).to_string()
    };
    for (text, cause) in [
        (file(1, host, json!({}))[..20].to_owned(), "is damaged"),
        (file(1, host, json!({ "x": { "unroll": 4 } })), "is damaged"),
        (file(2, host, json!([])), "version 2"),
        (file(1, "z80", json!({})), "tuned for the target z80"),
        (file(1, host, json!({ "x": { "warp": { "tried": [] } } })), "`warp`"),
    ] {
        shell.put("r.json", text);
        shell.refuses(TUNE, cause);
        shell.refuses("compile digits.onnx --records r.json -o out.tsm", cause);
    }
    shell.put("huge.json", vec![b' '; (64 << 20) + 1]);
    shell.refuses("run digits.onnx --records huge.json", "past the 64 MiB");
    shell.refuses("compile digits.onnx --records r.json -o r.json", "holds the records");
    shell.refuses("run digits.onnx --records absent.json", "cannot read absent.json");
    shell.refuses("tune digits.onnx --records absent/r.json", "does not exist");
    shell.exits(2, "tune digits.onnx");
    shell.exits(2, "tune digits.onnx --records r.json --budget nan");
}

#[test]
fn random_schedules_differ_and_give_the_same_results() {
    let pixels: Tensor = tensor_in(repository("examples/digits/inputs.safetensors"), "pixels");
    let shell = Shell::new();
    let artifacts = [1, 2].map(|seed| {
        let (compiler, host) = (Compiler::new().checked(true), Target::host().unwrap());
        let function = compiler.import(shell.path("digits.onnx")).unwrap();
        let model = compiler.compile_for_test(function, Tuning::random(seed), host).unwrap();
        let outputs = model.run([("pixels", pixels.clone())]).unwrap();
        assert_digit_probabilities(outputs.tensor("probabilities").unwrap(), 10);
        model.save(shell.path("random.tsm")).unwrap();
        shell.read("random.tsm")
    });
    assert!(artifacts[0] != artifacts[1]);
}
