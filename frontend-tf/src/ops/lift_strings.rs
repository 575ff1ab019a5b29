//! Gives strings to the ops that only move elements, whose rows know nothing of them.

use tensmith_frontend::check_moved_input;
use tensmith_ir::{Builder, Result, Value};
use tensmith_ops::strings::{are_strings, moved_all};

use crate::item::Item;

/// For an op that only moves elements, whether input `at` of its `count` holds some of them.
fn holds_elements(op: &str) -> Option<fn(usize, usize) -> bool> {
    Some(match op {
        "BroadcastTo" | "DynamicPartition" | "EnsureShape" | "ExpandDims" | "Gather"
        | "GatherNd" | "GatherV2" | "MirrorPad" | "Pad" | "Reshape" | "ResourceGather"
        | "ResourceGatherNd" | "ReverseSequence" | "ReverseV2" | "Roll" | "Slice" | "SplitV"
        | "Squeeze" | "StridedSlice" | "Tile" | "Transpose" | "Unpack" | "ZerosLike" => {
            |at, _| at == 0
        }
        "Concat" | "Fill" | "Select" | "SelectV2" | "Split" => |at, _| at > 0,
        "ConcatV2" => |at, count| at + 1 < count,
        "DynamicStitch" | "ParallelDynamicStitch" => |at, count| at >= count / 2,
        "OneHot" | "SparseToDense" => |at, _| at >= 2,
        "Pack" => |_, _| true,
        "PadV2" | "TensorScatterUpdate" => |at, _| at != 1,
        "RaggedTensorToTensor" => |at, _| at == 1 || at == 2,
        "SparseFillEmptyRows" => |at, _| at == 1 || at == 3,
        _ => return None,
    })
}

/// Whether the output at a position holds some of the elements.
fn gives_elements(op: &str, at: usize) -> bool {
    op != "SparseFillEmptyRows" || at == 1
}

/// Calls `row` on the inputs or, if the op moves strings, on their positions.
pub(crate) fn build(
    b: &mut Builder,
    op: &str,
    inputs: Vec<Item>,
    row: impl FnOnce(&mut Builder, Vec<Item>) -> Result<Vec<Item>>,
) -> Result<Vec<Item>> {
    let is_strings = |item: &Item| item.tensor().is_ok_and(|value| are_strings(b, value));
    let Some(holds_elements) = holds_elements(op).filter(|_| inputs.iter().any(is_strings)) else {
        return row(b, inputs);
    };
    let inputs: Vec<Value> = inputs.iter().map(Item::tensor).collect::<Result<_>>()?;
    for (at, &input) in inputs.iter().enumerate() {
        check_moved_input(b, at, input, holds_elements(at, inputs.len()))?;
    }
    let mut outputs = Vec::new();
    let strings = moved_all(b, &inputs, |b, positions| {
        outputs = row(b, positions.iter().copied().map(Item::Tensor).collect())?;
        let elements = outputs.iter().enumerate().filter(|(at, _)| gives_elements(op, *at));
        elements.map(|(_, output)| output.tensor()).collect()
    })?;
    let elements = outputs.iter_mut().enumerate().filter(|(at, _)| gives_elements(op, *at));
    elements.zip(strings).for_each(|((_, output), strings)| *output = Item::Tensor(strings));
    Ok(outputs)
}
