//! `skip-padding`: does not multiply the rows of a padded batch that cannot reach an output.
//!
//! A classifier reads one token of each sentence, and an embedder weights the tokens by their mask.
//! Attention hides the padding from the other tokens, so no layer needs its rows. `needs` proves that.
//! This pass then adds a tensor that says which tokens are needed, and sets each product's other rows
//! to zero. A tile whose totals are all thrown away like that skips its loops.

mod graph;
mod needs;
mod rows;
mod sinks;

use rustc_hash::FxHashMap;
use tensmith_ir::axes::lookup;
use tensmith_ir::scalar::Access;
use tensmith_ir::{
    Builder, DType, Function, Reduction, Result, Rewriter, Scalar, Scope, Value, Visit,
};

use crate::analysis::dataflow::Dataflow;
use crate::analysis::formulas::axis_values;
use crate::attention::find::key;
use crate::attention::inputs::Inputs;
use crate::options::Options;
use needs::Needs;
use rows::Batch;
use sinks::{Sink, other, sentence};

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (flow, values) = (Dataflow::new(function), function.values().collect::<Vec<_>>());
    let Some(needs) = options.fuses.then(|| Needs::of(&flow, &values)).flatten() else {
        return Ok(function.clone());
    };
    let mut needed: FxHashMap<Batch, Value> = FxHashMap::default();
    function.rewrite(false, |rewriter, b, node| {
        let Some(rows) = node.outputs().first().and_then(|result| needs.zeroed.get(result)) else {
            return Ok(Visit::Keep);
        };
        let is_needed = match needed.get(&rows.batch) {
            Some(&known) => known,
            None => needed_tokens(b, rewriter, &values, &needs.sinks, rows.batch)?,
        };
        needed.insert(rows.batch, is_needed);
        let whole = rewriter.copy(b, node, &rewriter.values(node.inputs())?)?[0];
        let zeroed = b.compute_unchecked(&b.dims(whole)?, |k, i| {
            let token = rows.token.map(|e| rewriter.expr(e).substitute(&lookup(&axis_values(i))));
            k.load(is_needed, &token).select(k.load(whole, i), 0)
        })?;
        Ok(Visit::Replace(vec![zeroed]))
    })
}

/// For each sentence of a batch and each of its tokens, whether any sink reads it.
fn needed_tokens(
    b: &mut Builder,
    rewriter: &Rewriter<'_>,
    values: &[Value],
    sinks: &[Sink],
    batch: Batch,
) -> Result<Value> {
    let inputs = Inputs { rewriter, values, has_scores: true.into() };
    let [sentences, tokens] = [(sentence(), batch[0]), (key(), batch[1])];
    let (mut by_token, mut by_sentence) = (Vec::new(), Vec::new());
    for sink in sinks.iter().filter(|sink| sink.batch == batch) {
        // The checks that make its loads safe may only come later.
        let scope = Scope::default();
        let reads = scope.finish(scope.splice(&sink.reads, &|_| None, &|e| e, &mut |load| {
            let dims = rewriter.ty(values[load.input]).sizes();
            let inside = load.indices.iter().zip(dims).map(|(index, dim)| index.within(dim));
            scope.read(Access { guard: inside.fold(load.guard, |all, own| all.and(own)), ..load })
        }))?;
        let others = (other(), sink.others);
        by_token.push(inputs.reduce(b, &reads, &[sentences, tokens], Reduction::Max, others)?);
        if sink.is_mask {
            // A query from which every key is hidden may take the mean of them all.
            let sees = inputs.reduce(b, &reads, &[sentences, others], Reduction::Max, tokens)?;
            by_sentence.push(b.reduce_unchecked(
                Reduction::Max,
                &batch[..1],
                &[others.1],
                |k, i, r| k.load(sees, &[i[0], r[0]]).le(0).cast(DType::I32),
            )?);
        }
    }
    b.compute_unchecked(&batch, |k, i| {
        let tokens = by_token.iter().map(|&own| k.load(own, i));
        let all = tokens.chain(by_sentence.iter().map(|&own| k.load(own, &i[..1])));
        all.fold(k.int(DType::I32, 0), |most, own: Scalar<'_>| most.max(own)).gt(0)
    })
}
