//! Python's numbers, which may depend on sizes or on data, and Python's operators on them.

use tensmith_ir::scalar::eval;
use tensmith_ir::{Builder, DType, Error, Expr, Op, Result, Tensor, Value};
use tensmith_ops as ops;

use crate::sizes;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Bool(Expr),
    Int(Expr),
    /// An integer from 2^63 to 2^64, such as a hash's multiplier.
    Unsigned(u64),
    Float(f64),
    /// A float that is known only at run time, as an `f64` tensor of rank 0.
    Computed(Value),
}

impl Number {
    /// An integer that the file gives.
    pub fn literal(value: i128) -> Result<Self> {
        let signed = i64::try_from(value).map(|value| Self::Int(value.into()));
        let either = signed.or_else(|_| u64::try_from(value).map(Self::Unsigned));
        either.map_err(|_| Error::unsupported(format!("the integer {value} has more than 64 bits")))
    }

    /// The one element of a tensor.
    pub fn item(b: &mut Builder, x: Value) -> Result<Self> {
        let x = b.reshape(x, &[])?;
        Ok(match b.dtype(x)? {
            DType::Bool => Self::Bool(b.read_condition(x)?),
            dtype if dtype.is_int() => Self::Int(b.read_int(x)?),
            dtype => match b.as_constant(x) {
                Some(constant) => Self::Float(dtype.decode(constant.bits(0))),
                None => Self::Computed(ops::cast(b, x, DType::F64)?),
            },
        })
    }

    /// The dtype that holds it exactly.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Unsigned(_) => DType::U64,
            Self::Float(_) | Self::Computed(_) => DType::F64,
        }
    }

    pub fn as_expr(self) -> Option<Expr> {
        match self {
            Self::Bool(value) | Self::Int(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Float(value) => Some(value),
            Self::Unsigned(value) => Some(value as f64),
            _ => Some(self.as_expr()?.as_const()? as f64),
        }
    }

    /// A tensor of rank 0, converted as a cast would.
    pub fn tensor(self, b: &mut Builder, dtype: DType) -> Result<Value> {
        let bits = match self {
            Self::Computed(value) => return ops::cast(b, value, dtype),
            Self::Float(value) => eval::cast(DType::F64, dtype, value.to_bits()),
            Self::Unsigned(value) => eval::cast(DType::U64, dtype, value),
            Self::Bool(value) | Self::Int(value) => match value.as_const() {
                Some(value) => eval::cast(DType::I64, dtype, value as u64),
                None => return b.compute_unchecked(&[], |k, _| k.index(value).cast(dtype)),
            },
        };
        b.constant(Tensor::from_bits(dtype, &[], [bits])?)
    }

    /// The condition that Python takes it for true.
    pub fn truth(self, b: &mut Builder) -> Result<Expr> {
        if let Some(value) = self.as_expr() {
            return Ok(value.differs(0));
        }
        let truth = self.tensor(b, DType::Bool)?;
        b.read_condition(truth)
    }
}

/// The functions that [`apply`] knows, under the names that graphs give them.
pub(crate) const FUNCTIONS: &str = "_operator.abs _operator.add _operator.and_ _operator.eq \
    _operator.floordiv _operator.ge _operator.gt _operator.le _operator.lshift _operator.lt \
    _operator.mod _operator.mul _operator.ne _operator.neg _operator.not_ _operator.or_ \
    _operator.pos _operator.pow _operator.rshift _operator.sub _operator.truediv builtins.round \
    math.ceil math.floor math.trunc torch._sym_sqrt torch.sym_float torch.sym_int torch.sym_ite \
    torch.sym_max torch.sym_min torch.sym_not torch.sym_sum";

/// Applies the Python function `name`, with or without its module.
pub(crate) fn apply(b: &mut Builder, name: &str, operands: &[Number]) -> Result<Number> {
    let name = name.rsplit('.').next().unwrap_or(name).trim_matches('_');
    let name = name.strip_prefix("sym_").unwrap_or(name);
    let exprs: Option<Vec<Expr>> = operands.iter().map(|number| number.as_expr()).collect();
    if let ("floordiv" | "mod" | "truediv", Some(divisor)) =
        (name, operands.get(1).and_then(|number| number.as_expr()))
    {
        b.require(divisor.differs(0), "a size is divided by zero", &[])?;
    }
    let are_bools = operands.iter().all(|number| matches!(number, Number::Bool(_)));
    match exprs.as_deref().and_then(|exprs| exact(name, exprs, are_bools)) {
        Some(Number::Int(value)) if value.is_unknown() => Err(Error::size_overflow()),
        Some(Number::Int(value)) => Ok(Number::Int(b.simplify(value))),
        Some(result) => Ok(result),
        None => through_tensors(b, name, operands, exprs.is_some()),
    }
}

/// The result as an expression, if there is one.
fn exact(name: &str, operands: &[Expr], are_bools: bool) -> Option<Number> {
    use Number::{Bool, Int};
    Some(match (name, operands) {
        ("pos" | "int" | "trunc" | "floor" | "ceil" | "round", &[x]) => Int(x),
        ("neg", &[x]) => Int(-x),
        ("abs", &[x]) => Int(x.abs()),
        ("not", &[x]) => Bool(x.equals(0)),
        ("add", &[x, y]) => Int(x + y),
        ("sum", _) => Int(operands.iter().sum()),
        ("sub", &[x, y]) => Int(x - y),
        ("mul", &[x, y]) => Int(x * y),
        ("floordiv", &[x, y]) => Int(x / y),
        ("mod", &[x, y]) => Int(x % y),
        ("pow", &[x, y]) => Int(sizes::power(x, y)?),
        ("lshift", &[x, y]) => Int(x * sizes::power(2.into(), y)?),
        ("rshift", &[x, y]) => Int(x / sizes::power(2.into(), y)?),
        ("max", _) => Int(operands.iter().copied().reduce(Expr::maximum)?),
        ("min", _) => Int(operands.iter().copied().reduce(Expr::minimum)?),
        ("and", &[x, y]) if are_bools => Bool(x.and(y)),
        ("or", &[x, y]) if are_bools => Bool(x.or(y)),
        ("eq", &[x, y]) => Bool(x.equals(y)),
        ("ne", &[x, y]) => Bool(x.differs(y)),
        ("lt", &[x, y]) => Bool(x.less(y)),
        ("le", &[x, y]) => Bool(x.less_eq(y)),
        ("gt", &[x, y]) => Bool(x.greater(y)),
        ("ge", &[x, y]) => Bool(x.greater_eq(y)),
        ("ite", &[test, x, y]) if are_bools => Bool(test.select(x, y)),
        ("ite", &[test, x, y]) => Int(test.select(x, y)),
        _ => return None,
    })
}

/// Floats, and what expressions cannot say of integers, are computed as tensors of rank 0.
fn through_tensors(
    b: &mut Builder,
    name: &str,
    operands: &[Number],
    are_ints: bool,
) -> Result<Number> {
    const WHOLE: [&str; 5] = ["and", "or", "xor", "lshift", "rshift"];
    let stays_whole = match (name, operands) {
        ("pow", &[_, Number::Int(exponent)]) => are_ints && !b.holds(exponent.less(0)),
        _ => are_ints && WHOLE.contains(&name),
    };
    if let (true, "pow", &[_, Number::Int(exponent)]) = (stays_whole, name, operands) {
        b.require(exponent.greater_eq(0), "a size is raised to the power {}", &[exponent])?;
    }
    let dtype = if stays_whole { DType::I64 } else { DType::F64 };
    let x = operands.iter().map(|number| number.tensor(b, dtype)).collect::<Result<Vec<_>>>()?;
    let result = match (name, &x[..]) {
        ("pos" | "float", &[x]) => x,
        ("int" | "trunc", _) => whole(b, ops::Trunc, &x)?,
        ("floor", _) => whole(b, ops::Floor, &x)?,
        ("ceil", _) => whole(b, ops::Ceil, &x)?,
        ("round", &[x, _]) => round_to_digits(b, x, operands[1])?,
        ("round", _) => whole(b, ops::Round, &x)?,
        ("neg", _) => b.op(ops::Neg, &x)?,
        ("abs", _) => b.op(ops::Abs, &x)?,
        ("sqrt", _) => b.op(ops::Sqrt, &x)?,
        ("log2", _) => ops::map(b, &x, |_, x| crate::ops::log2(x[0]))?,
        ("add", _) => b.op(ops::Add, &x)?,
        ("sub", _) => b.op(ops::Sub, &x)?,
        ("mul", _) => b.op(ops::Mul, &x)?,
        ("truediv", _) => b.op(ops::Div, &x)?,
        ("floordiv", _) => b.op(ops::FloorDiv, &x)?,
        ("mod", _) => b.op(ops::FloorMod, &x)?,
        ("pow", _) => b.op(ops::Pow, &x)?,
        ("lshift", _) => b.op(ops::ShiftLeft, &x)?,
        ("rshift", _) => b.op(ops::ShiftRight, &x)?,
        ("max", _) => b.op(ops::Max, &x)?,
        ("min", _) => b.op(ops::Min, &x)?,
        ("and", _) => b.op(ops::And, &x)?,
        ("or", _) => b.op(ops::Or, &x)?,
        ("xor", _) => b.op(ops::Xor, &x)?,
        ("eq", _) => b.op(ops::Equal, &x)?,
        ("ne", _) => b.op(ops::NotEqual, &x)?,
        ("lt", _) => b.op(ops::Less, &x)?,
        ("le", _) => b.op(ops::LessEqual, &x)?,
        ("gt", _) => b.op(ops::Greater, &x)?,
        ("ge", _) => b.op(ops::GreaterEqual, &x)?,
        ("ite", [_, _, _]) => ops::map(b, &x, |_, v| v[0].ne(0).select(v[1], v[2]))?,
        _ => {
            let count = operands.len();
            return Err(Error::unsupported(format!("`{name}` of {count} numbers is not known")));
        }
    };
    Number::item(b, result)
}

fn whole(b: &mut Builder, rounding: impl Op, operands: &[Value]) -> Result<Value> {
    let rounded = b.op(rounding, operands)?;
    ops::cast(b, rounded, DType::I64)
}

/// Python's `round(x, digits)`. It rounds the exact value, so 0.015, a little less than that as a
/// float, goes down although `0.015 * 100` is 1.5.
fn round_to_digits(b: &mut Builder, x: Value, digits: Number) -> Result<Value> {
    let digits = digits.as_f64().filter(|digits| (0.0..=11.0).contains(digits));
    let refusal = || Error::unsupported("a number can only be rounded to between 0 and 11 digits");
    let scale = 10_f64.powi(digits.ok_or_else(refusal)? as i32);
    ops::map(b, &[x], |_, x| {
        // Each half of the bits has an exact product with the scale.
        let high = (x[0].bitcast(DType::I64) & (-1_i64 << 27)).bitcast(DType::F64);
        let tie = (x[0] * scale).floor() + 0.5;
        let excess = (high * scale - tie) + (x[0] - high) * scale;
        excess.gt(0).select(tie + 0.5, excess.lt(0).select(tie - 0.5, tie.round())) / scale
    })
}
