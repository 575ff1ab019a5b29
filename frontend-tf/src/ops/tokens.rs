//! Ops that cut strings into words or characters, and join those. They give sparse or ragged tensors.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, ElementType, Error, Expr, Result, Type, Value};
use tensmith_ops::{self as ops, strings};

use super::ragged::{checked_splits, splits_of, to_sparse};
use super::{Row, cast_to, dims_of, row, several};
use crate::node::Node;

/// The code points below this are control characters.
const FIRST_PRINTED: i64 = 0x20;

const SPARSE: &[&str] = &["indices", "values", "shape"];

pub(super) const ROWS: &[Row] = &[
    several("StringNGrams", ngrams).outputs(&["ngrams", "ngrams_splits"]),
    several("StringSplit", |b, n| {
        split(b, n, "strings.cut_at_bytes", n.get_or("skip_empty", true)?.into())
    })
    .outputs(SPARSE),
    several("StringSplitV2", |b, n| {
        split(b, n, "strings.cut", n.get_or("maxsplit", -1_i64)?.into())
    })
    .outputs(SPARSE),
    several("UnicodeDecode", decode).outputs(&["row_splits", "char_values"]),
    row("UnicodeEncode", encode).ignoring(&["Tsplits"]),
];

/// Calls a builtin that makes `rows` rows of elements. Gives all the elements, and their splits.
pub(super) fn pieces(
    b: &mut Builder,
    (builtin, inputs, ints): (&str, &[Value], &[Expr]),
    element: ElementType,
    rows: Expr,
) -> Result<(Value, Value)> {
    let types = vec![Type::array(element, [b.fresh_size()]), Type::tensor(DType::I64, [rows])];
    let results = b.builtin(builtin, inputs, ints, types)?;
    Ok((results[0], splits_of(b, results[1])?))
}

fn split(b: &mut Builder, n: &Node<'_>, builtin: &str, option: Expr) -> Result<Vec<Value>> {
    let [x, delimiter] = n.inputs()?;
    let ([rows], []) = (dims_of(b, x)?, dims_of(b, delimiter)?);
    let (words, splits) =
        pieces(b, (builtin, &[x, delimiter], &[option]), ElementType::String, rows)?;
    let [coordinates, shape] = to_sparse(b, splits, b.dims(words)?[0])?;
    Ok(vec![coordinates, words, shape])
}

fn ngrams(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (words, (splits, rows)) = (n.input(0)?, checked_splits(b, n.input(1)?)?);
    dims_of::<1>(b, words)?;
    let marks = ["separator", "left_pad", "right_pad"].map(|name| n.required::<&[u8]>(name));
    let marks = strings::constant(b, &[3], marks.into_iter().collect::<Result<Vec<_>>>()?)?;
    let widths: Vec<Expr> =
        n.required::<&[i64]>("ngram_widths")?.iter().map(|&n| n.into()).collect();
    ops::check::positive(b, "an n-gram's width", &widths)?;
    let keeps_short: bool = n.required("preserve_short_sequences")?;
    let padding = match n.required::<i64>("pad_width")? {
        ..0 => widths.iter().fold(Expr::from(0), |most, &width| most.maximum(width - 1)),
        given => given.into(),
    };
    let ints = [&[padding, keeps_short.into()], &widths[..]].concat();
    let call = ("strings.ngrams", &[words, splits, marks][..], &ints[..]);
    let (ngrams, splits) = pieces(b, call, ElementType::String, rows)?;
    Ok(vec![ngrams, cast_to(b, n, splits, "Tsplits", DType::I64)?])
}

fn require_utf8(n: &Node<'_>, attribute: &str) -> Result<()> {
    match n.required::<&str>(attribute)? {
        name if name.replace('-', "").eq_ignore_ascii_case("utf8") => Ok(()),
        name => Err(Error::unsupported(format!("the encoding must be UTF-8, and is {name:?}"))),
    }
}

/// What becomes of code points that are faults.
#[derive(Clone, Copy, PartialEq)]
enum Faults {
    Replaced,
    Dropped,
    Refused,
}

impl Faults {
    fn read(n: &Node<'_>) -> Result<Self> {
        let all =
            [("replace", Self::Replaced), ("ignore", Self::Dropped), ("strict", Self::Refused)];
        n.choice("errors", &all)
    }

    /// `codes`, with -1 for each fault that is to be dropped.
    fn treat(self, b: &mut Builder, n: &Node<'_>, codes: Value, is_fine: Value) -> Result<Value> {
        let replacement = n.get_or("replacement_char", 0xfffd_i64)?;
        ops::map(b, &[codes, is_fine], |_, v| match self {
            Self::Replaced => v[1].select(v[0], replacement),
            Self::Dropped => v[1].select(v[0], -1),
            Self::Refused => v[0].checked(v[1], Fault::InvalidValue),
        })
    }
}

fn decode(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    require_utf8(n, "input_encoding")?;
    let rows = strings::dims(b, n.input(0)?)?.iter().product();
    let x = strings::reshape(b, n.input(0)?, &[rows])?;
    let call = ("strings.decode", &[x][..], &[][..]);
    let (codes, mut splits) = pieces(b, call, ElementType::Number(DType::I32), rows)?;
    let (faults, shuns_controls) = (Faults::read(n)?, n.flag("replace_control_characters")?);
    // Control characters are dropped as faults are, but never refused.
    let least = if shuns_controls && faults == Faults::Dropped { FIRST_PRINTED } else { 0 };
    let is_fine = ops::map(b, &[codes], |_, code| code[0].ge(least))?;
    let mut codes = faults.treat(b, n, codes, is_fine)?;
    if faults == Faults::Dropped {
        let kept = ops::nonzero_offsets(b, is_fine)?;
        splits = b.op(ops::SearchSorted { right: false }, &[kept, splits])?;
        codes = ops::gather(b, codes, kept, 0)?;
    }
    if shuns_controls {
        let is_printed = ops::map(b, &[codes], |_, code| code[0].ge(FIRST_PRINTED))?;
        codes = Faults::Replaced.treat(b, n, codes, is_printed)?;
    }
    Ok(vec![cast_to(b, n, splits, "Tsplits", DType::I64)?, codes])
}

fn encode(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    require_utf8(n, "output_encoding")?;
    let (codes, (splits, rows)) = (n.input(0)?, checked_splits(b, n.input(1)?)?);
    let is_character = ops::map(b, &[codes], |_, code| {
        code[0].ge(0) & code[0].le(0x10ffff) & (code[0].lt(0xd800) | code[0].gt(0xdfff))
    })?;
    let codes = Faults::read(n)?.treat(b, n, codes, is_character)?;
    Ok(b.builtin("strings.encode", &[codes, splits], &[], vec![Type::Strings(vec![rows])])?[0])
}
