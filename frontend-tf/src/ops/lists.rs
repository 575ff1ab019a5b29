//! TensorLists and TensorArrays.
//!
//! A TensorArray's ops change a resource, and are ordered by a `flow` that is their last input.
//! Here the flow is the list, and the handle means nothing.

use tensmith_ir::{Builder, DType, Expr, LoopStep, Result, Value};
use tensmith_ops::{self as ops, sequence};

use super::{Row, dims_of, items, row};
use crate::item::Item;
use crate::list::{Contents, Dims, List};
use crate::node::{Node, TypeCode};
use crate::proto::Shape;
use crate::tensor;

const ELEMENT: &[&str] = &["element_dtype"];

pub(super) const ROWS: &[Row] = &[
    items("TensorListReserve", |b, n| {
        let length = n.int(b, 1)?;
        new_list(b, n, length)
    }),
    items("EmptyTensorList", |b, n| new_list(b, n, 0.into())),
    items("TensorListFromTensor", |b, n| gives(List::of_rows(b, n.input(0)?)?)).ignoring(ELEMENT),
    items("TensorListScatter", |b, n| scatter_new(b, n, (-1).into())).ignoring(ELEMENT),
    items("TensorListScatterV2", |b, n| {
        let length = n.int(b, 3)?;
        scatter_new(b, n, length)
    })
    .ignoring(ELEMENT),
    items("TensorListScatterIntoExistingList", |b, n| {
        gives(scatter(b, n, List { grows: true, ..n.list(0)? }, n.input(2)?, n.input(1)?)?)
    })
    .ignoring(ELEMENT),
    items("TensorListSetItem", |b, n| {
        let list = List { grows: n.flag("resize_if_index_out_of_bounds")?, ..n.list(0)? };
        write(b, n, list)
    })
    .ignoring(ELEMENT),
    items("TensorListPushBack", |b, n| gives(n.list(0)?.push(b, n.input(1)?)?)).ignoring(ELEMENT),
    items("TensorListPopBack", |b, n| {
        let (rest, last) = shaped_list(b, n, 1)?.pop(b)?;
        Ok(vec![Item::List(rest), Item::Tensor(last)])
    })
    .outputs(&["output_handle", "tensor"])
    .ignoring(ELEMENT),
    row("TensorListGetItem", |b, n| {
        let index = n.int(b, 1)?;
        shaped_list(b, n, 2)?.get(b, index)
    })
    .ignoring(ELEMENT),
    row("TensorListGather", |b, n| {
        let list = shaped_list(b, n, 2)?;
        gather(b, n, &list)
    })
    .ignoring(ELEMENT),
    row("TensorListStack", stack).ignoring(ELEMENT),
    row("TensorListConcatV2", |b, n| n.list(0)?.concat(b))
        .outputs(&["tensor", "lengths"])
        .ignoring(ELEMENT),
    row("TensorListLength", |b, n| length(b, &n.list(0)?)),
    items("TensorArrayV3", new_array).outputs(&["handle", "flow"]).ignoring(&[
        "clear_after_read",
        "identical_element_shapes",
        "tensor_array_name",
    ]),
    items("TensorArrayWriteV3", |b, n| write(b, n, n.list(3)?)),
    items("TensorArrayScatterV3", |b, n| {
        gives(scatter(b, n, n.list(3)?, n.input(1)?, n.input(2)?)?)
    }),
    row("TensorArrayReadV3", |b, n| {
        let index = n.int(b, 1)?;
        n.list(2)?.get(b, index)
    })
    .ignoring(&["dtype"]),
    row("TensorArrayGatherV3", |b, n| gather(b, n, &n.list(2)?.declaring(shape_attribute(n)?)))
        .ignoring(&["dtype"]),
    row("TensorArrayConcatV3", |b, n| n.list(1)?.concat(b))
        .outputs(&["value", "lengths"])
        .ignoring(&["dtype", "element_shape_except0"]),
    row("TensorArraySizeV3", |b, n| length(b, &n.list(1)?)),
    items("TensorArrayCloseV3", |_, _| Ok(Vec::new())),
];

fn gives(list: List) -> Result<Vec<Item>> {
    Ok(vec![Item::List(list)])
}

/// The shape that an input gives: a scalar if the rank is unknown, and -1 for an unknown dim.
fn shape_input(b: &Builder, n: &Node<'_>, position: usize) -> Result<Option<Dims>> {
    let shape = n.input(position)?;
    let known = b.known_ints(shape).filter(|_| b.rank(shape) == Ok(1));
    let size = |dim: Expr| b.holds(dim.greater_eq(0)).then_some(dim);
    Ok(known.map(|dims| dims.into_iter().map(size).collect()))
}

fn shape_attribute(n: &Node<'_>) -> Result<Option<Dims>> {
    Ok(n.get::<&Shape>("element_shape")?.and_then(Shape::partial))
}

/// The first input, with the elements' shape that another input gives.
fn shaped_list(b: &Builder, n: &Node<'_>, position: usize) -> Result<List> {
    Ok(n.list(0)?.declaring(shape_input(b, n, position)?))
}

/// A list of the dtype that an attribute gives.
fn blank(b: &mut Builder, n: &Node<'_>, attribute: &str, length: Expr) -> Result<List> {
    let TypeCode(code) = n.required(attribute)?;
    let part = tensor::complex_part(code);
    let dtype = part.map_or_else(|| tensor::dtype(code), Ok)?;
    Ok(List { holds_pairs: part.is_some(), ..List::blank(b, dtype, length)? })
}

fn new_list(b: &mut Builder, n: &Node<'_>, length: Expr) -> Result<Vec<Item>> {
    gives(blank(b, n, "element_dtype", length)?.declaring(shape_input(b, n, 0)?))
}

fn new_array(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let length = n.int(b, 0)?;
    let list = blank(b, n, "dtype", length)?.declaring(shape_attribute(n)?);
    let list = List { grows: n.flag("dynamic_size")?, ..list };
    Ok(vec![Item::Opaque("a TensorArray's handle"), Item::List(list)])
}

fn write(b: &mut Builder, n: &Node<'_>, list: List) -> Result<Vec<Item>> {
    let index = n.int(b, 1)?;
    gives(list.set(b, index, n.input(2)?)?)
}

fn length(b: &mut Builder, list: &List) -> Result<Value> {
    let length = list.length(b)?;
    b.ints(DType::I32, &[], &[length])
}

fn stack(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let mut list = shaped_list(b, n, 1)?;
    if let expected @ 0.. = n.get_or("num_elements", -1_i64)? {
        let (length, message) = (list.length(b)?, "the list has {} elements in place of {}");
        b.require(length.equals(expected), message, &[length, expected.into()])?;
        list.length = Some(expected.into());
    }
    list.stack(b)
}

/// Whether `indices` is known to be `0, 1, 2, ..`.
fn counts_up(n: &Node<'_>, b: &Builder, indices: Value) -> bool {
    let in_order = |all: Vec<Expr>| all.iter().zip(0..).all(|(index, place)| index.is(place));
    n.model.counting_vectors.borrow().contains(&indices)
        || b.known_ints(indices).is_some_and(in_order)
}

fn gather(b: &mut Builder, n: &Node<'_>, list: &List) -> Result<Value> {
    let (indices, all) = (n.input(1)?, list.stack(b)?);
    let [count] = dims_of(b, indices)?;
    if counts_up(n, b, indices) {
        return ops::narrow(b, all, 0, 0, count);
    }
    let indices = ops::non_negative_indices(b, indices)?;
    ops::gather(b, all, indices, 0)
}

fn scatter_new(b: &mut Builder, n: &Node<'_>, length: Expr) -> Result<Vec<Item>> {
    let list = List::blank(b, b.dtype(n.input(0)?)?, b.simplify(length.maximum(0)))?;
    gives(scatter(b, n, List { grows: true, ..list }, n.input(1)?, n.input(0)?)?)
}

/// `list` with each of `rows` written at its entry of `indices`.
fn scatter(b: &mut Builder, n: &Node<'_>, list: List, indices: Value, rows: Value) -> Result<List> {
    let ([count], source) = (dims_of(b, indices)?, List::of_rows(b, rows)?);
    let (length, given) = (list.length(b)?, source.length(b)?);
    b.require(count.equals(given), "there are {} indices for {} rows", &[count, given])?;
    let fills = if list.grows { length.less_eq(count) } else { length.equals(count) };
    if counts_up(n, b, indices) && b.holds(fills) {
        return Ok(List { grows: list.grows, ..source });
    }
    let ends = b.reduce_unchecked(tensmith_ir::Reduction::Max, &[], &[count], |k, _, r| {
        k.load(indices, r)
    })?;
    let needed = if list.grows { length.maximum(b.read_int(ends)? + 1) } else { length };
    let dims = source.written_dims(b)?.unwrap_or_default();
    let value = list.sequence(b, &dims)?;
    let value = list.with_zeros(b, value, needed - length, &dims)?;
    let results = b.repeat(count, &[value], &mut |b, row, carried| {
        let index = ops::pick(b, indices, 0, row)?;
        let (index, element) = (b.read_int(index)?, source.get(b, row)?);
        b.require(index.greater_eq(0), "cannot write at index {}", &[index])?;
        Ok(LoopStep::counted(vec![sequence::set(b, carried[0], element, index)?]))
    })?;
    Ok(List { length: Some(needed), contents: Contents::Sequence(results[0]), ..list })
}
