//! Which values share storage, which need a counted object, and when each is last used.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::{Function, Node, NodeKind, Region, Type, Value};

/// The owners whose last use is the present step. Whoever takes one over removes it.
pub(super) type Dying = IndexSet<Value>;

/// Whether the type says all that there is to say of a value, so that it needs no storage.
pub(super) fn is_sizes(ty: &Type) -> bool {
    matches!(ty, Type::Shape(_) | Type::Scalar(_))
}

/// Whether a node launches a kernel on a GPU, so that its tensors are there.
pub(super) fn is_on_device(node: &Node) -> bool {
    matches!(node.kind(), NodeKind::Launch(kernel) if kernel.code.workgroup().is_some())
}

/// Maps each value to its owner: itself, or what it is a reshape, a cast or an update in place of.
pub(super) struct Aliases {
    owners: Vec<Option<Value>>,
    escapes: Vec<bool>,
}

impl Aliases {
    pub(super) fn of(function: &Function) -> Self {
        let count = function.value_count();
        let mut aliases = Self { owners: vec![None; count], escapes: vec![false; count] };
        let mut escaping = function.body().results().to_vec();
        function.body().walk(&mut |node| match (node.kind(), node.inputs(), node.outputs()) {
            (NodeKind::Reshape | NodeKind::MatchCast, &[input], &[output])
                if !is_sizes(function.ty(output)) =>
            {
                aliases.owners[output.index()] = Some(aliases.owner(input));
            }
            (NodeKind::Launch(kernel), &[first, ..], &[output])
                if is_on_device(node) && kernel.code.written_arguments() == [0] =>
            {
                aliases.owners[output.index()] = Some(aliases.owner(first));
            }
            (NodeKind::Builtin(..) | NodeKind::Loop { .. } | NodeKind::If(_), inputs, _) => {
                escaping
                    .extend(inputs.iter().chain(node.regions().iter().flat_map(Region::results)));
            }
            _ => {}
        });
        for value in escaping {
            let owner = aliases.owner(value);
            aliases.escapes[owner.index()] = true;
        }
        aliases
    }

    pub(super) fn owner(&self, value: Value) -> Value {
        self.owners[value.index()].unwrap_or(value)
    }

    /// Whether something may keep the owner's storage beyond its last use.
    pub(super) fn escapes(&self, owner: Value) -> bool {
        self.escapes[owner.index()]
    }

    /// Visits the owner of everything that a node's regions use, at any depth.
    pub(super) fn used_within(&self, node: &Node, visit: &mut dyn FnMut(Value)) {
        let mut visit_all = |values: &[Value]| values.iter().for_each(|&v| visit(self.owner(v)));
        for region in node.regions() {
            visit_all(region.results());
            region.walk(&mut |inner| {
                visit_all(inner.inputs());
                inner.regions().iter().for_each(|nested| visit_all(nested.results()));
            });
        }
    }
}

/// When a region's owners die. A step is a node's position; the results are one step more.
pub(super) struct Lifetimes {
    last_steps: FxHashMap<Value, usize>,
    dying: Vec<Dying>,
    unused: Dying,
}

impl Lifetimes {
    pub(super) fn of(region: &Region, inherited: &[Value], aliases: &Aliases) -> Self {
        let mut last_steps = FxHashMap::default();
        let end = region.nodes().len();
        for (step, node) in region.nodes().iter().enumerate() {
            let mut mark = |owner| _ = last_steps.insert(owner, step);
            node.inputs()
                .iter()
                .chain(node.outputs())
                .for_each(|&value| mark(aliases.owner(value)));
            aliases.used_within(node, &mut mark);
        }
        last_steps.extend(region.results().iter().map(|&result| (aliases.owner(result), end)));

        let (mut dying, mut unused) = (vec![Dying::new(); end + 1], Dying::new());
        let outputs = region.nodes().iter().flat_map(Node::outputs);
        for &value in inherited.iter().chain(region.params()).chain(outputs) {
            if aliases.owner(value) == value {
                last_steps.get(&value).map_or(&mut unused, |&step| &mut dying[step]).insert(value);
            }
        }
        Self { last_steps, dying, unused }
    }

    pub(super) fn last_step(&self, owner: Value) -> Option<usize> {
        self.last_steps.get(&owner).copied()
    }

    /// The parameters and inherited objects that the region never uses.
    pub(super) fn take_unused(&mut self) -> Dying {
        std::mem::take(&mut self.unused)
    }

    pub(super) fn take_dying(&mut self, step: usize) -> Dying {
        std::mem::take(&mut self.dying[step])
    }
}
