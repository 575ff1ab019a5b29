//! The two ways between sizes and data: tensors of symbolic integers, and `match_cast`.

use tensmith_arith::{Expr, Proof, Sym};
use tensmith_runtime::{DType, Tensor};

use super::fold::in_range;
use super::{Builder, Frame, Known};
use crate::{Error, NodeKind, Result, Type, Value};

/// The most elements of a tensor that may be read into symbols.
const MAX_READ_ELEMENTS: usize = 4096;

/// Whether a dim gets a symbol in place of its formula. That is sooner if the formula has an integer
/// from data, since little can then be proved of it, and every failed proof takes time.
fn is_long(dim: Expr) -> bool {
    let is_from_data = dim.symbols().iter().any(|symbol| !symbol.is_size());
    dim.weight() > if is_from_data { 24 } else { 64 }
}

impl Builder {
    /// An integer or boolean tensor with these elements, which must fit in `dtype`.
    pub fn ints(&mut self, dtype: DType, shape: &[usize], elements: &[Expr]) -> Result<Value> {
        let count = shape.iter().try_fold(1_usize, |count, &dim| count.checked_mul(dim));
        if dtype.is_float() || count != Some(elements.len()) {
            return Err(
                self.invalid(format!("{} integers are no {dtype}{shape:?}", elements.len()))
            );
        }
        let elements: Vec<Expr> = elements.iter().map(|&element| self.simplify(element)).collect();
        for &element in &elements {
            let message = format!("the size {{}} does not fit in {dtype}");
            self.require(in_range(element, dtype), &message, &[element])?;
        }
        let bits =
            elements.iter().map(|element| Some(dtype.encode_int(element.as_const()?.into())));
        if let Some(bits) = bits.collect::<Option<Vec<u64>>>() {
            return self.constant(Tensor::from_bits(dtype, shape, bits)?);
        }
        let known = Known::Ints(elements.iter().copied().map(Some).collect());
        let ty = Type::tensor(dtype, shape.iter().copied());
        self.push_one(NodeKind::Ints(elements.into()), &[], ty, known)
    }

    /// The value of a shape or scalar type.
    pub fn sizes(&mut self, ty: Type) -> Result<Value> {
        match ty {
            Type::Shape(_) | Type::Scalar(_) => {
                self.push_one(NodeKind::Sizes, &[], ty, Known::Nothing)
            }
            _ => Err(self.invalid(format!("expected a shape or a scalar, found {ty}"))),
        }
    }

    /// The elements of a small integer tensor, a shape or a scalar, if all are known.
    pub fn known_ints(&self, value: Value) -> Option<Vec<Expr>> {
        self.elements(value).ok()?.into_iter().collect()
    }

    /// The elements of a small integer or boolean tensor of static shape, a shape or a scalar.
    /// Those that are not known are read into new symbols at run time.
    pub fn read_ints(&mut self, value: Value) -> Result<Vec<Expr>> {
        self.settle_length(value)?;
        if let Some(known) = self.known_ints(value) {
            return Ok(known);
        }
        let is_bool = self.dtype(value)? == DType::Bool;
        let elements = self.elements(value)?;
        let mut fresh = || if is_bool { self.fresh_size() } else { self.fresh_int() }.into();
        let pattern: Vec<Expr> =
            elements.into_iter().map(|e| e.unwrap_or_else(&mut fresh)).collect();
        self.match_cast(value, Type::Shape(pattern.clone()))?;
        Ok(pattern)
    }

    /// The one element of an integer tensor or a scalar; see [`Builder::read_ints`].
    pub fn read_int(&mut self, value: Value) -> Result<Expr> {
        let value = match self.ty(value).as_tensor() {
            Some(ty) if ty.static_shape().is_none() => self.reshape(value, &[])?,
            _ => value,
        };
        match self.read_ints(value)?[..] {
            [element] => Ok(element),
            ref all => Err(self.invalid(format!("expected one element, found {}", all.len()))),
        }
    }

    /// Whether the one element of an integer or boolean tensor, or a scalar, differs from 0.
    pub fn read_condition(&mut self, value: Value) -> Result<Expr> {
        Ok(self.read_int(value)?.differs(0))
    }

    fn elements(&self, value: Value) -> Result<Vec<Option<Expr>>> {
        let ty = match self.ty(value) {
            Type::Tensor(ty) if !ty.dtype().is_float() => ty,
            ty @ (Type::Shape(_) | Type::Scalar(_)) => {
                return Ok(ty.sizes().into_iter().map(Some).collect());
            }
            ty => return Err(self.invalid(format!("expected integers, found {ty}"))),
        };
        let count = self.simplify(ty.elements()).as_const().map(|count| count as usize);
        let known = &self.known[value.index()];
        match count {
            Some(count) if count <= MAX_READ_ELEMENTS => {
                Ok((0..count).map(|n| known.element(n).map(|e| self.simplify(e))).collect())
            }
            Some(_) => Err(Error::limit(format!("{ty} has too many elements for a list of sizes"))),
            None => Err(Error::unsupported(format!(
                "the length of a list of sizes, {ty}, is not known"
            ))
            .with_remedy("pin the inputs' shapes with --shape")
            .at(&self.source)),
        }
    }

    /// `value` under the type `pattern`. The pattern's new symbols are bound at run time, and its
    /// other sizes are checked then. It is an error if they provably differ.
    pub fn match_cast(&mut self, value: Value, pattern: Type) -> Result<Value> {
        let reads_elements = self.reads_elements(value, &pattern);
        let pairs = self.cast_pairs(value, &pattern)?;
        let output =
            self.push_binding(NodeKind::MatchCast, &[value], vec![pattern.clone()], Vec::new())?[0];
        for (actual, expected) in pairs {
            if let Some(actual) = actual {
                self.refuse_mismatch(value, &pattern, actual.equals(expected))?;
                self.frame.facts.assume(actual.equals(expected));
            } else if reads_elements {
                let fits = in_range(expected, self.dtype(value)?);
                self.frame.facts.assume(fits);
            }
        }
        if reads_elements && !self.known[value.index()].is_whole() {
            let read = Known::Ints(pattern.sizes().into_iter().map(Some).collect());
            let before = std::mem::replace(&mut self.known[value.index()], read);
            self.frame.shadowed.push((value, before));
        }
        Ok(output)
    }

    /// `value`, with a symbol in place of each dim that has a long formula. An importer does this
    /// after each node: a broadcast, slice or reshape by unknown sizes mentions its input's dims
    /// more than once, so a chain of them would grow exponentially.
    #[doc(hidden)]
    pub fn name_long_dims(&mut self, value: Value) -> Result<Value> {
        if !self.ty(value).as_array().is_some_and(|(_, dims)| dims.iter().copied().any(is_long)) {
            return Ok(value);
        }
        let mut dims = self.dims(value)?;
        for dim in dims.iter_mut().filter(|dim| is_long(**dim)) {
            let name_in = |frame: &Frame| frame.named_dims.get(dim).copied();
            let known = self.outer.iter().chain([&self.frame]).find_map(name_in);
            let symbol = known.unwrap_or_else(|| self.fresh_size());
            self.frame.named_dims.insert(*dim, symbol);
            *dim = symbol.into();
        }
        self.match_cast(value, Type::array(self.element_type(value)?, dims))
    }

    /// What the type and the known elements of `value` say of the symbols that `pattern` would
    /// bind, and whether that decides the cast, so that it cannot fail. A cast that
    /// [names a long dim](Builder::name_long_dims) is never decided.
    #[doc(hidden)]
    pub fn learn_from_cast(
        &self,
        value: Value,
        pattern: &Type,
    ) -> Result<(Vec<(Sym, Expr)>, bool)> {
        let pairs = self.cast_pairs(value, pattern)?;
        let is_naming = |&(actual, expected): &(Option<Expr>, Expr)| {
            actual.is_some_and(|actual| is_long(actual) && actual != expected)
        };
        if pattern.as_array().is_some() && pairs.iter().any(is_naming) {
            return Ok((Vec::new(), false));
        }
        let mut learnt: Vec<(Sym, Expr)> = Vec::new();
        for &(actual, expected) in &pairs {
            if let (Some(actual), Some(symbol)) = (actual, expected.as_sym())
                && !self.in_scope(symbol)
                && learnt.iter().all(|(known, _)| *known != symbol)
                && (!symbol.is_size() || self.holds(actual.greater_eq(0)))
            {
                learnt.push((symbol, actual));
            }
        }
        let lookup = |symbol| learnt.iter().find(|(known, _)| *known == symbol).map(|(_, e)| *e);
        let mut decided = true;
        for (actual, expected) in pairs {
            let same = actual.map(|actual| actual.equals(expected.substitute(&lookup)));
            same.map_or(Ok(()), |same| self.refuse_mismatch(value, pattern, same))?;
            decided &= same.is_some_and(|same| self.holds(same));
        }
        Ok((learnt, decided))
    }

    fn refuse_mismatch(&self, value: Value, pattern: &Type, same: Expr) -> Result<()> {
        match self.facts().prove(same) {
            Proof::No => Err(self.mismatch(value, pattern).foreseen()),
            _ => Ok(()),
        }
    }

    fn mismatch(&self, value: Value, pattern: &Type) -> Error {
        self.invalid(format!("{} does not match {pattern}", self.ty(value)))
    }

    fn reads_elements(&self, value: Value, pattern: &Type) -> bool {
        matches!((self.ty(value), pattern), (Type::Tensor(_), Type::Shape(_) | Type::Scalar(_)))
    }

    /// Each size of the pattern, beside what it is matched with if that is known.
    fn cast_pairs(&self, value: Value, pattern: &Type) -> Result<Vec<(Option<Expr>, Expr)>> {
        let (ty, expected) = (self.ty(value), pattern.sizes());
        let actual = if self.reads_elements(value, pattern) {
            self.elements(value)?
        } else if ty.same_form(pattern) {
            ty.sizes().into_iter().map(Some).collect()
        } else {
            return Err(self.mismatch(value, pattern));
        };
        if actual.len() != expected.len() {
            return Err(self.mismatch(value, pattern));
        }
        if !ty.implies_partial_types(pattern) {
            return Err(Error::unsupported(
                "`match_cast` cannot narrow a sequence's or an optional's type",
            )
            .with_remedy("cast its tensors after taking them out")
            .at(&self.source));
        }
        Ok(actual.into_iter().zip(expected).collect())
    }
}
