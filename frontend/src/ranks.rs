//! Finds the ranks of inputs that declare none, by trying which ones the graph takes.

use std::collections::HashMap;

use tensmith_ir::{Error, Expr, Function, Result};

/// The highest rank that is tried.
const MAX_RANK: usize = 6;

/// How many inputs may have no rank. The tries grow with the square of their number.
const MAX_INPUTS: usize = 16;

/// An import with some ranks, and how many nodes it built.
pub type Attempt = (Result<Function>, usize);

/// The ranks of the inputs `names`, if the graph takes no others. `import` tries one for each.
///
/// An input whose dims would all have to be 1, such as a flag, is taken for a scalar.
pub fn find_ranks(names: &[&str], import: &dyn Fn(&[usize]) -> Attempt) -> Result<Vec<usize>> {
    find_ranks_or_scalars(names, import, &|_, _| false)
}

/// As [`find_ranks`], but an input that may be a scalar is one, whatever else the graph takes, if
/// `is_likely_scalar` says so of its position and the ranks that were found.
pub fn find_ranks_or_scalars(
    names: &[&str],
    import: &dyn Fn(&[usize]) -> Attempt,
    is_likely_scalar: &dyn Fn(usize, &[usize]) -> bool,
) -> Result<Vec<usize>> {
    if let Some(name) = names.get(MAX_INPUTS) {
        return Err(undeclared(name, "", None));
    }
    let mut search = Search { names, import, tried: HashMap::new() };
    // Each move is to the neighbour that gets furthest into the graph.
    let mut ranks = vec![0; names.len()];
    while !search.outcome(&ranks).is_taken() {
        let progress = search.outcome(&ranks).progress();
        let further = |other: &Vec<usize>| search.outcome(other).progress();
        let best = neighbours(&ranks).into_iter().rev().max_by_key(further);
        match best.filter(|best| search.outcome(best).progress() > progress) {
            Some(best) => ranks = best,
            None => return import(&ranks).0.map(|_| ranks).map_err(|e| no_rank_fits(names, e)),
        }
    }
    for input in 0..names.len() {
        let scalar = with_rank(&ranks, input, 0);
        if search.outcome(&scalar).is_taken() {
            ranks = scalar;
        }
    }
    let is_settled = |input: usize| ranks[input] == 0 && is_likely_scalar(input, &ranks);
    for other in neighbours(&ranks) {
        if (0..names.len()).any(|input| other[input] != 0 && is_settled(input)) {
            continue;
        }
        let Outcome::Taken { are_single } = search.outcome(&other) else { continue };
        let is_open = |&input: &usize| other[input] != ranks[input] && !are_single[input];
        if let Some(input) = (0..names.len()).find(is_open) {
            let (one, other) = (ranks[input], other[input]);
            let why = format!(", and the graph takes {one} as well as {other}");
            return Err(undeclared(names[input], &why, Some(one)));
        }
    }
    Ok(ranks)
}

/// The ranks that differ from `ranks` for one input, and those that are the same for all.
fn neighbours(ranks: &[usize]) -> Vec<Vec<usize>> {
    let of_rank = |rank| (0..ranks.len()).map(move |input| with_rank(ranks, input, rank));
    (0..=MAX_RANK).flat_map(|rank| of_rank(rank).chain([vec![rank; ranks.len()]])).collect()
}

fn with_rank(ranks: &[usize], input: usize, rank: usize) -> Vec<usize> {
    [&ranks[..input], &[rank], &ranks[input + 1..]].concat()
}

#[derive(Clone)]
enum Outcome {
    /// `are_single` says of each input whether it must then have one element.
    Taken {
        are_single: Vec<bool>,
    },
    Refused {
        progress: usize,
    },
}

impl Outcome {
    fn is_taken(&self) -> bool {
        matches!(self, Self::Taken { .. })
    }

    fn progress(&self) -> usize {
        match *self {
            Self::Taken { .. } => usize::MAX,
            Self::Refused { progress } => progress,
        }
    }
}

struct Search<'a> {
    names: &'a [&'a str],
    import: &'a dyn Fn(&[usize]) -> Attempt,
    tried: HashMap<Vec<usize>, Outcome>,
}

impl Search<'_> {
    fn outcome(&mut self, ranks: &[usize]) -> Outcome {
        let attempt = || match (self.import)(ranks) {
            (Ok(function), _) => {
                let facts = function.checked_facts();
                let is_single = |name: &&str| {
                    let input = function.inputs().iter().find(|input| input.name() == *name);
                    let dims = input.and_then(|input| function.ty(input.value()).dims());
                    dims.is_some_and(|dims| facts.holds(dims.iter().product::<Expr>().equals(1)))
                };
                Outcome::Taken { are_single: self.names.iter().map(is_single).collect() }
            }
            (Err(_), progress) => Outcome::Refused { progress },
        };
        self.tried.entry(ranks.to_vec()).or_insert_with(attempt).clone()
    }
}

/// The error for an input of unknown rank. The advice shows a `rank` that the graph takes.
fn undeclared(name: &str, why: &str, rank: Option<usize>) -> Error {
    let shape = match rank {
        Some(0) => format!("--shape {name}= for a scalar, or {name}=NxN"),
        _ => format!("--shape {name}={}", vec!["N"; rank.unwrap_or(2)].join("x")),
    };
    Error::unsupported(format!("the model does not say how many dims it has{why}"))
        .with_remedy(format!("give its shape, as in {shape} with a size for each N"))
        .at(&format!("input {name:?}"))
}

/// `error`, which stopped the ranks that got furthest, with the advice to give them.
fn no_rank_fits(names: &[&str], error: Error) -> Error {
    match error.operators() {
        [] => error.with_remedy(format!(
            "the model does not say how many dims {names:?} have, and no ranks up to {MAX_RANK} \
             got further; give the shapes with --shape"
        )),
        _ => error,
    }
}
