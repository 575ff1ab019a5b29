//! Runs the fuzzer; see `cargo xtask fuzz --help`.

#![forbid(unsafe_code)]

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tensmith_fuzz::{Case, Tally, Worker, generate, serve, shrink};

/// Compiles random programs, and compares them with the interpreter. A failure is shrunk and
/// printed; once it is fixed, keep it in fuzz/regressions.
#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz")]
struct Options {
    /// The first program's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to try
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// Compile all of them for this target, such as `vulkan`, and not for random CPUs
    #[arg(long)]
    target: Option<String>,
    /// The most smaller programs to try for each failure
    #[arg(long, default_value_t = 300, value_name = "COUNT")]
    shrink: usize,
    /// After how long a program counts as hung
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    timeout: u64,
    /// List how many programs reached each operator, fusion, schedule and knob
    #[arg(long)]
    coverage: bool,
    /// Print each program before it is tried
    #[arg(long)]
    verbose: bool,
    #[arg(long, hide = true)]
    worker: bool,
    /// Try these saved cases instead
    files: Vec<PathBuf>,
}

fn read(path: &PathBuf) -> Result<(String, Case), String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let case = text.and_then(|text| text.parse());
    case.map(|case| (path.display().to_string(), case))
        .map_err(|why| format!("{}: {why}", path.display()))
}

/// Gives the number of faults.
fn campaign(options: &Options) -> Result<usize, Box<dyn Error>> {
    let saved: Vec<_> = options.files.iter().map(read).collect::<Result<_, _>>()?;
    let count = if saved.is_empty() { options.count } else { 0 };
    let saved = saved.into_iter().map(|(name, case)| (name, (case, Default::default())));
    let seeds = (0..count).map(|n| options.seed.wrapping_add(n));
    let cases = saved.chain(seeds.map(|seed| (format!("seed {seed}"), generate(seed))));
    let mut worker = Worker::new(std::env::current_exe()?, Duration::from_secs(options.timeout));
    let (mut programs, mut faults, mut total) = (0, 0, Tally::default());
    for (name, (case, operators)) in cases {
        let case = options.target.iter().fold(case, |case, name| case.for_target(name));
        if options.verbose {
            eprintln!("# {name}\n{case}");
        }
        programs += 1;
        match worker.check(&case) {
            Ok(mut tally) => {
                tally.reached.extend(operators.iter().map(|name| (format!("operator: {name}"), 1)));
                total += tally;
            }
            Err(fault) => {
                let (small, fault) = shrink(&case, &fault, options.shrink, |c| worker.check(c));
                println!("# {name}: {}\n{small}", fault.to_string().replace('\n', " "));
                faults += 1;
            }
        }
    }
    for (feature, count) in total.reached.iter().filter(|_| options.coverage) {
        println!("{count:7} {feature}");
    }
    println!("{programs} programs, {faults} faults; {total}");
    Ok(faults)
}

fn main() -> ExitCode {
    let options = Options::parse();
    let faults =
        if options.worker { serve().map(|()| 0).map_err(Into::into) } else { campaign(&options) };
    match faults {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}
