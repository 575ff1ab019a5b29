//! Compiled models as the entries of one artifact.

use serde_json::json;
use tensmith::runtime::program::{Artifact, Program};

use crate::support::{Shell, assert_digit_probabilities, tensor_in};

#[test]
fn one_model_at_two_shapes_shares_its_weights() {
    let shell = Shell::new();
    shell.prints("compile digits.onnx -o any.tsm");
    shell.prints("compile digits.onnx --shape pixels=10,1,8,8 -o ten.tsm");
    let mut artifact = Artifact::new("any", Program::load(shell.path("any.tsm")).unwrap());
    artifact.add("ten", Program::load(shell.path("ten.tsm")).unwrap()).unwrap();
    artifact.save(shell.path("both.tsm")).unwrap();

    let artifact = Artifact::load(shell.path("both.tsm")).unwrap();
    let pixels = tensor_in(shell.path("digits.safetensors"), "pixels");
    for entry in ["any", "ten"] {
        let outputs = artifact.model(entry).unwrap().run([("pixels", pixels.clone())]).unwrap();
        assert_digit_probabilities(outputs.tensor("probabilities").unwrap(), 10);
    }

    let report = shell.json("inspect both.tsm --json");
    let batches = report["entries"].as_array().unwrap().iter();
    let batches: Vec<_> = batches.map(|e| json!([e["name"], e["inputs"][0]["dims"][0]])).collect();
    assert_eq!(batches, [json!(["any", "batch"]), json!(["ten", 10])]);
    let weights = report["named_weights"].as_array().unwrap();
    let bias = weights.iter().find(|weight| weight["name"] == "initializer \"0.8.bias\"").unwrap();
    assert_eq!((&bias["type"], &bias["entries"]), (&json!("f32[10]"), &json!(["any", "ten"])));

    let text = shell.prints("inspect both.tsm");
    assert!(text.contains("entry ten\ninputs:\n  pixels  f32[10, 1, 8, 8]"), "{text}");
    assert!(text.contains("any, ten"), "{text}");
    assert!(shell.prints("inspect both.tsm --bytecode").contains("entry ten:\ninput"));
}
