//! **Unstable.** The loop IR: a kernel as explicit loops, vectors and buffers.
//!
//! A schedule writes it, and a code generator translates it one to one. A [`Code`] says what one
//! task does; a [`Kernel`] adds how many tasks there are, and is what a function launches.
//!
//! On a GPU a task is a *workgroup*: many invocations run its code side by side, and work together
//! through shared memory and barriers. Such code starts with a [`Stmt::Workgroup`].
//!
//! Addresses and loop bounds are integer [`Expr`]s; data is held in [`Var`]s. Every expression is
//! total and has no effect, so a back end may compute it anywhere that its symbols are in scope.
//! Nothing checks that an access stays inside its buffer: that is up to whoever writes the code.
//!
//! The types are plain data, to be filled in and then checked by [`Code::verify`]. They also have
//! a text form, which `docs/loop-ir.md` describes.
//!
//! ```
//! use tensmith_ir::tir::{Code, Stmt};
//!
//! let code: Code = "
//!     kernel(n) task row {
//!       @x: f32[8*n] = argument 0
//!       @y: f32[n] = argument 1
//!       %terms: f32x8 = @x[8*row]
//!       %total: f32 = reduce_sum(%terms)
//!       @y[row] <- %total
//!     }"
//! .parse()?;
//! assert!(matches!(code.body[..], [Stmt::Let(..), Stmt::Let(..), Stmt::Store(..)]));
//! assert_eq!(code.to_string().parse::<Code>()?, code);
//! # Ok::<(), tensmith_ir::Error>(())
//! ```

mod operands;

use tensmith_arith::{Expr, Sym};
use tensmith_runtime::DType;

use crate::Reduction;
use crate::scalar::{BinaryOp, Fault, UnaryOp};

/// The most lanes that a variable may have.
pub const MAX_LANES: usize = 1024;

/// How deep loops and branches may nest in a kernel.
pub const MAX_BLOCK_NESTING: usize = 256;

/// A variable: the position of its type in [`Code::vars`]. It is in scope from its
/// [`Stmt::Let`] to the end of that block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub usize);

/// A buffer: its position in [`Code::buffers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub usize);

/// A scalar, or a vector of several lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VarType {
    /// Each lane's dtype. A `bool` is a byte of 0 or 1 in memory.
    pub dtype: DType,
    /// 1 for a scalar.
    pub lanes: usize,
}

/// Where a buffer's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Storage {
    /// The launch's buffer at this position: its inputs, and then its results.
    Argument(usize),
    /// The thread's scratch memory, from this byte on. The workgroups of a launch have one in common.
    Scratch(Expr),
    /// Memory that a workgroup's invocations share. The length is a constant.
    Shared,
    /// Read-only zeros. The length is a constant.
    Zeros,
    /// Wherever a [`Stmt::View`] says.
    View,
}

/// An array of elements. Only the alignment of one element is promised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Buffer {
    /// The elements' dtype.
    pub dtype: DType,
    /// How many there are; unused for a view.
    pub len: Expr,
    /// Where they are.
    pub storage: Storage,
}

/// An element of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The buffer.
    pub buffer: BufferId,
    /// The element's position, counted in the buffer's dtype.
    pub offset: Expr,
}

/// How a variable is computed. Operands have the result's number of lanes unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rvalue {
    /// These bits in every lane.
    Const(u64),
    /// An expression in every lane, wrapped to the integer dtype, or as a `bool`.
    Index(Expr),
    /// The integers 0, 1, 2, ..
    Iota,
    /// Another variable's present value.
    Copy(Var),
    /// A scalar in every lane.
    Splat(Var),
    /// Consecutive elements. The result's dtype may differ from the buffer's: the bytes from the
    /// address on are then read as that. Lanes that the mask leaves out are zero, and not read.
    Load(Address, Option<Var>),
    /// The elements at the address plus each lane's `i64` offset, masked like a load.
    Gather(Address, Var, Option<Var>),
    /// A function of each lane.
    Unary(UnaryOp, Var),
    /// A function of two variables of one type, lane by lane. A comparison gives `bool`s.
    Binary(BinaryOp, Var, Var),
    /// `a * b + c`, fused if the target can.
    MulAdd(Var, Var, Var),
    /// Lane by lane, the second operand if the first is true, else the third.
    Select(Var, Var, Var),
    /// Each lane converted, as by [`Scalar::cast`](crate::Scalar::cast).
    Cast(Var),
    /// The same bytes under another type, whose number of lanes may differ.
    Bitcast(Var),
    /// The listed lanes of two variables of one type laid end to end.
    Shuffle(Var, Var, Vec<usize>),
    /// A vector's lanes combined into a scalar, in a fixed order.
    Reduce(Reduction, Var),
    /// `a[2n] * b[2n] + a[2n + 1] * b[2n + 1]`: from two `i16` vectors to `i32`, or from a `u8` and
    /// an `i8` vector to `i16`, where the sums must fit.
    PairSum(Var, Var),
    /// `total[n] + a[4n] * b[4n] + .. + a[4n + 3] * b[4n + 3]` in `i32`, which wraps, for the
    /// operands `total, a, b`. `a` is `u8` or `i8`, and `b` is `i8`. Nothing saturates.
    QuadSum(Var, Var, Var),
    /// Something about the invocation's subgroup.
    Subgroup(SubgroupFact),
    /// Each lane combined with that of the subgroup's other invocations, which must all get here.
    SubgroupReduce(Reduction, Var),
}

crate::word_enum! {
    /// What an invocation can ask of its subgroup: those of its workgroup that the GPU runs in step
    /// with it. How many they are is up to the GPU.
    pub enum SubgroupFact {
        /// Its number in the workgroup, as an `i64`.
        Number = "subgroup_number",
        /// How many subgroups the workgroup has, as an `i64`.
        Count = "subgroup_count",
        /// True in just one of its invocations.
        IsLeader = "subgroup_leader",
    }
}

/// Makes each task a workgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Workgroup {
    /// The number of an invocation in it.
    pub invocation: Sym,
    /// How many invocations it has.
    pub size: usize,
    /// Whether 32 bits are enough to compute every index: a constant, or one of the code's sizes.
    pub is_narrow: Expr,
}

/// One step of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stmt {
    /// Declares a variable.
    Let(Var, Rvalue),
    /// Gives the first variable the second's value.
    Assign(Var, Var),
    /// Names an expression for the rest of the block.
    Define(Sym, Expr),
    /// Names a scalar `i64` for the rest of the block, so that addresses can use data.
    Bind(Sym, Var),
    /// Makes `view` start at `address` if `guard` holds, and else where `otherwise` does, for the
    /// rest of the block.
    View {
        /// A buffer whose storage is [`Storage::View`].
        view: BufferId,
        /// Where it starts if the guard holds.
        address: Address,
        /// The guard, and the buffer that stands in when it is false.
        otherwise: Option<(Expr, BufferId)>,
    },
    /// Writes consecutive elements, leaving those that the mask leaves out.
    Store(Address, Var, Option<Var>),
    /// Asks for an address to be brought to the second-level cache. It may lie outside the buffer.
    Prefetch(Address),
    /// Like a prefetch, for an address that is about to be written.
    Claim(Address),
    /// Runs the block for each value of the symbol from the first expression to below the second.
    For(Sym, Expr, Expr, Vec<Stmt>),
    /// Runs the first block if the condition holds, else the second.
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// Ends the kernel with this fault if any lane of the variable is true.
    Fail(Var, Fault),
    /// Has every invocation of a workgroup run the rest. It can only be a kernel's first statement.
    Workgroup(Workgroup),
    /// Waits for the workgroup's other invocations, which must all get here, and shows each what
    /// the others have stored.
    Barrier,
}

/// What one task of a kernel does. Equal code is compiled once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Code {
    /// The symbols that the launch gives values for.
    pub sizes: Vec<Sym>,
    /// The number of the task.
    pub task: Sym,
    /// Every buffer.
    pub buffers: Vec<Buffer>,
    /// Every variable's type.
    pub vars: Vec<VarType>,
    /// The statements.
    pub body: Vec<Stmt>,
}

/// Code, with what is needed to launch it. The expressions use the symbols of the graph.
///
/// The status that it returns is 0, or 1 plus the position of a fault in [`Fault::ALL`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// A few words on its schedule, for profiles.
    pub name: String,
    /// What a task does.
    pub code: std::sync::Arc<Code>,
    /// The value of each of the code's sizes.
    pub sizes: Vec<Expr>,
    /// How many tasks there are. They are independent, and write different elements.
    pub tasks: Expr,
    /// The bytes of scratch memory that a thread needs.
    pub scratch_bytes: Expr,
    /// Roughly how many cycles all tasks take, which decides how many threads share them.
    pub work: Expr,
    /// How many arithmetic operations all tasks do, for profiles.
    pub flops: Expr,
}

impl Kernel {
    /// Every expression that a launch evaluates.
    pub fn arguments(&self) -> impl Iterator<Item = Expr> + '_ {
        self.sizes.iter().copied().chain([self.tasks, self.scratch_bytes, self.work, self.flops])
    }

    pub(crate) fn substitute(&self, lookup: &dyn Fn(Sym) -> Option<Expr>) -> Self {
        Self {
            name: self.name.clone(),
            code: self.code.clone(),
            sizes: self.sizes.iter().map(|size| size.substitute(lookup)).collect(),
            tasks: self.tasks.substitute(lookup),
            scratch_bytes: self.scratch_bytes.substitute(lookup),
            work: self.work.substitute(lookup),
            flops: self.flops.substitute(lookup),
        }
    }
}
