//! The `tensmith` command. It lies in the library so that bindings can install it too.

mod args;
mod bench;
mod devices;
#[cfg(feature = "language")]
mod generate;
mod inputs;
mod inspect;
mod opt;
mod profile;
mod quantize;
mod run;
mod session;
mod text;
mod tune;
mod verify;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use clap::{CommandFactory, Parser};
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::{Error, Result};
use args::{Cli, Command};
pub use devices::devices_as_json;
#[cfg(feature = "language")]
pub use generate::Sampling;
pub use profile::profile_as_json;

/// Runs the command with these words, its own name first, and gives the exit status: 0 for
/// success, 1 for an error and 2 for wrong usage.
pub fn main(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let cli = match Cli::try_parse_from(words) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    start_logging(cli.verbose);
    match execute(cli.command).and_then(|output| print(&output)) {
        Ok(()) => 0,
        Err(error) => {
            note(format_args!("error: {error}"));
            1
        }
    }
}

/// Does what the command says, and gives the text for standard output.
fn execute(command: Command) -> Result<String> {
    match command {
        Command::Compile(args) => {
            let compiler = session::compiler(&args.source, &args.build);
            #[cfg(feature = "language")]
            if args.language {
                let (model, tokenizer) = (&args.source.model, args.tokenizer.as_deref());
                compiler.language_model_to_file(model, tokenizer, &args.output)?;
                return Ok(String::new());
            }
            compiler.compile_to_file(&args.source.model, &args.output)?;
            Ok(String::new())
        }
        Command::Quantize(args) => quantize::quantize(&args),
        Command::Run(args) => run::run(&args),
        #[cfg(feature = "language")]
        Command::Generate(args) => generate::generate(&args),
        Command::Bench(args) => bench::bench(&args),
        Command::Profile(args) => profile::profile(&args),
        Command::Tune(args) => tune::tune(&args),
        Command::Verify(args) => verify::verify(&args),
        Command::Inspect(args) => inspect::inspect(&args),
        Command::Devices(args) => Ok(devices::devices(&args)),
        Command::Opt(args) => opt::opt(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tensmith", &mut script);
            Ok(String::from_utf8_lossy(&script).into_owned())
        }
    }
}

fn start_logging(verbose: u8) {
    let level = match verbose {
        0 => return,
        1 => Level::INFO,
        2 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // It fails only if the program that embeds the command has a subscriber, which then serves.
    let _ = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_span_events(FmtSpan::CLOSE)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_target(false)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .log_internal_errors(false)
        .try_init();
}

fn print(output: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        // A reader that has seen enough, such as `head`, is no failure.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::writing(Path::new("to standard output"))),
    }
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", text::printable(&line.to_string(), &['\n']));
}
