//! The tensors of a file. Each is decoded once, however often its graph is built.

use std::cell::RefCell;
use std::collections::HashMap;

use tensmith_ir::{Result, Tensor, runtime};

use crate::files::ExternalFiles;
use crate::proto::{SparseTensorProto, TensorProto};
use crate::tensor;

pub(crate) struct Weights {
    files: ExternalFiles,
    /// By the address of their messages, which stay where they are while a model is imported.
    decoded: RefCell<HashMap<*const TensorProto, Tensor>>,
}

impl Weights {
    pub fn new(files: ExternalFiles) -> Self {
        Self { files, decoded: RefCell::default() }
    }

    pub fn dense(&self, proto: &TensorProto) -> Result<Tensor> {
        self.once(proto, || tensor::decode(proto, &self.files))
    }

    /// A tensor, or strings.
    pub fn array(&self, proto: &TensorProto) -> Result<runtime::Value> {
        match proto.data_type {
            tensor::STRING => tensor::decode_array(proto, &self.files),
            _ => self.dense(proto).map(Into::into),
        }
    }

    pub fn sparse(&self, proto: &SparseTensorProto) -> Result<Tensor> {
        self.once(&proto.values, || tensor::decode_sparse(proto, &self.files))
    }

    fn once(&self, key: *const TensorProto, decode: impl Fn() -> Result<Tensor>) -> Result<Tensor> {
        if let Some(tensor) = self.decoded.borrow().get(&key) {
            return Ok(tensor.clone());
        }
        decode().inspect(|tensor| _ = self.decoded.borrow_mut().insert(key, tensor.clone()))
    }
}
