//! The function library.

use tensmith_frontend_tf::{Error, import_bytes};
use tensmith_ir::Function;

use crate::support::{fetching, function, graph, run, tensor};

fn calling(name: &str, library: &[String]) -> Result<Function, Error> {
    let lines = format!("x Placeholder dtype=DT_FLOAT shape=<3>\n y PartitionedCall x f=@{name}");
    import_bytes(format!("{} library {{ {} }}", graph(&lines), library.concat()), &fetching(&["y"]))
}

#[test]
fn outputs_are_named_by_their_arguments() {
    let lines = "k Const value=i32<>1\n top TopKV2 x k:output:0";
    let function = calling("best", &[function("best", &["x"], lines, &["top:indices:0"])]).unwrap();
    assert_eq!(run(&function, &[tensor(&[3], &[5_f32, 4., 9.])]).unwrap(), [[2.]]);
}

#[test]
fn unsupported_ops_are_listed_from_every_function() {
    let outer = "a Frobnicate x\n b PartitionedCall a:out:0 f=@inner";
    let library = [
        function("outer", &["x"], outer, &["b:output:0"]),
        function("inner", &["x"], "c Quuxify x", &["c:out:0"]),
        function("unused", &["x"], "d Zorble x", &["d:out:0"]),
    ];
    let message = calling("outer", &library).err().unwrap().to_string();
    assert!(message.contains("Frobnicate") && message.contains("Quuxify"), "{message}");
    assert!(!message.contains("Zorble"), "{message}");
}

#[test]
fn recursion_is_refused() {
    let library = [function("f", &["x"], "y PartitionedCall x f=@f", &["y:output:0"])];
    assert!(calling("f", &library).err().unwrap().to_string().contains("recursive"));
}

#[test]
fn a_node_with_too_many_outputs_is_refused() {
    let lines = "axis Const value=i32<>0\n parts Split axis:output:0 x num_split=65537";
    let error = calling("f", &[function("f", &["x"], lines, &["parts:output:0"])]).err().unwrap();
    assert!(error.to_string().contains("more than 65536 outputs"), "{error}");
}

#[test]
fn calls_that_multiply_are_refused() {
    let twice = |level: usize| {
        let lines =
            format!("a PartitionedCall x f=@f{level}\n b PartitionedCall a:output:0 f=@f{level}");
        function(&format!("f{}", level + 1), &["x"], &lines, &["b:output:0"])
    };
    let library: Vec<_> = (0..40).map(twice).chain([function("f0", &["x"], "", &["x"])]).collect();
    assert!(calling("f40", &library).err().unwrap().to_string().contains("too many nodes"));
}
