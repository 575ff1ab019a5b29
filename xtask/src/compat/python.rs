//! The release's quick Python tests, on today's package.

use std::path::Path;
use std::process::Stdio;

use crate::python::{Environment, link_extension};
use crate::shell::{Result, ask, build_workspace, root, run};

/// The release's tests that hold today's package to more than it promises, each with the reason.
/// Only two reasons count: a refusal was since lifted, or the test pins a message's wording.
const LEFT_OUT: &[(&str, &str)] = &[(
    "python/tests/test_session.py::test_what_is_not_honoured_is_said",
    "sessions have since gained I/O binding and profiling",
)];

pub fn check(release: &Path) -> Result {
    build_workspace()?;
    link_extension("debug")?;
    let tools = Environment::tools()?;
    let pytest = |words| {
        let mut pytest = tools.module("pytest", words);
        pytest.current_dir(release).env("PYTHONPATH", root().join("python"));
        pytest
    };
    let listing = ask(pytest("--collect-only --quiet").stderr(Stdio::inherit()));
    // Running the tests shows why they could not be collected.
    let Some(listing) = listing else {
        return run(&mut pytest("--quiet")).and(Err("pytest cannot list the tests".into()));
    };
    let mut tests = pytest("--quiet");
    for (test, reason) in LEFT_OUT {
        check_names_one_test(test, &listing)?;
        eprintln!("Leaving out {test}: {reason}");
        tests.args(["--deselect", test]);
    }
    run(&mut tests)
}

/// pytest leaves out every test whose name starts with the one given, and is content with none.
fn check_names_one_test(name: &str, listing: &str) -> Result {
    let rests: Vec<_> = listing.lines().filter_map(|test| test.strip_prefix(name)).collect();
    let is_same_test = |rest: &&str| rest.is_empty() || rest.starts_with('[');
    match rests.iter().find(|rest| !is_same_test(rest)) {
        _ if rests.is_empty() => {
            Err(format!("`{name}` is left out, but the release has no such test"))
        }
        Some(rest) => Err(format!("leaving out `{name}` would also leave out `{name}{rest}`")),
        None => Ok(()),
    }
}

#[test]
fn a_test_that_is_left_out_must_exist_and_hide_no_other() {
    let listing =
        "a.py::test_load\na.py::test_load_twice\na.py::test_run[f16]\na.py::test_run[f32]";
    for name in ["a.py::test_load_twice", "a.py::test_run", "a.py::test_run[f16]"] {
        assert_eq!(check_names_one_test(name, listing), Ok(()));
    }
    for name in ["a.py::test_save", "a.py::test_load", "a.py"] {
        assert!(check_names_one_test(name, listing).is_err(), "{name}");
    }
}
