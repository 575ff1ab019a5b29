//! Where passes and back ends from outside run, and what happens when they fail. The crate in
//! `examples/extension` shows them at work.

use std::sync::{Arc, Mutex};

use tensmith::ir::fused::Group;
use tensmith::ir::tir::Kernel;
use tensmith::ir::{Function, NodeKind, Result, Target};
use tensmith::passes::cpu::plan::{ContractionPlan, Epilogue, KernelPlan, StagePlan};
use tensmith::passes::{Backend, Chain, CodeError, Context, NamedCode, Pass, Phase, Preferences};
use tensmith::{Compiler, cpu};

use crate::programs::{compiled_by, program};

const LAYER: &str = "func f(%x: f32[n, 12]) {
    %w = weights f32[12, 20]
    %scores = matmul(%x, %w)
    %y = softmax(%scores, axis=1)
    return y = %y
}";

#[test]
fn each_phase_shows_a_pass_what_it_promises() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let mut compiler = Compiler::new();
    for phase in [Phase::Layouts, Phase::Operators, Phase::Computations] {
        let seen = Arc::clone(&seen);
        let look = move |function: &Function, _: &_| {
            let kinds = || function.body().nodes().iter().map(|node| node.kind());
            let has_operators = kinds().any(|kind| matches!(kind, NodeKind::Op(_)));
            let has_record = kinds()
                .any(|kind| matches!(kind, NodeKind::Compute(c) if c.contraction().is_some()));
            seen.lock().unwrap().push((phase, has_operators, has_record));
            Ok(function.clone())
        };
        compiler = compiler.pass(phase, Pass::new("look", look));
    }
    compiled_by(compiler, LAYER).assert_agrees(&[("n", 3)]);
    let expected = [
        (Phase::Operators, true, false),
        (Phase::Computations, false, false),
        (Phase::Layouts, false, true),
    ];
    assert_eq!(seen.lock().unwrap()[..3], expected);
}

#[test]
fn a_pass_that_breaks_the_function_is_named() {
    let other = program(LAYER);
    let stray = other.outputs().next().unwrap().1;
    let pass = Pass::new("careless", move |_, _| {
        Ok(tensmith::ir::Builder::new("empty").finish([])?.with_outputs([("y".to_owned(), stray)]))
    });
    let compiler = Compiler::new().pass(Phase::Operators, pass);
    let error = compiler.compile_function(other).unwrap_err().to_string();
    assert!(error.contains("after `careless`") && error.contains("mend that pass"), "{error}");
}

/// The CPU's back end, without chains, and with a code generator that may be out of order.
struct Unchained {
    generates: bool,
}

impl Backend for Unchained {
    type Plan = KernelPlan;

    fn accepts(&self, _: &Context<'_>, _: &Chain<'_>) -> bool {
        false
    }

    fn plan(&self, cx: &Context<'_>, group: &Group) -> Result<KernelPlan> {
        cpu().plan(cx, group)
    }

    fn write(&self, target: &Target, group: &Group, plan: &KernelPlan) -> Result<Kernel> {
        cpu().write(target, group, plan)
    }

    fn generate(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<u8>>, CodeError> {
        match self.generates {
            true => cpu().generate(target, kernels, progress),
            false => Err("out of order".into()),
        }
    }
}

#[test]
fn a_back_end_decides_what_is_packed_and_fused() {
    let plain = compiled_by(Compiler::new().backend(Unchained { generates: true }), LAYER);
    assert_eq!(plain.kernels, ["map", "reduce", "map", "reduce", "map"]);
    plain.assert_agrees(&[("n", 5)]);

    let broken = Compiler::new().backend(Unchained { generates: false });
    let error = broken.compile_function(program(LAYER)).unwrap_err().to_string();
    assert!(error.contains("out of order"), "{error}");
}

/// The CPU's back end, with a change to each lone contraction's plan.
struct Replanned(fn(&mut ContractionPlan));

impl Backend for Replanned {
    type Plan = KernelPlan;

    fn passes(&self, phase: Phase) -> Vec<Pass> {
        cpu().passes(phase)
    }

    fn preferences(&self, target: &Target) -> Preferences {
        cpu().preferences(target)
    }

    fn accepts(&self, cx: &Context<'_>, chain: &Chain<'_>) -> bool {
        cpu().accepts(cx, chain)
    }

    fn plan(&self, cx: &Context<'_>, group: &Group) -> Result<KernelPlan> {
        let mut plan = cpu().plan(cx, group)?;
        if let KernelPlan::SideBySide(stages) = &mut plan
            && let [(_, StagePlan::Contraction(contraction))] = &mut stages[..]
        {
            self.0(contraction);
        }
        Ok(plan)
    }

    fn write(&self, target: &Target, group: &Group, plan: &KernelPlan) -> Result<Kernel> {
        cpu().write(target, group, plan)
    }

    fn generate(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<u8>>, CodeError> {
        cpu().generate(target, kernels, progress)
    }
}

#[test]
fn a_changed_plan_is_followed_or_refused() {
    let layer = LAYER.replace("12, 20", "12, 19");
    let compiler = |change| Compiler::new().backend(Replanned(change));
    let changed = compiled_by(compiler(|plan| (plan.tile_rows, plan.unroll) = (3, 5)), &layer);
    [1, 4, 17].into_iter().for_each(|n| changed.assert_agrees(&[("n", n)]));

    let refusal =
        |change| compiler(change).compile_function(program(&layer)).unwrap_err().to_string();
    assert!(refusal(|plan| plan.tile_rows = 40).contains("fewer rows than a tile"));
    assert!(refusal(|plan| plan.unroll = 0).contains("less than 1"));
    assert!(refusal(|plan| plan.vectors += 1).contains("as wide as a panel"));
    assert!(refusal(|plan| plan.epilogue = Epilogue::InRegisters).contains("not whole"));
    assert!(refusal(|plan| plan.lone_tile_rows = vec![0]).contains("is empty"));
}

#[test]
fn the_released_name_for_making_kernels_is_still_shown() {
    let names = Arc::new(Mutex::new(Vec::new()));
    let shown = Arc::clone(&names);
    let compiler =
        Compiler::new().after_pass(move |name, _| shown.lock().unwrap().push(name.to_owned()));
    compiler.compile_function(program(LAYER)).unwrap();
    let last = ["fuse", "plan-kernels", "write-kernels", "fuse-and-schedule"].map(str::to_owned);
    assert!(names.lock().unwrap().ends_with(&last));
}
