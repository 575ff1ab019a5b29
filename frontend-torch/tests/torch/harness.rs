//! Reads the fixtures that `fixtures/make.py` writes.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::PathBuf;

use safetensors::SafeTensors;
use tensmith_frontend_torch::{Options, import, import_bytes};
use tensmith_ir::runtime::Value;
use tensmith_ir::{DType, Function, Result, Tensor, interpret};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub type Tensors = BTreeMap<String, Tensor>;

pub fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.pt2"))
}

pub fn imported(name: &str) -> Function {
    let function =
        import(&path(name), &Options::default()).unwrap_or_else(|e| panic!("{name}: {e}"));
    tensmith_ir::verify(&function).unwrap();
    function
}

/// The fixture's tensors whose keys start with `prefix`, by the rest of their keys.
pub fn tensors(name: &str, prefix: &str) -> Tensors {
    let bytes = std::fs::read(path(name).with_extension("safetensors")).unwrap();
    let all = SafeTensors::deserialize(&bytes).unwrap();
    let chosen = all.iter().filter_map(|(key, view)| {
        let dtype: DType = view.dtype().to_string().to_lowercase().parse().unwrap();
        let tensor = Tensor::from_bytes(dtype, view.shape(), view.data()).unwrap();
        Some((key.strip_prefix(prefix)?.to_owned(), tensor))
    });
    chosen.collect()
}

pub fn run(function: &Function, inputs: &Tensors) -> Result<Tensors> {
    let given = function.inputs().iter().map(|input| inputs.get(input.name()).or(input.default()));
    let given: Vec<Value> = given.map(|tensor| tensor.unwrap().clone().into()).collect();
    let outputs = function.outputs().zip(interpret(function, &given)?);
    Ok(outputs.map(|((name, _), y)| (name.to_owned(), y.as_tensor().unwrap().clone())).collect())
}

/// Asserts that the fixture gives PyTorch's outputs, and no others, for each of its input sets.
pub fn check(name: &str) {
    check_function(name, &imported(name));
}

/// As [`check`], for the function that the fixture was imported as.
pub fn check_function(name: &str, function: &Function) {
    for set in 0.. {
        let expected = tensors(name, &format!("{set}/out/"));
        if expected.is_empty() {
            return assert!(set > 0, "{name} has no input sets");
        }
        let outputs = run(function, &tensors(name, &format!("{set}/in/"))).unwrap();
        assert!(outputs.keys().eq(expected.keys()), "{name} gives {:?}", outputs.keys());
        for (output, want) in &expected {
            assert_close(&format!("{name}, set {set}, {output}"), &outputs[output], want);
        }
    }
}

/// Integers and floats of 16 bits must be exact.
fn assert_close(what: &str, got: &Tensor, want: &Tensor) {
    assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{what}");
    if !want.dtype().is_float() {
        return assert_eq!(got.bytes(), want.bytes(), "{what}");
    }
    let tolerance = if want.dtype().size() < 4 { 0.0 } else { 2e-5 };
    let (got, want) = (got.to_f64s(), want.to_f64s());
    let is_close = |(x, y): (&f64, &f64)| {
        x == y
            || (x.is_nan() && y.is_nan())
            || (x - y).abs() <= tolerance * y.abs().clamp(1.0, 1e38)
    };
    assert!(got.iter().zip(&want).all(is_close), "{what}: {got:?}, not {want:?}");
}

pub fn assert_mentions(error: impl ToString, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

/// Runs a fixture on zeros of these shapes.
pub fn run_on(name: &str, shapes: &[&[usize]]) -> Result<()> {
    let zeros = shapes.iter().map(|shape| Tensor::zeros(DType::F32, shape).unwrap());
    let function = imported(name);
    let names = function.inputs().iter().map(|input| input.name().to_owned());
    run(&function, &names.zip(zeros).collect()).map(drop)
}

/// Imports a fixture after `edit` has seen each entry's name and contents.
pub fn edited(name: &str, edit: impl Fn(&mut String, &mut Vec<u8>)) -> Result<Function> {
    import_bytes(edited_file(name, edit), &Options::default())
}

/// A fixture's file after `edit` has seen each entry's name and contents.
pub fn edited_file(name: &str, edit: impl Fn(&mut String, &mut Vec<u8>)) -> Vec<u8> {
    let mut old = ZipArchive::new(std::fs::File::open(path(name)).unwrap()).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let mut entry = old.by_index(index).unwrap();
        let (mut name, mut bytes) = (entry.name().to_owned(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        edit(&mut name, &mut bytes);
        new.start_file(name, SimpleFileOptions::default()).unwrap();
        new.write_all(&bytes).unwrap();
    }
    new.finish().unwrap().into_inner()
}
