//! The native libraries that the wheel links. `build.rs` links them, and `xtask` gathers their licences.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The variable and the names by which `llvm-sys` finds LLVM for the rest of the workspace.
pub const PREFIX: &str = "LLVM_SYS_221_PREFIX";
const CONFIGS: [&str; 4] = ["llvm-config-22", "llvm-config22", "llvm22-config", "llvm-config"];

/// inkwell's modules can own an execution engine, though ours never do.
const COMPONENTS: [&str; 4] = ["x86", "aarch64", "passes", "executionengine"];

/// The folder of LLVM's libraries comes first.
pub fn arguments() -> Result<Vec<String>, &'static str> {
    let folder = env::var_os(PREFIX).map(|prefix| PathBuf::from(prefix).join("bin"));
    let configs = CONFIGS.map(|name| folder.clone().unwrap_or_default().join(name));
    let is_22 =
        |config: &&PathBuf| ask(config, &["--version"]).is_some_and(|v| v.starts_with("22."));
    let config = configs.iter().find(is_22).ok_or("LLVM 22 was not found")?;
    let query = |flag| {
        let words = [&["--link-static", flag], &COMPONENTS[..]].concat();
        ask(config, &words).ok_or("LLVM's static libraries were not found")
    };

    let libraries = ask(config, &["--libdir"]).ok_or("LLVM's libraries were not found")?;
    let mut arguments = vec![format!("-L{libraries}")];
    arguments.extend(query("--libs")?.split_whitespace().map(str::to_owned));
    for library in query("--system-libs")?.split_whitespace() {
        arguments.push(match library {
            // LLVM needs these two, and a user's machine may lack them. Of the others, the linker
            // keeps only the C library's parts.
            "-lz" => installed(&["libz.a", "libz.so.1"]).ok_or("zlib was not found")?,
            "-lzstd" => installed(&["libzstd.a", "libzstd.so.1"]).ok_or("zstd was not found")?,
            other => other.to_owned(),
        });
    }
    arguments.push(installed(&["libstdc++.so"]).ok_or("the C++ library was not found")?);
    arguments.extend(["-lm", "-lc"].map(str::to_owned));
    Ok(arguments)
}

/// The path of the first of these files that the linker finds.
fn installed(files: &[&str]) -> Option<String> {
    let linker = env::var_os("RUSTC_LINKER").map_or(PathBuf::from("cc"), PathBuf::from);
    let paths =
        files.iter().filter_map(|file| ask(&linker, &[&format!("-print-file-name={file}")]));
    paths.into_iter().find(|path| Path::new(path).is_absolute())
}

/// What the program prints, if it exists and succeeds.
fn ask(program: &Path, words: &[&str]) -> Option<String> {
    let output = Command::new(program).args(words).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
