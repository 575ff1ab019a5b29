//! A plan and a kernel of each family, in text.

use insta::assert_snapshot;
use tensmith_ir::{Function, NodeKind, Target};
use tensmith_passes::cpu::plan::{KernelPlan, StagePlan};
use tensmith_passes::{Knob, Options, run_pass};

use crate::{after, try_after};

const TO_GROUPS: &str = "lower-ops,inline-producers,choose-layouts,pack-operands,fuse";

const PRODUCT: &str = "func f(%x: f32[n, 256], %w: f32[256, 512]) {
    %product = matmul(%x, %w)
    %y = relu(%product)
    return y = %y
}";

fn planned(text: &str) -> String {
    after(&format!("{TO_GROUPS},plan-kernels"), text).to_string()
}

#[test]
fn a_contraction_with_its_epilogue() {
    assert_snapshot!(planned(PRODUCT));
}

#[test]
fn a_stencil_with_padding() {
    assert_snapshot!(planned(
        "func f(%x: f32[56, 56, 32]) {
           %y = compute f32[56, 56, 32] sum [3] { %x[i0, i1 + r0 - 1, i2 | i1 + r0 >= 1 && i1 + r0 < 57] }
           return y = %y
         }"
    ));
}

#[test]
fn a_chain_of_a_row_reduction_and_a_map_and_its_loops() {
    let text = "func f(%x: f32[64, 20]) {
        %most = compute f32[64] max [20] { %x[i0, r0] }
        %y = compute f32[64, 20] { %x[i0, i1] - %most[i0] }
        return y = %y
    }";
    assert_snapshot!(planned(text) + &after("fuse-and-schedule", text).to_string());
}

fn unroll_of_last_kernel(function: &Function) -> i64 {
    let NodeKind::Fused(group) = function.body().nodes().last().unwrap().kind() else { panic!() };
    let plan: &dyn std::any::Any = group.plan.as_deref().unwrap();
    let Some(KernelPlan::SideBySide(stages)) = plan.downcast_ref() else { panic!() };
    let [(_, StagePlan::Contraction(plan))] = &stages[..] else { panic!() };
    plan.unroll
}

#[test]
fn the_tuning_sets_a_plans_fields_and_the_writer_asks_it_nothing() {
    let (groups, mut options) =
        (after(TO_GROUPS, PRODUCT), Options::new(Target::named("x86-64-v3").unwrap()));
    let by_default = run_pass("plan-kernels", groups.clone(), &options).unwrap();
    let choices = options.tuning.take_choices();
    let choice = choices.iter().find(|choice| choice.knob == Knob::Unroll).unwrap();
    assert_eq!(
        (&*choice.site, unroll_of_last_kernel(&by_default)),
        ("contraction [n, 512] [256]", 4)
    );

    options.tuning.set(&choice.site, Knob::Unroll, 2);
    let tuned = run_pass("plan-kernels", groups, &options).unwrap();
    assert_eq!(unroll_of_last_kernel(&tuned), 2);

    options.tuning.take_choices();
    let written =
        [by_default, tuned].map(|f| run_pass("write-kernels", f, &options).unwrap().to_string());
    assert!(written[0] != written[1] && options.tuning.take_choices().is_empty());
}

#[test]
fn writing_without_a_plan_says_what_to_run_first() {
    let error = try_after(&format!("{TO_GROUPS},write-kernels"), PRODUCT).unwrap_err();
    assert!(error.to_string().contains("run `plan-kernels` before"), "{error}");
}
