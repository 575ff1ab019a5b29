//! Quantised products on integer kernels, against the interpreter on the model as it is written.

use fastrand::Rng;
use tensmith::ir::{Builder, Function, Result, Sym, Target, Type, Value};
use tensmith::{Compiler, DType, RunOptions, Tensor};
use tensmith_ops::{Conv, Dequantize, MatMul, swap_axes};

use crate::programs::scheduled_for;
use crate::support::Shell;

/// Codes over the whole range, so that a sum of two products can pass 16 bits.
fn codes(random: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let count = shape.iter().product();
    Tensor::from_bits(dtype, shape, (0..count).map(|_| random.u64(..256))).unwrap()
}

/// Dequantises `x` with `count` parameters along its first axis. The scales are powers of two,
/// which keeps the interpreter's float sums exact.
fn dequantized(b: &mut Builder, random: &mut Rng, x: Value, count: usize) -> Result<Value> {
    let scales: Vec<f32> = (0..count).map(|_| 0.5f32.powi(random.i32(1..8))).collect();
    let scale = b.constant(Tensor::from_vec(&[count], scales)?)?;
    let zero_point = b.constant(codes(random, b.dtype(x)?, &[count]))?;
    b.op(Dequantize { to: DType::F32, axis: 0, block: None }, &[x, scale, zero_point])
}

/// A layer with a weight of `[outputs, ..]`: linear if that is a matrix, and else a convolution.
/// The weight must be too large to be folded into floats.
pub fn layer(dtypes: [DType; 2], input: &[usize], weight: &[usize]) -> Result<(Function, Tensor)> {
    let (mut b, random) = (Builder::new("layer"), &mut Rng::with_seed(1));
    b.set_folding(false);
    let dims = [Sym::size("n").into()].into_iter().chain(input[1..].iter().map(|&dim| dim.into()));
    let x = b.input("x", Type::tensor(dtypes[0], dims.collect::<Vec<tensmith::ir::Expr>>()))?;
    let w = b.constant(codes(random, dtypes[1], weight))?;
    let (x, w) = (dequantized(&mut b, random, x, 1)?, dequantized(&mut b, random, w, weight[0])?);
    let y = if weight.len() == 2 {
        let w = swap_axes(&mut b, w, 0, 1)?;
        b.op(MatMul, &[x, w])?
    } else {
        let (pads_before, pads_after) = (vec![1.into(), 0.into()], vec![1.into(), 2.into()]);
        let (strides, dilations, groups) = (vec![1, 2], vec![1, 1], input[1] / weight[1]);
        b.op(Conv { strides, dilations, pads_before, pads_after, groups }, &[x, w])?
    };
    Ok((b.finish([("y".to_owned(), y)])?, codes(random, dtypes[0], input)))
}

/// Runs `compiled` natively, expects exactly what `written` gives, and lists the launches.
#[track_caller]
fn launches_giving_the_same(compiled: Function, written: &Function, x: Tensor) -> Vec<String> {
    let expected = tensmith::interpret(written, [("x", x.clone())]).unwrap();
    let model = Compiler::new().checked(true).compile_function(compiled).unwrap();
    let outputs = model.run_with([("x", x)], &RunOptions::default().profile(true)).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().to_f64s(), expected[0].as_tensor().unwrap().to_f64s());
    outputs.profile().iter().map(|launch| format!("{}: {}", launch.name, launch.types)).collect()
}

#[test]
fn dequantised_operands_are_multiplied_as_integers() {
    use DType::{I8, U8};
    for (dtypes, input, weight) in [
        ([U8, I8], &[7, 60][..], &[37, 60][..]),
        ([I8, U8], &[2, 3, 7], &[301, 7]),
        ([I8, I8], &[2, 16, 3, 4], &[17, 16, 3, 3]),
        ([U8, U8], &[1, 32, 3, 4], &[24, 16, 2, 3]),
        ([U8, I8], &[1, 233, 3, 4], &[233, 1, 3, 3]),
    ] {
        let (function, x) = layer(dtypes, input, weight).unwrap();
        let launches = launches_giving_the_same(function.clone(), &function, x);
        let is_on_bytes = |launch: &&String| {
            launch.contains("contraction") && launch.contains(&format!("{}[", dtypes[1]))
        };
        let is_depthwise = weight[1] == 1;
        assert_eq!(
            launches.iter().filter(is_on_bytes).count(),
            usize::from(!is_depthwise),
            "{launches:#?}"
        );
    }
}

/// The kernels are scheduled for another CPU, and then compiled for this one.
#[test]
fn schedules_for_dot_product_instructions_are_exact() {
    let shell = Shell::new();
    for target in Target::NAMES.iter().filter(|name| name.contains('+')) {
        for (dtype, input, weight) in
            [(DType::U8, &[7, 60][..], &[37, 60][..]), (DType::I8, &[1, 16, 3, 4], &[17, 16, 3, 3])]
        {
            let (function, x) = layer([dtype, DType::I8], input, weight).unwrap();
            let scheduled = scheduled_for(target, &function, &shell.path("layer.tsm"));
            assert!(scheduled.to_string().contains("quad_sum"), "{target}, {dtype}");
            launches_giving_the_same(scheduled, &function, x);
        }
    }
}
