//! Writes kernels by hand, and runs them.

use std::sync::Arc;

use tensmith_ir::runtime::program::{
    self, Cpu, Instr, KernelEntry, Launch, Program, host_has_feature,
};
use tensmith_ir::runtime::{Dim, Error, Model, ValueType};
use tensmith_ir::scalar::Fault;
use tensmith_ir::tir::{Address, Buffer, BufferId, Code, Rvalue, Stmt, Storage, Var, VarType};
use tensmith_ir::{DType, Expr, Sym, Target, Tensor};

const SCRATCH_BYTES: i64 = 4096;

pub fn task() -> Sym {
    Sym::size("t0")
}

pub fn at(buffer: BufferId, offset: impl Into<Expr>) -> Address {
    Address { buffer, offset: offset.into() }
}

/// Every named target that this machine can run.
pub fn runnable_targets() -> Vec<Target> {
    let arch = Target::host().unwrap().arch;
    let runs = |t: &Target| t.arch == arch && t.features.iter().all(|name| host_has_feature(name));
    let names = Target::NAMES.iter().filter(|&&name| name != "host");
    names.map(|name| Target::named(name).unwrap()).filter(runs).collect()
}

/// A kernel with the data to run it on.
pub struct Writer {
    pub code: Code,
    arguments: Vec<Tensor>,
    sizes: Vec<i64>,
}

impl Writer {
    pub fn new() -> Self {
        let (sizes, buffers, vars, body) = Default::default();
        let code = Code { sizes, task: task(), buffers, vars, body };
        Self { code, arguments: Vec::new(), sizes: Vec::new() }
    }

    pub fn buffer(&mut self, dtype: DType, len: usize, storage: Storage) -> BufferId {
        self.code.buffers.push(Buffer { dtype, len: len.into(), storage });
        BufferId(self.code.buffers.len() - 1)
    }

    /// A buffer that starts with these elements.
    pub fn argument(&mut self, dtype: DType, bits: impl IntoIterator<Item = u64>) -> BufferId {
        let bits: Vec<u64> = bits.into_iter().collect();
        let buffer = self.buffer(dtype, bits.len(), Storage::Argument(self.arguments.len()));
        self.arguments.push(Tensor::from_bits(dtype, &[bits.len()], bits).unwrap());
        buffer
    }

    pub fn numbers(&mut self, dtype: DType, numbers: impl IntoIterator<Item = i64>) -> BufferId {
        self.argument(dtype, numbers.into_iter().map(|n| dtype.encode_int(n.into())))
    }

    pub fn zeroed(&mut self, dtype: DType, len: usize) -> BufferId {
        self.argument(dtype, vec![0; len])
    }

    pub fn size(&mut self, symbol: Sym, value: i64) -> Expr {
        self.code.sizes.push(symbol);
        self.sizes.push(value);
        symbol.into()
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.code.body.push(stmt);
    }

    pub fn var(&mut self, dtype: DType, lanes: usize, rvalue: Rvalue) -> Var {
        let var = Var(self.code.vars.len());
        self.code.vars.push(VarType { dtype, lanes });
        self.push(Stmt::Let(var, rvalue));
        var
    }

    pub fn load(&mut self, address: Address, lanes: usize) -> Var {
        self.var(self.code.buffers[address.buffer.0].dtype, lanes, Rvalue::Load(address, None))
    }

    /// A new buffer that is given the value of `rvalue`.
    pub fn result(&mut self, dtype: DType, lanes: usize, rvalue: Rvalue) -> BufferId {
        let (buffer, var) = (self.zeroed(dtype, lanes), self.var(dtype, lanes, rvalue));
        self.push(Stmt::Store(at(buffer, 0), var, None));
        buffer
    }

    pub fn block(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.code.body);
        write(self);
        std::mem::replace(&mut self.code.body, outer)
    }

    pub fn repeat(
        &mut self,
        name: &str,
        end: impl Into<Expr>,
        write: impl FnOnce(&mut Self, Expr),
    ) {
        let symbol = Sym::size(name);
        let body = self.block(|w| write(w, symbol.into()));
        self.push(Stmt::For(symbol, 0.into(), end.into(), body));
    }

    pub fn object(&self, target: &Target) -> Vec<u8> {
        let kernels = [("kernel".to_owned(), Arc::new(self.code.clone()))];
        tensmith_codegen_llvm::compile(&kernels, target, &|_| {}).unwrap().remove(0)
    }

    pub fn run(&self, target: &Target, tasks: usize) -> Result<Memory, Error> {
        let mut program = Program::default();
        let messages = Fault::ALL.iter().map(|fault| fault.word().to_owned()).collect();
        let kernel = program.kernel(KernelEntry { symbol: "kernel".to_owned(), messages });
        let zero = program.literal(0);
        let (mut buffers, mut inputs) = (Vec::new(), Vec::new());
        for (position, tensor) in self.arguments.iter().enumerate() {
            let (name, dtype, len) = (position.to_string(), tensor.dtype(), tensor.len());
            let ty = ValueType::Tensor { dtype, dims: vec![Dim::Fixed(len)] };
            let object = program.input(&name, ty.clone(), None);
            program.output(&name, ty, object);
            buffers.push(program::Buffer { object, offset: zero });
            // The kernel writes in place, so each run gets its own copy.
            let copy = Tensor::from_bits(dtype, &[len], (0..len).map(|n| tensor.bits(n)))?;
            inputs.push((name, copy));
        }
        let sizes = self.sizes.iter().map(|&size| program.literal(size)).collect();
        let (tasks, scratch) = (program.literal(tasks as i64), program.literal(SCRATCH_BYTES));
        let (name, types) = Default::default();
        let launch = Launch {
            kernel,
            name,
            types,
            buffers,
            sizes,
            tasks,
            scratch,
            work: zero,
            flops: zero,
            bytes: zero,
        };
        program.push(Instr::Launch(Box::new(launch)), "test");
        let cpu = Cpu { architecture: std::env::consts::ARCH.to_owned(), features: Vec::new() };
        program.set_object_code(cpu, vec![self.object(target)]);
        let outputs = Model::from_program(program)?.run(inputs)?;
        let contents = self.code.buffers.iter().map(|buffer| match buffer.storage {
            Storage::Argument(position) => outputs.tensor(&position.to_string()).ok().cloned(),
            _ => None,
        });
        Ok(Memory(contents.collect()))
    }

    /// Runs one task on each target, and asserts the numbers that buffers then hold.
    pub fn assert_gives(&self, expected: &[(BufferId, Vec<i64>)]) {
        for target in runnable_targets() {
            let memory = self.run(&target, 1).unwrap();
            for (buffer, numbers) in expected {
                assert_eq!(&memory.numbers(*buffer), numbers, "{buffer:?} on {}", target.name);
            }
        }
    }
}

/// The arguments after a run.
pub struct Memory(Vec<Option<Tensor>>);

impl Memory {
    pub fn tensor(&self, buffer: BufferId) -> &Tensor {
        self.0[buffer.0].as_ref().unwrap()
    }

    pub fn numbers(&self, buffer: BufferId) -> Vec<i64> {
        let tensor = self.tensor(buffer);
        (0..tensor.len()).map(|n| tensor.dtype().decode_int(tensor.bits(n)) as i64).collect()
    }
}
