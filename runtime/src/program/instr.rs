//! The instruction set.

use crate::DType;

/// An integer register.
///
/// It is 128 bits wide, so that arithmetic on 64-bit values read from tensors is exact. Overflow is
/// an error, as is a value too large for the step that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Int(pub(super) u32);

/// An object register: it holds a [`Value`](crate::Value) or a segment of the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Obj(pub(super) u32);

impl Int {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl Obj {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// An address within a tensor or an arena segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The tensor or segment.
    pub object: Obj,
    /// The distance from its start, in bytes.
    pub offset: Int,
}

/// A value that a step takes from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Argument {
    /// The register keeps a reference too.
    Share(Obj),
    /// The register is left empty, so that the taker may be the only owner.
    Move(Obj),
}

/// An operation on two integers. Comparisons give 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IntOp {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// Floor division; `a / 0` is 0.
    Div,
    /// The remainder of floor division; `a % 0` is `a`.
    Mod,
    /// The lesser.
    Min,
    /// The greater.
    Max,
    /// `a == b`
    Eq,
    /// `a != b`
    Ne,
    /// `a < b`
    Lt,
    /// `a <= b`
    Le,
}

impl IntOp {
    /// The result, or `None` on overflow.
    #[inline]
    pub fn apply(self, a: i128, b: i128) -> Option<i128> {
        Some(match self {
            IntOp::Add => a.checked_add(b)?,
            IntOp::Sub => a.checked_sub(b)?,
            IntOp::Mul => a.checked_mul(b)?,
            IntOp::Div if b == 0 => 0,
            IntOp::Div => {
                let truncated = a.checked_div(b)?;
                truncated - i128::from((a < 0) != (b < 0) && truncated * b != a)
            }
            IntOp::Mod => a.checked_sub(IntOp::Div.apply(a, b)?.checked_mul(b)?)?,
            IntOp::Min => a.min(b),
            IntOp::Max => a.max(b),
            IntOp::Eq => (a == b).into(),
            IntOp::Ne => (a != b).into(),
            IntOp::Lt => (a < b).into(),
            IntOp::Le => (a <= b).into(),
        })
    }
}

/// A run of a kernel over all its tasks. It allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// What [`Program::kernel`](super::Program::kernel) gave.
    pub kernel: u32,
    /// The kernel's buffers.
    pub buffers: Vec<Buffer>,
    /// The kernel's size parameters.
    pub sizes: Vec<Int>,
    /// The number of tasks. With none, the kernel is not called.
    pub tasks: Int,
    /// The bytes of scratch that each thread needs.
    pub scratch: Int,
    /// A rough count of cycles for all tasks. A small launch stays on the caller's thread.
    pub work: Int,
    /// Arithmetic operations, for profiles.
    pub flops: Int,
    /// Bytes read and written, for profiles.
    pub bytes: Int,
    /// A few words on the kernel's schedule, for profiles.
    pub name: String,
    /// The types of the operands and the results, for profiles.
    pub types: String,
}

/// A call of one of the [`builtins`](crate::builtins).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// Its name, which is looked up when the model is loaded.
    pub builtin: String,
    /// Its inputs, taken in order.
    pub inputs: Vec<Argument>,
    /// Its integers.
    pub ints: Vec<Int>,
    /// Where its results go.
    pub results: Vec<Obj>,
}

/// One step. `dst` is the register written, and a `target` is a position in the code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Instr {
    /// `dst = a op b`
    Int { op: IntOp, dst: Int, a: Int, b: Int },
    /// `dst = if condition != 0 { a } else { b }`
    Select { dst: Int, condition: Int, a: Int, b: Int },
    /// `dst = src`
    Copy { dst: Int, src: Int },
    /// Gives the size along `axis` of `tensor`, which may also be strings or maps.
    Dim { dst: Int, tensor: Obj, axis: u32 },
    /// Reads consecutive integer or `Bool` elements.
    Read { dst: Vec<Int>, buffer: Buffer, dtype: DType },
    /// Writes `values` as consecutive elements, as [`DType::encode_int`] converts them.
    Write { buffer: Buffer, dtype: DType, values: Vec<Int> },
    /// Fails if `condition` is 0, with `message`, which has a `{}` for each of `shown`.
    Check { condition: Int, message: String, shown: Vec<Int> },
    /// Fails unless `tensor` holds a tensor of this `dtype` and `rank`.
    Expect { tensor: Obj, dtype: DType, rank: u32 },
    /// Takes an arena segment of at least `bytes`, aligned to 64, with arbitrary contents.
    Arena { dst: Obj, bytes: Int },
    /// Makes a counted tensor with arbitrary contents.
    Alloc { dst: Obj, dtype: DType, dims: Vec<Int> },
    /// Shares the elements of `src` under other `dims`.
    Reshape { dst: Obj, src: Obj, dims: Vec<Int> },
    /// `dst = src`
    Assign { dst: Obj, src: Argument },
    /// Empties a register.
    Free(Obj),
    /// Fills `bytes` bytes with NaNs.
    Poison { buffer: Buffer, bytes: Int },
    /// Runs a kernel.
    Launch(Box<Launch>),
    /// Runs a builtin.
    Call(Box<Call>),
    /// Goes on at `target`.
    Jump { target: u32 },
    /// Goes on at `target` if `condition` is 0.
    JumpUnless { condition: Int, target: u32 },
}
