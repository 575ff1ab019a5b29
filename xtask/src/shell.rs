//! Running other programs, and saying which.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// An error is a message for the person at the terminal.
pub type Result<T = ()> = std::result::Result<T, String>;

/// Puts a file's name before an error.
pub fn failed(path: impl AsRef<Path>) -> impl Fn(std::io::Error) -> String {
    move |cause| format!("{}: {cause}", path.as_ref().display())
}

/// The top of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// A command that runs at the top of the workspace. `words` are split at spaces.
pub fn command(program: impl AsRef<OsStr>, words: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).args(words.split_whitespace());
    command
}

/// A command for the Cargo that started this program.
pub fn cargo(words: &str) -> Command {
    let mut command = command(std::env::var_os("CARGO").unwrap_or("cargo".into()), words);
    // Build scripts watch what `cargo run` set for us, and would rerun after each plain `cargo`.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command
}

/// Builds some of the workspace's targets, such as `--bin tensmith`, unoptimised.
pub fn build(targets: &str) -> Result {
    // With `--package`, dependencies would get fewer features than for the tests, and be built twice.
    run(&mut cargo(&format!("build --workspace {targets}")))
}

/// Builds the command, the Python extension and the C library, just as the tests do.
pub fn build_workspace() -> Result {
    // An example turns on the features of dependencies that only tests need.
    build("--lib --bin tensmith --example digits")
}

/// The path of a file that Cargo builds, such as `release/tensmith`.
pub fn built(file: &str) -> Result<PathBuf> {
    let xtask = std::env::current_exe().map_err(failed("xtask"))?;
    Ok(xtask.with_file_name("..").join(file))
}

/// The command as one would type it.
pub fn spell(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = std::iter::once(program).chain(command.get_args());
    words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}

/// Shows the command, and runs it.
pub fn run(command: &mut Command) -> Result {
    let line = spell(command);
    eprintln!("$ {line}");
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` failed ({status})")),
        Err(cause) => Err(format!("cannot start `{line}`: {cause}")),
    }
}

/// What the command prints, if it exists and succeeds.
pub fn ask(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
