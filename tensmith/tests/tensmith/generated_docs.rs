//! The pages under docs/ that are made from the code. `cargo xtask docs` writes them.

use std::collections::BTreeMap;

use crate::support::repository;

const OPERATORS_INTRODUCTION: &str = "\
# Operators

These are the operators that each importer reads. A model that uses others is refused with one error
that lists them all; `tensmith inspect MODEL` shows it without compiling. An attribute that an
importer does not understand is an error too, never ignored.

This page is generated from the importers' tables by `cargo xtask docs`.
";

fn onnx_section() -> String {
    let mut opsets = BTreeMap::<_, Vec<_>>::new();
    for op in tensmith_frontend_onnx::supported_ops() {
        let range = match op.opsets.into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        opsets.entry((op.domain, op.name)).or_default().push(range);
    }
    let heading =
        format!("\n## ONNX\n\n{} operators.\n\n| Operator | Opsets |\n|---|---|\n", opsets.len());
    opsets.into_iter().fold(heading, |section, ((domain, name), ranges)| {
        let domain = if domain.is_empty() { String::new() } else { format!(" ({domain})") };
        section + &format!("| `{name}`{domain} | {} |\n", ranges.join(", "))
    })
}

fn tensorflow_section() -> String {
    let ops = tensmith_frontend_tf::supported_ops();
    let names: Vec<String> = ops.iter().map(|op| format!("`{}`", op.name)).collect();
    let lines =
        names.chunk_by(|a, b| a[..2] == b[..2]).map(|names| format!("- {}\n", names.join(", ")));
    format!("\n## TensorFlow\n\n{} operators.\n\n{}", ops.len(), lines.collect::<String>())
}

fn torch_section() -> String {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for op in tensmith_frontend_torch::supported_ops() {
        names.entry(op.namespace).or_default().push(format!("`{}`", op.name));
    }
    let count: usize = names.values().map(Vec::len).sum();
    let heading = format!("\n## PyTorch\n\n{count} operators, by namespace.\n");
    names.into_iter().fold(heading, |section, (namespace, names)| {
        let lines: Vec<String> = names.chunks(5).map(|line| line.join(", ")).collect();
        section + &format!("\n### `{namespace}`\n\n{}\n", lines.join(",\n"))
    })
}

fn assert_current(page: &str, contents: &str) {
    let path = repository(page);
    if std::env::var_os("TENSMITH_UPDATE_DOCS").is_some() {
        std::fs::write(&path, contents).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap_or_default();
    assert!(committed == contents, "{page} is stale; run `cargo xtask docs`");
}

#[test]
fn the_list_of_operators_is_current() {
    let sections =
        [OPERATORS_INTRODUCTION, &onnx_section(), &torch_section(), &tensorflow_section()];
    assert_current("docs/operators.md", &sections.concat());
}
