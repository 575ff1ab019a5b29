//! A decoder's configuration, from a file's settings.

use std::borrow::Cow;
use std::collections::BTreeSet;

use tensmith_ir::{Error, Result};

use super::metadata::{Datum, Metadata, Setting};
use crate::config::{Config, layer_count};
use crate::refusals::{EXPORT, not_implemented, quoted};
use crate::rotary::{DEFAULT_BASE, Rotation, Scaling, YARN_FAST, YARN_SLOW, yarn_gain};
use crate::tensors::{Encoding, Role, Tensors};

/// Mistral's models are written as `llama`.
const ARCHITECTURES: [&str; 3] = ["llama", "qwen2", "qwen3"];

/// Settings that do not change the result, or that only repeat the tensors' dims.
const IGNORED: &[&str] =
    &["attention.layer_norm_epsilon", "rope.scaling.finetuned", "tensor_data_layout", "vocab_size"];

const DIVISORS: &str = "rope_freqs.weight";

/// The file's architecture, if it is one of the families.
pub(super) fn architecture(metadata: &Metadata<'_>) -> Result<&'static str> {
    if let Some(kind) = metadata.get::<Cow<'_, str>>("general.type")?
        && kind == "adapter"
    {
        return Err(Error::unsupported("the GGUF file is an adapter, and not a whole model")
            .with_remedy("merge it into its model with llama-export-lora"));
    }
    let name: Cow<'_, str> = metadata.require("general.architecture")?;
    ARCHITECTURES.into_iter().find(|known| *known == name).ok_or_else(|| {
        let (name, known) = (quoted(&name), ARCHITECTURES.join(", "));
        Error::unsupported(format!("the architecture {name} is not supported, only {known}"))
            .with_remedy(EXPORT)
    })
}

pub(super) fn config(
    architecture: &str,
    metadata: &Metadata<'_>,
    tensors: &mut Tensors,
) -> Result<Config> {
    let mut settings = Settings { architecture, metadata, read: BTreeSet::new() };
    let layers = layer_count(settings.require("block_count")?)?;
    let hidden: usize = settings.require("embedding_length")?;
    let heads: usize = settings.require("attention.head_count")?;
    let head_width = settings.get("attention.key_length")?.unwrap_or(hidden / heads.max(1));
    settings.expect("attention.value_length", head_width)?;
    settings.expect("rope.dimension_count", head_width)?;
    settings.expect("attention.causal", true)?;

    let context: Option<usize> = settings.get("context_length")?;
    // Qwen's windows are for some of the layers, and no setting says which.
    let mut window = None;
    if architecture == "llama" {
        window = settings.get("attention.sliding_window")?.filter(|&keys: &usize| keys > 0);
    }
    let name = |role, part| format!("{}.{part}", tensors.naming.name(role, 0));
    let table = tensors.get(&name(Role::Embedding, "weight"));
    let mut biased = vec![Role::Query, Role::Key, Role::Value, Role::AttentionOutput];
    biased.extend([Role::Gate, Role::Up, Role::Down, Role::Output]);
    biased.retain(|&role| tensors.get(&name(role, "bias")).is_some());

    let mut config = Config {
        // A table that is missing is reported when it is needed.
        vocabulary: table.and_then(|table| table.dims.first().copied()).unwrap_or(1),
        hidden,
        inner: settings.require("feed_forward_length")?,
        heads,
        key_heads: settings.get("attention.head_count_kv")?.unwrap_or(heads),
        head_width,
        epsilon: settings.require("attention.layer_norm_rms_epsilon")?,
        rotation: Rotation {
            base: settings.get("rope.freq_base")?.unwrap_or(DEFAULT_BASE),
            scaling: settings.scaling(context)?,
            divisors: None,
        },
        windows: vec![window; layers],
        biased,
        has_head_norms: architecture == "qwen3",
        is_tied: true,
        is_interleaved: architecture == "llama",
    };
    settings.check_all_read()?;
    config.check()?;
    if tensors.get(DIVISORS).is_some() {
        let divisors = tensors.take(DIVISORS, &[head_width / 2])?;
        if let Encoding::Blocks(_) = divisors.encoding {
            return Err(not_implemented(format!("a quantised {DIVISORS:?}")));
        }
        config.rotation.divisors = Some(divisors.tensor()?.to_f64s());
    }
    Ok(config)
}

/// The settings under the architecture's name, and which of them were looked at.
struct Settings<'m, 'a> {
    architecture: &'m str,
    metadata: &'m Metadata<'a>,
    read: BTreeSet<&'static str>,
}

impl<'a> Settings<'_, 'a> {
    fn key(&mut self, name: &'static str) -> String {
        self.read.insert(name);
        format!("{}.{name}", self.architecture)
    }

    fn get<T: Setting<'a>>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.metadata.get(&self.key(name))
    }

    fn require<T: Setting<'a>>(&mut self, name: &'static str) -> Result<T> {
        self.metadata.require(&self.key(name))
    }

    /// Refuses any other value than the one that is implemented.
    fn expect<T>(&mut self, name: &'static str, only: T) -> Result<()>
    where
        T: Setting<'a> + PartialEq + std::fmt::Display,
    {
        let Some(found) = self.get::<T>(name)?.filter(|found| *found != only) else {
            return Ok(());
        };
        Err(not_implemented(format!("the setting {:?} = {found}, and not {only},", self.key(name))))
    }

    fn scaling(&mut self, context: Option<usize>) -> Result<Scaling> {
        let kind = self.get::<Cow<'_, str>>("rope.scaling.type")?;
        let factor = self.get("rope.scaling.factor")?.or(self.get("rope.scale_linear")?);
        let factor = factor.filter(|&factor: &f64| factor != 0.0).unwrap_or(1.0);
        let trained = self.get("rope.scaling.original_context_length")?.or(context);
        self.expect("rope.scaling.attn_factor", 1.0)?;
        Ok(match kind.as_deref().unwrap_or("linear") {
            "none" => Scaling::None,
            "linear" => Scaling::Linear { factor },
            "yarn" => Scaling::Yarn {
                factor,
                trained: trained.map_or_else(|| self.require("context_length"), Ok)? as f64,
                slow: self.get("rope.scaling.yarn_beta_slow")?.unwrap_or(YARN_SLOW),
                fast: self.get("rope.scaling.yarn_beta_fast")?.unwrap_or(YARN_FAST),
                rounds: true,
                gain: yarn_gain(factor, 1.0),
            },
            other => return Err(not_implemented(format!("the rotary scaling {}", quoted(other)))),
        })
    }

    /// Refuses any other setting, unless it is a zero: converters write that for what is not used.
    fn check_all_read(&self) -> Result<()> {
        let prefix = format!("{}.", self.architecture);
        let matters = |&(key, datum): &(&str, Datum<'_>)| {
            let is_unread = |name| !self.read.contains(name) && !IGNORED.contains(&name);
            let is_zero = matches!(datum, Datum::Int(0) | Datum::Float(0.0) | Datum::Bool(false));
            key.strip_prefix(&prefix).is_some_and(is_unread) && !is_zero
        };
        match self.metadata.iter().find(matters) {
            None => Ok(()),
            Some((key, datum)) => {
                Err(not_implemented(format!("the setting {} = {datum}", quoted(key))))
            }
        }
    }
}
