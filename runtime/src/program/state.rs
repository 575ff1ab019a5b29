//! Which outputs of a program are the next values of its inputs, and how a cache is stored.

use super::{Obj, Program};
use crate::{DType, ValueType};

/// How many positions of a cache lie together in its store.
pub const CACHE_TILE: usize = 64;

/// Where the elements of a cache `[outer.., positions, inner..]` lie in its store. The tiles are
/// outermost, so a store grows at its end. Elements past the last position are arbitrary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheLayout {
    /// The axis of the positions.
    pub axis: usize,
    /// Whether the store is `[tiles, outer.., inner.., CACHE_TILE]`, as attention's keys are, and
    /// not `[tiles, outer.., CACHE_TILE, inner..]`.
    pub positions_last: bool,
}

impl CacheLayout {
    /// A store's dims or index from the cache's, whose entry at the axis is cut into these two.
    pub fn tiled<T: Copy, C: FromIterator<T>>(self, dense: &[T], tile: T, within: T) -> C {
        let (outer, inner) = (&dense[..self.axis], &dense[self.axis + 1..]);
        let (before, after) = if self.positions_last { (inner, &[][..]) } else { (&[][..], inner) };
        [&[tile], outer, before, &[within], after].into_iter().flatten().copied().collect()
    }

    /// The reverse of [`tiled`](Self::tiled), with `position` at the axis.
    pub fn dense<T: Copy>(self, tiled: &[T], position: T) -> Vec<T> {
        let (outer, rest) = tiled[1..].split_at(self.axis);
        let inner = if self.positions_last { &rest[..rest.len() - 1] } else { &rest[1..] };
        [outer, &[position], inner].concat()
    }
}

/// A state that grows in place. The signature shows the dense tensor, and the registers of its
/// input and output hold the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    /// The element type of the store.
    pub dtype: DType,
    /// The order of the store.
    pub layout: CacheLayout,
    /// What [`Program::cache_shape`] gave for its dense shape.
    pub shape: usize,
}

/// An output that a session keeps, to give it to an input in the next run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tie {
    /// The input's position in the signature.
    pub input: usize,
    /// The output's position in the signature.
    pub output: usize,
    /// Set if the state grows in place.
    pub cache: Option<Cache>,
}

impl Program {
    /// Makes a state of an input and an output.
    pub fn tie(&mut self, tie: Tie) {
        self.ties.push(tie);
    }

    /// Adds the registers that hold the dense shape of some caches, as a vector of `i64`, when a run
    /// starts and when it ends. Gives the number that those caches know them by.
    pub fn cache_shape(&mut self, before: Obj, after: Obj) -> usize {
        self.cache_shapes.push((before, after));
        self.cache_shapes.len() - 1
    }

    /// The states.
    pub fn ties(&self) -> &[Tie] {
        &self.ties
    }

    /// The names of a state's input and output.
    pub fn tied_names(&self, tie: &Tie) -> (&str, &str) {
        (self.signature.inputs[tie.input].name(), self.signature.outputs[tie.output].name())
    }

    /// Whether a state grows in place, so that only a session can run the program.
    pub fn has_caches(&self) -> bool {
        !self.cache_shapes.is_empty()
    }

    /// Whether each state has tensors of its own for ports, and each cache an axis and a shape.
    pub(super) fn has_tied_ports(&self) -> bool {
        let (inputs, outputs) = (&self.signature.inputs, &self.signature.outputs);
        let mut taken = [vec![false; inputs.len()], vec![false; outputs.len()]];
        self.ties.iter().all(|tie| {
            let types = [inputs.get(tie.input), outputs.get(tie.output)].map(|p| Some(p?.ty()));
            let [Some(ValueType::Tensor { dims, .. }), Some(ValueType::Tensor { .. })] = types
            else {
                return false;
            };
            !std::mem::replace(&mut taken[0][tie.input], true)
                && !std::mem::replace(&mut taken[1][tie.output], true)
                && tie.cache.is_none_or(|cache| {
                    cache.layout.axis < dims.len() && cache.shape < self.cache_shapes.len()
                })
        })
    }
}
