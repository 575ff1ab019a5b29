//! Branches, loops and sizes that come from data, compiled and compared with the interpreter.

use fastrand::Rng;
use tensmith::ir::{Builder, Expr, Function, LoopStep, Reduction, Result, Sym, Type, Value};
use tensmith::{Compiler, DType, Tensor};
use tensmith_ops::{Span, compress, concat, narrow, sequence, write_slice};

fn total(b: &mut Builder, x: Value) -> Result<Value> {
    let dims = b.dims(x)?;
    b.reduce(Reduction::Sum, &[], &dims, |k, _, r| k.load(x, r))
}

fn total_as_size(b: &mut Builder, x: Value) -> Result<Expr> {
    let total = total(b, x)?;
    b.read_int(total)
}

/// Adds random steps on vectors of integers, and gives two of the vectors then in scope.
fn random_region(b: &mut Builder, seed: u64, outer: &[Value], depth: u32) -> Result<Vec<Value>> {
    let mut random = Rng::with_seed(seed);
    let mut values = outer.to_vec();
    let pick = |random: &mut Rng, values: &[Value]| {
        values[random.usize(..values.len()).max(random.usize(..values.len()))]
    };
    for _ in 0..random.usize(1..6) + depth as usize {
        let [x, y] = [(); 2].map(|()| pick(&mut random, &values));
        let (n, m, seed) = (b.dims(x)?[0], b.dims(y)?[0], random.u64(..));
        let results = match random.usize(..if depth == 0 { 5 } else { 8 }) {
            0 => {
                let sum = total(b, y)?;
                vec![b.compute(&[n], |k, i| k.load(x, i) * k.load(x, i) + k.load(sum, &[]) + 1.0)?]
            }
            1 => {
                let joined = concat(b, &[x, y], 0)?;
                vec![narrow(b, joined, 0, 0, (n + m).minimum(40))?]
            }
            2 => {
                let mask = b.compute(&[n], |k, i| k.int(DType::I32, 2).lt(k.load(x, i)))?;
                vec![compress(b, x, mask, 0)?]
            }
            3 => {
                let update = narrow(b, y, 0, 0, n.minimum(m))?;
                vec![write_slice(b, x, &[Span::new(0, 1, n.minimum(m))], update)?]
            }
            4 => {
                let rows = [b.reshape(x, &[1.into(), n])?, b.reshape(y, &[1.into(), m])?];
                let list = sequence::construct(b, &rows)?;
                let row = sequence::at(b, list, n % 2)?;
                let length = b.dims(row)?[1];
                vec![b.reshape(row, &[length])?]
            }
            5 => {
                let condition = total_as_size(b, x)? % 2;
                b.branch(condition, &mut |b, taken| {
                    random_region(b, seed ^ u64::from(taken), &values, depth - 1)
                })?
            }
            _ => {
                let trips = total_as_size(b, x)? % 4;
                b.repeat(trips, &[x, y], &mut |b, _, carried| {
                    let carried = random_region(b, seed, &[&values, carried].concat(), depth - 1)?;
                    let again = (total_as_size(b, carried[0])? % 5).differs(1);
                    Ok(LoopStep { again, carried })
                })?
            }
        };
        values.extend(results);
    }
    Ok(vec![values[values.len() - 1], pick(&mut random, &values)])
}

fn build(body: impl FnOnce(&mut Builder, [Value; 2]) -> Result<Vec<Value>>) -> Function {
    let mut b = Builder::new("control");
    let inputs = [("x", "n"), ("y", "m")].map(|(name, length)| {
        b.input(name, Type::tensor(DType::I32, [Sym::size(length)])).unwrap()
    });
    let results = body(&mut b, inputs).unwrap();
    b.finish(results.into_iter().enumerate().map(|(n, value)| (format!("z{n}"), value))).unwrap()
}

fn inputs(x: &[i32], y: &[i32]) -> [(&'static str, Tensor); 2] {
    [("x", x), ("y", y)]
        .map(|(name, values)| (name, Tensor::from_slice(&[values.len()], values).unwrap()))
}

#[test]
fn random_programs_agree_with_the_interpreter() {
    for seed in 0..8 {
        let function = build(|b, inputs| random_region(b, seed, &inputs, 2));
        let model = Compiler::new().checked(seed % 2 == 0).compile_function(function.clone());
        let model = model.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{function}"));
        let mut random = Rng::with_seed(seed);
        for _ in 0..12 {
            let [x, y] = [(); 2]
                .map(|()| (0..random.usize(..20)).map(|_| random.i32(0..6)).collect::<Vec<_>>());
            let expected = tensmith::interpret(&function, inputs(&x, &y)).unwrap();
            let actual =
                model.run(inputs(&x, &y)).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert_eq!(actual.into_values(), expected, "seed {seed}: {x:?} {y:?}");
        }
    }
}

#[test]
fn threads_share_a_model_whose_loop_sometimes_fails() {
    // Appends the sum of the first `i` elements of `x`, for each `i` below the length of `y`.
    let function = build(|b, [x, y]| {
        let (trips, empty) = (b.dims(y)?[0], narrow(b, x, 0, 0, 0)?);
        b.repeat(trips, &[empty], &mut |b, i, carried| {
            b.set_source("Prefix");
            b.require(i.less_eq(b.dims(x)?[0]), "there are not {} elements", &[i])?;
            let prefix = narrow(b, x, 0, 0, i)?;
            let sum = total(b, prefix)?;
            let sum = b.reshape(sum, &[1.into()])?;
            Ok(LoopStep::counted(vec![concat(b, &[carried[0], sum], 0)?]))
        })
    });
    let model = &Compiler::new().compile_function(function).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..8 {
            scope.spawn(move || {
                let mut random = Rng::with_seed(seed);
                for _ in 0..100 {
                    let (n, trips) = (random.usize(..200), random.usize(..200));
                    let outcome = model.run(inputs(&vec![1; n], &vec![0; trips]));
                    if trips > n + 1 {
                        let expected = format!("Prefix: there are not {} elements", n + 1);
                        assert_eq!(outcome.unwrap_err().to_string(), expected);
                    } else {
                        let (outputs, expected) =
                            (outcome.unwrap(), Vec::from_iter(0..trips as i32));
                        assert_eq!(
                            outputs.tensor("z0").unwrap().as_slice::<i32>().unwrap(),
                            expected
                        );
                    }
                }
            });
        }
    });
}
