//! A quick slice of the fuzzer, the faults that it has found, and tests of its own judgement.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tensmith_fuzz::{Case, Tally, Worker, check, check_races, compare, generate, shrink};
use tensmith_ir::tir::Kernel;

#[test]
fn random_programs_match_the_interpreter() {
    assert_all_match((0..12).map(|seed| (seed, generate(seed).0)));
}

#[test]
fn random_programs_for_a_gpu_match_the_interpreter() {
    assert_all_match((12..24).map(|seed| (seed, generate(seed).0.for_target("vulkan"))));
}

fn assert_all_match(cases: impl Iterator<Item = (u64, Case)>) {
    let mut total = Tally::default();
    for (seed, case) in cases {
        total += check(&case).unwrap_or_else(|fault| {
            let (small, fault) = shrink(&case, &fault, 100, check);
            panic!("seed {seed}: {fault}\n{small}")
        });
    }
    assert!(total.compared_runs > 3 * total.skipped_runs, "{total}");
    assert!(total.compared_elements > total.unknown_elements, "{total}");
}

#[test]
fn old_faults_stay_fixed() {
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let case: Case = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        let tally = check(&case).unwrap_or_else(|fault| panic!("{}: {fault}", path.display()));
        assert_eq!(tally.skipped_runs, 0, "{}", path.display());
    }
}

#[test]
fn every_operator_is_generated() {
    let mut missing: BTreeSet<&str> = tensmith_ops::registry().names().collect();
    for seed in 0..10_000 {
        missing = &missing - &generate(seed).1;
        if missing.is_empty() {
            return;
        }
    }
    panic!("add recipes to fuzz/src/generate for {missing:?}");
}

/// `program`, run eight times with special values among its inputs.
fn with_special_values(program: &str, dims: &str) -> Case {
    let runs: String =
        (0..8).map(|seed| format!("# run: seed={seed} special=1 {dims}\n")).collect();
    format!("{runs}{program}").parse().unwrap()
}

fn case(element: &str) -> Case {
    let program = format!(
        "func f(%x: f32[n]) {{ %y = compute f32[n] {{\nlet x = %x[i0]\n{element}\n}} return %y }}"
    );
    with_special_values(&program, "n=200")
}

#[test]
fn rounding_is_forgiven_but_small_faults_are_not() {
    let (written, fused) = (
        case("floor((x * 0.1 - 0.05) * 20.0) / (x * x - 1.0)"),
        case("floor(mul_add(x, 0.1, -0.05) * 20.0) / mul_add(x, x, -1.0)"),
    );
    assert!(compare(&written, &fused).unwrap().compared_elements > 100);
    for (right, wrong) in [
        ("exp(x)", "exp(x) * 1.00001"),
        ("x * 0.0", "f32(0.0)"),
        ("max(x, 1.0)", "select(x > 1.0, x, 1.0)"),
    ] {
        let fault = compare(&case(right), &case(wrong)).unwrap_err();
        assert!(fault.to_string().starts_with("wrong value"), "{fault}");
    }
}

#[test]
fn regrouped_factors_may_overflow_elsewhere_but_not_change() {
    let case = |term: &str| -> Case {
        let program = format!(
            "func f(%x: f32[6, 2], %w: f32[3, 40]) {{ %y = compute f32[6, 40] sum [3] {{\n\
             let x = %x[i0, r0 | r0 < 2]\nlet w = %w[r0, i1]\n{term}\n}} return %y }}"
        );
        with_special_values(&program, "")
    };
    for (written, regrouped) in [("x * w * 2.0", "x * (w * 2.0)"), ("x * w / 4.0", "x * (w / 4.0)")]
    {
        let tally = compare(&case(written), &case(regrouped)).unwrap();
        assert!(tally.compared_elements > 4 * tally.unknown_elements, "{tally}");
    }
    let fault = compare(&case("x * w * 2.0"), &case("x * (w * 2.0001)")).unwrap_err();
    assert!(fault.to_string().starts_with("wrong value"), "{fault}");
}

#[test]
fn an_error_may_be_lost_only_with_its_element() {
    let case = |result: &str| -> Case {
        let program = format!(
            "# run: seed=1\nfunc f(%x: i32[9]) {{\n%zero = constant i32[] {{0}}\n\
             %bad = div(%x, %zero)\n%good = neg(%x)\nreturn y = {result}\n}}"
        );
        program.parse().unwrap()
    };
    assert_eq!(check(&case("%bad")).unwrap().compared_runs, 1);
    assert_eq!(check(&case("%good")).unwrap().skipped_runs, 1);
    let fault = compare(&case("%bad"), &case("%good")).unwrap_err();
    assert!(fault.to_string().starts_with("lost error"), "{fault}");
}

#[test]
fn a_worker_outlives_a_hang() {
    let mut worker = Worker::new(env!("CARGO_BIN_EXE_tensmith-fuzz"), Duration::from_secs(3));
    let endless = "# run: seed=1\nfunc f(%x: f32[2]) {\n\
        %y = loop u0 < 1000000000000 (%a: f32[2] = %x) { yield %a }\nreturn y = %y\n}";
    let fault = worker.check(&endless.parse().unwrap()).unwrap_err();
    assert!(fault.to_string().starts_with("hang"), "{fault}");
    let fault = worker.check(&"# run: seed=1\nfunc".parse().unwrap()).unwrap_err();
    assert!(fault.to_string().starts_with("cannot parse"), "{fault}");
}

/// What the search finds in two workgroups of 64 with this body.
fn race_in(body: &str) -> Option<String> {
    let code = format!(
        "kernel() task t {{\n@y: f32[128] = argument 0\n@tile: f32[64] = shared\n\
         workgroup i < 64\n%x: f32 = 1.0\n{body}\n}}"
    );
    let (code, zero) = (Arc::new(code.parse().unwrap()), 0.into());
    let (name, sizes, tasks) = (String::new(), Vec::new(), 2.into());
    let kernel = Kernel { name, code, sizes, tasks, scratch_bytes: zero, work: zero, flops: zero };
    check_races(&kernel, &|_| None, 32).map(|was_followed| assert!(was_followed)).err()
}

#[test]
fn a_race_is_found_and_a_barrier_mends_it() {
    let swap = "@tile[i] <- %x\nbarrier\n%v: f32 = @tile[63 - i]\n@y[64*t + i] <- %v";
    let again = format!("for k in 0..9 {{\n{swap}\nbarrier\n}}");
    assert_eq!((race_in(swap), race_in(&again)), (None, None));
    for (body, words) in [
        (swap.replace("barrier\n", ""), "two invocations race"),
        (again.replace("barrier\n}", "}"), "two invocations race"),
        (swap.replace("64*t", "63*t"), "two workgroups race"),
        ("if i < 60 {\nbarrier\n}".to_owned(), "wait at different places"),
        ("for k in i / 32..9 {\nbarrier\n}".to_owned(), "wait at different places"),
    ] {
        assert!(race_in(&body).is_some_and(|race| race.contains(words)), "{body}");
    }
}

#[test]
fn no_family_of_a_gpus_kernels_races() {
    let program = "func f(%x: f32[m, 40], %k: f32[n, 40]) {
        %scores = compute f32[m, n] sum [40] { %x[i0, r0] * %k[i1, r0] }
        %shares = softmax(%scores, axis=1)
        %attended = matmul(%shares, %k)
        %square = compute f32[40, 40] sum [n] { %k[r0, i0] * %k[r0, i1] }
        %rows = softmax(%k, axis=1)
        %columns = compute f32[40] max [n] { %k[r0, i0] }
        %turned = transpose(%k, perm=[1, 0])
        return a = %attended, s = %square, r = %rows, c = %columns, t = %turned
    }";
    for (settings, sizes) in [("", "m=37 n=70"), ("# schedules: 1\n", "m=1 n=300")] {
        let text = format!("# target: vulkan\n{settings}# run: seed=3 {sizes}\n{program}");
        let reached = check(&text.parse().unwrap()).unwrap_or_else(|f| panic!("{f}")).reached;
        for feature in ["run: a search for races", "schedule: attention", "code: barrier"] {
            assert!(reached.contains_key(feature), "{feature}: {reached:?}");
        }
    }
}
