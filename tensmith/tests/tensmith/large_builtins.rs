//! The builtins on inputs that are large enough for their threads and their faster algorithms. The
//! interpreter calls the same builtins, so each is compared with a plain loop.

use std::collections::BTreeMap;

use fastrand::Rng;
use tensmith::ir::{Builder, Expr, Function, Reduction, Sym, Type};
use tensmith::{Compiler, DType, Model, Tensor};
use tensmith_ops as ops;

use crate::programs::program;

fn compile(function: Function) -> Model {
    let model = Compiler::new().compile_function(function).unwrap();
    model.set_threads(3);
    model
}

fn outputs(model: &Model, inputs: &[(&str, Tensor)]) -> Vec<Vec<f64>> {
    let values = model.run(inputs.to_vec()).unwrap().into_values();
    values.into_iter().map(|value| value.into_tensor().unwrap().to_f64s()).collect()
}

/// Whole numbers below `limit`, so that many are equal and sums are exact.
fn numbers(count: usize, limit: i32) -> Vec<f64> {
    let mut random = Rng::with_seed(count as u64);
    (0..count).map(|_| random.i32(0..limit).into()).collect()
}

fn tensor(dtype: DType, shape: &[usize], numbers: &[f64]) -> Tensor {
    Tensor::from_bits(dtype, shape, numbers.iter().map(|&number| dtype.encode(number))).unwrap()
}

#[test]
fn top_k_keeps_equal_elements_in_order_and_nan_first() {
    for (dtype, k, largest) in
        [(DType::F32, 5, true), (DType::F32, 300, false), (DType::I64, 40, true)]
    {
        let model = compile(program(&format!(
            "func f(%x: {dtype}[m, n]) {{
               %values, %positions = top_k(%x, axis=1, k={k}, largest={largest})
               return %positions
             }}"
        )));
        for (rows, length, limit) in [(1, 200_003, 50_000), (70, 1000, 7), (3, 300, 1 << 20)] {
            let mut x: Vec<f64> =
                numbers(rows * length, limit).iter().map(|own| own - 3.0).collect();
            if dtype.is_float() {
                (x[17], x[length - 1], x[40]) = (f64::NAN, f64::NEG_INFINITY, -0.0);
            }
            let expected = x.chunks(length).flat_map(|row| {
                let mut order: Vec<usize> = (0..length).collect();
                let sign = if largest { -1.0 } else { 1.0 };
                let key = |at: usize| sign * if row[at].is_nan() { f64::MAX } else { row[at] };
                order.sort_by(|&a, &b| key(a).partial_cmp(&key(b)).unwrap());
                order.into_iter().take(k).map(|at| at as f64)
            });
            let found = outputs(&model, &[("x", tensor(dtype, &[rows, length], &x))]);
            assert!(found[0].iter().copied().eq(expected), "{dtype} {k} of {rows}x{length}");
        }
    }
}

#[test]
fn non_zero_lists_coordinates_in_order() {
    let model = compile(program("func f(%x: f32[m, n]) {\n%y = non_zero(%x)\nreturn %y\n}"));
    for (rows, length, limit) in [(301, 997, 2), (70_001, 3, 50), (1, 130, 2)] {
        let x: Vec<f64> =
            numbers(rows * length, limit).iter().map(|&own| f64::from(own == 0.0)).collect();
        let places = (0..x.len()).filter(|&at| x[at] != 0.0);
        let expected = places.flat_map(|at| [at / length, at % length]).map(|own| own as f64);
        let found = outputs(&model, &[("x", tensor(DType::F32, &[rows, length], &x))]);
        assert!(found[0].iter().copied().eq(expected), "{rows}x{length}");
    }
}

#[test]
fn running_sums_along_each_axis() {
    let shape = [70, 33, 61];
    let x = numbers(shape.iter().product(), 9);
    for axis in 0..3 {
        let model = compile(program(&format!(
            "func f(%x: f32[a, b, c]) {{
               %y = scan(%x, kind=sum, axis={axis}, exclusive=false, reverse=false)
               return %y
             }}"
        )));
        let (mut expected, step) = (x.clone(), shape[axis + 1..].iter().product::<usize>());
        for at in (0..x.len()).filter(|at| at / step % shape[axis] > 0) {
            expected[at] += expected[at - step];
        }
        assert!(outputs(&model, &[("x", tensor(DType::F32, &shape, &x))])[0] == expected, "{axis}");
    }
}

#[test]
fn scatters_apply_repeated_indices_in_order() {
    for combine in ["", ", combine=sum", ", combine=max"] {
        let model = compile(program(&format!(
            "func f(%x: f32[r, c], %at: i64[n, 1], %new: f32[n, c]) {{
               %y = scatter_nd(%x, %at, %new{combine})
               return %y
             }}"
        )));
        for (rows, columns, count) in [(900, 40, 9000), (50, 1, 200_000), (9000, 16, 3)] {
            let (x, new) = (numbers(rows * columns, 5), numbers(count * columns, 11));
            let (at, mut expected) = (numbers(count, rows as i32), x.clone());
            for (place, &update) in new.iter().enumerate() {
                let own = &mut expected[at[place / columns] as usize * columns + place % columns];
                *own = match combine {
                    "" => update,
                    ", combine=sum" => *own + update,
                    _ => own.max(update),
                };
            }
            let inputs = [
                ("x", tensor(DType::F32, &[rows, columns], &x)),
                ("at", tensor(DType::I64, &[count, 1], &at)),
                ("new", tensor(DType::F32, &[count, columns], &new)),
            ];
            assert!(outputs(&model, &inputs)[0] == expected, "{rows}x{columns}{combine}");
        }
    }
}

#[test]
fn unique_counts_each_value() {
    let mut b = Builder::new("f");
    let x = b.input("x", Type::tensor(DType::I64, [Sym::size("n")])).unwrap();
    let own = ops::unique(&mut b, x, 0, ops::UniqueOrder::Sorted).unwrap();
    let results = [("values", own.values), ("first", own.first), ("counts", own.counts)];
    let model = compile(b.finish(results.map(|(name, value)| (name.to_owned(), value))).unwrap());
    for limit in [3, 40_000, i32::MAX] {
        let x: Vec<f64> = numbers(300_000, limit).iter().map(|own| own * 1000.0 - 2000.0).collect();
        let mut seen = BTreeMap::new();
        for (at, &value) in x.iter().enumerate() {
            seen.entry(value as i64).or_insert([value, at as f64, 0.0])[2] += 1.0;
        }
        let found = outputs(&model, &[("x", tensor(DType::I64, &[x.len()], &x))]);
        for (part, found) in found.into_iter().enumerate() {
            assert!(found.into_iter().eq(seen.values().map(|own| own[part])), "{limit}");
        }
    }
}

#[test]
fn bags_of_unequal_sizes_are_summed() {
    let mut b = Builder::new("f");
    let [ids, starts] = [("ids", "n"), ("starts", "bags")]
        .map(|(name, dim)| b.input(name, Type::tensor(DType::I64, [Sym::size(dim)])).unwrap());
    let table = b.input("table", Type::tensor(DType::F32, [50, 21])).unwrap();
    let bags =
        ops::Bags::new(&mut b, [ids, starts], Sym::size("bags").into(), Expr::from(7)).unwrap();
    let sums = bags.reduce(&mut b, Reduction::Sum, table, None).unwrap();
    let model = compile(b.finish([("y".to_owned(), sums)]).unwrap());

    let (table, ids, edges) =
        (numbers(50 * 21, 9), numbers(900, 50), [0, 0, 1, 700, 700, 731, 900]);
    let expected = edges.windows(2).flat_map(|bag| {
        let members = ids[bag[0]..bag[1]].iter().filter(|&&id| id != 7.0);
        let table = &table;
        (0..21).map(move |column| {
            members.clone().map(|&id| table[id as usize * 21 + column]).sum::<f64>()
        })
    });
    let inputs = [
        ("ids", tensor(DType::I64, &[900], &ids)),
        ("starts", tensor(DType::I64, &[6], &edges.map(|edge| edge as f64)[..6])),
        ("table", tensor(DType::F32, &[50, 21], &table)),
    ];
    assert!(outputs(&model, &inputs)[0].iter().copied().eq(expected));
}

#[test]
fn suppression_goes_on_past_its_first_candidates() {
    let (count, classes, limit) = (3000, 5, 40);
    let mut b = Builder::new("f");
    let boxes = b.input("boxes", Type::tensor(DType::F32, [1, count, 4])).unwrap();
    let scores = b.input("scores", Type::tensor(DType::F32, [1, classes, count])).unwrap();
    let overlap = b.number(DType::F32, 0.25).unwrap();
    let taken =
        ops::non_max_suppression(&mut b, boxes, scores, limit.into(), overlap, None).unwrap();
    let model = compile(b.finish([("y".to_owned(), taken)]).unwrap());

    // Squares with sides of 8, so crowded that most are dropped.
    let (corners, scores) = (numbers(2 * count, 28), numbers(classes * count, 500));
    let corners: &[[f64; 2]] = corners.as_chunks().0;
    let boxes: Vec<f64> = corners.iter().flat_map(|&[y, x]| [y, x, y + 8.0, x + 8.0]).collect();
    let overlaps = |a: usize, b: usize| {
        let side = |axis: usize| (8.0 - (corners[a][axis] - corners[b][axis]).abs()).max(0.0);
        side(0) * side(1) / (128.0 - side(0) * side(1)) > 0.25
    };
    let mut expected = Vec::new();
    for (class, scores) in scores.chunks(count).enumerate() {
        let (mut order, mut taken): (Vec<usize>, Vec<usize>) = ((0..count).collect(), Vec::new());
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for next in order {
            if taken.len() < limit && !taken.iter().any(|&earlier| overlaps(earlier, next)) {
                taken.push(next);
            }
        }
        expected.extend(taken.into_iter().flat_map(|own| [0.0, class as f64, own as f64]));
    }
    let inputs = [
        ("boxes", tensor(DType::F32, &[1, count, 4], &boxes)),
        ("scores", tensor(DType::F32, &[1, classes, count], &scores)),
    ];
    assert_eq!(outputs(&model, &inputs)[0], expected);
}
