//! The models of `ai.onnx.ml`, on values that can be checked by hand.

use super::*;

const NAN: f32 = f32::NAN;

fn ml(op: &str, outputs: &str) -> NodeProto {
    NodeProto { domain: "ai.onnx.ml".to_owned(), ..node(op, "x", outputs) }
}

fn model(node: NodeProto, columns: usize) -> ModelProto {
    let outputs = node.output.join(" ");
    let mut model =
        graph("", [node], &outputs).input("x", DType::F32, &format!("n,{columns}")).model();
    model.opset_import.push(OperatorSetId { domain: "ai.onnx.ml".to_owned(), version: 5 });
    model
}

fn run(node: NodeProto, columns: usize, x: &[f32]) -> Vec<Vec<f64>> {
    let outputs = model(node, columns).run(&[floats(&[x.len() / columns, columns], x)]).unwrap();
    let rounded = |y: &Tensor| y.to_f64s().iter().map(|y| (y * 1e3).round() / 1e3).collect();
    outputs.iter().map(rounded).collect()
}

/// One split, whose leaves give 1 for a pass and 0 for a failure.
fn stump(mode: u8, threshold: f32, missing_passes: bool) -> NodeProto {
    ml("TreeEnsemble", "y")
        .with("nodes_modes", of(&[1], &[mode]))
        .with("nodes_splits", floats(&[1], &[threshold]))
        .with("nodes_featureids", vec![0])
        .with("nodes_missing_value_tracks_true", vec![i64::from(missing_passes)])
        .with("nodes_truenodeids", vec![0])
        .with("nodes_trueleafs", vec![1])
        .with("nodes_falsenodeids", vec![1])
        .with("nodes_falseleafs", vec![1])
        .with("leaf_weights", floats(&[2], &[1.0, 0.0]))
        .with("leaf_targetids", vec![0, 0])
        .with("tree_roots", vec![0])
        .with("n_targets", 1)
}

#[test]
fn every_split_decides_as_its_comparison_does() {
    let tiny = f32::from_bits(1);
    let x = [f32::NEG_INFINITY, -1.0, -tiny, -0.0, 0.0, tiny, 1.0, f32::INFINITY, NAN, -NAN];
    let tests = [f32::le, f32::lt, f32::ge, f32::gt, f32::eq, f32::ne];
    for (test, mode) in tests.iter().zip(0..) {
        for (threshold, missing) in x.iter().flat_map(|&t| [(t, false), (t, true)]) {
            let expected = x.map(|x| f64::from(test(&x, &threshold) || (missing && x.is_nan())));
            let found = run(stump(mode, threshold, missing), 1, &x);
            assert_eq!(found, [expected], "mode {mode} at {threshold}, missing {missing}");
        }
    }
    let set = stump(6, 0.0, true).with("membership_values", floats(&[4], &[1.0, 0.0, -1.0, NAN]));
    assert_eq!(run(set, 1, &x), [[0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0]]);
}

#[test]
fn transforms_have_the_standards_numbers() {
    let mut pair = stump(0, 0.0, false);
    pair.attribute.retain(|attribute| attribute.name != "n_targets");
    let outputs =
        |number| run(pair.clone().with("n_targets", 2).with("post_transform", number), 1, &[0.0]);
    assert_eq!([1, 2, 3].map(outputs), [[[0.731, 0.269]], [[0.731, 0.5]], [[1.0, 0.0]]]);
}

#[test]
fn one_intercept_of_zero_serves_all_targets() {
    let weights = ml("LinearRegressor", "y").with("coefficients", vec![2.0_f32, 3.0]);
    let with =
        |intercept: f32| weights.clone().with("targets", 2).with("intercepts", vec![intercept]);
    assert_eq!(run(with(0.0), 1, &[5.0]), [[10.0, 15.0]]);
    assert_mentions(model(with(1.0), 1).refusal(), &["intercepts", "2 entries"]);
}

/// A tree that is one long chain: it gives the least whole number up to `length` that is not below
/// column 1. The last split's failure leads to the node `last`.
fn chain(length: i64, last: i64) -> NodeProto {
    let all = |of: &dyn Fn(i64) -> i64| (0..=2 * length).map(of).collect::<Vec<_>>();
    let leaves = || (0..=length).map(|n| (2 * n + 1).min(2 * length));
    let mode = |n| if n % 2 == 0 && n < 2 * length { "BRANCH_LEQ" } else { "LEAF" };
    ml("TreeEnsembleRegressor", "y")
        .with("nodes_treeids", all(&|_| 7))
        .with("nodes_nodeids", all(&|n| n))
        .with("nodes_modes", (0..=2 * length).map(mode).collect::<Vec<_>>())
        .with("nodes_featureids", all(&|_| 1))
        .with("nodes_values", (0..=2 * length).map(|n| n as f32 / 2.0).collect::<Vec<_>>())
        .with("nodes_truenodeids", all(&|n| n + 1))
        .with("nodes_falsenodeids", all(&|n| if n + 2 == 2 * length { last } else { n + 2 }))
        .with("target_treeids", leaves().map(|_| 7).collect::<Vec<i64>>())
        .with("target_nodeids", leaves().collect::<Vec<_>>())
        .with("target_ids", leaves().map(|_| 0).collect::<Vec<i64>>())
        .with("target_weights", (0..=length).map(|n| n as f32).collect::<Vec<_>>())
        .with("n_targets", 1)
}

#[test]
fn rows_leave_a_deep_tree_at_their_own_depths() {
    let wanted = (0..300).map(|row| f64::from(row * 37 % 101 * 200));
    let x: Vec<f32> = wanted.clone().flat_map(|depth| [NAN, depth as f32 - 0.5]).collect();
    assert_eq!(run(chain(20_000, 40_000), 2, &x), [wanted.collect::<Vec<_>>()]);
}

#[test]
fn broken_trees_are_refused() {
    assert_mentions(model(chain(3, 0), 2).refusal(), &["TreeEnsembleRegressor", "circle"]);
    assert_mentions(model(chain(3, 9), 2).refusal(), &["tree 7 has no node 9"]);
    assert_mentions(model(chain(3, 6), 1).refusal(), &["read 2 columns", "there are 1"]);
    assert_mentions(model(stump(6, 0.0, false), 1).refusal(), &["has no set"]);
}

#[test]
fn one_score_stands_for_two_classes() {
    let classifier = |weights: Vec<f32>, transform| {
        ml("TreeEnsembleClassifier", "label scores")
            .with("nodes_treeids", vec![0, 0, 0])
            .with("nodes_nodeids", vec![0, 1, 2])
            .with("nodes_modes", vec!["BRANCH_LT", "LEAF", "LEAF"])
            .with("nodes_featureids", vec![0, 0, 0])
            .with("nodes_values", vec![1.0, 0.0, 0.0])
            .with("nodes_truenodeids", vec![1, 0, 0])
            .with("nodes_falsenodeids", vec![2, 0, 0])
            .with("class_treeids", vec![0, 0])
            .with("class_nodeids", vec![2, 1])
            .with("class_ids", vec![0, 0])
            .with("class_weights", weights)
            .with("classlabels_int64s", vec![30, 40])
            .with("post_transform", transform)
    };
    let found = run(classifier(vec![0.75, 0.25], "NONE"), 1, &[0.0, 1.0]);
    assert_eq!(found, [&[30.0, 40.0][..], &[0.75, 0.25, 0.25, 0.75]]);
    let found = run(classifier(vec![0.2, -1.0], "LOGISTIC"), 1, &[0.0, 1.0]);
    assert_eq!(found, [&[30.0, 40.0][..], &[0.731, 0.269, 0.45, 0.55]]);
}

#[test]
fn classes_meet_in_pairs() {
    // One support vector for each class, at 0, 1 and 2.
    let svm = ml("SVMClassifier", "label scores")
        .with("kernel_type", "RBF")
        .with("kernel_params", vec![std::f32::consts::LN_2, 0.0, 0.0])
        .with("support_vectors", vec![0.0, 1.0, 2.0])
        .with("vectors_per_class", vec![1, 1, 1])
        .with("coefficients", vec![1.0, -1.0, -1.0, 1.0, 1.0, -1.0])
        .with("rho", vec![0.0, 0.25, 0.0])
        .with("classlabels_ints", vec![5, 6, 7]);
    assert_eq!(run(svm.clone(), 1, &[1.0]), [&[6.0][..], &[-0.5, 0.25, 0.5]]);
    // Odds of 1:2, 1:1 and 2:1 are those of the probabilities 1/4, 1/2 and 1/4.
    let slope = -2.0 * std::f32::consts::LN_2;
    let svm = svm.with("prob_a", vec![slope, 0.0, slope]).with("prob_b", vec![0.0; 3]);
    let found = &run(svm, 1, &[1.0])[1];
    assert!(found.iter().zip([0.25, 0.5, 0.25]).all(|(p, q)| (p - q).abs() < 0.005), "{found:?}");
}

#[test]
fn steps_prepare_columns() {
    let imputer = ml("Imputer", "y").with("imputed_value_floats", vec![8.0, 9.0]);
    assert_eq!(run(imputer.with("replaced_value_float", NAN), 2, &[1.0, NAN]), [[1.0, 9.0]]);
    let scaler = ml("Scaler", "y").with("offset", vec![1.0, 2.0]).with("scale", vec![3.0, 4.0]);
    assert_eq!(run(scaler.clone(), 2, &[2.0, 0.0]), [[3.0, -8.0]]);
    assert_mentions(model(scaler, 3).refusal(), &["Scaler", "offset", "3 and 2"]);
    let normalizer = ml("Normalizer", "y").with("norm", "L2");
    assert_eq!(run(normalizer, 2, &[3.0, -4.0, 0.0, 0.0]), [[0.6, -0.8, 0.0, 0.0]]);
}
