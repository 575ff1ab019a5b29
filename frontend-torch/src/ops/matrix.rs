//! Products of matrices and vectors.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Value, symbols};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, MatMul, ReduceKind};

use super::{Output, Row, one, reduce, replaced, stretched, view, views, with_rank};
use crate::argument::TensorArg;
use crate::node::Node;
use crate::promote::{Operand, Rule, promoted};
use crate::step::{self, Step};

pub(super) const ROWS: &[Row] = &[
    one("matmul linalg_matmul mm bmm mv dot vdot", |b, n| {
        let [x, y] = n.first()?.map(|x| as_out_dtype(b, n, x));
        b.op(MatMul, &[x?, y?])
    }),
    one("_int_mm", |b, n| {
        let [x, y] = n.first()?.map(|x| ops::cast(b, x, DType::I32));
        b.op(MatMul, &[x?, y?])
    }),
    one("_grouped_mm transformers::grouped_mm_fallback", grouped_product),
    one("linear", |b, n| ops::linear(b, n.input()?, n.get("weight")?, n.get("bias")?)),
    one("addmm addmv baddbmm", |b, n| {
        let [x, y] = [n.at(1)?, n.at(2)?].map(|x| as_out_dtype(b, n, x));
        add_product(b, n, x?, y?)
    }),
    one("addbmm", |b, n| {
        let (x, y) = (ops::swap_axes(b, n.at(1)?, 0, 1)?, ops::flatten(b, n.at(2)?, 0..2)?);
        let x = ops::flatten(b, x, 1..3)?;
        add_product(b, n, x, y)
    }),
    one("addr", |b, n| {
        let column = ops::unsqueeze(b, n.at(1)?, &[1])?;
        let (reads_input, is_bool) =
            (n.get::<f64>("beta")? != 0.0, n.result_dtype()? == DType::Bool);
        let [beta, alpha] = ["beta", "alpha"].map(|name| match n.get::<Operand>(name)? {
            factor if is_bool => factor.tensor(b, DType::Bool).map(Operand::Tensor),
            factor => Ok(factor),
        });
        let operands = [n.at(0)?, Operand::Tensor(column), n.at(2)?, beta?, alpha?];
        Rule::Plain.map(b, n, operands, |[x, column, row, beta, alpha]| {
            if reads_input { beta * x + alpha * column * row } else { alpha * column * row }
        })
    }),
    one("outer ger", |b, n| {
        let column = ops::unsqueeze(b, n.input()?, &[1])?;
        Rule::Plain.op(b, n, ops::Mul, &[Operand::Tensor(column), n.at(1)?])
    }),
    one("inner", |b, n| match n.first()? {
        [x, y] if b.rank(x)? == 0 || b.rank(y)? == 0 => {
            Rule::Plain.op(b, n, ops::Mul, &n.first::<_, 2>()?)
        }
        [x, y] => contract(b, (x, &[-1]), (y, &[-1])),
    }),
    one("tensordot", |b, n| {
        let axes: [Vec<i64>; 2] = [n.get("dims_self")?, n.get("dims_other")?];
        contract(b, (n.at(0)?, &axes[0]), (n.at(1)?, &axes[1]))
    }),
    one("linalg_vecdot", |b, n| {
        let products = b.op(ops::Mul, &n.first::<_, 2>()?)?;
        reduce::reduce(b, n, ReduceKind::Sum, products)
    }),
    views("einsum", einsum),
    one("bilinear", bilinear),
    one("linalg_multi_dot chain_matmul", |b, n| {
        let factors: Vec<Value> = n.at(0)?;
        let (&first, rest) =
            factors.split_first().ok_or_else(|| Error::invalid("it has no inputs"))?;
        rest.iter().try_fold(first, |product, &factor| b.op(MatMul, &[product, factor]))
    }),
    one("linalg_matrix_power matrix_power", matrix_power),
    one("trace", |b, n| {
        let diagonal = view::diagonal(b, n.input()?, 0.into(), [0, 1])?.read(b, n.input()?)?;
        let terms = ops::cast(b, diagonal, n.result_dtype()?)?;
        reduce::all_axes(b, ReduceKind::Sum, terms)
    }),
    one("kron", |b, n| {
        let pair = promoted(b, &n.first::<_, 2>()?)?;
        let rank = b.rank(pair[0])?.max(b.rank(pair[1])?);
        let (x, y) = (with_rank(b, pair[0], rank)?, with_rank(b, pair[1], rank)?);
        let (outer, inner) = (b.dims(x)?, b.dims(y)?);
        let each = |list: &[Expr], op: fn(Expr, Expr) -> Expr| -> Vec<Expr> {
            list.iter().zip(&inner).map(|(&own, &size)| op(own, size)).collect()
        };
        b.compute_unchecked(&each(&outer, |a, b| a * b), |k, i| {
            let (x, y) = (k.load(x, &each(i, |a, b| a / b)), k.load(y, &each(i, |a, b| a % b)));
            if x.dtype() == DType::Bool { x & y } else { x * y }
        })
    }),
    one("cross linalg_cross", cross),
    one("linalg_vander", |b, n| {
        let x = ops::cast(b, n.input()?, n.result_dtype()?)?;
        let dims = dims_of_ranks(b, x, 1..)?;
        let columns = n.get_or("N", dims[dims.len() - 1])?;
        let copies = b.compute_unchecked(&[&dims[..], &[columns]].concat(), |k, i| {
            k.load(x, &i[..dims.len()])
        })?;
        let powers = ops::Scan {
            kind: Reduction::Product,
            axis: dims.len(),
            exclusive: true,
            reverse: false,
        };
        b.op(powers, &[copies])
    }),
];

/// One operand of which nothing is summed gives a view: its axes in another order, or a diagonal.
fn einsum<'p>(b: &mut Builder, n: &Node<'_, 'p>) -> Result<Vec<Output<'p>>> {
    n.ignore(&["path"]);
    let equation = n.get("equation")?;
    if let [x] = n.get::<Vec<TensorArg<'p>>>("tensors")?[..]
        && let Some(places) = ops::einsum_places(equation, b.rank(x.value)?)
    {
        let (own, rank) = (b.dims(x.value)?, places.iter().max().map_or(0, |last| last + 1));
        if rank == own.len() {
            return Ok(vec![Output::View(x, vec![Step::Permute(step::inverse(&places))])]);
        }
        let mut dims = vec![None; rank];
        for (&place, &dim) in places.iter().zip(&own) {
            let side = *dims[place].get_or_insert(dim);
            b.require(dim.equals(side), "a diagonal's dims are {} and {}", &[side, dim])?;
        }
        let index = places.into_iter().map(|place| symbols::axis(place).into()).collect();
        let diagonal = Step::Indexed { dims: dims.into_iter().flatten().collect(), index };
        return Ok(vec![Output::View(x, vec![diagonal])]);
    }
    let operands = promoted(b, &n.get::<Vec<_>>("tensors")?)?;
    Ok(vec![Output::Fresh(ops::einsum(b, equation, &operands)?)])
}

fn as_out_dtype(b: &mut Builder, n: &Node<'_, '_>, x: Value) -> Result<Value> {
    ops::cast(b, x, n.get_or("out_dtype", b.dtype(x)?)?)
}

/// What a mixture of experts multiplies by: `offs` has the end of each expert's rows.
fn grouped_product(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let [x, matrices] = n.first()?.map(|x| as_out_dtype(b, n, x));
    let (x, matrices) = (x?, matrices?);
    match (b.rank(x)?, b.rank(matrices)?, n.get("offs")?) {
        (2, 3, Some(ends)) => b.op(ops::GroupedMatMul, &[x, matrices, ends]),
        (3, 3, None) => b.op(MatMul, &[x, matrices]),
        _ => Err(Error::unsupported("groups of columns or of the summed dim are not supported")
            .with_remedy("in the model's source, group the rows of the first operand")),
    }
}

/// `beta * input + alpha * x @ y`.
fn add_product(b: &mut Builder, n: &Node<'_, '_>, x: Value, y: Value) -> Result<Value> {
    let (addend, dtype) = (as_out_dtype(b, n, n.input()?)?, b.dtype(x)?);
    if dtype.is_float() {
        return ops::gemm(b, x, y, Some(addend), n.get("alpha")?, n.get("beta")?);
    }
    // A float would not hold every factor of 64 bits.
    let [alpha, beta] = ["alpha", "beta"].map(|name| n.get::<Operand>(name)?.tensor(b, dtype));
    let product = b.op(MatMul, &[x, y])?;
    ops::map(b, &[addend, beta?, product, alpha?], |_, v| v[0] * v[1] + v[2] * v[3])
}

/// Sums the products along pairs of axes, as one product of matrices.
fn contract(
    b: &mut Builder,
    (x, x_axes): (Value, &[i64]),
    (y, y_axes): (Value, &[i64]),
) -> Result<Value> {
    let (mut x_dims, mut y_dims) = (b.dims(x)?, b.dims(y)?);
    let x_axes = ops::normalize_axes(b, x_axes, x_dims.len())?;
    let y_axes = ops::normalize_axes(b, y_axes, y_dims.len())?;
    for (&own, &other) in x_axes.iter().zip(&y_axes) {
        x_dims[own] = ops::broadcast_dims(b, &[x_dims[own]], &[y_dims[other]])?[0];
        y_dims[other] = x_dims[own];
    }
    let (mut result, mut matrices) = (Vec::new(), Vec::new());
    for (operand, dims, summed) in [(x, x_dims, x_axes), (y, y_dims, y_axes)] {
        let kept: Vec<usize> = (0..dims.len()).filter(|axis| !summed.contains(axis)).collect();
        result.extend(kept.iter().map(|&axis| dims[axis]));
        let groups = if matrices.is_empty() { [kept, summed] } else { [summed, kept] };
        let operand = stretched(b, operand, &dims)?;
        let ordered = ops::transpose(b, operand, &groups.concat())?;
        matrices
            .push(b.reshape(ordered, &groups.map(|axes| axes.iter().map(|&n| dims[n]).product()))?);
    }
    b.op(MatMul, &matrices).and_then(|product| b.reshape(product, &result))
}

fn bilinear(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let [x, y, weight] = n.first()?.map(|x| ops::widen(b, x));
    let partial = contract(b, (x?, &[-1]), (weight?, &[1]))?;
    let column = ops::unsqueeze(b, y?, &[-1])?;
    let mut total =
        b.op(MatMul, &[partial, column]).and_then(|total| ops::squeeze(b, total, &[-1]))?;
    if let Some(bias) = n.get("bias")? {
        total = ops::widen(b, bias).and_then(|bias| b.op(ops::Add, &[total, bias]))?;
    }
    ops::cast(b, total, b.dtype(n.input()?)?)
}

fn matrix_power(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let (dims, signed) = (dims_of_ranks(b, n.input()?, 2..)?, n.get::<i64>("n")?);
    let x = if signed < 0 { ops::linalg::inverse(b, n.input()?)? } else { n.input()? };
    let exponent = signed.unsigned_abs();
    let Some(highest) = exponent.checked_ilog2() else {
        let (dtype, rows) = (b.dtype(x)?, dims[dims.len() - 1]);
        let identity = b.op(ops::Eye { dtype, rows, columns: rows, diagonal: 0.into() }, &[])?;
        return stretched(b, identity, &dims);
    };
    (0..highest).rev().try_fold(x, |power, bit| {
        let square = b.op(MatMul, &[power, power])?;
        if exponent >> bit & 1 == 1 { b.op(MatMul, &[square, x]) } else { Ok(square) }
    })
}

fn cross(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let [x, y] = n.first()?;
    let dims = ops::broadcast_dims(b, &b.dims(x)?, &b.dims(y)?)?;
    let (x, y) = (stretched(b, x, &dims)?, stretched(b, y, &dims)?);
    let axis = match n.get::<Option<i64>>("dim")? {
        Some(_) => Some(n.axis(b, "dim", x)?),
        None => dims.iter().position(|dim| dim.is(3)),
    };
    let axis = axis.filter(|&axis| dims.get(axis).is_some_and(|dim| dim.is(3)));
    let axis = axis.ok_or_else(|| Error::invalid("a cross product needs a dim of 3"))?;
    b.compute_unchecked(&dims, |k, i| {
        let turned = |v: Value, by: i64| k.load(v, &replaced(i, axis, (i[axis] + by) % 3));
        turned(x, 1) * turned(y, 2) - turned(x, 2) * turned(y, 1)
    })
}
