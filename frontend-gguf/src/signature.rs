//! A decoder's inputs, named as published ONNX decoders name them.

use tensmith_frontend::Options;
use tensmith_ir::{Builder, DType, Error, Expr, Result, Sym, Type, Value};

use crate::config::Config;

/// What a layer's cache holds, in the order of its inputs and outputs.
pub(crate) const CACHED: [&str; 2] = ["key", "value"];

pub(crate) struct Inputs {
    pub ids: Value,
    /// Each layer's keys and values.
    pub caches: Vec<[Value; 2]>,
    pub tokens: Expr,
    pub past: Expr,
}

impl Inputs {
    pub fn declare(b: &mut Builder, config: &Config, options: &Options) -> Result<Self> {
        let [batch, tokens, past] = ["batch", "tokens", "past"].map(|x| Expr::from(Sym::size(x)));
        let mut ports = vec![("input_ids".to_owned(), DType::I64, vec![batch, tokens])];
        for layer in 0..config.windows.len() {
            let dims = vec![batch, config.key_heads.into(), past, config.head_width.into()];
            let names = CACHED.map(|part| format!("past_key_values.{layer}.{part}"));
            ports.extend(names.map(|name| (name, DType::F32, dims.clone())));
        }
        options.check_pinned(&ports.iter().map(|(name, ..)| &**name).collect::<Vec<_>>())?;

        let mut pins: Vec<(Expr, Expr)> = Vec::new();
        let pinned = |pins: &[(Expr, Expr)], dim: Expr| {
            pins.iter().find(|(symbol, _)| *symbol == dim).map_or(dim, |(_, size)| *size)
        };
        for (name, dtype, dims) in &ports {
            let Some(shape) = options.shapes().get(name) else { continue };
            let ty = Type::tensor(*dtype, dims.iter().map(|&dim| pinned(&pins, dim)));
            let misfit = || Error::invalid(format!("{name:?} is {ty}, and cannot be {shape:?}"));
            if shape.len() != dims.len() {
                return Err(misfit());
            }
            for (&dim, &size) in dims.iter().zip(shape) {
                match pinned(&pins, dim) {
                    open if open.as_const().is_none() => pins.push((open, size.into())),
                    known if known == Expr::from(size) => {}
                    _ => return Err(misfit()),
                }
            }
        }

        let declare = |(name, dtype, dims): &(String, DType, Vec<Expr>)| {
            b.input(name, Type::tensor(*dtype, dims.iter().map(|&dim| pinned(&pins, dim))))
        };
        let values = ports.iter().map(declare).collect::<Result<Vec<_>>>()?;
        let caches = values[1..].as_chunks().0.to_vec();
        let (tokens, past) = (pinned(&pins, tokens), pinned(&pins, past));
        Ok(Self { ids: values[0], caches, tokens, past })
    }
}
