use tensmith_ir::{Builder, DType, Expr, NodeKind, Sym, Type, Visit, interpret, verify};

use crate::{floats, parse};

#[test]
fn arithmetic_on_sizes_stays_symbolic() {
    let mut b = Builder::new("f");
    let n = Expr::from(Sym::size("n"));
    b.input("x", Type::tensor(DType::F32, [n])).unwrap();
    let sizes = b.ints(DType::I64, &[2], &[n, 4.into()]).unwrap();
    let doubled = b.compute(&[2.into()], |k, i| k.load(sizes, i) * 2).unwrap();
    assert_eq!(b.known_ints(doubled), Some(vec![n * 2, 8.into()]));
    let wrapped = b.compute(&[2.into()], |k, i| k.load(sizes, i).cast(DType::U8)).unwrap();
    assert_eq!(b.known_ints(wrapped), None);
}

#[test]
fn only_what_cannot_be_proved_is_checked() {
    let mut b = Builder::new("f");
    let past = Expr::from(Sym::size("past"));
    b.input("x", Type::tensor(DType::F32, [past - 1])).unwrap();
    b.require(past.greater(0), "proved by the input's dim", &[]).unwrap();
    b.require(past.less(9), "checked", &[]).unwrap();
    b.require(past.less(10), "proved by the check", &[]).unwrap();
    let error = b.require(past.greater(20), "{} is too small", &[past]).unwrap_err();
    assert_eq!(error.cause(), "past is too small");
    let function = b.finish([]).unwrap();
    let kinds: Vec<_> = function.body().nodes().iter().map(|node| node.kind()).collect();
    assert!(matches!(kinds[..], [NodeKind::Check { message, .. }] if &**message == "checked"));
}

#[test]
fn a_folded_branch_does_not_capture_a_later_symbol() {
    let function = parse(
        "func f(%x: f32[a], %y: f32[b]) {
          if 1 { %z = match_cast %x as f32[m] yield } else { yield }
          %w = match_cast %y as f32[m]
          return %w
        }",
    );
    let rebuilt = function.rewrite(false, |_, _, _| Ok(Visit::Keep)).unwrap();
    verify(&rebuilt).unwrap();
    let y = floats(&[1.0, 2.0]);
    assert_eq!(interpret(&rebuilt, &[floats(&[0.0]), y.clone()]).unwrap(), [y]);
}
