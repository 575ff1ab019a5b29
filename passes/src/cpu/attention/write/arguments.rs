//! What an attention's kernel reads, and what a task keeps beside that.

use tensmith_ir::fused::TOTAL;
use tensmith_ir::scalar::{Access, Body};
use tensmith_ir::tir::BufferId;
use tensmith_ir::{DType, Expr, Result, Scalar, Scope, Target};

use crate::attention::find::Attention;
use crate::attention::merge::origin;
use crate::cpu::attention::plan::AttentionPlan;
use crate::legalize::legalize;
use crate::write::Writer;

/// Elements of one of the kernel's tensors.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Located {
    pub tensor: usize,
    pub dtype: DType,
    /// In the attention's axes.
    pub offset: Expr,
}

pub(in crate::cpu) struct Arguments {
    /// Its offset is that of a query's first element.
    pub queries: Located,
    pub keys: Located,
    pub values: Located,
    /// The first key that a row sees, and the end of those.
    pub visible: Option<[Located; 2]>,
    pub score: Body,
    pub first_result: usize,
}

/// A block's rows in scratch memory.
pub(super) struct Scratch {
    pub queries: BufferId,
    pub sums: BufferId,
    /// A vector for each row: its largest score in every lane, and its total spread over them.
    pub largest: BufferId,
    pub totals: BufferId,
    /// For each tile of rows, the first key that any sees and the end of those.
    pub visible: BufferId,
    /// For each row of one tile: a span of scores or weights, and a vector of what scales its sums.
    pub weights: BufferId,
    pub scales: BufferId,
}

/// Legalised formulas of one vector, which they read as [`TOTAL`].
pub(super) struct Functions {
    pub score: Body,
    pub exp: Body,
    pub origin: Body,
    pub widen_key: Body,
    pub widen_value: Body,
    /// Of a total: what multiplies a row's sums, and whether they are kept at all.
    pub reciprocal: Body,
    pub is_kept: Body,
}

impl Scratch {
    pub fn new(w: &mut Writer<'_>, attention: &Attention, plan: &AttentionPlan) -> Self {
        let height = plan.few.map_or(0, |(_, height)| height).max(plan.tile_rows);
        let rows = plan.block_rows + height;
        let mut floats = |count: i64| w.scratch(DType::F32, count.into());
        Self {
            queries: floats(rows * attention.depth),
            sums: floats(rows * attention.columns),
            largest: floats(rows * plan.lanes),
            totals: floats(rows * plan.lanes),
            weights: floats(height * plan.span),
            scales: floats(height * plan.lanes),
            visible: w.scratch(DType::I64, (2 * rows).into()),
        }
    }
}

impl Functions {
    pub fn new(target: &Target, attention: &Attention, arguments: &Arguments) -> Result<Self> {
        let of = |dtype: DType, formula: &dyn for<'s> Fn(Scalar<'s>) -> Scalar<'s>| {
            let scope = Scope::default();
            let x = scope.read(Access { input: TOTAL, indices: &[], guard: true.into(), dtype });
            legalize(&scope.finish(formula(x))?, target)
        };
        Ok(Self {
            score: legalize(&arguments.score, target)?,
            exp: of(DType::F32, &|x| crate::legalize::exp_of_distance(x))?,
            origin: of(DType::F32, &|x| origin(x))?,
            widen_key: of(arguments.keys.dtype, &|x| x.widen())?,
            widen_value: of(arguments.values.dtype, &|x| x.widen())?,
            reciprocal: of(DType::F32, &|total| 1.0 / total)?,
            is_kept: of(DType::F32, &|total| attention.is_kept(total))?,
        })
    }
}
