//! What `tensmith opt` prints and draws, and who may read it back.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::ptr::{null, null_mut};

use crate::support::Shell;

/// What the command writes when its output is a terminal.
fn on_a_terminal(shell: &Shell, line: &str) -> String {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: it fills in two new descriptors, which the files then own.
    let (mut screen, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
        for descriptor in [ours, theirs] {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let mut child = shell.command(line).stdout(terminal).spawn().unwrap();
    let mut text = Vec::new();
    // A terminal that nobody holds any more ends with an error.
    let _ = screen.read_to_end(&mut text);
    assert!(child.wait().unwrap().success());
    String::from_utf8(text).unwrap().replace("\r\n", "\n")
}

#[test]
fn weights_are_left_out_on_a_terminal_or_when_asked() {
    let shell = Shell::new();
    let (whole, brief) =
        (shell.prints("opt digits.onnx"), shell.prints("opt digits.onnx --omit-weights"));
    assert!(whole.contains(" bytes ") && !whole.contains("{..}"));
    assert!(!brief.contains(" bytes ") && brief.contains("{..}"));
    assert_eq!(on_a_terminal(&shell, "opt digits.onnx"), brief);
    assert!(on_a_terminal(&shell, "opt digits.onnx --keep-weights") == whole);

    shell.put("brief.tsir", brief);
    shell.refuses("compile brief.tsir -o brief.tsm", "tensmith opt --keep-weights");
    shell.exits(2, "opt digits.onnx --omit-weights --keep-weights");
}

#[test]
fn a_file_with_kernels_is_shown_but_never_run() {
    let shell = Shell::new();
    let scheduled = shell.prints("opt loop.tsir --passes all");
    shell.put("scheduled.tsir", &scheduled);
    assert_eq!(shell.prints("opt scheduled.tsir"), scheduled);
    assert!(shell.prints("opt scheduled.tsir --dot").contains("subgraph cluster"));
    for line in [
        "compile scheduled.tsir -o scheduled.tsm",
        "run scheduled.tsir",
        "verify scheduled.tsir",
        "opt scheduled.tsir --passes prepare-weights",
    ] {
        shell.refuses(line, "may not have kernels");
    }
    shell.put("damaged.tsir", scheduled.replacen("= argument 0", "= argument 9", 1));
    shell.refuses("opt damaged.tsir", "the kernel's argument 9");
}

#[test]
fn a_drawing_has_a_cluster_for_each_kernel() {
    let shell = Shell::new();
    let launches = shell.prints("opt digits.onnx --passes all").matches("= launch ").count();
    let drawing = shell.prints("opt digits.onnx --passes all --dot");
    assert!(launches > 1 && drawing.starts_with("digraph {") && drawing.contains("Conv"));
    assert_eq!(drawing.matches("subgraph cluster").count(), launches);
    let groups =
        shell.prints("opt digits.onnx --passes lower-ops,fuse").matches("= fused ").count();
    let drawing = shell.prints("opt digits.onnx --passes lower-ops,fuse --dot");
    assert!(groups > 1 && drawing.contains("total = sum"));
    assert_eq!(drawing.matches("subgraph cluster").count(), groups);
    assert!(!shell.prints("opt digits.onnx --dot").contains("subgraph"));
}

#[test]
fn a_drawing_keeps_names_as_text() {
    let shell = Shell::new();
    shell.put(
        "names.tsir",
        r#"func f(%"<b>größe</b>": f32[n]) {
             %y = neg(%"<b>größe</b>") @ "\"]; evil [label=\"\\N &lt; \u{a}\u{1b}\u{ffff}\\"
             return y = %y
           }"#,
    );
    let drawing = shell.prints("opt names.tsir --dot");
    let source = r##""# \"]; evil [label=\"\\N &amp;lt; \\u{a}\\u{1b}\\u{ffff}\\\l"##;
    assert!(
        drawing.contains(source) && drawing.contains(r#""%\"<b>größe</b>\": f32[n]\l""#),
        "{drawing}"
    );
}
