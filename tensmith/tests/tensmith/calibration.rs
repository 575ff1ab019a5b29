//! `tensmith quantize`.

use serde_json::Value as Json;
use tensmith::{Model, Tensor};

use crate::programs::{program, seeded_inputs};
use crate::support::Shell;

/// Its dot product makes bytes faster for each layer here. The tests need not run its code.
const TARGET: &str = "--target x86-64-v4+avx512vnni";

const CONVOLUTIONS: &str = "func f(%x: f32[n, 32, 12, 12]) {
    %w0 = weights f32[64, 32, 1, 1]
    %w1 = weights f32[64, 1, 3, 3]
    %w2 = weights f32[64, 64, 1, 1]
    %w3 = weights f32[32, 64, 1, 1]
    %a = conv(%x, %w0, strides=[1, 1], dilations=[1, 1], pads_before=[0, 0], pads_after=[0, 0], groups=1)
    %b = relu(%a)
    %c = max_pool(%b, kernel=[2, 2], strides=[2, 2], dilations=[1, 1], pads_before=[0, 0], pads_after=[0, 0], ceil_mode=false, with_indices=false)
    %d = conv(%c, %w2, strides=[1, 1], dilations=[1, 1], pads_before=[0, 0], pads_after=[0, 0], groups=1)
    %e = conv(%d, %w1, strides=[1, 1], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=64)
    %f = add(%e, %c)
    %y = conv(%f, %w3, strides=[1, 1], dilations=[1, 1], pads_before=[0, 0], pads_after=[0, 0], groups=1)
    return y = %y
}";

/// Three products. The middle one's input has a huge column that its weights ignore, so rounding loses
/// all the others.
const OUTLIER: &str = "func f(%x: f32[n, 64]) {
    %w0 = weights f32[64, 64]
    %w1 = weights f32[64, 64]
    %w2 = weights f32[64, 64]
    %tiny = weights f32[64, 2]
    %a = matmul(%x, %w0) @ \"first\"
    %b = compute f32[n, 64] { select(holds(i1 == 0), 10000.0, %a[i0, i1]) }
    %blind = compute f32[64, 64] { select(holds(i0 == 0), 0.0, %w1[i0, i1]) }
    %c = matmul(%b, %blind) @ \"middle\"
    %d = matmul(%c, %w2) @ \"last\"
    %e = matmul(%x, %tiny) @ \"tiny\"
    return y = %d, z = %e
}";

/// A folder with `m.tsir`, and the samples `a.npz` and `b.npz`.
fn with_samples(text: &str) -> Shell {
    let (shell, function) = (Shell::new(), program(text));
    shell.put("m.tsir", function.to_string());
    for (name, rows) in [("a.npz", 3), ("b.npz", 16)] {
        shell.put_tensors(name, &[("x", seeded_inputs(&function, &[("n", rows)]).remove(0).1)]);
    }
    shell
}

fn in_floats(report: &Json) -> Vec<String> {
    let layers = report["in_floats"].as_array().unwrap().iter();
    layers.map(|own| format!("{} {}", own["node"], own["reason"]).replace('"', "")).collect()
}

#[test]
fn the_reported_error_is_that_of_the_artifact() {
    let shell = with_samples(CONVOLUTIONS);
    let report = shell.json("quantize m.tsir --inputs b.npz -o q.tsm --json");
    let function = program(CONVOLUTIONS);
    let inputs = seeded_inputs(&function, &[("n", 16)]);
    let y = |model: Model| model.run(inputs.clone()).unwrap().tensor("y").unwrap().to_f64s();
    let found = y(Model::load(shell.path("q.tsm")).unwrap());
    let expected = y(tensmith::compile(shell.path("m.tsir")).unwrap());
    let missed: f64 = found.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
    let error = (missed / expected.iter().map(|e| e * e).sum::<f64>()).sqrt();
    let reported = report["outputs"][0]["error"].as_f64().unwrap();
    assert!((error - reported).abs() < 1e-6 && error < 0.05, "{error}: {report}");
    assert!(report["float_ms"].as_f64().unwrap() > 0.0);
}

#[test]
fn activations_stay_in_bytes_between_convolutions() {
    let shell = with_samples(CONVOLUTIONS);
    let line =
        format!("quantize m.tsir --inputs a.npz b.npz -o q.tsm {TARGET} --json --dump-after fuse");
    let (report, dumps) = shell.exits(0, &line);
    let report: Json = serde_json::from_str(&report).unwrap();
    assert_eq!((&report["quantized"], &report["samples"]), (&4.into(), &2.into()), "{report}");
    assert!(report["outputs"][0]["error"].as_f64().unwrap() > 1e-3);
    let artifact = dumps.rsplit("# after fuse").next().unwrap();
    let results = artifact.lines().filter_map(|line| Some(line.split_once(" = fused")?.0));
    // Only the tensors between the layers have 64 channels.
    let between: Vec<&str> = results.filter(|result| result.contains(" 64")).collect();
    assert!(!between.is_empty() && !between.concat().contains("f32["), "{artifact}");
}

#[test]
fn layers_that_hurt_or_gain_nothing_stay_in_floats() {
    let shell = with_samples(OUTLIER);
    let line = format!("quantize m.tsir --inputs a.npz --inputs b.npz -o q.tsm {TARGET}");
    let report = shell.json(&format!("{line} --json"));
    assert_eq!(in_floats(&report), ["middle error", "tiny no faster"]);
    assert!(report["outputs"][0]["error"].as_f64().unwrap() <= 0.05);
    assert!(report["outputs"][1]["error"].as_f64().unwrap() < 1e-6);

    assert_eq!(in_floats(&shell.json(&format!("{line} --json --max-error 1"))), ["tiny no faster"]);
    let text = shell.prints(&format!("{line} --max-error 0"));
    assert!(text.starts_with("quantised 0 of 4 layers, calibrated on 2 samples\n"), "{text}");
}

#[test]
fn a_layer_whose_input_has_no_range_stays_in_floats() {
    let shell = with_samples(OUTLIER);
    let mut x = vec![0.5f32; 64];
    x[9] = f32::NAN;
    shell.put_tensors("nan.npz", &[("x", Tensor::from_vec(&[1, 64], x).unwrap())]);
    let line = format!("quantize m.tsir --inputs nan.npz a.npz -o q.tsm {TARGET} --json");
    assert_eq!(
        in_floats(&shell.json(&line))[..3],
        ["first no range", "middle no range", "last no range"]
    );
}

#[test]
fn mistakes_are_named_and_lose_nothing() {
    let shell = with_samples(OUTLIER);
    shell.put_tensors("narrow.npz", &[("x", Tensor::from_vec(&[1, 2], vec![1.0f32; 2]).unwrap())]);
    shell.put("plain.tsir", "tsir 1\nfunc f(%x: f32[n, 64]) {\n%y = relu(%x)\nreturn y = %y\n}");
    shell.put("q.tsm", "an earlier artifact");
    shell.refuses("quantize m.tsir --inputs a.npz narrow.npz -o q.tsm", "narrow.npz: ");
    shell.refuses("quantize m.tsir --inputs a.npz absent.npz -o q.tsm", "absent.npz");
    shell.refuses("quantize m.tsir --inputs a.npz -o a.npz", "holds a sample");
    shell.refuses("quantize m.tsir --inputs a.npz -o m.tsir", "is the model itself");
    shell.refuses("quantize plain.tsir --inputs a.npz -o q.tsm", "nothing to quantise");
    assert!(shell.exits(2, "quantize m.tsir -o q.tsm").1.contains("--inputs"));
}
