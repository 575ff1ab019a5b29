//! Runs a row for real numbers on complex ones: on each part if it only moves or adds elements, on
//! each choice of parts if it multiplies them, and on the pairs if it only keeps them in a list.

use tensmith_frontend::is_among;
use tensmith_ir::{Builder, Error, Result, Value};
use tensmith_ops as ops;
use tensmith_ops::complex::{self, Numbers};

use super::{Row, complex_math};
use crate::item::Item;
use crate::list::List;
use crate::node::Node;

/// Ops that treat the two parts alike, and never mix them.
const PARTWISE: &str = "Add AddN AddV2 BatchToSpaceND BiasAdd BiasAddV1 BroadcastTo Concat \
    ConcatV2 Cumsum DepthToSpace Diag DiagPart DynamicPartition DynamicStitch EnsureShape Equal \
    ExpandDims Fill Gather GatherNd GatherV2 MatrixBandPart MatrixDiag MatrixDiagPart \
    MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2 \
    MatrixSetDiagV3 Mean MirrorPad Neg NotEqual OneHot Pack Pad PadV2 ParallelDynamicStitch \
    Reshape ResourceGather ResourceGatherNd ReverseSequence ReverseV2 Roll ScatterNd SegmentMean \
    SegmentSum Select SelectV2 Slice SpaceToBatchND SpaceToDepth Split SplitV Squeeze StridedSlice \
    Sub Sum TensorScatterAdd TensorScatterSub TensorScatterUpdate TensorStridedSliceUpdate Tile \
    Transpose Unpack UnsortedSegmentSum ZerosLike";

/// Ops that are linear in each input.
const PRODUCTS: &str = "BatchMatMul BatchMatMulV2 Einsum MatMul";

/// As [`Row::apply`], for inputs that may be complex. Any op that is not named here is left to its
/// row, which knows complex numbers or refuses them.
pub(crate) fn apply(b: &mut Builder, row: &Row, n: &Node<'_>) -> Result<Vec<Item>> {
    let is_complex = |item: &Item| match item {
        Item::Variable(variable) => matches!(*variable.borrow(), Item::Complex(_)),
        item => matches!(item, Item::Complex(_) | Item::List(List { holds_pairs: true, .. })),
    };
    if !n.items.iter().any(is_complex) {
        return row.apply(b, n);
    }
    match (row.name, complex_math::TWINS.iter().find(|twin| twin.name == row.name)) {
        (_, Some(twin)) => twin.apply(b, n),
        (name, _) if is_among(name, PARTWISE) => partwise(b, row, n),
        (name, _) if is_among(name, PRODUCTS) => product(b, row, n),
        (name, _) if name.starts_with("TensorList") || name.starts_with("TensorArray") => {
            in_list(b, row, n)
        }
        _ => row.apply(b, n),
    }
}

fn run(b: &mut Builder, row: &Row, n: &Node<'_>, items: Vec<Item>) -> Result<Vec<Item>> {
    row.apply(b, &Node::new(n.model, n.def, items, n.fate))
}

fn partwise(b: &mut Builder, row: &Row, n: &Node<'_>) -> Result<Vec<Item>> {
    let mut on_part = |part: usize| {
        let items = n.items.iter().map(|item| match item.read() {
            Item::Complex(z) => Numbers::Complex(z).part(b, part).map(Item::Tensor),
            other => Ok(other),
        });
        let items = items.collect::<Result<_>>()?;
        run(b, row, n, items)
    };
    let results = on_part(0)?.into_iter().zip(on_part(1)?);
    let join = |(real, imaginary): (Item, Item)| {
        let parts = [real.tensor()?, imaginary.tensor()?];
        match row.name {
            "Equal" => b.op(ops::And, &parts).map(Item::Tensor),
            "NotEqual" => b.op(ops::Or, &parts).map(Item::Tensor),
            _ => complex::join(b, parts).map(Item::Complex),
        }
    };
    results.map(join).collect()
}

fn product(b: &mut Builder, row: &Row, n: &Node<'_>) -> Result<Vec<Item>> {
    let mut factors = n.items.iter().map(Item::numbers).collect::<Result<Vec<_>>>()?;
    for (factor, adjoint) in factors.iter_mut().zip(["adj_x", "adj_y"]) {
        if n.flag(adjoint)? {
            *factor = factor.conjugate(b)?;
        }
    }
    let real = |b: &mut Builder, parts: &[Value], _| {
        let results = run(b, row, n, parts.iter().copied().map(Item::Tensor).collect())?;
        results.first().ok_or_else(|| Error::internal("a product has no result"))?.tensor()
    };
    Ok(vec![Item::Complex(complex::multilinear(b, &factors, real)?)])
}

fn in_list(b: &mut Builder, row: &Row, n: &Node<'_>) -> Result<Vec<Item>> {
    let plain = n.items.iter().map(|item| match item.read() {
        Item::Complex(pairs) => Item::Tensor(pairs),
        other => other,
    });
    let marked = |item| match item {
        Item::List(list) => Item::List(List { holds_pairs: true, ..list }),
        Item::Tensor(pairs) if !is_among(row.name, "TensorArraySizeV3 TensorListLength") => {
            Item::Complex(pairs)
        }
        other => other,
    };
    Ok(run(b, row, n, plain.collect())?.into_iter().map(marked).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_a_row() {
        let twins = complex_math::TWINS.iter().map(|twin| twin.name);
        for name in [PARTWISE, PRODUCTS].into_iter().flat_map(str::split_whitespace).chain(twins) {
            assert!(super::super::find(name).is_some(), "{name}");
        }
    }
}
