use insta::assert_snapshot;
use tensmith_ir::{Builder, DType, ErrorKind, Function, NodeKind, Sym, Tensor, Type};

use crate::{parse, try_parse};

const EVERY_NODE: &str = r#"func "all kinds"(%x: f32[n, 4], %"0": i64[n], %s: optional<sequence<f32[?, 2]>>) {
  %0 = constant f32[3] {1e-7, -inf, nan} @ 'Constant "c"'
  %size = ints i64[2] {n, 2*n + 1}
  %shape = shape[n, 4]
  %scaled = affine(%x, factor=-0.5, offset=n, dtype=f64, notes=[?, inf, 1])
  %flat = reshape %x to [4*n]
  check n > 0 else "n is {}\u{a}" (n)
  %top = compute f32[n] max [4] {
    bind row < n = %"0"[i0]
    bind $shift = %"0"[0]
    let x = %x[row, r0 + $shift | r0 + $shift >= 0 && r0 + $shift < 4]
    select((x > 0.0) & holds(i0 != 1), (x - (x - 1.0)) * -x, f32(index(r0) >> 1))
  }
  %list: sequence<f32[..]> = builtin sequence.construct(%top, %x)
  %pair = (%flat, %shape)
  %cast = match_cast %pair as (f32[m], shape[n, k])
  %first = field 0 of %cast
  %y = loop t < n (%row = %first) @ "Loop" {
    %next = if t == 0 { yield %top } else { yield %row }
    yield %next while t < k
  }
  return y = %y, "y:1" = %list
}"#;

#[test]
fn prints_every_kind_of_node() {
    assert_snapshot!(parse(EVERY_NODE));
}

#[test]
fn the_examples_in_the_docs_parse() {
    let examples: Vec<_> = include_str!("../../../docs/ir.md").split("```tsir").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        // The operator library is a layer above.
        parse(
            &example
                .split("```")
                .next()
                .unwrap()
                .replace("add(%mean, %mean)", "affine(%mean, factor=2)")
                .replace("concat(%past, %x, axis=0)", "compute f32[length + n, 4] { f32(0.0) }"),
        );
    }
}

fn constants(function: &Function) -> Vec<Tensor> {
    let nodes = function.body().nodes().iter();
    nodes
        .filter_map(
            |node| if let NodeKind::Constant(t) = node.kind() { Some(t.clone()) } else { None },
        )
        .collect()
}

#[test]
fn constants_survive_bit_for_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut b = Builder::new("constants");
    for &dtype in DType::ALL {
        for len in [0, 1, 64, 64, 64, 300] {
            let bits = (0..len).map(|_| random.u64(..));
            b.constant(Tensor::from_bits(dtype, &[len], bits).unwrap()).unwrap();
        }
        b.number(dtype, -f64::NAN).unwrap();
    }
    let function = b.finish([]).unwrap();
    assert_eq!(constants(&parse(&function.to_string())), constants(&function));
    let error = try_parse(&format!("{function:#}")).unwrap_err();
    assert!(error.cause().contains("leaves out"), "{error}");
}

#[test]
fn names_from_models_survive() {
    let names = [
        "",
        "0",
        "a b",
        "return",
        "if",
        "it's \"x\"\\",
        "\n\u{1b}[2J",
        "größe",
        "bf16",
        "inf",
        "u0",
        "i0",
        "d0",
        "n1",
    ];
    for name in names {
        let mut b = Builder::new(name);
        let x = b.input(name, Type::tensor(DType::F32, [Sym::size(name)])).unwrap();
        b.set_source(name);
        let offset = Some(Sym::size(name).into());
        let op =
            crate::Affine { factor: f64::INFINITY, offset, dtype: Some(DType::BF16), notes: None };
        let y = b.op(op, &[x]).unwrap();
        let text = b.finish([(name.to_owned(), y)]).unwrap().to_string();
        assert!(!text.contains('\u{1b}'));
        let function = parse(&text);
        assert_eq!(function.to_string(), text);
        assert_eq!(
            (function.inputs()[0].name(), function.outputs().next().unwrap().0),
            (name, name)
        );
    }
}

#[test]
fn a_long_chain_is_printed_in_lines_that_parse() {
    let mut b = Builder::new("chain");
    let x = b.input("x", Type::tensor(DType::F32, [1])).unwrap();
    let y = b.compute(&[1.into()], |k, i| (0..5000).fold(k.load(x, i), |x, _| -x)).unwrap();
    parse(&b.finish([("y".to_owned(), y)]).unwrap().to_string());
}

#[test]
fn accepts_a_byte_order_mark_and_any_line_ending() {
    for ending in ["\r\n", "\r"] {
        let saved = |text: &str| format!("\u{feff}# note\ntsir 1\n{text}\n").replace('\n', ending);
        assert_eq!(parse(&saved(EVERY_NODE)).to_string(), parse(EVERY_NODE).to_string());
        let error = try_parse(&saved("\n  fun")).unwrap_err().to_string();
        assert!(error.contains("line 4, column 3"), "{error}");
    }
}

#[test]
fn folds_nothing() {
    let function = parse(
        "func f() {
          %a = constant f32[] {1.0}
          %b = compute f32[] { %a[] + 1.0 }
          check 1
          %c = if 1 { yield %a } else { yield %b }
          %d = loop t < 0 (%e = %c) { yield %e }
          return %d
        }",
    );
    assert_eq!(function.body().nodes().len(), 5);
}

#[test]
fn errors_say_where_and_why() {
    let lines = [
        "%y = relu(%x)",
        "%y = affine(%z, factor=1)",
        "%y = affine(%x, factor=wide)",
        "%y: f32[3] = affine(%x, factor=1)",
        "%y: f32[m] = affine(%x, factor=1)",
        "%y, %z = affine(%x, factor=1)",
        "%x = affine(%x, factor=1)",
        "%y = constant u8[2] {1, 256}",
        "%y = constant f32[99999999999] {1.0}",
        "%y = reshape %x to [n + 1]",
        "%y = compute f32[n] { %x[i0] + index(i0) }",
        "%y = compute f32[n] { %x[i0, i1] }",
        "%y = compute i32[n] { %x[i0] }",
        "%y = match_cast %x as f32[n, n]",
        "%y = if n > 1 { %z = (%x) yield %z } else { yield %x }",
        "%y = loop t < 3 (%z: f32[n] = %x) { %w = constant f32[0] {} yield %w }",
        "if n > 1 { %z = match_cast %x as f32[m] yield } else { yield } check m > 0",
        "%y = builtin sequence.construct(%x)",
        "check n > 0 else \"open",
        "%y: f32[n] = launch k0 \"map\" (%x) sizes [n] tasks 1",
    ];
    let errors = lines.map(|line| {
        let error = try_parse(&format!("func f(%x: f32[n]) {{\n{line}\nreturn %x }}")).unwrap_err();
        format!("{line}\n  {error}\n")
    });
    assert_snapshot!(errors.concat());
    assert_eq!(try_parse("tsir 2 func f() { return }").unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn deep_nesting_is_refused() {
    let places = [
        ("", "if n > 0 {"),
        ("", "loop t < n () { yield } if n > 1 {"),
        ("%y = match_cast %x as ", "("),
        ("%y = affine(%x, notes=", "["),
        ("%y = compute f32[] { ", "(1.0 + "),
        ("%y = compute f32[] { ", "exp("),
        ("%y = compute f32[] { ", "!"),
        ("check ", "("),
    ];
    for (start, opening) in places {
        let text = format!("func f(%x: f32[n]) {{ {start}{}", opening.repeat(10_000));
        assert_eq!(try_parse(&text).unwrap_err().kind(), ErrorKind::Limit, "{start}{opening}");
    }
    let doubling: String = (0..60).map(|n| format!("%{} = (%{n}, %{n})\n", n + 1)).collect();
    let error = try_parse(&format!("func f(%0: f32[]) {{ {doubling} return }}")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

/// Many copies of `text`, each with one seeded fault.
pub fn damaged(text: &str) -> impl Iterator<Item = String> {
    let mut random = fastrand::Rng::with_seed(2);
    let original: Vec<char> = text.chars().collect();
    (0..1500).map(move |_| {
        let mut text = original.clone();
        let at = random.usize(..text.len());
        match random.u8(..4) {
            0 => text.truncate(at),
            1 => drop(text.drain(at..text.len().min(at + random.usize(1..8)))),
            2 => text[at] = original[random.usize(..original.len())],
            _ => text.insert(at, random.choice(['é', '9', '-', '\\', '\n']).unwrap()),
        }
        text.into_iter().collect()
    })
}

#[test]
fn damaged_text_gives_an_error_or_a_valid_function() {
    for text in damaged(EVERY_NODE) {
        match try_parse(&text) {
            Ok(function) => tensmith_ir::verify(&function).unwrap(),
            Err(error) => assert!(error.node().is_some_and(|at| at.contains("column")), "{error}"),
        }
    }
}
