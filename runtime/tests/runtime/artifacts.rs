use std::fs;

use tensmith_runtime::program::{Cpu, Program};
use tensmith_runtime::{Model, Tensor, verify_artifact};

use crate::assert_fails;
use crate::programs::{OBJECT, exp_plus, exp_plus_of_zeros, floats, host, vector};

#[test]
fn a_loaded_model_survives_its_file_and_its_outputs_survive_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.tsm");
    exp_plus().save(&path).unwrap();
    let model = Model::load(&path).unwrap();
    let aligned = |constant: &Tensor| constant.bytes().as_ptr().addr().is_multiple_of(64);
    assert!(model.program().constants().iter().all(aligned));

    let bytes = fs::read(&path).unwrap();
    model.save(&path).unwrap();
    assert_eq!(fs::read(&path).unwrap(), bytes);
    Program::default().save(&path).unwrap();
    let outputs = model.run([("x", vector(&[0.0; 5]))]).unwrap();
    drop(model);
    assert_eq!(outputs.values(), [exp_plus_of_zeros(5).into(), vector(&[1.0, 2.0, 3.0]).into()]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_model_that_was_read_survives_writing_into_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.tsm");
    exp_plus().save(&path).unwrap();
    let model = Model::read(&path).unwrap();
    for contents in [vec![0; fs::read(&path).unwrap().len()], Vec::new()] {
        fs::write(&path, contents).unwrap();
        let outputs = model.run([("x", vector(&[0.0; 5]))]).unwrap();
        assert_eq!(
            outputs.values(),
            [exp_plus_of_zeros(5).into(), vector(&[1.0, 2.0, 3.0]).into()]
        );
    }
    assert_fails(Model::read(&path), "is not a Tensmith artifact");
}

#[test]
fn a_program_that_names_a_register_of_another_is_refused() {
    let mut program = Program::default();
    program.output("y", floats(&[]), Program::default().object());
    assert_fails(Model::from_program(program), "bytecode refers to");
}

#[test]
fn every_cut_and_every_changed_byte_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.tsm");
    exp_plus().save(&path).unwrap();
    verify_artifact(&path).unwrap();
    let good = fs::read(&path).unwrap();
    // Two constants and the gap after them.
    let weights_start = good.len() - 3 * 64;
    for at in 0..good.len() {
        let path = folder.path().join(at.to_string());
        fs::write(path.with_extension("cut"), &good[..at]).unwrap();
        assert_fails(Model::load(path.with_extension("cut")), "compile the model again");
        let mut damaged = good.clone();
        damaged[at] ^= 0x10;
        fs::write(&path, damaged).unwrap();
        assert_eq!(Model::load(&path).is_err(), at < weights_start, "byte {at}");
        assert!(verify_artifact(&path).is_err() && Model::read(&path).is_err(), "byte {at}");
    }
}

#[test]
fn file_errors_name_the_path() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("absent/model.tsm");
    assert_fails(Model::load(&path), &format!("cannot read {}", path.display()));
    assert_fails(exp_plus().save(&path), &format!("cannot write {}", path.display()));
}

#[test]
fn code_that_cannot_run_here_is_refused() {
    let link = |cpu: Cpu, object: &[u8]| {
        let mut program = exp_plus();
        program.set_object_code(cpu, vec![object.to_vec()]);
        Model::from_program(program)
    };
    assert_fails(link(Cpu { features: vec!["avx9000".into()], ..host() }, OBJECT), "(avx9000)");
    assert_fails(
        link(Cpu { architecture: "vax".into(), ..host() }, OBJECT),
        "the vax architecture",
    );
    assert_fails(link(host(), &OBJECT[..100]), "cannot load the model's code");

    let mut object = OBJECT.to_vec();
    let name = object.windows(4).position(|window| window == b"expf").unwrap();
    object[name..name + 4].copy_from_slice(b"puts");
    assert_fails(link(host(), &object), "undefined symbol `puts`");
}
