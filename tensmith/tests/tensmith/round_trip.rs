//! What the last passes print is read back, and compiles to the same code.

use std::sync::{Arc, Mutex};

use tensmith::ir::{Function, NodeKind, parse_trusted};
use tensmith::{Compiler, Model};

use crate::programs::{program, seeded_inputs};

/// Whether only the trusting parser reads it.
pub fn is_fused(function: &Function) -> bool {
    let mut is_fused = false;
    function.body().walk(&mut |node| {
        is_fused |= matches!(node.kind(), NodeKind::Fused(_) | NodeKind::Launch(_));
    });
    is_fused
}

/// Reads `function` back from its text, which must not change.
#[track_caller]
pub fn read_back(function: &Function) -> Function {
    let text = function.to_string();
    let parsed = parse_trusted(&text, &tensmith_ops::registry());
    let parsed = parsed.unwrap_or_else(|error| panic!("{error}\n{function:#}"));
    // Plans are comments, and are not read.
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    parsed.to_string().lines().zip(lines).for_each(|(again, first)| assert_eq!(again, first));
    parsed
}

const LAYERS: &str = "func f(%image: f32[n, 3, 9, width], %ids: i64[picks], %trips: i64[]) {
    %filter = weights f32[16, 3, 3, 3]
    %maps = conv(%image, %filter, strides=[1, 1], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=1)
    %rows = reshape %maps to [n*9*width, 16]
    %limit = match_cast %trips as scalar[$trips]
    %w = weights f32[16, 16]
    %mixed = loop trip < $trips % 3 (%state = %rows) {
      %product = matmul(%state, %w)
      %next = softmax(%product, axis=1)
      yield %next
    }
    %picked = compute f32[picks, 16] {
      bind $row = %ids[i0]
      %mixed[$row, i1 | $row >= 0 && $row < n*9*width]
    }
    return mixed = %mixed, picked = %picked
}";

/// Compiles [`LAYERS`] with these names for two of its dims. Then compiles it from the text of each
/// of the last passes, which must give the same results, and hands `compare` both models.
fn recompile([width, picks]: [&str; 2], compare: impl Fn(&Model, &Model)) {
    let function = program(&LAYERS.replace("width", width).replace("picks", picks));
    let stages = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&stages);
    let compiler = Compiler::new().after_pass(move |_, function| {
        seen.lock().unwrap().extend(is_fused(function).then(|| read_back(function)));
    });
    let model = compiler.compile_function(function.clone()).unwrap();
    let inputs = seeded_inputs(&function, &[("n", 2), (width, 11), (picks, 5)]);
    let expected = model.run(inputs.clone()).unwrap().into_values();

    let mut stages = std::mem::take(&mut *stages.lock().unwrap());
    stages.dedup_by_key(|function| function.to_string());
    assert!(!stages.is_empty());
    for parsed in stages {
        let again = Compiler::new().compile_function(parsed).unwrap();
        assert_eq!(again.run(inputs.clone()).unwrap().into_values(), expected);
        compare(&model, &again);
    }
}

#[test]
fn a_scheduled_function_compiles_to_the_same_code_from_its_text() {
    recompile(["width", "picks"], |first, again| {
        assert!(first.program().object_code() == again.program().object_code());
    });
}

/// Such a dim is printed with another name, which can change the order of an address's terms.
#[test]
fn dims_may_be_named_like_a_kernels_own_symbols() {
    recompile(["v1", "k0"], |_, _| {});
}
