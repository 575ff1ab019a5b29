//! Proves which values are needed only at some tokens.
//!
//! The nodes are visited last to first. A value is needed only at the tokens that some [`Sink`] reads,
//! if each of its readers is a sink, or is such a value itself and reads its own token's row alone.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::axes::lookup;
use tensmith_ir::scalar::{Access, Body};
use tensmith_ir::{Compute, Expr, Facts, NodeKind, Value, symbols};

use super::graph::{Graph, is_layer};
use super::rows::{Batch, Rows};
use super::sinks::Sink;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::formulas::axis_values;
use crate::analysis::reshapes::as_compute;
use crate::attention::find::{Attention, key};

/// One read of a value.
enum Read {
    /// Of the needed tokens' rows.
    Rows(Rows),
    /// Likewise, but by a sink that multiplies the others by zero. They must be finite.
    Weighted(Rows),
    /// At these indices.
    At(Vec<Expr>),
    /// Of all of it.
    Whole,
}

#[derive(Default)]
pub(super) struct Needs {
    pub sinks: Vec<Sink>,
    /// The values whose other rows are to be zeros.
    pub zeroed: FxHashMap<Value, Rows>,
    reads: FxHashMap<Value, Vec<Read>>,
    /// The batches that some attention gives only the needed rows of. Others have little to gain.
    attended: FxHashSet<Batch>,
}

impl Needs {
    /// `None` if nothing can be skipped.
    pub fn of(flow: &Dataflow<'_>, values: &[Value]) -> Option<Self> {
        let graph = Graph::new(flow, values);
        let mut needs = Self::default();
        (0..flow.nodes.len()).rev().for_each(|at| needs.visit(&graph, at));
        let Self { sinks, zeroed, attended, .. } = &mut needs;
        zeroed.retain(|&value, rows| {
            let own = || sinks.iter().filter(|sink| sink.batch == rows.batch);
            let comes_first =
                |load: Access<'_>| flow.producer(values[load.input]) < flow.producer(value);
            attended.contains(&rows.batch)
                && own().any(|sink| sink.is_mask)
                && own().all(|sink| sink.reads.loads().all(comes_first))
        });
        (!zeroed.is_empty()).then_some(needs)
    }

    fn visit(&mut self, graph: &Graph<'_>, at: usize) {
        let (flow, node) = (graph.flow, graph.flow.nodes[at]);
        if !node
            .inputs()
            .iter()
            .chain(node.outputs())
            .any(|value| graph.from_layers.contains(value))
        {
            return;
        }
        let compute = as_compute(flow, node).ok().flatten();
        // An index that is made of rows of zeros might be out of range.
        let is_plain = |own: &Compute| !own.body().has_data_indices() && !own.body().is_fallible();
        let Some(compute) = compute.filter(|own| flow.regions[at] == 0 && is_plain(own)) else {
            return node.inputs().iter().for_each(|&input| self.add(input, Read::Whole));
        };
        let result = node.outputs()[0];
        let reads = match self.reads.remove(&result) {
            _ if flow.leaves_region(result) => vec![Read::Whole],
            Some(reads) => reads,
            // It is a part of an attention.
            None => return,
        };
        let rows = self.rows_for(graph, &reads, compute.dims());
        if is_layer(flow, at) || reads.iter().any(|read| matches!(read, Read::Weighted(_))) {
            self.zeroed.extend(rows.map(|rows| (result, rows)));
        }
        let reshaped = rows.filter(|_| matches!(node.kind(), NodeKind::Reshape));
        if let Some(rows) = reshaped
            .and_then(|rows| rows.before_reshape(flow.dims(node.inputs()[0]), compute.dims()))
        {
            return self.add(node.inputs()[0], Read::Rows(rows));
        }
        match Attention::find(flow, graph.values, &Facts::default(), at) {
            Some(attention) => self.visit_attention(graph, &attention, rows),
            None => self.visit_compute(graph, &compute, node.inputs(), rows),
        }
    }

    /// The rows that serve all `reads` of a value of `dims`, unless they need all of it.
    fn rows_for(&mut self, graph: &Graph<'_>, reads: &[Read], dims: &[Expr]) -> Option<Rows> {
        let known = reads.iter().find_map(|read| match read {
            Read::Rows(rows) | Read::Weighted(rows) => Some(*rows),
            _ => None,
        });
        let rows = known.or_else(|| match reads.first()? {
            Read::At(indices) => Rows::guess(dims, indices),
            _ => None,
        })?;
        for read in reads {
            match read {
                Read::Rows(own) | Read::Weighted(own) if *own == rows => {}
                Read::At(indices) => {
                    let position = rows.token[1].substitute(&lookup(&axis_values(indices)));
                    let position = Some(position).filter(|&own| symbols::is_uniform(own))?;
                    self.add_sink(Sink::at_position(graph, rows.batch, position)?);
                }
                _ => return None,
            }
        }
        Some(rows)
    }

    fn visit_compute(
        &mut self,
        graph: &Graph<'_>,
        compute: &Compute,
        inputs: &[Value],
        rows: Option<Rows>,
    ) {
        let (body, axes) = (compute.body(), compute.axes());
        for (id, load) in (0..body.insts().len()).filter_map(|id| Some((id, body.load(id)?))) {
            let input = inputs[load.input];
            let in_input = |rows: Rows| rows.in_input(&axes, load.indices, graph.flow.dims(input));
            let read = rows.and_then(in_input).map(Read::Rows).or_else(|| {
                let (sink, rows) = Sink::of_weights(graph, compute, inputs, id)?;
                let rows = in_input(rows)?;
                self.add_sink(sink);
                Some(Read::Weighted(rows))
            });
            self.add(input, read.unwrap_or_else(|| Read::At(load.indices.to_vec())));
        }
    }

    fn visit_attention(&mut self, graph: &Graph<'_>, attention: &Attention, rows: Option<Rows>) {
        // Its formulas have axes of their own.
        let places = attention.positions.iter().zip(&attention.axes);
        let own: Vec<_> =
            places.filter_map(|(at, axis)| Some((at.as_sym()?, axis.0.into()))).collect();
        let is_renamed = |symbol: &_| {
            !symbols::is_kernel_local(*symbol) || own.iter().any(|pair| pair.0 == *symbol)
        };
        let queries =
            rows.filter(|rows| rows.token.iter().all(|e| e.symbols().iter().all(is_renamed)));
        let queries = queries
            .map(|rows| Rows { token: rows.token.map(|e| e.substitute(&lookup(&own))), ..rows });
        self.attended.extend(queries.map(|rows| rows.batch));
        let keys = Sink::of_attention(graph, attention).map(|(sink, rows)| {
            self.add_sink(sink);
            rows
        });
        let axes = [&attention.axes[..], &[(key(), attention.keys)]].concat();
        let mut add = |formula: &Body, rows: Option<Rows>, kind: fn(Rows) -> Read| {
            for load in formula.loads().filter(|load| load.input != tensmith_ir::fused::TOTAL) {
                let input = graph.values[load.input];
                let rows = rows
                    .and_then(|rows| rows.in_input(&axes, load.indices, graph.flow.dims(input)));
                self.add(input, rows.map_or_else(|| Read::At(load.indices.to_vec()), kind));
            }
        };
        add(&attention.query, queries, Read::Rows);
        add(&attention.key, keys, Read::Weighted);
        add(&attention.value, keys, Read::Weighted);
        add(&attention.score, None, Read::Rows);
    }

    fn add(&mut self, value: Value, read: Read) {
        self.reads.entry(value).or_default().push(read);
    }

    fn add_sink(&mut self, sink: Sink) {
        if !self.sinks.contains(&sink) {
            self.sinks.push(sink);
        }
    }
}
