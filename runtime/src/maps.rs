//! Maps, such as a classifier's scores by label.

use std::sync::Arc;

use crate::error::invalid;
use crate::{ElementType, Result, Value};

/// One map, or an array of maps that have the same keys: a table with a column for each key.
///
/// ```
/// use tensmith_runtime::{Maps, Strings, Tensor};
///
/// let labels = Strings::new(&[2], ["stop", "go"])?;
/// let scores = Maps::new(labels, Tensor::from_slice(&[3, 2], &[0.9f32, 0.1, 0.2, 0.8, 0.5, 0.5])?)?;
/// assert_eq!(scores.shape(), [3]);
/// # Ok::<(), tensmith_runtime::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Maps(Arc<[Value; 2]>);

impl Maps {
    /// `keys` is a vector of `i64` or of strings. `values` is a tensor or strings, whose last axis
    /// has an entry for each key. Of equal keys, the last counts.
    pub fn new(keys: impl Into<Value>, values: impl Into<Value>) -> Result<Self> {
        Self::of([keys.into(), values.into()])
    }

    fn of(parts: [Value; 2]) -> Result<Self> {
        match (parts[0].array(), parts[1].array()) {
            (Some((key, [keys])), Some((_, [.., columns])))
                if key.can_be_key() && keys == columns =>
            {
                Ok(Self(Arc::new(parts)))
            }
            _ => Err(invalid!(
                "maps need a vector of i64 or string keys, and a value for each along the last \
                 axis; got {} and {}",
                parts[0].describe(),
                parts[1].describe()
            )),
        }
    }

    /// The keys: a vector of `i64` or of strings.
    pub fn keys(&self) -> &Value {
        &self.0[0]
    }

    /// The values: a tensor or strings, with a row for each map.
    pub fn values(&self) -> &Value {
        &self.0[1]
    }

    /// The shape of the array of maps. It is empty for a single map.
    pub fn shape(&self) -> &[usize] {
        self.values().shape().and_then(<[usize]>::split_last).map_or(&[], |(_, outer)| outer)
    }

    /// What the keys and the values are.
    pub fn element_types(&self) -> (ElementType, ElementType) {
        let of = |part: &Value| part.array().map_or(ElementType::String, |(element, _)| element);
        (of(self.keys()), of(self.values()))
    }
}
