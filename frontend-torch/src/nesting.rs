//! Finds the input that a path into the arguments of `forward` leads to, such as `past[0].key`.
//!
//! The graph's inputs are the leaves of those arguments, in order. Their names do not tell paths
//! apart: both `x` and `X` give `x`, and one then gets a number.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::argument::Arg;
use crate::program::GraphModule;

/// A container or a leaf, as PyTorch's `treespec_dumps` writes it.
#[derive(Deserialize)]
struct Tree {
    #[serde(rename = "type")]
    kind: Option<String>,
    context: Json,
    children_spec: Vec<Tree>,
}

impl Tree {
    /// The key of each child, if the kind of container is known.
    fn keys(&self, module: &GraphModule) -> Option<Vec<String>> {
        let context = self.context.as_str();
        let keys = match self.kind.as_deref()? {
            "builtins.tuple" | "builtins.list" | "collections.deque" => {
                return Some((0..self.children_spec.len()).map(|n| n.to_string()).collect());
            }
            "collections.namedtuple" => {
                return Some(module.treespec_namedtuple_fields.get(context?)?.field_names.clone());
            }
            "collections.defaultdict" => self.context.get("dict_context")?.clone(),
            _ => serde_json::from_str(context?).ok()?,
        };
        // A dataclass lists its fields, and then those that are None.
        let keys = keys.get(0).and_then(Json::as_array).or(keys.as_array())?;
        let text = |key: &Json| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
        (keys.len() == self.children_spec.len()).then(|| keys.iter().map(text).collect())
    }

    /// Adds the path of each leaf, where it is known.
    fn walk(
        &self,
        module: &GraphModule,
        path: Option<Vec<String>>,
        all: &mut Vec<Option<Vec<String>>>,
    ) {
        if self.kind.is_none() {
            return all.push(path);
        }
        let keys = self.keys(module);
        for (position, child) in self.children_spec.iter().enumerate() {
            let key = keys.as_ref().and_then(|keys| keys.get(position..=position));
            child.walk(
                module,
                path.as_deref().zip(key).map(|(path, key)| [path, key].concat()),
                all,
            );
        }
    }
}

pub(crate) struct Nesting<'a, 'p> {
    /// All the user's inputs in order, with their names.
    inputs: &'a [(&'a str, Arg<'p>)],
    positions: HashMap<Vec<String>, usize>,
}

impl<'a, 'p> Nesting<'a, 'p> {
    pub fn of(module: &GraphModule, inputs: &'a [(&'a str, Arg<'p>)]) -> Self {
        let paths = paths(module).filter(|paths| paths.len() == inputs.len()).unwrap_or_default();
        let known = paths.into_iter().enumerate().filter_map(|(at, path)| Some((path?, at)));
        Self { inputs, positions: known.collect() }
    }

    pub fn find(&self, path: &[&str]) -> Option<&'a Arg<'p>> {
        let exact = |path: Vec<String>| self.positions.get(&path).copied();
        let keys: Vec<String> = path.iter().map(|&key| key.to_owned()).collect();
        // The file calls the items of `*args` `args_0` and so on, and those of `**kwargs` by their keys.
        let of_args = || exact([&[keys.get(..2)?.join("_")], &keys[2..]].concat());
        let of_kwargs = || exact(keys.get(1..)?.to_vec());
        let is_parameter = self.positions.keys().any(|own| own.first() == keys.first());
        let position = exact(keys.clone())
            .or_else(|| path.strip_prefix(&["flat_args"])?.first()?.parse().ok())
            .or_else(|| (!is_parameter).then(|| of_args().or_else(of_kwargs))?)
            .or_else(|| self.by_name(path));
        self.inputs.get(position?).map(|(_, input)| input)
    }

    /// Inside a container of the user's own, only the name is left to go by.
    fn by_name(&self, path: &[&str]) -> Option<usize> {
        let plain = |part: &&str| part.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let named = |path: &[&str]| {
            let name = path.iter().map(plain).collect::<Vec<_>>().join("_").to_lowercase();
            let position = |name: &str| self.inputs.iter().position(|(own, _)| *own == name);
            position(&name).xor(position(&format!("{name}_1")))
        };
        named(path).or_else(|| named(path.get(1..)?))
    }
}

/// The path of each leaf of the arguments.
fn paths(module: &GraphModule) -> Option<Vec<Option<Vec<String>>>> {
    let forward = module.module_call_graph.first()?.signature.as_ref()?;
    let (_, root): (Json, Tree) = serde_json::from_str(&forward.in_spec).ok()?;
    let arguments = root.children_spec.iter().flat_map(|group| &group.children_spec);
    let mut all = Vec::new();
    for (argument, name) in arguments.zip(forward.forward_arg_names.as_ref()?) {
        argument.walk(module, Some(vec![name.clone()]), &mut all);
    }
    Some(all)
}
