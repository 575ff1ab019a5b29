//! What a model's file leaves open: ranks that depend on sizes, and sizes that only share a name.

use rustc_hash::FxHashMap;
use tensmith_arith::{Expr, Proof, Sym};

use super::{Builder, MAX_RANK};
use crate::{Error, PartialDims, Result, Type, Value};

/// The longest list that is taken for a list of sizes: two for each axis, as pads are.
const MAX_LIST_LENGTH: i64 = 2 * MAX_RANK as i64;

#[derive(Default)]
pub(super) struct OpenQuestions {
    /// Whether an importer is building, so that what does not fit is an error only if it runs.
    pub is_lenient: bool,
    /// Whether that importer will build both versions of what depends on a condition.
    pub takes_questions: bool,
    /// The condition that the last undecided error was about.
    question: Option<Expr>,
    /// What the names of the inputs' dims say that their symbols are.
    named: FxHashMap<Sym, Expr>,
}

#[doc(hidden)]
impl Builder {
    /// Says whether the caller answers [`Builder::question`]s, and gives the former setting. From
    /// the first call on, operands that do not fit inside a branch fail only when it is taken.
    pub fn take_questions(&mut self, takes: bool) -> bool {
        self.open.is_lenient = true;
        std::mem::replace(&mut self.open.takes_questions, takes)
    }

    /// The condition that has to be known for what gave `error` to be built, if that is all.
    pub fn question(&self, error: &Error) -> Option<Expr> {
        self.open.question.filter(|_| error.is_undecided)
    }

    /// Turns `error` into a question about `condition`, if the caller takes questions.
    pub fn ask(&mut self, condition: Expr, error: Error) -> Error {
        self.open.question = Some(condition);
        error.undecided(self.open.takes_questions)
    }

    /// Whether `usual` holds, for a rank that depends on it. If that is not known, the result is a
    /// question. Where nobody takes one, the condition is checked at run time, with `message`.
    pub fn decide(&mut self, usual: Expr, message: &str) -> Result<bool> {
        match self.facts().prove(usual) {
            Proof::Unknown if self.open.takes_questions => {
                Err(self.ask(self.simplify(usual), Error::unsupported(message).at(&self.source)))
            }
            Proof::Unknown => self.require(usual, message, &[]).map(|()| true),
            proof => Ok(proof == Proof::Yes),
        }
    }

    /// Whether one type could hold what two branches give, but would hide a rank: that of the
    /// tensors in a container, or one that follows from the length of a list of sizes.
    pub fn hides_rank(&self, x: &Type, y: &Type) -> bool {
        let rank = |ty: &Type| match ty {
            Type::Tensor(list) if list.dtype().is_int() && list.dims().len() == 1 => {
                list.dims()[0].as_const().filter(|&length| length <= MAX_LIST_LENGTH)
            }
            Type::Sequence(held) | Type::Optional(held) => match held.dims() {
                PartialDims::Ranked(dims) => Some(dims.len() as i64),
                _ => None,
            },
            _ => None,
        };
        self.open.takes_questions && rank(x).zip(rank(y)).is_some_and(|(x, y)| x != y)
    }

    /// Checks that the list `value` has `length` entries, unless its length is already known.
    pub fn expect_length(&mut self, value: Value, length: usize) -> Result<()> {
        let found = self.simplify(self.tensor(value)?.elements());
        if found.as_const().is_some() {
            return Ok(());
        }
        let message = format!("a list of sizes has {{}} entries, where {length} were expected");
        self.require(found.equals(length), &message, &[found])
    }

    /// Gives a length to a list of sizes that a loop or a slice has put together. Exporters make
    /// those of single elements, so each part of unknown length is checked to be one.
    pub(super) fn settle_length(&mut self, value: Value) -> Result<()> {
        let Some(ty) = self.ty(value).as_tensor() else { return Ok(()) };
        let length = self.simplify(ty.elements());
        let inputs = &self.outer.first().unwrap_or(&self.frame).region.binds;
        let is_given = length.symbols().iter().all(|symbol| inputs.contains(symbol));
        let most = self.facts().range(length).max().filter(|&most| most <= MAX_LIST_LENGTH);
        let of_singles = length.eval(&|_| Some(1)).map(|length| length.max(1));
        match most.or(of_singles.filter(|_| !is_given)) {
            Some(guess @ 0..) if self.open.is_lenient => self.expect_length(value, guess as usize),
            _ => Ok(()),
        }
    }

    /// Notes that by its name, the input's dim `symbol` is `size`.
    pub fn name_says(&mut self, symbol: Sym, size: Expr) {
        self.open.named.insert(symbol, size);
    }

    /// Whether the names of the inputs' dims say that `x` and `y` are equal.
    pub fn are_named_alike(&self, x: Expr, y: Expr) -> bool {
        let renamed = |size: Expr| {
            self.simplify(size.substitute(&|symbol| self.open.named.get(&symbol).copied()))
        };
        // What is known may spell a renamed size by a dim of yet another name.
        !self.open.named.is_empty() && renamed(renamed(x)) == renamed(renamed(y))
    }

    /// Where the graph would take `x` and `y` either way, as a broadcast does, lets the names
    /// settle it: if they make the two equal, that is checked and then known.
    pub fn settle_by_names(&mut self, x: Expr, y: Expr) -> Result<()> {
        if !self.are_named_alike(x, y) {
            return Ok(());
        }
        let message = "dims of {} and {} must be equal, as the model's inputs name them alike";
        self.require(x.equals(y), message, &[x, y])
    }
}
