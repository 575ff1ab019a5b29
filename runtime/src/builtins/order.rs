//! Ordering elements. The results are `i64` positions, for a gather to use.

use super::args::size;
use super::pace::{Pace, STRETCH};
use super::ranking::{Ranking, key};
use super::sort::sort_positions;
use super::{Args, Table};
use crate::error::invalid;
use crate::{DType, Result, Tensor, Value};

/// Sorts are stable. NaN is larger than any number, and the two zeros are equal.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `order.last_axis` | tensor | count, whether descending | the first `count` positions in the order of each row |
/// | `order.rows` | matrix | | the rows' positions in lexicographic order |
pub(super) const TABLE: Table = &[("order.last_axis", last_axis), ("order.rows", rows)];

/// Fewer rows than this are cut into parts for the threads, and the parts' best are ranked again.
const ENOUGH_ROWS: usize = 64;

/// A part has at least this many elements, and this many for each that is wanted.
const MIN_PART_LENGTH: usize = 4 * STRETCH;
const MIN_PART_PER_WANTED: usize = 256;

/// About how many steps an element takes if it is sorted, and not just passed over.
const SORTING_STEPS: usize = 32;

/// Up to this many columns are sorted one by one. Wider rows mostly differ early, and are compared.
const MAX_SORTED_COLUMNS: usize = 4;

fn last_axis(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (tensor, count, descending) = (args.tensor()?, size(args.int()?)?, args.int()? != 0);
    let Some((&length, outer)) =
        tensor.shape().split_last().filter(|(length, _)| count <= **length)
    else {
        return Err(invalid!("a tensor of shape {:?} has no rows of {count}", tensor.shape()));
    };
    let mut result = args.fresh(DType::I64, &[outer, &[count]].concat())?;
    if result.is_empty() {
        return Ok(vec![result.into()]);
    }
    let rows = result.len() / count;
    let least_length = MIN_PART_LENGTH.max(count.saturating_mul(MIN_PART_PER_WANTED));
    let parts = (ENOUGH_ROWS / rows).min(length / least_length).max(1);
    let each = length / parts;
    let steps = each + count * SORTING_STEPS;
    let mut of_parts = match parts {
        1 => None,
        _ => Some(args.fresh(DType::I64, &[rows * parts, count])?),
    };
    let best: &mut [i64] = of_parts.as_mut().unwrap_or(&mut result).elements_mut()?;
    args.for_rows(best, count, steps, |first, best, pace| {
        let mut ranking = Ranking::new(&tensor, descending);
        let (mut row_start, mut part) = (first / parts * length, first % parts);
        for best in best.chunks_exact_mut(count) {
            let is_last = part + 1 == parts;
            let offsets = row_start + part * each
                ..row_start + if is_last { length } else { (part + 1) * each };
            let found = ranking.first(offsets, count, f32::NEG_INFINITY, pace)?;
            best.iter_mut()
                .zip(found)
                .for_each(|(slot, item)| *slot = item.position - row_start as i64);
            (row_start, part) =
                if is_last { (row_start + length, 0) } else { (row_start, part + 1) };
        }
        Ok(())
    })?;
    if let Some(of_parts) = of_parts {
        let mut ranking = Ranking::new(&tensor, descending);
        let rows = result.elements_mut::<i64>()?.chunks_exact_mut(count).zip((0..).step_by(length));
        for ((best, start), parts) in rows.zip(of_parts.as_slice::<i64>()?.chunks(parts * count)) {
            let offsets = &mut parts.iter().map(|&position| start + position as usize);
            let found = ranking.sorted(offsets, &mut args.pace)?;
            best.iter_mut()
                .zip(found)
                .for_each(|(slot, item)| *slot = item.position - start as i64);
        }
    }
    Ok(vec![result.into()])
}

fn rows(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let matrix = &args.tensor()?;
    let &[count, width] = matrix.shape() else {
        return Err(invalid!("expected a matrix, got a tensor of shape {:?}", matrix.shape()));
    };
    let mut result = args.fresh(DType::I64, &[count])?;
    let order: &mut [i64] = result.elements_mut()?;
    order.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
    if width <= MAX_SORTED_COLUMNS {
        sort_by_each_column(matrix, width, order, &mut args.pace)?;
    } else {
        let keys = |row: i64| (0..width).map(move |at| key(matrix, row as usize * width + at));
        // Each comparison decodes its keys again.
        let cost = width.saturating_mul(4).min(STRETCH);
        sort_positions(order, cost, &mut args.pace, &|a, b| keys(a).cmp(keys(b)))?;
    }
    Ok(vec![result.into()])
}

/// The sort is stable, so after the last column has gone first, the first column decides most.
fn sort_by_each_column(
    matrix: &Tensor,
    width: usize,
    order: &mut [i64],
    pace: &mut Pace<'_>,
) -> Result<()> {
    let mut ranking = Ranking::new(matrix, false);
    for column in (0..width).rev() {
        let offsets = &mut order.iter().map(|&row| row as usize * width + column);
        let sorted = ranking.sorted(offsets, pace)?;
        order.iter_mut().zip(sorted).for_each(|(slot, item)| *slot = item.position / width as i64);
    }
    Ok(())
}
