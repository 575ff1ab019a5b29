//! The states among a function's ports. A cache's store takes the place of its dense tensor in the
//! signature, and its shape is in no signature at all.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tensmith_ir::runtime::program::{self, Obj, Program, Tie};
use tensmith_ir::{Cache, Function, Type, Value};

/// How a port of the function appears in the program.
pub(super) enum Shown {
    AsItIs,
    /// A store, which is shown as a dense tensor of this type.
    Store(Type),
    /// The shape of some caches.
    Hidden,
}

/// How each input is shown.
pub(super) fn inputs(function: &Function) -> Vec<Shown> {
    let ports: Vec<_> = function.inputs().iter().map(|it| (it.name(), it.value())).collect();
    let caches = function.states().iter().filter_map(|it| Some((it.input(), it.cache()?)));
    shown(function, &ports, caches.map(|(name, cache)| (name, &*cache.shape_input, cache)))
}

/// How each output is shown.
pub(super) fn outputs(function: &Function) -> Vec<Shown> {
    let ports: Vec<_> = function.outputs().collect();
    let caches = function.states().iter().filter_map(|it| Some((it.output(), it.cache()?)));
    shown(function, &ports, caches.map(|(name, cache)| (name, &*cache.shape_output, cache)))
}

/// `caches` has the names of each one's store and shape among the `ports`.
fn shown<'f>(
    function: &Function,
    ports: &[(&str, Value)],
    caches: impl Iterator<Item = (&'f str, &'f str, &'f Cache)>,
) -> Vec<Shown> {
    let mut shown: Vec<Shown> = ports.iter().map(|_| Shown::AsItIs).collect();
    let positions = positions(ports.iter().map(|(name, _)| *name));
    for (store, shape, cache) in caches {
        let [store, shape] = [store, shape].map(|name| positions[name]);
        let sizes = |at: usize| function.ty(ports[at].1).sizes();
        let dims = cache.layout.dense(&sizes(store), sizes(shape)[cache.layout.axis]);
        (shown[store], shown[shape]) =
            (Shown::Store(Type::tensor(cache.dtype, dims)), Shown::Hidden);
    }
    shown
}

fn positions<'n>(names: impl Iterator<Item = &'n str>) -> FxHashMap<&'n str, usize> {
    names.enumerate().map(|(at, name)| (name, at)).collect()
}

/// Ties the ports of a program that has them all. The registers are those of the function's ports.
pub(super) fn declare(function: &Function, program: &mut Program, inputs: &[Obj], outputs: &[Obj]) {
    if function.states().is_empty() {
        return;
    }
    let signature = program.signature().clone();
    let [shown_inputs, shown_outputs] = [signature.inputs(), signature.outputs()]
        .map(|ports| positions(ports.iter().map(|port| port.name())));
    let own_inputs = positions(function.inputs().iter().map(|input| input.name()));
    let own_outputs = positions(function.outputs().map(|(name, _)| name));
    let mut shapes = IndexMap::new();
    for state in function.states() {
        let store = function.ty(function.inputs()[own_inputs[state.input()]].value()).as_tensor();
        let cache = state.cache().zip(store).map(|(cache, store)| {
            let before = inputs[own_inputs[&*cache.shape_input]];
            let after = outputs[own_outputs[&*cache.shape_output]];
            let shape = shapes.entry(&cache.shape_input);
            let shape = *shape.or_insert_with(|| program.cache_shape(before, after));
            program::Cache { dtype: store.dtype(), layout: cache.layout, shape }
        });
        let (input, output) = (shown_inputs[state.input()], shown_outputs[state.output()]);
        program.tie(Tie { input, output, cache });
    }
}
