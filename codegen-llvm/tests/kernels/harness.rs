//! Runs kernels, which are given as text or generated.

use tensmith_ir::tir::{Address, Buffer, BufferId, Code, Rvalue, Stmt, Storage, Var, VarType};
use tensmith_ir::{DType, Expr, Result, Sym, Target, Tensor};

/// What an output holds before a kernel writes to it.
const UNWRITTEN: i64 = 99;

pub fn task() -> Sym {
    Sym::size("t0")
}

pub fn at(buffer: BufferId, offset: impl Into<Expr>) -> Address {
    Address { buffer, offset: offset.into() }
}

/// Every named target that this machine can run.
pub fn runnable_targets() -> Vec<Target> {
    let names = Target::NAMES.iter().filter(|&&name| name != "host");
    names.map(|name| Target::named(name).unwrap()).filter(Target::runs_here).collect()
}

#[track_caller]
pub fn parse(text: &str) -> Code {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

/// Runs one task of a kernel on each target. Its first buffers are arguments that hold `inputs`,
/// and the next are arguments that must come to hold `outputs`.
#[track_caller]
pub fn assert_kernel(text: &str, sizes: &[i64], inputs: &[&[i64]], outputs: &[&[i64]]) {
    let code = parse(text);
    let unwritten = outputs.iter().map(|numbers| vec![UNWRITTEN; numbers.len()]);
    let contents = inputs.iter().map(|numbers| numbers.to_vec()).chain(unwritten);
    let arguments = contents.zip(&code.buffers).map(|(numbers, buffer)| {
        let bits = numbers.iter().map(|&n| buffer.dtype.encode_int(n.into()));
        Tensor::from_bits(buffer.dtype, &[numbers.len()], bits).unwrap()
    });
    let arguments = arguments.collect();
    let expected = (inputs.len()..).map(BufferId).zip(outputs.iter().map(|it| it.to_vec()));
    Writer { code, arguments, sizes: sizes.to_vec() }.assert_gives(&expected.collect::<Vec<_>>());
}

/// A kernel with the data to run it on, for tests that generate their statements.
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

    /// A kernel with no sizes and no arguments.
    pub fn of(code: Code) -> Self {
        Self { code, ..Self::new() }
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

    pub fn run(&self, target: &Target, tasks: usize) -> Result<Memory> {
        let after =
            tensmith_codegen_llvm::run(&self.code, target, &self.arguments, &self.sizes, tasks)?;
        let contents = self.code.buffers.iter().map(|buffer| match buffer.storage {
            Storage::Argument(position) => Some(after[position].clone()),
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
