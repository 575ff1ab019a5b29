//! The rewrites.

use std::sync::LazyLock;

use egg::{ENodeOrVar, Id, Pattern, PatternAst, Subst};

use super::Graph;
use super::language::Op;
use crate::Expr;
use crate::interning::with_permanent_table;

/// Each row is a pattern, an equal one, and the terms that must be at least 0 for that to be so.
/// `(*+ k x r)` is `k * x + r`. A number must be one of the constants that all tables share.
#[rustfmt::skip]
const TABLE: &[(&str, &str, &[&str])] = &[
    // Arithmetic moves into a choice.
    ("(*+ ?k (min ?a ?b) ?r)", "(min (*+ ?k ?a ?r) (*+ ?k ?b ?r))", &["?k"]),
    ("(*+ ?k (min ?a ?b) ?r)", "(max (*+ ?k ?a ?r) (*+ ?k ?b ?r))", &["(- 0 ?k)"]),
    ("(*+ ?k (max ?a ?b) ?r)", "(max (*+ ?k ?a ?r) (*+ ?k ?b ?r))", &["?k"]),
    ("(*+ ?k (max ?a ?b) ?r)", "(min (*+ ?k ?a ?r) (*+ ?k ?b ?r))", &["(- 0 ?k)"]),
    ("(*+ ?k (select ?c ?a ?b) ?r)", "(select ?c (*+ ?k ?a ?r) (*+ ?k ?b ?r))", &[]),
    ("(/ (min ?a ?b) ?d)", "(min (/ ?a ?d) (/ ?b ?d))", &["?d"]),
    ("(/ (max ?a ?b) ?d)", "(max (/ ?a ?d) (/ ?b ?d))", &["?d"]),
    ("(/ (select ?c ?a ?b) ?d)", "(select ?c (/ ?a ?d) (/ ?b ?d))", &[]),
    ("(% (min ?a ?b) ?d)", "(select (>=0 (- ?b ?a)) (% ?a ?d) (% ?b ?d))", &[]),
    ("(% (max ?a ?b) ?d)", "(select (>=0 (- ?a ?b)) (% ?a ?d) (% ?b ?d))", &[]),
    ("(% (select ?c ?a ?b) ?d)", "(select ?c (% ?a ?d) (% ?b ?d))", &[]),
    // A shared division moves out of one.
    ("(min (/ ?a ?d) (/ ?b ?d))", "(/ (min ?a ?b) ?d)", &["?d"]),
    ("(max (/ ?a ?d) (/ ?b ?d))", "(/ (max ?a ?b) ?d)", &["?d"]),
    // Choices move through each other.
    ("(min (max ?a ?b) ?x)", "(max (min ?a ?x) (min ?b ?x))", &[]),
    ("(max (min ?a ?b) ?x)", "(min (max ?a ?x) (max ?b ?x))", &[]),
    ("(min (select ?c ?a ?b) ?x)", "(select ?c (min ?a ?x) (min ?b ?x))", &[]),
    ("(max (select ?c ?a ?b) ?x)", "(select ?c (max ?a ?x) (max ?b ?x))", &[]),
    ("(select (>=0 ?e) ?a ?b)", "(min ?a ?b)", &["(- (- ?b ?a) ?e)", "(- ?e (- (- ?b ?a) 1))"]),
    ("(select (>=0 ?e) ?a ?b)", "(max ?a ?b)", &["(- (- ?a ?b) ?e)", "(- ?e (- (- ?a ?b) 1))"]),
    // Comparisons move into a choice, or through a division.
    ("(>=0 (min ?a ?b))", "(&& (>=0 ?a) (>=0 ?b))", &[]),
    ("(>=0 (max ?a ?b))", "(|| (>=0 ?a) (>=0 ?b))", &[]),
    ("(>=0 (select ?c ?a ?b))", "(select ?c (>=0 ?a) (>=0 ?b))", &[]),
    ("(==0 (select ?c ?a ?b))", "(select ?c (==0 ?a) (==0 ?b))", &[]),
    ("(==0 (min ?a 0))", "(>=0 ?a)", &[]),
    ("(==0 (max ?a 0))", "(>=0 (- 0 ?a))", &[]),
    ("(>=0 (/ ?x ?d))", "(>=0 ?x)", &["(- ?d 1)"]),
    ("(>=0 (*+ 1 (/ ?x ?d) ?r))", "(>=0 (*+ ?d ?r ?x))", &["(- ?d 1)"]),
    ("(>=0 (*+ -1 (/ ?x ?d) ?r))", "(>=0 (*+ ?d ?r (- (- ?d 1) ?x)))", &["(- ?d 1)"]),
    // Quotient and remainder stand in for each other.
    ("(*+ ?k (% ?x ?d) ?r)", "(*+ ?k (*+ (- 0 ?d) (/ ?x ?d) ?x) ?r)", &[]),
    ("(*+ ?k (/ ?x ?d) ?r)", "(*+ (/ ?k ?d) (- ?x (% ?x ?d)) ?r)", &["(% ?k ?d)", "(- 0 (% ?k ?d))"]),
];

pub(super) struct Rule {
    pub from: Pattern<Op>,
    to: PatternAst<Op>,
    non_negative: Vec<PatternAst<Op>>,
}

pub(super) static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let parse = |text: &str| text.parse().expect("the table holds valid patterns");
    let rule = |&(from, to, non_negative): &(&str, &str, &[&str])| Rule {
        from: Pattern::new(parse(from)),
        to: parse(to),
        non_negative: non_negative.iter().map(|text| parse(text)).collect(),
    };
    with_permanent_table(|| TABLE.iter().map(rule).collect())
});

impl Rule {
    /// Adds the right-hand side to `class` if the conditions are proved. True if that was news.
    pub fn apply(&self, graph: &mut Graph<'_>, class: Id, bindings: &Subst) -> bool {
        let scope = graph.analysis.0;
        let holds = |condition: &PatternAst<Op>| {
            let mut values: Vec<Expr> = Vec::new();
            for node in condition.as_ref() {
                values.push(match node {
                    ENodeOrVar::Var(var) => graph[bindings[*var]].data.expr,
                    ENodeOrVar::ENode(op) => op.build(scope, &|id| values[usize::from(id)]),
                });
            }
            values.last().is_some_and(|value| scope.proves(&value.poly()))
        };
        if !self.non_negative.iter().all(holds) {
            return false;
        }
        let rewritten = graph.add_instantiation(&self.to, bindings);
        graph.union(class, rewritten)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use egg::Var;

    use super::*;
    use crate::rules::FREE;

    /// On constants the constructors only fold, and the property tests check that separately.
    fn evaluate(pattern: &PatternAst<Op>, bindings: &BTreeMap<Var, i64>) -> i64 {
        let mut values: Vec<Expr> = Vec::new();
        for node in pattern.as_ref() {
            values.push(match node {
                ENodeOrVar::Var(var) => bindings[var].into(),
                ENodeOrVar::ENode(op) => op.build(FREE, &|id| values[usize::from(id)]),
            });
        }
        values.last().and_then(|value| value.as_const()).unwrap()
    }

    #[test]
    fn every_rule_agrees_with_evaluation() {
        let mut random = fastrand::Rng::with_seed(1);
        for rule in RULES.iter() {
            let mut applied = 0;
            for _ in 0..4000 {
                let vars = rule.from.vars().into_iter();
                let bindings = vars.map(|var| (var, random.i64(-6..=6))).collect();
                if rule.non_negative.iter().all(|condition| evaluate(condition, &bindings) >= 0) {
                    let (from, to) = (&rule.from.ast, &rule.to);
                    let values = [from, to].map(|side| evaluate(side, &bindings));
                    assert_eq!(values[0], values[1], "{from} => {to} at {bindings:?}");
                    applied += 1;
                }
            }
            assert!(applied > 100, "{} hardly ever applies", rule.from);
        }
    }
}
