//! Small programs in the text form, with seeded weights and inputs.

use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use tensmith::ir::{Function, NodeKind};
use tensmith::{Compiler, DType, Model, Tensor, Value};

use crate::round_trip::{is_fused, read_back};

fn random_number(random: &mut Rng, dtype: DType) -> f64 {
    match dtype.int_range() {
        Some((least, most)) => random.i64(least.max(-128) as i64..=most.min(255) as i64) as f64,
        None => f64::from(random.i32(-999..1000)) / 1000.0,
    }
}

/// Parses `text`, in which `weights f32[2, 3]` stands for a seeded constant, and `small i8[2, 3]`
/// for one with half the range.
pub fn program(text: &str) -> Function {
    let mut random = Rng::with_seed(1);
    let lines = text.lines().map(|line| {
        let parts = line.split_once("= weights ").map(|(name, ty)| (name, ty, 1.0));
        let Some((name, ty, scale)) =
            parts.or(line.split_once("= small ").map(|(name, ty)| (name, ty, 0.5)))
        else {
            return line.to_owned();
        };
        let (dtype, dims) = ty.trim_end_matches(']').split_once('[').unwrap();
        let dtype: DType = dtype.parse().unwrap();
        let count: usize =
            dims.split(',').map(|dim| dim.trim().parse::<usize>().unwrap()).product();
        let element = |_| match random_number(&mut random, dtype) * scale {
            number if dtype.is_float() => format!("{number:?}"),
            number => format!("{}", number as i64),
        };
        format!(
            "{name}= constant {ty} {{{}}}",
            (0..count).map(element).collect::<Vec<_>>().join(", ")
        )
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    tensmith::ir::parse(&text, &tensmith_ops::registry()).unwrap_or_else(|error| panic!("{error}"))
}

/// A program, compiled with every access checked.
pub struct Compiled {
    pub function: Function,
    pub model: Model,
    /// The name of each kernel that it launches.
    pub kernels: Vec<String>,
}

pub fn compiled(text: &str) -> Compiled {
    compiled_by(Compiler::new(), text)
}

pub fn compiled_by(compiler: Compiler, text: &str) -> Compiled {
    let (function, kernels) = (program(text), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&kernels);
    let compiler = compiler.checked(true).after_pass(move |_, function| {
        if is_fused(function) {
            read_back(function);
        }
        let launches = function.body().nodes().iter().filter_map(|node| match node.kind() {
            NodeKind::Launch(kernel) => Some(kernel.name.clone()),
            _ => None,
        });
        *seen.lock().unwrap() = launches.collect();
    });
    let model =
        compiler.compile_function(function.clone()).unwrap_or_else(|error| panic!("{error}"));
    let kernels = kernels.lock().unwrap().clone();
    Compiled { function, model, kernels }
}

/// Random inputs, with these sizes for the dynamic dims.
pub fn seeded_inputs(function: &Function, sizes: &[(&str, i64)]) -> Vec<(String, Tensor)> {
    let mut random = Rng::with_seed(2);
    let size = |symbol: tensmith::ir::Sym| {
        sizes.iter().find(|size| size.0 == symbol.name()).map(|size| size.1)
    };
    let inputs = function.inputs().iter().map(|input| {
        let ty = function.ty(input.value()).as_tensor().unwrap();
        let shape: Vec<usize> =
            ty.dims().iter().map(|dim| dim.eval(&size).unwrap() as usize).collect();
        let bits = (0..shape.iter().product())
            .map(|_| ty.dtype().encode(random_number(&mut random, ty.dtype())));
        (input.name().to_owned(), Tensor::from_bits(ty.dtype(), &shape, bits).unwrap())
    });
    inputs.collect()
}

/// The function as it is scheduled for `target`, whose artifact goes to `artifact`. It can be
/// compiled again for this machine, with the other's vector width and tiles.
pub fn scheduled_for(target: &str, function: &Function, artifact: &Path) -> Function {
    let source = artifact.with_extension("tsir");
    std::fs::write(&source, function.to_string()).unwrap();
    let last = Arc::new(Mutex::new(function.clone()));
    let shown = last.clone();
    let compiler = Compiler::new().target(target).after_pass(move |_, function| {
        *shown.lock().unwrap() = function.clone();
    });
    compiler.compile_to_file(source, artifact).unwrap_or_else(|error| panic!("{target}: {error}"));
    last.lock().unwrap().clone()
}

impl Compiled {
    pub fn inputs(&self, sizes: &[(&str, i64)]) -> Vec<(String, Tensor)> {
        seeded_inputs(&self.function, sizes)
    }

    /// The largest difference from the interpreter, over the largest value.
    pub fn error(&self, sizes: &[(&str, i64)]) -> f64 {
        let inputs = self.inputs(sizes);
        let expected = tensmith::interpret(&self.function, inputs.clone()).unwrap();
        let found = self.model.run(inputs).unwrap_or_else(|error| panic!("{sizes:?}: {error}"));
        let error = |(found, expected): (Value, Value)| {
            let (found, expected) = (found.into_tensor().unwrap(), expected.into_tensor().unwrap());
            assert_eq!(found.shape(), expected.shape());
            let (found, expected) = (found.to_f64s(), expected.to_f64s());
            assert!(found.iter().all(|element| element.is_finite()), "{sizes:?}: not finite");
            let largest = expected.iter().fold(f64::MIN_POSITIVE, |most, e| e.abs().max(most));
            found.iter().zip(expected).fold(0.0, |most, (f, e)| ((f - e).abs() / largest).max(most))
        };
        found.into_values().into_iter().zip(expected).map(error).fold(0.0, f64::max)
    }

    #[track_caller]
    pub fn assert_agrees(&self, sizes: &[(&str, i64)]) {
        let error = self.error(sizes);
        assert!(error < 1e-5, "{sizes:?}: off by {error} of the largest value");
    }
}
