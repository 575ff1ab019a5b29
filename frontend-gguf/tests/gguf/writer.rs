//! Writes the GGUF files that no tool would.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tensmith_frontend_gguf::{Error, Options, import_bytes};
use tensmith_ir::Function;

pub const F32: u32 = 0;

/// The vocabulary of [`Gguf::llama`], and the length of its tokens' vectors.
pub const TABLE: [u64; 2] = [2, 256];

#[derive(Clone, Default)]
pub struct Gguf {
    /// Each one's type and then its value.
    settings: BTreeMap<String, Vec<u8>>,
    /// Each one's dims, type and data.
    tensors: BTreeMap<String, (Vec<u64>, u32, Vec<u8>)>,
}

impl Gguf {
    /// A seeded model of one layer.
    pub fn llama() -> Self {
        let mut file = Self::default().with(json!({
            "general.architecture": "llama",
            "llama.block_count": 1,
            "llama.embedding_length": TABLE[1],
            "llama.feed_forward_length": 1,
            "llama.attention.head_count": 1,
            "llama.attention.key_length": 2,
            "llama.attention.layer_norm_rms_epsilon": 0.01,
        }));
        let (mut random, hidden) = (fastrand::Rng::with_seed(0), TABLE[1]);
        for (name, dims) in [
            ("token_embd", &TABLE[..]),
            ("blk.0.attn_norm", &[hidden]),
            ("blk.0.attn_q", &[2, hidden]),
            ("blk.0.attn_k", &[2, hidden]),
            ("blk.0.attn_v", &[2, hidden]),
            ("blk.0.attn_output", &[hidden, 2]),
            ("blk.0.ffn_norm", &[hidden]),
            ("blk.0.ffn_gate", &[1, hidden]),
            ("blk.0.ffn_up", &[1, hidden]),
            ("blk.0.ffn_down", &[hidden, 1]),
            ("output_norm", &[hidden]),
            ("output", &TABLE),
        ] {
            let values = (0..dims.iter().product()).map(|_: u64| random.f32() / 2.0 - 0.25);
            let data: Vec<u8> = values.flat_map(f32::to_le_bytes).collect();
            file = file.with_tensor(&format!("{name}.weight"), dims, F32, &data);
        }
        file
    }

    /// Sets these settings, or removes those that are null.
    pub fn with(mut self, settings: Value) -> Self {
        for (key, value) in settings.as_object().unwrap() {
            self.settings.remove(key);
            if !value.is_null() {
                let (kind, bytes) = encoded(value);
                self = self.with_raw(key, kind, &bytes);
            }
        }
        self
    }

    pub fn with_raw(mut self, key: &str, kind: u32, value: &[u8]) -> Self {
        self.settings.insert(key.to_owned(), [&kind.to_le_bytes(), value].concat());
        self
    }

    /// `dims` are outermost first.
    pub fn with_tensor(mut self, name: &str, dims: &[u64], kind: u32, data: &[u8]) -> Self {
        self.tensors.insert(name.to_owned(), (dims.to_vec(), kind, data.to_vec()));
        self
    }

    pub fn without_tensor(mut self, name: &str) -> Self {
        self.tensors.remove(name).unwrap();
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.aligned_to(32)
    }

    pub fn aligned_to(&self, alignment: usize) -> Vec<u8> {
        let pad = |bytes: &mut Vec<u8>| bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        let (mut file, mut data) = (b"GGUF\x03\0\0\0".to_vec(), Vec::new());
        file.extend([self.tensors.len(), self.settings.len()].map(usize::to_le_bytes).concat());
        for (key, value) in &self.settings {
            file.extend(string(key).iter().chain(value));
        }
        for (name, (dims, kind, bytes)) in &self.tensors {
            pad(&mut data);
            file.extend(string(name).into_iter().chain((dims.len() as u32).to_le_bytes()));
            file.extend(dims.iter().rev().flat_map(|dim| dim.to_le_bytes()));
            file.extend(kind.to_le_bytes().into_iter().chain(data.len().to_le_bytes()));
            data.extend(bytes);
        }
        pad(&mut file);
        file.extend(data);
        tensmith_frontend::keep_as_seed(&file, "gguf");
        file
    }

    pub fn import(&self) -> Result<Function, Error> {
        import_bytes(self.bytes(), &Options::default())
    }
}

fn string(text: &str) -> Vec<u8> {
    [&text.len().to_le_bytes(), text.as_bytes()].concat()
}

/// The start of a list's value.
pub fn list(kind: u32, length: u64) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &length.to_le_bytes()].concat()
}

fn encoded(value: &Value) -> (u32, Vec<u8>) {
    let float = |value: &Value| (6, (value.as_f64().unwrap() as f32).to_le_bytes().to_vec());
    match value {
        Value::Bool(flag) => (7, vec![u8::from(*flag)]),
        Value::String(text) => (8, string(text)),
        Value::Array(items) => {
            let encode = if items.iter().any(Value::is_f64) { float } else { encoded };
            let (kinds, items): (Vec<u32>, Vec<_>) = items.iter().map(encode).unzip();
            (9, [list(kinds[0], items.len() as u64), items.concat()].concat())
        }
        _ => value.as_i64().map_or_else(|| float(value), |int| (11, int.to_le_bytes().to_vec())),
    }
}
