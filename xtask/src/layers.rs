//! Tests that each crate depends only on the layers below it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::shell::{ask, cargo};

/// What each crate is built on. A crate may also use what those use.
const LAYERS: &[(&str, &[&str])] = &[
    ("arith", &["egg"]),
    ("runtime", &["ash", "gpu-allocator"]),
    ("ir", &["arith", "runtime"]),
    ("ops", &["ir"]),
    ("frontend", &["ops"]),
    ("frontend-onnx", &["frontend", "ops"]),
    ("frontend-torch", &["frontend", "ops"]),
    ("frontend-tf", &["frontend", "ops"]),
    ("frontend-gguf", &["frontend", "ops"]),
    ("passes", &["ops"]),
    ("codegen-llvm", &["ir", "inkwell"]),
    ("codegen-spirv", &["ir", "rspirv"]),
    (
        "tensmith",
        &[
            "frontend-onnx",
            "frontend-torch",
            "frontend-tf",
            "frontend-gguf",
            "passes",
            "codegen-llvm",
            "codegen-spirv",
        ],
    ),
    // It names `llvm-sys` only to take over the linking, for the wheel.
    ("python", &["tensmith", "llvm-sys"]),
    ("fuzz", &["tensmith"]),
    ("capi", &["runtime"]),
    ("xtask", &[]),
    ("kernels", &["runtime"]),
];

/// Outside libraries that stay hidden in the one crate that lists them.
const CONFINED: &[&str] = &["ash", "egg", "gpu-allocator", "inkwell", "llvm-sys", "rspirv"];

/// Libraries for file formats, and the crates that must never know of those.
const FORMATS: &[&str] = &["prost", "zip", "npyz", "safetensors"];
const FORMAT_BLIND: &[&str] =
    &["arith", "runtime", "ir", "ops", "passes", "codegen-llvm", "codegen-spirv"];

fn row(name: &str) -> Option<&'static [&'static str]> {
    LAYERS.iter().find(|(known, _)| *known == name).map(|(_, uses)| *uses)
}

fn layers_below(name: &str) -> BTreeSet<&'static str> {
    let direct = row(name).unwrap_or_default().iter().copied();
    direct.flat_map(|layer| layers_below(layer).into_iter().chain([layer])).collect()
}

fn may_use(user: &str, used: &str) -> bool {
    if CONFINED.contains(&used) {
        row(user).is_some_and(|uses| uses.contains(&used))
    } else if row(used).is_some() {
        layers_below(user).contains(used)
    } else {
        !(FORMATS.contains(&used) && FORMAT_BLIND.contains(&user))
    }
}

fn short_name(package: &Value) -> &str {
    let name = package["name"].as_str().unwrap();
    name.strip_prefix("tensmith-").unwrap_or(name)
}

#[test]
fn no_crate_has_a_forbidden_dependency() {
    let metadata = ask(&mut cargo("metadata --format-version 1 --no-deps --offline")).unwrap();
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let mut forbidden = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let user = short_name(package);
        assert!(row(user).is_some(), "give `{user}` a row in LAYERS");
        // Tests may reach further: a schedule's test needs the back end to run what it made.
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        for used in dependencies.filter(|used| used["kind"] != "dev").map(short_name) {
            if !may_use(user, used) {
                forbidden.push(format!("`{user}` may not depend on `{used}`"));
            }
        }
    }
    assert!(forbidden.is_empty(), "{}", forbidden.join("\n"));
}

#[test]
fn the_table_allows_only_what_lies_below() {
    assert!(may_use("passes", "arith") && may_use("frontend-onnx", "prost"));
    for (user, used) in [
        ("runtime", "ir"),
        ("passes", "codegen-llvm"),
        ("codegen-llvm", "ops"),
        ("frontend-tf", "frontend-onnx"),
        ("capi", "tensmith"),
        ("tensmith", "inkwell"),
        ("ir", "egg"),
        ("ops", "prost"),
    ] {
        assert!(!may_use(user, used), "`{user}` could use `{used}`");
    }
}
