//! Ops on strings.

use tensmith_ir::runtime::Value;
use tensmith_ir::{Strings, interpret};

use crate::support::{import, refusal, strings, tensor};

/// The output `fetch` of `lines`, in which `x` is these strings.
fn on(x: &[&str], lines: &str, fetch: &str) -> Value {
    let lines = format!("x Placeholder dtype=DT_STRING shape=<-1>\n{lines}");
    interpret(&import(&lines, &[fetch]), &[strings(x)]).unwrap().remove(0)
}

#[test]
fn the_buckets_are_tensorflows() {
    let buckets = |op: &str| on(&["Hello", "TensorFlow", "2.x"], &format!("y {op}"), "y");
    assert_eq!(buckets("StringToHashBucketFast x num_buckets=3"), tensor(&[3], &[0_i64, 2, 2]));
    let strong = buckets("StringToHashBucketStrong x num_buckets=1000 key=[1,2]");
    assert_eq!(strong, tensor(&[3], &[274_i64, 926, 778]));
    // Whole blocks of 64 bytes are where ports of FarmHash go wrong.
    let long = on(&[&"x".repeat(128)], "y StringToHashBucketFast x num_buckets=1000", "y");
    assert_eq!(long, tensor(&[1], &[855_i64]));
}

#[test]
fn text_is_cleaned_split_and_padded() {
    let lines = "
        lower StringLower x
        clean StaticRegexReplace lower pattern=!+ rewrite=(\\0)
        spaces Const value=str<>
        words StringSplitV2 clean spaces
        padding Const value=str<>-
        y SparseToDense words:0 words:2 words:1 padding";
    let expected = Strings::new(&[3, 2], ["a", "É(!!)", "-", "-", "b", "-"]).unwrap();
    assert_eq!(on(&[" A\tÉ!!", "", "b\n"], lines, "y"), expected.into());
}

#[test]
fn ngrams_stay_within_their_rows() {
    let lines = "
        splits Const value=i32<3>0,2,3
        y StringNGrams x splits separator=+ left_pad=L right_pad=R pad_width=-1 ngram_widths=[2] \
            preserve_short_sequences=false";
    assert_eq!(on(&["a", "b", "c"], lines, "y"), strings(&["L+a", "a+b", "b+R", "L+c", "c+R"]));
    assert_eq!(on(&["a", "b", "c"], lines, "y:1"), tensor(&[3], &[0_i64, 3, 5]));
}

#[test]
fn strings_are_joined_along_axes_and_by_segment() {
    let lines = "
        shape Const value=i32<2>2,2
        square Reshape x shape
        axes Const value=i32<1>0
        columns ReduceJoin square axes separator=+
        ids Const value=i32<4>2,0,2,0
        count Const value=i32<>3
        segments UnsortedSegmentJoin x ids count separator=+";
    assert_eq!(on(&["", "b", "c", ""], lines, "columns"), strings(&["+c", "b+"]));
    assert_eq!(on(&["", "b", "c", ""], lines, "segments"), strings(&["b+", "", "c"]));
}

#[test]
fn what_cannot_be_done_exactly_is_refused() {
    for (op, cause) in [
        ("StringLower x encoding=utf-8", "only ASCII"),
        ("StaticRegexReplace x pattern=(a) rewrite=\\1", "a group"),
        ("Pack x n", "input 1 must be strings"),
    ] {
        let lines = format!("x Const value=str<>a\n n Const value=i32<>1\n y {op}");
        assert!(refusal(&lines, &["y"]).contains(cause), "{op}");
    }
}
