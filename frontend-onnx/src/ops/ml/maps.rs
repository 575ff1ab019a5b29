//! The operators that make maps from tensors, and tensors from maps.

use std::collections::BTreeMap;

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, ElementType, Result, Tensor, Value};
use tensmith_ops::strings::{self, Notation};
use tensmith_ops::{self as ops, UniqueOrder, check, maps};

use super::sample_dims;
use super::scores::ListedLabels;
use crate::node::Node;

/// The distinct labels in order, as onnxruntime's maps have them, and the last column of each.
fn in_order<T: Ord>(labels: impl IntoIterator<Item = T>) -> (Vec<T>, Vec<i64>) {
    labels.into_iter().zip(0..).collect::<BTreeMap<_, _>>().into_iter().unzip()
}

pub(super) fn zip_map(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (keys, columns, count) = match ListedLabels::of(b, n, "classlabels_int64s")? {
        ListedLabels::Integers(labels) => {
            let (keys, columns) = in_order(labels.iter().copied());
            (b.constant(Tensor::from_vec(&[keys.len()], keys)?)?, columns, labels.len())
        }
        ListedLabels::Strings(labels) => {
            let (keys, columns) = in_order(labels.iter());
            (strings::constant(b, &[keys.len()], keys)?, columns, labels.len())
        }
    };
    let x = n.input(0)?;
    let [rows, width] = sample_dims(b, x)?;
    check::same_size(b, "the numbers of scores and of labels", width, count.into())?;
    let mut scores = b.reshape(x, &[rows, count.into()])?;
    if !columns.iter().copied().eq(0..count as i64) {
        let columns = b.constant(Tensor::from_vec(&[columns.len()], columns)?)?;
        scores = ops::gather(b, scores, columns, 1)?;
    }
    Ok(vec![maps::from_parts(b, keys, scores)?])
}

pub(super) fn cast_map(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    use ElementType::{Number, String};
    let kinds =
        [("TO_FLOAT", Number(DType::F32)), ("TO_INT64", Number(DType::I64)), ("TO_STRING", String)];
    let to = n.choice("cast_to", &kinds)?;
    let is_dense = n.choice("map_form", &[("DENSE", true), ("SPARSE", false)])?;
    let length = n.get_or::<usize>("max_map", 1)?;
    let (keys, values) = maps::parts(b, n.input(0)?)?;
    if b.element_type(keys)? != Number(DType::I64) || b.rank(values)? != 1 {
        return Err(b.invalid(format!("expected one map from i64, found {}", b.ty(n.input(0)?))));
    }
    let count = b.dims(keys)?[0];
    // For each of the result's elements, its entry in the map, or `count` for the padding.
    let entries = if is_dense {
        let reversed = ops::flip(b, keys, &[0])?;
        let from_end = ops::unique(b, reversed, 0, UniqueOrder::Sorted)?.first;
        ops::map(b, &[from_end], |k, at| k.index(count - 1) - at[0])?
    } else {
        let places = ops::map(b, &[keys], |k, key| {
            key[0].checked(key[0].ge(0), Fault::IndexOutOfRange).min(k.index(length))
        })?;
        let absent = b.compute_unchecked(&[(length + 1).into()], |k, _| k.index(count))?;
        let inputs = [absent, places, ops::iota(b, count)?];
        let entries = b.op(ops::ScatterElements { axis: 0, combine: None }, &inputs)?;
        ops::split(b, entries, 0, &[length.into(), 1.into()])?[0]
    };
    let (values, padding) = match (to, strings::are_strings(b, values)) {
        (Number(dtype), are_strings) => {
            let numbers = if are_strings { strings::parse(b, values, dtype)? } else { values };
            (ops::cast(b, numbers, dtype)?, ops::fill(b, dtype, 0.0, &[1.into()])?)
        }
        (_, are_strings) => {
            let texts = match are_strings {
                true => values,
                false => strings::format(b, values, Notation::Decimals(6))?,
            };
            // onnxruntime does pad with this.
            (texts, strings::constant(b, &[1], ["0.f"])?)
        }
    };
    let row = strings::moved(b, [values, padding], |b, both| {
        let all = ops::concat(b, &both, 0)?;
        let row = ops::gather(b, all, entries, 0)?;
        ops::unsqueeze(b, row, &[0])
    })?;
    Ok(vec![row])
}
