//! What is recorded of a contraction, and what becomes of a record that came from text.

use crate::{after, try_after};

/// The line of the one sum in a function with this term, after `inline-producers`.
fn recorded(inputs: &str, dims: &str, term: &str) -> String {
    let text = format!(
        "func f({inputs}) {{
           %w = constant f32[2, 4] {{1, 2, 3, 4, 5, 6, 7, 8}}
           %t = constant f32[4, 2] {{1, 2, 3, 4, 5, 6, 7, 8}}
           %y = compute f32[{dims}] sum [2] {{ {term} }}
           return y = %y
         }}"
    );
    let printed = after("inline-producers", &text).to_string();
    printed.split_once("sum [2] ").unwrap().1.lines().next().unwrap().to_owned()
}

#[test]
fn factors_are_sorted_so_that_constants_are_on_the_right() {
    let sorted = |term| recorded("%x: f32[n, 2], %c: f32[]", "n, 4", term);
    assert_eq!(sorted("%w[r0, i1] * %x[i0, r0]"), "columns i1 { %x[i0, r0] * %0[r0, i1] }");
    assert_eq!(
        sorted("%x[i0, r0] * %w[r0, i1] / 3.0"),
        "columns i1 { %x[i0, r0] * (%0[r0, i1] / 3.0) }"
    );
    // On the right, a scale from the caller would have the weights packed on every call.
    assert_eq!(
        sorted("%x[i0, r0] * %w[r0, i1] * %c[]"),
        "columns i1 { %x[i0, r0] * %c[] * %0[r0, i1] }"
    );
}

#[test]
fn two_inputs_are_sorted_so_that_the_columns_are_last() {
    let sorted = |term| recorded("%x: f32[3, 2], %v: f32[2, n]", "3, n", term);
    assert_eq!(sorted("%x[i0, r0] * %v[r0, i1] * 0.5"), sorted("%x[i0, r0] * (%v[r0, i1] * 0.5)"));
    assert_eq!(sorted("%v[r0, i1] * %x[i0, r0]"), "columns i1 { %x[i0, r0] * %v[r0, i1] }");
}

#[test]
fn a_sum_that_reuses_nothing_is_no_contraction() {
    for (inputs, dims, term) in [
        ("%x: f32[2, 4]", "4", "%x[r0, i0] * %w[r0, i0] * 2.0"),
        ("%x: f32[n, 2]", "n, 4", "%x[i0, r0] / %w[r0, i1]"),
        ("%x: f32[n, 2]", "n, 4", "%x[i0, r0] + %w[r0, i1]"),
        // The windows of either factor overlap, so a copy would be larger than it is.
        ("%x: f32[n + 1], %c: f32[m + 1]", "m, n", "%x[i1 + r0] * %c[i0 + r0] * 2.0"),
        // Constants, but their copy would be made on every call: of windows, and of a dynamic part.
        ("%x: f32[2]", "4", "%w[0, i0 + r0 | i0 + r0 < 4] * %x[r0]"),
        ("%x: f32[2], %c: f32[n]", "n", "%w[r0, i0 % 4] * %x[r0]"),
        // A matrix times a vector.
        ("%x: f32[2]", "4", "%t[i0, r0] * %x[r0]"),
        // Attention with three values: its weights would be copied for just those.
        ("%p: f32[n, 2], %s: f32[n], %v: f32[2, 3]", "n, 3", "%p[i0, r0] * %s[i0] * %v[r0, i1]"),
    ] {
        assert!(recorded(inputs, dims, term).starts_with('{'), "{term}");
    }
}

fn marked(mark: &str, width: usize) -> String {
    format!(
        "func f(%x: f32[n, 2], %w: f32[1, 2, {width}]) {{
           %y = compute f32[n, {width}] sum [2] {mark} {{ %x[i0, r0] * %w[i1 / {width}, r0, i1 % {width}] }}
           return y = %y
         }}"
    )
}

#[test]
fn a_record_from_text_is_checked_and_then_forgotten() {
    let true_mark = marked("columns i1 panels 8", 8);
    assert!(after("fuse-and-schedule", &true_mark).to_string().contains("\"contraction\""));
    assert!(!after("lower-ops", &true_mark).to_string().contains("columns"));
    for mark in ["columns i0", "columns i7", "columns i1 panels 16", "columns i1 panels 8 by 4"] {
        let error = try_after("fuse", &marked(mark, 8)).unwrap_err().to_string();
        assert!(error.contains("not the contraction that it is marked as"), "{mark}: {error}");
    }
    let without_columns = true_mark.replace("i1 / 8, r0, i1 % 8", "0, r0, 0");
    assert!(try_after("fuse", &without_columns).unwrap_err().to_string().contains("marked as"));
    let error = try_after("fuse-and-schedule", &marked("columns i1 panels 5", 5)).unwrap_err();
    assert!(error.to_string().contains("not packed for x86-64-v3"), "{error}");
}
