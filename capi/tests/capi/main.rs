//! C and C++ programs, compiled against the header and linked with each library.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::Object;
use object::read::elf::ElfFile64;
use tensmith::{Compiler, DType};

const HEADER: &str = include_str!("../../include/tensmith.h");
const VULKAN_HEADER: &str = include_str!("../../include/tensmith_vulkan.h");
const STATIC: &str = "libtensmith_c.a";
const SHARED: &str = "libtensmith_c.so";
const C: &str = "cc -std=c99 -x c";
const CPP: &str = "c++ -std=c++11 -x c++";

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Cargo leaves the libraries beside this test.
fn debug_library(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_file_name(name)
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stderr}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// Builds a program in `folder`, and gives the command that runs it there.
fn build(folder: &Path, compiler: &str, program: &str, library: &Path) -> Command {
    let (compiler, flags) = compiler.split_once(' ').unwrap();
    let flags = format!("{flags} -Wall -Wextra -Werror -pedantic -pthread -o program");
    output_of(
        Command::new(compiler)
            .current_dir(folder)
            .args(flags.split(' '))
            .args([source(program), "-I".into(), source("include")])
            .args(["-x", "none"])
            .arg(library)
            .args(["-lm", "-ldl"]),
    );
    let mut command = Command::new(folder.join("program"));
    command.current_dir(folder).env("LD_LIBRARY_PATH", library.parent().unwrap());
    command
}

fn assert_the_example_runs(builds: &[(&str, PathBuf)]) {
    let folder = tempfile::tempdir().unwrap();
    let model = source("../examples/digits/model.onnx");
    Compiler::new().compile_to_file(model, folder.path().join("digits.tsm")).unwrap();
    for (compiler, library) in builds {
        let mut example = build(folder.path(), compiler, "examples/digits.c", library);
        let printed = output_of(example.arg("digits.tsm"));
        assert!(printed.starts_with("digit 7,"), "{printed}");
    }
}

fn assert_the_contract_holds(library: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let foreign = if cfg!(target_arch = "aarch64") { "x86-64-v2" } else { "aarch64" };
    for (target, name) in [("host", "model.tsm"), (foreign, "foreign.tsm")] {
        let compiler = Compiler::new().target(target);
        compiler.compile_to_file(source("tests/capi/contract.tsir"), path(name)).unwrap();
    }
    Compiler::new().compile_to_file(source("tests/capi/stream.tsir"), path("stream.tsm")).unwrap();
    Compiler::new().compile_to_file(source("tests/capi/words.tsir"), path("words.tsm")).unwrap();
    let mut bytes = fs::read(path("model.tsm")).unwrap();
    fs::write(path("cut.tsm"), &bytes[..bytes.len() / 2]).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path("damaged.tsm"), bytes).unwrap();
    let version = output_of(&mut build(folder.path(), C, "tests/capi/contract.c", library));
    assert_eq!(version.trim(), env!("CARGO_PKG_VERSION"));
}

fn assert_a_device_is_chosen(library: &Path) {
    let folder = tempfile::tempdir().unwrap();
    for target in ["host", "vulkan"] {
        let (model, artifact) = (source("tests/capi/squares.tsir"), format!("{target}.tsm"));
        Compiler::new()
            .target(target)
            .compile_to_file(model, folder.path().join(artifact))
            .unwrap();
    }
    let mut program = build(folder.path(), C, "tests/capi/vulkan.c", library);
    assert_eq!(output_of(program.env("TENSMITH_VULKAN_VALIDATE", "1")), "1 4 9\n");
    assert_eq!(output_of(program.env("VK_DRIVER_FILES", "no-driver.json")), "no device\n");
}

/// The names in C source that are followed by a parenthesis and are the library's.
fn functions_in(code: &str) -> BTreeSet<String> {
    let is_outside_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let names = code.split('(').filter_map(|before| before.rsplit(is_outside_name).next());
    names.filter(|name| name.starts_with("tensmith_")).map(str::to_owned).collect()
}

fn exports_of(library: &Path) -> BTreeSet<String> {
    let bytes = fs::read(library).unwrap();
    let exports = <ElfFile64>::parse(&*bytes).unwrap().exports().unwrap();
    exports.iter().map(|export| export.name().escape_ascii().to_string()).collect()
}

#[test]
fn the_example_runs_with_each_library_and_as_cpp() {
    let builds = [(C, STATIC), (C, SHARED), (CPP, SHARED)];
    assert_the_example_runs(&builds.map(|(compiler, name)| (compiler, debug_library(name))));
}

#[test]
fn the_library_does_what_the_header_says() {
    assert_the_contract_holds(&debug_library(SHARED));
}

#[test]
fn the_header_declares_exactly_what_is_exported_and_tested() {
    let declared = &functions_in(HEADER) | &functions_in(VULKAN_HEADER);
    assert_eq!(declared, exports_of(&debug_library(SHARED)));
    let tested = concat!(include_str!("contract.c"), include_str!("vulkan.c"));
    assert_eq!(declared, functions_in(tested));
}

#[test]
fn a_model_runs_on_the_chosen_device_and_none_is_an_error() {
    assert_a_device_is_chosen(&debug_library(SHARED));
}

#[test]
fn the_header_numbers_every_dtype() {
    let constants = HEADER.lines().filter_map(|line| line.trim().strip_prefix("TENSMITH_DTYPE_"));
    let found: Vec<_> = constants.map(|line| line.trim_end_matches(',').to_lowercase()).collect();
    let numbered = DType::ALL.iter().zip(1..).map(|(dtype, code)| format!("{dtype} = {code}"));
    assert_eq!(found, numbered.collect::<Vec<_>>());
}

#[test]
#[ignore = "makes an optimised build"]
fn the_shipped_libraries_are_small_and_work() {
    let mut task = Command::new(env!("CARGO"));
    let folder = PathBuf::from(output_of(task.args(["xtask", "capi"])).trim());
    assert_eq!(fs::read_to_string(folder.join("tensmith.h")).unwrap(), HEADER);
    assert_eq!(functions_in(HEADER), exports_of(&folder.join(SHARED)));
    // Nothing else is global, so a program may also link another library that is written in Rust.
    let mut nm = Command::new("nm");
    let globals = output_of(nm.args(["--extern-only", "--defined-only"]).arg(folder.join(STATIC)));
    let globals = globals.lines().filter_map(|line| line.split(' ').nth(2)).map(str::to_owned);
    assert_eq!(functions_in(HEADER), globals.collect());

    let sections = output_of(Command::new("objdump").arg("-h").arg(folder.join(STATIC)));
    assert!(sections.contains(".eh_frame"), "a panic could not unwind:\n{sections}");

    let libraries = [STATIC, SHARED].map(|name| folder.join(name));
    for library in &libraries {
        let size = library.metadata().unwrap().len();
        assert!(size < 2_000_000, "{} has {size} bytes", library.display());
        assert_the_contract_holds(library);
    }
    assert_the_example_runs(&libraries.map(|library| (C, library)));
}

#[test]
#[ignore = "makes an optimised build"]
fn the_shipped_libraries_for_gpus_work() {
    let mut task = Command::new(env!("CARGO"));
    let folder = PathBuf::from(output_of(task.args(["xtask", "capi", "--vulkan"])).trim());
    assert_eq!(fs::read_to_string(folder.join("tensmith_vulkan.h")).unwrap(), VULKAN_HEADER);
    for library in [STATIC, SHARED] {
        assert_a_device_is_chosen(&folder.join(library));
    }
}
