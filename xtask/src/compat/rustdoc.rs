//! rustdoc's description of a crate, in JSON.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// How the documentation of an item starts if it may change between releases.
const UNSTABLE: &str = "**Unstable.**";

pub struct Crate(pub Value);

fn doc_hidden() -> Value {
    json!({ "other": "#[doc(hidden)]" })
}

fn is_shown(item: &Value) -> bool {
    let is_hidden = item["attrs"].as_array().is_some_and(|attrs| attrs.contains(&doc_hidden()));
    item["visibility"] == "public" && !is_hidden
}

impl Crate {
    /// Gives `#[doc(hidden)]` to each item that is marked unstable, which covers all within it.
    pub fn hide_unstable_items(&mut self) {
        for item in self.0["index"].as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
            if item["docs"].as_str().is_some_and(|docs| docs.trim_start().starts_with(UNSTABLE))
                && let Some(attrs) = item["attrs"].as_array_mut()
            {
                attrs.push(doc_hidden());
            }
        }
    }

    /// The path of each name that the documented modules show, and whether it is another crate's.
    pub fn public_paths(&self) -> BTreeMap<String, bool> {
        let root = self.item(&self.0["root"]);
        let mut paths = BTreeMap::new();
        let mut modules = vec![(root["name"].as_str().unwrap_or_default().to_owned(), root)];
        while let Some((parent, module)) = modules.pop() {
            let ids = module["inner"]["module"]["items"].as_array().into_iter().flatten();
            for item in ids.map(|id| self.item(id)).filter(|item| is_shown(item)) {
                let import = &item["inner"]["use"];
                let name = item["name"].as_str().or(import["name"].as_str()).unwrap_or_default();
                let path = format!("{parent}::{name}");
                if item["inner"]["module"].is_object() {
                    modules.push((path.clone(), item));
                }
                paths.insert(path, import.is_object() && self.item(&import["id"]).is_null());
            }
        }
        paths
    }

    /// Null for an item of another crate.
    fn item(&self, id: &Value) -> &Value {
        &self.0["index"][id.to_string()]
    }
}

#[test]
fn unstable_and_hidden_names_are_not_public() {
    let item = |name: &str, docs: &str, inner| json!({ "name": name, "visibility": "public", "docs": docs, "attrs": [], "inner": inner });
    let module = |name, docs, items| item(name, docs, json!({ "module": { "items": items } }));
    let import = |name: &str, docs, id: u32| {
        let mut import = item("", docs, json!({ "use": { "name": name, "id": id } }));
        import["name"] = Value::Null;
        import
    };
    let mut description = Crate(json!({ "root": 0, "index": {
        "0": module("top", "", json!([1, 2, 3, 4])),
        "1": import("Foreign", "", 99),
        "2": import("Marked", "**Unstable.** It may go.", 98),
        "3": module("loops", "**Unstable.** Loops.", json!([5])),
        "4": item("Own", "Not **Unstable.**", json!({ "struct": {} })),
        "5": import("Inside", "", 97),
    }}));
    assert_eq!(description.public_paths().len(), 5);
    description.hide_unstable_items();
    let expected = [("top::Foreign".to_owned(), true), ("top::Own".to_owned(), false)];
    assert_eq!(description.public_paths(), expected.into());
}
