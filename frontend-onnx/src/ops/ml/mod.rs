//! The domain `ai.onnx.ml`: classical models, and the steps that prepare their inputs. Where the
//! standard leaves a meaning open, it is what onnxruntime does, since converters are tested on that.

mod encoders;
mod features;
mod forest;
mod linear;
mod maps;
mod scores;
mod svm;
mod trees;

use tensmith_ir::{Builder, DType, Expr, Result, Tensor, Value};
use tensmith_ops as ops;
use tensmith_ops::check::{Takes, dims_of_ranks};

use super::{Build, Row, row};

/// The newest version of the domain whose meaning is known.
const NEWEST_VERSION: i64 = 5;

pub(super) const ROWS: &[Row] = &[
    ml("ArrayFeatureExtractor", 1, features::extract),
    ml("Binarizer", 1, features::binarize),
    ml("CastMap", 1, maps::cast_map),
    ml("CategoryMapper", 1, encoders::map_categories),
    ml("DictVectorizer", 1, encoders::vectorize_map),
    ml("FeatureVectorizer", 1, features::join),
    ml("Imputer", 1, features::impute),
    ml("LabelEncoder", 1, encoders::encode_labels),
    ml("LinearClassifier", 1, linear::classifier),
    ml("LinearRegressor", 1, linear::regressor),
    ml("Normalizer", 1, features::normalize),
    ml("OneHotEncoder", 1, encoders::one_hot),
    ml("SVMClassifier", 1, svm::classifier),
    ml("SVMRegressor", 1, svm::regressor),
    ml("Scaler", 1, features::scale),
    ml("TreeEnsemble", 5, trees::ensemble),
    ml("TreeEnsembleClassifier", 1, trees::classifier),
    ml("TreeEnsembleRegressor", 1, trees::regressor),
    ml("ZipMap", 1, maps::zip_map),
];

/// A row of the domain, from the version `since` to the newest.
const fn ml(name: &'static str, since: i64, build: Build) -> Row {
    row(name, since, build).domain("ai.onnx.ml").until(NEWEST_VERSION)
}

/// How many samples `x` holds, and how many numbers each has. A vector is one sample.
fn sample_dims(b: &Builder, x: Value) -> Result<[Expr; 2]> {
    let dims = dims_of_ranks(b, x, 1..)?;
    let (rows, columns) = dims.split_at(usize::from(dims.len() > 1));
    Ok([rows, columns].map(|dims| dims.iter().product()))
}

/// A model's input as a matrix with a row for each sample.
fn samples(b: &mut Builder, x: Value) -> Result<Value> {
    Takes::Numbers.check(b, &[x])?;
    b.reshape(x, &sample_dims(b, x)?)
}

/// The samples in `f32`, which is all that linear models and kernels compute in.
fn float_samples(b: &mut Builder, x: Value) -> Result<Value> {
    let x = samples(b, x)?;
    ops::cast(b, x, DType::F32)
}

/// A constant of the numbers of the attribute `name`, which must fill `shape`.
fn table(
    b: &mut Builder,
    name: &str,
    dtype: DType,
    shape: &[usize],
    numbers: &[f64],
) -> Result<Value> {
    let count = shape.iter().fold(1_usize, |count, &dim| count.saturating_mul(dim));
    ops::check::entries(b, name, numbers, count)?;
    b.constant(Tensor::from_bits(dtype, shape, numbers.iter().map(|&x| dtype.encode(x)))?)
}

/// The same as an `f32` matrix of `rows` rows.
fn matrix(b: &mut Builder, name: &str, rows: usize, numbers: &[f64]) -> Result<Value> {
    if numbers.is_empty() || !numbers.len().is_multiple_of(rows) {
        let count = numbers.len();
        return Err(b.invalid(format!("`{name}` has {count} entries, which are not {rows} rows")));
    }
    table(b, name, DType::F32, &[rows, numbers.len() / rows], numbers)
}
