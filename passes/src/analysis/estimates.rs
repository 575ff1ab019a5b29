//! What dynamic sizes are taken to be. That steers choices, and never decides a result.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::runtime::Dim;
use tensmith_ir::{Error, Expr, Function, NodeKind, Result, Sym};

use crate::options::Options;

/// A tensor this many times smaller than the largest says nothing of the model: a table of
/// similarities at its end does not make its pictures tokens.
const NEGLIGIBLE_SHARE: f64 = 16.0;

/// The largest size that a user may call typical.
const MAX_TYPICAL: usize = u32::MAX as usize;

/// What stands for a size too large to work out.
pub(crate) const HUGE: i64 = 1 << 50;

/// **Unstable.** The typical value of each dynamic size. Every pass and plan asks here.
///
/// A dim has the size that the user gave. Otherwise it is taken for a batch of one if it leads an
/// input and the model's tensors are proportional to it, and else for a length of 128.
#[derive(Clone, Debug)]
pub struct Estimates {
    /// The symbols that are not taken for lengths.
    typical: FxHashMap<Sym, i64>,
}

impl Estimates {
    /// What a batch is taken to be: most calls on a CPU serve one request.
    pub const BATCH: i64 = 1;

    /// What any other dynamic dim is taken to be: a short text, or a small picture.
    pub const LENGTH: i64 = 128;

    /// The estimates for `function`.
    pub fn new(function: &Function, options: &Options) -> Self {
        let mut typical: FxHashMap<Sym, i64> =
            batches(function).into_iter().map(|batch| (batch, Self::BATCH)).collect();
        for &dim in function.body().binds() {
            if let Some(&size) = options.typical.get(&shown_name(dim)) {
                typical.insert(dim, size as i64);
            }
        }
        Self { typical }
    }

    /// Refuses typical sizes that are for no dim of `function`, or that no dim could have.
    pub fn check(function: &Function, options: &Options) -> Result<()> {
        let dims: IndexSet<String> =
            function.body().binds().iter().copied().map(shown_name).collect();
        for (name, &size) in &options.typical {
            if !dims.contains(name) {
                let remedy = match Vec::from_iter(dims).join(", ") {
                    names if names.is_empty() => "leave it out, as no dim is dynamic".to_owned(),
                    names => format!("choose from {names}"),
                };
                let cause = format!(
                    "a typical size is given for `{name}`, which is no dynamic dim of an input"
                );
                return Err(Error::invalid(cause).with_remedy(remedy));
            }
            if !(1..=MAX_TYPICAL).contains(&size) {
                return Err(Error::invalid(format!("`{name}` cannot typically be {size}"))
                    .with_remedy(format!("give a size from 1 to {MAX_TYPICAL}")));
            }
        }
        Ok(())
    }

    /// The typical value of a size.
    pub fn of(&self, size: Expr) -> i64 {
        let typical =
            |symbol| Some(self.typical.get(&symbol).copied().unwrap_or(Estimates::LENGTH));
        size.eval(&typical).unwrap_or(HUGE).clamp(0, HUGE)
    }

    /// The typical product of sizes.
    pub fn product<'a>(&self, sizes: impl IntoIterator<Item = &'a Expr>) -> i64 {
        sizes.into_iter().fold(1, |product, &size| product.saturating_mul(self.of(size)).min(HUGE))
    }
}

/// What the signature calls a dim. Dims of one name may be several symbols.
fn shown_name(dim: Sym) -> String {
    Dim::unnumbered(dim.name()).to_owned()
}

/// The inputs' leading dims, without those that are multiplied by themselves or by each other in a
/// tensor that matters. The samples of a batch never meet, but each token of attention on `[s, 64]`
/// meets all the others.
fn batches(function: &Function) -> FxHashSet<Sym> {
    let leading =
        function.inputs().iter().filter_map(|input| match function.ty(input.value()).dims()? {
            [first, _, ..] => first.as_sym(),
            _ => None,
        });
    let mut batches: FxHashSet<Sym> = leading.collect();
    let elements = |dims: &[Expr], leading_size: i64| -> f64 {
        let value =
            |symbol| Some(if batches.contains(&symbol) { leading_size } else { Estimates::LENGTH });
        dims.iter().map(|dim| dim.eval(&value).unwrap_or(HUGE) as f64).product()
    };
    let has_batch =
        |dims: &&[Expr]| dims.iter().flat_map(|dim| dim.symbols()).any(|s| batches.contains(s));
    let mut shapes: Vec<&[Expr]> = shapes(function).into_iter().filter(has_batch).collect();
    let largest = shapes.iter().map(|dims| elements(dims, Estimates::LENGTH)).fold(0.0, f64::max);
    shapes.retain(|dims| {
        // Twice the batch is twice the elements, and twice the tokens four times as many.
        let (once, twice) =
            (elements(dims, Estimates::LENGTH), elements(dims, 2 * Estimates::LENGTH));
        twice > 3.0 * once && once * NEGLIGIBLE_SHARE >= largest
    });
    batches.retain(|&symbol| !shapes.iter().copied().flatten().any(|dim| dim.uses(symbol)));
    batches
}

/// The dims of every tensor that is computed, inside fused groups too. What a kernel keeps to itself,
/// as attention's does its scores, shows only in its operations.
fn shapes(function: &Function) -> FxHashSet<&[Expr]> {
    let mut shapes = FxHashSet::default();
    function.body().walk(&mut |node| {
        let results = node.outputs().iter().filter_map(|&value| function.ty(value).as_tensor());
        shapes.extend(results.map(|ty| ty.dims()));
        match node.kind() {
            NodeKind::Fused(group) => {
                shapes.extend(group.tensors.iter().map(|tensor| tensor.ty.dims()))
            }
            NodeKind::Launch(kernel) => _ = shapes.insert(std::slice::from_ref(&kernel.flops)),
            _ => {}
        }
    });
    shapes
}
