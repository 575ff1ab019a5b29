//! Gives strings to the operators that only move elements, whose rows know nothing of them.

use tensmith_frontend::check_moved_input;
use tensmith_ir::{Builder, Error, Result, Value};
use tensmith_ops::strings::{are_strings, moved_all};

use crate::proto::NodeProto;

/// For an operator that only moves elements, whether the input at a position holds some of them.
fn holds_elements(operator: &str) -> Option<fn(usize) -> bool> {
    Some(match operator {
        "ArrayFeatureExtractor"
        | "CenterCropPad"
        | "Compress"
        | "DepthToSpace"
        | "DynamicSlice"
        | "Expand"
        | "ExpandDims"
        | "Flatten"
        | "Gather"
        | "GatherElements"
        | "GatherND"
        | "Reshape"
        | "ReverseSequence"
        | "Slice"
        | "SpaceToDepth"
        | "Split"
        | "Squeeze"
        | "Tile"
        | "Transpose"
        | "Trilu"
        | "UnfoldTensor"
        | "Unsqueeze" => |at| at == 0,
        "Concat" => |_| true,
        "OneHot" => |at| at == 2,
        "Pad" | "Scatter" | "ScatterElements" | "ScatterND" => |at| at == 0 || at == 2,
        "TensorScatter" => |at| at < 2,
        "Where" => |at| at > 0,
        _ => return None,
    })
}

/// Calls `row` on the node's operands or, if it moves strings, on their positions.
pub(crate) fn build(
    b: &mut Builder,
    node: &NodeProto,
    mut operands: Vec<Option<Value>>,
    row: impl FnOnce(&mut Builder, Vec<Option<Value>>) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    if !operands.iter().flatten().any(|&operand| are_strings(b, operand)) {
        return row(b, operands);
    }
    let operator = node.op_type.as_str();
    if operator == "Optional" || operator.contains("Sequence") && operator != "ReverseSequence" {
        return Err(no_containers());
    }
    let Some(holds_elements) = holds_elements(operator) else { return row(b, operands) };
    let mut present: Vec<Value> = Vec::new();
    for (at, operand) in operands.iter().enumerate().filter_map(|(at, x)| Some((at, (*x)?))) {
        check_moved_input(b, at, operand, holds_elements(at))?;
        present.push(operand);
    }
    if node.attribute.iter().any(|a| a.name == "reduction" && a.s != "none") {
        return Err(Error::unsupported("strings can be scattered only without a reduction"));
    }
    moved_all(b, &present, |b, positions| {
        operands.iter_mut().flatten().zip(positions).for_each(|(operand, &new)| *operand = new);
        row(b, operands)
    })
}

/// The error for strings in a sequence or an optional.
pub(crate) fn no_containers() -> Error {
    Error::unsupported("a sequence or an optional cannot hold strings")
        .with_remedy("keep the strings in one tensor, and collect their positions")
}
