//! The GPU's `tile-attention`: a kernel whose scores never leave a workgroup's shared memory.

mod plan;
mod write;

use tensmith_ir::axes::position;
use tensmith_ir::scalar::Access;
use tensmith_ir::{DType, Function, Result, Scope};

use crate::analysis::estimates::Estimates;
use crate::attention::arguments::Tensors;
use crate::attention::find::depth;
use crate::attention::replace::replace_attention;
use crate::attention::visible::Visible;
use crate::backend::Context;
use crate::legalize::legalize;
use crate::options::Options;
use plan::AttentionPlan;
use write::Formulas;

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (estimates, target) = (Estimates::new(function, options), &options.target);
    let cx = Context { target, estimates: &estimates, tuning: &options.tuning };
    replace_attention(function, options, |b, inputs, attention, [computes_queries, _]| {
        let mut tensors = Tensors::default();
        let query = if computes_queries {
            // In the order of the results, the product that makes them can store them itself.
            let axes = [&attention.axes[..], &[(depth(), attention.depth.into())]].concat();
            let (input, scope) =
                (tensors.number(inputs.store(b, &attention.query, &axes)?), Scope::default());
            let access = Access {
                input,
                indices: &[position(&axes)],
                guard: true.into(),
                dtype: DType::F32,
            };
            scope.finish(scope.read(access))?
        } else {
            tensors.flat(b, inputs, &attention.query)?
        };
        let visible = Visible::add(b, inputs, attention)?;
        let mut formula = |own| legalize(&tensors.flat(b, inputs, own)?, target);
        let formulas = Formulas {
            query: legalize(&query, target)?,
            key: formula(&attention.key)?,
            value: formula(&attention.value)?,
            score: formula(&attention.score)?,
            visible: visible
                .map(|own| ([own.first, own.end].map(|x| tensors.number(x)), position(&own.axes))),
            first_result: tensors.first_result(),
        };
        let plan = AttentionPlan::choose(&cx, attention, b.source());
        tensors.launch(b, options, (attention, plan.parts(attention.keys)), |group| {
            write::kernel(target, group, attention, &formulas, &plan)
        })
    })
}
