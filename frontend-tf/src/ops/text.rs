//! Ops that look inside strings. Those that only move them are in [`super::lift_strings`].

use tensmith_ir::{Builder, DType, Error, Expr, Result, Type, Value};
use tensmith_ops as ops;
use tensmith_ops::strings::{self, Alphabet, Case, Notation, Preference, Regex};

use super::{Row, require_dims, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("AsString", as_string),
    row("RegexFullMatch", |b, n| {
        let pattern = n.text(b, 1)?;
        strings::full_match(b, n.input(0)?, utf8(&pattern)?)
    }),
    row("RegexReplace", |b, n| {
        let (pattern, rewrite) = (n.text(b, 1)?, n.text(b, 2)?);
        replace(b, n, utf8(&pattern)?, &rewrite)
    }),
    row("StaticRegexFullMatch", |b, n| strings::full_match(b, n.input(0)?, n.required("pattern")?)),
    row("StaticRegexReplace", |b, n| replace(b, n, n.required("pattern")?, n.required("rewrite")?)),
    row("StringJoin", join),
    row("StringLower", |b, n| change_case(b, n, Case::Lower)),
    row("StringStrip", |b, n| replace(b, n, r"^[[:space:]]+|[[:space:]]+$", b"")),
    row("StringToHashBucketFast", |b, n| bucket(b, n, "hash.farm", &[])),
    row("StringToHashBucketStrong", |b, n| match *n.required::<&[i64]>("key")? {
        [first, second] => bucket(b, n, "hash.sip", &[first.into(), second.into()]),
        _ => Err(Error::invalid("its key must be two integers")),
    }),
    row("StringUpper", |b, n| change_case(b, n, Case::Upper)),
];

fn utf8(pattern: &[u8]) -> Result<&str> {
    str::from_utf8(pattern).map_err(|_| Error::invalid("its pattern is not text in UTF-8"))
}

fn as_string(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let has_notation = n.flag("scientific")? | n.flag("shortest")?;
    if has_notation | (n.get_or("width", -1_i64)? >= 0) | !n.get_or("fill", "")?.is_empty() {
        return Err(Error::unsupported("of its options, only `precision` is supported"));
    }
    let decimals = usize::try_from(n.get_or("precision", -1_i64)?).unwrap_or(6);
    match b.dtype(x) {
        Ok(DType::Bool) => {
            let words = strings::constant(b, &[2], ["false", "true"])?;
            let positions = ops::cast(b, x, DType::I64)?;
            strings::take(b, words, positions)
        }
        Ok(_) => strings::format(b, x, Notation::Decimals(decimals)),
        Err(_) => Ok(x),
    }
}

fn change_case(b: &mut Builder, n: &Node<'_>, case: Case) -> Result<Value> {
    // In UTF-8 a letter may become several, or depend on its neighbours.
    if !n.get_or("encoding", "")?.is_empty() {
        return Err(Error::unsupported("only ASCII's letters can change their case")
            .with_remedy("change it before the call, and save the model without this op"));
    }
    strings::change_case(b, n.input(0)?, case, Alphabet::Ascii)
}

/// The inputs have one shape, but for those that are scalars.
fn join(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let separator = strings::constant(b, &[], [n.get_or::<&[u8]>("separator", b"")?])?;
    let mut joined = n.input(0)?;
    strings::dims(b, joined)?;
    for &next in &n.all_inputs()?[1..] {
        if b.rank(joined)? > 0 && b.rank(next)? > 0 {
            require_dims(b, next, &b.dims(joined)?)?;
        }
        joined = strings::append(b, joined, separator)?;
        joined = strings::append(b, joined, next)?;
    }
    Ok(joined)
}

fn replace(b: &mut Builder, n: &Node<'_>, pattern: &str, rewrite: &[u8]) -> Result<Value> {
    let (x, parts) = (n.input(0)?, around_the_match(rewrite)?);
    let [head, table] = Regex::new(b, pattern, Preference::First)?.tables;
    let inputs = [x, head, table, strings::constant(b, &[parts.len()], parts)?];
    let is_global = n.get_or("replace_global", true)?.into();
    let ty = Type::Strings(strings::dims(b, x)?);
    Ok(b.builtin("strings.replace", &inputs, &[is_global], vec![ty])?[0])
}

/// The parts of a replacement that lie between its mentions of the whole match, `\0`.
fn around_the_match(rewrite: &[u8]) -> Result<Vec<Vec<u8>>> {
    let (mut parts, mut part, mut bytes) = (Vec::new(), Vec::new(), rewrite.iter());
    while let Some(&byte) = bytes.next() {
        match (byte == b'\\').then(|| bytes.next()) {
            None | Some(Some(b'\\')) => part.push(byte),
            Some(Some(b'0')) => parts.push(std::mem::take(&mut part)),
            Some(Some(b'1'..=b'9')) => {
                return Err(Error::unsupported("a replacement cannot name a group of its pattern")
                    .with_remedy("`\\0`, the whole match, may do"));
            }
            _ => return Err(Error::invalid("a backslash in its replacement escapes nothing")),
        }
    }
    parts.push(part);
    Ok(parts)
}

fn bucket(b: &mut Builder, n: &Node<'_>, hash: &str, key: &[Expr]) -> Result<Value> {
    let (x, count) = (n.input(0)?, n.required::<i64>("num_buckets")?);
    ops::check::positive(b, "the number of buckets", &[count.into()])?;
    let ty = Type::tensor(DType::U64, strings::dims(b, x)?);
    let hashes = b.builtin(hash, &[x], key, vec![ty])?[0];
    let count = b.ints(DType::U64, &[], &[count.into()])?;
    let buckets = b.op(ops::Rem, &[hashes, count])?;
    ops::cast(b, buckets, DType::I64)
}
