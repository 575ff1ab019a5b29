//! A model's stored tensors, and what each format calls them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tensmith_ir::{DType, Error, Result, Tensor};
use tensmith_ops::PackedFormat;

use crate::refusals::{EXPORT, quoted};

/// What a weight, with its bias, is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Embedding,
    AttentionNorm,
    Query,
    Key,
    Value,
    QueryNorm,
    KeyNorm,
    AttentionOutput,
    FeedForwardNorm,
    Gate,
    Up,
    Down,
    OutputNorm,
    Output,
}

/// Whose names the tensors have. A folder's are kept without their leading `model.`.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    Gguf,
    Hub,
}

impl Naming {
    /// The name of a role in a layer, without `.weight` or `.bias`.
    pub fn name(self, role: Role, layer: usize) -> String {
        let (gguf, hub) = match role {
            Role::Embedding => ("token_embd", "embed_tokens"),
            Role::AttentionNorm => ("attn_norm", "input_layernorm"),
            Role::Query => ("attn_q", "self_attn.q_proj"),
            Role::Key => ("attn_k", "self_attn.k_proj"),
            Role::Value => ("attn_v", "self_attn.v_proj"),
            Role::QueryNorm => ("attn_q_norm", "self_attn.q_norm"),
            Role::KeyNorm => ("attn_k_norm", "self_attn.k_norm"),
            Role::AttentionOutput => ("attn_output", "self_attn.o_proj"),
            Role::FeedForwardNorm => ("ffn_norm", "post_attention_layernorm"),
            Role::Gate => ("ffn_gate", "mlp.gate_proj"),
            Role::Up => ("ffn_up", "mlp.up_proj"),
            Role::Down => ("ffn_down", "mlp.down_proj"),
            Role::OutputNorm => ("output_norm", "norm"),
            Role::Output => ("output", "lm_head"),
        };
        let own = match self {
            Self::Gguf => gguf,
            Self::Hub => hub,
        };
        match role {
            Role::Embedding | Role::OutputNorm | Role::Output => own.to_owned(),
            _ => format!("{}.{own}", self.layer(layer)),
        }
    }

    pub fn layer(self, layer: usize) -> String {
        match self {
            Self::Gguf => format!("blk.{layer}"),
            Self::Hub => format!("layers.{layer}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Float(DType),
    Blocks(PackedFormat),
}

/// A tensor where it lies in its file. The bytes are as many as the rest calls for.
#[derive(Clone, PartialEq)]
pub(crate) struct Stored {
    pub encoding: Encoding,
    /// Outermost first.
    pub dims: Vec<usize>,
    pub bytes: Bytes,
}

impl Stored {
    /// Its floats, or the bytes of its blocks as a vector. They are not copied.
    pub fn tensor(&self) -> Result<Tensor> {
        let length = self.bytes.len();
        let (dtype, shape) = match self.encoding {
            Encoding::Float(dtype) => (dtype, &self.dims[..]),
            Encoding::Blocks(_) => (DType::U8, &[length][..]),
        };
        Ok(Tensor::from_shared(dtype, shape, Arc::new(self.bytes.clone()), 0..length)?)
    }
}

/// The tensors that have not been used yet.
pub(crate) struct Tensors {
    pub naming: Naming,
    by_name: BTreeMap<String, Stored>,
}

impl Tensors {
    pub fn new(naming: Naming) -> Self {
        Self { naming, by_name: BTreeMap::new() }
    }

    pub fn insert(&mut self, name: &str, stored: Stored) -> Result<()> {
        match self.by_name.insert(name.to_owned(), stored) {
            None => Ok(()),
            Some(_) => Err(Error::invalid(format!("two tensors are named {}", quoted(name)))),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Stored> {
        self.by_name.get(name)
    }

    /// The tensor of this name, which must have these dims.
    pub fn take(&mut self, name: &str, dims: &[usize]) -> Result<Stored> {
        let stored = self.by_name.remove(name).ok_or_else(|| {
            Error::invalid(format!("the model has no tensor {name:?}")).with_remedy(format!(
                "if its files are whole, it is another kind of model: {EXPORT}"
            ))
        })?;
        if stored.dims != dims {
            let found = &stored.dims;
            return Err(Error::invalid(format!(
                "the tensor {name:?} is {found:?}, but the model's settings call for {dims:?}"
            ))
            .with_remedy("download or convert the model again"));
        }
        Ok(stored)
    }

    /// Refuses a tensor that is left over, since the model that it belongs to would use it.
    pub fn check_all_taken(&self) -> Result<()> {
        let Some(name) = self.by_name.keys().next() else { return Ok(()) };
        let others = match self.by_name.len() - 1 {
            0 => String::new(),
            count => format!(", and {count} more,"),
        };
        let name = quoted(name);
        Err(Error::unsupported(format!(
            "the model has a tensor {name}{others} that its architecture and settings have no use for"
        ))
        .with_remedy(EXPORT))
    }
}
