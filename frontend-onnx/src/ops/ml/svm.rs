//! Support vector machines, as LIBSVM defines them.

use tensmith_ir::{
    Builder, DType, Error, Expr, Reduction, Result, Scalar, Scope, Tensor, Type, Value,
};
use tensmith_ops::check::{dims_of, entries, same_size};
use tensmith_ops::{self as ops, ReduceKind};

use super::scores::{Labels, Single, Transform};
use super::{float_samples, matrix, table};
use crate::node::Node;

/// A pair's probability stays this far from 0 and from 1.
const LEAST_PROBABILITY: f64 = 1e-7;

#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

fn floats(n: &Node<'_>, name: &str) -> Result<Vec<f64>> {
    n.get_or(name, Vec::new())
}

/// The kernel of each sample with each of the `count` support vectors.
fn similarities(b: &mut Builder, n: &Node<'_>, x: Value, count: usize) -> Result<Value> {
    let kernels = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Sigmoid),
    ];
    let (gamma, offset, degree) = match floats(n, "kernel_params")?[..] {
        [] => (0.0, 0.0, 0.0),
        [gamma, offset, degree] => (gamma, offset, degree),
        _ => return Err(b.invalid("`kernel_params` must be gamma, coef0 and degree")),
    };
    let vectors = matrix(b, "support_vectors", count, &floats(n, "support_vectors")?)?;
    let kernel = n.choice("kernel_type", &kernels)?;
    let sums = match kernel {
        Kernel::Radial => squared_distances(b, x, vectors)?,
        _ => ops::linear(b, x, vectors, None)?,
    };
    ops::map(b, &[sums], |_, sum| match kernel {
        Kernel::Linear => sum[0],
        Kernel::Polynomial => ops::power(sum[0] * gamma + offset, degree),
        Kernel::Radial => (sum[0] * -gamma).exp(),
        Kernel::Sigmoid => (sum[0] * gamma + offset).tanh(),
    })
}

/// Expanding the square makes this a matrix product. Its terms cancel for near points, so they are
/// `f64`, and are measured from the vectors' centre.
fn squared_distances(b: &mut Builder, x: Value, vectors: Value) -> Result<Value> {
    let ([_, columns], [_, width]) = (dims_of(b, x)?, dims_of(b, vectors)?);
    same_size(b, "the columns of the input and of the support vectors", columns, width)?;
    let centre = ops::reduce(b, ReduceKind::Mean, vectors, &[0], false)?;
    let mut centred = |points, keep_dims| {
        let points =
            ops::map(b, &[points, centre], |_, v| v[0].cast(DType::F64) - v[1].cast(DType::F64))?;
        Ok::<_, Error>((points, ops::reduce(b, ReduceKind::SumSquares, points, &[1], keep_dims)?))
    };
    let ((x, x_squares), (vectors, vector_squares)) = (centred(x, true)?, centred(vectors, false)?);
    let products = ops::linear(b, x, vectors, None)?;
    ops::map(b, &[x_squares, vector_squares, products], |_, v| {
        v[0].eq(f64::INFINITY).select(v[0], (v[0] + v[1] - v[2] * 2.0).max(0)).cast(DType::F32)
    })
}

/// With no support vectors, the coefficients are a linear model's.
fn linear_scores(b: &mut Builder, n: &Node<'_>, x: Value, targets: usize) -> Result<Value> {
    ["kernel_type", "kernel_params", "support_vectors"].into_iter().for_each(|name| n.ignore(name));
    let weights = matrix(b, "coefficients", targets, &floats(n, "coefficients")?)?;
    let rho = floats(n, "rho")?;
    let bias = table(b, "rho", DType::F32, &[1], &rho[..rho.len().min(1)])?;
    ops::linear(b, x, weights, Some(bias))
}

/// For each group of neighbouring support vectors, and each of the coefficients' `lists`, the
/// weighted sum of the similarities. Its terms cancel, so it is `f64[rows, groups, lists]`.
fn weighted_sums(
    b: &mut Builder,
    n: &Node<'_>,
    x: Value,
    groups: &[usize],
    lists: usize,
) -> Result<Value> {
    let count = groups.iter().fold(0_usize, |sum, &size| sum.saturating_add(size));
    let similarities = similarities(b, n, x, count)?;
    let weights = floats(n, "coefficients")?;
    let weights = table(b, "coefficients", DType::F32, &[lists, count], &weights)?;
    let ends = groups.iter().scan(0, |end, &size| {
        *end += size as i64;
        Some(*end)
    });
    let bounds = Tensor::from_vec(&[groups.len() + 1], [0].into_iter().chain(ends).collect())?;
    let (bounds, longest) = (b.constant(bounds)?, groups.iter().copied().max().unwrap_or(0));
    let dims = [b.dims(x)?[0], groups.len().into(), lists.into()];
    b.reduce(Reduction::Sum, &dims, &[longest.into()], |k, i, r| {
        let bound = |group| k.checked_index(k.load(bounds, &[group]), (count + 1).into());
        let (vector, end) = (bound(i[1]) + r[0], bound(i[1] + 1));
        let load = |from, row| k.load_if(from, &[row, vector], vector.less(end)).cast(DType::F64);
        load(similarities, i[0]) * load(weights, i[2])
    })
}

pub(super) fn regressor(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    // onnxruntime applies none.
    Transform::of(n)?;
    let x = float_samples(b, n.input(0)?)?;
    let scores = match n.get_or("n_supports", 0)? {
        0 => linear_scores(b, n, x, 1)?,
        count => {
            let sums = weighted_sums(b, n, x, &[count], 1)?;
            let sums = ops::pick(b, sums, 1, 0)?;
            let rho = table(b, "rho", DType::F64, &[1], &floats(n, "rho")?)?;
            ops::map(b, &[sums, rho], |_, v| (v[0] + v[1]).cast(DType::F32))?
        }
    };
    Ok(vec![match n.flag("one_class")? {
        true => ops::map(b, &[scores], |_, v| v[0].gt(0).select(v[0].like(1), -1))?,
        false => scores,
    }])
}

pub(super) fn classifier(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (labels, transform) = (Labels::of(b, n, "classlabels_ints")?, Transform::of(n)?);
    let x = float_samples(b, n.input(0)?)?;
    let groups: Vec<usize> = n.get_or("vectors_per_class", Vec::new())?;
    let (slopes, offsets) = (floats(n, "prob_a")?, floats(n, "prob_b")?);
    if groups.iter().all(|&size| size == 0) {
        let scores = linear_scores(b, n, x, labels.count)?;
        return Ok(vec![labels.best(b, scores)?, transform.apply(b, scores)?]);
    }
    entries(b, "vectors_per_class", &groups, labels.count)?;
    let contests = Contests::new(b, n, x, &groups)?;
    let votes = contests.votes(b)?;
    let scores = if !(slopes.is_empty() && offsets.is_empty()) {
        let probabilities = contests.probabilities(b, &slopes, &offsets)?;
        transform.apply(b, probabilities)?
    } else {
        let margins = ops::cast(b, contests.margins, DType::F32)?;
        match (labels.count, transform) {
            (2, Transform::None) => transform.apply_to_pair(b, margins, Single::Margin)?,
            (2, _) => transform.apply_to_pair(b, margins, Single::Probability)?,
            _ => transform.apply(b, margins)?,
        }
    };
    Ok(vec![labels.best(b, votes)?, scores])
}

/// A decision between each two classes.
struct Contests {
    /// `f64[rows, pairs]`, positive where the pair's earlier class wins.
    margins: Value,
    /// `[classes, classes]`: the number of each two classes' pair.
    pair_of: Value,
    rows: Expr,
    classes: usize,
    pairs: usize,
}

impl Contests {
    fn new(b: &mut Builder, n: &Node<'_>, x: Value, groups: &[usize]) -> Result<Self> {
        let (rows, classes) = (b.dims(x)?[0], groups.len());
        if classes < 2 {
            return Err(b.invalid("it needs at least two classes"));
        }
        let pairs = classes * (classes - 1) / 2;
        let rho = table(b, "rho", DType::F64, &[pairs], &floats(n, "rho")?)?;
        let (mut pair_of, mut terms) = (vec![0; classes * classes], Vec::new());
        let all = (0..classes).flat_map(|i| (i + 1..classes).map(move |j| (i, j)));
        for ((i, j), pair) in all.zip(0_i64..) {
            (pair_of[i * classes + j], pair_of[j * classes + i]) = (pair, pair);
            // A vector has a coefficient against each class but its own.
            terms.extend([i * (classes - 1) + j - 1, j * (classes - 1) + i].map(|at| at as i64));
        }
        let sums = weighted_sums(b, n, x, groups, classes - 1)?;
        let sums = ops::flatten(b, sums, 1..3)?;
        let terms = b.constant(Tensor::from_vec(&[pairs, 2], terms)?)?;
        let terms = ops::gather(b, sums, terms, 1)?;
        let [own, other] = [ops::pick(b, terms, 2, 0)?, ops::pick(b, terms, 2, 1)?];
        let margins = ops::map(b, &[own, other, rho], |_, v| v[0] + v[1] + v[2])?;
        let pair_of = b.constant(Tensor::from_vec(&[classes, classes], pair_of)?)?;
        Ok(Self { margins, pair_of, rows, classes, pairs })
    }

    /// For a row and two classes, the first one's share of a contest, of which `earlier` has the
    /// earlier class's. A class has none against itself.
    fn share<'s>(&self, k: &'s Scope<'s>, earlier: Value, [row, i, j]: [Expr; 3]) -> Scalar<'s> {
        let pair = k.checked_index(k.load(self.pair_of, &[i, j]), self.pairs.into());
        let share = k.load(earlier, &[row, pair]);
        let share = k.condition(i.less(j)).select(share, 1.0 - share);
        k.condition(i.equals(j)).select(share.like(0), share)
    }

    /// How many contests each class wins.
    fn votes(&self, b: &mut Builder) -> Result<Value> {
        let wins = ops::map(b, &[self.margins], |_, margin| margin[0].gt(0).cast(DType::F32))?;
        let classes = Expr::from(self.classes);
        b.reduce(Reduction::Sum, &[self.rows, classes], &[classes], |k, i, r| {
            self.share(k, wins, [i[0], i[1], r[0]])
        })
    }

    /// Platt's probability for each pair, coupled into one for each class.
    fn probabilities(&self, b: &mut Builder, slopes: &[f64], offsets: &[f64]) -> Result<Value> {
        let slopes = table(b, "prob_a", DType::F64, &[self.pairs], slopes)?;
        let offsets = table(b, "prob_b", DType::F64, &[self.pairs], offsets)?;
        let earlier = ops::map(b, &[self.margins, slopes, offsets], |_, v| {
            let probability = 1.0 / ((v[0] * v[1] + v[2]).exp() + 1.0);
            probability.max(LEAST_PROBABILITY).min(1.0 - LEAST_PROBABILITY)
        })?;
        let dims = [self.rows, self.classes.into(), self.classes.into()];
        let shares = b.compute(&dims, |k, i| self.share(k, earlier, [i[0], i[1], i[2]]))?;
        let ty = Type::tensor(DType::F64, dims[..2].to_vec());
        let coupled = b.builtin("classes.couple", &[shares], &[], vec![ty])?[0];
        ops::cast(b, coupled, DType::F32)
    }
}
