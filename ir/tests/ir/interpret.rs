use tensmith_ir::{Tensor, interpret};

use crate::{floats, int, parse};

#[test]
fn runs_an_if_inside_a_loop() {
    let function = parse(include_str!("../../../examples/if_in_loop.tsir"));
    for (trips, expected) in [(-1, [1.0, 3.0]), (0, [1.0, 3.0]), (1, [2.0, 6.0]), (3, [6.0, 14.0])]
    {
        let outputs = interpret(&function, &[floats(&[1.0, 3.0]), int(trips)]).unwrap();
        assert_eq!(outputs, [floats(&expected)]);
    }
}

#[test]
fn a_carried_value_grows_until_the_loop_ends_early() {
    let function = parse(
        "func f(%x: f32[n]) {
          %y: f32[length] = loop t < 100 (%row: f32[m] = %x) {
            %next = compute f32[m + 1] { %row[i0 | i0 < m] + 1.0 }
            yield %next while m < 2
          }
          %length = ints i64[] {length}
          return %y, %length
        }",
    );
    assert_eq!(
        interpret(&function, &[floats(&[5.0])]).unwrap(),
        [floats(&[7.0, 2.0, 1.0]), int(3)]
    );
}

#[test]
fn solves_and_checks_the_dims_of_inputs() {
    let function = parse(
        "func f(%a: f32[past + 1], %b: f32[2*s], %c: f32[past + s]) {
          %sizes = ints i64[] {10*past + s}
          return %sizes
        }",
    );
    let run = |sizes: [usize; 3]| interpret(&function, &sizes.map(|n| floats(&vec![0.0; n])));
    assert_eq!(run([3, 8, 6]).unwrap(), [int(24)]);
    for (sizes, input) in [([0, 8, 3], "a"), ([3, 7, 5], "b"), ([3, 8, 5], "c")] {
        assert_eq!(run(sizes).unwrap_err().node(), Some(&*format!("input `{input}`")));
    }
    let error = interpret(&function, &[int(1)]).unwrap_err();
    assert_eq!(error.to_string(), "input `a`: expected f32[past + 1], found i64[]");
}

#[test]
fn passes_tuples_as_their_fields_and_fills_in_defaults() {
    let function = parse(
        "func f(%pair: (f32[n], scalar[$k]), %w: f32[1] = constant f32[1] {4.0}) {
          %x = field 0 of %pair
          %y = affine(%x, factor=2, offset=$k)
          %both = (%y, %w)
          return %both
        }",
    );
    let outputs = interpret(&function, &[floats(&[1.0, 2.0]), int(-3)]).unwrap();
    assert_eq!(outputs, [floats(&[-1.0, 1.0]), floats(&[4.0])]);
}

#[test]
fn calls_builtins_and_checks_what_they_give() {
    let function = parse(
        "func f(%x: f32[n]) {
          %list: sequence<f32[n]> = builtin sequence.construct(%x, %x)
          %joined: f32[4] = builtin sequence.concat(%list) [0]
          return %joined
        }",
    );
    assert_eq!(
        interpret(&function, &[floats(&[1.0, 2.0])]).unwrap(),
        [floats(&[1.0, 2.0, 1.0, 2.0])]
    );
    let error = interpret(&function, &[floats(&[1.0])]).unwrap_err();
    assert_eq!(error.to_string(), "line 3: expected f32[4], found f32[2]");
}

#[test]
fn failed_checks_and_casts_name_their_node() {
    let function = parse(
        r#"func f(%x: f32[n], %k: i64[]) {
          check n < 3 else "{} is too many" (n) @ "guard"
          %size = match_cast %k as scalar[size] @ "read"
          return %x
        }"#,
    );
    let error = |x: &[f32], k| interpret(&function, &[floats(x), int(k)]).unwrap_err();
    assert_eq!(error(&[0.0; 3], 1).to_string(), "guard: 3 is too many");
    assert_eq!(error(&[0.0], -1).node(), Some("read"));
}

#[test]
fn loads_in_text_cannot_leave_their_tensor() {
    let shifted =
        parse("func f(%x: f32[n], %y: f32[m]) { %z = compute f32[m] { %x[i0 + 1] } return %z }");
    let outputs = interpret(&shifted, &[floats(&[1.0, 2.0]), floats(&[0.0])]).unwrap();
    assert_eq!(outputs, [floats(&[2.0])]);
    let error = interpret(&shifted, &[floats(&[1.0]), floats(&[0.0])]).unwrap_err();
    assert!(error.cause().contains("out of range"), "{error}");

    // The unused `bind` is dropped, and must not vouch for `n` being positive.
    let first = parse(
        "func f(%x: f32[n], %k: i64[]) { %z = compute f32[] {
          bind d < n = %k[]
          %x[0]
        } return %z }",
    );
    let empty = Tensor::from_slice::<f32>(&[0], &[]).unwrap().into();
    assert!(interpret(&first, &[empty, int(0)]).unwrap_err().cause().contains("out of range"));
}
