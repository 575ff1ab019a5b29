//! What `inspect` says of a model that cannot be compiled, and the page that `profile` writes.

use serde_json::{Value, json};

use crate::support::{Shell, repository};

#[test]
fn inspect_lists_every_unsupported_operator_in_each_format() {
    let shell = Shell::new();
    let mut onnx = shell.read("digits.onnx");
    for operator in [b"Conv", b"Relu"] {
        while let Some(at) = onnx.windows(4).position(|word| word == operator) {
            onnx[at + 3] = b'X';
        }
    }
    shell.put("model.onnx", onnx);
    let exported = repository("frontend-torch/tests/fixtures/unsupported.pt2");
    shell.put("model.pt2", std::fs::read(exported).unwrap());
    shell.put(
        "model.pbtxt",
        r#"node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
           node { name: "a" op: "Fold" input: "x" }
           node { name: "b" op: "Spindle" input: "a" }
           node { name: "y" op: "Fold" input: "b" }"#,
    );
    for (model, operators) in [
        ("model.onnx", ["ConX", "RelX"]),
        ("model.pt2", ["aten.linalg_svdvals.default", "aten.special_bessel_j0.default"]),
        ("model.pbtxt --fetch y", ["Fold", "Spindle"]),
    ] {
        operators.iter().for_each(|name| shell.refuses(&format!("inspect {model}"), name));
        let (stdout, stderr) = shell.exits(1, &format!("inspect {model} --json"));
        let report: Value = serde_json::from_str(&stdout).unwrap();
        assert_eq!(report["unsupported"], json!(operators));
        assert!(stderr.contains(report["error"].as_str().unwrap()));
    }
    assert_eq!(shell.json("inspect digits.onnx --json")["unsupported"], json!([]));
}

#[test]
fn the_page_shows_every_kernel_and_keeps_names_as_text() {
    let shell = Shell::new();
    shell.put(
        "<i>.tsir",
        r#"func f(%"<u>\"in\"": f32[n, 8], %z: f32[n]) {
             %e = compute f32[n, 8] { exp(%"<u>\"in\""[i0, i1]) } @ "Exp </script><script>alert(1)</script>"
             %y = compute f32[n] sum [8] { %e[i0, r0] } @ "<img/src=\"x\"> &lt;"
             %twice = compute f32[2*n] { %z[i0 / 2] * 2.0 } @ "Twice"
             return y = %y, twice = %twice
           }"#,
    );
    let report = shell.json("profile <i>.tsir --runs 1 --threads 1 --json --html page.html");
    let page = String::from_utf8(shell.read("page.html")).unwrap();
    let count = |text| page.matches(text).count();
    assert_eq!(report["kernels"].as_array().unwrap().len(), 2);
    assert_eq!(
        [count("<details>"), count("<circle"), count("<script"), count("</script")],
        [2, 2, 1, 1]
    );
    for absent in ["<i>", "<u>", "<img", "://", "NaN", "inf%"] {
        assert_eq!(count(absent), 0, "{absent}");
    }
    for escaped in [
        "&lt;i&gt;.tsir",
        "&lt;u&gt;&quot;in&quot;",
        "Exp &lt;/script&gt;&lt;script&gt;alert(1)",
        "&lt;img/src=&quot;x&quot;&gt; &amp;lt;",
    ] {
        assert!(page.contains(escaped), "{escaped}");
    }
}

#[test]
fn a_page_that_cannot_be_written_is_refused() {
    let shell = Shell::new();
    shell.refuses("profile loop.tsir --html absent/page.html", "does not exist");
    shell.refuses("profile loop.tsir --html ./loop.tsir", "is the model itself");
    shell.refuses("profile loop.tsir --html both --trace both", "name two files");
}
