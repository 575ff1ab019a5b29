//! Finding what the build needs, or installing it with the system's package manager.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use crate::shell::{Result, ask, cargo, command, root, run};

/// Where the `llvm-sys` crate looks instead of `PATH`, if it is set.
const LLVM_PREFIX: &str = "LLVM_SYS_221_PREFIX";

/// The names under which `llvm-sys` looks for LLVM.
const LLVM_CONFIGS: [&str; 4] = ["llvm-config-22", "llvm-config22", "llvm22-config", "llvm-config"];

/// Makes sure of LLVM 22 with its headers, and of the C++ compiler that links against it.
pub fn llvm() -> Result {
    let prefix = std::env::var_os(LLVM_PREFIX).map(PathBuf::from);
    let folder = prefix.as_ref().map(|prefix| prefix.join("bin")).unwrap_or_default();
    if prefix.is_some() && !has_llvm(&folder) {
        return Err(format!(
            "{LLVM_PREFIX} is set, but {} has no llvm-config of LLVM 22 with its headers; \
             correct the variable or unset it",
            folder.display()
        ));
    }
    let compiler = std::env::var_os("CXX").unwrap_or("c++".into());
    let missing = [
        (!has_llvm(&folder)).then_some("llvm-22-dev"),
        ask(&mut command(compiler, "--version")).is_none().then_some("g++"),
    ];
    let missing: Vec<_> = missing.into_iter().flatten().collect();
    if missing.is_empty() {
        return Ok(());
    }
    install(&missing).map_err(|problem| {
        format!(
            "{problem}\n\nTensmith needs LLVM 22 and a C++ compiler. Debian 12 has llvm-22-dev in \
             its security updates. Where a release lacks it, add the repository described at \
             https://apt.llvm.org, or install LLVM 22 another way and set {LLVM_PREFIX} to the \
             folder that holds bin/llvm-config."
        )
    })?;
    // Its build script remembers not having found LLVM, if a build was tried before.
    run(&mut cargo("clean --package llvm-sys"))?;
    run(&mut cargo("clean --package llvm-sys --release"))
}

/// Debian ships `llvm-config` apart from the headers, so finding it is not enough.
fn has_llvm(folder: &Path) -> bool {
    LLVM_CONFIGS.iter().any(|name| {
        let config = |flag| ask(&mut command(folder.join(name), flag));
        config("--version").is_some_and(|version| version.starts_with("22."))
            && config("--includedir")
                .is_some_and(|headers| Path::new(&headers).join("llvm-c/Target.h").exists())
    })
}

/// Makes sure of what tests the back end for GPUs: a driver that needs none, and Khronos's checkers.
pub fn vulkan() -> Result {
    let has_file = |folder: &str, prefix: &str| {
        let files = std::fs::read_dir(Path::new("/usr/share/vulkan").join(folder));
        files
            .into_iter()
            .flatten()
            .flatten()
            .any(|file| file.file_name().to_string_lossy().starts_with(prefix))
    };
    let needed = [
        ("mesa-vulkan-drivers", has_file("icd.d", "lvp_icd")),
        ("vulkan-validationlayers", has_file("explicit_layer.d", "VkLayer_khronos_validation")),
        ("spirv-tools", ask(&mut command("spirv-val", "--version")).is_some()),
    ];
    let missing: Vec<_> =
        needed.iter().filter(|(_, is_there)| !is_there).map(|(name, _)| *name).collect();
    if missing.is_empty() { Ok(()) } else { install(&missing) }
}

/// Makes sure of the libraries that go into the wheel along with LLVM.
pub fn static_libraries() -> Result {
    let is_missing = |(archive, _): &(&str, &str)| {
        let found = ask(&mut command("cc", &format!("-print-file-name={archive}")));
        !found.is_some_and(|path| Path::new(&path).is_absolute())
    };
    let needed = [("libz.a", "zlib1g-dev"), ("libzstd.a", "libzstd-dev")];
    let missing: Vec<_> = needed.into_iter().filter(is_missing).map(|(_, name)| name).collect();
    if missing.is_empty() { Ok(()) } else { install(&missing) }
}

/// Makes sure of a Python that can create virtual environments, and gives its command.
pub fn python() -> Result<PathBuf> {
    let python = PathBuf::from("python3");
    if python_version(&python).is_none() {
        install(&["python3", "python3-venv"])?;
    }
    Ok(python)
}

/// The newest Python that is on `PATH` or, if there is `micromamba`, on conda-forge.
pub fn newest_python() -> Result<PathBuf> {
    let (own, folder) = (python()?, root().join("target/newest-python"));
    if ask(&mut command("micromamba", "--version")).is_some() {
        // An environment that is there is made anew, and so follows conda-forge.
        let words = "create --yes --quiet --override-channels --channel conda-forge python pip";
        run(command("micromamba", words).arg("--prefix").arg(&folder))?;
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let programs = std::env::split_paths(&path).flat_map(std::fs::read_dir).flatten().flatten();
    let programs = programs.filter(|program| {
        let name = program.file_name();
        let minor = name.to_str().and_then(|name| name.strip_prefix("python3."));
        minor.is_some_and(|minor| minor.parse::<u32>().is_ok())
    });
    let pythons = programs.map(|program| program.path()).chain([folder.join("bin/python")]);
    let newest = pythons.filter_map(|python| Some((python_version(&python)?, python))).max();
    match newest {
        Some((version, python)) if Some(version) >= python_version(&own) => Ok(python),
        _ => Ok(own),
    }
}

/// The major and minor version of a Python, if it can create virtual environments.
pub fn python_version(python: &Path) -> Option<(u32, u32)> {
    let script = "import ensurepip, sys, venv; print(*sys.version_info[:2])";
    let version = ask(command(python, "-c").arg(script))?;
    let (major, minor) = version.split_once(' ')?;
    major.parse().ok().zip(minor.parse().ok())
}

/// Installs Debian packages, or says how to.
pub fn install(packages: &[&str]) -> Result {
    let packages = packages.join(" ");
    if ask(&mut command("apt-get", "--version")).is_none() {
        return Err(format!("there is no apt-get here; install your system's {packages}"));
    }
    let install = format!("apt-get install --yes --no-install-recommends {packages}");
    let is_root = ask(&mut command("id", "-u")).as_deref() == Some("0");
    let prefix = if is_root { "" } else { "sudo " };
    let by_hand =
        format!("run this, then try again:\n\n    {prefix}apt-get update && {prefix}{install}");
    if !is_root && !can_sudo() {
        return Err(format!("installing {packages} needs root; {by_hand}"));
    }
    let as_root = |line: &str| {
        let words = format!("DEBIAN_FRONTEND=noninteractive {line}");
        run(&mut command(if is_root { "env" } else { "sudo" }, &words))
    };
    eprintln!("Installing {packages}.");
    // One dead repository fails the update, though the others may hold all that is needed.
    if let Err(problem) = as_root("apt-get update") {
        eprintln!("warning: {problem}");
    }
    as_root(&install).map_err(|problem| format!("{problem}; {by_hand}"))
}

/// Whether sudo needs no password, or somebody is there to type it.
fn can_sudo() -> bool {
    let probe = if std::io::stdin().is_terminal() { "--version" } else { "--non-interactive true" };
    ask(&mut command("sudo", probe)).is_some()
}
