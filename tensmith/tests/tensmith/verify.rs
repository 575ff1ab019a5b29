//! `tensmith verify`. Narrow weights stand in for a fault: they really change results.

use crate::support::Shell;

/// Three products, of which only the second has weights that `bf16` cannot hold.
fn layers() -> String {
    let matrix = |odd: &str| {
        let element = |n: usize| if n.is_multiple_of(9) { odd } else { "0.0" };
        format!("constant f32[8, 8] {{{}}}", (0..64).map(element).collect::<Vec<_>>().join(", "))
    };
    let (exact, inexact) = (matrix("2.0"), matrix("1.0035"));
    format!(
        r#"func layers(%x: f32[n, 8]) {{
          %exact = {exact}
          %inexact = {inexact}
          %a = compute f32[n, 8] sum [8] {{ %x[i0, r0] * %exact[r0, i1] }} @ "first"
          %b = relu(%a) @ "activation"
          %c = compute f32[n, 8] sum [8] {{ %b[i0, r0] * %inexact[r0, i1] }} @ "second"
          %d = add(%c, %a) @ "residual"
          %e = compute f32[n, 8] sum [8] {{ %d[i0, r0] * %exact[r0, i1] }} @ "third"
          return untouched = %b, y = %e
        }}"#
    )
}

#[test]
fn builds_that_agree_pass() {
    let shell = Shell::new();
    shell.put("layers.tsir", layers());
    for words in ["digits.onnx --inputs digits.safetensors", "loop.tsir", "layers.tsir"] {
        assert!(shell.prints(&format!("verify {words}")).contains("agrees with the plain one"));
    }
    shell.prints("verify layers.tsir --weights bf16 --tolerance 0.01");
}

#[test]
fn the_first_node_that_differs_is_named() {
    let shell = Shell::new();
    shell.put("layers.tsir", layers());
    let (_, report) =
        shell.exits(1, "verify layers.tsir --dim n=5 --weights bf16 --tolerance 1e-4");
    assert!(report.contains("first at second\n") && report.contains("output `y`"), "{report}");
    assert!(report.contains("of 40 elements differ"), "{report}");
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let shell = Shell::new();
    shell.prints("compile digits.onnx -o digits.tsm");
    shell.refuses("verify digits.tsm", "is already compiled");
    let foreign = if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86-64-v2" };
    shell.refuses(&format!("verify digits.onnx --target {foreign}"), "error: this machine lacks");
}
