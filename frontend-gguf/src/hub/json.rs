//! A folder's text files, and the fields of those that are JSON.

use std::path::Path;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value};
use tensmith_frontend::{Files, damaged};
use tensmith_ir::{Error, Result};

use super::is_there;
use crate::refusals::shortened;

/// The largest tokenisers have about 35 MiB.
const MAX_TEXT_BYTES: usize = 256 << 20;

#[derive(Clone, Copy)]
pub(super) struct Folder<'a> {
    pub path: &'a Path,
    pub files: &'a Files,
}

impl Folder<'_> {
    pub fn map(self, name: &str) -> Result<Bytes> {
        let path = self.path.join(name);
        self.files.map(&path).map_err(|error| match path.exists() {
            true => error,
            false if is_there(&path) => error.with_remedy(
                "it is a link to nothing; download the model again, or copy its folder with `cp -rL`",
            ),
            false => error.with_remedy("download the rest of the model's files"),
        })
    }

    /// The text of a file, if it is there.
    pub fn text(self, name: &str) -> Result<Option<String>> {
        if !is_there(&self.path.join(name)) {
            return Ok(None);
        }
        let bytes = self.map(name)?;
        if bytes.len() > MAX_TEXT_BYTES {
            return Err(Error::limit(format!("{name} has more than {} MiB", MAX_TEXT_BYTES >> 20)));
        }
        let text = str::from_utf8(&bytes).map_err(|cause| {
            Error::invalid(format!("{name} is not UTF-8 text ({cause})"))
                .with_remedy("save it as that")
        })?;
        Ok(Some(text.strip_prefix('\u{feff}').unwrap_or(text).to_owned()))
    }

    /// The object in a JSON file, if the file is there.
    pub fn object(self, name: &str) -> Result<Option<Object>> {
        let parse = |text: String| {
            serde_json::from_str(&with_finite_numbers(&text))
                .map_err(|cause| damaged(&format!("file {name}"), shortened(&cause.to_string())))
        };
        self.text(name)?.map(parse).transpose()
    }
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. Here they become strings, so that only a
/// field that is read can fail.
fn with_finite_numbers(text: &str) -> String {
    let (mut result, mut rest) = (String::with_capacity(text.len()), text);
    let (mut is_quoted, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let words = if is_quoted { &[][..] } else { &["-Infinity", "Infinity", "NaN"] };
        if let Some(word) = words.iter().find(|word| rest.starts_with(**word)) {
            result.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        is_quoted ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        result.push(next);
        rest = &rest[next.len_utf8()..];
    }
    result
}

#[derive(Default, Deserialize)]
pub(super) struct Object(pub Map<String, Value>);

impl Object {
    /// A field that is there and not null.
    pub fn value(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let read = |value: &'a Value| {
            T::deserialize(value).map_err(|cause| {
                let cause = shortened(&cause.to_string());
                Error::invalid(format!("the setting {key:?} cannot be read ({cause})"))
            })
        };
        self.value(key).map(read).transpose()
    }

    pub fn require<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Error::invalid(format!("the setting {key:?} is missing")))
    }

    /// As [`Object::get`], where null means none but a missing field means `default`.
    pub fn get_or<'a, T: Deserialize<'a>>(
        &'a self,
        key: &str,
        default: Option<T>,
    ) -> Result<Option<T>> {
        if self.0.contains_key(key) { self.get(key) } else { Ok(default) }
    }
}
