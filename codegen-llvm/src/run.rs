//! Runs one kernel by itself, in a program of a single launch.

use std::sync::Arc;

use tensmith_ir::runtime::program::{self, Instr, KernelEntry, Launch, Program};
use tensmith_ir::runtime::{Dim, Model, ValueType};
use tensmith_ir::scalar::Fault;
use tensmith_ir::tir::{Code, Storage};
use tensmith_ir::{Error, Expr, Result, Target, Tensor};

const SYMBOL: &str = "kernel";

/// **Unstable.** Compiles a kernel for `target` and runs its tasks once, for tests and experiments.
///
/// It works on copies of `arguments`, which are given back as it left them. `sizes` are the values
/// of [`Code::sizes`]. The arguments must have the dtypes and lengths that the code declares.
/// Beyond that the code is trusted like any executable: nothing keeps it inside its buffers.
pub fn run(
    code: &Code,
    target: &Target,
    arguments: &[Tensor],
    sizes: &[i64],
    tasks: usize,
) -> Result<Vec<Tensor>> {
    code.verify()?;
    let scratch_bytes = check_buffers(code, arguments, sizes)?;
    let kernels = [(SYMBOL.to_owned(), Arc::new(code.clone()))];
    let objects = crate::compile(&kernels, target, &|_| {}).map_err(Error::unsupported)?;

    let mut program = Program::default();
    program.set_object_code(target.needs(), objects);
    let messages = Fault::ALL.iter().map(|fault| fault.message().to_owned()).collect();
    let zero = program.literal(0);
    let (mut buffers, mut inputs) = (Vec::new(), Vec::new());
    for (position, tensor) in arguments.iter().enumerate() {
        let (name, dtype, shape) = (position.to_string(), tensor.dtype(), tensor.shape());
        let ty = ValueType::Tensor { dtype, dims: shape.iter().copied().map(Dim::Fixed).collect() };
        let object = program.input(&name, ty.clone(), None);
        program.output(&name, ty, object);
        buffers.push(program::Buffer { object, offset: zero });
        inputs.push((name, Tensor::from_bytes(dtype, shape, tensor.bytes())?));
    }
    let launch = Launch {
        kernel: program.kernel(KernelEntry { symbol: SYMBOL.to_owned(), messages }),
        name: SYMBOL.to_owned(),
        types: String::new(),
        buffers,
        sizes: sizes.iter().map(|&size| program.literal(size)).collect(),
        tasks: program.literal(i64::try_from(tasks).map_err(Error::invalid)?),
        scratch: program.literal(scratch_bytes),
        work: zero,
        flops: zero,
        bytes: zero,
    };
    program.push(Instr::Launch(Box::new(launch)), SYMBOL);

    let outputs = Model::from_program(program)?.run(inputs)?;
    outputs.into_values().into_iter().map(|value| Ok(value.into_tensor()?)).collect()
}

/// Makes sure that the arguments are what the code declares, and gives the bytes of its scratch.
fn check_buffers(code: &Code, arguments: &[Tensor], sizes: &[i64]) -> Result<i64> {
    let is_negative_size =
        |(symbol, &value): (&tensmith_ir::Sym, &i64)| symbol.is_size() && value < 0;
    if sizes.len() != code.sizes.len() || code.sizes.iter().zip(sizes).any(is_negative_size) {
        return Err(Error::invalid(format!("the sizes {:?} cannot be {sizes:?}", code.sizes)));
    }
    let size = |symbol| code.sizes.iter().position(|&known| known == symbol).map(|n| sizes[n]);
    let evaluate =
        |expr: Expr| expr.eval(&size).ok_or_else(|| Error::limit(format!("`{expr}` overflows")));
    let mut scratch_bytes = 0;
    for buffer in &code.buffers {
        match buffer.storage {
            Storage::Argument(position) => {
                let (dtype, len) = (buffer.dtype, evaluate(buffer.len)?);
                let given = arguments.get(position).map(|it| (it.dtype(), it.len() as i64));
                if given != Some((dtype, len)) {
                    let cause = format!("argument {position} must have {len} elements of {dtype}");
                    return Err(Error::invalid(cause));
                }
            }
            Storage::Scratch(start) => {
                let end = evaluate(start + buffer.len * buffer.dtype.size())?;
                scratch_bytes = scratch_bytes.max(end);
            }
            _ => {}
        }
    }
    Ok(scratch_bytes)
}
