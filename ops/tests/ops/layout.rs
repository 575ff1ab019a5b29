use tensmith_ir::{Builder, DType, Expr, Sym, Type};
use tensmith_ops::*;

use crate::harness::*;

fn python_slice(length: i64, [start, end, step]: [i64; 3]) -> Vec<i32> {
    let back = i64::from(step < 0);
    let bound = |at: i64| (if at < 0 { at + length } else { at }).clamp(-back, length - back);
    let positions = std::iter::successors(Some(bound(start)), |at| at.checked_add(step));
    let inside = |&at: &i64| if step < 0 { at > bound(end) } else { at < bound(end) };
    positions.take_while(inside).map(|at| at as i32 + 1).collect()
}

#[test]
fn slices_clamp_as_python_does() {
    let bounds = [i64::MIN, -7, -1, 0, 2, i32::MAX.into(), i64::MAX];
    for (start, end) in bounds.iter().flat_map(|&start| bounds.map(|end| (start, end))) {
        for (length, step) in [(5, 1), (5, 2), (5, -3), (0, -1), (5, i64::MAX), (5, i64::MIN)] {
            let expected = python_slice(length, [start, end, step]);
            let sliced = one(|b, x| slice(b, x[0], 0, start, end, step));
            check(sliced, &[counting(&[length as usize])], &[f32s(&[expected.len()], &expected)]);
        }
    }
}

#[test]
fn a_slice_may_come_from_data() {
    for bounds in [[-4, i64::MAX, 2], [i64::MAX, i64::MIN, -2], [3, 1, 1], [-1, -7, i64::MIN]] {
        let expected = python_slice(5, bounds);
        let sliced = one(|b, x| {
            let read = b.read_ints(x[1])?;
            slice(b, x[0], 0, read[0], read[1], read[2])
        });
        check(
            sliced,
            &[counting(&[5]), i64s(&[3], &bounds)],
            &[f32s(&[expected.len()], &expected)],
        );
    }
}

#[test]
fn open_slices_keep_their_dim_and_need_no_check() {
    let mut b = Builder::new("open");
    let [batch, seq] = ["batch", "seq"].map(|name| Expr::from(Sym::size(name)));
    let x = b.input("x", Type::tensor(DType::F32, [batch, seq])).unwrap();
    assert_eq!(slice(&mut b, x, 1, 0, i64::MAX, 1).unwrap(), x);
    let reversed = slice(&mut b, x, 1, -1, i64::MIN, -1).unwrap();
    assert_eq!(b.dims(reversed).unwrap(), [batch, seq]);
    slice(&mut b, x, 1, 1, -1, 1).unwrap();
    slice(&mut b, x, 1, 0, i64::MAX, 2).unwrap();
    let function = b.finish([]).unwrap();
    assert!(function.body().nodes().iter().all(|node| node.op::<Slice>().is_some()), "{function}");
}

#[test]
fn a_slice_outside_its_input_is_refused() {
    refused(one(|b, x| narrow(b, x[0], 0, 2, 2)), &[counting(&[3])], "do not lie within");
    refused(one(|b, x| pick(b, x[0], 0, -4)), &[counting(&[3])], "out of range");
    refused(one(|b, x| narrow(b, x[0], 1, 0, 1)), &[counting(&[3])], "no axis 1");
}

#[test]
fn concat_takes_many_and_empty_pieces() {
    let whole = counting(&[2, 20]);
    let round_trip = one(|b, x| {
        let pieces = split(
            b,
            x[0],
            1,
            &[0, 1, 2, 1].repeat(5).into_iter().map(Expr::from).collect::<Vec<_>>(),
        )?;
        concat(b, &pieces, 1)
    });
    check(round_trip, std::slice::from_ref(&whole), std::slice::from_ref(&whole));
    let inputs = [counting(&[2]), counting(&[0]), counting(&[1])];
    check_symbolic(apply(Concat { axis: 0 }), &inputs, 3, &[f32s(&[3], &[1, 2, 1])]);
    refused(apply(Concat { axis: 0 }), &[counting(&[1, 2]), counting(&[1, 3])], "must be equal");
}

#[test]
fn pads_follow_their_mode() {
    let pad =
        |mode, before, after| apply(Pad { mode, before: exprs([before]), after: exprs([after]) });
    let x = [counting(&[3])];
    check(pad(PadMode::Reflect, 2, 1), &x, &[f32s(&[6], &[3, 2, 1, 2, 3, 2])]);
    check(pad(PadMode::Reflect, 5, 0), &x, &[f32s(&[8], &[2, 1, 2, 3, 2, 1, 2, 3])]);
    check(pad(PadMode::Symmetric, 4, 1), &x, &[f32s(&[8], &[3, 3, 2, 1, 1, 2, 3, 3])]);
    check(pad(PadMode::Edge, 2, -1), &x, &[f32s(&[4], &[1, 1, 1, 2])]);
    check(pad(PadMode::Wrap, -1, 3), &x, &[f32s(&[5], &[2, 3, 2, 3, 2])]);
    check(
        pad(PadMode::Constant, -1, 1),
        &[counting(&[3]), f32s(&[], &[9])],
        &[f32s(&[3], &[2, 3, 9])],
    );
    check(pad(PadMode::Reflect, 1, 1), &[counting(&[1])], &[f32s(&[3], &[1, 1, 1])]);
    refused(pad(PadMode::Edge, 1, 0), &[counting(&[0])], "empty axis");
    refused(pad(PadMode::Constant, -2, -2), &x, "negative");
}

#[test]
fn trilu_takes_any_diagonal() {
    let cases = [
        (true, 1, [0, 2, 3, 0, 0, 6]),
        (false, -1, [0, 0, 0, 4, 0, 0]),
        (true, i64::MIN, [1, 2, 3, 4, 5, 6]),
        (true, i64::MAX, [0; 6]),
        (false, i64::MAX, [1, 2, 3, 4, 5, 6]),
        (false, i64::MIN, [0; 6]),
    ];
    for (upper, diagonal, expected) in cases {
        let both = |b: &mut Builder, x: &[_]| {
            let diagonals = [diagonal.into(), b.read_int(x[1])?];
            diagonals.into_iter().map(|diagonal| b.op(Trilu { upper, diagonal }, &x[..1])).collect()
        };
        let expected = f32s(&[2, 3], &expected);
        check(both, &[counting(&[2, 3]), i64s(&[], &[diagonal])], &[expected.clone(), expected]);
    }
}

#[test]
fn axes_and_dims_may_come_from_data() {
    let with = |change: fn(&mut Builder, _, &[Expr]) -> _| {
        one(move |b, x| {
            let ints = b.read_ints(x[1])?;
            change(b, x[0], &ints)
        })
    };
    let (squeezed, unsqueezed) = (|| with(squeeze), || with(unsqueeze));
    check(squeezed(), &[counting(&[1, 2, 1, 3]), i64s(&[2], &[-2, 0])], &[counting(&[2, 3])]);
    check(unsqueezed(), &[counting(&[2, 3]), i64s(&[2], &[-1, 1])], &[counting(&[2, 1, 3, 1])]);
    check(with(reshape), &[counting(&[2, 6]), i64s(&[2], &[-1, 4])], &[counting(&[3, 4])]);
    refused(squeezed(), &[counting(&[1, 2]), i64s(&[1], &[1])], "cannot squeeze a dim of 2");
    refused(unsqueezed(), &[counting(&[2]), i64s(&[2], &[0, -3])], "named twice");
    refused(with(reshape), &[counting(&[2, 6]), i64s(&[2], &[-1, 5])], "cannot reshape");
}

#[test]
fn elements_move_and_repeat() {
    let x = [counting(&[2, 3])];
    check(one(|b, x| swap_axes(b, x[0], 0, 1)), &x, &[f32s(&[3, 2], &[1, 4, 2, 5, 3, 6])]);
    check(one(|b, x| flip(b, x[0], &[1])), &x, &[f32s(&[2, 3], &[3, 2, 1, 6, 5, 4])]);
    check(apply(Tile { repeats: exprs([2]) }), &[counting(&[2])], &[f32s(&[4], &[1, 2, 1, 2])]);
    check(
        apply(Expand { dims: exprs([2, 2]) }),
        &[counting(&[2, 1])],
        &[f32s(&[2, 2], &[1, 1, 2, 2])],
    );
    refused(apply(Transpose { perm: vec![0, 0] }), &x, "not an order");
    refused(apply(Expand { dims: exprs([2, 1]) }), &x, "cannot broadcast");
}

#[test]
fn blocks_move_between_depth_and_space() {
    let deep = [counting(&[1, 8, 1, 1])];
    for (order, wide) in [
        (BlockOrder::ChannelFirst, [1, 2, 3, 4, 5, 6, 7, 8]),
        (BlockOrder::ChannelLast, [1, 3, 5, 7, 2, 4, 6, 8]),
    ] {
        let wide = [f32s(&[1, 2, 2, 2], &wide)];
        check(apply(DepthToSpace { block: 2, order }), &deep, &wide);
        check(apply(SpaceToDepth { block: 2, order }), &wide, &deep);
    }
}

#[test]
fn patterns_are_generated() {
    let counted = || one(|b, x| range(b, x[0], x[1], x[2]));
    check(counted(), &[10, 3, -3].map(|n| i64s(&[], &[n])), &[i64s(&[3], &[10, 7, 4])]);
    check(counted(), &[1.0, 2.0, 0.4].map(|x| f32s(&[], &[x])), &[f32s(&[3], &[1.0, 1.4, 1.8])]);
    check(counted(), &[5, 3, 1].map(|n| i64s(&[], &[n])), &[i64s(&[0], &[])]);
    refused(counted(), &[1, 2, 0].map(|x| f32s(&[], &[x])), "step other than 0");
    let eye = Eye { dtype: DType::F32, rows: 2.into(), columns: 3.into(), diagonal: 1.into() };
    check(apply(eye), &[], &[f32s(&[2, 3], &[0, 1, 0, 0, 0, 1])]);
    let inputs = [i64s(&[3], &[0, -1, 2]), f32s(&[], &[5]), f32s(&[], &[7])];
    let one_hot = OneHot { axis: 1, depth: 2.into(), wraps: true };
    check(apply(one_hot), &inputs, &[f32s(&[3, 2], &[7, 5, 5, 7, 5, 5])]);
}
