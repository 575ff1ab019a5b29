//! The sources and the compiler of an earlier commit.

use std::fs;
use std::path::{Path, PathBuf};

use crate::setup;
use crate::shell::{Result, ask, cargo, command, failed, root, run};

/// The full hash of the commit that a git revision names.
fn commit(revision: &str) -> Result<String> {
    let mut git = command("git", "rev-parse --verify --quiet --end-of-options");
    ask(git.arg(format!("{revision}^{{commit}}"))).ok_or_else(|| {
        format!("git knows no revision `{revision}`; a shallow clone needs `git fetch --unshallow`")
    })
}

/// Replaces `folder` with the files of a revision.
pub fn export(revision: &str, folder: &Path) -> Result {
    let commit = commit(revision)?;
    let (archive, staged) = (folder.with_extension("tar"), folder.with_extension("staged"));
    for old in [folder, &staged].into_iter().filter(|old| old.exists()) {
        fs::remove_dir_all(old).map_err(failed(old))?;
    }
    fs::create_dir_all(&staged).map_err(failed(&staged))?;
    run(command("git", "archive --output").arg(&archive).arg(commit))?;
    // With the commit's date on the files, Cargo would take another revision's build for theirs.
    run(command("tar", "--extract --touch --file").arg(&archive).arg("--directory").arg(&staged))?;
    fs::remove_file(&archive).and_then(|()| fs::rename(&staged, folder)).map_err(failed(folder))
}

/// Builds a revision's `tensmith` command, the first time, and gives its path.
pub fn compiler(revision: &str) -> Result<PathBuf> {
    let folder = root().join("target/revisions");
    let binary = folder.join(format!("tensmith-{}", commit(revision)?));
    if !binary.exists() {
        setup::llvm()?;
        let (sources, target) = (folder.join("sources"), folder.join("target"));
        export(revision, &sources)?;
        let mut build = cargo("build --locked --package tensmith --bin tensmith --target-dir");
        run(build.arg(&target).current_dir(&sources).env("CARGO_INCREMENTAL", "0"))?;
        fs::rename(target.join("debug/tensmith"), &binary).map_err(failed(&binary))?;
    }
    Ok(binary)
}
