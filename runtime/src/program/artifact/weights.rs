//! An artifact's weights: giving them unique names, and sharing equal ones between entries.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Problem, malformed};
use crate::Tensor;
use crate::program::Program;

/// A tensor that an artifact stores.
#[derive(Clone, Debug)]
pub struct Weight {
    pub(super) name: Arc<str>,
    pub(super) tensor: Tensor,
}

impl Weight {
    /// A name that no other weight of the artifact has. It is the one given to
    /// [`Program::named_constant`], followed by ` #2`, ` #3` and so on where that was taken.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its elements, as the kernels read them: perhaps packed or transformed.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Weights(Vec<Weight>);

impl Weights {
    /// The weights that a file lists.
    pub(super) fn listed(weights: Vec<Weight>) -> Result<Self, Problem> {
        let mut names = HashSet::with_capacity(weights.len());
        match weights.iter().all(|weight| names.insert(weight.name())) {
            true => Ok(Self(weights)),
            false => Err(malformed("two weights have one name")),
        }
    }

    pub(super) fn all(&self) -> &[Weight] {
        &self.0
    }

    /// Makes each of a program's constants one of the weights, and gives their positions.
    pub(super) fn adopt(&mut self, program: &mut Program) -> Vec<usize> {
        let equals = self.find_equals(&program.constants);
        let mut names = Names::besides(&self.0);
        let constants = program.constant_names.iter_mut().zip(&mut program.constants);
        let adopt = |((name, tensor), equal): ((&mut Arc<str>, &mut Tensor), Option<usize>)| {
            let position = equal.unwrap_or_else(|| {
                self.0.push(Weight { name: names.unique(name), tensor: tensor.clone() });
                self.0.len() - 1
            });
            Weight { name: *name, tensor: *tensor } = self.0[position].clone();
            position
        };
        constants.zip(equals).map(adopt).collect()
    }

    /// For each tensor, the position of a weight that equals it.
    fn find_equals(&self, tensors: &[Tensor]) -> Vec<Option<usize>> {
        // A first entry has nothing to share, and its weights are not read.
        if self.0.is_empty() {
            return vec![None; tensors.len()];
        }
        let checksum = |tensor: &Tensor| crc32fast::hash(tensor.bytes());
        let mut by_checksum = HashMap::<u32, Vec<usize>>::new();
        for (position, weight) in self.0.iter().enumerate() {
            by_checksum.entry(checksum(&weight.tensor)).or_default().push(position);
        }
        let find = |tensor: &Tensor| {
            let candidates = by_checksum.get(&checksum(tensor))?;
            candidates.iter().copied().find(|&position| self.0[position].tensor == *tensor)
        };
        tensors.iter().map(find).collect()
    }
}

/// Each name that is taken, with the last number that was tried after it.
struct Names(HashMap<Arc<str>, usize>);

impl Names {
    fn besides(weights: &[Weight]) -> Self {
        Self(weights.iter().map(|weight| (weight.name.clone(), 1)).collect())
    }

    fn unique(&mut self, wanted: &Arc<str>) -> Arc<str> {
        let mut name = wanted.clone();
        while self.0.contains_key(&name) {
            let number = self.0.entry(wanted.clone()).and_modify(|last| *last += 1).or_default();
            name = format!("{wanted} #{number}").into();
        }
        self.0.insert(name.clone(), 1);
        name
    }
}
