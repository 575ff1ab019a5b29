//! Cutting strings into pieces.

use tensmith_ir::{Builder, DType, Expr, Result, Type, Value};

use super::{Regex, constant, dims};
use crate::check::call;

/// The pieces of an array of strings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pieces {
    /// A vector of them all, in order.
    pub all: Value,
    /// How many each string has, as `i64`.
    pub counts: Value,
}

impl Pieces {
    /// What lies between the delimiters, with at most `most_cuts` in a string. With an empty
    /// delimiter, the runs of anything but spaces. An empty string has no pieces.
    pub fn split(
        b: &mut Builder,
        strings: Value,
        delimiter: &[u8],
        most_cuts: Option<i64>,
    ) -> Result<Self> {
        let delimiter = constant(b, &[], [delimiter])?;
        Self::by(b, "strings.split", &[strings, delimiter], most_cuts.unwrap_or(-1))
    }

    /// What lies between the matches of each separator in turn, and has at least `fewest` characters.
    pub fn between(
        b: &mut Builder,
        strings: Value,
        separators: &[Regex],
        fewest: i64,
    ) -> Result<Self> {
        let tables = separators.iter().flat_map(|separator| separator.tables);
        let inputs: Vec<Value> = [strings].into_iter().chain(tables).collect();
        Self::by(b, "strings.split_by_regex", &inputs, fewest)
    }

    /// The matches that have at least `fewest` characters, and at least one.
    pub fn matching(b: &mut Builder, strings: Value, regex: Regex, fewest: i64) -> Result<Self> {
        Self::by(b, "strings.find_all", &[strings, regex.tables[0], regex.tables[1]], fewest)
    }

    fn by(b: &mut Builder, builtin: &str, inputs: &[Value], number: i64) -> Result<Self> {
        let counts = Type::tensor(DType::I64, dims(b, inputs[0])?);
        let all = Type::Strings(vec![b.fresh_size().into()]);
        let results = b.builtin(builtin, inputs, &[number.into()], vec![all, counts])?;
        Ok(Self { all: results[0], counts: results[1] })
    }

    /// The pieces of each string along a new last axis, which is as long as it must be. Unless there
    /// are none at all, `marks` stand before and after those of each string.
    pub fn padded(
        self,
        b: &mut Builder,
        padding: &[u8],
        marks: Option<[&[u8]; 2]>,
    ) -> Result<Value> {
        let mut inputs = vec![self.all, self.counts, constant(b, &[], [padding])?];
        inputs.extend(marks.map(|marks| constant(b, &[2], marks)).transpose()?);
        let mut dims = b.dims(self.counts)?;
        dims.push(Expr::from(b.fresh_size()));
        call(b, "strings.pad_rows", &inputs, &[], Type::Strings(dims))
    }
}
