//! Ops that Tensmith lacks, and those from outside.

use tensmith_frontend_tf::{Error, Options, import_bytes};
use tensmith_ir::Function;

use crate::support::{fetching, function, graph, run, tensor};

const BOUNDS: &str = "func bounds(%x: f32[n]) {
  %low = compute f32[] min [n] { %x[r0] }
  %high = compute f32[] max [n] { %x[r0] }
  return low = %low, high = %high
}";

/// A model that gives the output `result` of the node `both`, which stands in a function.
fn in_function(result: &str, options: Options) -> Result<Function, Error> {
    let main = graph("x Placeholder dtype=DT_FLOAT shape=<3>\n y PartitionedCall x f=@f");
    let library = function("f", &["x"], "both Bounds x T=DT_FLOAT", &[result]);
    import_bytes(format!("{main} library {{ {library} }}"), &options.with_fetch("y"))
}

#[test]
fn a_function_finds_outputs_by_the_names_of_the_results() {
    let options = || Options::default().with_definition("Bounds", "bounds.tsir", BOUNDS);
    let x = [tensor(&[3], &[5_f32, 4., 9.])];
    let value = |result| run(&in_function(result, options()).unwrap(), &x).unwrap();
    assert_eq!([value("both:low:0"), value("both:high:0")], [[[4.]], [[9.]]]);
    let error = in_function("both:most:0", options()).unwrap_err().to_string();
    assert!(error.contains("`return most = ..`"), "{error}");
}

#[test]
fn the_outputs_of_a_binding_are_not_guessed() {
    let giving = |count| {
        let options = Options::default();
        options.with_binding("Bounds", move |_, node| Ok(vec![node.inputs::<1>()?[0]; count]))
    };
    in_function("both:high:0", giving(1)).unwrap();
    let error = in_function("both:high:0", giving(2)).unwrap_err().to_string();
    assert!(error.contains("in which order Bounds has"), "{error}");
}

#[test]
fn a_decided_branch_hides_the_others_unsupported_ops() {
    let taking = |side: i32| {
        let main = graph(&format!(
            "x Placeholder dtype=DT_FLOAT shape=<1>\n c Const value=i32<>{side}
             y StatelessIf c x then_branch=@known else_branch=@unknown"
        ));
        let known = function("known", &["x"], "a Neg x", &["a:y:0"]);
        let unknown = function("unknown", &["x"], "b Frobnicate x", &["b:y:0"]);
        import_bytes(format!("{main} library {{ {known} {unknown} }}"), &fetching(&["y"]))
    };
    assert_eq!(run(&taking(1).unwrap(), &[tensor(&[1], &[2_f32])]).unwrap(), [[-2.]]);
    assert_eq!(taking(0).unwrap_err().operators(), ["Frobnicate"]);
}

#[test]
fn definitions_may_stand_for_a_table_and_what_reads_it() {
    let lines = "
        x Placeholder dtype=DT_FLOAT shape=<>
        table HashTableV2
        fill InitializeTableV2 table x x
        y LookupTableFindV2 table x x";
    let options = fetching(&["y"])
        .with_binding("HashTableV2", |b, _| Ok(vec![b.number(tensmith_ir::DType::F32, 7.0)?]))
        .with_binding("LookupTableFindV2", |_, node| Ok(vec![node.inputs::<3>()?[0]]));
    let function = import_bytes(graph(lines), &options).unwrap();
    assert_eq!(run(&function, &[tensor(&[], &[1_f32])]).unwrap(), [[7.]]);
}
