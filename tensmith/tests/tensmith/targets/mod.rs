//! Code for other CPUs, against the interpreter.

#[cfg(target_arch = "x86_64")]
mod emulated;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
mod samples;

use tensmith::ir::Target;
use tensmith::runtime::program::{Cpu, Program};
use tensmith::{Compiler, Model};

use crate::programs::scheduled_for;
use crate::support::Shell;
use samples::Sample;

/// Runs `target`'s schedules on this machine's instructions, and on its own if they run here. Gives
/// the scheduled functions as text.
fn assert_schedules_are_right(target: &str, samples: &[Sample]) -> String {
    let (shell, mut text) = (Shell::new(), String::new());
    for sample in samples {
        let scheduled = scheduled_for(target, &sample.function, &shell.path("other.tsm"));
        text += &scheduled.to_string();
        let assert_right = |model: Model| {
            let run = |inputs| {
                let outputs = model.run(inputs).unwrap().into_values();
                outputs.into_iter().map(|output| output.into_tensor().unwrap()).collect()
            };
            sample.assert_right(target, sample.runs.iter().cloned().map(run).collect());
        };
        assert_right(Compiler::new().checked(true).compile_function(scheduled).unwrap());

        let mut program = Program::load(shell.path("other.tsm")).unwrap();
        let cpu = Cpu { features: Vec::new(), ..program.cpu().unwrap().clone() };
        if Target::named(target).unwrap().runs_here() {
            assert_right(Model::from_program(program).unwrap());
        } else if cpu.architecture == std::env::consts::ARCH {
            // The loader can still show that the code links.
            program.set_object_code(cpu, program.object_code().to_vec());
            Model::from_program(program).unwrap();
        }
    }
    text
}

#[test]
fn schedules_of_sixteen_lanes_are_right() {
    let samples =
        Vec::from_iter(samples::schedules().into_iter().chain(samples::integer_products().pop()));
    assert!(assert_schedules_are_right("x86-64-v4", &samples).contains("f32x16"));
}

#[test]
#[ignore = "compiles many kernels twice"]
fn every_sample_is_right_with_the_schedules_of_avx512_and_vnni() {
    assert_schedules_are_right("x86-64-v4", &samples::all());
    for target in ["x86-64-v3+avxvnni", "x86-64-v4+avx512vnni"] {
        let text = assert_schedules_are_right(target, &samples::integer_products());
        assert!(text.contains("quad_sum"));
    }
}
