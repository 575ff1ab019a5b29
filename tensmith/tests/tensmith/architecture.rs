//! Keeps the dumps in ARCHITECTURE.md true.

use crate::support::{Shell, repository};

/// Whether `shown` is the start of `printed`, in which a line of `...` stands for any lines.
fn starts_with(printed: &[&str], shown: &[&str]) -> bool {
    match shown.split_first() {
        None => true,
        Some((line, rest)) if line.trim() == "..." => {
            (0..=printed.len()).any(|skipped| starts_with(&printed[skipped..], rest))
        }
        Some((line, rest)) => printed.first() == Some(line) && starts_with(&printed[1..], rest),
    }
}

#[test]
fn every_dump_is_what_the_command_prints() {
    let page = std::fs::read_to_string(repository("ARCHITECTURE.md")).unwrap();
    let shell = Shell::new();
    std::fs::create_dir(shell.path("examples")).unwrap();
    std::fs::copy(repository("examples/shares.tsir"), shell.path("examples/shares.tsir")).unwrap();
    let mut printed = String::new();
    for command in page.lines().filter_map(|line| line.strip_prefix("    $ tensmith ")) {
        let (stdout, stderr) = shell.exits(0, command);
        printed += &(stdout + &stderr);
    }
    let printed: Vec<&str> = printed.lines().filter(|line| *line != "tsir 1").collect();

    let dumps: Vec<&str> =
        page.split("```dump\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(dumps.len() >= 6, "the page has lost its dumps");
    for dump in dumps {
        let shown: Vec<&str> = dump.lines().collect();
        let is_printed = (0..printed.len()).any(|start| starts_with(&printed[start..], &shown));
        assert!(is_printed, "this is stale:\n{dump}\nThe commands print:\n{}", printed.join("\n"));
    }
}

#[test]
fn a_changed_or_missing_line_is_noticed() {
    let printed = ["a", "b", "c", "d"];
    assert!(starts_with(&printed, &["a", "  ...", "d"]));
    assert!(!starts_with(&printed, &["a", "c"]) && !starts_with(&printed, &["a", "...", "e"]));
}
