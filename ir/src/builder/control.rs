//! Branches and loops, and the types of the values that come out of them.

use std::sync::Arc;

use tensmith_arith::{Expr, MAX_SIZE, Proof, Sym};

use super::{Builder, Frame, MAX_NESTING};
use crate::graph::Region;
use crate::{Error, NodeKind, PartialType, Result, Type, Value};

/// How often, in one function, a region may be built again: a loop's body for more general carried
/// types, or a branch because the other must fail.
const MAX_RETRIES: usize = 4096;

/// What one trip of a loop gives.
#[derive(Clone, Debug)]
pub struct LoopStep {
    /// Whether another trip may follow.
    pub again: Expr,
    /// The carried values' next values.
    pub carried: Vec<Value>,
}

impl LoopStep {
    /// A step of a loop that ends only at its limit.
    pub fn counted(carried: Vec<Value>) -> Self {
        Self { again: true.into(), carried }
    }
}

/// Builds one trip, given its number and the carried values.
type LoopBody<'a> = &'a mut dyn FnMut(&mut Builder, Expr, &[Value]) -> Result<LoopStep>;

/// Gives the size that stands for two that may differ.
type Merge<'a> = &'a mut dyn FnMut(&mut Builder, Expr, Expr, bool) -> Expr;

impl Builder {
    /// Runs `branch(b, true)` where `condition` holds, and `branch(b, false)` elsewhere.
    ///
    /// If the condition is decided, the other branch is never built. A size that differs between
    /// the branches becomes a new symbol. A branch that must fail a check on sizes becomes a check
    /// that it is not taken.
    pub fn branch(
        &mut self,
        condition: Expr,
        branch: &mut dyn FnMut(&mut Self, bool) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let condition = self.simplify(condition.differs(0));
        match self.facts().prove(condition) {
            Proof::Yes => return branch(self, true),
            Proof::No => return branch(self, false),
            _ => {}
        }
        let (source, mut latest) = (self.source.clone(), true);
        let both = self.both_branches(condition, &mut |b, taken| {
            latest = taken;
            branch(b, taken)
        });
        both.or_else(|error| {
            self.rule_out(if latest { condition } else { !condition }, error, source)?;
            branch(self, !latest)
        })
    }

    /// Defers `error`, of a region that runs if `condition` holds, to when it does run.
    fn rule_out(&mut self, condition: Expr, error: Error, source: Arc<str>) -> Result<()> {
        self.retries += 1;
        if !error.is_foreseen || self.retries > MAX_RETRIES {
            return Err(error);
        }
        self.set_source(error.node().unwrap_or(&source));
        self.require(!condition, error.cause(), &[])?;
        self.source = source;
        Ok(())
    }

    /// [`Builder::branch`] without trying to decide it.
    pub(crate) fn both_branches(
        &mut self,
        condition: Expr,
        branch: &mut dyn FnMut(&mut Self, bool) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let condition = condition.differs(0);
        let source = self.source.clone();
        let mut regions = Vec::new();
        for (taken, known) in [(true, condition), (false, !condition)] {
            let (region, ()) = self.region(|b| {
                b.frame.facts.assume(known);
                Ok((branch(b, taken)?, ()))
            })?;
            regions.push(region);
        }
        self.source = source;
        if regions[0].results.len() != regions[1].results.len() {
            return Err(self.invalid("the branches give different numbers of results"));
        }
        let mut merged: Vec<((Expr, Expr), Expr)> = Vec::new();
        let mut merge = |b: &mut Self, x: Expr, y: Expr, is_size: bool| {
            // A branch simplifies sizes by its condition, so one may be the other's special case.
            let stands_for = |general: Expr, special: Expr, when: Expr| {
                let mut facts = b.facts().clone();
                facts.assume(when);
                b.is_closed(general) && facts.holds(general.equals(special))
            };
            if stands_for(x, y, !condition) {
                return x;
            }
            if stands_for(y, x, condition) {
                return y;
            }
            if let Some((_, symbol)) = merged.iter().find(|(pair, _)| *pair == (x, y)) {
                return *symbol;
            }
            let symbol = if is_size { b.fresh_size() } else { b.fresh_int() }.into();
            merged.push(((x, y), symbol));
            symbol
        };
        let mut types = Vec::new();
        for (&x, &y) in regions[0].results.iter().zip(&regions[1].results) {
            let (x, y) = (self.ty(x).clone(), self.ty(y).clone());
            let joined = self.join(&x, &y, &mut merge).filter(|_| !self.hides_rank(&x, &y));
            types.push(joined.ok_or_else(|| {
                let error = Error::unsupported(format!("one branch gives {x} and the other {y}"))
                    .with_remedy("if the condition depends on a shape, pin it with --shape");
                self.ask(condition, error.at(&self.source))
            })?);
        }
        self.push_binding(NodeKind::If(condition), &[], types, regions)
    }

    /// Runs `body` up to `limit` times, on the trip's number and the carried values, which start
    /// as `initial`. Gives their last values.
    ///
    /// A carried size that the body changes becomes a symbol, for which the body is built again.
    pub fn repeat(
        &mut self,
        limit: Expr,
        initial: &[Value],
        body: LoopBody<'_>,
    ) -> Result<Vec<Value>> {
        let mut changes_rank = false;
        let looped =
            self.repeat_from(limit, initial, self.types_of(initial), &mut |b, trip, old| {
                let step = body(b, trip, old)?;
                let ranks =
                    old.iter().zip(&step.carried).map(|(&old, &new)| (b.rank(old), b.rank(new)));
                changes_rank =
                    ranks.into_iter().any(|ranks| matches!(ranks, (Ok(x), Ok(y)) if x != y));
                Ok(step)
            });
        match looped {
            Err(_) if changes_rank && self.open.is_lenient => {
                self.first_trip_apart(limit, initial, body)
            }
            looped => looped,
        }
    }

    /// A loop whose first trip gives a carried value its rank, as `total = 0; total += row` does.
    fn first_trip_apart(
        &mut self,
        limit: Expr,
        initial: &[Value],
        body: LoopBody<'_>,
    ) -> Result<Vec<Value>> {
        let message = "it makes no trip, so a value that it carries would keep another rank";
        if !self.decide(limit.greater(0), message)? {
            return Ok(initial.to_vec());
        }
        let LoopStep { again, carried } = body(self, 0.into(), initial)?;
        let rest = again.select(limit - 1, 0);
        self.repeat_from(rest, &carried, self.types_of(&carried), &mut |b, trip, values| {
            body(b, trip + 1, values)
        })
    }

    fn types_of(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// [`Builder::repeat`] with a first guess at the carried types, whose symbols that are not in
    /// scope stand for sizes that change. A wrong guess is corrected.
    #[doc(hidden)]
    pub fn repeat_from(
        &mut self,
        limit: Expr,
        initial: &[Value],
        guess: Vec<Type>,
        body: LoopBody<'_>,
    ) -> Result<Vec<Value>> {
        if self.holds(limit.less_eq(0)) {
            return Ok(initial.to_vec());
        }
        let source = self.source.clone();
        self.whole_loop(limit, initial, guess, body).or_else(|error| {
            self.rule_out(limit.greater(0), error, source)?;
            Ok(initial.to_vec())
        })
    }

    /// [`Builder::repeat_from`], even if it makes no trip.
    pub(crate) fn whole_loop(
        &mut self,
        limit: Expr,
        initial: &[Value],
        guess: Vec<Type>,
        body: LoopBody<'_>,
    ) -> Result<Vec<Value>> {
        let limit = self.simplify(limit.minimum(MAX_SIZE));
        let source = self.source.clone();
        let mut types = self.widen_carried(&guess, initial)?;
        loop {
            let index = self.fresh_size();
            let (region, again) = self.region(|b| {
                b.frame.symbols.insert(index);
                b.frame.facts.bind(index, limit);
                for ty in &types {
                    let binds = b.bind_symbols(ty.sizes().iter().filter_map(|e| e.as_sym()), ty)?;
                    b.frame.region.binds.extend(binds);
                    let param = b.new_value(ty.clone())?;
                    b.frame.region.params.push(param);
                }
                let params = b.frame.region.params.clone();
                let step = body(b, index.into(), &params)?;
                Ok((step.carried, b.simplify(step.again.differs(0))))
            })?;
            self.source = source.clone();
            let wider = self.widen_carried(&types, &region.results)?;
            if wider == types {
                let renamed: Vec<(Sym, Sym)> =
                    (region.binds.iter()).map(|&old| (old, self.fresh_like(old))).collect();
                let lookup =
                    |s| renamed.iter().find(|(old, _)| *old == s).map(|&(_, new)| new.into());
                let results =
                    types.iter().map(|ty| ty.map(&mut |e| e.substitute(&lookup))).collect();
                let kind = NodeKind::Loop { index, limit, again };
                return self.push_binding(kind, initial, results, vec![region]);
            }
            types = wider;
            self.retries += 1;
            if self.retries > MAX_RETRIES {
                return Err(
                    Error::limit("too many nested loops change their carried shapes").at(&source)
                );
            }
        }
    }

    /// The types that hold both what `types` hold and `values`. Sizes that change together keep
    /// one symbol.
    fn widen_carried(&mut self, types: &[Type], values: &[Value]) -> Result<Vec<Type>> {
        if types.len() != values.len() {
            return Err(self.invalid(format!(
                "the loop carries {} values, but gives {}",
                types.len(),
                values.len()
            )));
        }
        let mut merged: Vec<((Expr, Expr), Expr)> = Vec::new();
        let mut merge = |b: &mut Self, old: Expr, new: Expr, is_size: bool| {
            if b.is_closed(old) && b.holds(old.equals(new)) {
                return old;
            }
            if let Some((_, symbol)) = merged.iter().find(|(pair, _)| *pair == (old, new)) {
                return *symbol;
            }
            let is_own = old
                .as_sym()
                .is_some_and(|symbol| !b.in_scope(symbol) && (is_size || !symbol.is_size()));
            let symbol = match is_own && merged.iter().all(|(_, symbol)| *symbol != old) {
                true => old,
                false => if is_size { b.fresh_size() } else { b.fresh_int() }.into(),
            };
            merged.push(((old, new), symbol));
            symbol
        };
        let widen = |(old, &value): (&Type, &Value)| {
            let new = self.ty(value).clone();
            self.join(old, &new, &mut merge).ok_or_else(|| {
                Error::unsupported(format!(
                    "a value that the loop carries changes from {old} to {new}"
                ))
                .at(&self.source)
            })
        };
        types.iter().zip(values).map(widen).collect()
    }

    /// The type that holds values of both types, if there is one.
    fn join(&mut self, a: &Type, b: &Type, merge: Merge<'_>) -> Option<Type> {
        use Type::{Optional, OptionalSequence, Sequence, Tensor};
        let partial = |ty: &Type| match ty {
            Tensor(ty) => Some(PartialType::of(ty)),
            Sequence(ty) | Optional(ty) | OptionalSequence(ty) => Some(ty.clone()),
            _ => None,
        };
        let wrap = match (a, b) {
            (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
                let fields = a.iter().zip(b).map(|(a, b)| self.join(a, b, merge));
                return fields.collect::<Option<_>>().map(Type::Tuple);
            }
            (Sequence(_), Sequence(_)) => Sequence,
            (Sequence(_) | OptionalSequence(_), Sequence(_) | OptionalSequence(_)) => {
                OptionalSequence
            }
            (Optional(_), Tensor(_) | Optional(_)) | (Tensor(_), Optional(_)) => Optional,
            _ if a.same_form(b) => {
                let mut others = b.sizes().into_iter();
                let is_size = a.dims().is_some();
                return Some(
                    a.map(&mut |size| merge(self, size, others.next().unwrap_or(size), is_size)),
                );
            }
            _ => return None,
        };
        let joined = partial(a)?.join(&partial(b)?)?;
        Some(wrap(joined.filter_map(&mut |dim| self.is_closed(dim).then_some(dim))))
    }

    /// Whether every symbol of `expr` is in scope.
    #[doc(hidden)]
    pub fn is_closed(&self, expr: Expr) -> bool {
        expr.symbols().iter().all(|&symbol| self.in_scope(symbol))
    }

    pub(super) fn region<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<(Vec<Value>, T)>,
    ) -> Result<(Region, T)> {
        if self.outer.len() >= MAX_NESTING {
            let cause = format!("branches and loops are nested more than {MAX_NESTING} deep");
            return Err(Error::limit(cause).at(&self.source));
        }
        let inner = Frame { facts: self.facts().clone(), ..Frame::default() };
        self.outer.push(std::mem::replace(&mut self.frame, inner));
        let built = build(self);
        let outer = self.outer.pop().unwrap_or_default();
        let mut inner = std::mem::replace(&mut self.frame, outer);
        for (value, known) in inner.shadowed.into_iter().rev() {
            self.known[value.index()] = known;
        }
        let (results, extra) = built?;
        inner.region.results = results;
        Ok((inner.region, extra))
    }
}
