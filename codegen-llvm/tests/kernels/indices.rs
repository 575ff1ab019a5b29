//! Index expressions, scopes and loops.

use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{Rvalue, Stmt};
use tensmith_ir::{DType, Expr, Sym};

use crate::harness::{Writer, at, task};

/// Compares `exprs` of `x` and `y`, at each pair of `values`, with their evaluation where that fits.
fn assert_exprs([x, y]: [Sym; 2], values: &[i64], exprs: &[Expr]) {
    let mut w = Writer::new();
    let source = w.numbers(DType::I64, values.iter().copied());
    let pairs = || values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
    let expected: Vec<_> = exprs
        .iter()
        .map(|expr| {
            let value =
                |(a, b)| expr.eval(&|symbol| Some(if symbol == x { a } else { b })).unwrap();
            (w.zeroed(DType::I64, values.len().pow(2)), pairs().map(value).collect::<Vec<_>>())
        })
        .collect();
    w.repeat("j0", values.len(), |w, row| {
        let outer = w.load(at(source, row), 1);
        w.push(Stmt::Bind(x, outer));
        w.repeat("j1", values.len(), |w, column| {
            let inner = w.load(at(source, column), 1);
            w.push(Stmt::Bind(y, inner));
            for (&expr, (buffer, _)) in exprs.iter().zip(&expected) {
                let value = w.var(DType::I64, 1, Rvalue::Index(expr));
                w.push(Stmt::Store(at(*buffer, row * values.len() + column), value, None));
            }
        });
    });
    w.assert_gives(&expected);
}

#[test]
fn expressions_match_their_evaluation() {
    let signed = ([Sym::int("d0"), Sym::int("d1")], &[-13, -8, -3, -1, 0, 1, 2, 8, 13][..]);
    let sizes = ([Sym::size("d0"), Sym::size("d1")], &[0, 1, 2, 3, 8, 13, 1 << 20][..]);
    for (symbols, values) in [signed, sizes] {
        let [x, y] = symbols.map(Expr::from);
        let mut exprs = vec![
            x * x * y * 3 - x * 2 + y + 7,
            (x - 3).minimum(y) + x.maximum(y * 2),
            x.less(y).and(y.differs(2)).or(x.equals(8)).select(x + 1, y * x),
            (x + y - 2).within(x + 5),
        ];
        for (a, b) in [
            (x, y),
            (x - 5, y + 1),
            (x + y, 3 - y),
            (y - x, 4.into()),
            (x + y, 7.into()),
            (x, (-3).into()),
        ] {
            exprs.extend([a / b, a % b]);
        }
        assert_exprs(symbols, values, &exprs);
    }
}

#[test]
fn numbers_from_data_do_not_overflow() {
    let symbols = [Sym::int("d0"), Sym::int("d1")];
    let [x, y] = symbols.map(Expr::from);
    let exprs = [
        x.less(y),
        x.equals(y),
        (x + y).clamped(-9, 9),
        (x + y) / 4,
        (x + y) / 3,
        x % y,
        (x / y).minimum(5),
    ];
    assert_exprs(symbols, &[i64::MIN, -7, -1, 0, 5, i64::MAX], &exprs);
}

#[test]
fn a_name_may_be_given_again() {
    let mut w = Writer::new();
    let (source, out) = (w.numbers(DType::I32, 10..20), w.zeroed(DType::I32, 8));
    let name = Sym::size("d0");
    let copy = |w: &mut Writer, to: Expr| {
        let value = w.load(at(source, name * 2 + 1), 1);
        w.push(Stmt::Store(at(out, to), value, None));
    };
    w.push(Stmt::Define(name, task().into()));
    copy(&mut w, 0.into());
    w.push(Stmt::Define(name, task() + 1));
    copy(&mut w, 1.into());
    w.repeat("j0", 2, |w, j| {
        w.push(Stmt::Define(name, task() + 2));
        copy(w, j + 2);
        w.push(Stmt::Define(name, j + 3));
        copy(w, j + 4);
    });
    copy(&mut w, 6.into());
    w.repeat("d0", 1, |w, _| copy(w, 7.into()));
    w.assert_gives(&[(out, vec![11, 13, 15, 15, 17, 19, 13, 11])]);
}

#[test]
fn loops_and_branches_carry_assigned_variables() {
    for (n, total) in [(-2, 0), (0, 0), (1, 100), (5, 304)] {
        let mut w = Writer::new();
        let n = w.size(Sym::int("n"), n);
        let sum = w.var(DType::I32, 1, Rvalue::Const(0));
        let before = w.var(DType::I32, 1, Rvalue::Copy(sum));
        w.repeat("j0", n, |w, j| {
            let [then, otherwise] = [100.into(), j].map(|term| {
                w.block(|w| {
                    let term = w.var(DType::I32, 1, Rvalue::Index(term));
                    let next = w.var(DType::I32, 1, Rvalue::Binary(BinaryOp::Add, sum, term));
                    w.push(Stmt::Assign(sum, next));
                })
            });
            w.push(Stmt::If((j % 2).equals(0), then, otherwise));
        });
        let [sum, before] = [sum, before].map(|var| w.result(DType::I32, 1, Rvalue::Copy(var)));
        w.assert_gives(&[(sum, vec![total]), (before, vec![0])]);
    }
}
