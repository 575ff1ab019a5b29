use tensmith_frontend_torch::{Options, import_bytes, supported_ops};

use crate::harness::{check, imported, path, run, tensors};

#[test]
fn powers_in_low_precision_are_rounded_once() {
    check("pow_low_precision");
    let outputs =
        run(&imported("pow_low_precision"), &tensors("pow_low_precision", "0/in/")).unwrap();
    assert_eq!(outputs["output_0"].to_f64s(), [0.5_f64.powi(24), -1.0], "float16(0.361) ** 17");
    assert_eq!(outputs["output_1"].to_f64s(), [15872.0, 1.0], "bfloat16(1.1) ** 100");
    // The odd exponents 2049 and 257 are rounded to even ones.
    assert_eq!(outputs["output_2"].to_f64s()[1], 1.0);
    assert_eq!(outputs["output_3"].to_f64s()[1], 1.0);
}

#[test]
fn every_overload_of_pow_follows_pytorch() {
    check("pow_overloads");
}

#[test]
fn squares_and_cubes_are_products_and_huge_powers_are_not() {
    check("pow_small");
    let lowered = imported("pow_small").rewrite(false, |_, b, _| {
        b.set_keeping_names(false);
        Ok(tensmith_ir::Visit::Keep)
    });
    let mut counts = Vec::new();
    for node in lowered.unwrap().body().nodes() {
        if let tensmith_ir::NodeKind::Compute(compute) = node.kind() {
            let ops = compute.body().insts().iter().filter_map(|(inst, _)| match inst {
                tensmith_ir::scalar::Inst::Binary(op, ..) => Some(op.word()),
                _ => None,
            });
            counts.push(ops.collect::<Vec<_>>().join(" "));
        }
    }
    assert_eq!(counts, ["mul", "mul mul", "pow"]);
}

#[test]
fn types_are_promoted_as_in_pytorch() {
    check("promotion");
}

#[test]
fn advanced_indices_read_and_write() {
    check("indexing");
}

#[test]
fn layers_run_over_a_dynamic_length() {
    check("layers");
}

#[test]
fn backward_operators_give_pytorchs_gradients() {
    check("gradients");
}

#[test]
fn sizes_are_computed_from_sizes() {
    check("sizes");
    check("tied_sizes");
}

#[test]
fn weights_may_be_strided_tied_and_windows() {
    check("weights");
    let from_memory = import_bytes(std::fs::read(path("weights")).unwrap(), &Options::default());
    assert_eq!(from_memory.unwrap().to_string(), imported("weights").to_string());
}

#[test]
fn the_list_of_operators_has_every_kind() {
    let all: Vec<String> =
        supported_ops().iter().map(|op| format!("{}.{}", op.namespace, op.name)).collect();
    for name in
        ["aten.conv2d", "aten.add_", "aten.slice_scatter", "higher_order.cond", "_operator.mod"]
    {
        assert!(all.iter().any(|own| own == name), "{name}");
    }
    assert!(!all.iter().any(|own| own == "aten.linalg_svd"));
}

#[test]
fn complex_numbers_pass_through_views_products_and_transforms() {
    check("complex");
    check("complex_decomposed");
}
