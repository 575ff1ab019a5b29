//! Hash tables, and the n-grams that are counted through them.

use tensmith_ir::runtime::builtins;
use tensmith_ir::{Builder, Tensor, Value};
use tensmith_ops::{Lookup, Repeated, Tally, count_ngrams};

use crate::harness::{check, check_symbolic, f32s, i64s, one, refused};

#[test]
fn nans_are_one_key_and_so_are_zeros() {
    let keys = f32s(&[4], &[f64::NAN, 0.0, 1.5, 1.5]);
    let queries = f32s(&[2, 2], &[-f64::NAN, -0.0, 1.5, 2.0]);
    for (repeated, position) in [(Repeated::First, 2), (Repeated::Last, 3)] {
        let expected = [i64s(&[2, 2], &[0, 1, position, -1])];
        let find = |b: &mut Builder, keys, x| Lookup::new(b, keys, repeated)?.positions(b, x);
        let of_constant = |b: &mut Builder, x: &[Value]| {
            let keys = b.constant(keys.clone())?;
            find(b, keys, x[0])
        };
        check(one(of_constant), std::slice::from_ref(&queries), &expected);
        let inputs = [keys.clone(), queries.clone()];
        check_symbolic(one(|b, x| find(b, x[0], x[1])), &inputs, 2, &expected);
    }
}

#[test]
fn a_key_that_is_absent_gives_the_default() {
    let values = || one(|b, x| Lookup::new(b, x[0], Repeated::First)?.values(b, x[1], x[2], x[3]));
    let (queries, default) = (i64s(&[2], &[i64::MIN, 4]), f32s(&[2], &[8, 9]));
    let with = |keys, values| [keys, queries.clone(), values, default.clone()];
    let inputs = with(i64s(&[2], &[7, i64::MIN]), f32s(&[2, 2], &[1, 2, 3, 4]));
    check(values(), &inputs, &[f32s(&[2, 2], &[3, 4, 8, 9])]);
    let inputs = with(i64s(&[0], &[]), f32s::<i32>(&[0, 2], &[]));
    check(values(), &inputs, &[f32s(&[2, 2], &[8, 9, 8, 9])]);
    refused(values(), &with(f32s(&[1], &[7]), f32s(&[1, 2], &[1, 2])), "its keys are f32");
}

/// Artifacts hold slots, so a change of the hash would make them lose their keys.
#[test]
fn the_slots_of_a_table_stay_as_they_are_stored() {
    let slots = |keys| builtins::call("lookup.slots", vec![keys], &[0]).unwrap().remove(0);
    let slots = |keys| slots(keys).as_tensor().unwrap().as_slice::<i32>().unwrap().to_vec();
    assert_eq!(slots(i64s(&[4], &[1, -2, 3, 1 << 40]).into()), [-1, -1, -1, -1, -1, 1, 0, 2, 3]);
    assert_eq!(
        slots(f32s(&[4], &[1.0, -2.0, 0.0, f64::NAN]).into()),
        [-1, -1, 1, 0, -1, 2, 3, -1, -1]
    );
    assert_eq!(
        slots(tensmith_ir::Strings::new(&[4], ["a", "b", "c", "d"]).unwrap().into()),
        [-1, -1, 3, -1, -1, 1, 0, 2, -1]
    );
}

#[test]
fn slots_that_are_not_the_keys_own_are_an_error() {
    for slots in [&[][..], &[0, 0], &[1], &[-2]] {
        let slots = Tensor::from_slice::<i32>(&[slots.len()], slots).unwrap();
        let inputs = [i64s(&[1], &[5]), slots, i64s(&[1], &[6])].map(Into::into);
        let error = builtins::call("lookup.find", inputs.into(), &[]).unwrap_err();
        assert!(error.to_string().contains("not those of its keys"), "{error}");
    }
}

#[test]
fn ngrams_skip_evenly_and_single_tokens_count_once() {
    let ngrams: [(&[u32], _, _); 3] = [(&[1], 0, 1.0), (&[1, 2], 1, 1.0), (&[1, 2, 3], 2, 1.0)];
    let tokens = [i64s(&[2, 5], &[1, 2, 2, -1, 3, 2, 1, 1, 2, 3])];
    for (skips, expected) in [(0, [1, 1, 0, 2, 1, 1]), (i64::MAX, [1, 2, 1, 2, 2, 1])] {
        let count = one(|b, x| count_ngrams(b, x[0], ngrams, 3.into(), skips.into(), Tally::Each));
        check(count, &tokens, &[f32s(&[2, 3], &expected)]);
    }
}
