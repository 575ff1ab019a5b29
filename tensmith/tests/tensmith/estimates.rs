//! What dynamic dims are taken to be, and how a user says otherwise.

use tensmith::Compiler;
use tensmith::ir::{Sym, Target};
use tensmith::passes::{Estimates, Options};

use crate::programs::{compiled, compiled_by, program};
use crate::support::Shell;

const FUSED: &str = "contraction+reduce+map+reduce+map+contraction";

/// Attention with a logarithm in it, which leaves it to fusion.
fn chain(queries: &str, keys: &str) -> String {
    let tail = format!(
        "%logs = compute f32[{queries}, {keys}] {{ log1p(%weights[i0, i1]) }}\n%y = matmul(%logs,"
    );
    attention(queries, keys).replace("%y = matmul(%weights,", &tail)
}

fn attention(queries: &str, keys: &str) -> String {
    format!(
        "func f(%q: f32[{queries}, 16], %k: f32[{keys}, 16], %v: f32[{keys}, 16]) {{
           %keys = transpose(%k, perm=[1, 0])
           %scores = matmul(%q, %keys)
           %weights = softmax(%scores, axis=1)
           %y = matmul(%weights, %v)
           return y = %y
         }}"
    )
}

#[test]
fn a_leading_dim_that_meets_itself_or_another_is_a_length() {
    for (queries, keys) in [("s", "s"), ("s", "t")] {
        let compiled = compiled(&chain(queries, keys));
        [1, 23].into_iter().for_each(|s| compiled.assert_agrees(&[("s", s), ("t", 9)]));

        for text in [chain(queries, keys), attention(queries, keys)] {
            let passes = ["lower-ops", "tile-attention"];
            let tiled = Compiler::new().run_passes(program(&text), &passes).unwrap();
            let estimates = Estimates::new(&tiled, &Options::new(Target::host().unwrap()));
            assert_eq!(estimates.of(Sym::size("s").into()), Estimates::LENGTH);
        }
    }
}

#[test]
fn a_small_table_of_similarities_leaves_batches_alone() {
    let towers = program(
        "func f(%pictures: f32[a, 4096], %texts: f32[b, 16]) {
           %w = weights f32[4096, 16]
           %features = relu(%pictures)
           %embedded = matmul(%features, %w)
           %turned = transpose(%texts, perm=[1, 0])
           %y = matmul(%embedded, %turned)
           return y = %y
         }",
    );
    let estimates = Estimates::new(&towers, &Options::new(Target::host().unwrap()));
    assert_eq!(["a", "b"].map(|dim| estimates.of(Sym::size(dim).into())), [1, 1]);
}

#[test]
fn seeded_inputs_have_the_typical_size_and_take_a_dims_released_spelling() {
    let shell = Shell::new();
    shell.put("m.tsir", attention("s", "n1"));
    let seeded = |flags: &str| shell.exits(0, &format!("run m.tsir {flags}")).1;
    assert!(seeded("--typical s=9").contains("s=9, n1=1"));
    assert!(seeded("--typical s=9 --dim s=2 --dim n1_=5").contains("s=2, n1=5"));
}

#[test]
fn a_typical_size_changes_the_kernels_and_not_the_results() {
    // Against fixed keys, nothing shows that the queries are not a batch of one.
    let text = chain("s", "40");
    let (by_default, told) =
        (compiled(&text), compiled_by(Compiler::new().typical("s", 500), &text));
    assert!(!by_default.kernels.iter().any(|kernel| kernel == FUSED), "{:?}", by_default.kernels);
    assert_eq!(told.kernels, ["map", "map", FUSED]);
    for s in [0, 1, 50] {
        [&by_default, &told].iter().for_each(|model| model.assert_agrees(&[("s", s)]));
    }
}

#[test]
fn a_typical_size_that_could_be_a_slip_is_refused() {
    let refusal = |compiler: Compiler| {
        compiler.compile_function(program(&attention("s", "t"))).unwrap_err().to_string()
    };
    let misnamed = refusal(Compiler::new().typical("seq", 500));
    assert!(misnamed.contains("`seq`") && misnamed.contains("choose from s, t"), "{misnamed}");
    for size in [0, usize::MAX] {
        assert!(refusal(Compiler::new().typical("s", size)).contains("give a size from 1 to"));
    }
    let largest = Compiler::new().typical("s", u32::MAX as usize).typical("t", u32::MAX as usize);
    compiled_by(largest, &attention("s", "t")).assert_agrees(&[("s", 3), ("t", 5)]);
}
