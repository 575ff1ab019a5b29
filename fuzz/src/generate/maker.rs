//! What recipes share: random choices, and operands that fit.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use fastrand::Rng;
use tensmith_ir::{
    Attr, AttrValue, Builder, DType, Error, Expr, Registry, Result, Sym, TensorType, Type, Value,
};

use super::{FAMILIES, SYMBOLS};
use crate::data;

/// A word among an operator's attributes.
pub(super) struct Word(pub &'static str);

impl AttrValue for Word {
    fn to_attr(&self) -> Attr {
        Attr::Word(self.0.to_owned())
    }

    fn from_attr(_: &Attr) -> Option<Self> {
        None
    }
}

pub(super) struct Maker {
    pub random: Rng,
    pub operators: BTreeSet<&'static str>,
    /// The tensors that are in scope, and whether a step has used each.
    pub pool: Vec<(Value, bool)>,
    /// How many regions are open.
    pub depth: usize,
    pub registry: Registry,
    /// Whether dims may be symbols.
    is_dynamic: bool,
    /// The dtype of most floats.
    pub float: DType,
    inputs: usize,
}

impl Maker {
    pub fn new(seed: u64) -> Self {
        use DType::{BF16, F16, F32, F64};
        let mut random = Rng::with_seed(!seed);
        Self {
            is_dynamic: random.u8(..3) > 0,
            float: [F16, BF16, F64].get(random.usize(..16)).copied().unwrap_or(F32),
            random,
            operators: BTreeSet::new(),
            pool: Vec::new(),
            depth: 0,
            registry: tensmith_ops::registry(),
            inputs: 0,
        }
    }

    pub fn step(&mut self, b: &mut Builder) -> Result<Value> {
        let recipes = || FAMILIES.iter().copied().flatten();
        let mut ticket = self.random.u32(..recipes().map(|(weight, _)| weight).sum::<u32>());
        for &(weight, recipe) in recipes() {
            if ticket < weight {
                let result = recipe(self, b)?;
                self.keep(result);
                return Ok(result);
            }
            ticket -= weight;
        }
        Err(Error::internal("no recipe was chosen"))
    }

    /// Makes `value` an output, unless a later step uses it.
    pub fn keep(&mut self, value: Value) {
        self.pool.push((value, false));
    }

    pub fn outputs(&mut self) -> Vec<Value> {
        let kept = self.pool.iter().filter(|(_, is_used)| !is_used || self.random.u8(..12) == 0);
        kept.map(|(value, _)| *value).collect()
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn flag(&mut self) -> bool {
        self.random.bool()
    }

    pub fn choose<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.random.usize(..all.len())]
    }

    /// One of `words`, which have spaces between them.
    pub fn word(&mut self, words: &'static str) -> Word {
        Word(self.choose(&words.split(' ').collect::<Vec<_>>()))
    }

    pub fn several<T: Copy, U: From<T>>(&mut self, count: usize, all: &[T]) -> Vec<U> {
        (0..count).map(|_| self.choose(all).into()).collect()
    }

    pub fn axis(&mut self, b: &Builder, x: Value) -> Result<usize> {
        let last = b.rank(x)?.checked_sub(1).ok_or_else(|| b.invalid("there is no axis"))?;
        Ok(if self.one_in(3) { last } else { self.random.usize(..=last) })
    }

    /// A number of channels or columns, on either side of the sizes of vectors and tiles.
    pub fn width(&mut self) -> Expr {
        self.choose(&[
            1, 2, 3, 4, 7, 8, 9, 15, 16, 16, 17, 20, 23, 24, 25, 32, 32, 33, 40, 48, 49, 64, 97,
        ])
        .into()
    }

    pub fn dim(&mut self) -> Expr {
        match self.random.u8(..40) {
            0..14 if self.is_dynamic => Sym::size(self.choose(&SYMBOLS)).into(),
            14 => 0.into(),
            15..24 => self.width(),
            _ => self.choose(&[1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 11, 13]).into(),
        }
    }

    pub fn dims(&mut self, rank: usize) -> Vec<Expr> {
        (0..rank).map(|_| self.dim()).collect()
    }

    pub fn dtype(&mut self) -> DType {
        match self.random.u8(..10) {
            0 => self.choose(DType::ALL),
            1 | 2 => self.choose(&[DType::I32, DType::I64, DType::U8, DType::I8, DType::Bool]),
            _ => self.float,
        }
    }

    /// A tensor from an earlier step that `suits`, most often the latest.
    pub fn earlier(&mut self, b: &Builder, suits: impl Fn(&TensorType) -> bool) -> Option<Value> {
        let fits = |&n: &usize| b.tensor(self.pool[n].0).is_ok_and(&suits);
        let all: Vec<usize> = (0..self.pool.len()).filter(fits).collect();
        let latest = *all.last()?;
        let chosen = if self.one_in(4) { self.choose(&all) } else { latest };
        self.pool[chosen].1 = true;
        Some(self.pool[chosen].0)
    }

    /// A tensor to go on from, of any dtype.
    pub fn any(&mut self, b: &mut Builder, ranks: RangeInclusive<usize>) -> Result<Value> {
        if let Some(x) = self.earlier(b, |ty| ranks.contains(&ty.dims().len())) {
            return Ok(x);
        }
        let (dtype, rank) = (self.dtype(), self.random.usize(ranks));
        let dims = self.dims(rank);
        let x = self.input(b, dtype, &dims)?;
        self.pool.push((x, true));
        Ok(x)
    }

    /// As [`Maker::any`], converted to floats if need be.
    pub fn floats(&mut self, b: &mut Builder, ranks: RangeInclusive<usize>) -> Result<Value> {
        let x = self.any(b, ranks)?;
        let dtype = b.dtype(x)?;
        if dtype.is_float() && dtype.size() > 1 {
            Ok(x)
        } else {
            tensmith_ops::cast(b, x, self.float)
        }
    }

    /// A new tensor that is not known until run time.
    pub fn input(&mut self, b: &mut Builder, dtype: DType, dims: &[Expr]) -> Result<Value> {
        let is_free = |symbol: &Sym| SYMBOLS.contains(&symbol.name());
        if self.depth == 0 && dims.iter().all(|dim| dim.symbols().iter().all(is_free)) {
            self.inputs += 1;
            return b
                .input(&format!("x{}", self.inputs), Type::tensor(dtype, dims.iter().copied()));
        }
        if !dims.iter().all(|&dim| b.is_closed(dim)) {
            return Err(b.invalid("only an input can bind a symbol"));
        }
        let steps: Vec<i64> = self.several(dims.len(), &[1, 3, 4, 7]);
        b.compute(dims, |k, i| {
            let place: Expr = i.iter().zip(&steps).map(|(&at, &step)| at * step).sum();
            (k.index(place % 11) - 4).cast(dtype)
        })
    }

    /// Mostly a constant, if its shape allows.
    pub fn weight(&mut self, b: &mut Builder, dtype: DType, dims: &[Expr]) -> Result<Value> {
        match TensorType::new(dtype, dims.iter().copied()).static_shape() {
            Some(shape) if shape.iter().product::<usize>() <= 1 << 15 && !self.one_in(4) => {
                b.constant(data::tensor(&mut self.random, dtype, &shape, false)?)
            }
            _ => self.input(b, dtype, dims),
        }
    }

    /// A tensor of exactly this type: an earlier one, an input or a constant.
    pub fn operand(&mut self, b: &mut Builder, dtype: DType, dims: &[Expr]) -> Result<Value> {
        let reuses = self.flag();
        match self.earlier(b, |ty| reuses && ty.dtype() == dtype && ty.dims() == dims) {
            Some(x) => Ok(x),
            None if self.flag() => self.input(b, dtype, dims),
            None => self.weight(b, dtype, dims),
        }
    }

    /// An operand that broadcasts with `x`.
    pub fn partner(&mut self, b: &mut Builder, x: Value, dtype: DType) -> Result<Value> {
        let mut dims = b.dims(x)?;
        if self.flag() {
            dims.drain(..self.random.usize(..=dims.len()));
            for dim in &mut dims {
                if self.one_in(3) || (dim.as_sym().is_some() && self.one_in(4)) {
                    *dim = if dim.is(1) || dim.as_sym().is_some() && self.flag() {
                        self.dim()
                    } else {
                        1.into()
                    };
                }
            }
        }
        self.operand(b, dtype, &dims)
    }

    /// Indices from data that lie in `0..extent`, or count from the end. Now and then some are one
    /// too large, which must be an error.
    pub fn indices(&mut self, b: &mut Builder, dims: &[Expr], extent: Expr) -> Result<Value> {
        let dtype = self.choose(&[DType::I64, DType::I32]);
        let raw = self.input(b, dtype, dims)?;
        let least = if self.flag() { -extent } else { 0.into() };
        b.require(
            extent.greater(0).or(dims.iter().product::<Expr>().equals(0)),
            "nothing to index",
            &[],
        )?;
        let end = extent + i64::from(self.one_in(10));
        b.compute(dims, |k, i| {
            let spread = k.load(raw, i).cast(DType::U32).cast(DType::I64) * 7
                % k.index((end - least).maximum(1));
            (spread + k.index(least)).cast(dtype)
        })
    }

    /// A small integer: a constant, or one that is read from data.
    pub fn int(&mut self, b: &mut Builder, range: RangeInclusive<i64>) -> Result<Expr> {
        if self.depth > 0 || !self.one_in(5) {
            return Ok(self.random.i64(range).into());
        }
        let source = self.input(b, DType::I64, &[])?;
        let count = range.end() - range.start() + 1;
        Ok(b.read_int(source)? % count + *range.start())
    }

    /// Applies the operator `name`. Any results but the first are kept.
    pub fn op(
        &mut self,
        b: &mut Builder,
        name: &str,
        inputs: &[Value],
        attrs: &[(&str, Attr)],
    ) -> Result<Value> {
        let op = self.registry.build(name, attrs)?;
        let (name, results) = (op.name(), b.apply(op, inputs)?);
        self.operators.insert(name);
        results[1..].iter().for_each(|&result| self.keep(result));
        Ok(results[0])
    }
}
