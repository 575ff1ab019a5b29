use tensmith_ir::{Builder, DType, Reduction, Tensor};
use tensmith_ops::*;

use crate::harness::*;

#[test]
fn gathers_count_from_the_end() {
    let with = |indices: Tensor| [counting(&[2, 3]), indices];
    let along = |axis, batch_dims| apply(Gather { axis, batch_dims });
    check(along(1, 0), &with(i64s(&[2], &[-1, 0])), &[f32s(&[2, 2], &[3, 1, 6, 4])]);
    check(along(1, 1), &with(i64s(&[2], &[-1, 0])), &[f32s(&[2], &[3, 4])]);
    check(
        apply(GatherElements { axis: 0 }),
        &with(i64s(&[1, 2], &[1, -2])),
        &[f32s(&[1, 2], &[4, 2])],
    );
    check(apply(GatherNd { batch_dims: 0 }), &with(i64s(&[1, 2], &[1, -1])), &[f32s(&[1], &[6])]);
    check(apply(GatherNd { batch_dims: 1 }), &with(i64s(&[2, 1], &[2, 0])), &[f32s(&[2], &[3, 4])]);
    let last_row = one(|b, x| {
        let index = b.number(DType::I32, -1.0)?;
        gather(b, x[0], index, 0)
    });
    check(&last_row, &[counting(&[2, 3])], &[f32s(&[3], &[4, 5, 6])]);
    refused(last_row, &[counting(&[0, 3])], "out of range");
}

#[test]
fn every_index_is_checked() {
    let wraps_to_minus_one = Tensor::from_slice(&[1], &[u64::MAX]).unwrap();
    for indices in
        [3, -4, i64::MIN].map(|n| i64s(&[1], &[n])).into_iter().chain([wraps_to_minus_one])
    {
        let inputs = [counting(&[3]), indices, counting(&[1])];
        refused(apply(Gather { axis: 0, batch_dims: 0 }), &inputs[..2], "out of range");
        refused(apply(ScatterElements { axis: 0, combine: None }), &inputs, "out of range");
    }
    let too_wide = [counting(&[2, 1]), i64s(&[1, 2], &[0, 0])];
    refused(apply(GatherElements { axis: 0 }), &too_wide, "has only 1");
}

#[test]
fn scatters_combine_repeated_indices() {
    for dtype in [DType::F32, DType::F16, DType::I8] {
        let inputs =
            [tensor(dtype, &[3], &[1, 2, 3]), i64s(&[2], &[1, -2]), tensor(dtype, &[2], &[5, -4])];
        for (combine, middle) in [
            (None, -4),
            (Some(Reduction::Sum), 3),
            (Some(Reduction::Product), -40),
            (Some(Reduction::Max), 5),
            (Some(Reduction::Min), -4),
        ] {
            let expected = tensor(dtype, &[3], &[1, middle, 3]);
            check(apply(ScatterElements { axis: 0, combine }), &inputs, &[expected]);
        }
    }
    let inputs = [counting(&[2, 2]), i64s(&[1, 1], &[-1]), f32s(&[1, 2], &[7, 8])];
    check(apply(ScatterNd { combine: None }), &inputs, &[f32s(&[2, 2], &[1, 2, 7, 8])]);
}

#[test]
fn a_slice_is_overwritten_and_the_input_is_not() {
    for (rows, columns, expected) in [
        (Span::new(0, 1, 2), Span::new(1, 1, 2), [1, 7, 8, 4, 7, 8]),
        (Span::new(1, 1, 1), Span::new(2, -2, 2), [1, 2, 3, 8, 5, 7]),
        (Span::new(2, 1, 0), Span::new(0, 1, 2), [1, 2, 3, 4, 5, 6]),
    ] {
        let write = |b: &mut Builder, x: &[_]| {
            Ok(vec![write_slice(b, x[0], &[rows, columns], x[1])?, x[0]])
        };
        let inputs = [counting(&[2, 3]), f32s(&[2], &[7, 8])];
        check(write, &inputs, &[f32s(&[2, 3], &expected), counting(&[2, 3])]);
    }
}

#[test]
fn sorting_is_stable_with_nan_largest() {
    let x = [f32s(&[5, 1], &[0.0, f64::NAN, -1.0, -0.0, 2.0])];
    let top = |k: i64, largest| apply(TopK { axis: 0, k: k.into(), largest });
    check(top(3, true), &x, &[f32s(&[3, 1], &[f64::NAN, 2.0, 0.0]), i64s(&[3, 1], &[1, 4, 0])]);
    check(top(3, false), &x, &[f32s(&[3, 1], &[-1, 0, 0]), i64s(&[3, 1], &[2, 0, 3])]);
    check(top(0, false), &x, &[counting(&[0, 1]), i64s(&[0, 1], &[])]);
    refused(top(6, true), &x, "cannot take 6 of 5");
    let extremes = [i64s(&[3], &[i64::MAX, i64::MAX - 1, i64::MIN])];
    check(one(|b, x| Ok(sort(b, x[0], 0, false)?.1)), &extremes, &[i64s(&[3], &[2, 1, 0])]);
}

#[test]
fn masks_select() {
    let mask = f32s(&[2, 2], &[0.0, f64::NAN, 3.0, -0.0]);
    check(apply(NonZero), &[mask], &[i64s(&[2, 2], &[0, 1, 1, 0])]);
    check(apply(NonZero), &[counting(&[0, 2])], &[i64s(&[0, 2], &[])]);
    check(apply(NonZero), &[counting(&[])], &[i64s(&[1, 0], &[])]);
    let inputs = [counting(&[2, 3]), tensor(DType::Bool, &[2], &[0, 1])];
    check(one(|b, x| compress(b, x[0], x[1], 1)), &inputs, &[f32s(&[2, 1], &[2, 5])]);
}

#[test]
fn unique_lists_in_each_order() {
    let distinct = |axis, order| {
        move |b: &mut Builder, x: &[_]| {
            let found = unique(b, x[0], axis, order)?;
            Ok(vec![found.values, found.first, found.inverse, found.counts])
        }
    };
    let vectors = |lists: [&[i64]; 4]| lists.map(|list| i64s(&[list.len()], list));
    let x = [i64s(&[5], &[7, 3, 3, 7, 0])];
    let sorted = vectors([&[0, 3, 7], &[4, 1, 0], &[2, 1, 1, 2, 0], &[1, 2, 2]]);
    check(distinct(0, UniqueOrder::Sorted), &x, &sorted);
    let seen = vectors([&[7, 3, 0], &[0, 1, 4], &[0, 1, 1, 0, 2], &[2, 2, 1]]);
    check(distinct(0, UniqueOrder::FirstSeen), &x, &seen);
    let runs = vectors([&[7, 3, 7, 0], &[0, 1, 3, 4], &[0, 1, 1, 2, 3], &[1, 2, 1, 1]]);
    check(distinct(0, UniqueOrder::Consecutive), &x, &runs);
    check(distinct(0, UniqueOrder::FirstSeen), &[i64s(&[0], &[])], &vectors([&[]; 4]));
    let mut columns = vectors([&[], &[1, 0], &[1, 0, 1], &[1, 2]]);
    columns[0] = i64s(&[2, 2], &[1, 1, 2, 5]);
    check(distinct(1, UniqueOrder::Sorted), &[i64s(&[2, 3], &[1, 1, 1, 5, 2, 5])], &columns);
}
