//! A compiled step, with what is known of its text.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tensmith_frontend_gguf::Description;
use tensmith_runtime::{Dim, Model, Port, ValueType};

use super::step::{LOGITS, TOKENS};
use super::tokenizer::Tokenizer;
use super::{GenerateOptions, Generation, Message, Prompt, Sequence, bad_argument, open, template};
use crate::{Compiler, Error, Result, files};

/// The most tokens in one run. More would need more memory, and be no faster.
const PIECE: usize = 512;

/// A compiled language model. Clones share it, and any number of [`Sequence`]s may use it at once.
#[derive(Clone)]
pub struct LanguageModel {
    pub(super) step: Arc<Model>,
    /// The most tokens that `step` is given at once.
    pub(super) piece: usize,
    vocabulary: usize,
    text: Arc<Text>,
    /// The file that it was compiled from.
    pub(super) source: Option<Arc<Path>>,
}

struct Text {
    description: Description,
    /// Parsed when it is first needed, since that takes longer than all the rest of opening.
    tokenizer: OnceLock<Result<Tokenizer, String>>,
}

impl Text {
    fn new(description: Description) -> Arc<Self> {
        Arc::new(Self { description, tokenizer: OnceLock::new() })
    }
}

/// The one dim of the vector called `name`.
fn length_of<'a>(ports: &'a [Port], name: &str) -> Option<&'a Dim> {
    match ports.iter().find(|port| port.name() == name)?.ty() {
        ValueType::Tensor { dims, .. } if dims.len() == 1 => dims.first(),
        _ => None,
    }
}

impl LanguageModel {
    /// Compiles a model for this machine, or finds it in the [cache](Compiler::cache).
    /// [`Compiler::language_model`] takes options.
    ///
    /// `path` is a `.gguf` file, a Hugging Face folder, an ONNX or `.pt2` decoder or the folder that
    /// holds one, or a `.tsm` that [`save`](Self::save) wrote.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Compiler::new().cache(true).language_model(path)
    }

    pub(super) fn new(step: Model, description: Description) -> Result<Self> {
        let signature = step.signature();
        let (Some(count), Some(&Dim::Fixed(vocabulary))) =
            (length_of(signature.inputs(), TOKENS), length_of(signature.outputs(), LOGITS))
        else {
            return Err(Error::Options(format!("this is no language model's step: {signature}")));
        };
        let piece = if *count == Dim::Fixed(1) { 1 } else { PIECE };
        Ok(Self {
            step: Arc::new(step),
            piece,
            vocabulary,
            text: Text::new(description),
            source: None,
        })
    }

    /// This model with the tokeniser and the chat template of a folder or a `.gguf` file, for an
    /// export that has none beside it.
    pub fn with_tokenizer(self, path: impl AsRef<Path>) -> Result<Self> {
        Ok(self.with_text_of(open::describe_tokenizer(path.as_ref())?))
    }

    /// As [`with_tokenizer`](Self::with_tokenizer), for a description as JSON.
    #[doc(hidden)]
    pub fn with_description(self, json: &str) -> Result<Self> {
        let text = serde_json::from_str(json).map_err(|cause| bad_argument("tokenizer", cause))?;
        Ok(self.with_text_of(text))
    }

    fn with_text_of(self, text: Description) -> Self {
        Self { text: Text::new(open::with_text_of(self.description().clone(), text)), ..self }
    }

    /// Writes one artifact, which holds the tokeniser too. If this fails, a file already at `path` is
    /// left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        if self.source.as_deref().is_some_and(|source| files::are_same(source, path.as_ref())) {
            return Err(Error::file(
                path.as_ref(),
                "is the model itself; name another output file",
            ));
        }
        open::save(self.step.program().clone(), self.description(), path.as_ref())
    }

    /// A sequence with no tokens.
    pub fn start(&self) -> Sequence {
        Sequence::new(self.clone())
    }

    /// Continues a prompt in a new sequence. [`Sequence::generate`] keeps the cache for a later one.
    pub fn generate<'a>(
        &self,
        prompt: impl Into<Prompt<'a>>,
        options: &GenerateOptions,
    ) -> Result<Generation<Sequence>> {
        Generation::new(self.start(), prompt.into(), options)
    }

    /// The most tokens that a sequence may have, if the model's files say.
    pub fn context(&self) -> Option<usize> {
        self.description().context
    }

    /// How many logits there are. Every token is below this.
    pub fn vocabulary_size(&self) -> usize {
        self.vocabulary
    }

    /// As [`Model::set_threads`], for all of this model's sequences.
    pub fn set_threads(&self, threads: usize) {
        self.step.set_threads(threads);
    }

    /// As [`Model::set_device`], for all of this model's sequences.
    pub fn set_device(&self, device: &str) -> Result<()> {
        Ok(self.step.set_device(device)?)
    }

    /// How many threads share a kernel.
    pub fn threads(&self) -> usize {
        self.step.threads()
    }

    /// **Unstable.** The compiled step, from `tokens` to `logits`, for a session of your own.
    pub fn step(&self) -> &Arc<Model> {
        &self.step
    }

    /// The tokens of a prompt. A text starts with the token that the tokeniser puts first, if any.
    pub fn encode<'a>(&self, prompt: impl Into<Prompt<'a>>) -> Result<Vec<u32>> {
        match prompt.into() {
            Prompt::Text(text) => self.tokenizer()?.encode_text(text),
            Prompt::Chat(messages) => self.encode_chat(&self.apply_chat_template(messages)?),
            Prompt::Rendered(chat) => self.encode_chat(chat),
            Prompt::Tokens(tokens) => Ok(tokens.to_vec()),
        }
    }

    fn encode_chat(&self, chat: &str) -> Result<Vec<u32>> {
        // The template has written all special tokens.
        self.tokenizer()?.encode(chat, false)
    }

    /// The text of `tokens`, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.check_tokens(tokens)?;
        self.tokenizer()?.decode(tokens)
    }

    /// Whether the model takes chats.
    pub fn has_chat_template(&self) -> bool {
        self.description().chat_template.is_some()
    }

    /// A chat as the model's template spells it, up to where the reply starts.
    pub fn apply_chat_template(&self, messages: &[Message]) -> Result<String> {
        let pair = |it: &Message| minijinja::context! { role => &it.role, content => &it.content };
        let messages: Vec<_> = messages.iter().map(pair).collect();
        template::render(self.description(), minijinja::context! { messages })
    }

    /// As [`apply_chat_template`](Self::apply_chat_template), for a JSON object of the template's
    /// variables, such as `messages` and `tools`.
    pub fn apply_chat_template_json(&self, variables: &str) -> Result<String> {
        let variables =
            serde_json::from_str(variables).map_err(|cause| bad_argument("messages", cause))?;
        template::render(self.description(), variables)
    }

    pub(super) fn description(&self) -> &Description {
        &self.text.description
    }

    pub(super) fn tokenizer(&self) -> Result<&Tokenizer> {
        let parsed = self.text.tokenizer.get_or_init(|| Tokenizer::parse(self.description()));
        parsed.as_ref().map_err(|problem| Error::Options(problem.clone()))
    }

    pub(super) fn check_tokens(&self, tokens: &[u32]) -> Result<()> {
        let outside = tokens.iter().find(|&&token| token as usize >= self.vocabulary);
        outside.map_or(Ok(()), |&token| Err(self.no_such_token(token.into())))
    }

    /// The error for a token that is out of range.
    #[doc(hidden)]
    pub fn no_such_token(&self, token: i128) -> Error {
        let last = self.vocabulary - 1;
        bad_argument(TOKENS, format!("{token} is out of range; the model has tokens 0 to {last}"))
    }

    pub(super) fn check_length(&self, length: usize) -> Result<()> {
        match self.context() {
            Some(context) if length > context => Err(bad_argument(
                TOKENS,
                format!(
                    "the sequence would have {length} tokens, and the model's context holds \
                     {context}; shorten the prompt, or truncate the sequence"
                ),
            )),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LanguageModel")
            .field("vocabulary_size", &self.vocabulary)
            .field("context", &self.context())
            .finish_non_exhaustive()
    }
}
