//! Tests of the public interface.

mod indices;
mod limits;
mod normal_form;
mod properties;
mod tree;

use tensmith_arith::{Expr, Facts, Sym};

fn parse(text: &str) -> Expr {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Facts from a list such as `i: n; j: 8; n >= 4`, where `i: n` binds `i` below `n`.
fn facts(list: &str) -> Facts {
    let mut facts = Facts::default();
    for fact in list.split(';').filter(|fact| !fact.is_empty()) {
        match fact.split_once(':') {
            Some((name, extent)) => facts.bind(Sym::size(name.trim()), parse(extent)),
            None => facts.assume(parse(fact)),
        }
    }
    facts
}
