//! Lets a lookup in a table read the panels that a contraction has made of that table, so that an
//! embedding that is also an output layer is stored once.

use rustc_hash::FxHashMap;
use tensmith_ir::axes::lookup;
use tensmith_ir::scalar::{Access, Inst, InstId};
use tensmith_ir::{Builder, Compute, Packing, Result, Scope, Sym, Value, symbols};

use super::contraction::ready;
use super::panels::Panels;
use super::storage::Storage;
use crate::options::Options;
use crate::structured::operands::{Operands, reduction_of};

/// A contraction whose right factor is a constant matrix, perhaps widened.
struct Product<'f> {
    at: usize,
    compute: &'f Compute,
    right: InstId,
    /// The matrix's load, and the axis that is each of its two indices.
    load: InstId,
    axes: [Sym; 2],
}

/// A back end's choice of the columns in a panel, for a contraction from some source.
pub(crate) type PanelWidth = fn(&Options, &Compute, &str) -> i64;

pub(crate) struct Tables<'f> {
    products: FxHashMap<Value, Product<'f>>,
    panel_width: PanelWidth,
}

impl<'f> Tables<'f> {
    pub fn new(storage: &Storage<'f>, panel_width: PanelWidth) -> Self {
        let flow = storage.flow;
        let table = |at: usize| {
            let (node, compute) = (flow.nodes[at], flow.compute(at)?);
            let (contraction, _, right) = ready(flow, node, compute)?;
            let body = compute.body();
            let load = if let Inst::Cast(narrow) = body.insts()[right].0 { narrow } else { right };
            let Access { input, indices: &[first, second], guard, dtype } = body.load(load)? else {
                return None;
            };
            let (axes, table) = ([first.as_sym()?, second.as_sym()?], node.inputs()[input]);
            let own = [symbols::axis(contraction.column), symbols::reduced_axis(0)];
            let extents = [*compute.dims().last()?, *compute.reduced_extents().first()?];
            let is_whole = (0..2).all(|n| {
                axes.iter()
                    .position(|&axis| axis == own[n])
                    .is_some_and(|dim| flow.dims(table)[dim] == extents[n])
            });
            let is_table = is_whole
                && guard.is_true()
                && dtype.is_float()
                && dtype.size() <= body.dtype().size();
            (is_table && flow.tensor(table).is_some())
                .then_some((table, Product { at, compute, right, load, axes }))
        };
        Self { products: (0..flow.nodes.len()).filter_map(table).collect(), panel_width }
    }

    /// `compute` on panels in place of those of its `old` inputs that are tables, if it is a lookup.
    /// The copy that it adds equals the contraction's, and the two are merged.
    pub fn redirect(
        &self,
        storage: &Storage<'_>,
        b: &mut Builder,
        compute: &Compute,
        old: &[Value],
        inputs: &[Value],
    ) -> Result<Option<Value>> {
        let found = old
            .iter()
            .enumerate()
            .find_map(|(input, table)| Some((input, self.products.get(table)?)));
        let Some((table, product)) = found.filter(|_| compute.body().has_data_indices()) else {
            return Ok(None);
        };
        let node = storage.flow.nodes[product.at];
        let width = (self.panel_width)(storage.options, product.compute, node.source());
        let packing = Packing { width, terms_per_lane: 1, codes: None, is_in_place: false };
        let stored_as = storage.narrow_dtype(node, product.compute, product.right);
        let only_table = vec![inputs[table]; node.inputs().len()];
        let panels = Panels::pack(
            b,
            product.compute,
            &only_table,
            (product.load, true.into()),
            packing,
            stored_as,
        )?;

        let (scope, operands, dtype) =
            (Scope::default(), Operands::default(), b.dtype(panels.value)?);
        let result = scope.splice(compute.body(), &|_| None, &|e| e, &mut |load| {
            if load.input != table {
                return operands.read(&scope, inputs[load.input], load);
            }
            let at: Vec<_> = product.axes.into_iter().zip(load.indices.iter().copied()).collect();
            let indices: Vec<_> =
                panels.indices.iter().map(|index| index.substitute(&lookup(&at))).collect();
            operands
                .read(&scope, panels.value, Access { indices: &indices, dtype, ..load })
                .cast(load.dtype)
        });
        operands
            .emit(b, compute.dims().to_vec(), reduction_of(compute), scope.finish(result)?, None)
            .map(Some)
    }
}
