//! The reference interpreter: slow, plain, and the meaning against which compiled code is tested.

mod datum;

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tensmith_arith::{Expr, MAX_SIZE, Sym};
use tensmith_runtime::builtins::Builtin;
use tensmith_runtime::float_mode::StandardFloatMode;
use tensmith_runtime::{self as runtime, DType};

use self::datum::Datum;
use crate::graph::{Node, NodeKind, Region};
use crate::{Error, Function, Result, TensorType, Type, Value, Visit};

/// Runs `function` on one value for each of its inputs, and gives its outputs.
///
/// A tuple is passed as its fields in order, a shape as an `i64` vector, and a scalar as an `i64`
/// of rank 0. An input that has a default may be `None`, or left off the end. Kernels cannot be
/// interpreted. Seeded random numbers are those of a compiled model's first call.
pub fn interpret(function: &Function, inputs: &[runtime::Value]) -> Result<Vec<runtime::Value>> {
    run(function, inputs, None)
}

/// A node without regions that has just run.
#[doc(hidden)]
#[non_exhaustive]
pub struct Step<'a> {
    /// What it did. Named operators appear as their definitions.
    pub kind: &'a NodeKind,
    /// Its operands.
    pub inputs: &'a [runtime::Value],
    /// Its results.
    pub outputs: &'a [runtime::Value],
    /// The value of each symbol.
    pub sizes: &'a dyn Fn(Sym) -> Option<i64>,
}

type Observer<'a> = &'a mut dyn FnMut(Step<'_>);

/// [`interpret`], showing each step to `observe`.
#[doc(hidden)]
pub fn interpret_observed(
    function: &Function,
    inputs: &[runtime::Value],
    observe: Observer<'_>,
) -> Result<Vec<runtime::Value>> {
    run(function, inputs, Some(observe))
}

fn run(
    function: &Function,
    inputs: &[runtime::Value],
    observer: Option<Observer<'_>>,
) -> Result<Vec<runtime::Value>> {
    let _mode = StandardFloatMode::enter();
    let function = &function.rewrite(false, |_, b, _| {
        b.set_keeping_names(false);
        Ok(Visit::Keep)
    })?;
    let mut machine = Machine {
        function,
        values: vec![None; function.value_count()],
        sizes: FxHashMap::default(),
        dying: last_uses(function),
        builtins: FxHashMap::default(),
        observer,
    };
    machine.enter(inputs)?;
    Ok(Datum::leaves(&machine.region(&function.body)?))
}

/// The values that are dead after each node: those of its region that it is the last to use.
fn last_uses(function: &Function) -> FxHashMap<*const Node, Vec<Value>> {
    fn visit(region: &Region, depth: usize, path: &mut Vec<*const Node>, last: &mut [LastUse]) {
        let note = |last: &mut [LastUse], path: &[*const Node], value: Value| {
            last[value.index()].node = path.get(last[value.index()].depth).copied();
        };
        region.params.iter().for_each(|param| last[param.index()].depth = depth);
        for node in &region.nodes {
            path.push(node);
            node.outputs.iter().for_each(|output| last[output.index()].depth = depth);
            node.inputs.iter().chain(&node.outputs).for_each(|&value| note(last, path, value));
            node.regions.iter().for_each(|inner| visit(inner, depth + 1, path, last));
            path.pop();
        }
        region.results.iter().for_each(|&value| note(last, path, value));
    }

    #[derive(Clone, Default)]
    struct LastUse {
        depth: usize,
        node: Option<*const Node>,
    }

    let mut last = vec![LastUse::default(); function.value_count()];
    visit(&function.body, 0, &mut Vec::new(), &mut last);
    let mut dying: FxHashMap<_, Vec<Value>> = FxHashMap::default();
    for (index, last) in last.into_iter().enumerate() {
        if let Some(node) = last.node {
            dying.entry(node).or_default().push(Value(index as u32));
        }
    }
    dying
}

struct Machine<'f, 'o> {
    function: &'f Function,
    values: Vec<Option<Datum>>,
    sizes: FxHashMap<Sym, i64>,
    dying: FxHashMap<*const Node, Vec<Value>>,
    /// Each node's builtin, which may count its calls.
    builtins: FxHashMap<*const Node, Builtin>,
    observer: Option<Observer<'o>>,
}

impl Machine<'_, '_> {
    fn enter(&mut self, given: &[runtime::Value]) -> Result<()> {
        let function = self.function;
        let mut leaves = given.iter().cloned();
        let data = function.inputs.iter().map(|input| {
            match (Datum::gather(function.ty(input.value), &mut leaves), &input.default) {
                (Datum::Leaf(runtime::Value::None), Some(default)) => default.clone().into(),
                (datum, _) => datum,
            }
        });
        let data: Vec<Datum> = data.collect();
        if leaves.len() > 0 {
            let taken = given.len() - leaves.len();
            return Err(Error::invalid(format!("expected {taken} inputs, found {}", given.len())));
        }
        self.define(&function.body.params, data, &function.body.binds).map_err(|(at, cause)| {
            Error::invalid(cause).at(&format!("input `{}`", function.inputs[at].name))
        })
    }

    /// Gives `values` their data, binds `binds` from the data's sizes, and checks the other sizes.
    /// The error has the position of the value at fault.
    fn define(
        &mut self,
        values: &[Value],
        data: Vec<Datum>,
        binds: &[Sym],
    ) -> Result<(), (usize, String)> {
        let ty = |at: usize| self.function.ty(values[at]);
        let mismatch = |at: usize| format!("expected {}, found {}", ty(at), data[at].describe());
        if data.len() != values.len() {
            return Err((0, format!("expected {} values, found {}", values.len(), data.len())));
        }
        let mut pending = Vec::new();
        for (at, datum) in data.iter().enumerate() {
            let mut pairs = Vec::new();
            datum.pair_sizes(ty(at), &mut pairs).ok_or_else(|| (at, mismatch(at)))?;
            pending.extend(pairs.into_iter().map(|(size, found)| (at, size, found)));
        }
        let sizes = &mut self.sizes;
        binds.iter().for_each(|symbol| _ = sizes.remove(symbol));
        // A symbol that stands alone decides; the others are solved for, as they become solvable.
        pending.sort_by_key(|(_, size, _)| size.as_sym().is_none());
        let mut solved = !binds.is_empty();
        while std::mem::take(&mut solved) {
            for &(_, size, found) in &pending {
                if let Some((symbol, value)) = solve(size, found, sizes) {
                    sizes.insert(symbol, value);
                    solved = true;
                }
            }
        }
        for (at, size, found) in pending {
            match size.eval(&|symbol| sizes.get(&symbol).copied()) {
                Some(expected) if expected == found => {}
                Some(expected) if size.as_const().is_none() => {
                    return Err((at, format!("{}, where {size} is {expected}", mismatch(at))));
                }
                _ => return Err((at, mismatch(at))),
            }
        }
        for (value, datum) in values.iter().zip(data) {
            self.values[value.index()] = Some(datum);
        }
        Ok(())
    }

    fn int(&self, expr: Expr) -> Result<i64> {
        expr.eval(&|symbol| self.sizes.get(&symbol).copied())
            .ok_or_else(|| Error::invalid(format!("the size `{expr}` overflows")))
    }

    fn ints(&self, exprs: &[Expr]) -> Result<Vec<i64>> {
        exprs.iter().map(|&expr| self.int(expr)).collect()
    }

    fn shape(&self, ty: &Type) -> Result<Vec<usize>> {
        let negative = |_| Error::invalid(format!("{ty} has a negative dim"));
        self.ints(&ty.sizes())?.into_iter().map(|dim| dim.try_into().map_err(negative)).collect()
    }

    fn data(&self, values: &[Value]) -> Result<Vec<Datum>> {
        let missing = || Error::internal("a value is used outside its life");
        values.iter().map(|value| self.values[value.index()].clone().ok_or_else(missing)).collect()
    }

    fn free_after(&mut self, node: &Node) {
        for value in self.dying.get(&(node as *const Node)).into_iter().flatten() {
            self.values[value.index()] = None;
        }
    }

    fn region(&mut self, region: &Region) -> Result<Vec<Datum>> {
        for node in &region.nodes {
            let inputs = self.data(&node.inputs)?;
            if node.regions.is_empty() {
                // A builtin updates in place what nothing else holds.
                self.free_after(node);
            }
            let is_observed = self.observer.is_some() && node.regions.is_empty();
            let operands = is_observed.then(|| Datum::leaves(&inputs));
            let results = self.node(node, inputs).map_err(|error| error.at(&node.source))?;
            if let (Some(observe), Some(inputs)) = (&mut self.observer, &operands) {
                let sizes = &|symbol| self.sizes.get(&symbol).copied();
                observe(Step {
                    kind: &node.kind,
                    inputs,
                    outputs: &Datum::leaves(&results),
                    sizes,
                });
            }
            self.define(&node.outputs, results, &node.binds).map_err(|(_, cause)| {
                match node.kind {
                    NodeKind::MatchCast | NodeKind::Builtin(..) => Error::invalid(cause),
                    _ => Error::internal(cause),
                }
                .at(&node.source)
            })?;
            self.free_after(node);
        }
        self.data(&region.results)
    }

    fn node(&mut self, node: &Node, mut inputs: Vec<Datum>) -> Result<Vec<Datum>> {
        let ty = || self.function.ty(node.outputs[0]);
        Ok(vec![match &node.kind {
            NodeKind::Constant(tensor) => tensor.clone().into(),
            NodeKind::Ints(elements) => {
                let dtype = ty().as_tensor().map_or(DType::I64, TensorType::dtype);
                Datum::ints(dtype, &self.shape(ty())?, &self.ints(elements)?)?
            }
            NodeKind::Sizes => sizes_datum(ty(), &self.ints(&ty().sizes())?)?,
            NodeKind::Compute(compute) => {
                let tensors: Result<Vec<_>> = inputs.into_iter().map(Datum::into_tensor).collect();
                compute.evaluate(&tensors?, &|symbol| self.sizes.get(&symbol).copied())?.into()
            }
            NodeKind::Reshape => {
                inputs.remove(0).into_tensor()?.reshaped(&self.shape(ty())?)?.into()
            }
            NodeKind::Builtin(name, ints) => {
                let leaves: Result<Vec<_>> = inputs.into_iter().map(Datum::into_leaf).collect();
                let (leaves, ints) = (leaves?, self.ints(ints)?);
                let builtin = match self.builtins.entry(node) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => place.insert(Builtin::named(name)?),
                };
                let results = builtin.call(leaves, &ints)?;
                for (result, &output) in results.iter().zip(&node.outputs) {
                    check_stored_sizes(result, self.function.ty(output))?;
                }
                return Ok(results.into_iter().map(Datum::Leaf).collect());
            }
            NodeKind::Check { condition, message, shown } if self.int(*condition)? == 0 => {
                let filled = |text: String, n: i64| text.replacen("{}", &n.to_string(), 1);
                let shown = self.ints(shown)?.into_iter();
                return Err(Error::invalid(shown.fold(message.to_string(), filled)));
            }
            NodeKind::Check { .. } => return Ok(Vec::new()),
            NodeKind::MatchCast if matches!(ty(), Type::Shape(_) | Type::Scalar(_)) => {
                let tensor = inputs.remove(0).into_tensor()?;
                let element = |n| {
                    let element = tensor.dtype().decode_int(tensor.bits(n));
                    let fault = |_| Error::invalid(format!("{element} is too large for a size"));
                    i64::try_from(element).map_err(fault)
                };
                sizes_datum(ty(), &(0..tensor.len()).map(element).collect::<Result<Vec<_>>>()?)?
            }
            NodeKind::MatchCast => inputs.remove(0),
            NodeKind::Tuple => Datum::Tuple(inputs),
            NodeKind::Field(index) => match inputs.remove(0) {
                Datum::Tuple(mut fields) if *index < fields.len() => fields.swap_remove(*index),
                _ => return Err(Error::internal("a field is taken from what has none")),
            },
            NodeKind::If(condition) => {
                return self.region(&node.regions[usize::from(self.int(*condition)? == 0)]);
            }
            NodeKind::Loop { index, limit, again } => {
                let body = &node.regions[0];
                for trip in 0..self.int(*limit)? {
                    self.sizes.insert(*index, trip);
                    self.define(&body.params, inputs, &body.binds)
                        .map_err(|(_, cause)| Error::internal(cause))?;
                    inputs = self.region(body)?;
                    if self.int(*again)? == 0 {
                        break;
                    }
                }
                return Ok(inputs);
            }
            NodeKind::Op(_) | NodeKind::Fused(_) | NodeKind::Launch(_) => {
                return Err(Error::unsupported("a kernel cannot be interpreted")
                    .with_remedy("interpret the function before it is fused"));
            }
        }])
    }
}

/// Compiled code takes a shape from a builtin only as a vector of `i64`, and a scalar as one `i64`.
fn check_stored_sizes(result: &runtime::Value, ty: &Type) -> Result<()> {
    let rank = match ty {
        Type::Shape(_) => 1,
        Type::Scalar(_) => 0,
        _ => return Ok(()),
    };
    match result.as_tensor()? {
        tensor if tensor.dtype() == DType::I64 && tensor.shape().len() == rank => Ok(()),
        tensor => {
            let found = TensorType::of(tensor);
            Err(Error::invalid(format!("expected i64 of rank {rank}, got {found}")))
        }
    }
}

fn sizes_datum(ty: &Type, sizes: &[i64]) -> Result<Datum> {
    let shape = if matches!(ty, Type::Scalar(_)) { &[][..] } else { &[sizes.len()] };
    Datum::ints(DType::I64, shape, sizes)
}

/// The one unbound symbol of `size`, and the value that makes `size` equal `found`.
fn solve(size: Expr, found: i64, sizes: &FxHashMap<Sym, i64>) -> Option<(Sym, i64)> {
    let symbol = *size.symbols().iter().find(|symbol| !sizes.contains_key(symbol))?;
    let (coefficient, rest) = size.linear_in(symbol)?;
    let known = |expr: Expr| expr.eval(&|symbol| sizes.get(&symbol).copied());
    let value = found.checked_sub(known(rest)?)?.checked_div(known(coefficient)?)?;
    (!symbol.is_size() || (0..=MAX_SIZE).contains(&value)).then_some((symbol, value))
}
