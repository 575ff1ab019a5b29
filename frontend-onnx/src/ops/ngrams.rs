//! Counting n-grams.

use std::collections::HashMap;
use std::hash::Hash;

use tensmith_ir::{Builder, DType, Error, Expr, Result, Strings, Tensor, Value};
use tensmith_ops::check::{Takes, dims_of_ranks, entries};
use tensmith_ops::{self as ops, Lookup, Repeated, Tally, strings};

use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[row("TfIdfVectorizer", 9, tf_idf)];

/// The distinct `items`, and the position of each item among those.
fn numbered<T: Copy + Eq + Hash>(items: impl Iterator<Item = T>) -> (Vec<T>, Vec<u32>) {
    let (mut distinct, mut numbers) = (Vec::new(), HashMap::new());
    let number = |item| {
        *numbers.entry(item).or_insert_with(|| {
            distinct.push(item);
            distinct.len() as u32 - 1
        })
    };
    let all = items.map(number).collect();
    (distinct, all)
}

/// The input and the pool, with each of the pool's words as a number and any other as -1.
fn tokens(b: &mut Builder, n: &Node<'_>) -> Result<(Value, Vec<u32>)> {
    let texts = n.get::<Strings>("pool_strings")?.filter(|pool| !pool.is_empty());
    let ints = n.get::<Vec<i64>>("pool_int64s")?.filter(|pool| !pool.is_empty());
    let mut x = n.input(0)?;
    let (words, pool) = match (texts, ints) {
        (Some(texts), None) => {
            let (words, pool) = numbered(texts.iter());
            (strings::constant(b, &[words.len()], words)?, pool)
        }
        (None, Some(ints)) => {
            Takes::Integers.check(b, &[x])?;
            x = ops::cast(b, x, DType::I64)?;
            let (words, pool) = numbered(ints.into_iter());
            (b.constant(Tensor::from_vec(&[words.len()], words)?)?, pool)
        }
        _ => return Err(Error::invalid("it must have one pool, of strings or of integers")),
    };
    Ok((Lookup::new(b, words, Repeated::First)?.positions(b, x)?, pool))
}

/// The n-grams of `pool`, in which those of each length, from 1 on, begin at one of `starts`.
fn ngrams<'p>(pool: &'p [u32], starts: &[usize]) -> Result<Vec<&'p [u32]>> {
    let mut all = Vec::new();
    for (length, &start) in (1..).zip(starts) {
        let run = pool.get(start..starts.get(length).copied().unwrap_or(pool.len()));
        let run = run.filter(|run| run.len().is_multiple_of(length)).ok_or_else(|| {
            Error::invalid(format!("\"ngram_counts\" does not mark off whole {length}-grams"))
        })?;
        all.extend(run.chunks_exact(length));
    }
    Ok(all)
}

/// The weight of each of `count` n-grams, and how they add up.
fn weights(n: &Node<'_>, count: usize) -> Result<(Vec<f64>, Tally)> {
    let (mode, mut weights) = (n.required::<&str>("mode")?, n.get_or("weights", Vec::new())?);
    if weights.is_empty() || mode == "TF" {
        weights = vec![1.0; count];
    }
    let modes = [("TF", Tally::Each), ("IDF", Tally::Once), ("TFIDF", Tally::Each)];
    Ok((weights, n.choice("mode", &modes)?))
}

fn tf_idf(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (tokens, pool) = tokens(b, n)?;
    let ngrams = ngrams(&pool, &n.required::<Vec<usize>>("ngram_counts")?)?;
    let columns: Vec<usize> = n.required("ngram_indexes")?;
    if columns.len() < ngrams.len() {
        let (ngrams, columns) = (ngrams.len(), columns.len());
        return Err(Error::invalid(format!("it has {ngrams} n-grams, but {columns} indexes")));
    }
    let (weights, tally) = weights(n, columns.len())?;
    entries(b, "weights", &weights, columns.len())?;
    let lengths = n.required::<usize>("min_gram_length")?..=n.required("max_gram_length")?;
    if lengths.is_empty() || lengths.contains(&0) {
        return Err(Error::invalid(format!("n-grams cannot have the lengths {lengths:?}")));
    }
    let width = columns.iter().max().map_or(0.into(), |&last| Expr::from(last) + 1);
    let counted = (0..ngrams.len()).filter(|&at| lengths.contains(&ngrams[at].len()));
    let counted = counted.map(|at| (ngrams[at], columns[at], weights[at] as f32));

    let dims = dims_of_ranks(b, tokens, ..=2)?;
    let (batch, length) = dims.split_at(dims.len().saturating_sub(1));
    let rows = b.reshape(tokens, &[batch, length].map(|dims| dims.iter().product::<Expr>()))?;
    let skips = n.required::<usize>("max_skip_count")?.into();
    let counts = ops::count_ngrams(b, rows, counted, width, skips, tally)?;
    Ok(vec![b.reshape(counts, &[batch, &[width]].concat())?])
}
