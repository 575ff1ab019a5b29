//! The arguments of ATen's overloads, with the defaults that files leave out.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value as Json;

use crate::argument::Arg;
use crate::number::Number;

/// The text of each overload's parameters, by a name such as `add.Tensor`.
pub(crate) static SCHEMAS: LazyLock<BTreeMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("schemas.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap_or((line, ""))).collect()
});

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub name: &'static str,
    /// Whether a result is written into it, as into `self` of `add_` or `out` of `add.out`.
    pub is_destination: bool,
    /// How often a single value is repeated.
    pub length: Option<usize>,
    default: Option<&'static str>,
}

/// The parameters in a schema's text.
pub(crate) fn parameters(schema: &'static str) -> impl Iterator<Item = Parameter> {
    schema.split_whitespace().map(|text| {
        let (text, default) = text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
        let (text, length) = text.trim_end_matches(']').split_once('[').unwrap_or((text, ""));
        let name = text.trim_end_matches('!');
        Parameter { name, is_destination: name != text, length: length.parse().ok(), default }
    })
}

impl Parameter {
    pub fn default(&self) -> Option<Arg<'static>> {
        let text = self.default?;
        match text.strip_prefix('"') {
            Some(quoted) => quoted.strip_suffix('"').map(Arg::Text),
            None => literal(&serde_json::from_str(text).ok()?),
        }
    }
}

fn literal(json: &Json) -> Option<Arg<'static>> {
    Some(match json {
        Json::Null => Arg::None,
        Json::Bool(value) => Arg::Number(Number::Bool((*value).into())),
        Json::Array(items) => Arg::List(items.iter().map(literal).collect::<Option<_>>()?),
        _ => Arg::Number(match json.as_i64() {
            Some(value) => Number::Int(value.into()),
            None => Number::Float(json.as_f64()?),
        }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_can_be_read() {
        for (name, schema) in SCHEMAS.iter() {
            for parameter in parameters(schema).filter(|parameter| parameter.default.is_some()) {
                assert!(parameter.default().is_some(), "{name}: {}", parameter.name);
            }
        }
    }
}
