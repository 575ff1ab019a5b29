//! Artifacts under QEMU's user-mode emulator, run by a C program through the C library.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::OnceLock;

use tensmith::{DType, Tensor};

use super::samples::{self, Sample};
use crate::programs::scheduled_for;
use crate::support::{Shell, repository};

/// An architecture, and QEMU's name for one of its CPUs.
#[derive(Clone, Copy)]
struct Machine(&'static str, &'static str);

const CORTEX_A53: Machine = Machine("aarch64", "cortex-a53");
const NEOVERSE_N1: Machine = Machine("aarch64", "neoverse-n1");
const CORE_2: Machine = Machine("x86_64", "core2duo");
const NEHALEM: Machine = Machine("x86_64", "Nehalem");
const SANDY_BRIDGE: Machine = Machine("x86_64", "SandyBridge");
const HASWELL: Machine = Machine("x86_64", "Haswell");

#[track_caller]
fn succeeded(output: Output) -> Vec<u8> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}\n{stderr}", output.status);
    output.stdout
}

fn build_runner(is_arm: bool) -> PathBuf {
    let mut task = Command::new(env!("CARGO"));
    task.args(["xtask", "capi"]).args(is_arm.then_some("--aarch64"));
    let folder = String::from_utf8(succeeded(task.output().unwrap())).unwrap();
    let compiler = if is_arm { "aarch64-linux-gnu-gcc" } else { "cc" };
    let runner = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("runner-{compiler}"));
    let mut command = Command::new(compiler);
    // The first run prints what it installs before the folder.
    command
        .current_dir(folder.lines().last().unwrap())
        .arg(repository("tensmith/tests/fixtures/runner.c"));
    command.args(["-static", "-I.", "libtensmith_c.a", "-lm", "-o"]).arg(&runner);
    succeeded(command.output().unwrap());
    runner
}

impl Machine {
    fn emulator(self, shell: &Shell) -> Command {
        let mut command = Command::new(format!("qemu-{}", self.0));
        command.current_dir(shell.path("")).args(["-cpu", self.1]);
        command
    }

    /// Compiles the sample for `target`, and runs it on this machine.
    fn run(self, target: &str, sample: &Sample) -> Output {
        static RUNNERS: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
        let is_arm = self.0 == "aarch64";
        let runner = RUNNERS[usize::from(is_arm)].get_or_init(|| build_runner(is_arm));
        let shell = Shell::new();
        scheduled_for(target, &sample.function, &shell.path("sample.tsm"));
        let inputs = sample.runs.iter().flatten().flat_map(|(_, tensor)| encode(tensor));
        shell.put("inputs", inputs.collect::<Vec<_>>());
        let mut command = self.emulator(&shell);
        command.arg(runner).arg("sample.tsm").arg(sample.runs.len().to_string());
        command.stdin(File::open(shell.path("inputs")).unwrap()).output().unwrap()
    }

    fn assert_right(self, target: &str, samples: &[Sample]) {
        for sample in samples {
            let bytes = succeeded(self.run(target, sample));
            let mut rest = &bytes[..];
            let outputs = Vec::from_iter(std::iter::from_fn(|| decode(&mut rest)));
            let runs = outputs.chunks(outputs.len() / sample.runs.len());
            sample.assert_right(target, runs.map(<[_]>::to_vec).collect());
        }
    }
}

fn encode(tensor: &Tensor) -> Vec<u8> {
    let head = [tensor.dtype() as usize + 1, tensor.shape().len()];
    let words = head.iter().chain(tensor.shape()).flat_map(|word| word.to_le_bytes());
    words.chain(tensor.bytes().iter().copied()).collect()
}

fn decode(bytes: &mut &[u8]) -> Option<Tensor> {
    let mut word = || Some(usize::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
    let (dtype, rank) = (DType::ALL[word()? - 1], word()?);
    let shape: Vec<_> = (0..rank).map(|_| word()).collect::<Option<_>>()?;
    let data = bytes.split_off(..dtype.size() * shape.iter().product::<usize>())?;
    Tensor::from_bytes(dtype, &shape, data).ok()
}

#[test]
#[ignore = "needs an emulator"]
fn neon_code_is_right_on_the_first_armv8_core() {
    CORTEX_A53.assert_right("aarch64", &samples::all());
}

#[test]
#[ignore = "needs an emulator"]
fn sdot_code_is_right() {
    NEOVERSE_N1.assert_right("aarch64+dotprod", &samples::integer_products());
}

#[test]
#[ignore = "needs an emulator"]
fn v2_code_is_right_on_a_cpu_without_avx() {
    NEHALEM.assert_right("x86-64-v2", &samples::all());
}

#[test]
#[ignore = "needs an emulator"]
fn a_cpu_refuses_what_it_lacks_the_features_for() {
    let sample = samples::integer_products().pop().unwrap();
    for (machine, target, missing) in [
        (CORE_2, "x86-64-v2", "sse4.1"),
        (NEHALEM, "x86-64-v3", "avx, avx2"),
        (SANDY_BRIDGE, "x86-64-v3", "(avx2"),
        (HASWELL, "x86-64-v3+avxvnni", "(avxvnni)"),
        (HASWELL, "x86-64-v4", "avx512f"),
        (HASWELL, "aarch64", "aarch64 architecture"),
        (CORTEX_A53, "aarch64+dotprod", "(dotprod)"),
        (NEOVERSE_N1, "x86-64-v2", "x86_64 architecture"),
    ] {
        let output = machine.run(target, &sample);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{target} on {}: {stderr}", machine.1);
        assert!(stderr.contains(missing), "{target} on {}: {stderr}", machine.1);
    }
    HASWELL.assert_right("x86-64-v3", &[sample]);
}

#[test]
#[ignore = "needs an emulator"]
fn the_host_target_is_the_best_that_the_cpu_runs() {
    let shell = Shell::new();
    let compile_on = |machine: Machine| {
        let mut command = machine.emulator(&shell);
        command.arg(env!("CARGO_BIN_EXE_tensmith"));
        command.args(["compile", "loop.tsir", "-o", "host.tsm"]).output().unwrap()
    };
    for (machine, target) in
        [(SANDY_BRIDGE, "x86-64-v2"), (NEHALEM, "x86-64-v2"), (HASWELL, "x86-64-v3")]
    {
        succeeded(compile_on(machine));
        shell.prints(&format!("compile loop.tsir -o named.tsm --target {target}"));
        assert!(shell.read("host.tsm") == shell.read("named.tsm"), "{}", machine.1);
    }
    let refusal = compile_on(CORE_2);
    assert_eq!(refusal.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("neither x86-64-v2 or newer"));
}
