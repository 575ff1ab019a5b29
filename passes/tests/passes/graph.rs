use insta::assert_snapshot;

use crate::{after, try_after};

#[test]
fn folds_sizes_constants_branches_and_reshapes() {
    assert_snapshot!(after(
        "fold-constants,eliminate-dead-code",
        "func f(%x: f32[n, 4]) {
          %sizes = ints i64[2] {n, 2}
          %two = constant i64[] {2}
          %target = mul(%sizes, %two)
          %read = match_cast %target as shape[$a, $b]
          check $a >= 0
          %flat = reshape %x to [4*n]
          %pairs = reshape %flat to [$a, $b / 2]
          %y = if $b == 4 { yield %pairs } else { check 0 yield %x }
          return %y
        }"
    ));
}

#[test]
fn merges_equal_nodes_within_their_scope() {
    assert_snapshot!(after(
        "eliminate-common-subexpressions",
        "func f(%x: f32[n], %k: i64[]) {
          %zero = constant f32[] {0.0}
          %same = constant f32[] {0.0}
          %negative = constant f32[] {-0.0}
          %a = add(%x, %zero)
          %read = match_cast %k as scalar[p]
          %again = match_cast %k as scalar[q]
          %p = ints i64[] {p}
          %q = ints i64[] {q}
          %y = if n > 1 {
            %b = add(%x, %same)
            %c = mul(%b, %b)
            yield %c
          } else {
            %c = mul(%a, %a)
            yield %c
          }
          %d = mul(%a, %a)
          %r: f32[n] = builtin random.uniform() [n]
          %s: f32[n] = builtin random.uniform() [n]
          return %y, %d, %negative, %p, %q, %r, %s
        }"
    ));
}

#[test]
fn removes_dead_code_but_not_effects() {
    assert_snapshot!(after(
        "eliminate-dead-code",
        "func f(%x: f32[n], %k: i64[]) {
          %dead = add(%x, %x)
          %unused = match_cast %k as scalar[$unused]
          %used = match_cast %k as scalar[$trips]
          %checked = match_cast %k as scalar[size]
          %a, %b = loop t < $trips (%kept = %x, %idle = %x) {
            %next = mul(%kept, %kept)
            %other = add(%idle, %next)
            yield %next, %other
          }
          %c, %d = loop t < 3 (%sum = %a, %step = %x) {
            %next = add(%sum, %step)
            %twice = add(%step, %step)
            yield %next, %twice
          }
          %e = if n > 1 { check n < 9 yield %dead } else { yield %b }
          return %c
        }"
    ));
}

#[test]
fn flattens_tuples_through_regions_and_the_signature() {
    assert_snapshot!(after(
        "flatten-tuples",
        "func f(%t: (f32[n], (f32[m], i64[]))) {
          %inner = field 1 of %t
          %y = loop trip < 3 (%pair = %inner) {
            %x = field 0 of %t
            %k = field 1 of %pair
            %other = (%x, %k)
            %next = if trip == 1 { yield %other } else { yield %pair }
            yield %next
          }
          %both = (%y, %inner)
          %cast = match_cast %both as ((f32[b + 1], i64[]), (f32[b], i64[]))
          return out = %cast
        }"
    ));
}

#[test]
fn hoists_what_cannot_fail() {
    assert_snapshot!(after(
        "hoist-invariants",
        "func f(%x: f32[n], %k: i64[n], %trips: scalar[trips]) {
          %y, %z = loop t < trips (%sum = %x, %grown = %x) {
            %invariant = mul(%x, %x)
            %fallible = div(%k, %k)
            check n > 2
            %guarded = compute f32[] { %x[2] }
            %next = if t > 0 {
              %w = constant f32[] {2.0}
              %squared = mul(%w, %w)
              %in_branch = add(%x, %squared)
              yield %in_branch
            } else {
              %varying = add(%sum, %invariant)
              yield %varying
            }
            %longer = compute f32[t] { 1.0 }
            yield %next, %longer
          }
          return %y, %z
        }"
    ));
}

#[test]
fn lowers_operators_to_their_definitions() {
    assert_snapshot!(after(
        "lower-ops",
        "func f(%x: f32[n, 4], %y: f32[4]) { %z = add(%x, %y) return %z }"
    ));
}

#[test]
fn an_unknown_pass_is_refused_with_the_choices() {
    let error = try_after("fold", "func f() { return }").unwrap_err().to_string();
    assert!(error.contains("no pass `fold`") && error.contains("fold-constants"), "{error}");
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let nodes: String = (0..5000).map(|n| format!("%{} = add(%{n}, %0)\n", n + 1)).collect();
    let text = format!(
        "func f(%0: f32[n]) {{ %y = loop t < n (%x = %0) {{ {nodes} yield %5000 }} return %y }}"
    );
    let passes =
        "fold-constants,eliminate-common-subexpressions,eliminate-dead-code,hoist-invariants";
    assert_eq!(after(passes, &text).body().nodes().len(), 5001);
}

#[test]
fn a_merged_sibling_relies_on_no_check_that_it_was_moved_above() {
    let function = after(
        "merge-siblings",
        "func f(%x: f32[n, 2], %y: f32[k]) {
          %first = constant f32[2, 1] {1.0, 2.0}
          %second = constant f32[2, 3] {1.0, 2.0, 3.0, 4.0, 5.0, 6.0}
          %p = matmul(%x, %first)
          check k == n
          %q: f32[k, 3] = matmul(%x, %second)
          return %p, %q
        }",
    );
    assert_eq!(function.to_string().matches("matmul").count(), 1);
    let types = function.outputs().map(|(_, value)| function.ty(value).to_string());
    assert_eq!(types.collect::<Vec<_>>(), ["f32[n, 1]", "f32[n, 3]"]);
}
