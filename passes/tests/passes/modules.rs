//! Keeps the crate's modules in layers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module, as its path from the crate's root.
type Module = Vec<String>;

/// Each module's code, without its comments and its tests.
fn read_modules(folder: &Path, module: &Module, found: &mut BTreeMap<Module, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [&module[..], &[name.to_owned()]].concat();
        if name == "tests" {
            continue;
        }
        if path.is_dir() {
            read_modules(&path, &child, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code: String = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            found.insert(if matches!(name, "mod" | "lib") { module.clone() } else { child }, code);
        }
    }
}

/// Every path in `code` that starts with `crate::` or `super::`, from the root.
fn paths(module: &Module, code: &str) -> Vec<Module> {
    let mut found = Vec::new();
    for (start, base) in
        [("crate::", &[][..]), ("super::", &module[..module.len().saturating_sub(1)])]
    {
        for (at, _) in code.match_indices(start) {
            // That says who may see an item, and uses nothing.
            if code[..at].ends_with("pub(in ") {
                continue;
            }
            let rest = &code[at + start.len()..];
            let end = rest.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap();
            let (stem, after) = rest.split_at(end);
            let items = after.strip_prefix('{').map_or("", |list| list.split('}').next().unwrap());
            for item in items.split(',') {
                let path = format!("{stem}{}", item.trim());
                found.push(
                    base.iter().cloned().chain(path.split("::").map(str::to_owned)).collect(),
                );
            }
        }
    }
    found
}

/// For each module, the modules beside it that it or anything inside it uses.
fn uses(modules: &BTreeMap<Module, String>) -> BTreeMap<Module, BTreeSet<Module>> {
    let mut uses = BTreeMap::<Module, BTreeSet<Module>>::new();
    for (module, code) in modules {
        for path in paths(module, code) {
            let shared = module.iter().zip(&path).take_while(|(a, b)| a == b).count();
            if shared == module.len() {
                continue;
            }
            // A parent uses its children, so a child that uses an item of its parent closes a circle.
            assert!(
                modules.contains_key(&path[..=shared]),
                "{module:?} uses its parent's {path:?}"
            );
            uses.entry(module[..=shared].to_vec()).or_default().insert(path[..=shared].to_vec());
        }
    }
    uses
}

/// The modules that are left when those that use nothing are taken away, again and again.
fn in_circles(mut uses: BTreeMap<Module, BTreeSet<Module>>) -> Vec<Module> {
    loop {
        let before: BTreeSet<Module> = uses.keys().cloned().collect();
        uses.retain(|_, used| used.iter().any(|other| before.contains(other)));
        if uses.len() == before.len() {
            return uses.into_keys().collect();
        }
    }
}

fn own_modules() -> BTreeMap<Module, String> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut modules);
    modules
}

fn module(path: &str) -> Module {
    path.split("::").map(str::to_owned).collect()
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let mut modules = own_modules();
    assert_eq!(in_circles(uses(&modules)), Vec::<Module>::new());

    modules.get_mut(&module("analysis::cost")).unwrap().push_str("use crate::{fuse, tuning};");
    assert!(in_circles(uses(&modules)).contains(&module("analysis")));
}

#[test]
fn only_the_pipeline_knows_a_back_end_and_its_writers_choose_nothing() {
    let modules = own_modules();
    let uses = uses(&modules);
    assert!(!uses[&module("fuse")].contains(&module("write")));
    for back_end in ["cpu", "vulkan"] {
        let users: Vec<&Module> =
            uses.keys().filter(|user| uses[*user].contains(&module(back_end))).collect();
        assert_eq!(users, [&module("pipeline")], "{back_end}");

        let writers = module(&format!("{back_end}::write"));
        for (path, code) in modules.iter().filter(|(path, _)| path.starts_with(&writers)) {
            assert!(
                !["Context", "Estimates", "Tuning"].iter().any(|name| code.contains(name)),
                "{path:?}"
            );
        }
    }
}
