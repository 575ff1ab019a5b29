//! Artifacts with several entries, and the names of weights.

use tensmith_runtime::program::{Artifact, Program};
use tensmith_runtime::{DType, Model, Tensor, ValueType};

use crate::assert_fails;
use crate::programs::vector;

/// A program whose outputs are these constants.
fn giving(constants: &[(&str, &Tensor)]) -> Program {
    let mut program = Program::default();
    for (position, &(name, tensor)) in constants.iter().enumerate() {
        let register = program.named_constant(name, tensor.clone());
        let ty = ValueType::UnrankedTensor { dtype: tensor.dtype() };
        program.output(&position.to_string(), ty, register);
    }
    program
}

fn outputs(model: Model) -> Vec<Tensor> {
    let values = model.run::<&str, Tensor>([]).unwrap().into_values();
    values.into_iter().map(|value| value.into_tensor().unwrap()).collect()
}

fn names(artifact: &Artifact) -> Vec<&str> {
    artifact.weights().iter().map(|weight| weight.name()).collect()
}

#[test]
fn an_equal_weight_is_stored_once_and_is_in_memory_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("both.tsm");
    let large = || vector(&[0.5; 100_000]);
    let (one, two) = (vector(&[1.0]), vector(&[2.0]));
    let mut made = Artifact::new("a", giving(&[("large", &large()), ("bias", &one)]));
    made.add("b", giving(&[("bias", &two), ("the same", &large())])).unwrap();
    made.save(&path).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    assert!(bytes.len() < 402_000);

    for artifact in [made, Artifact::load(&path).unwrap(), Artifact::read(&path).unwrap()] {
        assert_eq!(names(&artifact), ["large", "bias", "bias #2"]);
        assert_eq!(artifact.entry("b").unwrap().weights(), [2, 0]);
        artifact.save(&path).unwrap();
        assert!(std::fs::read(&path).unwrap() == bytes);

        let models = ["a", "b"].map(|name| artifact.model(name).unwrap());
        drop(artifact);
        let [a, b] = models.map(outputs);
        assert_eq!((&a[..], &b[..]), (&[large(), one.clone()][..], &[two.clone(), large()][..]));
        assert_eq!(a[0].bytes().as_ptr(), b[1].bytes().as_ptr());
    }
    assert_eq!(outputs(Model::load(&path).unwrap()), [large(), one]);
}

#[test]
fn the_same_bytes_of_another_type_are_another_weight() {
    let zeros = |dtype, shape: &[usize]| Tensor::zeros(dtype, shape).unwrap();
    let others = [zeros(DType::I32, &[4]), zeros(DType::F32, &[2, 2])];
    let mut artifact = Artifact::new("a", giving(&[("w", &zeros(DType::F32, &[4]))]));
    artifact.add("b", giving(&[("w", &others[0]), ("w", &others[1])])).unwrap();
    assert_eq!(outputs(artifact.model("b").unwrap()), others);
}

#[test]
fn names_are_made_unique() {
    let one = vector(&[1.0]);
    let program = giving(&["w", "w #2", "w", "", "", "w #2"].map(|name| (name, &one)));
    let expected = ["w", "w #2", "w #3", "constant", "constant #2", "w #2 #2"];
    assert_eq!(names(&Artifact::new("a", program)), expected);
}

#[test]
fn an_entry_is_named_once() {
    let mut artifact = Artifact::new("a", Program::default());
    assert_fails(artifact.add("a", giving(&[("w", &vector(&[1.0]))])), "already has an entry `a`");
    assert!(artifact.weights().is_empty());
    assert_fails(artifact.model("b"), "no entry `b`; it has [\"a\"]");
}
