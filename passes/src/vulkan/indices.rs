//! Makes a kernel's index arithmetic cheap for a GPU, where every invocation does its own.
//!
//! What depends on sizes alone, and is more than a polynomial, is left to the VM and passed as one
//! more size. So is the answer to whether 32 bits are enough for the rest. Sums and products may wrap
//! on the way to a result that fits, so only these must be shown to fit: each buffer's bytes, loops'
//! bounds, and the operands of divisions, comparisons, minima and maxima. Each gets a *bound* on its
//! magnitude, as a formula of the sizes.

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tensmith_ir::arith::View;
use tensmith_ir::scalar::Fault;
use tensmith_ir::symbols::is_uniform;
use tensmith_ir::tir::{Code, Kernel, Rvalue, Stmt, Var, VarType};
use tensmith_ir::{DType, Expr, Sym};

/// Beyond this, a number decides a comparison with anything that counts memory.
const FAR: i64 = 1 << 62;

/// Whether `expr` has a number from data, which may be any `i64`.
fn is_signed(expr: Expr) -> bool {
    expr.symbols().iter().any(|symbol| !symbol.is_size())
}

fn is_natural(expr: Expr) -> bool {
    expr.bounds().min().is_some_and(|least| least >= 0)
}

/// `expr` made again from what `change` makes of its operands.
fn rebuilt(expr: Expr, change: &dyn Fn(Expr) -> Expr) -> Expr {
    match expr.view() {
        View::Sum(all) => all.into_iter().map(change).sum(),
        View::Product(all) => all.into_iter().map(change).product(),
        View::And(all) => Expr::all(all.into_iter().map(change)),
        View::Or(all) => Expr::any(all.into_iter().map(change)),
        View::Div(a, b) => change(a) / change(b),
        View::Mod(a, b) => change(a) % change(b),
        View::Min(a, b) => change(a).minimum(change(b)),
        View::Max(a, b) => change(a).maximum(change(b)),
        View::NonNegative(a) => change(a).greater_eq(0),
        View::IsZero(a) => change(a).equals(0),
        View::NonZero(a) => change(a).differs(0),
        View::Select(condition, a, b) => change(condition).select(change(a), change(b)),
        _ => expr,
    }
}

/// A sum's terms that differ within a launch, and the sum of the others.
fn parted(expr: Expr) -> (Vec<Expr>, Expr) {
    let terms = if let View::Sum(terms) = expr.view() { terms } else { vec![expr] };
    let (uniform, varying): (Vec<Expr>, Vec<Expr>) =
        terms.into_iter().partition(|&own| is_uniform(own));
    (varying, uniform.into_iter().sum())
}

/// `expr` with the numbers from data in its comparisons and remainders made small by the VM, whose
/// arithmetic is exact.
fn tamed(expr: Expr) -> Expr {
    if is_uniform(expr) || !is_signed(expr) {
        return expr;
    }
    let with = |operand: Expr, tame: &dyn Fn(Expr) -> Expr| {
        let (varying, uniform) = parted(tamed(operand));
        varying.into_iter().sum::<Expr>() + if is_signed(uniform) { tame(uniform) } else { uniform }
    };
    let near = |operand: Expr| with(operand, &|number| number.clamped(-FAR, FAR));
    match expr.view() {
        View::NonNegative(a) => near(a).greater_eq(0),
        View::IsZero(a) => near(a).equals(0),
        View::NonZero(a) => near(a).differs(0),
        View::Mod(a, b) if is_uniform(b) => with(a, &|number| number % b) % b,
        _ => rebuilt(expr, &tamed),
    }
}

#[derive(Default)]
struct Bounds {
    /// Of the kernel's own symbols. One that is missing could be anything.
    of_symbols: FxHashMap<Sym, Expr>,
    /// The bounds of all that must fit, but for those that another is sure to exceed.
    needed: Vec<Expr>,
    has_unbounded: bool,
}

impl Bounds {
    fn of_kernel(kernel: &Kernel, code: &Code) -> Self {
        let mut bounds = Self::default();
        let bytes = code.buffers.iter().map(|buffer| buffer.len * buffer.dtype.size());
        bytes.chain([kernel.tasks, kernel.scratch_bytes]).for_each(|own| bounds.require(own));
        bounds.of_symbols.insert(code.task, kernel.tasks);
        let mut limits: FxHashMap<Var, i64> = FxHashMap::default();
        code.walk(&mut |stmt| {
            stmt.exprs().into_iter().for_each(|expr| bounds.require_operands(expr));
            let bound = match *stmt {
                Stmt::Let(var, Rvalue::Cast(narrow)) => {
                    let range = code.vars[narrow.0].dtype.int_range();
                    limits.extend(range.and_then(|(_, most)| Some((var, most.try_into().ok()?))));
                    return;
                }
                Stmt::Let(var, Rvalue::Subgroup(_)) => {
                    limits.extend(code.workgroup().map(|workgroup| (var, workgroup.size as i64)));
                    return;
                }
                Stmt::Let(_, Rvalue::Index(value)) | Stmt::If(value, ..) => {
                    return bounds.require(value);
                }
                Stmt::For(_, start, end, _) => {
                    [start, end].into_iter().for_each(|own| bounds.require(own));
                    bounds.of(start.maximum(end))
                }
                Stmt::Define(_, value) => bounds.of(value),
                Stmt::Bind(_, var) => limits.get(&var).map(|&most| most.into()),
                Stmt::Workgroup(workgroup) => Some(workgroup.size.into()),
                _ => return,
            };
            bounds.of_symbols.extend(stmt.binds().zip(bound));
        });
        bounds
    }

    fn of(&self, expr: Expr) -> Option<Expr> {
        Some(match expr.view() {
            _ if is_uniform(expr) && is_natural(expr) => expr,
            _ if is_uniform(expr) && is_natural(-expr) => -expr,
            // Sizes are far from the limit, and a sum of their bounds is cheaper than a magnitude.
            View::Sum(all) if !is_signed(expr) => {
                all.into_iter().map(|own| self.of(own)).sum::<Option<Expr>>()?
            }
            _ if is_uniform(expr) => expr.abs(),
            View::Sym(symbol) => *self.of_symbols.get(&symbol)?,
            View::Sum(_) => {
                let (varying, uniform) = parted(expr);
                varying
                    .into_iter()
                    .chain([uniform])
                    .map(|own| self.of(own))
                    .sum::<Option<Expr>>()?
            }
            View::Product(all) => {
                all.into_iter().map(|own| self.of(own)).product::<Option<Expr>>()?
            }
            View::Div(a, b) if is_uniform(b) => self.of(a)? / self.of(b)?.maximum(1) + 1,
            View::Div(a, _) => self.of(a)?,
            View::Mod(a, b) if is_uniform(b) => b.equals(0).select(self.of(a)?, self.of(b)?),
            View::Min(a, b) if is_natural(a) && is_natural(b) => self.of(a)?.minimum(self.of(b)?),
            View::Mod(a, b) | View::Min(a, b) | View::Max(a, b) | View::Select(_, a, b) => {
                self.of(a)?.maximum(self.of(b)?)
            }
            _ => 1.into(),
        })
    }

    fn require(&mut self, expr: Expr) {
        let Some(bound) = self.of(expr).filter(|bound| !bound.is_unknown()) else {
            return self.has_unbounded = true;
        };
        if !self.needed.iter().any(|&other| is_natural(other - bound)) {
            self.needed.retain(|&other| !is_natural(bound - other));
            self.needed.push(bound);
        }
    }

    fn require_operands(&mut self, expr: Expr) {
        let (operands, may_wrap) = match expr.view() {
            _ if is_uniform(expr) => return,
            View::Sum(all) | View::Product(all) | View::And(all) | View::Or(all) => (all, true),
            View::Select(condition, a, b) => (vec![condition, a, b], true),
            View::Div(a, b) | View::Mod(a, b) | View::Min(a, b) | View::Max(a, b) => {
                (vec![a, b], false)
            }
            View::NonNegative(a) | View::IsZero(a) | View::NonZero(a) => (vec![a], false),
            _ => return,
        };
        for operand in operands {
            self.require_operands(operand);
            if !may_wrap {
                self.require(operand);
            }
        }
    }
}

/// The expressions that the VM computes, each with the size that stands for it.
struct Hoisted<'c> {
    own_sizes: &'c [Sym],
    all: RefCell<IndexMap<Expr, Sym>>,
}

impl Hoisted<'_> {
    fn size_for(&self, value: Expr) -> Expr {
        if value.as_const().is_some() {
            return value;
        }
        let mut all = self.all.borrow_mut();
        let mut name = format!("h{}", all.len());
        while self.own_sizes.iter().any(|size| size.name() == name) {
            name.push('_');
        }
        let is_size = is_natural(value) && (!is_signed(value) || value.bounds().max() == Some(1));
        (*all.entry(value).or_insert(if is_size { Sym::size(&name) } else { Sym::int(&name) }))
            .into()
    }

    fn simplified(&self, expr: Expr) -> Expr {
        match expr.view() {
            View::Const(_) | View::Sym(_) => expr,
            View::Sum(_) | View::Product(_) => rebuilt(expr, &|own| self.simplified(own)),
            _ if is_uniform(expr) => self.size_for(expr),
            _ => rebuilt(expr, &|own| self.simplified(own)),
        }
    }
}

/// The same kernel, with cheaper indices.
pub(super) fn cheapened(kernel: Kernel) -> Kernel {
    let tame = kernel.code.map_exprs(&tamed);
    let bounds = Bounds::of_kernel(&kernel, &tame);
    let fits = |bound: &Expr, most: i64| bound.less_eq(most);
    let is_narrow = Expr::all(bounds.needed.iter().map(|own| fits(own, i32::MAX.into())))
        .and(!bounds.has_unbounded);
    let from_data = bounds.needed.iter().filter(|&&bound| is_signed(bound));
    let overflows = !Expr::all(from_data.map(|own| fits(own, i64::MAX)));

    let hoisted = Hoisted { own_sizes: &tame.sizes, all: RefCell::default() };
    let mut code = tame.map_exprs(&|expr| hoisted.simplified(expr));
    if let Some(Stmt::Workgroup(workgroup)) =
        code.body.first_mut().filter(|_| !is_narrow.is_unknown())
    {
        workgroup.is_narrow = hoisted.size_for(is_narrow);
    }
    if !overflows.is_false() && !overflows.is_unknown() {
        let fails = Var(code.vars.len());
        code.vars.push(VarType { dtype: DType::Bool, lanes: 1 });
        let test = Stmt::Let(fails, Rvalue::Index(hoisted.size_for(overflows)));
        code.body.splice(1..1, [test, Stmt::Fail(fails, Fault::InvalidValue)]);
    }
    let (values, names): (Vec<Expr>, Vec<Sym>) = hoisted.all.into_inner().into_iter().unzip();
    code.sizes.extend(names);
    Kernel { code: Arc::new(code), sizes: [kernel.sizes, values].concat(), ..kernel }
}
