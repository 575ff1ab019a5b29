//! An artifact's weights: giving them unique names, and sharing equal ones between entries.

use std::collections::HashMap;
use std::sync::Arc;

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

/// Makes each of a program's constants one of the `weights`, and gives their positions.
pub(super) fn adopt(weights: &mut Vec<Weight>, program: &mut Program) -> Vec<usize> {
    let equals = find_equals(weights, &program.constants);
    let mut names = Names::besides(weights);
    let mut positions = Vec::new();
    for (constant, equal) in equals.into_iter().enumerate() {
        let (name, tensor) =
            (&mut program.constant_names[constant], &mut program.constants[constant]);
        let position = equal.unwrap_or(weights.len());
        if equal.is_none() {
            weights.push(Weight { name: names.unique(name), tensor: tensor.clone() });
        }
        Weight { name: *name, tensor: *tensor } = weights[position].clone();
        positions.push(position);
    }
    positions
}

/// For each tensor, the position of a weight that equals it.
fn find_equals(weights: &[Weight], tensors: &[Tensor]) -> Vec<Option<usize>> {
    // A first entry has nothing to share, and its weights are not read.
    if weights.is_empty() {
        return vec![None; tensors.len()];
    }
    let checksum = |tensor: &Tensor| crc32fast::hash(tensor.bytes());
    let mut by_checksum = HashMap::<u32, Vec<usize>>::new();
    for (position, weight) in weights.iter().enumerate() {
        by_checksum.entry(checksum(&weight.tensor)).or_default().push(position);
    }
    let find = |tensor: &Tensor| {
        let candidates = by_checksum.get(&checksum(tensor))?;
        candidates.iter().copied().find(|&position| weights[position].tensor == *tensor)
    };
    tensors.iter().map(find).collect()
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
