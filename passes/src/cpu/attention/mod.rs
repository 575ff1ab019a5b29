//! `tile-attention`: gives each attention a kernel that goes through its keys a span at a time.
//!
//! A chain of stages would hold whole rows of scores, and could only be cut between rows. This kernel
//! keeps a running maximum and sum for each row instead. So it can skip hidden keys, read a cache
//! where it lies, and share one row's keys between tasks, whose results ordinary computations merge.
//!
//! `find` recognises attention, `visible` and `operands` add what the kernel reads, `plan` makes its
//! choices, and `write` its loops.

mod find;
mod inputs;
mod merge;
mod operands;
pub(super) mod padding;
mod plan;
mod softmax;
mod visible;
mod write;

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::axes::{Axis, facts_of, linearize, position, volume};
use tensmith_ir::fused::{Group, GroupTensor, TOTAL};
use tensmith_ir::scalar::{Access, Body};
use tensmith_ir::{Builder, DType, Expr, Function, NodeKind, Result, Scope, TensorType, Type};
use tensmith_ir::{Value, Visit, symbols};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::sources::joined_sources;
use crate::checked::check_accesses;
use crate::graph::{common, dead};
use crate::options::Options;
use find::Attention;
use inputs::Inputs;
use operands::Operand;
use plan::{AttentionPlan, MAX_ROWS_FOR_KEY_ROWS};
use visible::Visible;
use write::{Arguments, Located};

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (flow, values) = (Dataflow::new(function), function.values().collect::<Vec<_>>());
    let facts = tensmith_ir::Facts::default();
    let find = |at: usize| {
        let result =
            *flow.nodes[at].outputs().first().filter(|&&result| !flow.is_constant(result))?;
        Some((result, Attention::find(&flow, &values, &facts, at)?))
    };
    let found: FxHashMap<Value, Attention> = (0..flow.nodes.len()).filter_map(find).collect();
    if found.is_empty() || !options.fuses {
        return Ok(function.clone());
    }
    let tiled = function.rewrite(false, |rewriter, b, node| {
        let Some(attention) = node.outputs().first().and_then(|result| found.get(result)) else {
            return Ok(Visit::Keep);
        };
        b.set_source(&joined_sources(attention.nodes.map(|at| flow.nodes[at].source())));
        let attention = attention.clone().map_exprs(&|e| rewriter.expr(e));
        // What a computation gives to attention alone can be written in any order for nothing.
        let is_computed = |formula: &Body| {
            formula.loads().map(|load| values[load.input]).any(|value| {
                let node = flow.producer(value).map(|at| flow.nodes[at].kind());
                !flow.leaves_region(value)
                    && matches!(node, Some(NodeKind::Compute(_) | NodeKind::Constant(_)))
            })
        };
        let computed = [&attention.query, &attention.key].map(is_computed);
        let inputs = Inputs { rewriter, values: &values, has_scores: attention.has_scores() };
        let result = Tiling { options, inputs, attention: &attention }.add(b, computed)?;
        let dims = rewriter.ty(node.outputs()[0]).sizes();
        Ok(Visit::Replace(vec![in_own_shape(b, &attention, result, &dims)?]))
    })?;
    dead::run(&common::run(&tiled, options)?, options)
}

/// The `result` as the computation that it replaces had it.
fn in_own_shape(
    b: &mut Builder,
    attention: &Attention,
    result: Value,
    dims: &[Expr],
) -> Result<Value> {
    let at = [&attention.positions[..], &[symbols::axis(attention.column_at).into()]].concat();
    let axes: Vec<Axis> = dims
        .iter()
        .enumerate()
        .filter(|(_, dim)| !dim.is(1))
        .map(|(n, &dim)| (symbols::axis(n), dim))
        .collect();
    match facts_of(&axes).simplify(linearize(&at, &b.ty(result).sizes()) - position(&axes)).is(0) {
        true => b.reinterpret(result, dims),
        false => b.compute_unchecked(dims, |k, _| k.load(result, &at)),
    }
}

struct Tiling<'a> {
    options: &'a Options,
    inputs: Inputs<'a>,
    attention: &'a Attention,
}

impl Tiling<'_> {
    /// Gives the result, as `[axes.., column]`.
    fn add(&self, b: &mut Builder, [computed_queries, computed_keys]: [bool; 2]) -> Result<Value> {
        let (inputs, attention) = (&self.inputs, self.attention);
        let queries = Operand::queries(b, inputs, attention, computed_queries)?;
        let values = Operand::values(b, inputs, attention)?;
        let visible = Visible::add(b, inputs, attention)?;
        let launch = |b: &mut Builder, key_rows: Option<Operand>| {
            let keys = key_rows.map_or_else(|| Operand::key_tiles(b, inputs, attention), Ok)?;
            let plan = AttentionPlan::choose(&self.options.target, attention, key_rows.is_some());
            self.launch(b, &plan, [queries, keys, values], visible.as_ref())
        };
        let rows = volume(&attention.row_axes());
        let is_among_tokens = attention.row_axes().iter().any(|axis| axis.1 == attention.keys);
        let has_few_rows = b.simplify(rows.less_eq(MAX_ROWS_FOR_KEY_ROWS));
        let may_read_rows = has_few_rows.is_true() || (!computed_keys && !is_among_tokens);
        let key_rows = Operand::key_rows(b, inputs, attention)?.filter(|_| may_read_rows);
        let results = b.branch(has_few_rows.and(key_rows.is_some()), &mut |b, reads_rows| {
            Ok(vec![launch(b, key_rows.filter(|_| reads_rows))?])
        })?;
        Ok(results[0])
    }

    fn launch(
        &self,
        b: &mut Builder,
        plan: &AttentionPlan,
        operands: [Operand; 3],
        visible: Option<&Visible>,
    ) -> Result<Value> {
        let attention = self.attention;
        let mut tensors: IndexSet<Value> = IndexSet::new();
        let mut locate = |value: Value, dtype: DType, offset: Expr| Located {
            tensor: tensors.insert_full(value).0,
            dtype,
            offset,
        };
        let [queries, keys, values] = operands.map(|own| locate(own.value, own.dtype, own.offset));
        let visible = visible
            .map(|own| [own.first, own.end].map(|x| locate(x, DType::I32, position(&own.axes))));
        let mut read = FxHashMap::default();
        for load in attention.score.loads().filter(|load| load.input != TOTAL) {
            let value = self.inputs.value(load.input)?;
            read.insert(load.input, (tensors.insert_full(value).0, b.ty(value).sizes()));
        }
        let scope = Scope::default();
        let score = scope.splice(&attention.score, &|_| None, &|e| e, &mut |load| match read
            .get(&load.input)
        {
            Some((input, dims)) => scope.read(Access {
                input: *input,
                indices: &[linearize(load.indices, dims)],
                ..load
            }),
            None => scope.read(load),
        });

        let inputs: Vec<Value> = tensors.into_iter().collect();
        let results = merge::result_types(attention, plan);
        let types = inputs.iter().map(|&input| b.tensor(input).cloned());
        let types: Vec<TensorType> =
            types.chain(results.iter().cloned().map(Ok)).collect::<Result<_>>()?;
        let tensors: Vec<GroupTensor> =
            types.into_iter().map(|ty| GroupTensor { ty, is_constant: false }).collect();
        let group =
            Group { arguments: tensors.len(), tensors, stages: Vec::new(), rows: None, plan: None };
        let arguments = Arguments {
            queries,
            keys,
            values,
            visible,
            score: scope.finish(score)?,
            first_result: inputs.len(),
        };
        let mut kernel = write::kernel(&self.options.target, &group, attention, &arguments, plan)?;
        if self.options.checked {
            kernel.code = Arc::new(check_accesses(&kernel.code));
        }
        match b.launch(
            Arc::new(kernel),
            &inputs,
            results.into_iter().map(Type::Tensor).collect(),
        )?[..]
        {
            [sums, largest, totals] => merge::merge(b, attention, [sums, largest, totals]),
            ref whole => Ok(whole[0]),
        }
    }
}
