//! Custom operators, which `fixtures/custom.py` has in PyTorch.

use tensmith_frontend_torch::{Options, import, import_bytes};

use crate::harness::{assert_mentions, check_function, edited_file, path};

const SWISH: &str = "func swish(
  %x: f32[n, m],
  %beta: f32[] = constant f32[] {1.5},
  %bias: f32[] = constant f32[] {0.0},
) {
  %y = compute f32[n, m] { %x[i0, i1] / (1.0 + exp(-%beta[] * %x[i0, i1])) + %bias[] }
  return %y
}";

const CUT: &str = "func cut(
  %x: f32[n, m],
  %sizes: shape[rows, columns],
  %negated: bool[] = constant bool[] {false},
) {
  check rows <= n && columns <= m
  %corner = compute f32[rows, columns] { select(%negated[], -%x[i0, i1], %x[i0, i1]) }
  %sums = compute f32[n] sum [m] { %x[i0, r0] }
  return %corner, %sums
}";

const HALF: &str = "func half(%x: f32[n, m]) { %half = ints i64[] {n / 2} return %half }";

fn defining(swish: &str, cut: &str) -> Options {
    let options = Options::default().with_definition("mylib::swish", "swish.tsir", swish);
    let options = options.with_definition("mylib.half", "half.tsir", HALF);
    options.with_definition("mylib.cut.default", "cut.tsir", cut)
}

#[test]
fn definitions_give_what_pytorch_does() {
    let function = import(&path("custom"), &defining(SWISH, CUT)).unwrap();
    tensmith_ir::verify(&function).unwrap();
    check_function("custom", &function);
}

#[test]
fn results_must_be_as_the_exporter_recorded() {
    let refusal = |cut: String| import(&path("custom"), &defining(SWISH, &cut)).unwrap_err();
    let too_few = refusal(CUT.replace("%corner, %sums", "%corner"));
    assert_mentions(too_few, &["mylib.cut.default", "cut.tsir", "has 2 outputs"]);
    let swapped = refusal(CUT.replace("%corner, %sums", "%sums, %corner"));
    assert_mentions(swapped, &["cut.tsir", "the exporter recorded f32 of rank 2"]);
}

#[test]
fn an_operator_that_changes_an_argument_is_refused() {
    let text = "func bump(%x: f32[n]) { return %x }";
    let options = Options::default().with_definition("mylib::bump", "bump.tsir", text);
    for name in ["custom_in_place", "custom_functionalized"] {
        let error = import(&path(name), &options).unwrap_err();
        assert_mentions(error, &["mylib.bump.default changes an argument in place"]);
    }
}

#[test]
fn an_operator_in_a_branch_is_needed_only_if_that_may_be_taken() {
    // The program negates `x` unless it has more than 4 rows.
    let file = edited_file("cond_on_shape", |entry, bytes| {
        if entry.ends_with("model.json") {
            *bytes = String::from_utf8_lossy(bytes).replace("aten.neg.", "aten.flop.").into_bytes();
        }
    });
    let with_rows =
        |rows| import_bytes(file.clone(), &Options::default().with_shape("x", [rows, 3]));
    with_rows(5).unwrap();
    assert_eq!(with_rows(4).unwrap_err().operators(), ["aten.flop.default"]);

    let negating = "func flop(%x: f32[n, m]) { %y = neg(%x) return %y }";
    let options = Options::default().with_definition("aten::flop", "flop.tsir", negating);
    check_function("cond_on_shape", &import_bytes(file, &options).unwrap());
}
