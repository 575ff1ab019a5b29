//! Runs the fuzzer; see `cargo xtask fuzz --help`.

#![forbid(unsafe_code)]

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tensmith_fuzz::{Case, Tally, check, generate, shrink};

/// Compiles random programs in checked mode, and compares them with the interpreter. A failure is
/// shrunk and printed; once it is fixed, keep it in fuzz/regressions.
#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz")]
struct Options {
    /// The first program's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to try
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// Print each program before it is tried, to find one that crashes or hangs
    #[arg(long)]
    verbose: bool,
    /// Try these saved cases instead
    files: Vec<PathBuf>,
}

fn read(path: &PathBuf) -> Result<(String, Case), String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let case = text.and_then(|text| text.parse());
    case.map(|case| (path.display().to_string(), case))
        .map_err(|why| format!("{}: {why}", path.display()))
}

fn main() -> ExitCode {
    let options = Options::parse();
    let saved: Vec<_> = match options.files.iter().map(read).collect() {
        Ok(saved) => saved,
        Err(message) => {
            eprintln!("error: {message}");
            return ExitCode::FAILURE;
        }
    };
    let count = if saved.is_empty() { options.count } else { 0 };
    let seeds = (0..count).map(|n| options.seed.wrapping_add(n));
    let cases =
        saved.into_iter().chain(seeds.map(|seed| (format!("seed {seed}"), generate(seed).0)));
    // A panic is reported as a fault, and shrinking repeats it many times.
    std::panic::set_hook(Box::new(|_| {}));
    let (mut programs, mut faults, mut total) = (0, 0, Tally::default());
    for (name, case) in cases {
        if options.verbose {
            eprintln!("# {name}\n{case}");
        }
        programs += 1;
        match check(&case) {
            Ok(tally) => total += tally,
            Err(fault) => {
                let (small, fault) = shrink(&case, &fault);
                println!("# {name}: {}\n{small}", fault.to_string().replace('\n', " "));
                faults += 1;
            }
        }
    }
    println!("{programs} programs, {faults} faults; {total}");
    if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
