use tensmith_ir::{Builder, DType, PartialDims, PartialType, Type};
use tensmith_ops::{optional, sequence};

use crate::harness::*;

#[test]
fn tensors_of_different_sizes_come_back_out() {
    let build = |b: &mut Builder, x: &[_]| {
        let list = sequence::construct(b, &x[..1])?;
        let list = sequence::insert(b, list, x[1], Some(0.into()))?;
        let length = sequence::length(b, list)?;
        let last = sequence::at(b, list, length - 1)?;
        assert_eq!(b.rank(last)?, 1);
        Ok(vec![last, sequence::concat(b, list, -1)?])
    };
    check(build, &[counting(&[3]), f32s(&[1], &[9])], &[counting(&[3]), f32s(&[4], &[9, 1, 2, 3])]);
}

#[test]
fn pieces_are_joined_again() {
    let restacked = || {
        one(|b, x| {
            let rows = sequence::unstack(b, x[0], 0)?;
            sequence::stack(b, rows, 1)
        })
    };
    check(restacked(), &[counting(&[2, 2])], &[f32s(&[2, 2], &[1, 3, 2, 4])]);
    check(restacked(), &[counting(&[0, 2])], &[counting(&[2, 0])]);
    let last_piece = one(|b, x| {
        let size = b.number(DType::I64, 2.0)?;
        let pieces = sequence::split(b, x[0], size, 0)?;
        sequence::at(b, pieces, (-1).into())
    });
    check(last_piece, &[counting(&[3])], &[f32s(&[1], &[3])]);
}

#[test]
fn a_sequence_has_one_dtype() {
    let mixed = one(|b, x| {
        let list = sequence::empty(b, PartialType::new(DType::I64, PartialDims::Empty))?;
        sequence::insert(b, list, x[0], None)
    });
    refused(mixed, &[counting(&[1])], "a sequence of i64 cannot hold f32");
}

#[test]
fn only_a_full_optional_has_content() {
    let full = |b: &mut Builder, x: &[_]| {
        let wrapped = optional::some(b, x[0])?;
        Ok(vec![optional::has_value(b, wrapped)?, optional::get(b, wrapped)?])
    };
    check(full, &[counting(&[2])], &[tensor(DType::Bool, &[], &[1]), counting(&[2])]);
    let empty = one(|b, _| {
        let content = PartialType::new(DType::F32, PartialDims::Ranked(vec![None]));
        let nothing = optional::none(b, Type::Optional(content))?;
        optional::get(b, nothing)
    });
    refused(empty, &[], "the optional is empty");
}
