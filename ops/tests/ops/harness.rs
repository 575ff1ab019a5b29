//! Runs an operator through the interpreter, with fixed dims and with symbolic ones.

use tensmith_ir::{Builder, DType, Expr, Op, Result, Sym, Tensor, Type, Value, interpret};

pub fn tensor<T: Into<f64> + Copy>(dtype: DType, shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_bits(dtype, shape, values.iter().map(|&value| dtype.encode(value.into()))).unwrap()
}

pub fn f32s<T: Into<f64> + Copy>(shape: &[usize], values: &[T]) -> Tensor {
    tensor(DType::F32, shape, values)
}

pub fn i64s(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

/// `1, 2, 3, ..` as `f32`.
pub fn counting(shape: &[usize]) -> Tensor {
    f32s(shape, &(1..=shape.iter().product::<usize>() as i32).collect::<Vec<_>>())
}

pub fn exprs<const N: usize>(values: [i64; N]) -> Vec<Expr> {
    values.map(Expr::from).to_vec()
}

pub trait Build: Fn(&mut Builder, &[Value]) -> Result<Vec<Value>> {}
impl<F: Fn(&mut Builder, &[Value]) -> Result<Vec<Value>>> Build for F {}

/// Applies `op` to all the inputs.
pub fn apply(op: impl Op + Clone) -> impl Build {
    move |b: &mut Builder, inputs: &[Value]| b.apply(std::sync::Arc::new(op.clone()), inputs)
}

/// A builder of one result.
pub fn one(build: impl Fn(&mut Builder, &[Value]) -> Result<Value>) -> impl Build {
    move |b: &mut Builder, inputs: &[Value]| Ok(vec![build(b, inputs)?])
}

/// The results, where each dim of the first `symbolic` inputs is a symbol of its own.
pub fn run(build: &impl Build, inputs: &[Tensor], symbolic: usize) -> Result<Vec<Tensor>> {
    let mut b = Builder::new("test");
    let mut values = Vec::new();
    for (n, input) in inputs.iter().enumerate() {
        let dims = input.shape().iter().enumerate().map(|(axis, &dim)| match n < symbolic {
            true => Expr::from(Sym::size(&format!("n{n}_{axis}"))),
            false => dim.into(),
        });
        values.push(b.input(&format!("x{n}"), Type::tensor(input.dtype(), dims))?);
    }
    let results = build(&mut b, &values)?;
    let function = b.finish(results.into_iter().enumerate().map(|(n, y)| (format!("y{n}"), y)))?;
    let inputs: Vec<_> = inputs.iter().cloned().map(Into::into).collect();
    interpret(&function, &inputs)?.into_iter().map(|y| Ok(y.into_tensor()?)).collect()
}

/// Expects these results whether the first input's dims are fixed or symbolic.
#[track_caller]
pub fn check(build: impl Build, inputs: &[Tensor], expected: &[Tensor]) {
    check_symbolic(build, inputs, 1, expected);
}

/// As [`check`], with the dims of the first `symbolic` inputs.
#[track_caller]
pub fn check_symbolic(build: impl Build, inputs: &[Tensor], symbolic: usize, expected: &[Tensor]) {
    for symbolic in [0, symbolic] {
        let found = run(&build, inputs, symbolic).unwrap();
        let agree =
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| close(a, b));
        assert!(
            agree,
            "with {symbolic} symbolic inputs:\n   found {found:?}\nexpected {expected:?}"
        );
    }
}

fn close(found: &Tensor, expected: &Tensor) -> bool {
    if (found.dtype(), found.shape()) != (expected.dtype(), expected.shape())
        || !found.dtype().is_float()
    {
        return found == expected;
    }
    let near = |(a, b): (f64, f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= 1e-5 * b.abs())
    };
    found.to_f64s().into_iter().zip(expected.to_f64s()).all(near)
}

/// Expects an error that contains `cause`, whether the first input's dims are fixed or symbolic.
#[track_caller]
pub fn refused(build: impl Build, inputs: &[Tensor], cause: &str) {
    for symbolic in [0, 1] {
        let message = run(&build, inputs, symbolic).unwrap_err().to_string();
        assert!(message.contains(cause), "`{message}` lacks `{cause}`");
    }
}
