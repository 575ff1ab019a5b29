//! The `tojson` filter of chat templates. Models were trained on the very text of Python's
//! `json.dumps`, whose spaces, order and escapes are not those of the engine's own filter.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

/// As deep as JSON is read.
const MAX_DEPTH: usize = 128;
/// The bytes that one unit of a template's fuel pays for.
const BYTES_PER_FUEL: usize = 64;

struct Style {
    ensure_ascii: bool,
    indent: Option<usize>,
    /// Between items, and after a key.
    separators: (String, String),
    sort_keys: bool,
}

fn refusal(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, problem.into())
}

pub(super) fn to_json(state: &State, value: &Value, options: Kwargs) -> Result<String, Error> {
    let flag = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let indent: Option<usize> = options.get("indent")?;
    let separators = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([item, key]) => (item.clone(), key.clone()),
        Some(_) => return Err(refusal("tojson takes two separators")),
        None => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
    };
    let style = Style {
        ensure_ascii: flag("ensure_ascii")?,
        indent,
        separators,
        sort_keys: flag("sort_keys")?,
    };
    options.assert_all_used()?;
    let mut writer = Writer { state, style: &style, text: String::new() };
    writer.value(value, 0)?;
    Ok(writer.text)
}

struct Writer<'a> {
    state: &'a State<'a, 'a>,
    style: &'a Style,
    text: String,
}

impl Writer<'_> {
    /// Pays first: a value may hold another many times over, and so be far longer as text.
    fn repeat(&mut self, text: &str, count: usize) -> Result<(), Error> {
        self.state.consume_fuel(1 + (text.len().saturating_mul(count) / BYTES_PER_FUEL) as u64)?;
        self.text.extend(std::iter::repeat_n(text, count));
        Ok(())
    }

    fn push(&mut self, text: &str) -> Result<(), Error> {
        self.repeat(text, 1)
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value.kind() {
            _ if depth > MAX_DEPTH => Err(refusal("tojson is given a value that nests too deep")),
            ValueKind::None => self.push("null"),
            ValueKind::Bool => self.push(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number => self.push(&value.to_string()),
            ValueKind::String => self.string(&value.to_string()),
            ValueKind::Seq | ValueKind::Iterable => self.items(value, ["[", "]"], depth),
            ValueKind::Map => self.items(value, ["{", "}"], depth),
            kind => Err(refusal(format!("tojson cannot write a value that is {kind}"))),
        }
    }

    fn string(&mut self, text: &str) -> Result<(), Error> {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.style.ensure_ascii {
            return self.push(&quoted);
        }
        let mut ascii = String::new();
        for unit in quoted.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => ascii.push(byte.into()),
                _ => drop(write!(ascii, "\\u{unit:04x}")),
            }
        }
        self.push(&ascii)
    }

    fn items(&mut self, all: &Value, [open, close]: [&str; 2], depth: usize) -> Result<(), Error> {
        let (style, is_map) = (self.style, all.kind() == ValueKind::Map);
        let mut items: Box<dyn Iterator<Item = Value>> = Box::new(all.try_iter()?);
        if is_map && style.sort_keys {
            let mut keys: Vec<Value> = items.collect();
            keys.sort();
            items = Box::new(keys.into_iter());
        }
        self.push(open)?;
        let mut is_empty = true;
        for item in items {
            if !std::mem::take(&mut is_empty) {
                self.push(&style.separators.0)?;
            }
            self.new_line(depth + 1)?;
            if is_map {
                self.string(&item.to_string())?;
                self.push(&style.separators.1)?;
            }
            self.value(&if is_map { all.get_item(&item)? } else { item }, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth)?;
        }
        self.push(close)
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Error> {
        let Some(indent) = self.style.indent else { return Ok(()) };
        self.push("\n")?;
        self.repeat(" ", indent.saturating_mul(depth))
    }
}
