//! Builds a body: shares equal instructions, folds constants and checks dtypes.

use std::cell::RefCell;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tensmith_arith::{Expr, Facts, MAX_SIZE, Sym};
use tensmith_runtime::DType;

use super::{BinaryOp, Body, Fault, Inst, InstId, Scalar, UnaryOp, eval};
use crate::{Error, Result, Type, Value};

/// The dtype in which arithmetic on `dtype` is done.
pub fn compute_type(dtype: DType) -> DType {
    match dtype {
        _ if dtype.is_float() && dtype.size() < 4 => DType::F32,
        DType::I4 | DType::I2 => DType::I8,
        DType::U4 | DType::U2 => DType::U8,
        _ => dtype,
    }
}

/// **Unstable.** A read of one element; see [`Inst::Load`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access<'a> {
    /// Which tensor.
    pub input: usize,
    /// Which element.
    pub indices: &'a [Expr],
    /// Whether to read.
    pub guard: Expr,
    /// The tensor's dtype.
    pub dtype: DType,
}

impl Access<'_> {
    /// Whether `facts` prove that it reads only elements that a tensor of `dims` has.
    pub fn stays_inside(&self, dims: &[Expr], facts: &Facts) -> bool {
        let mut facts = facts.clone();
        if !self.guard.is_true() {
            facts.assume(self.guard);
        }
        self.indices.iter().zip(dims).all(|(index, &dim)| facts.holds(index.within(dim)))
    }
}

#[derive(Default)]
struct State {
    insts: IndexSet<(Inst, DType), FxBuildHasher>,
    binds: FxHashMap<(InstId, Option<Expr>), Sym>,
    error: Option<Error>,
}

/// Where the [`Scalar`]s of one body live.
///
/// A mistake, such as adding two dtypes, does not interrupt the formula: [`Scope::finish`] reports it.
#[derive(Default)]
pub struct Scope<'t> {
    types: &'t [Type],
    /// If loads are checked, what is known outside the computation, and its axes.
    bounds: Option<(&'t Facts, Vec<(Sym, Expr)>)>,
    state: RefCell<State>,
}

impl<'t> Scope<'t> {
    pub(crate) fn over(types: &'t [Type]) -> Self {
        Self { types, ..Self::default() }
    }

    /// A scope whose loads are proved from `facts` and the extents of `axes`, or else checked.
    pub(crate) fn checking(types: &'t [Type], facts: &'t Facts, axes: Vec<(Sym, Expr)>) -> Self {
        Self { bounds: Some((facts, axes)), ..Self::over(types) }
    }

    /// The number `value` in `dtype`.
    pub fn constant(&self, dtype: DType, value: f64) -> Scalar<'_> {
        self.add(Inst::Const(dtype.encode(value)), dtype)
    }

    /// The integer `value` in `dtype`.
    pub fn int(&self, dtype: DType, value: i128) -> Scalar<'_> {
        self.add(Inst::Const(dtype.encode_int(value)), dtype)
    }

    /// An index or a size, as an `i64`.
    pub fn index(&self, index: impl Into<Expr>) -> Scalar<'_> {
        self.add(Inst::Index(index.into()), DType::I64)
    }

    /// A condition on indices and sizes, as a `bool`.
    pub fn condition(&self, condition: Expr) -> Scalar<'_> {
        self.add(Inst::Index(condition), DType::Bool)
    }

    /// The dims of a tensor; none if it is something else.
    pub fn dims(&self, tensor: Value) -> &'t [Expr] {
        self.types.get(tensor.index()).and_then(Type::as_tensor).map_or(&[], |ty| ty.dims())
    }

    /// An element of `tensor`. Unless it provably exists, the computation fails where it does not.
    pub fn load(&self, tensor: Value, indices: &[Expr]) -> Scalar<'_> {
        self.load_if(tensor, indices, true.into())
    }

    /// An element of `tensor` where `guard` holds, and zero elsewhere.
    pub fn load_if(&self, tensor: Value, indices: &[Expr], guard: Expr) -> Scalar<'_> {
        let Some((facts, axes)) = &self.bounds else {
            return self.access(tensor, indices, guard, |access| self.read(access));
        };
        let mut facts = Facts::clone(facts);
        axes.iter().for_each(|&(axis, extent)| facts.bind(axis, extent));
        self.access(tensor, indices, guard, |access| {
            self.read_inside(access, self.dims(tensor), facts)
        })
    }

    /// An element of `tensor` that the caller knows to exist.
    #[doc(hidden)]
    pub fn load_unchecked(&self, tensor: Value, indices: &[Expr]) -> Scalar<'_> {
        self.access(tensor, indices, true.into(), |access| self.read(access))
    }

    fn access<'s>(
        &'s self,
        tensor: Value,
        indices: &[Expr],
        guard: Expr,
        read: impl FnOnce(Access<'_>) -> Scalar<'s>,
    ) -> Scalar<'s> {
        match self.types.get(tensor.index()).and_then(Type::as_tensor) {
            Some(ty) if ty.dims().len() == indices.len() => {
                read(Access { input: tensor.index(), indices, guard, dtype: ty.dtype() })
            }
            _ => self.fail(format!("an input is not a tensor of rank {}", indices.len())),
        }
    }

    /// A load from a tensor of `dims`, which fails outside it unless `facts` prove that it stays in.
    pub(crate) fn read_inside(
        &self,
        access: Access<'_>,
        dims: &[Expr],
        mut facts: Facts,
    ) -> Scalar<'_> {
        // Only a `Bind` that the load uses is sure to be checked before it.
        for (inst, _) in &self.state.borrow().insts {
            if let Inst::Bind { symbol, extent: Some(extent), .. } = *inst
                && access.indices.iter().any(|index| index.uses(symbol))
            {
                facts.bind(symbol, extent);
            }
        }
        if access.stays_inside(dims, &facts) {
            return self.read(access);
        }
        let inside = Expr::all(access.indices.iter().zip(dims).map(|(at, &dim)| at.within(dim)));
        let element = self.read(Access { guard: access.guard.and(inside), ..access });
        element.checked(self.condition((!access.guard).or(inside)), Fault::IndexOutOfRange)
    }

    /// Whether `tensor` has an element at `indices`.
    pub fn in_bounds(&self, tensor: Value, indices: &[Expr]) -> Expr {
        Expr::all(indices.iter().zip(self.dims(tensor)).map(|(index, &dim)| index.within(dim)))
    }

    /// An element of `tensor`, or zero outside it.
    pub fn load_or_zero(&self, tensor: Value, indices: &[Expr]) -> Scalar<'_> {
        self.load_if(tensor, indices, self.in_bounds(tensor, indices))
    }

    /// **Unstable.** A load whose input is numbered by the caller.
    pub fn read(&self, access: Access<'_>) -> Scalar<'_> {
        let Access { input, indices, guard, dtype } = access;
        self.add(Inst::Load { input, indices: indices.to_vec(), guard }, dtype)
    }

    /// An integer from data as an index; the computation fails unless it is in `0..extent`.
    pub fn checked_index(&self, value: Scalar<'_>, extent: Expr) -> Expr {
        let value = self.scalar(value.id()).cast(DType::I64);
        let in_range = value.ge(0) & value.lt(self.index(extent));
        self.bind(value.checked(in_range, Fault::IndexOutOfRange).id(), Some(extent))
    }

    /// An integer from data as an index that may be out of range, for a guarded load. It is
    /// clamped to the range of sizes, so that index arithmetic on it cannot overflow.
    pub fn unchecked_index(&self, value: Scalar<'_>) -> Expr {
        let value = self.scalar(value.id()).cast(DType::I64);
        self.bind(value.max(-MAX_SIZE).min(MAX_SIZE).id(), None)
    }

    /// Names an `i64` that is known to lie in `0..extent`; see [`Inst::Bind`].
    #[doc(hidden)]
    pub fn bind(&self, value: InstId, extent: Option<Expr>) -> Expr {
        match self.inst(value) {
            (Inst::Const(bits), _) => return Expr::from(bits as i64),
            (Inst::Index(index), _) => return index,
            _ => {}
        }
        let mut state = self.state.borrow_mut();
        let (role, number) = (crate::symbols::Role::DataIndex, state.binds.len());
        let fresh = if extent.is_some() { role.size(number) } else { role.int(number) };
        let symbol = *state.binds.entry((value, extent)).or_insert(fresh);
        state.insts.insert((Inst::Bind { value, symbol, extent }, DType::I64));
        symbol.into()
    }

    /// **Unstable.** The instruction at `id`, with its dtype.
    pub fn inst(&self, id: InstId) -> (Inst, DType) {
        self.state.borrow().insts[id].clone()
    }

    /// **Unstable.** The result of the instruction at `id`.
    pub fn scalar(&self, id: InstId) -> Scalar<'_> {
        Scalar::new(self, id, self.state.borrow().insts[id].1)
    }

    pub(super) fn fail(&self, cause: String) -> Scalar<'_> {
        self.state.borrow_mut().error.get_or_insert_with(|| Error::invalid(cause));
        self.constant(DType::F32, 0.0)
    }

    /// **Unstable.** Adds an instruction other than a `Bind`, whose operands are this scope's.
    pub fn add(&self, inst: Inst, dtype: DType) -> Scalar<'_> {
        if let Err(cause) = self.check(&inst, dtype) {
            return self.fail(cause);
        }
        match self.fold(&inst, dtype) {
            Some(folded) => folded,
            None => {
                let id = self.state.borrow_mut().insts.insert_full((inst, dtype)).0;
                Scalar::new(self, id, dtype)
            }
        }
    }

    fn check(&self, inst: &Inst, dtype: DType) -> Result<(), String> {
        let of = |id: InstId| self.scalar(id).dtype();
        let same = |a: InstId, b: InstId| match (of(a), of(b)) {
            (a, b) if a == b => Ok(()),
            (a, b) => Err(format!("the operands are {a} and {b}, but must have one dtype")),
        };
        let (name, operand, defined) = match *inst {
            Inst::Unary(op, a) => (op.word(), of(a), unary_is_defined(op, of(a)) && dtype == of(a)),
            Inst::Binary(op, a, b) => {
                same(a, b)?;
                let result = if op.is_comparison() { DType::Bool } else { of(a) };
                (op.word(), of(a), binary_is_defined(op, of(a)) && dtype == result)
            }
            Inst::MulAdd(a, b, c) => {
                same(a, b).and(same(a, c))?;
                ("mul_add", of(a), matches!(dtype, DType::F32 | DType::F64) && dtype == of(a))
            }
            Inst::Select(condition, a, b) => {
                same(a, b)?;
                ("select", of(condition), of(condition) == DType::Bool && dtype == of(a))
            }
            Inst::Checked(a, ok, _) => ("checked", of(ok), of(ok) == DType::Bool && dtype == of(a)),
            Inst::Bitcast(a) => ("bitcast", of(a), of(a).size() == dtype.size()),
            Inst::Index(_) => ("index", dtype, matches!(dtype, DType::I64 | DType::Bool)),
            _ => return Ok(()),
        };
        if defined { Ok(()) } else { Err(format!("`{name}` does not take {operand}")) }
    }

    fn fold(&self, inst: &Inst, dtype: DType) -> Option<Scalar<'_>> {
        let bits = |id: InstId| self.scalar(id).const_bits();
        let of = |id: InstId| self.scalar(id).dtype();
        let constant = match *inst {
            Inst::Index(index) => dtype.encode_int(index.as_const()?.into()),
            Inst::Load { guard, .. } if guard.is_false() => 0,
            Inst::Unary(op, a) => eval::unary(op, dtype, bits(a)?),
            Inst::Binary(op, a, b) => match (bits(a), bits(b)) {
                (Some(x), Some(y)) => eval::binary(op, of(a), x, y),
                (None, Some(y)) if is_right_identity(op, dtype, y) => return Some(self.scalar(a)),
                (Some(x), None) if op == BinaryOp::Mul && is_right_identity(op, dtype, x) => {
                    return Some(self.scalar(b));
                }
                _ => return None,
            },
            Inst::MulAdd(a, b, c) => eval::mul_add(dtype, bits(a)?, bits(b)?, bits(c)?),
            Inst::Select(_, a, b) if a == b => return Some(self.scalar(a)),
            Inst::Select(c, a, b) => return Some(self.scalar(if bits(c)? == 1 { a } else { b })),
            Inst::Cast(a) | Inst::Bitcast(a) if of(a) == dtype => return Some(self.scalar(a)),
            Inst::Cast(a) => eval::cast(of(a), dtype, bits(a)?),
            Inst::Bitcast(a) => bits(a)?,
            Inst::Checked(a, ok, _) if bits(ok)? == 1 => return Some(self.scalar(a)),
            _ => return None,
        };
        Some(self.add(Inst::Const(constant), dtype))
    }

    /// **Unstable.** Evaluates `body` here. `symbols` replaces its symbols, `tidy` then sees each
    /// expression, and `load` gives each load's result.
    pub fn splice<'s>(
        &'s self,
        body: &Body,
        symbols: &dyn Fn(Sym) -> Option<Expr>,
        tidy: &dyn Fn(Expr) -> Expr,
        load: &mut dyn FnMut(Access<'_>) -> Scalar<'s>,
    ) -> Scalar<'s> {
        let mut results: Vec<InstId> = Vec::with_capacity(body.insts.len());
        let mut bound: Vec<(Sym, Expr)> = Vec::new();
        let mut checked: Vec<(Sym, Sym, InstId)> = Vec::new();
        for (inst, dtype) in &body.insts {
            let lookup = |symbol: Sym| match bound.iter().find(|(old, _)| *old == symbol) {
                Some(&(_, new)) => Some(new),
                None => symbols(symbol),
            };
            results.push(
                match inst.map(&mut |id| results[id], &mut |e| tidy(e.substitute(&lookup))) {
                    Inst::Load { input, indices, guard } if !guard.is_false() => {
                        let element =
                            load(Access { input, indices: &indices, guard, dtype: *dtype });
                        let used = checked
                            .iter()
                            .filter(|(old, ..)| inst.exprs().iter().any(|e| e.uses(*old)));
                        used.fold(element, |element, &(_, new, index)| {
                            self.after_check(element, new, index)
                        })
                        .id()
                    }
                    Inst::Bind { value, symbol, extent } => {
                        let new = self.bind(value, extent);
                        bound.push((symbol, new));
                        if let (Some(new), (Inst::Checked(..), _)) =
                            (new.as_sym(), self.inst(value))
                        {
                            checked.push((symbol, new, value));
                        }
                        value
                    }
                    other => self.add(other, *dtype).id(),
                },
            );
        }
        self.scalar(results[body.result()])
    }

    /// `element`, which was read at the checked `index` that `symbol` names. If the symbol has gone,
    /// as on an axis of size 1 or one that is broadcast, the element is made to need the check.
    fn after_check<'s>(&'s self, element: Scalar<'s>, symbol: Sym, index: InstId) -> Scalar<'s> {
        let (mut pending, mut seen) = (vec![element.id()], FxHashSet::default());
        while let Some(id) = pending.pop() {
            let (inst, _) = self.inst(id);
            if id == index || inst.exprs().iter().any(|e| e.uses(symbol)) {
                return element;
            }
            pending.extend(inst.operands().into_iter().filter(|&operand| seen.insert(operand)));
        }
        // The other choice is never taken, but an equal one would be folded.
        let other = i64::from(element.const_bits() == element.like(0).const_bits());
        self.scalar(index).ge(0).select(element, other)
    }

    /// The first mistake so far.
    pub(crate) fn status(&self) -> Result<()> {
        self.state.borrow().error.clone().map_or(Ok(()), Err)
    }

    /// **Unstable.** The body that gives `result`, without what it does not need.
    pub fn finish(&self, result: Scalar<'_>) -> Result<Body> {
        self.status()?;
        let state = self.state.borrow();
        let mut needed = vec![false; result.id() + 1];
        let mut needed_symbols: FxHashSet<Sym> = FxHashSet::default();
        needed[result.id()] = true;
        for id in (0..needed.len()).rev() {
            let (inst, _) = &state.insts[id];
            needed[id] |=
                matches!(inst, Inst::Bind { symbol, .. } if needed_symbols.contains(symbol));
            if needed[id] {
                inst.operands().into_iter().for_each(|operand| needed[operand] = true);
                if !state.binds.is_empty() {
                    needed_symbols.extend(inst.exprs().iter().flat_map(|e| e.symbols()));
                }
            }
        }
        let mut renumbered = vec![0; needed.len()];
        let mut insts = Vec::new();
        for id in (0..needed.len()).filter(|&id| needed[id]) {
            let (inst, dtype) = &state.insts[id];
            renumbered[id] = insts.len();
            insts.push((inst.map(&mut |operand| renumbered[operand], &mut |e| e), *dtype));
        }
        Ok(Body { insts })
    }
}

fn unary_is_defined(op: UnaryOp, dtype: DType) -> bool {
    compute_type(dtype) == dtype
        && match op {
            UnaryOp::Not => !dtype.is_float(),
            UnaryOp::Neg | UnaryOp::Abs => dtype != DType::Bool,
            _ => dtype.is_float(),
        }
}

fn binary_is_defined(op: BinaryOp, dtype: DType) -> bool {
    use BinaryOp::{And, Atan2, Max, Min, Or, Shl, Shr, Xor};
    compute_type(dtype) == dtype
        && match op {
            _ if op.is_comparison() => true,
            Min | Max => true,
            And | Or | Xor => !dtype.is_float(),
            Shl | Shr => dtype.is_int(),
            Atan2 => dtype.is_float(),
            _ => dtype != DType::Bool,
        }
}

/// Whether `x op bits` is `x` for every `x`. Adding a float zero is not: it changes `-0.0`.
fn is_right_identity(op: BinaryOp, dtype: DType, bits: u64) -> bool {
    match op {
        BinaryOp::Mul | BinaryOp::Div => dtype.decode(bits) == 1.0,
        BinaryOp::Add => dtype.is_int() && bits == 0,
        BinaryOp::Sub | BinaryOp::Or | BinaryOp::Xor => bits == 0,
        BinaryOp::And => dtype == DType::Bool && bits == 1,
        _ => false,
    }
}
