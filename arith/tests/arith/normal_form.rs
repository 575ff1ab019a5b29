//! What holds without facts.

use tensmith_arith::{Expr, Sym};

use crate::parse;

#[test]
fn constructors_fold() {
    for (text, expected) in [
        ("1 + batch + batch", "2*batch + 1"),
        ("min(seq, 9223372036854775807)", "seq"),
        ("max($x, -9223372036854775808)", "$x"),
        ("$x >= -9223372036854775808", "1"),
        ("$x == -9223372036854775808", "$x == -9223372036854775808"),
        ("max(0, b)", "b"),
        ("max(max(b, a), b)", "max(a, b)"),
        ("min(min(s, 5), 3)", "min(s, 3)"),
        ("min(max($x, s), s)", "s"),
        ("seq < 0", "0"),
        ("(4*a + 3) / 4", "a"),
        ("(8*a + b) % 4", "b % 4"),
        ("(x / a) / b", "x / (a*b)"),
        ("((h - 1) / 2 + 1 - 1) / 2 + 1", "(h + 3) / 4"),
        ("7 / -2 + 7 % -2", "-5"),
        ("x / 0 + x % 0", "x"),
        ("k*(32*(x / 32) + x % 32)", "k*x"),
        ("(p + 1)*(x / (p + 1)) + x % (p + 1)", "x"),
        ("s*((i*s + j) / s) + (i*s + j) % s", "i*s + j"),
        ("((x / s) % 12)*s + x % s", "x % (12*s)"),
        ("(x % (12*s)) / s", "(x / s) % 12"),
        ("select(a < b, c, c)", "c"),
        ("select(s == -1, x, s)", "s"),
        ("select(s == 0, 0, s)", "s"),
        ("select(s != 1, s, 1)", "s"),
        ("select(a < b, 3, 5) == 5", "b <= a"),
        ("4*a < 8*b + 3", "a <= 2*b"),
        ("2*a == 2*b + 1", "0"),
        ("!(a < b && c == 1)", "b <= a || c != 1"),
        ("a < b || a >= b", "1"),
    ] {
        assert_eq!(parse(text).to_string(), expected, "{text}");
    }
}

#[test]
fn polynomials_divide_and_split() {
    let divide = |a, b| parse(a).exact_div(parse(b));
    assert_eq!(divide("384*b*s", "32*s"), Some(parse("12*b")));
    assert_eq!(divide("b*p + b", "p + 1"), Some(parse("b")));
    assert_eq!(divide("a*a - b*b", "a + b"), Some(parse("a - b")));
    assert_eq!([divide("b*p + 1", "p"), divide("3*b", "2"), divide("0", "0")], [None; 3]);
    let i = Sym::size("i");
    assert_eq!(parse("i*s + 2*i + j / 4").linear_in(i), Some((parse("s + 2"), parse("j / 4"))));
    assert_eq!([parse("i*i").linear_in(i), parse("i + i / 2").linear_in(i)], [None; 2]);
}

#[test]
fn substitution_is_simultaneous() {
    let [a, b] = ["a", "b"].map(Sym::size);
    let swapped = (a - 2 * b).substitute(&|sym| Some(if sym == a { b } else { a }.into()));
    assert_eq!(swapped, b - 2 * a);
}

#[test]
fn any_name_parses_back() {
    for name in ["", "min", "2d", "a b", "unk__1.x", "\"\\", "line\nbreak", "größe", "$x"] {
        for sym in [Sym::size(name), Sym::int(name)] {
            assert_eq!(parse(&(sym + 1).to_string()), sym + 1);
        }
    }
}

#[test]
fn a_prefix_ends_where_other_syntax_begins() {
    for rest in [", 4]", ">", " -> f32", " %value = add", "\n- 1", " // note", " = 3", ") + 1"] {
        assert_eq!(Expr::parse_prefix(&format!("past + 1{rest}")), Ok((parse("past + 1"), rest)));
    }
    for text in ["", "a +", "(a", "min(a)", "a b", "\"a", "$", "1.5", "99999999999999999999"] {
        assert!(text.parse::<Expr>().is_err(), "{text}");
    }
}
