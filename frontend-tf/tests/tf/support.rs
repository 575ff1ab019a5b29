//! Writes text GraphDefs tersely, and runs what they import as.

use tensmith_frontend_tf::{Error, Options, import_bytes};
use tensmith_ir::runtime::{Element, Value};
use tensmith_ir::{Function, Strings, Tensor, interpret};

/// The text of a node, from `name Op input.. attribute=value..`.
///
/// A value is a dtype, a boolean, a number, `[1,2]`, a shape `<2,-1>`, `@function` or a string.
fn node(field: &str, line: &str) -> String {
    let words: Vec<&str> = line.split_whitespace().collect();
    let mut text = format!("{field} {{ name: {:?} op: {:?}", words[0], words[1]);
    for word in &words[2..] {
        text += &match word.split_once('=') {
            Some((key, value)) => format!(" attr {{ key: {key:?} value {{ {} }} }}", attr(value)),
            None => format!(" input: {word:?}"),
        };
    }
    text + " }\n"
}

fn attr(value: &str) -> String {
    match value.as_bytes()[0] {
        _ if value.starts_with("DT_") => format!("type: {value}"),
        _ if value.parse::<bool>().is_ok() => format!("b: {value}"),
        _ if value.parse::<i64>().is_ok() => format!("i: {value}"),
        b'[' => format!("list {{ i: {value} }}"),
        b'<' => format!("shape {{ {} }}", dims(value)),
        b'@' => format!("func {{ name: {:?} }}", &value[1..]),
        // Strings: `str<2>a,b`, with `_` for a space.
        b's' if value.starts_with("str<") => {
            let (shape, values) = value[3..].split_once('>').unwrap();
            let values: Vec<String> = values.split(',').map(|it| it.replace('_', " ")).collect();
            let shape = dims(shape);
            format!(
                "tensor {{ dtype: DT_STRING tensor_shape {{ {shape} }} string_val: {values:?} }}"
            )
        }
        // A tensor: `i32<2>1,2` or `f32<>0.5`.
        b'i' | b'f' if value.contains('>') => {
            let (shape, values) = value[3..].split_once('>').unwrap();
            let (dtype, field) = if value.starts_with('i') {
                ("DT_INT32", "int_val")
            } else {
                ("DT_FLOAT", "float_val")
            };
            let shape = dims(shape);
            format!("tensor {{ dtype: {dtype} tensor_shape {{ {shape} }} {field}: [{values}] }}")
        }
        _ => format!("s: {value:?}"),
    }
}

fn dims(shape: &str) -> String {
    let sizes = shape.split(['<', ',', '>']).filter(|size| !size.is_empty());
    sizes.map(|size| format!("dim {{ size: {size} }} ")).collect()
}

fn nodes(field: &str, lines: &str) -> String {
    lines.lines().filter(|line| !line.trim().is_empty()).map(|line| node(field, line)).collect()
}

/// A graph with one node for each line.
pub fn graph(lines: &str) -> String {
    let text = nodes("node", lines);
    tensmith_frontend::keep_as_seed(text.as_bytes(), "pbtxt");
    text
}

/// An entry of the library.
pub fn function(name: &str, arguments: &[&str], lines: &str, results: &[&str]) -> String {
    let mut signature: String =
        arguments.iter().map(|name| format!("input_arg {{ name: {name:?} }} ")).collect();
    let mut body = nodes("node_def", lines);
    for (n, result) in results.iter().enumerate() {
        signature += &format!("output_arg {{ name: \"r{n}\" }} ");
        body += &format!("ret {{ key: \"r{n}\" value: {result:?} }} ");
    }
    format!("function {{ signature {{ name: {name:?} {signature} }} {body} }}\n")
}

pub fn fetching(fetches: &[&str]) -> Options {
    fetches.iter().fold(Options::default(), |options, &fetch| options.with_fetch(fetch))
}

pub fn import(lines: &str, fetches: &[&str]) -> Function {
    import_bytes(graph(lines), &fetching(fetches)).unwrap()
}

/// The message with which a graph is refused.
pub fn refusal(lines: &str, fetches: &[&str]) -> String {
    import_bytes(graph(lines), &fetching(fetches)).expect_err("it was imported").to_string()
}

pub fn tensor<T: Element>(shape: &[usize], elements: &[T]) -> Value {
    Tensor::from_slice(shape, elements).unwrap().into()
}

pub fn strings(items: &[&str]) -> Value {
    Strings::new(&[items.len()], items).unwrap().into()
}

pub fn scalar<T: Element>(element: T) -> Value {
    tensor(&[], &[element])
}

/// The elements of each output.
pub fn run(function: &Function, inputs: &[Value]) -> Result<Vec<Vec<f64>>, Error> {
    let outputs = interpret(function, inputs)?;
    Ok(outputs.iter().map(|output| output.as_tensor().unwrap().to_f64s()).collect())
}

/// Each output's type, as text.
pub fn types(function: &Function) -> Vec<String> {
    function.outputs().map(|(_, value)| function.ty(value).to_string()).collect()
}
