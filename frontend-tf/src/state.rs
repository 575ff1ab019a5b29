//! The variables that a call assigns to. Each is an input that starts as its saved value, tied to
//! an output that has its last.
//!
//! Handles pass through functions, so only building the model shows which variables those are. It
//! is then built again with them as states.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use tensmith_ir::{Builder, Error, Expr, Function, Result, Type, Value};

use crate::item::{Item, Variable};
use crate::proto::NodeDef;

/// A variable's [identity](crate::variables::Identity).
pub(crate) type Key = [Vec<u8>; 2];

/// The ending of the name of a state's output.
const UPDATED: &str = "_updated";

struct State {
    key: Key,
    name: String,
    variable: Variable,
}

#[derive(Default)]
pub(crate) struct States {
    /// The variables that earlier builds saw assigned.
    wanted: BTreeSet<Key>,
    declared: RefCell<Vec<State>>,
    /// The other variables by their addresses, which holding them keeps apart.
    others: RefCell<HashMap<*const RefCell<Item>, (Key, Variable)>>,
    /// Those of the others that have been assigned.
    found: RefCell<BTreeSet<Key>>,
    port_names: RefCell<HashSet<String>>,
}

impl States {
    pub fn new(wanted: BTreeSet<Key>, port_names: HashSet<String>) -> Self {
        Self { wanted, port_names: port_names.into(), ..Self::default() }
    }

    /// The variables that are to be states in the next build, if they are more than in this one.
    pub fn more_wanted(&self) -> Option<BTreeSet<Key>> {
        let found = self.found.borrow();
        (!found.is_subset(&self.wanted)).then(|| &*found | &self.wanted)
    }

    pub fn find(&self, key: &Key) -> Option<Variable> {
        let declared = self.declared.borrow();
        declared.iter().find(|state| state.key == *key).map(|state| state.variable.clone())
    }

    pub fn is_wanted(&self, key: &Key) -> bool {
        self.wanted.contains(key)
    }

    pub fn is_state(&self, variable: &Variable) -> bool {
        self.declared.borrow().iter().any(|state| Rc::ptr_eq(&state.variable, variable))
    }

    pub fn note_other(&self, key: Key, variable: &Variable) {
        self.others.borrow_mut().insert(Rc::as_ptr(variable), (key, variable.clone()));
    }

    /// Notes that a variable that is not a state has to be one.
    pub fn note_assigned(&self, variable: &Variable) {
        let others = self.others.borrow();
        let key = others.get(&Rc::as_ptr(variable)).map(|(key, _)| key.clone());
        self.found.borrow_mut().extend(key);
    }

    /// Makes an input of the variable that `def` declares, whose default is what it holds now.
    pub fn declare(
        &self,
        b: &mut Builder,
        def: &NodeDef,
        key: Key,
        held: &Item,
    ) -> Result<Variable> {
        if b.as_constant_strings(held.tensor()?).is_some() {
            return Err(Error::unsupported("a call assigns to it, and a state cannot be strings"));
        }
        let default = b.as_constant(held.tensor()?).cloned().ok_or_else(|| {
            Error::unsupported("a call assigns to it, and the init op computes its first value")
                .with_remedy("load the model, and save it again without that op")
        })?;
        // A variable whose declared shape is open may change its size.
        let declared = def.attr.get("shape").and_then(|attr| attr.shape.as_ref());
        let declared = declared.map(|shape| shape.partial().unwrap_or_default());
        let dims = default.shape().iter().enumerate().map(|(axis, &size)| match &declared {
            Some(dims) if dims.get(axis).is_none_or(Option::is_none) => b.fresh_size().into(),
            _ => Expr::from(size),
        });
        let ty = Type::tensor(default.dtype(), dims.collect::<Vec<_>>());
        let (mut name, mut taken) = (def.name.clone(), self.port_names.borrow_mut());
        while taken.contains(&name) || taken.contains(&format!("{name}{UPDATED}")) {
            name.push('_');
        }
        taken.extend([name.clone(), format!("{name}{UPDATED}")]);
        let input = b.input_with_default(&name, ty, Some(default))?;
        let variable = Variable::new(Item::Tensor(input).into());
        self.declared.borrow_mut().push(State { key, name, variable: variable.clone() });
        Ok(variable)
    }

    /// Ends the function with `outputs`, and then the states' last values.
    pub fn finish(&self, b: Builder, mut outputs: Vec<(String, Value)>) -> Result<Function> {
        let mut ties = Vec::new();
        for State { name, variable, .. } in self.declared.borrow().iter() {
            let last = variable.borrow().tensor();
            let last = last.map_err(|error| error.at(&format!("variable {name:?}")))?;
            outputs.push((format!("{name}{UPDATED}"), last));
            ties.push((name.clone(), format!("{name}{UPDATED}")));
        }
        b.finish(outputs)?.with_tied(ties)
    }
}

/// The states whose handles a branch or a loop is given. Their values pass through it, after its own.
pub(crate) struct Carried(pub Vec<Variable>);

impl Carried {
    pub fn among(states: &States, items: &[Item]) -> Self {
        let mut carried: Vec<Variable> = Vec::new();
        for item in items {
            if let Item::Variable(variable) = item
                && states.is_state(variable)
                && !carried.iter().any(|known| Rc::ptr_eq(known, variable))
            {
                carried.push(variable.clone());
            }
        }
        Self(carried)
    }

    /// `items`, and then what the variables hold.
    pub fn after(&self, mut items: Vec<Item>) -> Vec<Item> {
        items.extend(self.0.iter().map(|variable| variable.borrow().clone()));
        items
    }

    /// Gives the variables the last of `items`, and leaves the rest.
    pub fn take_from(&self, mut items: Vec<Item>) -> Vec<Item> {
        let values = items.split_off(items.len().saturating_sub(self.0.len()));
        self.0.iter().zip(values).for_each(|(variable, value)| drop(variable.replace(value)));
        items
    }
}
