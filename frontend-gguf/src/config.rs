//! The sizes and settings that tell one decoder of these families from another.

use tensmith_ir::{Error, Result};

use crate::rotary::Rotation;
use crate::tensors::Role;

const MAX_LAYERS: usize = 1024;
const MAX_HEAD_WIDTH: usize = 4096;
const MAX_SIZE: usize = 1 << 24;

pub(crate) struct Config {
    pub vocabulary: usize,
    /// The length of a token's vector between layers.
    pub hidden: usize,
    /// Its length inside the feed-forward part.
    pub inner: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    pub epsilon: f64,
    pub rotation: Rotation,
    /// For each layer, how many keys a query sees, its own included, if not all.
    pub windows: Vec<Option<usize>>,
    /// The matrices that have a bias.
    pub biased: Vec<Role>,
    /// Whether each head of the queries and keys is normalised before it is rotated.
    pub has_head_norms: bool,
    /// Whether the embedding may stand for an output layer that is left out, and the reverse.
    pub is_tied: bool,
    /// Whether the rows of queries and keys are stored so that neighbours rotate together.
    pub is_interleaved: bool,
}

/// `count`, if a model may have that many layers.
pub(crate) fn layer_count(count: usize) -> Result<usize> {
    in_range("the number of layers", count, MAX_LAYERS)
}

fn in_range(what: &str, size: usize, most: usize) -> Result<usize> {
    match size {
        0 => Err(Error::invalid(format!("{what} is 0"))),
        _ if size > most => Err(Error::limit(format!("{what} is {size}, more than {most}"))),
        _ => Ok(size),
    }
}

impl Config {
    pub fn check(&self) -> Result<()> {
        let Self { heads, key_heads, head_width, epsilon, .. } = *self;
        for (what, size) in [
            ("the size of the vocabulary", self.vocabulary),
            ("the hidden size", self.hidden),
            ("the feed-forward size", self.inner),
            ("the number of heads", heads),
            ("the number of key heads", key_heads),
        ] {
            in_range(what, size, MAX_SIZE)?;
        }
        in_range("the width of a head", head_width, MAX_HEAD_WIDTH)?;
        let problem = if !heads.is_multiple_of(key_heads) {
            format!("{heads} heads cannot share {key_heads} key heads equally")
        } else if !head_width.is_multiple_of(2) {
            format!("a head of width {head_width} cannot be rotated in pairs")
        } else if !(0.0..f64::INFINITY).contains(&epsilon) {
            format!("the epsilon of the norms is {epsilon}")
        } else if self.windows.contains(&Some(0)) {
            "the sliding window is 0".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}
