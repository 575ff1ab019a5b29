//! Files that this runtime would not write, made by the rules of `docs/artifact.md`.

use std::fs;

use tensmith_runtime::program::Program;
use tensmith_runtime::{DType, Dim, Model, Result, ValueType};

use crate::assert_fails;
use crate::programs::{exp_plus, exp_plus_of_zeros, floats, vector};

const HEADER_SIZE: usize = 36;
const VERSION_1: &[u8] = include_bytes!("../fixtures/exp-plus-1.tsm");

/// Each one's name, whether it is required, and its contents.
type Sections = Vec<(String, bool, Vec<u8>)>;

fn saved(program: &Program) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    program.save(file.path()).unwrap();
    fs::read(file.path()).unwrap()
}

fn loaded(bytes: &[u8]) -> Result<Program> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    Program::load(file.path())
}

/// `file` with another body, and a header that fits it.
fn with_body(file: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let (start, weights) = file.split_at(usize::from_le_bytes(*file[16..].first_chunk().unwrap()));
    let mut body = start[HEADER_SIZE..].to_vec();
    change(&mut body);
    let mut file = [&start[..HEADER_SIZE], &body].concat();
    let weights_start = file.len().next_multiple_of(64);
    file.resize(weights_start, 0);
    file[16..24].copy_from_slice(&weights_start.to_le_bytes());
    file[24..32].copy_from_slice(&(weights_start + weights.len()).to_le_bytes());
    let checksum = crc32fast::hash(&file[16..]);
    file[12..16].copy_from_slice(&checksum.to_le_bytes());
    [&file, weights].concat()
}

fn change_list(list: &mut Vec<u8>, change: impl FnOnce(&mut Sections)) {
    let mut sections = postcard::from_bytes(list).unwrap();
    change(&mut sections);
    *list = postcard::to_stdvec(&sections).unwrap();
}

fn contents<'a>(sections: &'a mut Sections, name: &str) -> &'a mut Vec<u8> {
    &mut sections.iter_mut().find(|section| section.0 == name).unwrap().2
}

fn changing_body(change: impl FnOnce(&mut Sections)) -> Result<Program> {
    loaded(&with_body(&saved(&exp_plus()), |body| change_list(body, change)))
}

fn changing_entry(change: impl FnOnce(&mut Sections)) -> Result<Program> {
    changing_body(|body| change_list(contents(body, "entry"), change))
}

fn replace(bytes: &mut [u8], from: &[u8], to: &[u8]) {
    let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
    bytes[at..][..to.len()].copy_from_slice(to);
}

#[track_caller]
fn assert_runs(program: Result<Program>) {
    let outputs = Model::from_program(program.unwrap()).unwrap().run([("x", vector(&[0.0; 5]))]);
    let expected = [exp_plus_of_zeros(5).into(), vector(&[1.0, 2.0, 3.0]).into()];
    assert_eq!(outputs.unwrap().values(), expected);
}

#[test]
fn an_unknown_section_is_skipped_unless_it_is_required() {
    let add = |is_required| {
        move |sections: &mut Sections| {
            sections.insert(0, ("later".into(), is_required, vec![0xff; 99]))
        }
    };
    assert_runs(changing_body(add(false)));
    assert_runs(changing_entry(add(false)));
    assert_fails(changing_body(add(true)), "the section `later`, which needs an upgrade");
    assert_fails(changing_entry(add(true)), "the section `later`, which needs an upgrade");
}

#[test]
fn sections_may_come_in_any_order_and_have_more_fields() {
    assert_runs(changing_body(|sections| sections.reverse()));
    assert_runs(changing_entry(|sections| {
        sections.reverse();
        sections.iter_mut().for_each(|section| section.2.extend([0xff; 9]));
    }));
    assert_runs(changing_entry(|sections| {
        let bytecode = contents(sections, "bytecode");
        let mut steps: Vec<(String, Vec<u8>)> = postcard::from_bytes(bytecode).unwrap();
        steps.iter_mut().for_each(|(_, operands)| operands.push(0xff));
        *bytecode = postcard::to_stdvec(&steps).unwrap();
    }));
    assert_runs(changing_entry(|sections| sections.retain(|section| section.1)));
}

#[test]
fn what_a_later_release_adds_is_refused_by_name() {
    for (section, from, to, what) in [
        ("bytecode", "alloc", "spawn", "instruction"),
        ("bytecode", "mul", "pow", "integer operation"),
        ("signature", "f32", "c64", "dtype"),
        ("signature", "tensor", "string", "kind of value"),
    ] {
        let change = |all: &mut _| replace(contents(all, section), from.as_bytes(), to.as_bytes());
        assert_fails(changing_entry(change), &format!("the {what} `{to}`, which needs an upgrade"));
    }
}

#[test]
fn missing_and_repeated_parts_are_refused() {
    let without = |name| move |all: &mut Sections| all.retain(|section| section.0 != name);
    let repeat = |at| move |all: &mut Sections| all.extend_from_within(at..=at);
    assert_fails(changing_body(without("entry")), "no entry");
    assert_fails(changing_entry(without("bytecode")), "lacks the section `bytecode`");
    assert_fails(changing_body(repeat(0)), "the section `weights` twice");
    assert_fails(changing_body(repeat(1)), "two of one name");

    /// Each one's name, dtype, shape and offset.
    type Weights = Vec<(String, String, Vec<usize>, usize)>;
    let changing_weights = |change: fn(&mut Weights)| {
        changing_body(|sections| {
            let mut weights = postcard::from_bytes(contents(sections, "weights")).unwrap();
            change(&mut weights);
            *contents(sections, "weights") = postcard::to_stdvec(&weights).unwrap();
        })
    };
    assert_fails(changing_weights(|all| all.truncate(1)), "a weight is missing");
    assert_fails(changing_weights(|all| all[1].3 = 4), "not aligned");
    assert_fails(changing_weights(|all| all[1].3 = 1 << 20), "beyond the end");
    assert_fails(changing_weights(|all| all[1].3 = usize::MAX - 63), "malformed");
}

#[test]
fn version_1_gives_the_program_that_was_saved() {
    let (old, new) = (loaded(VERSION_1).unwrap(), exp_plus());
    assert_eq!((old.signature(), old.code()), (new.signature(), new.code()));
    assert_eq!((old.kernels(), old.constants()), (new.kernels(), new.constants()));
    assert_eq!(old.to_string(), new.to_string());
}

#[test]
fn a_malformed_body_under_a_right_checksum_never_panics() {
    for good in [VERSION_1.to_vec(), saved(&exp_plus())] {
        // Two constants and the gap after them.
        let body_size = good.len() - 3 * 64 - HEADER_SIZE;
        let mut refusals = String::new();
        for (at, patch) in (0..body_size - 8).flat_map(|at| [(at, &[100][..]), (at, &[0xff; 8])]) {
            let bytes = with_body(&good, |body| body[at..][..patch.len()].copy_from_slice(patch));
            let listed =
                loaded(&bytes).inspect(|program| assert!(program.to_string().contains("launch")));
            if let Err(error) = listed.and_then(Model::from_program) {
                refusals += &error.to_string();
            }
        }
        assert!(refusals.contains("bytecode refers to") && refusals.contains("is malformed"));
        assert!(good == VERSION_1 || refusals.contains("symbol is out of bounds"));
    }
}

#[test]
fn every_kind_of_type_is_kept() {
    let (optional, dtype) = (|content| ValueType::Optional(Box::new(content)), DType::F32);
    for content in [
        floats(&[]),
        ValueType::UnrankedTensor { dtype },
        ValueType::Sequence { dtype, dims: None },
        ValueType::Sequence { dtype, dims: Some(Vec::new()) },
    ] {
        let mut program = Program::default();
        program.input("x", content.clone(), Some(vector(&[1.0])));
        program.input("y", optional(content), None);
        assert_eq!(loaded(&saved(&program)).unwrap().signature(), program.signature());
    }
}

#[test]
fn dims_of_one_name_keep_their_own_sizes() {
    let mut program = Program::default();
    for (input, dim) in [("a", "n"), ("b", "n'1"), ("c", "n'1")] {
        program.input(input, floats(&[Dim::Named(dim.into())]), None);
    }
    let model = Model::from_program(loaded(&saved(&program)).unwrap()).unwrap();
    let run = |lengths: [usize; 3]| {
        model.run(["a", "b", "c"].into_iter().zip(lengths.map(|n| vector(&vec![0.0; n]))))
    };
    run([1, 2, 2]).unwrap();
    assert_fails(run([1, 2, 1]), "`n` is 1 here but 2 in `b`");
}

#[test]
fn optionals_of_version_1_cannot_nest() {
    // The type of `x` is the variant after its name. Number 3 is an optional.
    let nested = |depth: usize| {
        loaded(&with_body(VERSION_1, |body| {
            let at = body.windows(2).position(|window| window == b"\x01x").unwrap() + 2;
            body.splice(at..at, vec![3; depth]);
        }))
    };
    assert_eq!(nested(1).unwrap().signature().inputs()[0].ty().to_string(), "optional<f32[n]>");
    assert_fails(nested(2), "malformed");
    assert_fails(nested(1 << 20), "malformed");
}
