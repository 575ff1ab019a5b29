//! Where a kernel finds its operands: where they lie if that suits it, and else in a copy.

use tensmith_ir::axes::{Axis, facts_of, linearize, position, volume};
use tensmith_ir::runtime::program::CACHE_TILE;
use tensmith_ir::scalar::{Access, Body, Inst};
use tensmith_ir::symbols::Role;
use tensmith_ir::{Builder, DType, Expr, Result, Scope, Sym, Value};

use crate::analysis::strides::{is_consecutive, step};
use crate::attention::find::{Attention, column, depth, key};
use crate::attention::inputs::Inputs;
use crate::structured::operands::copy_part;

/// The keys in a tile. It is a cache's, so that a cache is read as it is.
pub(super) const TILE: i64 = CACHE_TILE as i64;

/// The number of a key's tile.
pub(super) fn tile() -> Sym {
    Role::Panel.size(0)
}

/// A key's position in its tile.
pub(super) fn in_tile() -> Sym {
    Role::PanelColumn.size(0)
}

/// Queries, keys or values in memory, as `f32` or a narrower float.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub value: Value,
    pub dtype: DType,
    /// In the batch axes, [`tile`], [`in_tile`], and the depth or the column.
    pub offset: Expr,
}

impl Operand {
    /// The queries as rows, at the offset of their first elements. If they are `computed`, that can as
    /// well write them in the order of the results.
    pub fn queries(
        b: &mut Builder,
        inputs: &Inputs<'_>,
        attention: &Attention,
        computed: bool,
    ) -> Result<Self> {
        let is_rows = |own: &Self| {
            !computed && own.dtype == DType::F32 && is_consecutive(own.offset, depth())
        };
        if let Some(own) = Self::in_place(b, inputs, attention, &attention.query)?.filter(is_rows) {
            return Ok(Self { offset: own.offset.replace(depth(), 0), ..own });
        }
        let axes = [&attention.axes[..], &[(depth(), attention.depth.into())]].concat();
        let value = inputs.store(b, &attention.query, &axes)?;
        Ok(Self { value, dtype: DType::F32, offset: position(&attention.axes) * attention.depth })
    }

    /// The keys as they lie, if each is a row. That is how a few queries read them fastest.
    pub fn key_rows(
        b: &Builder,
        inputs: &Inputs<'_>,
        attention: &Attention,
    ) -> Result<Option<Self>> {
        let own = Self::in_place(b, inputs, attention, &attention.key)?;
        Ok(own.filter(|own| is_consecutive(own.offset, depth())))
    }

    /// The keys in whole tiles, in which neighbouring keys lie together.
    pub fn key_tiles(b: &mut Builder, inputs: &Inputs<'_>, attention: &Attention) -> Result<Self> {
        let (batch, tiles) = (attention.batch_axes(), [(tile(), attention.keys.ceil_div(TILE))]);
        let inside = [(depth(), attention.depth.into()), (in_tile(), TILE.into())];
        let cache: Vec<Axis> = [&tiles[..], &batch, &inside].concat();
        if let Some(own) = Self::in_place(b, inputs, attention, &attention.key)?
            && own.offset == facts_of(&cache).simplify(position(&cache))
            && b.holds(b.tensor(own.value)?.elements().equals(volume(&cache)))
        {
            return Ok(own);
        }
        let (scope, exists) = (Scope::default(), Expr::from(key()).less(attention.keys));
        let padded = scope.splice(&as_stored(&attention.key)?, &|_| None, &|e| e, &mut |load| {
            scope.read(Access { guard: load.guard.and(exists), ..load })
        });
        let (padded, axes) = (scope.finish(padded)?, [&batch[..], &tiles, &inside].concat());
        let value = inputs.store(b, &padded.map_exprs(&mut by_tile), &axes)?;
        Ok(Self { value, dtype: padded.dtype(), offset: position(&axes) })
    }

    /// The values as rows, which follow each other within a tile.
    pub fn values(b: &mut Builder, inputs: &Inputs<'_>, attention: &Attention) -> Result<Self> {
        let is_dense = |own: &Self| {
            is_consecutive(own.offset, column())
                && step(own.offset, in_tile()).is_some_and(|step| step.is(attention.columns))
        };
        if let Some(own) = Self::in_place(b, inputs, attention, &attention.value)?.filter(is_dense)
        {
            return Ok(own);
        }
        let inside = [(key(), attention.keys), (column(), attention.columns.into())];
        let (formula, axes) =
            (as_stored(&attention.value)?, [&attention.batch_axes()[..], &inside].concat());
        let value = inputs.store(b, &formula, &axes)?;
        Ok(Self { value, dtype: formula.dtype(), offset: by_tile(position(&axes)) })
    }

    fn in_place(
        b: &Builder,
        inputs: &Inputs<'_>,
        attention: &Attention,
        formula: &Body,
    ) -> Result<Option<Self>> {
        let stored = as_stored(formula)?;
        let Some(load) =
            stored.load(0).filter(|load| stored.insts().len() == 1 && load.guard.is_true())
        else {
            return Ok(None);
        };
        let value = inputs.value(load.input)?;
        let facts = facts_of(&[&attention.axes[..], &[(in_tile(), TILE.into())]].concat());
        let offset = facts.simplify(by_tile(linearize(load.indices, &b.dims(value)?)));
        Ok(Some(Self { value, dtype: load.dtype, offset }))
    }
}

fn by_tile(index: Expr) -> Expr {
    index.replace(key(), tile() * TILE + in_tile())
}

/// A formula from before its last step, if that widens a narrow float.
fn as_stored(formula: &Body) -> Result<Body> {
    let is_narrow = |id: usize| matches!(formula.insts()[id].1, DType::F16 | DType::BF16);
    match formula.insts()[formula.result()].0 {
        Inst::Cast(narrow) if is_narrow(narrow) && !formula.has_data_indices() => {
            let scope = Scope::default();
            scope.finish(copy_part(&scope, formula, narrow, &|e| e, &mut |_, _| None))
        }
        _ => Ok(formula.clone()),
    }
}
