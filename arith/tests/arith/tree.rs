//! Random expressions as plain trees, with an evaluator that shares no code with the crate.

use fastrand::Rng;
use tensmith_arith::{Expr, Sym};

/// Sizes, then signed symbols.
pub fn symbols() -> [Sym; 6] {
    let [n, s, i, j] = ["n", "s", "i", "j"].map(Sym::size);
    [n, s, i, j, Sym::int("x"), Sym::int("y")]
}

pub type Point = [i64; 6];

pub fn point(random: &mut Rng) -> Point {
    let limit = [2, 5, 30][random.usize(..3)];
    symbols().map(|sym| random.i64(if sym.is_size() { 0 } else { -limit }..=limit))
}

pub fn eval(expr: Expr, point: &Point) -> Option<i64> {
    let symbols = symbols();
    expr.eval(&|sym| symbols.iter().position(|&it| it == sym).map(|at| point[at]))
}

#[derive(Clone, Debug)]
pub enum Tree {
    Const(i64),
    Sym(usize),
    Op(&'static str, Vec<Tree>),
}

const ARITHMETIC: [&str; 14] =
    ["+", "+", "+", "-", "-", "*", "*", "/", "/", "%", "%", "min", "max", "ceil"];
const RELATIONS: [&str; 7] = ["<", "<=", ">", ">=", "==", "!=", "within"];

fn op<const N: usize>(name: &'static str, operands: [&Tree; N]) -> Tree {
    Tree::Op(name, operands.map(Tree::clone).into())
}

/// Draws trees that often repeat their parts, since that is what the rules look for.
pub struct Generator {
    pub random: Rng,
    pub extremes: bool,
    earlier: Vec<Tree>,
}

impl Generator {
    pub fn new(seed: u64) -> Generator {
        Generator { random: Rng::with_seed(seed), extremes: false, earlier: Vec::new() }
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())].clone()
    }

    fn leaf(&mut self) -> Tree {
        match self.random.u32(..10) {
            0 if self.extremes => {
                Tree::Const(self.pick(&[i64::MIN, i64::MAX, 1 << 48, -(1 << 62)]))
            }
            0..4 => Tree::Const(self.pick(&[-4, -3, -1, 0, 1, 1, 2, 2, 3, 4, 6, 8, 12])),
            _ => Tree::Sym(self.random.usize(..6)),
        }
    }

    pub fn integer(&mut self, depth: u32) -> Tree {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        let tree = match self.random.u32(..20) {
            0..2 => self.leaf(),
            2..5 if !self.earlier.is_empty() => self.pick(&self.earlier.clone()),
            5 => op("select", [&self.condition(depth), &self.integer(depth), &self.integer(depth)]),
            6 => self.condition(depth),
            7 => op(self.pick(&["neg", "abs", "!"]), [&self.integer(depth)]),
            8..11 => self.index(depth),
            _ => op(self.pick(&ARITHMETIC), [&self.integer(depth), &self.integer(depth)]),
        };
        if depth < 2 {
            self.earlier.push(tree.clone());
        }
        tree
    }

    /// The shapes that reshapes give, with any values in the places of sizes and indices.
    fn index(&mut self, depth: u32) -> Tree {
        let (x, y, d) = (self.integer(depth), self.leaf(), self.leaf());
        let c = self.integer(depth.min(1));
        let (low, high) = (op("%", [&x, &c]), op("/", [&x, &c]));
        let (flat, both) = (op("+", [&op("*", [&x, &c]), &y]), op("*", [&c, &d]));
        let split = self.pick(&["/", "%"]);
        match self.random.u32(..6) {
            0 => op("+", [&low, &op("*", [&c, &high])]),
            1 => op("+", [&low, &op("*", [&c, &op("%", [&high, &d])])]),
            2 => op(split, [&flat, &c]),
            3 => op(split, [&flat, &both]),
            4 => op(split, [&op("%", [&x, &both]), &c]),
            _ => op(split, [&op("+", [&high, &y]), &d]),
        }
    }

    pub fn condition(&mut self, depth: u32) -> Tree {
        match depth.checked_sub(1) {
            Some(less) if self.random.u32(..4) == 0 => {
                op(self.pick(&["&&", "||"]), [&self.condition(less), &self.condition(less)])
            }
            _ => {
                let right = self.integer(depth.saturating_sub(1));
                op(self.pick(&RELATIONS), [&self.integer(depth), &right])
            }
        }
    }
}

fn floor_div(a: i128, b: i128) -> Option<i128> {
    match b {
        0 => Some(0),
        1.. => Some(a.div_euclid(b)),
        _ => Some(a.checked_neg()?.div_euclid(b.checked_neg()?)),
    }
}

impl Tree {
    pub fn value(&self, point: &Point) -> Option<i128> {
        let (name, operands) = match self {
            Tree::Const(value) => return Some((*value).into()),
            Tree::Sym(index) => return Some(point[*index].into()),
            Tree::Op(name, operands) => (*name, operands),
        };
        let values: Option<Vec<i128>> = operands.iter().map(|it| it.value(point)).collect();
        Some(match (name, &values?[..]) {
            ("neg", &[a]) => a.checked_neg()?,
            ("abs", &[a]) => a.checked_abs()?,
            ("!", &[a]) => (a == 0).into(),
            ("+", &[a, b]) => a.checked_add(b)?,
            ("-", &[a, b]) => a.checked_sub(b)?,
            ("*", &[a, b]) => a.checked_mul(b)?,
            ("/", &[a, b]) => floor_div(a, b)?,
            ("%", &[a, b]) => a.checked_sub(b.checked_mul(floor_div(a, b)?)?)?,
            ("ceil", &[a, b]) => floor_div(a.checked_neg()?, b)?.checked_neg()?,
            ("min", &[a, b]) => a.min(b),
            ("max", &[a, b]) => a.max(b),
            ("<", &[a, b]) => (a < b).into(),
            ("<=", &[a, b]) => (a <= b).into(),
            (">", &[a, b]) => (a > b).into(),
            (">=", &[a, b]) => (a >= b).into(),
            ("==", &[a, b]) => (a == b).into(),
            ("!=", &[a, b]) => (a != b).into(),
            ("within", &[a, b]) => (0..b).contains(&a).into(),
            ("&&", &[a, b]) => (a != 0 && b != 0).into(),
            ("||", &[a, b]) => (a != 0 || b != 0).into(),
            ("select", &[0, _, b]) => b,
            ("select", &[_, a, _]) => a,
            _ => unreachable!("{name}"),
        })
    }

    pub fn expr(&self) -> Expr {
        let (name, operands) = match self {
            Tree::Const(value) => return (*value).into(),
            Tree::Sym(index) => return symbols()[*index].into(),
            Tree::Op(name, operands) => (*name, operands),
        };
        match (name, &operands.iter().map(Tree::expr).collect::<Vec<_>>()[..]) {
            ("neg", &[a]) => -a,
            ("abs", &[a]) => a.abs(),
            ("!", &[a]) => !a,
            ("+", &[a, b]) => a + b,
            ("-", &[a, b]) => a - b,
            ("*", &[a, b]) => a * b,
            ("/", &[a, b]) => a / b,
            ("%", &[a, b]) => a % b,
            ("ceil", &[a, b]) => a.ceil_div(b),
            ("min", &[a, b]) => a.minimum(b),
            ("max", &[a, b]) => a.maximum(b),
            ("<", &[a, b]) => a.less(b),
            ("<=", &[a, b]) => a.less_eq(b),
            (">", &[a, b]) => a.greater(b),
            (">=", &[a, b]) => a.greater_eq(b),
            ("==", &[a, b]) => a.equals(b),
            ("!=", &[a, b]) => a.differs(b),
            ("within", &[a, b]) => a.within(b),
            ("&&", &[a, b]) => a.and(b),
            ("||", &[a, b]) => a.or(b),
            ("select", &[condition, a, b]) => condition.select(a, b),
            _ => unreachable!("{name}"),
        }
    }
}
