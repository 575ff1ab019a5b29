//! The pages under docs/ that are made from the code. `cargo xtask docs` writes them.

use std::collections::BTreeMap;

use tensmith::ir::Attr;
use tensmith::ir::schema::{AttrSchema, OpSchema};

use crate::support::repository;

const OPERATORS_INTRODUCTION: &str = "\
# Operators

These are the operators that each importer reads. A model that uses others is refused with one error
that lists them all; `tensmith inspect MODEL` shows it without compiling. An attribute that an
importer does not understand is an error too, never ignored.

This page is generated from the importers' tables by `cargo xtask docs`.
";

const IR_OPERATORS_INTRODUCTION: &str = "\
# The IR's operators

These are the operators of the [text form](ir.md), as in `%y = softmax(%x, axis=1)`, and the structs of
the crate `tensmith-ops`. Importers build a model from them, out of [each format's own](operators.md).
Their names, attributes and meanings [stay as they are](compatibility.md).

Operators on single elements broadcast their inputs as NumPy does, and never promote a dtype.

An attribute must be given unless it may be absent or has a default. A list is written `[1, 2]`, and an
absent item in one `?`. Where an attribute is a size, it may be an expression such as `n + 1`.

This page is generated from the operators' declarations by `cargo xtask docs`.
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

/// A doc comment as one line. A link to an operator's struct becomes that operator's name.
fn one_line(doc: &str) -> String {
    let doc = doc.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut pieces = doc.split("[`");
    let mut line = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (item, rest) = piece.split_once("`]").expect("a link is closed");
        let after_path = rest.strip_prefix('(').and_then(|path| Some(path.split_once(')')?.1));
        let is_meant = |name: &&str| name.replace('_', "").eq_ignore_ascii_case(item);
        let name = tensmith_ops::registry().names().find(is_meant);
        line += &format!("`{}`{}", name.unwrap_or(item), after_path.unwrap_or(rest));
    }
    line
}

fn table_row(cells: &[&str]) -> String {
    let cells: Vec<String> = cells.iter().map(|cell| one_line(cell).replace('|', "\\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}

fn attr_text(attr: &Attr) -> String {
    match attr {
        Attr::Int(value) => value.to_string(),
        Attr::Float(bits) => format!("{:?}", f64::from_bits(*bits)),
        Attr::Word(word) => word.clone(),
        Attr::List(items) => {
            format!("[{}]", items.iter().map(attr_text).collect::<Vec<_>>().join(", "))
        }
        _ => "?".to_owned(),
    }
}

fn attr_row(attr: &AttrSchema) -> String {
    let default = (attr.default)().map(|value| format!("; `{}` by default", attr_text(&value)));
    let values = (attr.kind)() + &default.unwrap_or_default();
    table_row(&[&format!("`{}`", attr.name), &values, attr.doc])
}

fn ir_operator_sections() -> String {
    let registry = tensmith_ops::registry();
    let mut ops: Vec<&OpSchema> = registry.schemas().collect();
    assert_eq!(ops.len(), registry.names().count(), "an operator was added without its schema");
    ops.sort_by_key(|op| op.name);
    let mut plain = "\n## Without attributes\n\n| Operator | Meaning |\n|---|---|\n".to_owned();
    let mut others = "\n## With attributes\n".to_owned();
    for op in ops {
        assert!(!op.doc.is_empty(), "`{}` needs a doc comment", op.name);
        if op.attrs.is_empty() {
            plain += &table_row(&[&format!("`{}`", op.name), op.doc]);
            continue;
        }
        others += &format!("\n### `{}`\n\n{}\n\n", op.name, one_line(op.doc));
        others += "| Attribute | Values | Meaning |\n|---|---|---|\n";
        others.extend(op.attrs.iter().map(attr_row));
    }
    plain + &others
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

#[test]
fn the_list_of_the_irs_operators_is_current() {
    let page = IR_OPERATORS_INTRODUCTION.to_owned() + &ir_operator_sections();
    assert_current("docs/ir-operators.md", &page);
}
