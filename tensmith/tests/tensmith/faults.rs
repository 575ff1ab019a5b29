//! What holds when a disk fills, a process dies, or a model runs for a long time.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tensmith::ir::Sym;
use tensmith::runtime::Error;
use tensmith::{Compiler, Model, RunOptions, Tensor};

use crate::programs::{program, seeded_inputs};
use crate::support::{Shell, assert_digit_probabilities, repository, tensor_in};

#[test]
fn a_full_disk_or_a_kill_leaves_the_old_file_and_nothing_else() {
    let shell = Shell::new();
    // The first output is small enough to be written, and must not be put in place either.
    shell.put(
        "two.tsir",
        "func f(%x: f32[1]) { %y = compute f32[9999] { %x[0] }  return x = %x, y = %y }",
    );
    shell.prints("compile two.tsir -o two.tsm");
    for old in ["old.tsm", "old.npz", "output_0.pb", "output_1.pb"] {
        shell.put(old, "old");
    }
    let before = shell.contents();
    for line in ["compile digits.onnx -o old.tsm", "run two.tsm -o old.npz", "run two.tsm -o ."] {
        // A write past the limit on a file's size kills the process, or fails if the signal is ignored.
        for (trap, status) in [("trap '' XFSZ", Some(1)), ("ulimit -c 0", None)] {
            let tensmith = shell.command(line);
            let output = Command::new("sh")
                .args(["-c", &format!("{trap}; ulimit -f 2; exec \"$0\" \"$@\"")])
                .arg(tensmith.get_program())
                .args(tensmith.get_args())
                .envs(tensmith.get_envs().filter_map(|(name, value)| Some((name, value?))))
                .current_dir(shell.path(""))
                .output()
                .unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), status, "{line}: {stderr}");
            assert!(status.is_none() || stderr.contains("cannot write"), "{stderr}");
            let mut after = shell.contents();
            if status.is_none() && !has_unnamed_files(&shell) {
                after.retain(|path, _| before.contains_key(path));
            }
            assert!(after == before, "{line}, with {trap}: {:?}", after.keys());
        }
    }
}

/// Whether the file system lets a file be written before it has a name. Some network ones do not.
fn has_unnamed_files(shell: &Shell) -> bool {
    let mut options = fs::OpenOptions::new();
    std::os::unix::fs::OpenOptionsExt::custom_flags(options.write(true), libc::O_TMPFILE);
    options.open(shell.path("")).is_ok()
}

#[test]
fn writing_keeps_permissions_and_symbolic_links() {
    let shell = Shell::new();
    fs::create_dir(shell.path("store")).unwrap();
    for (line, link) in [("compile loop.tsir -o", "link.tsm"), ("run link.tsm -o", "link.npz")] {
        let (line, file) = (format!("{line} {link}"), format!("store/{link}"));
        symlink(&file, shell.path(link)).unwrap();
        shell.prints(&line);
        let written = shell.read(&file);
        shell.put(&file, "old");
        fs::set_permissions(shell.path(&file), Permissions::from_mode(0o640)).unwrap();
        shell.prints(&line);
        assert!(shell.path(link).is_symlink() && shell.read(&file) == written);
        assert_eq!(shell.path(&file).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
    symlink("circle.tsm", shell.path("circle.tsm")).unwrap();
    shell.refuses("compile loop.tsir -o circle.tsm", "circle");
}

#[test]
fn recompiling_does_not_disturb_a_process_that_has_the_artifact_loaded() {
    let shell = Shell::new();
    shell.prints("compile digits.onnx -o model.tsm");
    // No weight has been read yet, so they must still come from the old file.
    let model = Model::load(shell.path("model.tsm")).unwrap();
    shell.prints("compile loop.tsir -o model.tsm");
    let pixels = tensor_in(shell.path("digits.safetensors"), "pixels");
    let outputs = model.run([("pixels", pixels)]).unwrap();
    assert_digit_probabilities(outputs.tensor("probabilities").unwrap(), 10);
    assert_eq!(Model::load(shell.path("model.tsm")).unwrap().signature().inputs()[0].name(), "x");
}

#[test]
fn compiling_again_gives_the_same_bytes_whatever_came_before() {
    let shell = Shell::new();
    shell.prints("compile digits.onnx -o first.tsm");

    // Another process, on one core, with the model elsewhere.
    fs::create_dir(shell.path("elsewhere")).unwrap();
    shell.put("elsewhere/renamed", shell.read("digits.onnx"));
    let core = process_status("Cpus_allowed_list");
    let mut pinned = Command::new("taskset");
    pinned.args(["--cpu-list", core.split(['-', ',']).next().unwrap()]);
    pinned.args([env!("CARGO_BIN_EXE_tensmith"), "compile", "renamed", "-o", "../second.tsm"]);
    pinned.current_dir(shell.path("elsewhere"));
    assert!(pinned.status().unwrap().success());

    // This process, after another model has named symbols and interned expressions in its order.
    let other = "func f(%x: f32[z, 64, batch]) { %y = softmax(%x, axis=1)  return y = %y }";
    Compiler::new().compile_function(program(other)).unwrap();
    Compiler::new().compile_to_file(shell.path("digits.onnx"), shell.path("third.tsm")).unwrap();
    for later in ["second.tsm", "third.tsm"] {
        assert!(shell.read(later) == shell.read("first.tsm"), "{later}");
    }
}

#[test]
fn a_stopped_run_leaves_the_model_usable() {
    let model = tensmith::compile(repository("examples/if_in_loop.tsir")).unwrap();
    let run = |trips: i64, options: RunOptions| {
        let (x, trips) = (Tensor::from_slice(&[1], &[1.0f32]), Tensor::from_slice(&[], &[trips]));
        model.run_with([("x", x.unwrap()), ("trips", trips.unwrap())], &options)
    };
    let (flag, soon) = (Arc::new(AtomicBool::new(false)), Duration::from_millis(20));
    let late = run(1 << 40, RunOptions::default().deadline(Instant::now() + soon));
    assert!(matches!(late, Err(Error::DeadlineExceeded)));
    thread::scope(|scope| {
        let running = scope.spawn(|| run(1 << 40, RunOptions::default().cancel_flag(flag.clone())));
        thread::sleep(soon);
        flag.store(true, Ordering::Relaxed);
        assert!(matches!(running.join().unwrap(), Err(Error::Cancelled)));
    });
    assert_eq!(run(5, RunOptions::default()).unwrap().tensor("y").unwrap().to_f64s(), [14.0]);
}

#[test]
fn expressions_that_the_program_keeps_outlive_every_compilation() {
    let shell = Shell::new();
    let formula = || Sym::size("batch") * 4000 + Sym::size("made in a callback");
    let (exprs, functions) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (kept_exprs, kept_functions) = (exprs.clone(), functions.clone());
    let compilers = [
        Compiler::new().on_progress(move |_| kept_exprs.lock().unwrap().push(formula())),
        Compiler::new().after_pass(move |_, function| {
            kept_functions.lock().unwrap().push((function.to_string(), function.clone()));
        }),
    ];
    let imported = Compiler::new().import(shell.path("digits.onnx")).unwrap();
    thread::scope(|scope| {
        for compiler in &compilers {
            scope.spawn(|| compiler.compile(shell.path("loop.tsir")).unwrap());
        }
        let model = Compiler::new().compile_function(imported).unwrap();
        let pixels = tensor_in(shell.path("digits.safetensors"), "pixels");
        let outputs = model.run([("pixels", pixels)]).unwrap();
        assert_digit_probabilities(outputs.tensor("probabilities").unwrap(), 10);
    });
    let (exprs, functions) = (exprs.lock().unwrap(), functions.lock().unwrap());
    assert!(!exprs.is_empty() && exprs.iter().all(|&expr| expr == formula()));
    assert!(!functions.is_empty() && functions.iter().all(|(text, f)| *text == f.to_string()));
}

fn process_status(field: &str) -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.unwrap().trim().to_owned()
}

fn resident_kib() -> u64 {
    process_status("VmRSS").trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn many_runs_from_many_threads_agree_and_keep_memory_flat() {
    const ALONE: &str = "TENSMITH_TEST_IS_ALONE";
    if std::env::var_os(ALONE).is_none() {
        // Other tests would add their memory to this one's.
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", thread::current().name().unwrap()]).env(ALONE, "1");
        let stdout = String::from_utf8(alone.output().unwrap().stdout).unwrap();
        return assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    }
    let function = program(
        "func f(%x: f32[n, 16]) {
           %w = weights f32[16, 24]
           %product = matmul(%x, %w)
           %shares = softmax(%product, axis=0)
           %y: f32[rows, 24] = loop trip < n % 3 (%grown: f32[m, 24] = %shares) {
             %next = concat(%grown, %product, axis=0)
             yield %next
           }
           return y = %y
         }",
    );
    let model = Compiler::new().compile_function(function.clone()).unwrap();
    let cases = Vec::from_iter((0..40).map(|step| {
        let inputs = seeded_inputs(&function, &[("n", step * step / 6 + step)]);
        (model.run(inputs.clone()).unwrap().into_values(), inputs)
    }));
    let run_on_eight_threads = |each: usize| {
        let work = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..each {
                let (expected, inputs) = random.choice(&cases).unwrap();
                assert_eq!(model.run(inputs.clone()).unwrap().values(), expected);
            }
        };
        thread::scope(|scope| (0..8).for_each(|seed| _ = scope.spawn(move || work(seed))));
    };
    run_on_eight_threads(2_500);
    let warm = resident_kib();
    run_on_eight_threads(10_000);
    // A leak of 64 bytes a run would show.
    assert!(resident_kib() < warm + 4096, "from {warm} KiB to {}", resident_kib());
}
