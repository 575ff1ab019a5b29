//! Makes a failing case small, by trying smaller ones for as long as they fail in the same way.

use tensmith::Compiler;
use tensmith_ir::{Builder, Function, NodeKind, Result, Rewriter, Value, Visit};

use crate::case::{Build, Case};
use crate::check::{Fault, Verdict};

/// The smallest case that was found to fail as `case` does, and its fault, in `attempts` calls of
/// `check` or fewer.
pub fn shrink(
    case: &Case,
    fault: &Fault,
    attempts: usize,
    mut check: impl FnMut(&Case) -> Verdict,
) -> (Case, Fault) {
    let mut smallest = (case.clone(), fault.clone());
    let mut tried = vec![case.clone()];
    loop {
        let smaller = candidates(&smallest.0).into_iter().find_map(|candidate| {
            if tried.len() > attempts || tried.contains(&candidate) {
                return None;
            }
            tried.push(candidate.clone());
            let found = check(&candidate).err().filter(|found| found.kind == fault.kind)?;
            Some((candidate, found))
        });
        match smaller {
            Some(smaller) => smallest = smaller,
            None => return smallest,
        }
    }
}

fn candidates(case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    if case.runs.len() > 1 {
        all.extend(case.runs.iter().map(|run| Case { runs: vec![run.clone()], ..case.clone() }));
    }
    all.push(Case { build: Build::Quick, ..case.clone() });
    if let Ok(function) = case.function() {
        let programs = simpler_programs(&function).into_iter().filter_map(|f| tidied(f.ok()?));
        let shorter = programs.filter(|program| program.len() < case.program.len());
        all.extend(shorter.map(|program| Case { program, ..case.clone() }));
    }
    all.push(Case { weights: None, ..case.clone() });
    all.push(Case { schedules: None, ..case.clone() });
    all.push(case.clone().for_target("host"));
    let mut change = |edit: &dyn Fn(&mut crate::case::Run)| {
        let mut changed = case.clone();
        edit(&mut changed.runs[0]);
        all.push(changed);
    };
    change(&|run| run.special = false);
    for (name, &size) in &case.runs[0].sizes {
        for smaller in [1, size / 2].into_iter().filter(|&smaller| 0 < smaller && smaller < size) {
            change(&|run| _ = run.sizes.insert(name.clone(), smaller));
        }
    }
    all
}

/// The text of `function` without dead code and unused inputs.
fn tidied(function: Function) -> Option<String> {
    let function = Compiler::new().run_passes(function, &["eliminate-dead-code"]).ok()?;
    let (uses, mut text) = (function.use_counts(), function.to_string());
    for input in function.inputs().iter().filter(|input| uses[input.value().index()] == 0) {
        let declaration = format!("%{}: {}", input.name(), function.ty(input.value()));
        let without = text
            .replacen(&declaration, "", 1)
            .replace("(, ", "(")
            .replace(", , ", ", ")
            .replace(", )", ")");
        // It may be the one that binds a symbol.
        if tensmith_ir::parse(&without, &tensmith_ops::registry()).is_ok() {
            text = without;
        }
    }
    Some(text)
}

/// With one value as the only output, with one node's result as an input, and with one node skipped.
fn simpler_programs(function: &Function) -> Vec<Result<Function>> {
    let nodes = function.body().nodes();
    let computed = nodes.iter().filter(|node| !matches!(node.kind(), NodeKind::Constant(_)));
    let inner = computed.flat_map(|node| node.outputs());
    let results: Vec<Value> = function.body().results().iter().chain(inner).copied().collect();
    let mut all: Vec<_> = results
        .iter()
        .map(|&value| Ok(function.clone().with_outputs([("y".to_owned(), value)])))
        .collect();
    let mut replace = |value: Value, new: &dyn Fn(&Rewriter<'_>, &mut Builder) -> Result<Value>| {
        all.push(function.rewrite(false, |rewriter, b, node| match node.outputs() == [value] {
            true => Ok(Visit::Replace(vec![new(rewriter, b)?])),
            false => Ok(Visit::Keep),
        }));
    };
    for &value in nodes.iter().rev().flat_map(|node| node.outputs()) {
        let name = (0..)
            .map(|n| format!("y{n}"))
            .find(|name| function.inputs().iter().all(|input| input.name() != name));
        replace(value, &|rewriter, b| {
            b.input(name.as_deref().unwrap_or_default(), rewriter.ty(value))
        });
    }
    function.body().walk(&mut |node| {
        let &[value] = node.outputs() else { return };
        if let Some(&input) =
            node.inputs().iter().find(|&&input| function.ty(input) == function.ty(value))
        {
            replace(value, &|rewriter, _| rewriter.value(input));
        }
    });
    all
}
