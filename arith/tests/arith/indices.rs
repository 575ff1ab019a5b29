//! The index arithmetic that the compiler relies on.

use tensmith_arith::{Expr, Facts, Proof, Sym};

use crate::{facts, parse};

fn assert_simplifies(cases: &[(&str, &str, &str)]) {
    let wrong = cases.iter().filter_map(|&(given, text, expected)| {
        let found = facts(given).simplify(parse(text));
        (found != parse(expected)).then(|| format!("{text} given {given}: {found}, not {expected}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

fn linearise(indices: &[Expr], dims: &[Expr]) -> Expr {
    indices.iter().zip(dims).fold(0.into(), |flat, (&index, &dim)| flat * dim + index)
}

fn delinearise(flat: Expr, dims: &[Expr]) -> Vec<Expr> {
    let stride = |axis: usize| dims[axis + 1..].iter().product::<Expr>();
    (0..dims.len()).map(|axis| flat / stride(axis) % dims[axis]).collect()
}

#[test]
fn reshapes_and_back_leave_no_division() {
    let groupings = [
        "b; S; 12; 32",
        "b*S; 384",
        "b*12; S; 32",
        "b; 12; S; 32",
        "b; S*384",
        "b*S*384",
        "b; 384; S",
        "S; 6; b; 64",
        "b; 3; 4*S; 32",
    ];
    for length in
        ["s", "7", "(p + 1)", "(p + s)", "((h + 1) / 2)", "((h - 3) / 2 + 1)", "max(u, 1)"]
    {
        let dims = |list: &str| list.replace('S', length).split(';').map(parse).collect::<Vec<_>>();
        for (from, to) in
            groupings.iter().flat_map(|from| groupings.map(|to| (dims(from), dims(to))))
        {
            let mut facts = Facts::default();
            let loops: Vec<Sym> =
                (0..from.len()).map(|axis| Sym::size(&format!("i{axis}"))).collect();
            loops.iter().zip(&from).for_each(|(&sym, &dim)| facts.bind(sym, dim));
            let loops: Vec<Expr> = loops.into_iter().map(Expr::from).collect();
            let flat = linearise(&loops, &from);
            let simplified =
                |indices: &[Expr]| indices.iter().map(|&it| facts.simplify(it)).collect::<Vec<_>>();
            let inner = delinearise(flat, &to);
            for inner in [simplified(&inner), inner] {
                let again = linearise(&inner, &to);
                assert_eq!(facts.simplify(again), flat, "{from:?} to {to:?} by {inner:?}");
                assert_eq!(simplified(&delinearise(again, &from)), loops, "{from:?} to {to:?}");
            }
        }
    }
}

#[test]
fn symbolic_strides_divide() {
    for length in ["s", "(p + 1)", "((h + 1) / 2)", "max(u, 1)", "((h - 2)*(w - 2))"] {
        for (given, text, expected) in [
            ("m: S", "(o*S + m) / S", "o"),
            ("m: S", "(o*S + m) % S", "m"),
            ("m: S", "(o*S + S - 1 - m) / S", "o"),
            ("j: S; k: 384", "(i*S*384 + j*384 + k) / (384*S)", "i"),
            ("j: S", "(i*S + j) / (12*S)", "i / 12"),
            ("j: S", "((x / S) % 12)*S + x % S", "x % (12*S)"),
            ("j: S", "(x % (12*S)) / S", "(x / S) % 12"),
            ("r: b*S", "r % (b*S)", "r"),
            ("r: b*S", "(r / S) % b", "r / S"),
            ("b*S != 0", "(384*b*S) / (32*b*S)", "12"),
        ] {
            let [given, text, expected] = [given, text, expected].map(|it| it.replace('S', length));
            assert_simplifies(&[(&given, &text, &expected)]);
        }
    }
}

#[test]
fn lanes_stay_together() {
    assert_simplifies(&[
        ("lane: 8", "(8*t + lane) / 32", "t / 4"),
        ("lane: 8", "(8*t + lane) % 32", "8*(t % 4) + lane"),
        ("lane: 8", "(24*p + 8 + lane) / 24", "p"),
        ("lane: 8", "(24*p + 8 + lane) % 32 - (24*p + 8) % 32", "lane"),
        ("lane: 8", "((8*t + lane) / 32) % 12 - ((8*t) / 32) % 12", "0"),
        ("lane: 8", "(8*t + lane) % (64*s) - (8*t) % (64*s)", "lane"),
        ("lane: 8", "(8*t + lane) / (64*p + 64) - (8*t) / (64*p + 64)", "0"),
        ("lane: 8; t: n", "8*t + lane < 8*n", "1"),
        ("lane: 8; t: n / 8", "8*t + lane < n", "1"),
        ("t: (n + 7) / 8", "8*t < n", "1"),
        ("t: (n + 7) / 8; lane: min(8, n - 8*t)", "8*t + lane < n", "1"),
        ("lane: n % 8", "8*(n / 8) + lane < n", "1"),
    ]);
}

#[test]
fn guards_and_choices() {
    assert_simplifies(&[
        ("oh: h; kh: 3", "0 <= 2*oh + kh - 3", "2*oh + kh >= 3"),
        ("oh: h; kh: 3", "oh + kh < h + 2", "1"),
        ("oh: (h - 3) / 2 + 1; kh: 3", "2*oh + kh < h", "1"),
        ("i: min(seq, 512)", "i < seq && i < 512 && seq > 0", "1"),
        ("i: s", "select(s == 1, 0, i)", "i"),
        ("i: max(a, b); a == b", "select(a == 1, 0, i)", "i"),
        ("seq <= 512", "min(seq, 512)", "seq"),
        ("", "select(i < n, min(i, n), max(i, n) + 1)", "select(i < n, i, i + 1)"),
        ("", "select(i < n, i, n)", "min(i, n)"),
        ("$x >= 0", "select($x < 0, $x + n, $x)", "$x"),
        ("n == 2*m", "n / 2", "m"),
        ("total == past + seq", "total - past", "seq"),
        ("a <= b; b <= c", "max(a, c)", "c"),
        ("4*(n / 4) == n", "n % 4", "0"),
        ("n % 4 == 0", "4*(n / 4) == n", "1"),
        ("b*s <= 100", "2*b*s < 300", "1"),
    ]);
}

#[test]
fn proofs_have_three_answers() {
    let facts = facts("i: n; a == 1 || a == n");
    for (condition, expected) in [
        ("i < n", Proof::Yes),
        ("i >= n", Proof::No),
        ("i < 5", Proof::Unknown),
        ("a == n || a == 1", Proof::Yes),
        ("m < 5 || m > 3", Proof::Yes),
        ("m > 5 && m < 3", Proof::No),
    ] {
        assert_eq!(facts.prove(parse(condition)), expected, "{condition}");
    }
}

#[test]
fn ranges_see_dependent_terms() {
    for (given, text, min, max) in [
        ("", "min(p + 1, 1024) - min(p, 1024)", 0, 1),
        ("j: 384*s", "j / (32*s)", 0, 11),
        ("oh: 56; kh: 3", "2*oh + kh - 3", -3, 109),
    ] {
        let range = facts(given).range(parse(text));
        assert_eq!((range.min(), range.max()), (Some(min), Some(max)), "{text}");
    }
}
