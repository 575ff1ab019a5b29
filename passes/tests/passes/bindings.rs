use insta::assert_snapshot;

use crate::{after, try_after};

const PASS: &str = "canonicalize-bindings";

#[test]
fn the_example_loses_its_tuple_cast_and_keeps_the_undecided_one() {
    let text = after(PASS, include_str!("../../../examples/match_cast_tuple.tsir")).to_string();
    assert!(!text.contains("batch"));
    assert_eq!(text.matches("match_cast").count(), 1);
    assert_snapshot!(text);
}

#[test]
fn learns_from_tensors_shapes_and_scalars() {
    assert_snapshot!(after(
        PASS,
        "func f(%x: f32[n, 16]) {
          %tensor = match_cast %x as f32[a, b]
          %sizes = shape[2*a, 3]
          %shape = match_cast %sizes as shape[c, d]
          %sum = scalar[c + d]
          %scalar = match_cast %sum as scalar[e]
          %list = constant i64[2] {5, -7}
          %elements = match_cast %list as shape[g, $h]
          %all = ints i64[7] {a, b, c, d, e, g, $h}
          return %tensor, %all
        }"
    ));
}

#[test]
fn learns_from_tuples_at_any_depth() {
    assert_snapshot!(after(
        PASS,
        "func f(%t: (f32[16], (shape[n, 2], (scalar[7], sequence<f32[?]>)))) {
          %cast = match_cast %t as (f32[a], (shape[b, c], (scalar[d], sequence<f32[?]>)))
          %all = ints i64[4] {a, b, c, d}
          return %all
        }"
    ));
}

#[test]
fn an_undecided_cast_stays_with_what_was_learnt() {
    assert_snapshot!(after(
        PASS,
        "func f(%x: f32[n, m], %k: i64[], %signed: scalar[$s]) {
          %square = match_cast %x as f32[a, a]
          %read = match_cast %k as scalar[b]
          %size = match_cast %signed as scalar[c]
          %all = ints i64[3] {a, b, c}
          return %square, %all
        }"
    ));
}

#[test]
fn a_provable_mismatch_is_an_error() {
    let text = "func f(%x: f32[16]) {
      %pair = (%x, %x)
      %cast = match_cast %pair as (f32[a], f32[b])
      %row = if a == b { yield %x } else { %other = constant f32[0] {} yield %other }
      %y = match_cast %row as f32[b + 1]
      return %y
    }";
    assert_snapshot!(try_after(PASS, text).unwrap_err());
}

#[test]
fn what_a_branch_learns_stays_in_the_branch() {
    assert_snapshot!(after(
        PASS,
        "func f(%x: f32[16], %y: f32[n], %c: scalar[c]) {
          %size = if c > 0 {
            %a = match_cast %x as f32[m]
            %b = match_cast %y as f32[m]
            %size = ints i64[] {m}
            yield %size
          } else {
            %a = match_cast %y as f32[m]
            %size = ints i64[] {m}
            yield %size
          }
          %later = match_cast %y as f32[16]
          return %size, %later
        }"
    ));
}
