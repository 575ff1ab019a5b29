//! Changes one value of a JSON document.

use fastrand::Rng;
use serde_json::Value;

use super::{number, rearrange, text, word};

/// Exporters' notes, which are most of a `.pt2` file's text and which nothing reads.
const NOTES: &str = "metadata";

/// Lists the pointer to each value from `value` down.
fn pointers(value: &Value, pointer: String, all: &mut Vec<String>) {
    for (key, inner) in value.as_object().into_iter().flatten().filter(|(key, _)| *key != NOTES) {
        pointers(inner, format!("{pointer}/{key}"), all);
    }
    for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
        pointers(inner, format!("{pointer}/{index}"), all);
    }
    all.push(pointer);
}

pub fn json(document: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut root: Value = serde_json::from_slice(document).ok()?;
    let mut all = Vec::new();
    pointers(&root, String::new(), &mut all);
    for _ in 0..rng.usize(1..4) {
        _ = change(&mut root, &all, rng);
    }
    serde_json::to_vec(&root).ok()
}

fn change(root: &mut Value, all: &[String], rng: &mut Rng) -> Option<()> {
    let pointer = rng.choice(all)?;
    // A value under the same key elsewhere has a form that fits here too.
    let key = pointer.rsplit('/').next();
    let alike: Vec<_> = all.iter().filter(|other| other.rsplit('/').next() == key).collect();
    let other = root.pointer(rng.choice(alike)?)?.clone();
    match root.pointer_mut(pointer)? {
        Value::Bool(flag) => *flag ^= true,
        value @ Value::Number(_) => *value = number(rng).into(),
        Value::String(string) if string.starts_with("torch.ops.aten.") => {
            *string = format!("torch.ops.aten.{}.default", word(rng));
        }
        Value::String(string) if rng.bool() => {
            *string = String::from_utf8(text(string.as_bytes(), rng)?).ok()?;
        }
        Value::Array(items) if !items.is_empty() => {
            let index = rng.usize(..items.len());
            rearrange(items, index, rng);
        }
        value => *value = other,
    }
    Some(())
}
