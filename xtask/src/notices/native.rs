//! The notices of LLVM and the other native libraries, from the packages that installed them.

#[path = "../../../python/link.rs"]
mod link;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{read, section};
use crate::setup;
use crate::shell::{Result, ask, command, failed};

/// Where Debian keeps the long licences, to which a package's notice only points.
const COMMON_LICENCES: &str = "/usr/share/common-licenses/";

pub fn notices() -> Result<String> {
    setup::static_libraries()?;
    let packages: BTreeSet<_> = libraries()?.iter().map(|x| package(x)).collect::<Result<_>>()?;
    let mut notices = String::new();
    for package in packages {
        let notice = read(&Path::new("/usr/share/doc").join(&package).join("copyright"))?;
        notices += &section(&package, &notice);
    }
    for name in common_licences(&notices.clone()) {
        let path = Path::new(COMMON_LICENCES).join(name);
        notices += &section(&path.to_string_lossy(), &read(&path)?);
    }
    Ok(notices)
}

/// The static libraries that the link may take code from. The shared ones stay the system's.
fn libraries() -> Result<Vec<PathBuf>> {
    let arguments = link::arguments()?;
    let llvm = Path::new(arguments[0].trim_start_matches("-L"));
    let file = |argument: &String| match argument.strip_prefix("-l") {
        Some(name) => llvm.join(format!("lib{name}.a")),
        None => argument.into(),
    };
    // The compiler's notice also covers what LLVM has inlined of the C++ library.
    let runtime = ask(&mut command("cc", "-print-libgcc-file-name")).map(PathBuf::from);
    let files = arguments[1..].iter().map(file).chain(runtime);
    Ok(files.filter(|path| path.extension() == Some("a".as_ref()) && path.is_file()).collect())
}

fn package(library: &Path) -> Result<String> {
    let folder = library.parent().unwrap_or(library).canonicalize().map_err(failed(library))?;
    let path = folder.join(library.file_name().unwrap_or_default());
    let answer = ask(command("dpkg-query", "--search").arg(&path));
    answer.and_then(|answer| Some(answer.split_once(':')?.0.to_owned())).ok_or_else(|| {
        format!(
            "no Debian package holds {}, so its licence is not known; for a wheel of your own, \
             without notices, run `pip wheel .`",
            path.display()
        )
    })
}

fn common_licences(notices: &str) -> BTreeSet<&str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    let mentions = notices.split(COMMON_LICENCES).skip(1);
    let names = mentions.filter_map(|rest| rest.split(|c| !is_in_name(c)).next());
    names.map(|name| name.trim_end_matches('.')).filter(|name| !name.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn licences_are_found_however_a_notice_quotes_them() {
        let notice = "in the `/usr/share/common-licenses/Apache-2.0' file, or in \
                      \"/usr/share/common-licenses/GPL-2\". See /usr/share/common-licenses/GPL-2.\n\
                      More are in /usr/share/common-licenses/ too.";
        assert_eq!(common_licences(notice), ["Apache-2.0", "GPL-2"].into());
    }
}
