//! The scalar language in which a computation says what one element is.
//!
//! A [`Body`] is a list of instructions in SSA form. A [`Scope`] builds one through [`Scalar`]s,
//! which have the usual operators. Nothing is promoted: both operands have one dtype. Arithmetic on
//! a storage type (`f16`, `bf16`, 8 bits and fewer) is done in `f32` or a byte, and rounded back.

#[doc(hidden)]
pub mod eval;
mod operators;
mod scope;

use tensmith_arith::{Expr, Sym};
use tensmith_runtime::DType;

use crate::axes::lookup;
pub use operators::{Operand, Scalar};
pub use scope::{Access, Scope, compute_type};

crate::word_enum! {
    /// A function of one number. `Not` takes integers and booleans, `Neg` and `Abs` take integers
    /// (and wrap) or floats, and the rest take floats. `Round` takes ties to even.
    pub enum UnaryOp {
        Neg = "neg", Abs = "abs", Not = "not", Sqrt = "sqrt",
        Floor = "floor", Ceil = "ceil", Trunc = "trunc", Round = "round",
        Exp = "exp", Expm1 = "expm1", Log = "log", Log1p = "log1p",
        Sin = "sin", Cos = "cos", Tan = "tan", Asin = "asin", Acos = "acos", Atan = "atan",
        Sinh = "sinh", Cosh = "cosh", Tanh = "tanh",
        Asinh = "asinh", Acosh = "acosh", Atanh = "atanh",
        Erf = "erf", Erfc = "erfc", Lgamma = "lgamma",
    }
}

crate::word_enum! {
    /// A function of two numbers of one dtype. Integers wrap.
    pub enum BinaryOp {
        Add = "add", Sub = "sub", Mul = "mul",
        /// On integers it truncates, and `x / 0` is 0.
        Div = "div",
        /// Has the sign of the dividend. On integers, `x % 0` is 0.
        Rem = "rem",
        /// The second operand if it is less or NaN, else the first.
        Min = "min",
        /// The second operand if it is greater or NaN, else the first.
        Max = "max",
        /// C's `pow`. On integers, a negative exponent gives 0 unless the base is 1 or -1.
        Pow = "pow",
        Atan2 = "atan2", And = "and", Or = "or", Xor = "xor",
        /// Gives 0 if the amount is negative or not below the width.
        Shl = "shl",
        /// Keeps the sign. An amount that is negative or not below the width shifts everything out.
        Shr = "shr",
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le",
    }
}

impl BinaryOp {
    /// Whether the result is a boolean whatever the operands are.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }
}

crate::word_enum! {
    /// Why a computation can fail.
    pub enum Fault {
        IndexOutOfRange = "index_out_of_range",
        DivisionByZero = "division_by_zero",
        InvalidValue = "invalid_value",
        /// Only kernels compiled in checked mode report it.
        AccessOutOfBounds = "access_out_of_bounds",
    }
}

impl Fault {
    /// The cause and the remedy, for users.
    pub fn message(self) -> &'static str {
        match self {
            Self::IndexOutOfRange => "an index is out of range; check the indices against the data",
            Self::DivisionByZero => "integer division by zero; check the divisor",
            Self::InvalidValue => {
                "an element is not one that the operator accepts; check its input"
            }
            Self::AccessOutOfBounds => "a kernel went outside a buffer; this is a bug in Tensmith",
        }
    }
}

/// **Unstable.** The position of an instruction in its [`Body`].
pub type InstId = usize;

/// **Unstable.** One step of a [`Body`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Inst {
    /// A number, as [`DType::encode`] gives it.
    Const(u64),
    /// An integer expression as an `i64`, or a condition as a `bool`.
    Index(Expr),
    /// An element of an input. It is zero where `guard` is false, and must exist where it is true.
    Load {
        /// The position among the node's inputs.
        input: usize,
        /// One for each of the input's dims.
        indices: Vec<Expr>,
        /// Whether to read.
        guard: Expr,
    },
    /// A function of one number.
    Unary(UnaryOp, InstId),
    /// A function of two numbers.
    Binary(BinaryOp, InstId, InstId),
    /// `a * b + c` on floats, rounded once or twice.
    MulAdd(InstId, InstId, InstId),
    /// The second operand if the first is true, else the third. Both are evaluated.
    Select(InstId, InstId, InstId),
    /// A conversion; see [`Scalar::cast`].
    Cast(InstId),
    /// The same bits under another dtype of the same size.
    Bitcast(InstId),
    /// The first operand; fails unless the second is true.
    Checked(InstId, InstId, Fault),
    /// Lets later expressions use an `i64` as `symbol`.
    Bind {
        /// The number.
        value: InstId,
        /// Its name.
        symbol: Sym,
        /// The number is known to be at least 0 and less than this.
        extent: Option<Expr>,
    },
}

impl Inst {
    /// This instruction with other operands and expressions.
    #[must_use]
    pub fn map(
        &self,
        operand: &mut dyn FnMut(InstId) -> InstId,
        expr: &mut dyn FnMut(Expr) -> Expr,
    ) -> Self {
        match *self {
            Self::Const(bits) => Self::Const(bits),
            Self::Index(index) => Self::Index(expr(index)),
            Self::Load { input, ref indices, guard } => Self::Load {
                input,
                indices: indices.iter().map(|&index| expr(index)).collect(),
                guard: expr(guard),
            },
            Self::Unary(op, a) => Self::Unary(op, operand(a)),
            Self::Binary(op, a, b) => Self::Binary(op, operand(a), operand(b)),
            Self::MulAdd(a, b, c) => Self::MulAdd(operand(a), operand(b), operand(c)),
            Self::Select(a, b, c) => Self::Select(operand(a), operand(b), operand(c)),
            Self::Cast(a) => Self::Cast(operand(a)),
            Self::Bitcast(a) => Self::Bitcast(operand(a)),
            Self::Checked(a, ok, fault) => Self::Checked(operand(a), operand(ok), fault),
            Self::Bind { value, symbol, extent } => {
                Self::Bind { value: operand(value), symbol, extent: extent.map(expr) }
            }
        }
    }

    /// The instructions whose results it takes, apart from those that bind its symbols.
    pub fn operands(&self) -> Vec<InstId> {
        match *self {
            Self::Const(_) | Self::Index(_) | Self::Load { .. } => Vec::new(),
            Self::Unary(_, a) | Self::Cast(a) | Self::Bitcast(a) | Self::Bind { value: a, .. } => {
                vec![a]
            }
            Self::Binary(_, a, b) | Self::Checked(a, b, _) => vec![a, b],
            Self::MulAdd(a, b, c) | Self::Select(a, b, c) => vec![a, b, c],
        }
    }

    /// The integer expressions in it.
    pub fn exprs(&self) -> Vec<Expr> {
        match self {
            Self::Index(index) => vec![*index],
            Self::Load { indices, guard, .. } => indices.iter().chain([guard]).copied().collect(),
            Self::Bind { extent, .. } => extent.iter().copied().collect(),
            _ => Vec::new(),
        }
    }
}

/// **Unstable.** Instructions in order, each with its dtype. The last is the result, and needs all
/// the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Body {
    insts: Vec<(Inst, DType)>,
}

impl Body {
    /// The instructions.
    pub fn insts(&self) -> &[(Inst, DType)] {
        &self.insts
    }

    /// The position of the result.
    pub fn result(&self) -> InstId {
        self.insts.len() - 1
    }

    /// The result's dtype.
    pub fn dtype(&self) -> DType {
        self.insts[self.result()].1
    }

    /// Whether evaluating it can fail.
    pub fn is_fallible(&self) -> bool {
        self.insts.iter().any(|(inst, _)| matches!(inst, Inst::Checked(..)))
    }

    /// The instruction at `id`, if it is a load.
    pub fn load(&self, id: InstId) -> Option<Access<'_>> {
        match &self.insts[id] {
            (Inst::Load { input, indices, guard }, dtype) => {
                Some(Access { input: *input, indices, guard: *guard, dtype: *dtype })
            }
            _ => None,
        }
    }

    /// Every load.
    pub fn loads(&self) -> impl Iterator<Item = Access<'_>> {
        (0..self.insts.len()).filter_map(|id| self.load(id))
    }

    /// Every integer expression.
    pub fn exprs(&self) -> impl Iterator<Item = Expr> + '_ {
        self.insts.iter().flat_map(|(inst, _)| inst.exprs())
    }

    /// The symbols that it binds to numbers from data, with their extents.
    pub fn bound_symbols(&self) -> impl Iterator<Item = (Sym, Option<Expr>)> + '_ {
        self.insts.iter().filter_map(|(inst, _)| match inst {
            Inst::Bind { symbol, extent, .. } => Some((*symbol, *extent)),
            _ => None,
        })
    }

    /// Whether it makes any index of a number from data.
    pub fn has_data_indices(&self) -> bool {
        self.bound_symbols().next().is_some()
    }

    /// Whether `index` depends on a number from data.
    pub fn is_from_data(&self, index: Expr) -> bool {
        self.bound_symbols().any(|(symbol, _)| index.uses(symbol))
    }

    /// The instruction at `id` if it is a load, or the load that it converts.
    pub fn converted_load(&self, id: InstId) -> Option<Access<'_>> {
        self.load(if let Inst::Cast(narrow) = self.insts[id].0 { narrow } else { id })
    }

    /// The instructions that `root` needs, itself included, in order.
    pub fn needed_by(&self, root: InstId) -> Vec<InstId> {
        let mut needed = vec![false; root + 1];
        needed[root] = true;
        for id in (0..=root).rev() {
            if needed[id] {
                self.insts[id].0.operands().into_iter().for_each(|operand| needed[operand] = true);
            }
        }
        (0..=root).filter(|&id| needed[id]).collect()
    }

    /// The loads that `root` needs.
    pub fn loads_of(&self, root: InstId) -> impl Iterator<Item = Access<'_>> {
        self.needed_by(root).into_iter().filter_map(|id| self.load(id))
    }

    /// The symbols on which `root` depends.
    pub fn symbols_of(&self, root: InstId) -> Vec<Sym> {
        let exprs = self.needed_by(root).into_iter().flat_map(|id| self.insts[id].0.exprs());
        exprs.flat_map(|expr| expr.symbols()).copied().collect()
    }

    /// A new body in which `rule` has had its say on every instruction, in order. It is shown each
    /// with operands that are the new scope's, and gives another result, or `None` for a copy.
    pub fn rewrite(
        &self,
        mut rule: impl for<'s> FnMut(&'s Scope<'s>, &Inst) -> Option<Scalar<'s>>,
    ) -> crate::Result<Self> {
        let scope = Scope::default();
        let mut results: Vec<InstId> = Vec::with_capacity(self.insts.len());
        // The new scope numbers the indices from data afresh.
        let mut bound: Vec<(Sym, Expr)> = Vec::new();
        for (inst, dtype) in &self.insts {
            let inst = inst.map(&mut |id| results[id], &mut |e| e.substitute(&lookup(&bound)));
            results.push(match inst {
                Inst::Bind { value, symbol, extent } => {
                    bound.push((symbol, scope.bind(value, extent)));
                    value
                }
                inst => rule(&scope, &inst).unwrap_or_else(|| scope.add(inst, *dtype)).id(),
            });
        }
        scope.finish(scope.scalar(results[self.result()]))
    }

    /// This body with other numbers for its inputs.
    #[must_use]
    pub fn map_inputs(&self, mut change: impl FnMut(usize) -> usize) -> Self {
        let mut body = self.clone();
        for (inst, _) in &mut body.insts {
            if let Inst::Load { input, .. } = inst {
                *input = change(*input);
            }
        }
        body
    }

    /// This body with every expression changed, and nothing folded.
    #[must_use]
    pub fn map_exprs(&self, change: &mut dyn FnMut(Expr) -> Expr) -> Self {
        let insts = self.insts.iter().map(|(inst, dtype)| (inst.map(&mut |id| id, change), *dtype));
        Self { insts: insts.collect() }
    }

    /// This body with its inputs numbered in order of first use, and the old number of each.
    pub fn renumber_inputs(self) -> (Self, Vec<usize>) {
        let mut seen = indexmap::IndexSet::new();
        let body = self.map_inputs(|input| seen.insert_full(input).0);
        (body, seen.into_iter().collect())
    }
}
