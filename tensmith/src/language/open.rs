//! From a file or a folder to a language model.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensmith_frontend::Files;
use tensmith_frontend_gguf::{CONFIG_FILE, Description, describe, has_safetensors};
use tensmith_ir::{DType, Function, NodeKind};
use tensmith_runtime::program::{Artifact, Program};

use super::{LanguageModel, step};
use crate::format::Format;
use crate::source::Source;
use crate::{Compiler, Error, Result, files};

/// The artifact's metadata that holds the description, as JSON.
const DESCRIPTION: &str = "language-model";

/// Where a repository of the hub keeps its exports.
const EXPORTS: &str = "onnx";
/// Where the hub's cache keeps the versions of one repository.
const SNAPSHOTS: &str = "snapshots";
const EXTENSIONS: &[&str] = &["gguf", "onnx", "pt2"];
/// What is taken from a folder that has several models.
const USUAL_NAMES: &[&str] = &["model.onnx", "decoder_model_merged.onnx"];

impl Compiler {
    /// Compiles a language model with these options, or loads one that was saved.
    /// [`LanguageModel::open`] says what `path` may be.
    ///
    /// Unless [`cache_dtype`](Self::cache_dtype) says otherwise, keys and values are kept as `f16`
    /// if the weights are quantised or narrowed.
    pub fn language_model(&self, path: impl AsRef<Path>) -> Result<LanguageModel> {
        let path = decoder_in(path.as_ref())?;
        let format = Format::of(&path)?;
        let (program, description) = match format {
            Format::Artifact if self.weights.is_some() || self.cache_dtype.is_some() => {
                let problem = "is already compiled; choose how weights and caches are stored when \
                               it is made";
                return Err(Error::file(&path, problem));
            }
            Format::Artifact => load(&path)?,
            _ => self.step_and_description(&path)?,
        };
        // What compiling freed would otherwise stay, beside the weights and the caches.
        tensmith_runtime::trim_heap();
        let mut model = LanguageModel::new(self.link(program)?, description)?;
        model.source =
            path.canonicalize().ok().filter(|_| format != Format::Artifact).map(Into::into);
        Ok(model)
    }

    /// As [`language_model`](Self::language_model), for the contents of a decoder's file.
    #[doc(hidden)]
    pub fn language_model_from_bytes(
        &self,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<LanguageModel> {
        let program = self.step(Source::Bytes(&Bytes::from_owner(bytes)))?;
        tensmith_runtime::trim_heap();
        LanguageModel::new(self.link(program)?, Description::default())
    }

    /// Writes what [`LanguageModel::save`] would, perhaps for another kind of CPU.
    #[cfg(feature = "cli")]
    pub(crate) fn language_model_to_file(
        &self,
        path: &Path,
        tokenizer: Option<&Path>,
        artifact: &Path,
    ) -> Result<()> {
        let path = decoder_in(path)?;
        self.check_output(&path, artifact)?;
        let text = tokenizer.map(describe_tokenizer).transpose()?;
        let (program, description) = self.step_and_description(&path)?;
        save(program, &text.into_iter().fold(description, with_text_of), artifact)
    }

    /// The description is read each time, so the cache need not know its files.
    fn step_and_description(&self, path: &Path) -> Result<(Program, Description)> {
        let description = describe(&described_at(path)?, &Files::default())?;
        Ok((self.step(Source::Path(path))?, description))
    }

    fn step(&self, source: Source<'_>) -> Result<Program> {
        self.program_of_adapted(source, step::CACHE_KEY, &mut |decoder, options| {
            if self.cache_dtype.is_none() && (options.weights.is_some() || is_quantized(&decoder)) {
                options.cache_dtype = Some(DType::F16);
            }
            crate::compiler::on_large_stack(|| Ok(step::wrap(&decoder)?))
        })
    }
}

/// Whether most of the weights' bytes are small integers.
fn is_quantized(decoder: &Function) -> bool {
    let (mut codes, mut floats) = (0, 0);
    decoder.body().walk(&mut |node| match node.kind() {
        NodeKind::Constant(tensor) if tensor.dtype().is_float() => floats += tensor.bytes().len(),
        NodeKind::Constant(tensor)
            if tensor.dtype().size() == 1 && tensor.dtype() != DType::Bool =>
        {
            codes += tensor.bytes().len();
        }
        _ => {}
    });
    // Quantisers may leave the embedding as it is, which is half of a small model.
    4 * codes > floats
}

/// The file or the folder that an importer reads.
fn decoder_in(path: &Path) -> Result<PathBuf> {
    if path.is_relative() && path.components().count() == 2 && path.symlink_metadata().is_err() {
        return Err(Error::file(
            path,
            "is no file or folder; nothing is downloaded, so fetch a hub's model first",
        ));
    }
    if path.join(SNAPSHOTS).is_dir() {
        return Err(Error::file(
            path,
            format!("holds a model's versions; give a folder in its `{SNAPSHOTS}`"),
        ));
    }
    if !path.is_dir() || has_safetensors(path) && path.join(CONFIG_FILE).exists() {
        return Ok(path.to_owned());
    }
    let mut found = files::list(path)?;
    if path.join(EXPORTS).is_dir() {
        found.extend(files::list(&path.join(EXPORTS))?);
    }
    found.retain(|file| EXTENSIONS.iter().any(|&known| file.extension() == Some(known.as_ref())));
    // A split GGUF model is named by its first file.
    found.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.contains("-00001-of-") || !(name.contains("-of-000") && name.ends_with(".gguf"))
    });
    let usual = USUAL_NAMES.iter().find_map(|name| found.iter().find(|file| file.ends_with(name)));
    match (usual, &found[..]) {
        (Some(file), _) | (None, [file]) => Ok(file.clone()),
        // Whoever tells formats says what the folder lacks.
        (None, []) => Ok(path.to_owned()),
        (None, [first, ..]) => Err(Error::file(
            path,
            format!("holds {} models; name one, such as {}", found.len(), first.display()),
        )),
    }
}

/// What says how long a decoder's context is, and how its text is spelt.
fn described_at(decoder: &Path) -> Result<PathBuf> {
    if decoder.is_dir() || Format::of(decoder)? == Format::Gguf {
        return Ok(decoder.to_owned());
    }
    // Links are not followed: in the hub's cache they lead away from the other files.
    let mut folder = std::path::absolute(decoder).map_err(Error::reading(decoder))?;
    folder.pop();
    if folder.ends_with(EXPORTS) && !folder.join("tokenizer.json").exists() {
        folder.pop();
    }
    Ok(folder)
}

/// The description at `path`, which must have a tokeniser.
pub(super) fn describe_tokenizer(path: &Path) -> Result<Description> {
    path.metadata().map_err(Error::reading(path))?;
    let description = describe(&described_at(path)?, &Files::default())?;
    if description.tokenizer.is_some() {
        return Ok(description);
    }
    let problem = description.tokenizer_problem.as_deref().unwrap_or("give a folder that has one");
    Err(Error::file(path, format!("has no tokeniser: {problem}")))
}

/// `model`'s description, with all that `text` says of tokens and chats in place of its own.
pub(super) fn with_text_of(model: Description, mut text: Description) -> Description {
    text.context = model.context.or(text.context);
    text.stop_tokens.extend(model.stop_tokens);
    text
}

pub(super) fn save(program: Program, description: &Description, path: &Path) -> Result<()> {
    let json = serde_json::to_vec(description).map_err(tensmith_ir::Error::internal)?;
    let mut artifact = Artifact::new("main", program);
    artifact.set_metadata(DESCRIPTION, json);
    Ok(artifact.save(path)?)
}

fn load(path: &Path) -> Result<(Program, Description)> {
    let artifact = Artifact::load(path)?;
    let problem =
        "was not compiled as a language model; make it with `tensmith compile --language`";
    let json = artifact.metadata(DESCRIPTION).ok_or_else(|| Error::file(path, problem))?;
    let description = serde_json::from_slice(json).map_err(|cause| {
        Error::file(path, format!("has a malformed description ({cause}); compile it again"))
    })?;
    Ok((artifact.entries()[0].program().clone(), description))
}
