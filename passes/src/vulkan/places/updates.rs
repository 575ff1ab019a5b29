//! The builtins that write a few rows into a large tensor, as kernels that do so on the device. A
//! cache and a recurrence's results then never leave it.
//!
//! Such a kernel stores into its first input, which is thereby its result too.

use std::sync::Arc;

use tensmith_ir::axes::{Axis, linearize, position};
use tensmith_ir::fused::{Group, GroupTensor, Origin, Stage};
use tensmith_ir::runtime::program::{CACHE_TILE, CacheLayout, DeviceCall};
use tensmith_ir::scalar::Access;
use tensmith_ir::{Builder, Expr, Function, Node, NodeKind, Result, Scope, Type, Value, symbols};

use crate::checked::check_accesses;
use crate::options::Options;
use crate::vulkan::plan::DevicePlan;
use crate::vulkan::write;

#[derive(Clone, Copy)]
pub(super) enum Update {
    /// `cache.append`, to a cache of this length.
    Append(CacheLayout, Expr),
    /// `scatter.run`, from this element on.
    Run(Expr),
}

impl Update {
    pub fn of(function: &Function, node: &Node) -> Option<Self> {
        let (NodeKind::Builtin(name, ints), &[whole, rows], &[result]) =
            (node.kind(), node.inputs(), node.outputs())
        else {
            return None;
        };
        let [whole, rows, result] =
            [whole, rows, result].map(|value| function.ty(value).as_tensor());
        let (whole, rows, result) = (whole?, rows?, result?);
        let update = match (&**name, &ints[..]) {
            ("scatter.run", &[offset]) if whole == result => Self::Run(offset),
            ("cache.append", &[axis, positions_last, length]) => {
                let axis = usize::try_from(axis.as_const()?)
                    .ok()
                    .filter(|&axis| axis < rows.dims().len())?;
                Self::Append(
                    CacheLayout { axis, positions_last: positions_last.as_const()? != 0 },
                    length,
                )
            }
            _ => return None,
        };
        let is_alike = [rows, result].iter().all(|own| own.dtype() == whole.dtype());
        (is_alike && node.binds().is_empty()).then_some(update)
    }

    pub fn map(self, change: impl Fn(Expr) -> Expr) -> Self {
        match self {
            Self::Append(layout, length) => Self::Append(layout, change(length)),
            Self::Run(offset) => Self::Run(change(offset)),
        }
    }

    /// Adds the update of `whole` by `rows`, whose result has the type `ty`.
    pub fn add(
        self,
        b: &mut Builder,
        options: &Options,
        [whole, rows]: [Value; 2],
        ty: Type,
    ) -> Result<Value> {
        let (dims, sizes) = (b.dims(rows)?, ty.sizes());
        let axes: Vec<Axis> =
            dims.iter().enumerate().map(|(n, &dim)| (symbols::axis(n), dim)).collect();
        // A model's text can call a builtin with anything, and a kernel checks nothing.
        let (offset, fits) = match self {
            Self::Run(offset) => {
                let end = offset + dims.iter().product::<Expr>();
                (
                    offset + position(&axes),
                    offset.greater_eq(0).and(end.less_eq(sizes.iter().product::<Expr>())),
                )
            }
            Self::Append(layout, length) => {
                let indices: Vec<Expr> = axes.iter().map(|axis| axis.0.into()).collect();
                let at = length + indices[layout.axis];
                let store = |length: Expr| -> Vec<Expr> {
                    layout.tiled(&dims, length.ceil_div(CACHE_TILE), CACHE_TILE.into())
                };
                let (before, after) = (store(length), store(length + dims[layout.axis]));
                let agree = |a: &[Expr], b: &[Expr]| {
                    Expr::all(a.iter().zip(b).map(|(x, y)| x.equals(y))).and(a.len() == b.len())
                };
                let indices: Vec<Expr> = layout.tiled(&indices, at / CACHE_TILE, at % CACHE_TILE);
                (
                    linearize(&indices, &after),
                    length
                        .greater_eq(0)
                        .and(agree(&before, &b.dims(whole)?))
                        .and(agree(&after, &sizes)),
                )
            }
        };
        let fits = b.simplify(fits);
        if !fits.is_true() {
            b.check(fits, "the rows do not fit into the tensor that they update", &[])?;
        }
        let whole = b.builtin(DeviceCall::Extend.name(), &[whole], &sizes, vec![ty.clone()])?[0];

        let (scope, dtype) = (Scope::default(), b.dtype(rows)?);
        let element =
            scope.read(Access { input: 1, indices: &[position(&axes)], guard: true.into(), dtype });
        let stage = Stage {
            axes,
            unrolled: Vec::new(),
            reduce: None,
            element: scope.finish(element)?,
            output: 0,
            offset,
            guard: true.into(),
            origin: Origin::default(),
        };
        let tensor = |value| Ok(GroupTensor { ty: b.tensor(value)?.clone(), is_constant: false });
        let tensors = [whole, rows].into_iter().map(tensor).collect::<Result<_>>()?;
        let group = Group { tensors, arguments: 2, stages: vec![stage], rows: None, plan: None };
        let mut kernel = write::kernel(&group, &group.stages, &DevicePlan::of_one_copy())?;
        if kernel.code.written_arguments().is_empty() {
            // There are never any rows. Such a launch would not count as one in place.
            return Ok(whole);
        }
        if options.checked {
            kernel.code = Arc::new(check_accesses(&kernel.code));
        }
        Ok(b.launch(Arc::new(kernel), &[whole, rows], vec![ty])?[0])
    }
}
