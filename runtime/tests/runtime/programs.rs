//! Programs assembled by hand.

use tensmith_runtime::program::{Buffer, Cpu, Instr, IntOp, KernelEntry, Launch, Program};
use tensmith_runtime::{DType, Dim, Tensor, ValueType};

#[cfg(target_arch = "x86_64")]
pub const OBJECT: &[u8] = include_bytes!("../fixtures/kernels-x86_64.elf");
#[cfg(target_arch = "aarch64")]
pub const OBJECT: &[u8] = include_bytes!("../fixtures/kernels-aarch64.elf");

pub fn host() -> Cpu {
    Cpu { architecture: std::env::consts::ARCH.into(), features: Vec::new() }
}

pub fn floats(dims: &[Dim]) -> ValueType {
    ValueType::Tensor { dtype: DType::F32, dims: dims.to_vec() }
}

pub fn vector(values: &[f32]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

/// Gives `y[i] = exp(x[i]) + 10 * (i % 4 + 1) + n`, and a constant `w`.
pub fn exp_plus() -> Program {
    let mut program = Program::default();
    let ty = floats(&[Dim::Named("n".into())]);
    let x = program.input("x", ty.clone(), None);
    let (y, n, work) = (program.object(), program.int(), program.int());
    let [zero, four, cycles] = [0, 4, 100].map(|value| program.literal(value));
    let messages = vec!["the input is NaN".into()];
    let kernel = program.kernel(KernelEntry { symbol: "exp_plus".into(), messages });
    let buffers = [x, y].map(|object| Buffer { object, offset: zero }).to_vec();
    let launch = Launch {
        kernel,
        buffers,
        sizes: vec![n],
        tasks: n,
        scratch: four,
        work,
        flops: n,
        bytes: four,
        name: "exp_plus".into(),
        types: "f32[n] -> f32[n]".into(),
    };
    program.push(Instr::Dim { dst: n, tensor: x, axis: 0 }, "");
    program.push(Instr::Int { op: IntOp::Mul, dst: work, a: n, b: cycles }, "");
    program.push(Instr::Alloc { dst: y, dtype: DType::F32, dims: vec![n] }, "Exp_0");
    program.push(Instr::Launch(Box::new(launch)), "Exp_0");
    program.output("y", ty, y);
    program.constant(vector(&[9.0]));
    let w = program.constant(vector(&[1.0, 2.0, 3.0]));
    program.output("w", floats(&[Dim::Fixed(3)]), w);
    program.set_object_code(host(), vec![OBJECT.to_vec()]);
    program
}

/// What [`exp_plus`] gives for `n` zeros.
pub fn exp_plus_of_zeros(n: usize) -> Tensor {
    vector(&(0..n).map(|i| (1 + 10 * (i % 4 + 1) + n) as f32).collect::<Vec<_>>())
}
