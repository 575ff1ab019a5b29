//! States: outputs that a session keeps, and gives to inputs in the next run.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_runtime::DType;
use tensmith_runtime::program::CacheLayout;

use crate::{Error, Function, Result, Type, Value};

/// An input whose next value is an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub(crate) input: String,
    pub(crate) output: String,
    pub(crate) cache: Option<Cache>,
}

/// **Unstable.** How a state grows in place. Its input and its output are then stores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    /// The element type that users see. The store's may be narrower.
    pub dtype: DType,
    /// The order of the store.
    pub layout: CacheLayout,
    /// The input that has the dense tensor's shape. Caches of equal dims share one.
    pub shape_input: String,
    /// The output that has its next shape.
    pub shape_output: String,
}

impl State {
    /// The input's name.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// The output's name.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// **Unstable.** Set once the state grows in place.
    pub fn cache(&self) -> Option<&Cache> {
        self.cache.as_ref()
    }

    /// **Unstable.** The same state, as a cache.
    #[must_use]
    pub fn with_cache(self, cache: Cache) -> Self {
        Self { cache: Some(cache), ..self }
    }
}

impl Function {
    /// The inputs that are tied to outputs.
    pub fn states(&self) -> &[State] {
        &self.states
    }

    /// The same function, in which `output` is the next value of `input` in a session. They must be
    /// tensors of one dtype and rank, and in no other state.
    pub fn with_state(self, input: &str, output: &str) -> Result<Self> {
        self.with_tied([(input, output)])
    }

    /// [`Function::with_state`] for many pairs, in linear time.
    #[doc(hidden)]
    pub fn with_tied<S: AsRef<str>>(self, pairs: impl IntoIterator<Item = (S, S)>) -> Result<Self> {
        let mut states = self.states.clone();
        let mut known: FxHashSet<(String, String)> =
            states.iter().map(|state| (state.input.clone(), state.output.clone())).collect();
        for (input, output) in pairs {
            let (input, output) = (input.as_ref().to_owned(), output.as_ref().to_owned());
            if known.insert((input.clone(), output.clone())) {
                states.push(State { input, output, cache: None });
            }
        }
        self.with_states(states)
    }

    /// **Unstable.** The same function with only these states. A cache's ports are trusted to be
    /// those of a store and its shape.
    pub fn with_states(mut self, states: Vec<State>) -> Result<Self> {
        self.states = states;
        self.check_states().map(|()| self)
    }

    pub(crate) fn check_states(&self) -> Result<()> {
        if self.states.is_empty() {
            return Ok(());
        }
        let ports = Ports::of(self);
        let (mut inputs, mut outputs) = (FxHashSet::default(), FxHashSet::default());
        for state in &self.states {
            let at = |error: Error| error.at(&format!("state `{}`", state.input));
            ports.check(state).map_err(at)?;
            if !inputs.insert(&state.input) || !outputs.insert(&state.output) {
                let cause = format!("it or `{}` is part of another state already", state.output);
                return Err(at(Error::invalid(cause).with_remedy("tie each port only once")));
            }
        }
        Ok(())
    }

    /// Forgets the states whose ports are gone, or no longer suit them.
    pub(crate) fn drop_broken_states(&mut self) {
        let mut states = std::mem::take(&mut self.states);
        let ports = Ports::of(self);
        states.retain(|state| ports.check(state).is_ok());
        self.states = states;
    }
}

/// A function's inputs and outputs by name.
struct Ports<'f> {
    function: &'f Function,
    inputs: FxHashMap<&'f str, Value>,
    outputs: FxHashMap<&'f str, Value>,
}

impl<'f> Ports<'f> {
    fn of(function: &'f Function) -> Self {
        let inputs = function.inputs.iter().map(|input| (input.name(), input.value)).collect();
        Self { function, inputs, outputs: function.outputs().collect() }
    }

    fn types(&self, input: &str, output: &str) -> Result<[&'f Type; 2]> {
        let function = self.function;
        let unknown = |side: &str, name: &str, known: Vec<&str>| {
            Error::invalid(format!("the model has no {side} `{name}`"))
                .with_remedy(format!("its {side}s are {known:?}"))
        };
        let input = self.inputs.get(input).ok_or_else(|| {
            unknown("input", input, function.inputs.iter().map(|input| input.name()).collect())
        })?;
        let output = self.outputs.get(output).ok_or_else(|| {
            unknown("output", output, function.outputs().map(|(name, _)| name).collect())
        })?;
        Ok([function.ty(*input), function.ty(*output)])
    }

    fn check(&self, state: &State) -> Result<()> {
        let [old, new] = self.types(&state.input, &state.output)?;
        // Only a fixed size can rule the next value out: `n` takes `n + 1` in the next run.
        let may_take = |(old, new): (crate::Expr, crate::Expr)| {
            old.as_const().zip(new.as_const()).is_none_or(|(old, new)| old == new)
        };
        if old.as_tensor().is_none()
            || !old.same_form(new)
            || !old.sizes_beside(new).into_iter().all(may_take)
        {
            let cause = format!("it is {old}, and cannot take `{}`, which is {new}", state.output);
            return Err(Error::invalid(cause)
                .with_remedy("tie tensors of one dtype and rank, whose fixed dims are equal"));
        }
        let Some(cache) = &state.cache else { return Ok(()) };
        let is_shape = |ty: &Type| {
            matches!(ty, Type::Shape(dims)
                if dims.len() + 1 == old.sizes().len() && cache.layout.axis < dims.len())
        };
        match self.types(&cache.shape_input, &cache.shape_output)?.into_iter().all(is_shape) {
            true => Ok(()),
            false => Err(Error::invalid("its shapes are not those of a cache with such a store")),
        }
    }
}
