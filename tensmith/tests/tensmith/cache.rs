//! The compile cache: when it is used, and that it never stands in for another model.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use tensmith::Tensor;

use crate::support::Shell;

/// A model whose output is `factor` times a vector of `len` ones, which it stores.
fn scaled(factor: u8, len: usize) -> String {
    let ones = vec!["1.0"; len].join(", ");
    format!(
        "func f(%x: f32[]) {{
          %w = constant f32[{len}] {{{ones}}}
          %y = compute f32[{len}] {{ %w[i0] * {factor}.0 * %x[] }}
          return y = %y
        }}"
    )
}

fn shell() -> Shell {
    let shell = Shell::new();
    shell.put_tensors("x.npz", &[("x", Tensor::from_slice(&[], &[1f32]).unwrap())]);
    shell.put("m.tsir", scaled(2, 1));
    shell
}

fn command(shell: &Shell, words: &str) -> Command {
    shell.command(&format!("run -v --inputs x.npz {words}"))
}

/// The first element that a run prints, and whether the model came from the cache.
#[track_caller]
fn outcome(command: &mut Command) -> (f32, bool) {
    let output = command.output().unwrap();
    let [stdout, log] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{log}");
    let is_hit = log.contains("found in the cache");
    assert_eq!(is_hit, !log.contains("fuse-and-schedule"), "{log}");
    let first = stdout.lines().last().unwrap().split(['[', ',', ']']).nth(1).unwrap();
    (first.parse().unwrap(), is_hit)
}

#[track_caller]
fn run(shell: &Shell, words: &str) -> (f32, bool) {
    outcome(&mut command(shell, words))
}

fn cached(shell: &Shell, extension: &str) -> Vec<PathBuf> {
    let paths = shell.cache.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn an_entry_is_for_the_contents_and_the_options() {
    let shell = shell();
    assert_eq!(run(&shell, "m.tsir"), (2.0, false));
    assert_eq!(run(&shell, "m.tsir"), (2.0, true));
    shell.put("copy", scaled(2, 1));
    assert_eq!(run(&shell, "copy --threads 1"), (2.0, true));
    for flags in ["--checked", "--weights f16"] {
        let hits = [(); 2].map(|()| run(&shell, &format!("m.tsir {flags}")).1);
        assert_eq!(hits, [false, true], "{flags}");
    }
    assert!(!run(&shell, "m.tsir --no-cache").1 && !run(&shell, "m.tsir --dump-after import").1);
    assert!(!outcome(command(&shell, "m.tsir").env("TENSMITH_CACHE_MB", "0")).1);

    let pinned = |batch| shell.prints(&format!("run digits.onnx --shape pixels={batch}x1x8x8"));
    assert!(pinned(2).contains("f32[2, 10]") && pinned(3).contains("f32[3, 10]"));
}

#[test]
fn a_change_that_keeps_the_size_and_the_time_is_seen() {
    let shell = shell();
    std::thread::sleep(Duration::from_millis(150));
    run(&shell, "m.tsir");
    assert_eq!(cached(&shell, "digest").len(), 1, "the file need not be read again");
    let modified = shell.path("m.tsir").metadata().unwrap().modified().unwrap();
    shell.put("m.tsir", scaled(3, 1));
    File::open(shell.path("m.tsir")).unwrap().set_modified(modified).unwrap();
    assert_eq!(run(&shell, "m.tsir"), (3.0, false));
}

/// An ONNX model that multiplies `x` by the float in the file `weights`.
fn with_external_data() -> Vec<u8> {
    let field = |tag: u8, parts: &[&[u8]]| {
        let body = parts.concat();
        [&[tag << 3 | 2, body.len() as u8], &body[..]].concat()
    };
    let text = |tag, text: &str| field(tag, &[text.as_bytes()]);
    let location = field(13, &[&text(1, "location"), &text(2, "weights")]);
    let weight = field(5, &[b"\x10\x01", &text(8, "w"), &location, b"\x70\x01"]);
    let node = field(1, &[&text(1, "x"), &text(1, "w"), &text(2, "y"), &text(4, "Mul")]);
    let input = field(11, &[&text(1, "x"), &field(2, &[&field(1, &[b"\x08\x01\x12\x00"])])]);
    let graph = field(7, &[&node, &weight, &input, &field(12, &[&text(1, "y")])]);
    [&b"\x08\x08"[..], &graph, &field(8, &[b"\x10\x11"])].concat()
}

#[test]
fn the_files_beside_a_model_are_part_of_it() {
    let shell = shell();
    shell.put("m.onnx", with_external_data());
    for (weight, is_hit) in [(5f32, false), (5.0, true), (7.0, false), (5.0, true)] {
        shell.put("weights", weight.to_le_bytes());
        assert_eq!(run(&shell, "m.onnx"), (weight, is_hit));
    }
    fs::remove_file(shell.path("weights")).unwrap();
    shell.refuses("run m.onnx", "cannot read its external data");
}

#[test]
fn what_was_used_longest_ago_goes_first() {
    let shell = shell();
    let bystander = shell.cache.path().join("mine.tsm");
    fs::write(&bystander, vec![0; 2_000_000]).unwrap();
    // Two of these fit in a megabyte.
    (1..=3).for_each(|factor| shell.put(&format!("{factor}"), scaled(factor, 100_000)));
    let hits = ["1", "2", "1", "3", "1", "2"]
        .map(|model| outcome(command(&shell, model).env("TENSMITH_CACHE_MB", "1")).1);
    assert_eq!(hits, [false, false, true, false, true, false]);
    assert!(bystander.exists() && cached(&shell, "tsm").len() == 3);

    let misspelt = command(&shell, "1").env("TENSMITH_CACHE_MB", "1G").output().unwrap();
    assert!(String::from_utf8_lossy(&misspelt.stderr).contains("whole number of megabytes"));
}

#[test]
fn processes_share_it_at_once() {
    let shell = shell();
    let start = |_| command(&shell, "m.tsir").stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    for process in [(); 6].map(start) {
        let output = process.unwrap().wait_with_output().unwrap();
        assert!(output.status.success() && output.stdout.ends_with(b"[2.000]\n"));
    }
    assert_eq!((cached(&shell, "tsm").len(), cached(&shell, "draft").len()), (1, 0));
    assert!(run(&shell, "m.tsir").1);
}

#[test]
fn a_damaged_or_unsafe_cache_costs_only_time() {
    let shell = shell();
    run(&shell, "m.tsir");
    for extension in ["tsm", "parts"] {
        cached(&shell, extension).iter().for_each(|path| fs::write(path, "?").unwrap());
        assert_eq!(run(&shell, "m.tsir"), (2.0, false));
        assert_eq!(run(&shell, "m.tsir"), (2.0, true));
    }
    fs::set_permissions(shell.cache.path(), Permissions::from_mode(0o777)).unwrap();
    assert_eq!(run(&shell, "m.tsir"), (2.0, false));
    let in_a_file = outcome(command(&shell, "m.tsir").env("TENSMITH_CACHE_DIR", "x.npz/cache"));
    assert_eq!(in_a_file, (2.0, false));
}

#[test]
fn a_file_with_one_wrong_bit_is_replaced() {
    let shell = shell();
    shell.put("m.tsir", scaled(2, 1000));
    std::thread::sleep(Duration::from_millis(150));
    run(&shell, "m.tsir");
    for extension in ["tsm", "header", "parts", "digest"] {
        let [path] = &cached(&shell, extension)[..] else { panic!("not one {extension}") };
        let good = fs::read(path).unwrap();
        // The second place is among an artifact's weights.
        for at in [0, good.len() - good.len().min(200) / 2] {
            let mut damaged = good.clone();
            damaged[at] ^= 0x40;
            fs::write(path, damaged).unwrap();
            // A digest is found again without compiling.
            assert_eq!(run(&shell, "m.tsir"), (2.0, extension == "digest"), "{extension}");
            assert!(fs::read(path).unwrap() == good, "{extension}");
        }
    }
}

#[test]
fn one_entry_cannot_stand_in_for_another() {
    let shell = shell();
    run(&shell, "m.tsir");
    let first = ["tsm", "header"].map(|extension| fs::read(&cached(&shell, extension)[0]).unwrap());
    shell.put("m.tsir", scaled(3, 1));
    run(&shell, "m.tsir");
    for count in [1, 2] {
        for (extension, bytes) in ["tsm", "header"].iter().zip(&first).take(count) {
            cached(&shell, extension).iter().for_each(|path| fs::write(path, bytes).unwrap());
        }
        assert_eq!(run(&shell, "m.tsir"), (3.0, false));
    }
}

#[test]
fn a_compiled_model_outlives_its_files() {
    let shell = shell();
    shell.put("m.onnx", with_external_data());
    shell.put("weights", 5f32.to_le_bytes());
    let model = tensmith::compile(shell.path("m.onnx")).unwrap();
    let is_mapped = |name| {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        maps.contains(shell.path(name).to_str().unwrap())
    };
    assert!(!is_mapped("weights") && !is_mapped("m.onnx"));
    shell.put("weights", "");
    let outputs = model.run([("x", Tensor::from_slice(&[], &[2f32]).unwrap())]).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().to_f64s(), [10.0]);
}

#[test]
fn a_model_in_memory_is_told_by_its_content() {
    let compile = |bytes: Vec<u8>| tensmith::Compiler::new().compile_bytes(bytes);
    let model = compile(Shell::new().read("digits.onnx")).unwrap();
    assert_eq!(model.signature().outputs()[0].name(), "probabilities");
    let refusal = |bytes| compile(bytes).unwrap_err().to_string();
    assert!(refusal(with_external_data()).contains("import the model by its path"));
    assert!(refusal(b"<html>".to_vec()).starts_with("the model in memory is an HTML"));
}
