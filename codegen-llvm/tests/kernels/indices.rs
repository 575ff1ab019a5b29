//! Index expressions, scopes and loops.

use tensmith_ir::tir::{Rvalue, Stmt};
use tensmith_ir::{DType, Expr, Sym};

use crate::harness::{Writer, assert_kernel, at};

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
    let text = "
        kernel() task t {
          @source: i32[10] = argument 0
          @out: i32[8] = argument 1
          let d = t
          %a: i32 = @source[2*d + 1]
          @out[0] <- %a
          let d = d + 1
          %b: i32 = @source[2*d + 1]
          @out[1] <- %b
          for j in 0..2 {
            let d = t + 2
            %c: i32 = @source[2*d + 1]
            @out[j + 2] <- %c
            let d = j + 3
            %d: i32 = @source[2*d + 1]
            @out[j + 4] <- %d
          }
          %e: i32 = @source[2*d + 1]
          @out[6] <- %e
          for d in 0..1 {
            %f: i32 = @source[2*d + 1]
            @out[7] <- %f
          }
        }";
    let source: Vec<i64> = (10..20).collect();
    assert_kernel(text, &[], &[&source], &[&[11, 13, 15, 15, 17, 19, 13, 11]]);
}

#[test]
fn loops_and_branches_carry_assigned_variables() {
    let text = "
        kernel($n) task t {
          @out: i32[2] = argument 0
          %sum: i32 = 0
          %before: i32 = %sum
          for j in 0..$n {
            if j % 2 == 0 {
              %term: i32 = 100
              %next: i32 = %sum + %term
              %sum <- %next
            } else {
              %term: i32 = index(j)
              %next: i32 = %sum + %term
              %sum <- %next
            }
          }
          @out[0] <- %sum
          @out[1] <- %before
        }";
    for (n, total) in [(-2, 0), (0, 0), (1, 100), (5, 304)] {
        assert_kernel(text, &[n], &[], &[&[total, 0]]);
    }
}
