//! Random programs. Each is a few steps, and a step is a recipe that applies some operators to
//! values that earlier steps made.

/// Attributes, written as in the text form.
macro_rules! attrs {
    ($($name:ident = $value:expr),* $(,)?) => {
        &[$((stringify!($name), tensmith_ir::AttrValue::to_attr(&$value))),*]
    };
}

mod control;
mod elementwise;
mod images;
mod indexing;
mod layers;
mod layout;
mod maker;
mod rewritten;
mod special;
mod structured;

use std::collections::BTreeSet;

use fastrand::Rng;
use tensmith_ir::{Builder, DType, Expr, Function, NodeKind, Region, Result, Sym, Value, Visit};

use crate::case::{Build, Case, Run};
use maker::Maker;

/// Adds nodes, and gives the value that the next step may go on from.
type Recipe = fn(&mut Maker, &mut Builder) -> Result<Value>;

/// Recipes, each with how often it is chosen.
type Recipes = &'static [(u32, Recipe)];

const FAMILIES: &[Recipes] = &[
    elementwise::RECIPES,
    layout::RECIPES,
    layers::RECIPES,
    images::RECIPES,
    indexing::RECIPES,
    special::RECIPES,
    control::RECIPES,
    rewritten::RECIPES,
    structured::RECIPES,
];

/// Besides the host: each width of vector, number of registers and kind of integer product.
const TARGETS: &[&str] = &[
    "x86-64-v2",
    "x86-64-v3",
    "x86-64-v3",
    "x86-64-v3+avxvnni",
    "x86-64-v4",
    "x86-64-v4+avx512vnni",
    "aarch64+dotprod",
];

const SYMBOLS: [&str; 3] = ["n", "m", "k"];

/// The most terms that the interpreter should have to evaluate in one run.
const MAX_WORK: i64 = 2_000_000;

/// The same for most programs. The rest have sizes that make many tasks and blocks.
const USUAL_WORK: i64 = 150_000;

/// The case for `seed`, and the names of the operators that went into it.
pub fn generate(seed: u64) -> (Case, BTreeSet<&'static str>) {
    let mut random = Rng::with_seed(seed);
    let run = |random: &mut Rng, sizes: [&[u64]; 3], special| {
        let sizes = SYMBOLS
            .iter()
            .zip(sizes)
            .map(|(name, all)| (name.to_string(), all[random.usize(..all.len())]));
        Run { sizes: sizes.collect(), seed, special }
    };
    let (edge, special) = (&[0, 1, 1, 1, 2, 3, 5, 8, 9], random.bool());
    let (sizes, budget): ([&[u64]; 3], _) = match random.u8(..16) {
        0 => ([&[2, 3, 37], &[26, 41, 75], &[64, 101, 263, 1030]], MAX_WORK),
        _ => ([&[1, 2, 3, 5], &[4, 6, 7, 9, 13, 17], &[7, 8, 16, 17, 25, 33, 49]], USUAL_WORK),
    };
    let mut runs =
        vec![run(&mut random, sizes, false), run(&mut random, [edge, edge, edge], special)];
    // A builder cannot take a step back, so the program is made again without a step that fails.
    let (mut steps, wanted) = (Vec::new(), random.usize(1..=9));
    let mut best = (String::new(), BTreeSet::new(), Vec::new());
    while steps.len() < wanted {
        steps.push(random.u64(..));
        match program(seed, &steps) {
            Ok((function, names)) if is_worth_running(&function, &runs, budget) => {
                best = (function.to_string(), names, function.body().binds().to_vec())
            }
            _ => _ = steps.pop(),
        }
    }
    let (text, operators, symbols) = best;
    // Once a program is compiled, runs are cheap. Each size in turn is 0, whether or not that fails.
    for name in SYMBOLS {
        let mut empty = runs[0].clone();
        empty.sizes.insert(name.to_owned(), 0);
        let symbol = Sym::size(name);
        runs.extend(symbols.contains(&symbol).then_some(empty));
    }
    let target = if random.bool() { "host" } else { TARGETS[random.usize(..TARGETS.len())] };
    let build = match random.u8(..50) {
        0 => Build::Checked,
        1..=10 => Build::Unchecked,
        _ => Build::Quick,
    };
    let weights = [DType::F16, DType::BF16].get(random.usize(..20)).copied();
    let schedules = (random.u8(..4) > 0).then_some(seed);
    let target = target.to_owned();
    (Case { target, build, weights, schedules, runs, program: text }, operators)
}

fn program(seed: u64, steps: &[u64]) -> Result<(Function, BTreeSet<&'static str>)> {
    let (mut b, mut maker) = (Builder::new("case"), Maker::new(seed));
    for &step in steps {
        maker.random.seed(step);
        maker.step(&mut b)?;
    }
    let outputs = maker.outputs().into_iter().enumerate();
    Ok((b.finish(outputs.map(|(n, value)| (format!("out{n}"), value)))?, maker.operators))
}

/// Whether the runs are quick, and pass the checks on their sizes.
fn is_worth_running(function: &Function, runs: &[Run], budget: i64) -> bool {
    let lowered = function.rewrite(false, |_, b, _| {
        b.set_keeping_names(false);
        Ok(Visit::Keep)
    });
    // If it cannot be lowered, that is a fault to report.
    let Ok(lowered) = lowered else { return true };
    runs.iter().all(|run| {
        let inputs = function.inputs().iter().map(|input| function.ty(input.value()).sizes());
        let fits = |dims: Vec<Expr>| {
            let sizes = dims
                .iter()
                .map(|dim| dim.eval(&|symbol| run.size(symbol)).filter(|&size| size >= 0));
            sizes.product::<Option<i64>>().is_some_and(|count| count <= budget)
        };
        inputs.into_iter().all(fits) && work(lowered.body(), run).is_some_and(|work| work <= budget)
    })
}

/// Roughly how many terms a region evaluates; `None` if one of its checks fails.
fn work(region: &Region, run: &Run) -> Option<i64> {
    // A size from data is tried at several values, since its remainder may be 0 at one.
    let estimate = |e: Expr| {
        let at = |guess| e.eval(&|symbol: Sym| run.size(symbol).or(Some(guess)));
        (9..=12).map(|guess| at(guess).unwrap_or(MAX_WORK)).fold(i64::MIN, i64::max)
    };
    region.nodes().iter().try_fold(0_i64, |total, node| {
        let inner: Option<i64> = node.regions().iter().map(|inner| work(inner, run)).sum();
        Some(
            total
                .saturating_add(match node.kind() {
                    NodeKind::Check { condition, .. }
                        if condition.eval(&|s| run.size(s)) == Some(0) =>
                    {
                        return None;
                    }
                    NodeKind::Compute(compute) => {
                        let terms =
                            estimate(compute.axes().iter().map(|(_, extent)| extent).product());
                        terms
                            .max(estimate(compute.dims().iter().product()))
                            .saturating_mul(1 + compute.body().insts().len() as i64 / 6)
                    }
                    NodeKind::Loop { limit, .. } => inner?.saturating_mul(estimate(*limit).max(1)),
                    _ => inner?,
                })
                .min(MAX_WORK + 1),
        )
    })
}
