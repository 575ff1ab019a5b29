//! The words of the command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use indexmap::IndexSet;
use tensmith_ir::Target;
use tensmith_passes::Pipeline;

use crate::pipeline;

/// Compiles a trained model into one file of native code and weights, and runs it.
#[derive(Parser)]
#[command(name = "tensmith", version)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log each step with its time to standard error; twice for details
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Compile a model to a .tsm artifact
    Compile(Compile),
    /// Calibrate an f32 model on sample inputs, and compile it to multiply 8-bit integers
    Quantize(Quantize),
    /// Run a model or an artifact once
    Run(Run),
    /// Answer a prompt, or chat, with a language model
    #[cfg(feature = "language")]
    Generate(super::generate::Generate),
    /// Time whole calls, from inputs to outputs
    Bench(Bench),
    /// Show where the time goes, kernel by kernel
    Profile(Profile),
    /// Search for faster schedules on this machine, and record them
    Tune(Tune),
    /// Check the optimised build of a model against one with no fusion or rewrites
    Verify(Verify),
    /// Show the inputs, outputs, operators and sizes
    Inspect(Inspect),
    /// List the GPUs that can run what is compiled with --target vulkan
    Devices(Devices),
    /// Print a model's IR after the named passes
    Opt(super::opt::Opt),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(super) struct Compile {
    /// Where to write the artifact
    #[arg(short, long, value_name = "OUT.tsm")]
    pub output: PathBuf,
    /// Compile a language model's step, with its tokeniser, for `tensmith generate`
    #[cfg(feature = "language")]
    #[arg(long)]
    pub language: bool,
    /// A folder or a .gguf file with the tokeniser [default: the model's own]
    #[cfg(feature = "language")]
    #[arg(long, value_name = "PATH", requires = "language")]
    pub tokenizer: Option<PathBuf>,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub build: Build,
}

#[derive(Args)]
pub(super) struct Quantize {
    /// Where to write the artifact
    #[arg(short, long, value_name = "OUT.tsm")]
    pub output: PathBuf,
    /// Typical inputs, one call each: .safetensors or .npz files, or folders of input_N.pb
    #[arg(long, value_name = "IN", num_args = 1.., required = true)]
    pub inputs: Vec<PathBuf>,
    /// Leave layers in floats until no output's error is a larger part of it than this
    #[arg(long, value_name = "PART", default_value = "0.05", value_parser = fraction)]
    pub max_error: f64,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub build: Build,
}

#[derive(Args)]
pub(super) struct Run {
    /// A .safetensors, .npz or .npy file, or an existing folder [default: print a summary]
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// Also write the inputs, seeded ones included, to a .safetensors or .npz file
    #[arg(long, value_name = "FILE")]
    pub save_inputs: Option<PathBuf>,
    /// Use the slow reference interpreter in place of the compiler
    #[arg(long, conflicts_with = "Build")]
    pub interpret: bool,
    #[command(flatten)]
    pub call: Call,
}

#[derive(Args)]
pub(super) struct Bench {
    /// How many calls to time [default: as many as fit in a second, and at least 5]
    #[arg(long, value_name = "N")]
    pub runs: Option<NonZeroUsize>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub call: Call,
}

#[derive(Args)]
pub(super) struct Profile {
    /// What stands for a launch's times over the runs
    #[arg(long, value_enum, default_value_t = Statistic::Median)]
    pub statistic: Statistic,
    /// List the kernels in the order of their first launch, not the slowest first
    #[arg(long)]
    pub in_order: bool,
    /// Write the fastest run as a Chrome trace, for ui.perfetto.dev or chrome://tracing
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
    /// Write one self-contained page with a roofline plot and a sortable table
    #[arg(long, value_name = "FILE.html")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub bench: Bench,
}

#[derive(Args)]
#[command(mut_arg("records", |records| {
    records.required(true).help("Where to keep the results; a file that exists is resumed")
}))]
pub(super) struct Tune {
    /// How long to search; at least one round is made
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    pub budget: Duration,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub call: Call,
}

#[derive(Args)]
pub(super) struct Verify {
    /// How far a float may be off, as a part of its size plus its tensor's typical size
    /// [default: 0.001, or 0.02 for 16 bits or fewer]
    #[arg(long, value_name = "PART", value_parser = fraction)]
    pub tolerance: Option<f64>,
    #[command(flatten)]
    pub call: Call,
}

#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Statistic {
    /// What a typical call takes
    Median,
    /// What a call takes when nothing disturbs it
    Min,
}

#[derive(Args)]
pub(super) struct Inspect {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Print an artifact's bytecode
    #[arg(long, conflicts_with_all = ["json", "shape", "feed", "fetch", "signature", "operator", "state"])]
    pub bytecode: bool,
    /// Also check an artifact's weights against their checksum
    #[arg(long)]
    pub verify: bool,
    #[command(flatten)]
    pub source: Source,
}

#[derive(Args)]
pub(super) struct Devices {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// A model, and how to read it.
#[derive(Args)]
pub(super) struct Source {
    /// An .onnx, .pt2, .gguf, GraphDef or .tsir file, a SavedModel or Hugging Face folder or, to
    /// run or inspect, a .tsm
    #[arg(help_heading = None::<&str>)]
    pub model: PathBuf,
    /// Pin an input's dims; an empty shape is a scalar
    #[arg(long, value_name = "NAME=1x128", value_parser = named_shape, help_heading = "Import")]
    pub shape: Vec<(String, Vec<usize>)>,
    /// Initializers of an ONNX model that a call may replace
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Import")]
    pub feed: Vec<String>,
    /// The outputs of a GraphDef, or those of an ONNX model to keep
    #[arg(long, value_name = "a:0,b:1", value_delimiter = ',', help_heading = "Import")]
    pub fetch: Vec<String>,
    /// The function of a SavedModel [default: serving_default]
    #[arg(long, value_name = "KEY", help_heading = "Import")]
    pub signature: Option<String>,
    /// Define an operator that Tensmith lacks, such as com.example.Swish, by a function
    #[arg(long, value_name = "NAME=FILE.tsir", help_heading = "Import")]
    #[arg(value_parser = |word: &str| named_path(word, "expected NAME=FILE.tsir"))]
    pub operator: Vec<(String, PathBuf)>,
    /// Make an output the next value of an input, in a session
    #[arg(long, value_name = "INPUT=OUTPUT", value_parser = tie, help_heading = "Import")]
    pub state: Vec<(String, String)>,
}

/// How to compile.
#[derive(Args)]
#[command(next_help_heading = "Compiler")]
pub(super) struct Build {
    /// The kind of CPU to make code for, or vulkan for a GPU [default: host]
    #[arg(long, value_name = "TARGET")]
    #[arg(value_parser = PossibleValuesParser::new([Target::NAMES, Target::GPU_NAMES].concat()))]
    pub target: Option<String>,
    /// Store weights narrow: faster where memory is the limit, and less exact
    #[arg(long, value_name = "KIND")]
    #[arg(value_parser = PossibleValuesParser::new(["f32", "f16", "bf16", "q8", "q4"]).try_map(|name| crate::Compiler::weights_named(&name)))]
    pub weights: Option<tensmith_ir::DType>,
    /// Store the states that grow as caches narrow [default: their own dtypes]
    #[arg(long, value_name = "DTYPE")]
    #[arg(value_parser = PossibleValuesParser::new(["f32", "f16", "bf16"]).try_map(|name| name.parse::<tensmith_ir::DType>()))]
    pub cache_dtype: Option<tensmith_ir::DType>,
    /// The size that a dynamic dim usually has; any other still runs
    #[arg(long, value_name = "NAME=SIZE", value_parser = named_size)]
    pub typical: Vec<(String, u32)>,
    /// Verify the IR after each pass, and every memory access at run time (slow)
    #[arg(long)]
    pub checked: bool,
    /// Use the schedules that `tensmith tune` found
    #[arg(long, value_name = "FILE.json")]
    pub records: Option<PathBuf>,
    /// Print the IR to standard error after these passes
    #[arg(long, value_name = "PASS,...", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = pass_or(&[pipeline::IMPORT]))]
    pub dump_after: Vec<String>,
}

/// A model with its inputs.
#[derive(Args)]
pub(super) struct Call {
    /// How many threads share the work [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// The GPU of a model for vulkan, by its number or a part of its name [default: the best]
    #[arg(long, value_name = "DEVICE")]
    pub device: Option<String>,
    /// Compile a model afresh, and do not keep the result
    #[arg(long)]
    pub no_cache: bool,
    #[command(flatten)]
    pub inputs: Inputs,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub build: Build,
}

#[derive(Args)]
#[command(next_help_heading = "Inputs")]
pub(super) struct Inputs {
    /// A .safetensors or .npz file, or a folder of input_N.pb [default: seeded values]
    #[arg(id = "inputs", long, value_name = "IN")]
    pub file: Option<PathBuf>,
    /// One input; it adds to --inputs, or replaces a tensor of that name there
    #[arg(long, value_name = "NAME=FILE.npy")]
    #[arg(value_parser = |word: &str| named_path(word, "expected NAME=FILE.npy"))]
    pub input: Vec<(String, PathBuf)>,
    /// The size of a dynamic dim of the seeded inputs
    #[arg(long, value_name = "NAME=SIZE", value_parser = named_size)]
    #[arg(conflicts_with_all = ["inputs", "input"])]
    pub dim: Vec<(String, u32)>,
    /// The seed of the seeded inputs
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with_all = ["inputs", "input"])]
    pub seed: u64,
}

pub(super) fn pass_or(others: &'static [&'static str]) -> PossibleValuesParser {
    let for_gpu = Pipeline::new(crate::cpu()).with_backend(pipeline::vulkan()).names();
    let names: IndexSet<&str> = tensmith_passes::pass_names().chain(for_gpu).collect();
    PossibleValuesParser::new(others.iter().copied().chain(names).chain([pipeline::ALL_PASSES]))
}

fn named_shape(word: &str) -> Result<(String, Vec<usize>), String> {
    let wrong = || "expected NAME=1x3x224x224, or NAME= for a scalar".to_owned();
    let (name, shape) = word.rsplit_once('=').ok_or_else(wrong)?;
    let dims = shape.split(['x', ',']).filter(|_| !shape.is_empty());
    let dims: Result<_, _> = dims.map(|dim| dim.trim().parse()).collect();
    Ok((name.to_owned(), dims.map_err(|_| wrong())?))
}

fn named_path(word: &str, expected: &'static str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = word.split_once('=').filter(|(_, path)| !path.is_empty()).ok_or(expected)?;
    Ok((name.to_owned(), path.into()))
}

fn tie(word: &str) -> Result<(String, String), &'static str> {
    let names = word.split_once('=').map(|(input, output)| (input.to_owned(), output.to_owned()));
    names.ok_or("expected INPUT=OUTPUT, such as past=present")
}

fn named_size(word: &str) -> Result<(String, u32), &'static str> {
    let parsed = word.rsplit_once('=').and_then(|(name, size)| Some((name, size.parse().ok()?)));
    parsed.map(|(name, size)| (name.to_owned(), size)).ok_or("expected NAME=SIZE, such as batch=8")
}

fn fraction(word: &str) -> Result<f64, &'static str> {
    let part = word.parse().ok().filter(|part| (0.0..=1.0).contains(part));
    part.ok_or("expected a number from 0 to 1, such as 0.001")
}

fn seconds(word: &str) -> Result<Duration, &'static str> {
    let time = word.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("expected a number of seconds, such as 60")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn shapes_are_read() {
        assert_eq!(named_shape("x:0=1x128"), Ok(("x:0".into(), vec![1, 128])));
        assert_eq!(named_shape("a=b=2,0"), Ok(("a=b".into(), vec![2, 0])));
        assert_eq!(named_shape("scalar="), Ok(("scalar".into(), vec![])));
        for wrong in ["1x128", "x=1x", "x=-1x4", "x=batch"] {
            assert!(named_shape(wrong).is_err(), "{wrong}");
        }
    }
}
