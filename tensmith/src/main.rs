//! The `tensmith` command.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    tensmith::cli::main(std::env::args_os()).into()
}
