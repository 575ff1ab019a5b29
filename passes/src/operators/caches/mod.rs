//! `grow-caches`: a state whose next value is its old one with more rows becomes a store, into
//! whose spare room a builtin writes the rows. Whatever read the dense tensor reads a view of the
//! store, which is inlined like any other. See [`CacheLayout`].
//!
//! A store's type says only how many tiles it has, so the dense shape travels beside it, as an input
//! that binds the symbols of the old input, and as an output. Those come after all other ports.

mod growth;
mod writes;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::runtime::program::{CACHE_TILE, CacheLayout};
use tensmith_ir::{Builder, Cache, DType, Expr, Function, Node, NodeKind, Result};
use tensmith_ir::{Rewriter, Sym, Type, Value, Visit};
use tensmith_ops::{Concat, cast};

use crate::analysis::dataflow::Dataflow;
use crate::options::Options;
use growth::{Growth, is_alias};

/// A state that becomes a cache. Its values and sizes are the old function's.
struct Plan<'f> {
    /// Its position among the states.
    state: usize,
    past: Value,
    growth: Growth<'f>,
    layout: CacheLayout,
    dtype: DType,
    stored: DType,
    /// The dims of `past`, with the new rows' in place of those that a session could not guess.
    dims: Vec<Expr>,
}

impl Plan<'_> {
    /// The dims once it has grown.
    fn next_dims(&self, flow: &Dataflow<'_>) -> Vec<Expr> {
        let (mut dims, axis) = (self.dims.clone(), self.layout.axis);
        dims[axis] = flow.dims(self.growth.node.outputs()[0])[axis];
        dims
    }

    fn store_type(&self, dims: &[Expr]) -> Type {
        let tiles = dims[self.layout.axis].ceil_div(CACHE_TILE);
        Type::tensor(self.stored, self.layout.tiled::<_, Vec<_>>(dims, tiles, CACHE_TILE.into()))
    }

    /// The dense tensor of these dims that `store` holds.
    fn view(&self, b: &mut Builder, store: Value, dims: &[Expr]) -> Result<Value> {
        b.compute_unchecked(dims, |k, i| {
            let position = i[self.layout.axis];
            let at: Vec<Expr> = self.layout.tiled(i, position / CACHE_TILE, position % CACHE_TILE);
            k.load(store, &at).cast(self.dtype)
        })
    }
}

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    if function.states().is_empty() || function.states().iter().any(|it| it.cache().is_some()) {
        return Ok(function.clone());
    }
    let function = &writes::as_concatenations(function)?;
    let flow = Dataflow::new(function);
    let plans = plans(&flow, options);
    if plans.is_empty() {
        return Ok(function.clone());
    }
    let (mut rewriter, mut b) = function.rewriter(false);
    let mut stores = declare_inputs(&mut rewriter, &mut b, &plans)?;

    // Caches whose dims are equal before and after the run share their shapes.
    let mut states = function.states().to_vec();
    let mut shapes: IndexMap<_, (String, String)> = IndexMap::new();
    let mut taken: FxHashSet<String> =
        function.outputs().map(|(name, _)| name.to_owned()).collect();
    taken.extend(function.inputs().iter().map(|input| input.name().to_owned()));
    for plan in &plans {
        let state = &mut states[plan.state];
        let key = (flow.dims(plan.past), &plan.dims, plan.next_dims(&flow));
        let (shape_input, shape_output) = shapes.entry(key).or_insert_with(|| {
            (shape_name(state.input(), &mut taken), shape_name(state.output(), &mut taken))
        });
        let (shape_input, shape_output) = (shape_input.clone(), shape_output.clone());
        let cache = Cache { dtype: plan.dtype, layout: plan.layout, shape_input, shape_output };
        *state = state.clone().with_cache(cache);
    }
    for ((declared, ..), (name, _)) in &shapes {
        b.input(name, Type::Shape(declared.to_vec()))?;
    }
    for (plan, &store) in plans.iter().zip(&stores) {
        b.set_source(&format!("state `{}`", states[plan.state].input()));
        for (&declared, &dim) in flow.dims(plan.past).iter().zip(&plan.dims) {
            let message = "a dim of the cache is {}, but that of its new rows is {}";
            b.require(declared.equals(dim), message, &[declared, dim])?;
        }
        rewriter.set(plan.past, plan.view(&mut b, store, flow.dims(plan.past))?);
    }

    rewrite_body(&mut rewriter, &mut b, &flow, &plans, &mut stores)?;

    let grown = plans.iter().zip(stores).map(|(plan, store)| (states[plan.state].output(), store));
    let grown: FxHashMap<&str, Value> = grown.collect();
    let mut outputs = Vec::new();
    for (name, value) in function.outputs() {
        let value = grown.get(name).map_or_else(|| rewriter.value(value), |&store| Ok(store))?;
        outputs.push((name.to_owned(), value));
    }
    for ((.., next), (_, name)) in shapes {
        let next = next.into_iter().map(|dim| rewriter.expr(dim)).collect();
        outputs.push((name, b.sizes(Type::Shape(next))?));
    }
    b.finish(outputs)?.with_states(states)
}

fn plans<'f>(flow: &Dataflow<'f>, options: &Options) -> Vec<Plan<'f>> {
    let function = flow.function;
    let inputs: FxHashMap<_, _> = function.inputs().iter().map(|it| (it.name(), it)).collect();
    let outputs: FxHashMap<_, _> = function.outputs().collect();
    let symbols: FxHashSet<Sym> = function.body().binds().iter().copied().collect();
    let facts = function.checked_facts();
    let plans = function.states().iter().enumerate().filter_map(|(index, state)| {
        // A default is a dense tensor, which a store's input could not have.
        let past = inputs.get(state.input()).filter(|input| input.default().is_none())?.value();
        let growth = Growth::find(flow, past, *outputs.get(state.output())?)?;
        let dtype = function.ty(past).as_tensor()?.dtype();
        let is_known = |dim: Expr| {
            dim.as_const().is_some() || dim.as_sym().is_some_and(|symbol| symbols.contains(&symbol))
        };
        let pairs = flow.dims(past).iter().zip(flow.dims(growth.rows())).enumerate();
        let dims = pairs.map(|(axis, (&own, &rows))| {
            if axis != growth.axis && own.as_const().is_none() && is_known(rows) {
                rows
            } else {
                own
            }
        });
        let narrower =
            options.cache_dtype.filter(|to| dtype.is_float() && to.size() < dtype.size());
        let (layout, stored) = (growth.layout(flow, &facts), narrower.unwrap_or(dtype));
        Some(Plan { state: index, past, growth, layout, dtype, stored, dims: dims.collect() })
    });
    plans.collect()
}

/// Declares the old inputs in their order, and gives the store of each plan.
fn declare_inputs(
    rewriter: &mut Rewriter<'_>,
    b: &mut Builder,
    plans: &[Plan<'_>],
) -> Result<Vec<Value>> {
    let types: FxHashMap<_, _> =
        plans.iter().map(|it| (it.past, it.store_type(&it.dims))).collect();
    for input in rewriter.old().inputs() {
        let ty = types.get(&input.value()).unwrap_or(rewriter.old().ty(input.value()));
        let value = b.input_with_default(input.name(), ty.clone(), input.default().cloned())?;
        rewriter.set(input.value(), value);
    }
    plans.iter().map(|plan| rewriter.value(plan.past)).collect()
}

fn shape_name(port: &str, taken: &mut FxHashSet<String>) -> String {
    let mut name = format!("{port}.shape");
    while !taken.insert(name.clone()) {
        name.push('_');
    }
    name
}

/// Copies the nodes, and leaves each plan's grown store in `stores`.
fn rewrite_body(
    rewriter: &mut Rewriter<'_>,
    b: &mut Builder,
    flow: &Dataflow<'_>,
    plans: &[Plan<'_>],
    stores: &mut [Value],
) -> Result<()> {
    let growing: FxHashMap<*const Node, usize> =
        plans.iter().enumerate().map(|(n, plan)| (plan.growth.node as *const Node, n)).collect();
    // The old values that are now views, each with its plan and its store.
    let mut views: FxHashMap<Value, (usize, Value)> =
        plans.iter().enumerate().map(|(n, plan)| (plan.past, (n, stores[n]))).collect();
    rewriter.body(b, |rewriter, b, node| {
        let (n, store) = if let Some(&n) = growing.get(&(node as *const Node)) {
            let plan = &plans[n];
            stores[n] = grow(rewriter, b, flow, plan, stores[n])?;
            // A reader of the old store would keep it alive, and the rows would go into a copy.
            for old in [plan.past, node.inputs()[0]] {
                rewriter.set(old, plan.view(b, stores[n], &rewriter.ty(old).sizes())?);
                views.insert(old, (n, stores[n]));
            }
            (n, stores[n])
        } else if let Some(&view) = node.inputs().first().and_then(|input| views.get(input))
            && is_alias(flow, node)
        {
            // A cast of the view itself would have it stored.
            if matches!(node.kind(), NodeKind::MatchCast) {
                let found = b.sizes(Type::Shape(rewriter.ty(node.inputs()[0]).sizes()))?;
                b.match_cast(found, Type::Shape(rewriter.ty(node.outputs()[0]).sizes()))?;
            }
            view
        } else {
            return Ok(Visit::Keep);
        };
        let result = node.outputs()[0];
        views.insert(result, (n, store));
        Ok(Visit::Replace(vec![plans[n].view(b, store, &rewriter.ty(result).sizes())?]))
    })
}

fn grow(
    rewriter: &Rewriter<'_>,
    b: &mut Builder,
    flow: &Dataflow<'_>,
    plan: &Plan<'_>,
    store: Value,
) -> Result<Value> {
    let CacheLayout { axis, positions_last } = plan.layout;
    let rows = match rewriter.values(&plan.growth.node.inputs()[1..])?[..] {
        [rows] => rows,
        ref pieces => b.op(Concat { axis }, pieces)?,
    };
    let inputs = [store, cast(b, rows, plan.stored)?];
    let ints = [axis.into(), usize::from(positions_last).into(), plan.dims[axis]];
    let next: Vec<Expr> = plan.next_dims(flow).into_iter().map(|dim| rewriter.expr(dim)).collect();
    Ok(b.builtin("cache.append", &inputs, &ints, vec![plan.store_type(&next)])?[0])
}
