//! On which side each node runs, and where each tensor is.

use rustc_hash::FxHashSet;
use tensmith_ir::fused::Group;
use tensmith_ir::{Function, Node, NodeKind, Target, Type, Value};

use super::host::{is_small_integer_work, lacks_a_function};
use super::updates::Update;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Host,
    Device,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    On(Side),
    /// A constant. The runtime uploads those that shaders read, once.
    Both,
    /// A state, or what a branch or a loop hands on. A copy of it costs nothing if it is there already.
    Either,
}

pub(super) struct Sides<'f> {
    function: &'f Function,
    /// By [`Value::index`]: what it is a reshape or a cast of, or else itself.
    originals: Vec<Value>,
    places: Vec<Place>,
}

impl<'f> Sides<'f> {
    pub fn of(function: &'f Function, target: &Target) -> Self {
        let mut sides = Self {
            function,
            originals: function.values().collect(),
            places: vec![Place::Either; function.value_count()],
        };
        let states: FxHashSet<&str> = function.states().iter().map(|state| state.input()).collect();
        for input in function.inputs().iter().filter(|input| !states.contains(input.name())) {
            sides.places[input.value().index()] = Place::On(Side::Host);
        }
        function.body().walk(&mut |node| {
            let place = match node.kind() {
                _ if sides.is_view(node) => {
                    return sides.originals[node.outputs()[0].index()] =
                        sides.original(node.inputs()[0]);
                }
                NodeKind::Constant(_) => Place::Both,
                NodeKind::If(_) | NodeKind::Loop { .. } => Place::Either,
                NodeKind::Fused(group) if !sides.stays_on_host(node, group, target) => {
                    Place::On(Side::Device)
                }
                NodeKind::Launch(kernel) if kernel.code.workgroup().is_some() => {
                    Place::On(Side::Device)
                }
                NodeKind::Builtin(..) if sides.updates_on_device(node) => Place::On(Side::Device),
                _ => Place::On(Side::Host),
            };
            node.outputs().iter().for_each(|output| sides.places[output.index()] = place);
        });
        sides
    }

    fn is_view(&self, node: &Node) -> bool {
        matches!(node.kind(), NodeKind::Reshape | NodeKind::MatchCast)
            && self.function.ty(node.outputs()[0]).as_tensor().is_some()
    }

    /// Small work on what the GPU has made stays there, since a copy back would have the CPU wait.
    fn stays_on_host(&self, node: &Node, group: &Group, target: &Target) -> bool {
        let is_small = group.rows.is_none()
            && group.stages.iter().all(is_small_integer_work)
            && node.inputs().iter().all(|&input| self.place(input) != Place::On(Side::Device));
        is_small || group.stages.iter().any(|stage| lacks_a_function(stage, target))
    }

    /// Rows that the CPU has made go into a tensor that only the CPU has.
    fn updates_on_device(&self, node: &Node) -> bool {
        let is_on_host =
            |&input: &Value| matches!(self.place(input), Place::On(Side::Host) | Place::Both);
        Update::of(self.function, node).is_some() && !node.inputs().iter().all(is_on_host)
    }

    pub fn original(&self, value: Value) -> Value {
        self.originals[value.index()]
    }

    fn place(&self, value: Value) -> Place {
        self.places[self.original(value).index()]
    }

    /// The side on which a node reads its inputs, unless it only hands them on.
    pub fn of_node(&self, node: &Node) -> Option<Side> {
        match node.outputs().first().map(|output| self.places[output.index()]) {
            Some(Place::On(side)) => Some(side),
            None if matches!(node.kind(), NodeKind::Builtin(..)) => Some(Side::Host),
            _ => None,
        }
    }

    /// Whether `value` must be copied before `side` can read it.
    pub fn needs_copy(&self, value: Value, side: Side) -> bool {
        // A branch or a loop can hand a tensor on as an optional.
        matches!(self.function.ty(value), Type::Tensor(_) | Type::Optional(_))
            && ![Place::On(side), Place::Both].contains(&self.place(value))
    }

    /// The tensors from outside a node that it, or one inside it, needs copies of.
    pub fn copies_for(&self, node: &Node) -> Vec<(Value, Side)> {
        let (mut wanted, mut inside) = (Vec::new(), FxHashSet::default());
        let mut visit = |node: &Node| {
            if let Some(side) = self.of_node(node) {
                let inputs = node.inputs().iter().filter(|&&input| self.needs_copy(input, side));
                wanted.extend(inputs.map(|&input| (self.original(input), side)));
            }
            let params = node.regions().iter().flat_map(|region| region.params());
            inside.extend(params.chain(node.outputs()).copied());
        };
        visit(node);
        node.regions().iter().for_each(|region| region.walk(&mut visit));
        wanted.retain(|(value, _)| !inside.contains(value));
        wanted
    }
}
