//! Input that would overflow or explode.

use tensmith_arith::{Expr, Facts, ParseError, Proof, Sym};

use crate::parse;

fn size(index: usize) -> Sym {
    Sym::size(&format!("d{index}"))
}

#[test]
fn an_overflow_spreads_and_proves_nothing() {
    let (unknown, zero) = (size(0) * i64::MAX * 2, Expr::from(0));
    let mut facts = Facts::default();
    facts.assume(unknown.equals(1));
    facts.bind(size(1), unknown);
    for expr in [
        unknown * zero,
        unknown / zero,
        zero % unknown,
        unknown.equals(unknown),
        unknown.and(0),
        !unknown,
    ] {
        assert!(expr.is_unknown());
        assert_eq!(expr.eval(&|_| Some(0)), None);
        assert_eq!(facts.prove(expr), Proof::Unknown);
        assert_eq!(expr.bounds().max(), None);
    }
}

#[test]
fn growth_ends_in_unknown() {
    let product: Expr = (0..100).map(|index| size(index) + 1).product();
    let power = (0..100).fold(Expr::from(size(0)), |power, _| power * power);
    let doubling = (0..100).fold(Expr::from(Sym::int("x")), |x, i| x % size(i) + x / (size(i) + 2));
    assert!([product, power, doubling].iter().all(|expr| expr.is_unknown()));
}

#[test]
fn the_deepest_expression_can_be_used() {
    let x = Sym::int("x");
    let steps: [&dyn Fn(Expr, usize) -> Expr; 3] = [
        &|inner, index| inner % size(index),
        &|inner, index| Expr::from(x).less(size(index)).select(x + index, inner),
        &|inner, index| (inner - size(index)).maximum(0),
    ];
    for step in steps {
        let deeper = (0..1000).scan(Expr::from(x), |expr, index| {
            *expr = step(*expr, index);
            Some(*expr)
        });
        let deepest = deeper.take_while(|expr| !expr.is_unknown()).last().unwrap();
        assert!(deepest.symbols().len() > 90);
        assert_eq!(parse(&deepest.to_string()), deepest);
        let value = |expr: Expr| expr.eval(&|sym| Some(sym.name().len() as i64)).unwrap();
        assert_eq!(value(Facts::default().simplify(deepest)), value(deepest));
    }
}

#[test]
fn deep_text_is_refused() {
    for opening in ["(", "-", "!", "min(1, ", "a + ("] {
        let result = opening.repeat(100_000).parse::<Expr>();
        assert!(matches!(result, Err(ParseError::TooDeep { .. })), "{opening}");
    }
}

#[test]
fn thousands_of_assumptions_are_remembered() {
    let check = |index: usize| {
        let (a, b) = (Expr::from(size(index)), size(index + 1));
        match index % 4 {
            0 => a.less_eq(b + 1),
            1 => a.equals(1).or(a.equals(b)),
            _ => a.equals(b),
        }
    };
    let mut scopes = vec![Facts::default()];
    for index in 0..4000 {
        let mut facts = scopes[index].clone();
        facts.assume(check(index));
        scopes.push(facts);
    }
    assert!((0..4000).all(|index| scopes[4000].holds(check(index))));
    assert!(!scopes[2000].holds(check(2000)));
}
