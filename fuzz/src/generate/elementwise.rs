//! Maps, casts and reductions.

use tensmith_ir::{Attr, Builder, DType, Expr, Result, Value};

use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[
    (24, formula),
    (14, arithmetic),
    (5, cast),
    (1, bitcast),
    (4, select),
    (2, pow),
    (10, reduce),
    (3, extreme),
    (2, scan),
    (1, variance),
];

/// Any operator that takes tensors of one dtype and at most some numbers, so that a new one needs
/// no recipe.
fn formula(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    const NUMBERS: &[&[&str]] = &[&[], &["alpha"], &["alpha", "beta"], &["alpha", "gamma"]];
    let number = Attr::Float(m.choose(&[0.1_f64, 0.5, 1.0, 1.7]).to_bits());
    let forms = m.registry.names().filter_map(|name| {
        let attrs =
            NUMBERS.iter().map(|keys| keys.iter().map(|&key| (key, number.clone())).collect());
        attrs
            .into_iter()
            .find(|attrs: &Vec<_>| m.registry.build(name, attrs).is_ok())
            .map(|attrs| (name, attrs))
    });
    let mut forms: Vec<_> = forms.collect();
    let (name, attrs) = forms.swap_remove(m.random.usize(..forms.len()));
    let mut x = m.any(b, 0..=4)?;
    for dtype in [b.dtype(x)?, m.float, m.choose(&[DType::I32, DType::U8, DType::I64, DType::I16])]
    {
        // A builder of its own shows whether the operator takes these, and leaves no trace.
        let takes = |count: usize| {
            let mut trial = Builder::new("trial");
            let operand = trial.input("x", tensmith_ir::Type::tensor(dtype, [2, 2]))?;
            trial.apply(m.registry.build(name, &attrs)?, &vec![operand; count])
        };
        let Some(count) = (1..=3).find(|&count| takes(count).is_ok()) else { continue };
        x = tensmith_ops::cast(b, x, dtype)?;
        let mut operands = vec![x];
        for _ in 1..count {
            operands.push(m.partner(b, x, dtype)?);
        }
        m.random.shuffle(&mut operands);
        return m.op(b, name, &operands, &attrs);
    }
    Err(b.invalid("no dtype suits the operator"))
}

fn arithmetic(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 0..=5)?;
    let mut operands = [x, m.partner(b, x, b.dtype(x)?)?];
    m.random.shuffle(&mut operands);
    let name = m.word("add add sub mul mul div max").0;
    m.op(b, name, &operands, &[])
}

fn cast(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, to) = (m.any(b, 0..=4)?, if m.flag() { m.choose(DType::ALL) } else { m.dtype() });
    m.op(b, "cast", &[x], attrs!(to = to))
}

fn bitcast(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 0..=4)?;
    let bits = b.dtype(x)?.bits();
    let all: Vec<DType> = DType::ALL.iter().copied().filter(|to| to.bits() == bits).collect();
    let to = m.choose(&all);
    m.op(b, "bitcast", &[x], attrs!(to = to))
}

fn select(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 0..=4)?;
    let other = m.partner(b, x, b.dtype(x)?)?;
    let condition =
        if m.flag() { m.partner(b, x, DType::Bool)? } else { m.op(b, "less", &[x, other], &[])? };
    m.op(b, "select", &[condition, x, other], &[])
}

fn pow(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 0..=4)?;
    let exponent =
        b.number(b.dtype(x)?, m.choose(&[2.0, 3.0, 0.5, -1.0, -0.5, 0.0, 1.0, 4.0, 1.5]))?;
    m.op(b, "pow", &[x, exponent], &[])
}

fn reduce(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=5)?;
    let kind = m.word(
        "sum sum sum mean mean product max max min any all l1 l2 sum_squares log_sum log_sum_exp",
    );
    let (axis, rank, keep_dims) = (m.axis(b, x)?, b.rank(x)?, m.flag());
    let axis = if keep_dims && m.one_in(4) { m.int(b, 0..=rank as i64 - 1)? } else { axis.into() };
    let reduced: Vec<Expr> = (0..rank).map(|n| axis.equals(n).or(m.one_in(4))).collect();
    let total =
        m.op(b, "reduce", &[x], attrs!(kind = kind, reduced = reduced, keep_dims = keep_dims))?;
    if keep_dims && m.flag() {
        let name = m.word("sub div mul").0;
        return m.op(b, name, &[x, total], &[]);
    }
    Ok(total)
}

fn extreme(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let (x, name) = (m.any(b, 1..=4)?, m.word("arg_max arg_min").0);
    let attrs = attrs!(axis = m.axis(b, x)?, keep_dims = m.flag(), last = m.flag());
    m.op(b, name, &[x], attrs)
}

fn scan(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=4)?;
    let attrs = attrs!(
        kind = m.word("sum product max min"),
        axis = m.axis(b, x)?,
        exclusive = m.flag(),
        reverse = m.flag()
    );
    m.op(b, "scan", &[x], attrs)
}

fn variance(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.floats(b, 1..=4)?;
    let attrs = attrs!(
        axes = vec![m.axis(b, x)?],
        keep_dims = m.flag(),
        correction = m.choose(&[0.0, 1.0])
    );
    m.op(b, "variance", &[x], attrs)
}
