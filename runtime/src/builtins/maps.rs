//! Maps, made from their keys and values and taken apart again.

use super::Table;
use crate::Maps;

/// | Name | Inputs | Results |
/// |---|---|---|
/// | `maps.from_parts` | keys, values | the [`Maps`] |
/// | `maps.parts` | maps | keys, values |
pub(super) const TABLE: Table = &[
    ("maps.from_parts", |args| Ok(vec![Maps::new(args.value()?, args.value()?)?.into()])),
    ("maps.parts", |args| {
        let maps = args.value()?;
        Ok(vec![maps.as_maps()?.keys().clone(), maps.as_maps()?.values().clone()])
    }),
];
