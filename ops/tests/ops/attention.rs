use tensmith_ir::{DType, Tensor};
use tensmith_ops::*;

use crate::harness::*;

/// Two queries that score three keys equally.
fn even_scores() -> Vec<Tensor> {
    vec![f32s(&[1, 2, 1], &[0, 0]), counting(&[1, 3, 1]), f32s(&[1, 3, 1], &[2, 4, 12])]
}

fn masked(window: AttentionWindow) -> impl Build {
    one(move |b, x| attention(b, [x[0], x[1], x[2]], None, x.get(3).copied(), &window))
}

#[test]
fn a_window_limits_what_each_query_sees() {
    let mut window = AttentionWindow::default();
    window.after = Some(0);
    check(masked(window), &even_scores(), &[f32s(&[1, 2, 1], &[2, 3])]);
    (window.before, window.first_query) = (Some(1), Some(1.into()));
    check(masked(window), &even_scores(), &[f32s(&[1, 2, 1], &[3, 8])]);
}

#[test]
fn a_query_that_sees_nothing_gives_zeros_but_nan_stays() {
    let mut inputs = even_scores();
    inputs.push(tensor(DType::Bool, &[2, 3], &[0, 0, 0, 1, 0, 1]));
    check(masked(AttentionWindow::default()), &inputs, &[f32s(&[1, 2, 1], &[0, 7])]);
    inputs[0] = f32s(&[1, 2, 1], &[0.0, f64::NAN]);
    check(masked(AttentionWindow::default()), &inputs, &[f32s(&[1, 2, 1], &[0.0, f64::NAN])]);
}

#[test]
fn neighbouring_query_heads_share_a_key() {
    let inputs = |heads| [counting(&[heads, 1, 1]), counting(&[2, 1, 1]), counting(&[2, 1, 1])];
    check(masked(AttentionWindow::default()), &inputs(4), &[f32s(&[4, 1, 1], &[1, 1, 2, 2])]);
    refused(masked(AttentionWindow::default()), &inputs(3), "multiple of");
}

#[test]
fn rotation_pairs_neighbours_or_halves() {
    let inputs = [counting(&[1, 5]), f32s(&[2], &[0, 1]), f32s(&[2], &[1, 0])];
    check(apply(Rotary { interleaved: true }), &inputs, &[f32s(&[1, 5], &[-2, 1, 3, 4, 5])]);
    check(apply(Rotary { interleaved: false }), &inputs, &[f32s(&[1, 5], &[-3, 2, 1, 4, 5])]);
}

#[test]
fn new_rows_go_where_each_entry_of_the_batch_ends() {
    let write = |length: i64| apply(WriteRows { axis: 1, length: length.into() });
    let past = f32s(&[2, 3], &[1.0, 2.0, 3.0, 4.0, f64::NAN, f64::NAN]);
    let inputs = |starts| [past.clone(), f32s(&[2, 1], &[7, 8]), i64s(&[2], starts)];
    check(write(4), &inputs(&[3, 1]), &[f32s(&[2, 4], &[1, 2, 3, 7, 4, 8, 0, 0])]);
    check(write(3), &inputs(&[2, 0]), &[f32s(&[2, 3], &[1, 2, 7, 8, 0, 0])]);
    for (length, starts) in [(3, &[3, 1]), (9, &[4, 1]), (4, &[0, -1])] {
        refused(write(length), &inputs(starts), "out of range");
    }
}

#[test]
fn each_entry_of_the_batch_loses_its_own_first_rows() {
    let evict = apply(EvictRows { axis: 1, length: 2.into() });
    check(evict, &[counting(&[2, 3]), i64s(&[2], &[0, 2])], &[f32s(&[2, 2], &[1, 2, 6, 0])]);
}
