//! The text of fused groups and kernels must be read back as what it was.

use tensmith_ir::{Function, NodeKind, parse_trusted};

/// Gives the first line that does not survive. Functions from before fusion are passed over.
pub(crate) fn read_back(function: &Function) -> Result<(), String> {
    let mut is_fused = false;
    function.body().walk(&mut |node| {
        is_fused |= matches!(node.kind(), NodeKind::Fused(_) | NodeKind::Launch(_));
    });
    if !is_fused {
        return Ok(());
    }
    let text = function.to_string();
    let parsed = parse_trusted(&text, &tensmith_ops::registry()).map_err(|it| it.to_string())?;
    // Plans are comments, and are not read.
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    match lines.zip(parsed.to_string().lines()).find(|(first, again)| first != again) {
        Some((first, again)) => Err(format!("`{first}` became `{again}`")),
        None => Ok(()),
    }
}
