//! What users stored with a release still opens, and means what it did.

use std::path::PathBuf;

use tensmith::runtime::program::{Artifact, Program};
use tensmith::runtime::{Error, builtins};
use tensmith::{Compiler, DType, Model, Tensor, Value};

use crate::support::{Shell, assert_digit_probabilities, repository, tensor_in};

fn released(name: &str) -> PathBuf {
    repository("tensmith/tests/released").join(name)
}

fn floats(elements: &[f32]) -> Tensor {
    Tensor::from_slice(&[elements.len()], elements).unwrap()
}

fn inputs(ids: [i64; 3]) -> [(&'static str, Value); 4] {
    [
        ("x", floats(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).reshaped(&[2, 3]).unwrap().into()),
        ("the ids", Tensor::from_slice(&[3], &ids).unwrap().into()),
        ("trips", Tensor::from_slice(&[], &[9i64]).unwrap().into()),
        ("list", vec![floats(&[20.0])].into()),
    ]
}

/// The values are worked out by hand, and the sums of functions by Python's `math`.
#[track_caller]
fn assert_runs_the_language(model: &Model) {
    let outputs = model.run(inputs([5, 0, 2])).unwrap();
    let elements = |name| outputs.tensor(name).unwrap().to_f64s();
    for (name, expected) in [
        ("shifted", &[0.5, 14.5, 32.5][..]),
        ("picked", &[6.0, 1.0, 3.0]),
        ("bits", &[25.0, 5.0, 13.0]),
        ("grown", &[61.0, 135.0, 9.0, 5.0]),
        ("sizes", &[4.0, 1.0, 2.0, 7.0]),
        ("form", &[2.0, 3.0]),
        ("given", &[0.0]),
        ("running", &[14.0, 46.0, 66.0]),
        ("best", &[32.0, 20.0]),
        ("places", &[1.0, 2.0]),
        ("peaks", &[6.0, 9.0, 12.0, 12.0, 12.0, 15.0]),
        ("flat", &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
    ] {
        assert_eq!(elements(name), expected, "{name}");
    }
    let more = outputs.get("more").unwrap().as_sequence().unwrap();
    assert_eq!(more, [floats(&[14.0, 32.0]), floats(&[20.0])]);
    for (name, tolerance) in [("single", 1e-5), ("double", 1e-13)] {
        let sums = [10.290444979661329, 12.322328714493928, 14.08247394289208];
        for (found, expected) in elements(name).into_iter().zip(sums) {
            assert!((found - expected).abs() < tolerance, "{name}: {found} is not {expected}");
        }
    }
    let error = model.run(inputs([5, 6, 2])).unwrap_err().to_string();
    assert!(error.starts_with("lookup: ") && error.contains("out of range"), "{error}");
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    released(folder).read_dir().unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn artifacts_of_every_version_run() {
    tensmith::runtime::vulkan::validate();
    let for_gpus = cfg!(target_arch = "x86_64").then_some("tsm-2-vulkan");
    for folder in ["tsm-1", "tsm-2"].into_iter().chain(for_gpus) {
        let mut ran = 0;
        for path in files_in(folder) {
            tensmith::runtime::verify_artifact(&path).unwrap();
            let artifact = Artifact::load(&path).unwrap();
            let entries = artifact.entries().iter().map(|entry| artifact.model(entry.name()));
            for loaded in entries.chain([Model::load(&path), Model::read(&path)]) {
                if path.file_name().unwrap().to_str().unwrap().starts_with(std::env::consts::ARCH) {
                    assert_runs_the_language(&loaded.unwrap());
                    ran += 1;
                } else {
                    let error = loaded.unwrap_err();
                    assert!(matches!(error, Error::UnsupportedCpu { .. }), "{error}");
                }
            }
        }
        assert!(ran > 0);
    }
}

#[test]
fn an_artifact_of_version_1_loses_nothing_when_it_is_saved_again() {
    let again = Shell::new();
    for path in files_in("tsm-1") {
        let old = Program::load(path).unwrap();
        old.save(again.path("m.tsm")).unwrap();
        let new = Program::load(again.path("m.tsm")).unwrap();
        let code = |p: &Program| (p.code().to_vec(), p.kernels().to_vec(), p.cpu().cloned());
        assert_eq!((code(&new), new.to_string()), (code(&old), old.to_string()));
        assert_eq!((new.signature(), new.constants()), (old.signature(), old.constants()));
        assert!(new.object_code() == old.object_code());
    }
}

/// So a runtime of that release runs whatever needs nothing newer.
#[test]
fn version_2_is_written_as_it_was_released() {
    let again = Shell::new();
    for path in files_in("tsm-2").chain(files_in("tsm-2-vulkan")) {
        Artifact::load(&path).unwrap().save(again.path("m.tsm")).unwrap();
        assert!(again.read("m.tsm") == std::fs::read(path).unwrap());
    }
}

#[test]
fn text_of_version_1_is_read() {
    assert_runs_the_language(&tensmith::compile(released("tsir-1/language.tsir")).unwrap());
    // The parser checks each result against the type that the file gives it.
    Compiler::new().import(released("tsir-1/operators.tsir")).unwrap();
}

#[test]
fn records_of_version_1_are_followed() {
    let shell = Shell::new();
    std::fs::copy(released("records-1/digits.json"), shell.path("r.json")).unwrap();
    shell.prints("compile digits.onnx --target x86-64-v2 -o plain.tsm");
    shell.prints("compile digits.onnx --target x86-64-v2 --records r.json -o tuned.tsm");
    assert!(shell.read("plain.tsm") != shell.read("tuned.tsm"));
    if cfg!(target_arch = "x86_64") {
        shell.prints("run tuned.tsm --inputs digits.safetensors --output out.npz");
        assert_digit_probabilities(&tensor_in(shell.path("out.npz"), "probabilities"), 10);
    }
}

#[test]
fn stored_names_keep_their_meaning() {
    let text = std::fs::read_to_string(released("names.txt")).unwrap();
    let names = |list: &str| -> Vec<&str> {
        text.lines().find_map(|line| line.strip_prefix(list)).unwrap().split(' ').collect()
    };
    let dtypes: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
    assert!(dtypes.starts_with(&names("dtypes: ")));
    assert!(DType::ALL.iter().zip(0..).all(|(&dtype, code)| builtins::dtype_code(dtype) == code));
    let is_unknown = |name| {
        builtins::call(name, Vec::new(), &[]).is_err_and(|e| e.to_string().contains("unknown"))
    };
    assert!(is_unknown("no.such") && !names("builtins: ").into_iter().any(is_unknown));
    for target in names("targets: ") {
        tensmith::ir::Target::named(target).unwrap();
    }
    Shell::new().prints(&format!("opt loop.tsir --passes {}", names("passes: ").join(",")));
}

#[test]
fn a_later_version_is_refused_by_its_number() {
    let shell = Shell::new();
    let mut artifact = std::fs::read(released("tsm-1/x86_64.tsm")).unwrap();
    artifact[8] = 99;
    shell.put("later.tsm", artifact);
    shell.put("later.tsir", "tsir 99\nfunc f() { return }");
    shell.put("later.json", r#"{"version": 99}"#);
    for words in ["later.tsm", "later.tsir", "loop.tsir --records later.json"] {
        shell.refuses(&format!("run {words}"), "version 99");
        shell.refuses(&format!("run {words}"), "upgrade");
    }
}
