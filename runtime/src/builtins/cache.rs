//! The stores of caches: writing rows into them, and reading them back as dense tensors.

use std::ops::Range;

use super::args::{index, size};
use super::{Args, Table};
use crate::error::invalid;
use crate::program::{CACHE_TILE, CacheLayout};
use crate::tensor::Shape;
use crate::{DType, Result, Tensor, Value};

/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `cache.append` | store, rows | axis, whether positions are last, length | the store of a cache of that length, with the dense rows after it |
pub(super) const TABLE: Table = &[("cache.append", append)];

/// A transposing write fills this many lines of a tile at a time, so that they stay in the L1 cache.
const LINES_AT_ONCE: usize = 32;

fn append(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (mut store, rows) = (args.tensor()?, args.tensor()?);
    let axis = index("axis", args.int()?, rows.shape().len())?;
    let layout = CacheLayout { axis, positions_last: args.int()? != 0 };
    append_rows(&mut store, layout, size(args.int()?)?, &rows, &mut |steps| args.advance(steps))?;
    Ok(vec![store.into()])
}

/// The shape of the store of a cache whose dims are `dense`, but for its `length`.
pub(crate) fn store_shape(layout: CacheLayout, dense: &[usize], length: usize) -> Shape {
    layout.tiled(dense, length.div_ceil(CACHE_TILE), CACHE_TILE)
}

/// Writes `rows` after the first `length` positions of a store, and touches none of those.
pub(crate) fn append_rows(
    store: &mut Tensor,
    layout: CacheLayout,
    length: usize,
    rows: &Tensor,
    advance: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<()> {
    let (dense, dtype) = (rows.shape(), rows.dtype());
    if store.dtype() != dtype || *store.shape() != *store_shape(layout, dense, length) {
        let store = Value::from(store.clone()).describe();
        return Err(invalid!("{store} is no store of {length} positions like {dtype}{dense:?}"));
    }
    if dense[layout.axis] == 0 {
        return Ok(());
    }
    let bytes = store.grow((length + dense[layout.axis]).div_ceil(CACHE_TILE))?;
    write_rows(bytes, Sizes::new(layout, dense), rows, length, advance)
}

/// A dense tensor as `[outer, positions, inner]`.
#[derive(Clone, Copy)]
struct Sizes {
    outer: usize,
    positions: usize,
    inner: usize,
    positions_last: bool,
}

impl Sizes {
    fn new(CacheLayout { axis, positions_last }: CacheLayout, dense: &[usize]) -> Self {
        let (outer, inner) = (dense[..axis].iter().product(), dense[axis + 1..].iter().product());
        Self { outer, positions: dense[axis], inner, positions_last }
    }

    /// The elements of the store that have one outer index, and the tile of `position`.
    fn panel(self, outer: usize, position: usize) -> Range<usize> {
        let elements = CACHE_TILE * self.inner;
        let start = (position / CACHE_TILE * self.outer + outer) * elements;
        start..start + elements
    }
}

/// Writes `rows` from position `start` on. The store has their tiles.
fn write_rows(
    store: &mut [u8],
    sizes: Sizes,
    rows: &Tensor,
    start: usize,
    advance: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let write = match rows.dtype().size() {
        1 => write_panel::<1>,
        2 => write_panel::<2>,
        4 => write_panel::<4>,
        _ => write_panel::<8>,
    };
    let (size, source) = (rows.dtype().size(), rows.bytes());
    for outer in 0..sizes.outer {
        let mut done = 0;
        while done < sizes.positions {
            let (panel, within) = (sizes.panel(outer, start + done), (start + done) % CACHE_TILE);
            let count = (CACHE_TILE - within).min(sizes.positions - done);
            let first = (outer * sizes.positions + done) * sizes.inner;
            let run = &source[first * size..][..count * sizes.inner * size];
            write(&mut store[panel.start * size..panel.end * size], sizes, within, run);
            advance(count * sizes.inner)?;
            done += count;
        }
    }
    Ok(())
}

/// Writes whole rows of `N`-byte elements into one panel, from its position `within` on.
fn write_panel<const N: usize>(panel: &mut [u8], sizes: Sizes, within: usize, rows: &[u8]) {
    if !sizes.positions_last {
        return panel[within * sizes.inner * N..][..rows.len()].copy_from_slice(rows);
    }
    let lines = panel.as_chunks_mut::<N>().0.as_chunks_mut::<CACHE_TILE>().0;
    for (block, lines) in lines.chunks_mut(LINES_AT_ONCE).enumerate() {
        for (at, row) in (within..CACHE_TILE).zip(rows.as_chunks().0.chunks_exact(sizes.inner)) {
            for (line, element) in lines.iter_mut().zip(&row[block * LINES_AT_ONCE..]) {
                line[at] = *element;
            }
        }
    }
}

/// The cache of shape `dense` that a store holds, as `dtype`.
pub(crate) fn read_rows(
    store: &Tensor,
    layout: CacheLayout,
    dense: &[usize],
    dtype: DType,
) -> Result<Tensor> {
    if dense.contains(&0) {
        return Tensor::zeros(dtype, dense);
    }
    let sizes = Sizes::new(layout, dense);
    let (across, along) = if sizes.positions_last { (1, CACHE_TILE) } else { (sizes.inner, 1) };
    let rows = (0..sizes.outer).flat_map(|outer| (0..sizes.positions).map(move |at| (outer, at)));
    let bits = rows.flat_map(|(outer, position)| {
        let first = sizes.panel(outer, position).start + position % CACHE_TILE * across;
        (0..sizes.inner).map(move |inner| store.bits(first + inner * along))
    });
    Tensor::from_bits(dtype, dense, bits.map(|bits| converted(bits, store.dtype(), dtype)))
}

/// An element as another dtype. Only caches of floats are stored as another.
pub(crate) fn converted(bits: u64, from: DType, to: DType) -> u64 {
    if from == to { bits } else { to.encode(from.decode(bits)) }
}
