//! The operators that look labels, categories and n-grams up.

use tensmith_ir::Strings;

use super::*;

fn ml(op: &str) -> NodeProto {
    NodeProto { domain: "ai.onnx.ml".to_owned(), ..node(op, "x", "y") }
}

fn texts(items: &[&str]) -> Value {
    Strings::new(&[items.len()], items).unwrap().into()
}

/// What `node` gives for the vector `x`, at a version of `ai.onnx.ml`.
fn run(node: &NodeProto, version: i64, x: impl Into<Value>) -> Result<Value> {
    let (x, mut ty) = (x.into(), tensor_type(DType::F32, "n"));
    let code = x.as_tensor().map_or(Ok(tensor::STRING), |x| tensor::dtype_code(x.dtype()))?;
    ty.tensor.as_mut().unwrap().elem_type = code;
    let mut model = graph("", [node.clone()], "y").typed_input("x", ty).model();
    model.opset_import.push(OperatorSetId { domain: "ai.onnx.ml".to_owned(), version });
    Ok(model.run_values(&[x])?.remove(0))
}

#[test]
fn the_first_encoders_go_either_way() {
    let classes = ml("LabelEncoder").with("classes_strings", vec!["a", "b"]);
    let categories =
        ml("CategoryMapper").with("cats_strings", vec!["b", "a"]).with("cats_int64s", vec![1, 0]);
    for node in [classes, categories] {
        assert_eq!(run(&node, 1, texts(&["b", "?"])).unwrap(), ints(&[1, -1]).into());
        assert_eq!(run(&node, 1, ints(&[2, 0])).unwrap(), texts(&["_Unused", "a"]));
    }
}

#[test]
fn labels_may_be_nan_and_of_any_type() {
    let keyed = ml("LabelEncoder").with("keys_floats", vec![f32::NAN, 2.0]);
    let node = keyed.clone().with("values_tensor", of(&[2], &[5_i16, 6]));
    let x = floats(&[3], &[2.0, 3.0, f32::NAN]);
    assert_eq!(run(&node, 4, x.clone()).unwrap(), of(&[3], &[6_i16, -1, 5]).into());
    let listed = keyed.clone().with("values_strings", vec!["nan", "two"]);
    assert_eq!(run(&listed, 2, x.clone()).unwrap(), texts(&["two", "_Unused", "_Unused"]));
    assert_mentions(run(&node, 4, ints(&[2])).unwrap_err(), &["keys are f32", "i64"]);
    let short = keyed.with("values_int64s", vec![1]);
    assert_mentions(run(&short, 4, x).unwrap_err(), &["keys and of values", "2 and 1"]);
}

#[test]
fn an_unknown_category_is_all_zeros_or_an_error() {
    let node = ml("OneHotEncoder").with("cats_int64s", vec![3, 0]);
    let x = floats(&[3], &[0.5, f32::NAN, 3.0]);
    let expected = floats(&[3, 2], &[0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
    assert_eq!(run(&node, 1, x.clone()).unwrap(), expected.into());
    let strict = node.with("zeros", 0);
    assert_eq!(run(&strict, 1, ints(&[3])).unwrap(), floats(&[1, 2], &[1.0, 0.0]).into());
    assert_mentions(run(&strict, 1, x).unwrap_err(), &["OneHotEncoder", "category"]);
}

#[test]
fn each_mode_weighs_the_counts_of_ngrams() {
    let counting = |mode, pool| {
        node("TfIdfVectorizer", "x", "y")
            .with("pool_strings", pool)
            .with("ngram_counts", vec![0, 2])
            .with("ngram_indexes", vec![2, 1, 0])
            .with("weights", vec![10.0, 2.0, 0.5])
            .with("min_gram_length", 1)
            .with("max_gram_length", 2)
            .with("max_skip_count", 0)
            .with("mode", mode)
    };
    let x = texts(&["a", "b", "a", "b", "?", "a"]);
    for (mode, expected) in
        [("TF", [2., 2., 3.]), ("IDF", [0.5, 2., 10.]), ("TFIDF", [1., 4., 30.])]
    {
        let found = run(&counting(mode, vec!["a", "b", "a", "b"]), 1, x.clone());
        assert_eq!(found.unwrap(), floats(&[3], &expected).into());
    }
    for (pool, cause) in [(vec!["a", "b", "a"], "2-grams"), (vec!["a", "a"], "repeat")] {
        assert_mentions(run(&counting("TF", pool), 1, x.clone()).unwrap_err(), &[cause]);
    }
}
