//! Seeded checks against evaluation. `TENSMITH_ARITH_CASES` asks for a longer run.

use tensmith_arith::{Expr, Facts, MAX_SIZE, Proof, View};

use crate::parse;
use crate::tree::{Generator, Point, Tree, eval, point, symbols};

fn generators() -> impl Iterator<Item = Generator> {
    let cases = std::env::var("TENSMITH_ARITH_CASES").map_or(1000, |text| text.parse().unwrap());
    (0..cases).map(Generator::new)
}

fn expected(tree: &Tree, point: &Point) -> Option<i64> {
    tree.value(point)?.try_into().ok()
}

#[test]
fn constructors_and_bounds_agree_with_evaluation() {
    for mut generator in generators() {
        let tree = generator.integer(4);
        let expr = tree.expr();
        for _ in 0..20 {
            let point = point(&mut generator.random);
            let Some(value) = expected(&tree, &point) else { continue };
            assert_eq!(eval(expr, &point), Some(value), "{tree:?} as {expr} at {point:?}");
            assert!(expr.bounds().contains(value), "{expr} at {point:?}");
        }
    }
}

#[test]
fn extreme_values_give_the_right_answer_or_none() {
    let mut answered = 0;
    for mut generator in generators() {
        generator.extremes = true;
        let tree = generator.integer(3);
        for expr in [tree.expr(), Facts::default().simplify(tree.expr())] {
            assert_eq!(parse(&expr.to_string()), expr);
            for _ in 0..10 {
                let mut point = point(&mut generator.random);
                point[generator.random.usize(..4)] = MAX_SIZE;
                point[generator.random.usize(4..6)] =
                    [i64::MIN, i64::MAX][generator.random.usize(..2)];
                if let (Some(found), Some(value)) = (eval(expr, &point), tree.value(&point)) {
                    assert_eq!(i128::from(found), value, "{tree:?} as {expr} at {point:?}");
                    assert!(expr.bounds().contains(found), "{expr} at {point:?}");
                    answered += 1;
                }
            }
        }
    }
    assert!(answered > 10 * generators().count());
}

/// Random facts that hold at one random point at least, and some points where they hold.
fn facts_with_points(generator: &mut Generator) -> (Facts, Vec<Point>) {
    let mut points: Vec<Point> = (0..300).map(|_| point(&mut generator.random)).collect();
    let mut facts = Facts::default();
    for _ in 0..generator.random.usize(..6) {
        let variable = generator.random.bool().then(|| generator.random.usize(2..5));
        let depth = generator.random.u32(..3);
        let (extent, condition) = (generator.integer(depth), generator.condition(depth));
        let fact = variable
            .map_or(condition, |at| Tree::Op("within", vec![Tree::Sym(at), extent.clone()]));
        if points.iter().any(|point| fact.value(point) == Some(1)) {
            points.retain(|point| fact.value(point) == Some(1));
            match variable {
                Some(at) => facts.bind(symbols()[at], extent.expr()),
                None => facts.assume(fact.expr()),
            }
            assert!(facts.prove(fact.expr()) != Proof::No, "{} under {facts:?}", fact.expr());
            assert!(variable.is_some() || facts.holds(fact.expr()), "{} in {facts:?}", fact.expr());
        }
    }
    points.truncate(40);
    (facts, points)
}

#[test]
fn simplify_range_and_prove_agree_with_evaluation() {
    let (mut changed, mut decided) = (0, 0);
    for mut generator in generators() {
        let (facts, points) = facts_with_points(&mut generator);
        for tree in [generator.integer(2), generator.integer(3), generator.condition(2)] {
            let expr = tree.expr();
            let (simpler, range, proof) =
                (facts.simplify(expr), facts.range(expr), facts.prove(expr));
            changed += usize::from(simpler != expr);
            decided += usize::from(proof != Proof::Unknown && expr.as_const().is_none());
            assert_eq!(parse(&simpler.to_string()), simpler);
            for point in &points {
                let Some(value) = expected(&tree, point) else { continue };
                let case = || format!("{expr} at {point:?} under {facts:?}");
                assert_eq!(eval(simpler, point), Some(value), "{simpler} for {}", case());
                assert!(range.contains(value), "{range:?} for {}", case());
                assert_ne!(proof, if value == 0 { Proof::Yes } else { Proof::No }, "{}", case());
            }
        }
    }
    assert!(changed.min(decided) > generators().count() / 5, "{changed}, {decided}");
}

#[test]
fn text_and_views_give_back_the_same_expression() {
    for mut generator in generators() {
        let expr = generator.integer(4).expr();
        assert_eq!(parse(&expr.to_string()), expr);
        let rebuilt = match expr.view() {
            View::Const(value) => value.into(),
            View::Sym(sym) => sym.into(),
            View::Sum(terms) => terms.iter().sum(),
            View::Product(factors) => factors.iter().product(),
            View::Div(a, b) => a / b,
            View::Mod(a, b) => a % b,
            View::Min(a, b) => a.minimum(b),
            View::Max(a, b) => a.maximum(b),
            View::NonNegative(a) => a.greater_eq(0),
            View::IsZero(a) => a.equals(0),
            View::NonZero(a) => a.differs(0),
            View::And(all) => Expr::all(all),
            View::Or(any) => Expr::any(any),
            View::Select(condition, a, b) => condition.select(a, b),
            other => panic!("{other:?}"),
        };
        assert_eq!(rebuilt, expr);
    }
}

#[test]
fn substitution_and_factoring_agree_with_evaluation() {
    let x = symbols()[4];
    for mut generator in generators() {
        let (outer, inner) = (generator.integer(3), generator.integer(2));
        let (a, b) = (outer.expr(), inner.expr());
        let before = point(&mut generator.random);
        let mut after = before;
        after[4] = expected(&inner, &before).unwrap();
        if let Some(value) = expected(&outer, &after) {
            assert_eq!(eval(a.replace(x, b), &before), Some(value), "{a} with {b} at {before:?}");
        }
        if let Some((coefficient, rest)) = a.linear_in(x) {
            assert_eq!(eval(coefficient * x + rest, &before), eval(a, &before));
        }
        if let Some(quotient) = (a * b).exact_div(b) {
            assert_eq!(eval(quotient * b, &before), eval(a * b, &before));
        }
    }
}

#[test]
fn answers_do_not_depend_on_threads_or_on_earlier_questions() {
    let list = "i: n*s; j: min(s, 8); $x <= n";
    let (shared, alone) = (crate::facts(list), crate::facts(list));
    let answer =
        |facts: &Facts, seed| facts.simplify(Generator::new(seed).integer(3).expr()).to_string();
    let seeds = 1_000_000..1_000_300;
    let (forwards, mut backwards): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let other = scope.spawn(|| seeds.clone().rev().map(|seed| answer(&shared, seed)).collect());
        (seeds.clone().map(|seed| answer(&shared, seed)).collect(), other.join().unwrap())
    });
    backwards.reverse();
    assert_eq!(forwards, backwards);
    assert_eq!(forwards, seeds.map(|seed| answer(&alone, seed)).collect::<Vec<_>>());
}
