//! What a run asks of its device, and how it fails.

use std::time::Instant;

use tensmith::runtime::vulkan::traffic;
use tensmith::runtime::{Error, Rehearsal};
use tensmith::{Model, RunOptions, Tensor, Value};

use super::{compiler, planned};
use crate::programs::compiled_by;
use crate::support::{assert_digit_probabilities, fixture, repository, tensor_in};

const LAYERS: &str = "func f(%x: f32[n, 64]) {
    %first = weights f32[64, 48]
    %second = weights f32[48, 40]
    %a = matmul(%x, %first)
    %y = matmul(%a, %second)
    return y = %y
}";

#[test]
fn a_run_is_one_submission_that_is_recorded_once_and_moves_no_weights() {
    let layers = planned(LAYERS, None);
    let run = |n| {
        layers.assert_agrees(&[("n", n)]);
        traffic()
    };
    assert!(run(30).uploaded >= 4 * (64 * 48 + 48 * 40));
    for (n, recordings) in [(30, 0), (20, 1), (30, 0), (20, 0)] {
        let (moved, rows) = (run(n), n as u64);
        assert_eq!((moved.submissions, moved.recordings), (1, recordings), "{n}");
        assert_eq!((moved.uploaded, moved.downloaded), (4 * 64 * rows, 4 * 40 * rows));
    }
}

#[test]
fn only_kernels_that_depend_on_each_other_have_a_barrier_between_them() {
    let barriers = |second_reads: &str| {
        let text = format!(
            "func f(%x: f32[n, n], %z: f32[n, n]) {{
               %a = matmul(%x, %z)
               %b = matmul(%z, {second_reads})
               return a = %a, b = %b
             }}"
        );
        planned(&text, None).assert_agrees(&[("n", 20)]);
        traffic().barriers
    };
    assert_eq!(barriers("%a"), barriers("%x") + 1);
}

#[test]
fn an_index_from_data_is_checked_and_the_model_works_afterwards() {
    let text = "func f(%x: f32[n, 8], %at: i64[m]) {
        %y = gather(%x, %at, axis=0, batch_dims=0)
        return y = %y
    }";
    let model = planned(text, None).model;
    let run = |last: i64| {
        let x = Tensor::from_vec(&[5, 8], (0..40).map(|n| n as f32).collect()).unwrap();
        let at = Tensor::from_vec(&[300], [vec![1; 299], vec![last]].concat()).unwrap();
        model.run([("x", x), ("at", at)]).map(|y| y.tensor("y").unwrap().to_f64s()[2399])
    };
    for wrong in [5, -6, 1 << 32, i64::MIN] {
        assert!(run(wrong).unwrap_err().to_string().contains("out of range"), "{wrong}");
        assert_eq!(run(4).unwrap(), 39.0);
    }
}

#[test]
fn a_loop_that_the_driver_cuts_short_is_an_error_and_no_wrong_number() {
    let text = "func f(%x: f32[1], %size: f32[n, 0]) {
        %y = compute i64[20] sum [n] { i64(%x[0]) + index(r0 % 3) }
        return y = %y
    }";
    let (model, n) = (planned(text, None).model, 3 << 29);
    let empty = Tensor::from_vec(&[n, 0], Vec::<f32>::new()).unwrap();
    match model.run([("x", Tensor::from_slice(&[1], &[1.0_f32]).unwrap()), ("size", empty)]) {
        Ok(outputs) => assert_eq!(outputs.tensor("y").unwrap().to_f64s(), [2.0 * n as f64; 20]),
        Err(Error::Device { problem, .. }) => assert!(problem.contains("65,535"), "{problem}"),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn too_little_memory_and_a_deadline_are_errors_that_leave_the_model_whole() {
    let text = "func f(%x: f32[n]) {
        %outer = compute f32[n, n] { %x[i0] * %x[i1] }
        return outer = %outer
    }";
    let outer = planned(text, None);
    let error = outer.model.run(outer.inputs(&[("n", 1 << 20)])).unwrap_err();
    assert!(
        matches!(&error, Error::Device { problem, .. } if problem.contains("memory")),
        "{error}"
    );
    let late = RunOptions::default().deadline(Instant::now());
    let error = outer.model.run_with(outer.inputs(&[("n", 9)]), &late).unwrap_err();
    assert!(matches!(error, Error::DeadlineExceeded), "{error}");
    outer.assert_agrees(&[("n", 9)]);
}

#[test]
fn branches_loops_and_builtins_take_their_values_from_the_device() {
    let text = "func f(%x: f32[n]) {
        %y = loop u0 < 3 (%a: f32[n] = %x) {
          %total = compute i64[] sum [n] { i64(%a[r0] > 1.5) }
          %known = match_cast %total as scalar[$is_large]
          %next = if $is_large > 0 {
            %half = compute f32[n] { %a[i0] * 0.5 }
            yield %half
          } else {
            %sums = scan(%a, kind=sum, axis=0, exclusive=false, reverse=false)
            yield %sums
          }
          yield %next
        }
        return y = %y
    }";
    let compiled = planned(text, None);
    [1, 77].into_iter().for_each(|n| compiled.assert_agrees(&[("n", n)]));
}

#[test]
fn a_tensor_that_a_branch_makes_optional_comes_back_from_the_device() {
    let text = "func f(%x: f32[2], %flag: f32[n], %maybe: optional<f32[2]>) {
        %y = if n > 0 {
          %squares = mul(%x, %x)
          yield %squares
        } else {
          yield %maybe
        }
        return y = %y
    }";
    let (model, vector) =
        (planned(text, None).model, |all: &[f32]| Tensor::from_slice(&[all.len()], all));
    let run = |flag: &[f32]| {
        let [x, flag] = [&[2.0, 3.0], flag].map(|all| Value::from(vector(all).unwrap()));
        model
            .run([("x", x), ("flag", flag), ("maybe", Value::None)])
            .unwrap()
            .into_values()
            .remove(0)
    };
    assert_eq!(run(&[1.0]).as_tensor().unwrap().to_f64s(), [4.0, 9.0]);
    assert!(matches!(run(&[]), Value::None));
}

#[test]
fn an_update_by_no_rows_leaves_the_tensor_as_it_is() {
    let text = "func f(%x: f32[40], %rows: f32[0]) {
        %squares = mul(%x, %x)
        %y: f32[40] = builtin scatter.run(%squares, %rows) [3]
        return y = %y
    }";
    super::checked(text).assert_agrees(&[]);
}

#[test]
fn states_are_uploaded_once_and_come_back_only_outside_a_session() {
    let text = "func f(%x: f32[64], %memory: f32[64], %total: f32[64]) {
        %y = mul(%x, %memory)
        %next = add(%total, %y)
        return y = %y, same = %memory, next = %next
    }";
    let tied = compiled_by(compiler().state("memory", "same").state("total", "next"), text);
    let inputs = tied.inputs(&[]).into_iter().map(|(name, tensor)| (name, Value::from(tensor)));
    let mut rehearsal = Rehearsal::new(&tied.model, inputs).unwrap();
    let [(first, _), (second, moved)] = [(); 2].map(|()| {
        (rehearsal.run(&RunOptions::default()).unwrap().tensor("y").unwrap().clone(), traffic())
    });
    assert_eq!((second, moved.uploaded, moved.downloaded), (first, 4 * 64, 4 * 64));
    for _ in 0..2 {
        traffic();
        tied.assert_agrees(&[]);
    }
    let moved = traffic();
    assert_eq!((moved.submissions, moved.recordings), (2, 0));
}

#[test]
fn threads_share_a_loaded_artifact() {
    let folder = tempfile::tempdir().unwrap();
    let (path, digits) = (folder.path().join("digits.tsm"), repository("examples/digits"));
    compiler().compile_to_file(digits.join("model.onnx"), &path).unwrap();
    let model = Model::load(path).unwrap();
    super::assert_shaders_are_valid(&model);
    assert!(model.device().unwrap().is_some());
    let pixels = tensor_in(digits.join("inputs.safetensors"), "pixels");
    let run = || {
        let outputs = model.run([("pixels", pixels.clone())]).unwrap();
        assert_digit_probabilities(outputs.tensor("probabilities").unwrap(), 10);
    };
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| (0..3).for_each(|_| run()))));
}

#[test]
fn a_language_model_gives_the_cpus_logits_and_its_cache_stays_on_the_device() {
    let [mut cpu, mut gpu] = [tensmith::Compiler::new(), compiler()]
        .map(|compiler| compiler.language_model(fixture("alphabet/model.tsir")).unwrap().start());
    let mut feed = |tokens: &[u32]| {
        assert_eq!(gpu.feed(tokens).unwrap(), cpu.feed(tokens).unwrap());
        traffic()
    };
    feed(&[3; 5]);
    let early = feed(&[1]);
    feed(&[7; 300]);
    let late = feed(&[1]);
    assert_eq!((late.uploaded, late.downloaded), (early.uploaded, early.downloaded));
    assert_eq!(late.submissions, 1);
}
