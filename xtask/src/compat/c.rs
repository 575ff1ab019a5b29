//! The release's C example, with the release's header, on today's library.

use std::path::Path;
use std::process::Stdio;

use super::FOLDER;
use crate::shell::{Result, ask, build_workspace, built, command, root, run};

/// How the example's answer starts: it draws a seven.
const ANSWER: &str = "digit 7,";

pub fn check(release: &Path) -> Result {
    build_workspace()?;
    let [artifact, example] = ["digits.tsm", "digits"].map(|name| root().join(FOLDER).join(name));
    let model = release.join("examples/digits/model.onnx");
    run(command(built("debug/tensmith")?, "compile -o").arg(&artifact).arg(model))?;
    let mut cc = command("cc", "capi/examples/digits.c -I capi/include -o");
    run(cc.arg(&example).arg(built("debug/libtensmith_c.so")?).current_dir(release))?;
    match ask(command(&example, "").arg(&artifact).stderr(Stdio::inherit())) {
        Some(answer) if answer.starts_with(ANSWER) => Ok(()),
        Some(answer) => Err(format!("the release's C example says `{answer}` of a seven")),
        None => Err("the release's C example fails".into()),
    }
}
