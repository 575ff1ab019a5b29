//! Finds a decoder's caches: which output continues which input, and along which axis.

use tensmith_ir::arith::Facts;
use tensmith_ir::{DType, Expr, Function, Input, Result, TensorType, Type};

use super::step::{LOGITS, not_a_decoder};

/// How exporters turn the name of a past into that of its present.
const RENAMINGS: &[(&str, &str)] =
    &[("past_key_values", "present"), ("past_key_value", "present"), ("past", "present")];

/// An input that an output gives back with the new tokens after it.
pub(super) struct Cache<'f> {
    pub input: &'f str,
    pub output: &'f str,
    /// The output's place among the decoder's.
    pub position: usize,
    /// The axis that grows.
    pub axis: usize,
    dtype: DType,
    /// For a batch of one. That of `axis` is not used.
    dims: Vec<Expr>,
}

impl Cache<'_> {
    pub fn ty(&self, length: Expr) -> Type {
        let mut dims = self.dims.clone();
        dims[self.axis] = length;
        Type::tensor(self.dtype, dims)
    }
}

/// A named tensor, and its place among the inputs or the outputs.
#[derive(Clone, Copy)]
struct Port<'f> {
    position: usize,
    name: &'f str,
    ty: &'f TensorType,
}

/// The caches among `inputs`. `batch` is the tokens' first dim, if they have two.
pub(super) fn find<'f>(
    decoder: &'f Function,
    inputs: impl Iterator<Item = &'f Input>,
    batch: Option<Expr>,
) -> Result<Vec<Cache<'f>>> {
    let port = |(position, (name, value))| {
        let ty = decoder.ty(value).as_tensor()?;
        (ty.dtype().is_float() && ty.dims().len() >= 2).then_some(Port { position, name, ty })
    };
    let inputs = inputs.filter(|input| input.default().is_none());
    let inputs = inputs.map(|input| (input.name(), input.value()));
    let pasts: Vec<Port> = inputs.enumerate().filter_map(port).collect();
    let outputs: Vec<Port> = decoder.outputs().enumerate().filter_map(port).collect();
    if pasts.is_empty() {
        return Err(not_a_decoder("it takes no cache of earlier tokens"));
    }
    let by_name: Vec<_> = pasts.iter().map(|past| named_after(past, &outputs)).collect();
    let presents = match by_name.iter().position(Option::is_none) {
        None => by_name.into_iter().flatten().collect(),
        Some(lone) => {
            let has_names = by_name.iter().any(Option::is_some);
            in_order(&pasts, &outputs).filter(|_| !has_names).ok_or_else(|| {
                let Port { name, ty, .. } = pasts[lone];
                not_a_decoder(format!("no output continues its input `{name}: {ty}`"))
            })?
        }
    };
    let facts = decoder.checked_facts();
    pasts.iter().zip(presents).map(|(&past, present)| cache(past, present, batch, &facts)).collect()
}

fn are_alike(past: &Port, present: &Port) -> bool {
    past.ty.dtype() == present.ty.dtype() && past.ty.dims().len() == present.ty.dims().len()
}

fn named_after<'f>(past: &Port, outputs: &[Port<'f>]) -> Option<Port<'f>> {
    let names = RENAMINGS.iter().filter(|(old, _)| past.name.contains(old));
    let mut names = names.map(|(old, new)| past.name.replacen(old, new, 1));
    names.find_map(|name| outputs.iter().find(|it| it.name == name && are_alike(past, it)).copied())
}

/// The outputs of the pasts' types, in their order, as `torch.export` gives them.
fn in_order<'f>(pasts: &[Port], outputs: &[Port<'f>]) -> Option<Vec<Port<'f>>> {
    let is_candidate =
        |output: &&Port| output.name != LOGITS && pasts.iter().any(|past| are_alike(past, output));
    let candidates: Vec<Port> = outputs.iter().filter(is_candidate).copied().collect();
    // Logits that look like a cache come first.
    let skipped = candidates.len().checked_sub(pasts.len()).filter(|&extra| extra <= 1)?;
    let presents = candidates[skipped..].to_vec();
    pasts.iter().zip(&presents).all(|(past, present)| are_alike(past, present)).then_some(presents)
}

fn cache<'f>(
    past: Port<'f>,
    present: Port<'f>,
    batch: Option<Expr>,
    facts: &Facts,
) -> Result<Cache<'f>> {
    let (before, after) = (past.ty.dims(), present.ty.dims());
    // A dim that the file leaves open may be fixed by a check, or by what the model does with it.
    let fixed = |axis: usize| {
        let known = [before[axis], after[axis]].map(|dim| facts.simplify(dim).as_const());
        let is_batch = batch.is_some_and(|batch| facts.holds(batch.equals(before[axis])));
        known[0].or(known[1]).or(is_batch.then_some(1))
    };
    let sizes: Vec<Option<i64>> = (0..before.len()).map(fixed).collect();
    let mut open: Vec<usize> = (0..before.len()).filter(|&axis| sizes[axis].is_none()).collect();
    // An exporter may give each input a batch of its own.
    if open.len() > 1 && open[0] == 0 {
        open.remove(0);
    }
    let (name, ty) = (past.name, past.ty);
    match open[..] {
        [axis] if before[axis] != after[axis] => Ok(Cache {
            input: name,
            output: present.name,
            position: present.position,
            axis,
            dtype: ty.dtype(),
            dims: sizes.iter().map(|size| size.unwrap_or(1).into()).collect(),
        }),
        [] | [_] => Err(not_a_decoder(format!("`{name}: {ty}` does not grow with the tokens"))),
        _ => Err(not_a_decoder(format!("`{name}: {ty}` has several dims of unknown size"))),
    }
}
