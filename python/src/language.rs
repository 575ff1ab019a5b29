//! Language models, their sequences and their generations.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, TryLockError};

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;
use tensmith::cli::Sampling;
use tensmith::language::{self, GenerateOptions, Generator, Prompt};
use tensmith::{DType, RunOptions};

use crate::arrays::{self, Owned};
use crate::compile::{Options, Source, interruptibly};
use crate::devices::device_of;
use crate::errors::{Error, exception, guarded};
use crate::interrupt;

#[pyclass(frozen, module = "tensmith._native")]
pub struct LanguageModel(language::LanguageModel);

#[pyfunction]
pub fn language_model(py: Python<'_>, source: Source, options: Options) -> PyResult<LanguageModel> {
    interruptibly(py, options, |compiler| match source {
        Source::Path(path) => compiler.language_model(path),
        Source::Bytes(bytes) => compiler.language_model_from_bytes(bytes),
    })
    .map(LanguageModel)
}

/// The tokens in an array or a list.
fn tokens(value: &Bound<'_, PyAny>, model: &language::LanguageModel) -> PyResult<Vec<u32>> {
    let narrow = |token| u32::try_from(token).map_err(|_| exception(model.no_such_token(token)));
    if let Some(tensor) = arrays::borrow(value, DType::I64)?.filter(|it| it.shape().len() == 1) {
        let elements = tensor.as_slice::<i64>().map_err(exception)?;
        return elements.iter().map(|&token| narrow(token.into())).collect();
    }
    let py = value.py();
    let list = arrays::helpers(py)?.call_method1(intern!(py, "token_list"), (value,))?;
    list.extract::<Vec<i128>>()?.into_iter().map(narrow).collect()
}

/// Waiting could never end: the holder may be this thread, whose signal's handler is running.
fn exclusive<T>(shared: &Mutex<T>) -> PyResult<MutexGuard<'_, T>> {
    match shared.try_lock() {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => {
            Err(Error::new_err("the sequence is in use by another call; give each thread a fork"))
        }
    }
}

/// Does `work` with the GIL released, until it ends or Ctrl-C comes.
fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&RunOptions) -> tensmith::Result<T> + Send,
) -> PyResult<T> {
    let options = interrupt::interruptible();
    py.detach(|| guarded(|| work(&options)))
        .map_err(|error| interrupt::take_raised().unwrap_or(error))
}

#[pymethods]
impl LanguageModel {
    fn with_tokenizer(&self, py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| guarded(|| self.0.clone().with_tokenizer(path))).map(Self)
    }

    fn with_description(&self, json: &str) -> PyResult<Self> {
        guarded(|| self.0.clone().with_description(json)).map(Self)
    }

    fn start(&self) -> Sequence {
        Sequence(Mutex::new(self.0.start()))
    }

    fn encode(&self, py: Python<'_>, text: &str, is_chat: bool) -> PyResult<Vec<u32>> {
        let prompt = if is_chat { Prompt::Rendered(text) } else { Prompt::Text(text) };
        py.detach(|| guarded(|| self.0.encode(prompt)))
    }

    fn decode(&self, py: Python<'_>, tokens: &Bound<'_, PyAny>) -> PyResult<String> {
        let tokens = self::tokens(tokens, &self.0)?;
        py.detach(|| guarded(|| self.0.decode(&tokens)))
    }

    fn apply_chat_template(&self, py: Python<'_>, variables: &str) -> PyResult<String> {
        py.detach(|| guarded(|| self.0.apply_chat_template_json(variables)))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| guarded(|| self.0.save(path)))
    }

    fn context(&self) -> Option<usize> {
        self.0.context()
    }

    fn vocabulary_size(&self) -> usize {
        self.0.vocabulary_size()
    }

    fn has_chat_template(&self) -> bool {
        self.0.has_chat_template()
    }

    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn set_threads(&self, threads: usize) {
        self.0.set_threads(threads);
    }

    fn device(&self, py: Python<'_>) -> PyResult<Option<usize>> {
        device_of(py, self.0.step())
    }

    fn set_device(&self, py: Python<'_>, device: &str) -> PyResult<()> {
        py.detach(|| guarded(|| self.0.set_device(device)))
    }
}

fn setting<'py, T: FromPyObjectOwned<'py>>(all: &Bound<'py, PyAny>, name: &str) -> PyResult<T> {
    let unsuited = |cause: PyErr| PyTypeError::new_err(format!("option `{name}`: {cause}"));
    all.get_item(name)?.extract::<T>().map_err(|cause| unsuited(cause.into()))
}

fn generate_options(
    settings: &Bound<'_, PyAny>,
    model: &language::LanguageModel,
) -> PyResult<GenerateOptions> {
    let sampling = Sampling {
        temperature: setting(settings, "temperature")?,
        top_k: setting(settings, "top_k")?,
        top_p: setting(settings, "top_p")?,
        min_p: setting(settings, "min_p")?,
        repetition_penalty: setting(settings, "repetition_penalty")?,
        seed: setting(settings, "seed")?,
        max_tokens: setting(settings, "max_tokens")?,
        stop: setting(settings, "stop")?,
        stop_token: tokens(&settings.get_item("stop_tokens")?, model)?,
    };
    Ok(sampling.options())
}

#[pyclass(frozen, module = "tensmith._native")]
pub struct Sequence(Mutex<language::Sequence>);

#[pymethods]
impl Sequence {
    fn feed<'py>(&self, tokens: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, sequence) = (tokens.py(), &mut *exclusive(&self.0)?);
        let (tokens, length) = (self::tokens(tokens, sequence.model())?, sequence.len());
        let logits =
            run(py, |options| Ok(Owned::new(sequence.feed_with(&tokens, options)?.into())?));
        // A signal that came too late to stop the run would raise just after it, and hide its result.
        let logits = logits.and_then(|logits| py.check_signals().and(logits.into_python(py)));
        if logits.is_err() {
            guarded(|| sequence.truncate(length))?;
        }
        logits
    }

    fn truncate(&self, length: usize) -> PyResult<()> {
        let mut sequence = exclusive(&self.0)?;
        guarded(|| sequence.truncate(length))
    }

    fn fork(&self) -> PyResult<Self> {
        Ok(Self(Mutex::new(exclusive(&self.0)?.clone())))
    }

    fn length(&self) -> PyResult<usize> {
        Ok(exclusive(&self.0)?.len())
    }

    fn tokens(&self) -> PyResult<Vec<u32>> {
        Ok(exclusive(&self.0)?.tokens().to_vec())
    }

    /// `prompt` is tokens or a text, which `is_chat` says that the template has spelt.
    fn generate(
        &self,
        prompt: &Bound<'_, PyAny>,
        is_chat: bool,
        settings: &Bound<'_, PyAny>,
    ) -> PyResult<Generation> {
        let (py, model) = (prompt.py(), exclusive(&self.0)?.model().clone());
        let (options, ids) = (generate_options(settings, &model)?, || tokens(prompt, &model));
        let prompt = match prompt.cast::<PyString>() {
            Ok(text) if is_chat => Prompt::Rendered(text.to_str()?),
            Ok(text) => Prompt::Text(text.to_str()?),
            Err(_) => Prompt::Tokens(&ids()?),
        };
        let generator = py.detach(|| guarded(|| Generator::new(&model, prompt, &options)))?;
        Ok(Generation { generator: Mutex::new(generator), unclaimed: Mutex::default() })
    }
}

#[pyclass(frozen, module = "tensmith._native")]
pub struct Generation {
    generator: Mutex<Generator>,
    /// Text that was made while Ctrl-C came, for the next call.
    unclaimed: Mutex<Option<String>>,
}

#[pymethods]
impl Generation {
    fn next(&self, py: Python<'_>, sequence: &Sequence) -> PyResult<Option<String>> {
        let (generator, sequence) =
            (&mut *exclusive(&self.generator)?, &mut *exclusive(&sequence.0)?);
        let mut text = exclusive(&self.unclaimed)?;
        if text.is_none() {
            *text = run(py, |options| generator.next(sequence, options))?;
        }
        py.check_signals().map(|()| text.take())
    }

    fn tokens(&self) -> PyResult<Vec<u32>> {
        Ok(exclusive(&self.generator)?.tokens().to_vec())
    }

    fn stop_reason(&self) -> PyResult<Option<&'static str>> {
        Ok(exclusive(&self.generator)?.stop_reason().map(language::StopReason::name))
    }

    /// The prompt's tokens and those reused, then the tokens a second of the prompt and the rest.
    fn statistics(&self) -> PyResult<(usize, usize, Option<f64>, Option<f64>)> {
        let all = exclusive(&self.generator)?.statistics();
        Ok((
            all.prompt_tokens,
            all.reused_tokens,
            all.prompt_tokens_per_second(),
            all.tokens_per_second(),
        ))
    }
}
