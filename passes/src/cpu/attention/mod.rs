//! The CPU's `tile-attention`: a kernel that goes through an attention's keys a span at a time.
//!
//! `operands` adds what the kernel reads, `plan` makes its choices, and `write` its loops.

mod operands;
pub(super) mod padding;
mod plan;
mod write;

use tensmith_ir::axes::{position, volume};
use tensmith_ir::{Builder, DType, Expr, Function, Result, Value};

use crate::attention::arguments::Tensors;
use crate::attention::find::Attention;
use crate::attention::inputs::Inputs;
use crate::attention::replace::replace_attention;
use crate::attention::visible::Visible;
use crate::options::Options;
use operands::Operand;
use plan::{AttentionPlan, MAX_ROWS_FOR_KEY_ROWS};
use write::{Arguments, Located};

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    replace_attention(function, options, |b, inputs, attention, computed| {
        Tiling { options, inputs, attention }.add(b, computed)
    })
}

struct Tiling<'a> {
    options: &'a Options,
    inputs: &'a Inputs<'a>,
    attention: &'a Attention,
}

impl Tiling<'_> {
    /// Gives the result, as `[axes.., column]`.
    fn add(&self, b: &mut Builder, [computed_queries, computed_keys]: [bool; 2]) -> Result<Value> {
        let (inputs, attention) = (self.inputs, self.attention);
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
        let mut tensors = Tensors::default();
        let mut locate = |value: Value, dtype: DType, offset: Expr| Located {
            tensor: tensors.number(value),
            dtype,
            offset,
        };
        let [queries, keys, values] = operands.map(|own| locate(own.value, own.dtype, own.offset));
        let visible = visible
            .map(|own| [own.first, own.end].map(|x| locate(x, DType::I32, position(&own.axes))));
        let score = tensors.flat(b, self.inputs, &attention.score)?;
        let first_result = tensors.first_result();
        let arguments = Arguments { queries, keys, values, visible, score, first_result };
        let parts = plan.part_keys.map(|_| plan.parts(attention.keys));
        tensors.launch(b, self.options, (attention, parts), |group| {
            write::kernel(&self.options.target, group, attention, &arguments, plan)
        })
    }
}
