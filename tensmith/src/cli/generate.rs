//! `tensmith generate`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;

use super::args::{Build, Source};
use super::{note, session, text};
use crate::language::{GenerateOptions, Message, Prompt, Sequence, Statistics, StopReason};
use crate::{Error, Result};

#[derive(Args)]
#[command(mut_arg("model", |model| {
    model.index(1).help("A .gguf file, a Hugging Face folder, an ONNX or .pt2 decoder, or a saved .tsm")
}))]
#[command(mut_arg("cache_dtype", |dtype| {
    dtype.help("How keys and values are stored [default: f16 with narrow weights, and else f32]")
}))]
pub(super) struct Generate {
    #[command(flatten)]
    source: Source,
    /// What to answer or continue; `-` reads all of standard input [default: chat, a line a turn]
    #[arg(index = 2, help_heading = None::<&str>)]
    prompt: Option<String>,
    /// The instructions at the start of the chat
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Continue the prompt as it is, without the model's chat template
    #[arg(long, conflicts_with = "system")]
    raw: bool,
    /// A folder or a .gguf file with the tokeniser [default: the model's own]
    #[arg(long, value_name = "PATH")]
    tokenizer: Option<PathBuf>,
    /// How many threads share the work [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The GPU of a model for vulkan, by its number or a part of its name [default: the best]
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    /// Compile the model afresh, and do not keep the result
    #[arg(long)]
    no_cache: bool,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    build: Build,
}

// The Python package has the same settings. A doc comment here would show in the help.
#[derive(Args)]
#[command(next_help_heading = "Sampling")]
pub struct Sampling {
    /// Divide the logits by this; 0 takes the likeliest token [default: 1 with --top-k, --top-p,
    /// --min-p or --seed, and else 0]
    #[arg(long, value_name = "T")]
    pub temperature: Option<f32>,
    /// Sample among this many of the likeliest tokens
    #[arg(long, value_name = "N")]
    pub top_k: Option<usize>,
    /// Sample among the fewest tokens that together have this probability
    #[arg(long, value_name = "P")]
    pub top_p: Option<f32>,
    /// Sample among the tokens with at least this part of the best one's probability
    #[arg(long, value_name = "P")]
    pub min_p: Option<f32>,
    /// Above 1, make the tokens so far less likely
    #[arg(long, value_name = "X")]
    pub repetition_penalty: Option<f32>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The most tokens of each reply [default: as many as the context holds]
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<usize>,
    /// End a reply before this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub stop: Vec<String>,
    /// End a reply at this token too
    #[arg(long, value_name = "ID")]
    pub stop_token: Vec<u32>,
}

impl Sampling {
    pub fn options(&self) -> GenerateOptions {
        type All = GenerateOptions;
        let all = self.temperature.into_iter().fold(All::new(), All::temperature);
        let all = self.top_k.into_iter().fold(all, All::top_k);
        let all = self.top_p.into_iter().fold(all, All::top_p);
        let all = self.min_p.into_iter().fold(all, All::min_p);
        let all = self.repetition_penalty.into_iter().fold(all, All::repetition_penalty);
        let all = self.seed.into_iter().fold(all, All::seed);
        let all = self.max_tokens.into_iter().fold(all, All::max_tokens);
        self.stop_token.iter().copied().fold(self.stop.iter().fold(all, All::stop), All::stop_token)
    }
}

pub(super) fn generate(args: &Generate) -> Result<String> {
    let options = args.sampling.options();
    options.check()?;
    // A folder is never an artifact, and need not be of a format that other commands read.
    if !args.source.model.is_dir() {
        session::is_artifact(&args.source, Some(&args.build))?;
    }
    let compiler = session::compiler(&args.source, &args.build).cache(!args.no_cache);
    let compiler = args.device.iter().fold(compiler, crate::Compiler::device);
    let model = compiler.language_model(&args.source.model)?;
    drop(compiler);
    let model = args.tokenizer.iter().try_fold(model, |model, path| model.with_tokenizer(path))?;
    model.set_threads(args.threads.map_or(0, usize::from));
    // Nobody should type a prompt for a model that cannot read it.
    model.encode("")?;

    let is_chat = args.system.is_some() || model.has_chat_template() && !args.raw;
    let history = is_chat.then(|| args.system.iter().map(Message::system).collect());
    let mut chat = Chat { sequence: model.start(), history, options };
    let unreadable = Error::reading(Path::new("standard input"));
    let outcome = match args.prompt.as_deref() {
        Some("-") => {
            chat.answer(without_mark(&io::read_to_string(io::stdin()).map_err(unreadable)?))
        }
        Some(prompt) => chat.answer(prompt),
        None => chat.answer_lines(),
    };
    match outcome {
        // A reader that has seen enough, such as `head`, is no failure.
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
    .map(|()| String::new())
}

fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

struct Chat {
    sequence: Sequence,
    /// The turns so far. Without them, each prompt is a text of its own.
    history: Option<Vec<Message>>,
    options: GenerateOptions,
}

impl Chat {
    fn answer_lines(&mut self) -> Result<()> {
        let is_typed = io::stdin().is_terminal();
        if is_typed {
            note("Each line is a turn. Ctrl-D ends the chat.");
        }
        loop {
            if is_typed {
                let _ = write!(io::stderr(), "> ");
            }
            let Some(line) = io::stdin().lines().next() else { return Ok(()) };
            let line = line.map_err(Error::reading(Path::new("standard input")))?;
            if line.trim().is_empty() {
                continue;
            }
            match self.answer(without_mark(&line)) {
                // Whoever types can try a shorter turn, and keeps the chat.
                Err(error @ Error::Runtime(_)) if is_typed => note(format_args!("error: {error}")),
                outcome => outcome?,
            }
        }
    }

    fn answer(&mut self, said: &str) -> Result<()> {
        let mut turns = self.history.clone();
        turns.iter_mut().for_each(|turns| turns.push(Message::user(said)));
        let prompt = turns.as_ref().map_or(Prompt::Text(said), Prompt::from);
        let (mut generation, mut reply) =
            (self.sequence.generate(prompt, &self.options)?, String::new());
        for text in &mut generation {
            let text = text?;
            show(&text)?;
            reply += &text;
        }
        show("\n")?;
        note(report(generation.statistics(), generation.stop_reason()));
        turns.iter_mut().for_each(|turns| turns.push(Message::assistant(&reply)));
        self.history = turns;
        Ok(())
    }
}

/// A model's text cannot steer a terminal, and goes to anything else as it is.
fn show(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let written = match stdout.is_terminal() {
        true => write!(stdout, "{}", text::printable(text, &['\n', '\t'])),
        false => write!(stdout, "{text}"),
    };
    written.and_then(|()| stdout.flush()).map_err(Error::writing(Path::new("to standard output")))
}

fn report(all: Statistics, reason: Option<StopReason>) -> String {
    let rate = |rate: Option<f64>| rate.map_or(String::new(), |it| format!(" at {it:.1} tokens/s"));
    format!(
        "[prompt: {}, {} from the cache, the rest{}; reply: {}{}; stopped by {}]",
        text::count(all.prompt_tokens, "token"),
        all.reused_tokens,
        all.prompt_tokens_per_second().map_or(" not read".to_owned(), |it| rate(Some(it))),
        text::count(all.new_tokens, "token"),
        rate(all.tokens_per_second()),
        match reason {
            Some(StopReason::MaxTokens) => "--max-tokens",
            Some(StopReason::StopString) => "--stop",
            Some(StopReason::Context) => "a full context",
            _ => "a stop token",
        },
    )
}
