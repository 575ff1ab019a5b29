use tensmith_runtime::builtins::{call, dtype_code};
use tensmith_runtime::{DType, Result, Tensor, Value};

use crate::assert_fails;

fn ints(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

fn scalars(values: &[i64]) -> Value {
    values.iter().map(|&value| ints(&[], &[value])).collect::<Vec<_>>().into()
}

fn apply<const N: usize>(name: &str, inputs: [Value; N], integers: &[i64]) -> Result<Value> {
    Ok(call(name, inputs.to_vec(), integers)?.remove(0))
}

#[test]
fn positions_count_from_either_end_and_leave_a_shared_input_alone() {
    let (list, nine) = (scalars(&[1, 2, 3]), Value::from(ints(&[], &[9])));
    let with_nine = |name, at: &[i64]| apply(name, [list.clone(), nine.clone()], at);
    assert_eq!(with_nine("sequence.insert", &[]).unwrap(), scalars(&[1, 2, 3, 9]));
    assert_eq!(with_nine("sequence.insert", &[-1]).unwrap(), scalars(&[1, 2, 9, 3]));
    assert_eq!(with_nine("sequence.set", &[-3]).unwrap(), scalars(&[9, 2, 3]));
    assert_eq!(apply("sequence.erase", [list.clone()], &[]).unwrap(), scalars(&[1, 2]));
    assert_eq!(apply("sequence.at", [list.clone()], &[-2]).unwrap(), ints(&[], &[2]).into());
    assert_fails(with_nine("sequence.insert", &[4]), "position 4 is out of range");
    assert_fails(with_nine("sequence.set", &[i64::MIN]), "out of range");
    assert_fails(with_nine("sequence.at", &[]), "position 9 is out of range");
    assert_fails(apply("sequence.erase", [scalars(&[])], &[]), "out of range");
    assert_eq!(list, scalars(&[1, 2, 3]));
}

#[test]
fn an_unshared_sequence_is_updated_in_place() {
    let list = scalars(&[1, 2]);
    let address = list.as_sequence().unwrap().as_ptr();
    let updated = call("sequence.set", vec![list, ints(&[], &[9]).into()], &[0]).unwrap();
    assert_eq!(updated[0].as_sequence().unwrap().as_ptr(), address);
}

#[test]
fn splitting_and_joining_are_inverses() {
    let matrix = Value::from(ints(&[2, 3], &[1, 2, 3, 4, 5, 6]));
    let split = |sizes: Tensor| apply("sequence.split", [matrix.clone(), sizes.into()], &[-1]);
    let pieces = split(ints(&[], &[2])).unwrap();
    assert_eq!(pieces, vec![ints(&[2, 2], &[1, 2, 4, 5]), ints(&[2, 1], &[3, 6])].into());
    assert_fails(apply("sequence.concat", [pieces.clone()], &[0]), "cannot join i64[2, 2] and");
    assert_fails(apply("sequence.stack", [pieces], &[1]), "cannot join");
    assert_eq!(
        apply("sequence.concat", [split(ints(&[3], &[1, 0, 2])).unwrap()], &[1]).unwrap(),
        matrix
    );
    assert_fails(split(ints(&[2], &[1, 1])), "do not add up");
    assert_fails(split(ints(&[], &[0])), "size 0");
    for axis in [0, 1, -1] {
        let slices = apply("sequence.unstack", [matrix.clone()], &[axis]).unwrap();
        assert_eq!(apply("sequence.stack", [slices], &[axis]).unwrap(), matrix);
    }
    let described = apply("sequence.stack", [scalars(&[])], &[0, dtype_code(DType::I64), 0, 3]);
    assert_eq!(described.unwrap(), ints(&[0, 3], &[]).into());
}

#[test]
fn an_empty_optional_has_no_content() {
    let none = apply("optional.none", [], &[]).unwrap();
    let present = apply("optional.has_value", [none.clone()], &[]).unwrap();
    assert_eq!(present, Tensor::from_slice(&[], &[false]).unwrap().into());
    assert_fails(apply("optional.get", [none], &[]), "the optional is empty");
}
