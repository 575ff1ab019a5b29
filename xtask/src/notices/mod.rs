//! The licence notices of all that is linked into the wheel, gathered from what this machine links.

mod crates;
mod native;

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{Result, ask, command, failed, root};

/// Writes them at the top of the workspace, where `license-files` in `pyproject.toml` finds them.
pub fn write() -> Result {
    let sysroot = ask(&mut command("rustc", "--print sysroot")).ok_or("rustc does not start")?;
    let rust = PathBuf::from(sysroot).join("share/doc/rust");
    let notices = [
        ("LICENSE-native-libraries.txt", native::notices()?),
        ("LICENSE-rust-library.html", read(&rust.join("COPYRIGHT-library.html"))?),
        ("LICENSE-crates.txt", crates::notices(&rust.join("licenses"))?),
    ];
    notices
        .iter()
        .try_for_each(|(name, text)| fs::write(root().join(name), text).map_err(failed(name)))
}

fn section(title: &str, text: &str) -> String {
    let rule = "=".repeat(79);
    format!("{rule}\n{title}\n{rule}\n\n{}\n\n", text.trim_end())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(failed(path))
}
