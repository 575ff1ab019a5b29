//! What one import of a program keeps track of: its variables and tables, and the limits on inlining.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tensmith_frontend::inlining::{check_depth, check_size};
use tensmith_frontend::operators::Unsupported;
use tensmith_frontend::versions::Versions;
use tensmith_ir::{Builder, Error, ErrorKind, Result, Value};

use crate::item::{Item, Variable};
use crate::lookup::{Assets, Table};
use crate::node::Node;
use crate::ops;
use crate::program::{Phase, Program};
use crate::proto::NodeDef;
use crate::scope::{Fate, Scope};
use crate::state::{Key, States};
use crate::variables::{self, Identity, Variables};

/// How many nodes may be built for each one in the file, and beyond those.
const MAX_GROWTH: usize = 64;
const SPARE_NODES: usize = 500_000;

const BY_ITS_AUTHOR: &str = "only the model's author can change that, by assigning outside it";

pub(crate) struct Model<'a> {
    pub program: &'a Program<'a>,
    pub versions: &'a Versions,
    variables: Option<&'a Variables<'a>>,
    /// The variables that the init op has met, by their [`Identity`].
    initialised: RefCell<HashMap<Key, Variable>>,
    tables: RefCell<HashMap<Key, Rc<Table>>>,
    pub assets: &'a Assets,
    pub states: States,
    /// The vectors that are known to be `0, 1, 2, ..`.
    pub counting_vectors: RefCell<HashSet<Value>>,
    nodes_built: Cell<usize>,
    depth: Cell<usize>,
    /// In a branch or a loop, the states whose values pass out of it.
    carried: RefCell<Option<Vec<Variable>>>,
}

impl<'a> Model<'a> {
    pub fn new(
        program: &'a Program<'a>,
        variables: Option<&'a Variables<'a>>,
        assets: &'a Assets,
        versions: &'a Versions,
        states: States,
    ) -> Self {
        Self {
            program,
            versions,
            variables,
            initialised: RefCell::default(),
            tables: RefCell::default(),
            assets,
            states,
            counting_vectors: RefCell::default(),
            nodes_built: Cell::new(0),
            depth: Cell::new(0),
            carried: RefCell::default(),
        }
    }

    pub fn is_initialising(&self) -> bool {
        self.program.phase == Phase::Initialising
    }

    /// Takes over the variables and the tables as the init op has left them in its own model.
    pub fn follow(&self, init: &Self) {
        self.initialised.replace(init.initialised.take());
        self.tables.replace(init.tables.take());
    }

    /// The variable that `def` declares.
    pub fn variable(&self, b: &mut Builder, def: &NodeDef) -> Result<Item> {
        let (Some(variables), Some(identity)) = (self.variables, variables::declared(def)) else {
            return Err(Error::invalid("a GraphDef does not hold the values of its variables")
                .with_remedy("give the SavedModel, or freeze the graph with its checkpoint"));
        };
        let key = Identity::map(identity, <[u8]>::to_vec);
        if let Some(state) = self.states.find(&key) {
            return Ok(Item::Variable(state));
        }
        let known = self.initialised.borrow().get(&key).cloned();
        let mut variable = known.map_or_else(|| variables.restored(b, def), Ok)?;
        if self.is_initialising() {
            // A value that is made in a region ends with it.
            if !self.is_in_region() {
                self.initialised.borrow_mut().insert(key, variable.clone());
            }
        } else if !self.states.is_wanted(&key) {
            self.states.note_other(key, &variable);
        } else if self.is_in_region() {
            let cause = "a call assigns to it, and it is first met in a branch or a loop";
            return Err(Error::unsupported(cause).with_remedy(BY_ITS_AUTHOR));
        } else {
            let held = variable.borrow().clone();
            variable = self.states.declare(b, def, key, &held)?;
        }
        Ok(Item::Variable(variable))
    }

    /// The table that `def` declares. If no node has declared it yet, that is `new`, with what the
    /// checkpoint has for it.
    pub fn table(&self, b: &mut Builder, def: &NodeDef, new: Table) -> Result<Rc<Table>> {
        let key = variables::declared(def).unwrap_or_default().map(<[u8]>::to_vec);
        if let Some(known) = self.tables.borrow().get(&key) {
            return Ok(known.clone());
        }
        if let Some(entries) = self.variables.map_or(Ok(None), |all| all.entries(b, def))? {
            new.fill(b, entries)?;
        }
        let table = Rc::new(new);
        if !self.is_in_region() {
            self.tables.borrow_mut().insert(key, table.clone());
        }
        Ok(table)
    }

    pub fn fill(&self, b: &mut Builder, table: &Table, entries: [Value; 2]) -> Result<()> {
        if self.is_in_region() && !table.is_filled() {
            let cause = "it fills a table in a branch or a loop";
            return Err(Error::unsupported(cause).with_remedy(BY_ITS_AUTHOR));
        }
        table.fill(b, entries)
    }

    pub fn assign(&self, variable: &Variable, value: Item) -> Result<()> {
        let is_own = |carried: &Vec<_>| carried.iter().any(|known| Rc::ptr_eq(known, variable));
        if !self.is_initialising() && !self.states.is_state(variable) {
            self.states.note_assigned(variable);
        } else if self.carried.borrow().as_ref().is_none_or(is_own) {
            variable.replace(value);
        } else if self.is_initialising() {
            let cause = "the init op assigns to a variable in a branch or a loop";
            return Err(Error::unsupported(cause));
        } else {
            let cause = "it assigns to a variable in a loop's condition, or in a branch or a loop \
                         of TensorFlow 1";
            return Err(Error::unsupported(cause).with_remedy(BY_ITS_AUTHOR));
        }
        Ok(())
    }

    /// Runs `build`, which adds a branch or a part of a loop.
    pub fn in_region<T>(&self, build: impl FnOnce() -> T) -> T {
        self.carrying(&[], build)
    }

    /// As [`Model::in_region`], for one that may assign to the `carried` states.
    pub fn carrying<T>(&self, carried: &[Variable], build: impl FnOnce() -> T) -> T {
        let mut carried = carried.to_vec();
        if let Some(outer) = &*self.carried.borrow() {
            carried.retain(|own| outer.iter().any(|known| Rc::ptr_eq(known, own)));
        }
        let outer = self.carried.replace(Some(carried));
        let built = build();
        self.carried.replace(outer);
        built
    }

    fn is_in_region(&self) -> bool {
        self.carried.borrow().is_some()
    }

    /// Runs `build`, which adds a block of so many `nodes`, within the limits on size and depth.
    pub fn nested<T>(&self, nodes: usize, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let (built, depth) = (self.nodes_built.get() + nodes + 1, self.depth.get());
        self.nodes_built.set(built);
        check_size(built, self.program.node_count * MAX_GROWTH + SPARE_NODES)?;
        check_depth(depth)?;
        self.depth.set(depth + 1);
        let built = build();
        self.depth.set(depth);
        built
    }

    /// Inlines a function.
    pub fn call(
        &self,
        b: &mut Builder,
        name: &str,
        arguments: &[Item],
        fate: Fate,
    ) -> Result<Vec<Item>> {
        Scope::run(b, self, self.program.function(name)?, arguments, fate)
    }

    /// Builds a node that is not a part of v1 control flow.
    pub fn apply(
        &self,
        b: &mut Builder,
        def: &NodeDef,
        inputs: Vec<Item>,
        fate: Fate,
    ) -> Result<Vec<Item>> {
        let Some(row) = ops::find(&def.op) else {
            let function = self.program.function(&def.op).map_err(|_| Unsupported::reached())?;
            return Scope::run(b, self, function, &inputs, fate);
        };
        let outputs = ops::lift_strings::build(b, &def.op, inputs, |b, inputs| {
            ops::lift::apply(b, row, &Node::new(self, def, inputs, fate))
        });
        // The builder's own errors wait until the branch that they are in is taken.
        let mut outputs = outputs.map_err(|error| match (error.kind(), error.node()) {
            (ErrorKind::Invalid, None) => b.invalid(error),
            _ => error,
        })?;
        for output in &mut outputs {
            if let Item::Tensor(value) | Item::Complex(value) = output {
                *value = b.name_long_dims(*value)?;
            }
        }
        Ok(outputs)
    }
}
