//! Building the C libraries, for this machine or for AArch64.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::setup;
use crate::shell::{Result, ask, cargo, command, root, run};

const AARCH64: &str = "aarch64-unknown-linux-gnu";
/// The release for which conda-forge has both the compiler and AArch64's standard library.
const CONDA_RUST: &str = "1.94.0";
const STATIC: &str = "libtensmith_c.a";
const SHARED: &str = "libtensmith_c.so";

/// Puts the headers and both libraries in one folder, and prints its path.
pub fn build(aarch64: bool, vulkan: bool) -> Result {
    let arch = if aarch64 { "aarch64" } else { std::env::consts::ARCH };
    let is_cross = arch != std::env::consts::ARCH;
    let (triple, target) = (format!("{arch}-unknown-linux-gnu"), root().join("target"));
    // The two kinds have files of the same names.
    let builds = if vulkan { target.join("vulkan") } else { target.clone() };

    // Cargo optimises across crates only if no `rlib` is asked for.
    let mut rustc = cargo("rustc --package tensmith-capi --profile capi --lib");
    rustc.args(["--crate-type", "staticlib,cdylib", "--target", &triple]);
    rustc.args(vulkan.then_some("--features=vulkan"));
    if is_cross {
        prepare_for_aarch64(&mut rustc, &target)?;
    }
    rustc.arg("--target-dir").arg(&builds);
    rustc.arg("--").arg(format!("-Clink-arg=-Wl,-soname,{SHARED}"));
    // Each entry of a jump table would cost the static library a relocation, six times its size.
    run(rustc.arg("-Cllvm-args=-min-jump-table-entries=1000"))?;

    let (built, folder) = (builds.join(triple).join("capi"), builds.join("c").join(arch));
    seal(&built, if is_cross { "aarch64-linux-gnu-" } else { "" })?;
    let headers = ["tensmith.h"].into_iter().chain(vulkan.then_some("tensmith_vulkan.h"));
    let headers = headers.map(|name| (root().join("capi/include").join(name), name));
    let files = headers.chain([(built.join(SHARED), SHARED), (built.join("sealed.a"), STATIC)]);
    let failed = |cause| format!("cannot write to {}: {cause}", folder.display());
    fs::create_dir_all(&folder).map_err(failed)?;
    for (from, name) in files {
        // Writing into the shared library would crash a program that has it loaded.
        let staged = built.join("staged");
        fs::copy(from, &staged)
            .and_then(|_| fs::rename(&staged, folder.join(name)))
            .map_err(failed)?;
    }
    println!("{}", folder.display());
    Ok(())
}

/// Makes `sealed.a` of the static library: one object with only the code that the header's
/// functions reach, and only them as global symbols. It then clashes with no other Rust library.
fn seal(built: &Path, tool_prefix: &str) -> Result {
    let tool = |name: &str, words: &str| {
        let mut tool = command(format!("{tool_prefix}{name}"), words);
        tool.current_dir(built);
        tool
    };
    let list = format!("--dynamic --defined-only --format=just-symbols {SHARED}");
    let exports = ask(&mut tool("nm", &list)).ok_or("cannot list the library's symbols with nm")?;
    let each = |flag| exports.lines().map(move |symbol| format!("{flag}={symbol}"));
    let link = format!("-r --gc-sections --force-group-allocation {STATIC} -o tensmith.o --script");
    run(tool("ld", &link).arg(root().join("capi/merge-sections.ld")).args(each("--undefined")))?;
    let strip = "--strip-unneeded --remove-section=.llvmbc --remove-section=.llvmcmd tensmith.o";
    run(tool("objcopy", strip).args(["--wildcard", "--keep-global-symbol=tensmith_*"]))?;
    run(&mut tool("ar", "rcsD sealed.a tensmith.o"))
}

/// Makes sure of a linker and a standard library for AArch64, and has `rustc` use them.
fn prepare_for_aarch64(rustc: &mut Command, target: &Path) -> Result {
    let linker = "aarch64-linux-gnu-gcc";
    let libc = ask(&mut command(linker, "-print-file-name=libc.a"));
    if !libc.is_some_and(|libc| Path::new(&libc).is_absolute()) {
        setup::install(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    }
    rustc.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", linker);
    if has_aarch64_std("rustc".into()) {
        return Ok(());
    }
    let conda = target.join("aarch64-rust");
    if !has_aarch64_std(conda.join("bin/rustc")) {
        if ask(&mut command("micromamba", "--version")).is_none() {
            return run(command("rustup", "target add").arg(AARCH64));
        }
        // A standard library serves only the compiler that built it, so that comes too.
        let create = format!(
            "create --yes --quiet --override-channels --channel conda-forge --no-deps \
             rust={CONDA_RUST} rust-std-x86_64-unknown-linux-gnu={CONDA_RUST} \
             rust-std-{AARCH64}={CONDA_RUST} --prefix"
        );
        run(command("micromamba", &create).arg(&conda).stdout(std::io::stderr()))?;
    }
    // The runtime needs less than the release that the workspace names.
    rustc.env("RUSTC", conda.join("bin/rustc")).arg("--ignore-rust-version");
    Ok(())
}

fn has_aarch64_std(rustc: PathBuf) -> bool {
    let folder = ask(command(rustc, "--print target-libdir --target").arg(AARCH64));
    folder.is_some_and(|folder| Path::new(&folder).exists())
}

/// Makes sure of the emulators that run the libraries as other CPUs would.
pub fn emulators() -> Result {
    match ask(&mut command("qemu-aarch64", "--version")) {
        Some(_) => Ok(()),
        None => setup::install(&["qemu-user"]),
    }
}
