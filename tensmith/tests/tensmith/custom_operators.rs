//! Operators from outside. The models are GraphDefs, whose text form is short; each importer's own
//! tests have what is particular to its format.

use std::sync::{Arc, Mutex};

use tensmith::ir::{Builder, Expr, Op, Result, Value, arity, op};
use tensmith::{Compiler, Tensor};

use crate::support::{Shell, tensor_in};

const SCALE: &str = "func scale(%x: f32[n], %factor: f32[] = constant f32[] {2.0}) {
  %y = compute f32[n] { %x[i0] * %factor[] }
  return y = %y
}";

/// A GraphDef with the vectors `x` and `z` of any length, and the node `y` with these fields.
fn model(node: &str) -> String {
    let input = |name: &str| {
        format!(
            r#"node {{ name: "{name}" op: "Placeholder"
                 attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
                 attr {{ key: "shape" value {{ shape {{ dim {{ size: -1 }} }} }} }} }}"#
        )
    };
    format!("{}\n{}\nnode {{ name: \"y\" {node} }}", input("x"), input("z"))
}

/// The fields of a node `Own` on `x`.
fn own(attributes: &[(&str, &str)]) -> String {
    let attribute =
        |(key, value): &(&str, &str)| format!(r#"attr {{ key: "{key}" value {{ {value} }} }}"#);
    format!(r#"op: "Own" input: "x" {}"#, attributes.iter().map(attribute).collect::<String>())
}

fn vector(elements: &[f32]) -> Tensor {
    Tensor::from_vec(&[elements.len()], elements.to_vec()).unwrap()
}

/// A folder with `m.pbtxt`, `own.tsir` and the inputs `x = [1, 2, 3, 4]` in `x.npz`.
fn folder(node: &str, definition: &str) -> Shell {
    let shell = Shell::new();
    shell.put("m.pbtxt", model(node));
    shell.put("own.tsir", definition);
    shell.put_tensors("x.npz", &[("x", vector(&[1.0, 2.0, 3.0, 4.0]))]);
    shell
}

const RUN: &str = "run m.pbtxt --operator Own=own.tsir --inputs x.npz";

/// The elements of the model's output.
#[track_caller]
fn output(shell: &Shell) -> Vec<f64> {
    shell.prints(&format!("{RUN} -o y.npz"));
    tensor_in(shell.path("y.npz"), "y").to_f64s()
}

#[track_caller]
fn assert_gives(node: &str, definition: &str, elements: &[f64]) {
    assert_eq!(output(&folder(node, definition)), elements);
}

#[track_caller]
fn assert_refused(node: &str, definition: &str, words: &[&str]) {
    let (_, error) = folder(node, definition).exits(1, RUN);
    for word in [r#"Own "y""#, "own.tsir"].iter().chain(words) {
        assert!(error.contains(word), "wanted `{word}` in: {error}");
    }
}

#[test]
fn attributes_feed_the_parameters_of_their_names() {
    assert_gives(&own(&[]), SCALE, &[2.0, 4.0, 6.0, 8.0]);
    assert_gives(
        &own(&[("factor", "f: 0.5"), ("T", "type: DT_FLOAT")]),
        SCALE,
        &[0.5, 1.0, 1.5, 2.0],
    );
    assert_gives(&own(&[("factor", "i: -3")]), SCALE, &[-3.0, -6.0, -9.0, -12.0]);
    let lists = "func f(%floats: f32[k], %x: f32[n], %ints: i32[k], %mode: u8[4]) {
      %y = compute f32[k] { %x[i0] * %floats[i0] + f32(%ints[i0]) + f32(%mode[0]) }
      return %y
    }";
    let attributes = [
        ("floats", "list { f: [0.5, 10] }"),
        ("ints", "list { i: [100, 200] }"),
        ("mode", r#"s: "\001bcd""#),
    ];
    assert_gives(&own(&attributes), lists, &[101.5, 221.0]);
}

#[test]
fn an_attribute_may_be_a_size() {
    let head = "func head(%x: f32[n], %count: scalar[k]) {
      %y = compute f32[k] { %x[i0] }
      return %y
    }";
    assert_gives(&own(&[("count", "i: 3")]), head, &[1.0, 2.0, 3.0]);
    assert_refused(&own(&[("count", "i: -1")]), head, &["%count: scalar[k]", "cannot be -1"]);
    assert_refused(&own(&[("count", "i: 5")]), head, &["out of"]);
}

#[test]
fn a_dim_may_be_a_formula() {
    let pairs = "func pairs(%x: f32[2*n]) {
      %y = compute f32[n] { %x[2*i0] + %x[2*i0 + 1] }
      return %y
    }";
    assert_gives(&own(&[]), pairs, &[3.0, 7.0]);
    assert_refused(&own(&[]), &pairs.replace("f32[2*n]", "f32[3*n]"), &["is 3, but is given 4"]);
    assert_refused(&own(&[]), "func f(%x: f32[n*m]) { return %x }", &["cannot be worked out"]);
}

#[test]
fn a_definition_with_loops_and_sizes_of_its_own_serves_several_nodes() {
    let grow = "func grow(%x: f32[n], %limit: i64[]) {
      %trips = match_cast %limit as scalar[$trips]
      %y: f32[length] = loop trip < $trips (%row: f32[m] = %x) {
        %longer = compute f32[m + 1] { %row[i0 | i0 < m] + 1.0 }
        yield %longer
      }
      %same = match_cast %y as f32[all]
      %back = compute f32[all] { %same[all - 1 - i0] }
      return %back
    }";
    let limit = |trips| format!(r#"attr {{ key: "limit" value {{ i: {trips} }} }}"#);
    let two = format!(
        r#"op: "Own" input: "first" {} }} node {{ name: "first" op: "Own" input: "x" {}"#,
        limit(1),
        limit(2)
    );
    assert_gives(&two, grow, &[1.0, 4.0, 5.0, 6.0, 7.0, 3.0, 2.0]);
}

#[test]
fn a_repeated_dim_is_checked() {
    let sum =
        "func sum(%a: f32[n], %b: f32[n]) { %y = compute f32[n] { %a[i0] + %b[i0] } return %y }";
    let shell = folder(r#"op: "Own" input: "x" input: "z""#, sum);
    shell.put_tensors("x.npz", &[("x", vector(&[1.0, 2.0])), ("z", vector(&[10.0, 20.0]))]);
    assert_eq!(output(&shell), [11.0, 22.0]);
    shell.put_tensors("x.npz", &[("x", vector(&[1.0, 2.0])), ("z", vector(&[10.0]))]);
    let cause = "in `%b: f32[n]`, `n` is 2, but is given 1";
    shell.refuses(RUN, cause);
    shell.refuses("opt m.pbtxt --operator Own=own.tsir --shape x=2 --shape z=1", cause);
}

#[test]
fn a_node_that_does_not_fit_its_definition_is_refused() {
    let two_inputs = own(&[("factor", "f: 1")]) + r#" input: "x""#;
    assert_refused(&two_inputs, SCALE, &["has 2 inputs", "parameters for 1"]);
    assert_refused(&own(&[]), "func f(%x: f64[n]) { return %x }", &["`%x: f64[n]` is given f32["]);
    assert_refused(&own(&[]), "func f(%x: f32[n, m]) { return %x }", &["that dtype and rank"]);
    assert_refused(
        &own(&[("bias", "f: 1")]),
        SCALE,
        &["\"bias\"", "add the parameter `%bias: f32[]`"],
    );
    assert_refused(&own(&[("mode", r#"s: "fast""#)]), SCALE, &["`%mode: u8[length]`"]);
    assert_refused(&own(&[("modes", r#"list { s: "a" }"#)]), SCALE, &["from Rust"]);
    assert_refused(&own(&[("out_type", "type: DT_INT64")]), SCALE, &["must be i64"]);
    let counted = "func f(%x: f32[n], %count: u8[]) { return %x }";
    assert_refused(&own(&[("cont", "i: 1")]), counted, &["nothing feeds", "%count", "\"cont\""]);
    assert_refused(&own(&[("count", "f: 1.5")]), counted, &["`%count: u8[]` is given f32[]"]);
    assert_refused(&own(&[("count", "i: 256")]), counted, &["does not fit"]);
    let second = own(&[]) + r#"} node { name: "second" op: "Neg" input: "y:1""#;
    assert_refused(&second, SCALE, &["has 2 outputs, but is given 1"]);
}

#[test]
fn wrong_files_and_names_are_refused() {
    let shell = folder(&own(&[]), SCALE);
    shell.put("broken.tsir", "func f(%x: f32[n]) {\n  %y = frob(%x)\n  return %y\n}");
    shell.put("sizes.tsir", "func f(%x: f32[n]) { %y = shape[n] return %y }");
    shell.put("wide.tsir", [0xff, 0xfe, b'f', 0]);
    for (flags, cause) in [
        ("", "--operator Own=FILE.tsir"),
        ("--operator Own=absent.tsir", "cannot read absent.tsir"),
        ("--operator Own=broken.tsir", "broken.tsir: line 2"),
        ("--operator Own=sizes.tsir", "sizes.tsir: no node can give"),
        ("--operator Own=wide.tsir", "wide.tsir is not UTF-8"),
        ("--operator Own=own.tsir --operator Own=own.tsir", "given twice"),
        (
            "--operator Onw=own.tsir",
            r#"no node has that operator; those that Tensmith lacks are ["Own"]"#,
        ),
        ("--operator Own=own.tsir --operator Placeholder=own.tsir", "Tensmith has itself"),
    ] {
        shell.refuses(&format!("compile m.pbtxt -o m.tsm {flags}"), cause);
    }
    shell.refuses("compile m.pbtxt --operator Own=own.tsir -o own.tsir", "defines Own");
    shell.refuses("opt loop.tsir --operator Own=own.tsir", "no node has that operator");
    shell.exits(2, "opt m.pbtxt --operator own.tsir");
}

#[test]
fn every_command_takes_an_operator() {
    let shell = folder(&own(&[]), &format!("\u{feff}{}", SCALE.replace('\n', "\r\n")));
    let flags = "m.pbtxt --operator Own=own.tsir --shape x=8";
    assert_eq!(
        shell.json(&format!("inspect {flags} --json"))["unsupported"],
        serde_json::json!([])
    );
    for command in [
        "opt",
        "run --interpret",
        "bench --runs 1",
        "profile --runs 1",
        "verify",
        "tune --budget 0 --records r.json",
        "compile -o m.tsm",
    ] {
        shell.prints(&format!("{command} {flags}"));
    }
    shell.refuses("run m.tsm --operator Own=own.tsir", "give --operator to `tensmith compile`");
}

#[test]
fn a_definition_is_fused_with_its_neighbours() {
    let chain = own(&[]) + r#"} node { name: "after" op: "Tanh" input: "y""#;
    let shell = folder(&chain, SCALE);
    shell.prints("compile m.pbtxt --operator Own=own.tsir -o m.tsm");
    assert_eq!(shell.json("inspect m.tsm --json")["launches"], 1);
}

#[test]
fn the_cache_follows_the_definition() {
    let shell = folder(&own(&[]), SCALE);
    assert_eq!(output(&shell), [2.0, 4.0, 6.0, 8.0]);
    assert!(shell.exits(0, &format!("{RUN} -v")).1.contains("found in the cache"));
    shell.put("own.tsir", SCALE.replace("2.0", "3.0"));
    assert_eq!(output(&shell), [3.0, 6.0, 9.0, 12.0]);
}

op! {
    /// Adds a number.
    struct Shift = "shift" {
        /// The number.
        by: f64,
    }
}

impl Op for Shift {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        Ok(vec![b.compute(&b.dims(x)?, |k, i| k.load(x, i) + self.by)?])
    }
}

fn results_of(compiler: &Compiler, model: String) -> Vec<f64> {
    let model = compiler.compile_bytes(model).unwrap();
    model.run([("x", vector(&[1.0, 2.0]))]).unwrap().tensor("y").unwrap().to_f64s()
}

#[test]
fn a_binding_builds_its_nodes_and_may_keep_their_sizes() {
    let kept: Arc<Mutex<Vec<Expr>>> = Arc::default();
    let sizes = kept.clone();
    let compiler =
        Compiler::new().bind("Unused", |_, _| unreachable!()).bind("Own", move |b, node| {
            let [x] = node.inputs()?;
            sizes.lock().unwrap().push(b.dims(x)?[0] * 7);
            Ok(vec![b.op(Shift { by: node.attributes().float("by", 1.0)? }, &[x])?])
        });
    assert_eq!(results_of(&compiler, model(&own(&[("by", "f: 10")]))), [11.0, 12.0]);
    assert_eq!(kept.lock().unwrap()[0].eval(&|_| Some(2)), Some(14));

    let error = compiler.compile_bytes(model(&own(&[("scale", "f: 1")]))).unwrap_err().to_string();
    assert!(
        error.contains(r#"Own "y": its binding does not read the attribute "scale""#),
        "{error}"
    );
}

#[test]
fn text_may_name_a_registered_op() {
    let text = "func f(%x: f32[n]) { %y = shift(%x, by=0.5) return y = %y }";
    let compiler = Compiler::new().register_op(Shift::NAME, Shift::from_attrs);
    assert_eq!(results_of(&compiler, text.to_owned()), [1.5, 2.5]);

    let shell = folder(&own(&[]), text);
    let defining = compiler.clone().operator("Own", shell.path("own.tsir"));
    assert_eq!(results_of(&defining, model(&own(&[]))), [1.5, 2.5]);

    let error = compiler.register_op("add", Shift::from_attrs).compile_bytes(text).unwrap_err();
    assert!(error.to_string().contains("two operators are called `add`"), "{error}");
}
