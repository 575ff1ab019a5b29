//! Schedules: each turns a fused group of stages into the loops, vectors and tasks of a kernel.

pub(crate) mod choices;
mod contraction;
mod grid;
mod integer_dot;
mod interior;
mod lanes;
mod map;
mod prefetch;
mod reduce_loops;
mod row_reduction;
mod tasks;
mod vectorize;
mod writer;

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::tir::{Kernel, Storage};
use tensmith_ir::{DType, Expr, Function, Result, Sym, Target, Value};

use crate::fusion::group::Group;
use crate::fusion::stage::Stage;
use crate::legalize::legalize;
use crate::structured::axes::{Axis, coordinates, volume};
use crate::structured::dataflow::Dataflow;
use crate::structured::estimate::cost;
use crate::structured::estimate::{Estimates, stride};
use crate::tuning::Site;
use crate::{Knob, Options};
use vectorize::Point;
use writer::{Place, Writer};

/// A smaller transposition stays in the first-level cache however it is ordered.
const MIN_BLOCKED_ELEMENTS: i64 = 1 << 16;

/// What fusion and the schedules know of the function and the machine.
pub(crate) struct Context<'f> {
    pub flow: Dataflow<'f>,
    pub estimates: Estimates,
    pub target: &'f Target,
    pub options: &'f Options,
    values: FxHashMap<usize, Value>,
}

impl<'f> Context<'f> {
    pub fn new(function: &'f Function, options: &'f Options) -> Self {
        let flow = Dataflow::new(function);
        let values =
            flow.nodes.iter().flat_map(|node| node.inputs()).map(|&v| (v.index(), v)).collect();
        Self { flow, estimates: Estimates::new(function), target: &options.target, options, values }
    }

    /// The value that a stage's load numbers.
    pub fn value(&self, input: usize) -> Value {
        self.values[&input]
    }

    pub fn lanes(&self, dtype: DType) -> i64 {
        choices::lanes(self.target, dtype)
    }

    /// A value for a knob of `stage`'s schedule.
    fn choose(&self, stage: &Stage, knob: Knob, candidates: &[i64], default: i64) -> i64 {
        let node = self.flow.nodes[stage.nodes[0]];
        let extents =
            self.flow.compute(stage.nodes[0]).map_or(&[][..], |compute| compute.reduced_extents());
        let site = Site::new(
            Family::of(self, stage).name(),
            &[self.flow.dims(node.outputs()[0]), extents],
            node.source(),
        );
        self.options.tuning.choose(&site, knob, candidates, default)
    }

    fn dtype(&self, value: Value) -> DType {
        self.flow.function.ty(value).as_tensor().map_or(DType::U8, |ty| ty.dtype())
    }
}

/// The kinds of schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Vectors run along the last axis.
    Map,
    /// A map whose neighbouring points share a window, or the cache lines that it transposes.
    Stencil,
    /// Vectors run along the last reduced axis.
    RowReduction,
    /// Register tiles over a packed factor.
    Contraction,
}

impl Family {
    pub fn of(cx: &Context<'_>, stage: &Stage) -> Self {
        let Some(reduction) = &stage.reduce else {
            let is_transposition =
                stage.transposed_axis().is_some_and(|at| at + 2 == stage.axes.len());
            let is_large = cx.estimates.of(stage.points()) >= MIN_BLOCKED_ELEMENTS;
            return if is_transposition && is_large { Self::Stencil } else { Self::Map };
        };
        if reduction.panel_width.is_some() {
            return Self::Contraction;
        }
        // About how many cycles a term takes with vectors along an axis.
        let cycles = |axis: Option<&Axis>| {
            let Some(&(axis, extent)) = axis else { return f64::INFINITY };
            let moves_freely = |offset: Expr| {
                offset.linear_in(axis).is_none_or(|(step, _)| !step.is(0) && !step.is(1))
            };
            let gathers =
                reduction.term.loads().filter(|load| moves_freely(load.indices[0])).count();
            gathers as f64 + 2.0 / cx.estimates.of(extent).clamp(1, cx.lanes(DType::F32)) as f64
        };
        if cycles(reduction.axes.last()) < cycles(stage.axes.last()) {
            return Self::RowReduction;
        }
        let all = stage.all_axes();
        let slides = |&(neighbour, _): &Axis| {
            reduction.term.loads().any(|load| {
                let step = stride(load.indices[0], neighbour, &all);
                step > 0.0
                    && reduction.axes.iter().any(|&(tap, extent)| {
                        let tap_step = stride(load.indices[0], tap, &all);
                        tap_step > 0.0
                            && tap_step <= step
                            && step < tap_step * cx.estimates.of(extent) as f64
                    })
            })
        };
        match stage.axes.iter().rev().nth(1) {
            Some(neighbour) if slides(neighbour) => Self::Stencil,
            _ => Self::Map,
        }
    }

    fn write(self, cx: &Context<'_>, w: &mut Writer, stage: &Stage, tile: &Tile) {
        match self {
            Self::Map | Self::Stencil => map::write(cx, w, stage, tile),
            Self::RowReduction => row_reduction::write(cx, w, stage, tile),
            Self::Contraction => contraction::write(cx, w, stage, tile),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Map => "map",
            Self::Stencil => "stencil",
            Self::RowReduction => "reduce",
            Self::Contraction => "contraction",
        }
    }
}

/// The part of a stage that one task computes: `count` rows from `outer * period + start` on.
#[derive(Clone, Copy)]
struct Tile {
    /// How many of the stage's leading axes number its rows.
    axes: usize,
    outer: Expr,
    period: Expr,
    start: Expr,
    count: Expr,
    /// The range of the last axis, or of a contraction's panels; all if `None`.
    columns: Option<(Expr, Expr)>,
    /// Whether a contraction has one row and a few panels, to be read side by side.
    is_one_row: Expr,
}

impl Tile {
    /// The same part of a stage whose first `axes` axes make `each` rows for each of these.
    fn refined(&self, axes: usize, each: Expr) -> Self {
        Self {
            axes,
            period: self.period * each,
            start: self.start * each,
            count: self.count * each,
            ..*self
        }
    }

    /// The leading axes' values in the tile's `row`-th row.
    fn row(&self, w: &mut Writer, stage: &Stage, row: Expr) -> Point {
        let row = w.define(self.start + row, self.period);
        let axes = &stage.axes[..self.axes];
        let boundary = (0..=axes.len()).find(|&n| volume(&axes[n..]) == self.period);
        let values: Vec<(Sym, Expr)> = match boundary {
            Some(n) => [coordinates(self.outer, &axes[..n]), coordinates(row, &axes[n..])].concat(),
            None => coordinates(self.outer * self.period + row, axes),
        };
        Point::scalar(values.into_iter().map(|(axis, value)| (axis, w.simplify(value))).collect())
    }
}

/// A kernel, with the values that it reads and writes.
pub(crate) struct Launch {
    pub kernel: Arc<Kernel>,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

/// Schedules a group.
pub(crate) fn kernel(cx: &Context<'_>, mut group: Group) -> Result<Launch> {
    let nodes: Vec<usize> = group.stages.iter().flat_map(|stage| stage.nodes.clone()).collect();
    let results: IndexSet<Value> = group.stages.iter().map(|stage| stage.output).collect();
    let loaded: IndexSet<Value> =
        group.stages.iter().flat_map(Stage::loads).map(|load| cx.value(load.input)).collect();
    let inputs: Vec<Value> =
        loaded.iter().copied().filter(|value| !results.contains(value)).collect();
    let escapes = |&value: &Value| {
        !loaded.contains(&value)
            || cx.flow.leaves_region(value)
            || cx.flow.consumers(value).iter().any(|n| !nodes.contains(n))
    };
    let outputs: Vec<Value> = results.into_iter().filter(escapes).collect();
    let mut w = Writer::default();
    for (position, &value) in inputs.iter().chain(&outputs).enumerate() {
        let len = cx.flow.dims(value).iter().product();
        let buffer = w.buffer(cx.dtype(value), len, Storage::Argument(position));
        w.places.insert(value.index(), Place { buffer, first: 0.into() });
    }

    let name = group
        .stages
        .iter()
        .map(|stage| Family::of(cx, stage).name())
        .collect::<Vec<_>>()
        .join(if group.rows.is_some() { "+" } else { "|" });
    let (flops, work) = group
        .stages
        .iter()
        .map(|stage| effort(cx, stage))
        .fold((Expr::from(0), Expr::from(0)), |a, b| (a.0 + b.0, a.1 + b.1));
    for stage in &mut group.stages {
        stage.value = legalize(&stage.value, cx.target)?;
        if let Some(reduction) = &mut stage.reduce {
            reduction.term = legalize(&reduction.term, cx.target)?;
        }
    }
    let tasks = match group.rows {
        Some(rows) => tasks::write_group(cx, &mut w, group, rows),
        None => tasks::write_side_by_side(cx, &mut w, group.stages),
    };
    let (mut code, scratch_bytes) = w.finish()?;
    if cx.options.checked {
        code = crate::checked::check_accesses(&code);
    }
    let sizes = code.sizes.iter().map(|&size| size.into()).collect();
    let kernel = Kernel { name, code: Arc::new(code), sizes, tasks, scratch_bytes, work, flops };
    Ok(Launch { kernel: Arc::new(kernel), inputs, outputs })
}

/// A stage's arithmetic operations, and roughly its cycles.
fn effort(cx: &Context<'_>, stage: &Stage) -> (Expr, Expr) {
    let costs = |body: &tensmith_ir::scalar::Body| {
        body.insts().iter().map(|(inst, _)| cost(inst)).collect::<Vec<_>>()
    };
    let operations = |body| costs(body).iter().filter(|&&cost| cost > 0).count();
    let cycles = |body| costs(body).iter().sum::<usize>() + 4 * body.loads().count();
    let elements = volume(&stage.axes);
    let (mut flops, mut work) = (
        elements * operations(&stage.value),
        elements * (4 * volume(&stage.unrolled) + cycles(&stage.value)),
    );
    if let Some(reduction) = &stage.reduce {
        flops += stage.points() * (operations(&reduction.term) + 1);
        work += stage.points()
            * if reduction.panel_width.is_some() { 2 } else { cycles(&reduction.term) + 1 };
    }
    (flops, work / (2 * cx.lanes(DType::F32)))
}
