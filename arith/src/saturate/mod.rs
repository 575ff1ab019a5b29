//! Equality saturation, for rewrites that pay off only in some expressions.
//!
//! Moving a sum into a minimum, or spelling out a remainder, makes an expression larger unless
//! something then cancels, so the normal form cannot do either. Here egg tries them. There are no
//! rules for commutativity or associativity: each class carries its cheapest normal form instead,
//! and classes with the same normal form are merged.

mod language;
mod opening;
mod rules;

use egg::{Analysis, DidMerge, EGraph, Id, Language, Searcher};
use rustc_hash::FxHashSet;

use crate::Expr;
use crate::node::Kind;
use crate::rules::Scope;
use language::Op;
use rules::RULES;

const MAX_NODES: usize = 200;
const MAX_ITERATIONS: usize = 4;

/// Of a larger expression only the parts are searched.
const MAX_SEARCHED_WEIGHT: u32 = 64;

/// The cheapest expression found that equals `expr`, which is in normal form. `part` improves the
/// parts of an expression that is not searched as a whole.
pub(crate) fn improve(scope: Scope<'_>, expr: Expr, part: &mut dyn FnMut(Expr) -> Expr) -> Expr {
    if expr.0.weight <= MAX_SEARCHED_WEIGHT && opening::exists(expr) {
        return search(scope, expr);
    }
    if expr.kind().children().into_iter().all(|child| part(child) == child) {
        return expr;
    }
    scope.rebuild(expr, part).known().unwrap_or(expr)
}

/// Runs the rules. egg's own runner reads a clock, which is slow to start and not needed.
fn search(scope: Scope<'_>, expr: Expr) -> Expr {
    let mut graph = Graph::new(NormalForms(scope));
    let root = graph.add(Op::Leaf(expr));
    let mut unfolded = FxHashSet::default();
    for _ in 0..MAX_ITERATIONS {
        unfold(&mut graph, &mut unfolded);
        let matches: Vec<_> = RULES.iter().map(|rule| rule.from.search(&graph)).collect();
        let mut changed = false;
        for (rule, matches) in RULES.iter().zip(matches) {
            for found in matches {
                for bindings in &found.substs {
                    if graph.total_size() < MAX_NODES {
                        changed |= rule.apply(&mut graph, found.eclass, bindings);
                    }
                }
            }
        }
        graph.rebuild();
        if !changed || graph[root].data.cost == 0 {
            break;
        }
    }
    let best = graph[root].data;
    if best.cost < cost(expr) { best.expr } else { expr }
}

/// Adds the structure of each new normal form to its class, for the rules to match.
fn unfold(graph: &mut Graph<'_>, unfolded: &mut FxHashSet<Expr>) {
    graph.rebuild();
    let forms = graph.classes().filter_map(|class| Some((class.id, class.data.expr.known()?)));
    let mut pending: Vec<(Id, Expr)> = forms.collect();
    while let Some((class, expr)) = pending.pop() {
        if graph.total_size() >= MAX_NODES || !unfolded.insert(expr) {
            continue;
        }
        let leaf = graph.add(Op::Leaf(expr));
        graph.union(class, leaf);
        let spellings = Op::spellings(expr, &mut |child| {
            let id = graph.add(Op::Leaf(child));
            pending.push((id, child));
            id
        });
        for spelling in spellings {
            let id = graph.add(spelling);
            graph.union(class, id);
        }
    }
    graph.rebuild();
}

type Graph<'a> = EGraph<Op, NormalForms<'a>>;

/// The analysis that gives each class its cheapest normal form.
struct NormalForms<'a>(Scope<'a>);

#[derive(Clone, Copy, Debug)]
struct Best {
    expr: Expr,
    cost: u64,
}

impl Analysis<Op> for NormalForms<'_> {
    type Data = Best;

    fn make(graph: &mut EGraph<Op, Self>, op: &Op, _: Id) -> Best {
        let expr = if op.any(|child| graph[child].data.expr.is_unknown()) {
            Expr::unknown()
        } else {
            op.build(graph.analysis.0, &|child| graph[child].data.expr)
        };
        Best { expr, cost: cost(expr) }
    }

    fn merge(&mut self, kept: &mut Best, other: Best) -> DidMerge {
        if other.cost < kept.cost {
            *kept = other;
            return DidMerge(true, false);
        }
        DidMerge(false, kept.expr != other.expr)
    }
}

/// Roughly the cycles that evaluation takes.
fn cost(expr: Expr) -> u64 {
    let own = match expr.kind() {
        Kind::Unknown => return u64::MAX,
        Kind::Const(_) | Kind::Sym(_) => return 0,
        Kind::Sum(sum) => {
            let products = sum.variable_terms().iter();
            let products =
                products.map(|t| t.factors.len() - usize::from(t.coefficient.abs() == 1));
            (sum.terms().len() - 1 + products.sum::<usize>()).max(1) as u64
        }
        Kind::Div(..) => 8,
        Kind::Mod(..) => 9,
        Kind::Min(..) | Kind::Max(..) | Kind::Select(..) => 3,
        Kind::NonNegative(_) | Kind::IsZero(_) | Kind::NonZero(_) => 1,
        Kind::And(operands) | Kind::Or(operands) => operands.len() as u64,
    };
    own + expr.kind().children().into_iter().map(cost).sum::<u64>()
}
