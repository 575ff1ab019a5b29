//! The readers that take only some tokens of a batch, each with a formula of which.

use tensmith_ir::axes::{Axis, coordinates, facts_of, lookup, volume};
use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId};
use tensmith_ir::symbols::Role;
use tensmith_ir::{Compute, DType, Expr, Scope, Sym, Value};

use super::graph::Graph;
use super::rows::{Batch, Rows};
use crate::analysis::formulas::Formulas;
use crate::attention::find::{Attention, key};
use crate::attention::visible::hidden_keys;
use crate::structured::operands::copy_part;

/// A sink's axes are numbered from here, clear of an attention's.
const FIRST_OWN_AXIS: usize = 8 * tensmith_ir::MAX_RANK;

/// The position of a sentence in its batch. That of a token is [`key`].
pub(super) fn sentence() -> Sym {
    Role::SplitAxis.size(FIRST_OWN_AXIS)
}

/// Whatever else a mask depends on, such as the query.
pub(super) fn other() -> Sym {
    Role::SplitAxis.size(FIRST_OWN_AXIS + 1)
}

#[derive(PartialEq)]
pub(super) struct Sink {
    pub batch: Batch,
    /// 1 if it reads a token, and else 0. Its loads number their inputs by [`Value::index`].
    pub reads: Body,
    /// The extent of [`other`].
    pub others: Expr,
    /// Whether it is an attention's mask.
    pub is_mask: bool,
}

impl Sink {
    /// A reader of one token of each sentence.
    pub fn at_position(graph: &Graph<'_>, batch: Batch, position: Expr) -> Option<Self> {
        let scope = Scope::default();
        let reads = scope.condition(Expr::from(key()).equals(position)).cast(DType::I32);
        let reads = scope.finish(reads).ok().filter(|_| graph.is_known_on_entry(position))?;
        Some(Self { batch, reads, others: 1.into(), is_mask: false })
    }

    /// An attention as a reader of its keys and values, and their rows in its own axes.
    pub fn of_attention(graph: &Graph<'_>, attention: &Attention) -> Option<(Self, Rows)> {
        let scope = Scope::default();
        let is_hidden = scope.finish(hidden_keys(&scope, attention)?).ok()?;
        let axes = [&attention.axes[..], &[(key(), attention.keys)]].concat();
        let (is_hidden, mut axes) = from_inputs(graph, &is_hidden, &axes)?;
        let tokens = axes.pop().filter(|axis| axis.0 == key())?;
        let first = axes.iter().position(|axis| attention.is_batch(axis.0));
        let sentences = first.map(|at| axes.remove(at));
        Self::new(graph, &is_hidden, (sentences, tokens), &axes, true)
    }

    /// A computation that multiplies the load `id` by a weight for each token, as a masked mean does.
    /// Also gives the rows in its own axes.
    pub fn of_weights(
        graph: &Graph<'_>,
        compute: &Compute,
        inputs: &[Value],
        id: InstId,
    ) -> Option<(Self, Rows)> {
        let body = compute.body();
        let weight = match body.insts()[body.result()].0 {
            Inst::Binary(BinaryOp::Mul, a, weight) | Inst::Binary(BinaryOp::Mul, weight, a)
                if a == id =>
            {
                weight
            }
            _ => return None,
        };
        let scope = Scope::default();
        let is_zero =
            scope.finish(copy_part(&scope, body, weight, &|e| e, &mut |_, _| None).eq(0)).ok()?;
        let is_zero = is_zero.map_inputs(|input| inputs[input].index());
        let (is_zero, axes) = from_inputs(graph, &is_zero, &compute.axes())?;
        match axes[..] {
            [tokens] => Self::new(graph, &is_zero, (None, tokens), &[], false),
            [sentences, tokens] => {
                Self::new(graph, &is_zero, (Some(sentences), tokens), &[], false)
            }
            _ => None,
        }
    }

    fn new(
        graph: &Graph<'_>,
        is_unread: &Body,
        (sentences, tokens): (Option<Axis>, Axis),
        others: &[Axis],
        is_mask: bool,
    ) -> Option<(Self, Rows)> {
        let mut renamed = coordinates(other().into(), others);
        renamed.push((tokens.0, key().into()));
        renamed.extend(sentences.map(|(axis, _)| (axis, sentence().into())));
        let scope = Scope::default();
        let is_unread =
            scope.splice(is_unread, &lookup(&renamed), &|e| e, &mut |load| scope.read(load));
        let reads = scope.finish(is_unread.select(scope.int(DType::I32, 0), 1)).ok()?;
        let (first, count) =
            sentences.map_or((0.into(), 1.into()), |(axis, count)| (axis.into(), count));
        let rows = Rows { token: [first, tokens.0.into()], batch: [count, tokens.1] };
        let sink = Self { batch: rows.batch, reads, others: volume(others), is_mask };
        let mut sizes = sink.reads.exprs().chain(sink.batch).chain([sink.others]);
        let is_known = sizes.all(|size| graph.is_known_on_entry(size));
        drop(sizes);
        is_known.then_some((sink, rows))
    }
}

/// `formula` with its loads followed through maps, and those of `axes` that it then uses. `None` unless
/// it reads data, and none that a layer has computed.
fn from_inputs(graph: &Graph<'_>, formula: &Body, axes: &[Axis]) -> Option<(Body, Vec<Axis>)> {
    let values =
        |formula: &Body| formula.loads().map(|load| graph.values[load.input]).collect::<Vec<_>>();
    let is_data = |value: &Value| !graph.flow.is_constant(*value);
    let read = values(formula);
    if read.iter().any(|value| graph.from_layers.contains(value)) || !read.iter().any(is_data) {
        return None;
    }
    let (scope, facts) = (Scope::default(), facts_of(axes));
    let is_plain = |_: Value, map: &Compute, _: &[Expr]| !map.body().has_data_indices();
    let formulas = Formulas::new(graph.flow, &scope, &facts, &is_plain);
    let followed = scope.splice(formula, &|_| None, &|e| e, &mut |load| {
        formulas.element(graph.values[load.input], load)
    });
    let followed = scope.finish(followed).ok()?;
    let is_used = |axis: &Axis| followed.exprs().any(|e| e.uses(axis.0));
    let used = axes.iter().copied().filter(is_used).collect();
    let is_plain = !followed.has_data_indices() && !followed.is_fallible();
    (is_plain && values(&followed).iter().any(is_data)).then_some((followed, used))
}
