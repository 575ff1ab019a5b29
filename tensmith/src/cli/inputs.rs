//! A run's inputs: read from the files that were named, or made up from the signature.

use indexmap::IndexMap;
use tensmith_ir::symbols::first_spelling;
use tensmith_ir::{Expr, Sym};
use tensmith_passes::Estimates;
use tensmith_runtime::{Dim, ElementType, Port, ValueType};

use super::args::Call;
use super::{note, text};
use crate::{DType, Error, Maps, Result, Signature, Strings, Tensor, Value, tensor_files};

/// Values by the names of their inputs.
pub(super) type Feed = IndexMap<String, Value>;

/// The feed as a model takes it. The tensors are shared, not copied.
pub(super) fn arguments(feed: &Feed) -> impl Iterator<Item = (&str, Value)> {
    feed.iter().map(|(name, value)| (name.as_str(), value.clone()))
}

pub(super) fn gather(call: &Call, signature: &Signature) -> Result<Feed> {
    let args = &call.inputs;
    if args.file.is_none() && args.input.is_empty() {
        return seeded(call, signature);
    }
    let mut feed = Feed::new();
    if let Some(path) = &args.file {
        feed.extend(tensor_files::read_inputs(path, signature)?);
    }
    for (name, path) in &args.input {
        feed.insert(name.clone(), tensor_files::read_npy_value(path)?);
    }
    Ok(feed)
}

fn seeded(call: &Call, signature: &Signature) -> Result<Feed> {
    let mut maker = Maker {
        random: fastrand::Rng::with_seed(call.inputs.seed),
        asked: by_name(&call.inputs.dim),
        typical: by_name(&call.build.typical),
        sizes: IndexMap::new(),
    };
    let mut feed = Feed::new();
    for port in signature.inputs().iter().filter(|port| port.is_required()) {
        feed.insert(port.name().to_owned(), maker.value(port)?);
    }
    let chosen = maker.sizes.iter().map(|(name, size)| format!("{name}={size}"));
    let chosen = chosen.collect::<Vec<_>>().join(", ");
    if let Some(name) =
        maker.asked.keys().find(|asked| !maker.sizes.keys().any(|dim| is_name_of(asked, dim)))
    {
        let known = if chosen.is_empty() { "none" } else { &chosen };
        return Err(Error::Options(format!(
            "the inputs have no dynamic dim `{name}`; they have {known}"
        )));
    }
    if !chosen.is_empty() {
        note(format_args!("note: seeded inputs with {chosen}; change them with --dim or --inputs"));
    } else if !feed.is_empty() {
        let inputs = text::count(feed.len(), "seeded input");
        note(format_args!("note: {inputs}; give your own with --inputs"));
    }
    Ok(feed)
}

fn by_name(sizes: &[(String, u32)]) -> IndexMap<&str, i64> {
    sizes.iter().map(|(name, size)| (name.as_str(), i64::from(*size))).collect()
}

/// Commands may still spell a dim as the first release showed it.
fn is_name_of(asked: &str, dim: &str) -> bool {
    asked == dim || asked == first_spelling(dim)
}

/// A dim's name is an expression if it is spelled as one prints, and else a symbol: `batch-size`
/// is no subtraction.
fn expression_of(name: &str) -> Expr {
    let printed = name.parse().ok().filter(|size: &Expr| size.to_string() == name);
    printed.unwrap_or_else(|| Sym::size(name).into())
}

struct Maker<'a> {
    random: fastrand::Rng,
    asked: IndexMap<&'a str, i64>,
    typical: IndexMap<&'a str, i64>,
    /// The size of each symbol met so far.
    sizes: IndexMap<&'a str, i64>,
}

impl Maker<'_> {
    fn value(&mut self, port: &Port) -> Result<Value> {
        let refusal = || Error::Options(format!("cannot make up the input {port}; give --inputs"));
        match port.ty() {
            ValueType::Tensor { dtype, dims } => {
                let shape = self.shape(dims).ok_or_else(refusal)?;
                Ok(self.tensor(*dtype, &shape)?.into())
            }
            ValueType::Sequence { dtype, dims: Some(dims) } => {
                let shape = self.shape(dims).ok_or_else(refusal)?;
                Ok(vec![self.tensor(*dtype, &shape)?].into())
            }
            ValueType::Strings { dims } => {
                let shape = self.shape(dims).ok_or_else(refusal)?;
                self.array(ElementType::String, &shape)
            }
            ValueType::Maps { keys, values, dims } => {
                let shape = [self.shape(dims).ok_or_else(refusal)?, vec![1]].concat();
                Ok(Maps::new(self.array(*keys, &[1])?, self.array(*values, &shape)?)?.into())
            }
            _ => Err(refusal()),
        }
    }

    /// Every string is `1`, which serves as a word or as a number.
    fn array(&mut self, element: ElementType, shape: &[usize]) -> Result<Value> {
        if let ElementType::Number(dtype) = element {
            return Ok(self.tensor(dtype, shape)?.into());
        }
        let count = Tensor::zeros(DType::I64, shape)?.len();
        Ok(Strings::new(shape, std::iter::repeat_n("1", count))?.into())
    }

    fn shape(&mut self, dims: &[Dim]) -> Option<Vec<usize>> {
        let mut size = |(axis, dim): (usize, &Dim)| {
            let default = if axis == 0 { Estimates::BATCH } else { Estimates::LENGTH };
            let name = match dim {
                Dim::Fixed(size) => return Some(*size),
                Dim::Named(name) => name,
                _ => return Some(default as usize),
            };
            let size = expression_of(name);
            for name in size.symbols().iter().map(|symbol| symbol.name()) {
                let asked = self.asked.get(name).or_else(|| self.asked.get(&*first_spelling(name)));
                self.sizes
                    .entry(name)
                    .or_insert(*asked.or(self.typical.get(name)).unwrap_or(&default));
            }
            size.eval(&|symbol| self.sizes.get(symbol.name()).copied())?.try_into().ok()
        };
        dims.iter().enumerate().map(&mut size).collect()
    }

    /// Floats lie between -1 and 1. The rest are 1, which serves as a token, a mask or a divisor.
    fn tensor(&mut self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let count = shape.iter().fold(1usize, |count, &dim| count.saturating_mul(dim));
        let mut next = || if dtype.is_float() { self.random.f64() * 2.0 - 1.0 } else { 1.0 };
        Ok(Tensor::from_bits(dtype, shape, (0..count).map(|_| dtype.encode(next())))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dims_that_share_a_symbol_agree() {
        let mut maker = Maker {
            random: fastrand::Rng::with_seed(0),
            asked: [("past", 7)].into(),
            typical: IndexMap::new(),
            sizes: IndexMap::new(),
        };
        let mut shape = |names: [&str; 3]| maker.shape(&names.map(|name| Dim::Named(name.into())));
        assert_eq!(shape(["batch-size", "past + 1", "seq"]), Some(vec![1, 8, 128]));
        assert_eq!(shape(["seq", "batch-size", "2*past"]), Some(vec![128, 1, 14]));
    }
}
