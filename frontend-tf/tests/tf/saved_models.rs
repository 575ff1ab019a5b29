//! The SavedModels that `fixtures/make_saved_models.py` writes.

use std::fs;
use std::path::{Path, PathBuf};

use tensmith_frontend_tf::{Options, import};

use crate::support::{run, scalar, tensor, types};

const FILES: [&str; 3] =
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[test]
fn a_loop_reads_variables_and_fills_a_list() {
    let function = import(&fixture("functions"), &Options::default()).unwrap();
    assert_eq!(types(&function), ["f32[x_0, 2]"]);
    let x = tensor(&[2, 2], &[1_f32, 2., 3., 4.]);
    assert_eq!(run(&function, &[x]).unwrap(), [[21., 62., 45., 190.]]);
}

#[test]
fn a_signature_is_chosen_by_name() {
    let with = |name| import(&fixture("functions"), &Options::default().with_signature(name));
    let function = with("choose").unwrap();
    for (index, expected) in [(0, [10., 20.]), (1, [3., 4.]), (7, [3., 4.]), (-1, [-2., -3.])] {
        assert_eq!(run(&function, &[scalar::<i32>(index)]).unwrap(), [expected]);
    }
    let message = with("absent").err().unwrap().to_string();
    assert!(message.contains("[\"choose\", \"serving_default\"]"), "{message}");
}

#[test]
fn tensorflow_1_has_two_kinds_of_variable() {
    let function = import(&fixture("session"), &Options::default()).unwrap();
    assert_eq!(function.inputs()[0].name(), "x");
    assert_eq!(run(&function, &[tensor(&[2], &[1_f32, 2.])]).unwrap(), [[12., 26.]]);
}

/// The error for a copy of a model in which `damage` has changed one file.
fn damaged(model: &str, file: &str, damage: fn(&mut Vec<u8>)) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("variables")).unwrap();
    for name in FILES {
        let mut bytes = fs::read(fixture(model).join(name)).unwrap();
        if name == file {
            damage(&mut bytes);
        }
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    import(folder.path(), &Options::default()).err().unwrap().to_string()
}

#[test]
fn damage_is_noticed() {
    // The second half of this model's data holds nothing that it needs.
    for file in FILES {
        let message = damaged("functions", file, |bytes| bytes.truncate(bytes.len() / 2));
        assert!(message.contains("truncated or damaged"), "{message}");
    }
    for file in &FILES[1..] {
        let message = damaged("session", file, |bytes| bytes[5] ^= 1);
        assert!(message.contains("checksum"), "{message}");
    }
}

#[test]
fn a_variable_may_be_cut_into_shards_or_partitions() {
    assert!(fixture("sharded/variables").read_dir().unwrap().count() > 3);
    for model in ["sharded", "partitioned"] {
        let function = import(&fixture(model), &Options::default()).unwrap();
        let expected: Vec<f64> = (1000..1300).map(f64::from).collect();
        assert_eq!(run(&function, &[scalar(1000_i32)]).unwrap(), [expected], "{model}");
    }
}

#[test]
fn a_pointer_in_place_of_any_file_is_named() {
    for file in FILES {
        let message = damaged("session", file, |bytes| {
            *bytes = b"version https://git-lfs.github.com/spec/v1\noid sha256:5e\nsize 4\n".into();
        });
        assert!(message.contains(file) && message.contains("git lfs pull"), "{message}");
    }
}

#[test]
fn the_main_op_runs_after_a_saver_that_reshapes_and_outputs_are_in_order() {
    let function = import(&fixture("initialised"), &Options::default()).unwrap();
    assert_eq!(run(&function, &[scalar(100_f32)]).unwrap(), [[109.], [117.]]);
}

#[test]
fn variables_that_a_loop_and_a_branch_assign_are_states() {
    let function = import(&fixture("streaming"), &Options::default()).unwrap();
    let states: Vec<_> = function.states().iter().map(|it| (it.input(), it.output())).collect();
    assert_eq!(states, [("total", "total_updated"), ("passes", "passes_updated")]);
    let first = [scalar(2_i32), scalar(3_f32)];
    assert_eq!(run(&function, &first).unwrap(), [[1.], [7.], [0.]]);
    let later = [&first[..], &[scalar(7_f32), scalar(4_i32)]].concat();
    assert_eq!(run(&function, &later).unwrap(), [[7.], [13.], [5.]]);
}
