//! The limits of docs/limits.md that need the whole compiler, and how its work grows.

use std::fs::File;
use std::io::{Cursor, Write};
use std::os::unix::fs::FileExt;
use std::process::Command;

use tensmith::ir::ErrorKind;
use tensmith::{Compiler, DType, Error, Tensor};

use crate::onnx::{self, BOOL, F32, I64, field, input, ints, node, number, output};
use crate::programs::program;
use crate::support::{Shell, tensor_in};

#[track_caller]
fn assert_past_limit(model: Vec<u8>, cause: &str) {
    match Compiler::new().compile_bytes(model) {
        Err(Error::Compile(error)) if error.kind() == ErrorKind::Limit => {
            assert!(error.to_string().contains(cause), "{error}");
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn rank_and_size_have_limits() {
    let identity = |dims: &[u64]| onnx::model(&[input("x", F32, dims), output("x")]);
    for dims in [&[1; 32][..], &[1 << 24, 1 << 24]] {
        Compiler::new().compile_bytes(identity(dims)).unwrap();
    }
    assert_past_limit(identity(&[1; 33]), "more than 32 dims");
    assert_past_limit(identity(&[1 << 24, (1 << 24) + 1]), "too large");
    assert_past_limit(identity(&[0, 1 << 62]), "too large");

    let sized_by = |op: &str, rank: usize, count: u64| {
        let inputs = [input("x", F32, &vec![2; rank]), input("sizes", I64, &[count])].concat();
        onnx::model(&[inputs, node(&format!("y {op} x sizes"), &[]), output("y")])
    };
    assert_past_limit(sized_by("Reshape", 2, 4000), "more than 32 dims");
    assert_past_limit(sized_by("Unsqueeze", 2, 4000), "more than 32 dims");
    assert_past_limit(sized_by("Pad", 12, 24), "formula too long");
}

#[test]
fn onnx_branches_nest_30_deep() {
    let nested = |depth: usize| {
        let branch = |name, graph| [field(1, name), field(6, graph), number(20, 5)].concat();
        let graph = (0..depth).fold(output("c"), |inner, level| {
            let sides = [branch("then_branch", inner), branch("else_branch", output("c"))];
            [node(&format!("y{level} If c"), &sides), output(&format!("y{level}"))].concat()
        });
        onnx::model(&[graph, input("c", BOOL, &[])])
    };
    Compiler::new().compile_bytes(nested(30)).unwrap();
    assert_past_limit(nested(34), "too deep");
}

#[test]
fn lists_have_limits() {
    let einsum = |count: usize| {
        let equation = vec!["i"; count].join(",") + "->i";
        let equation = [field(1, "equation"), field(4, equation), number(20, 3)].concat();
        let product = node(&format!("y Einsum{}", " x".repeat(count)), &[equation]);
        onnx::model(&[input("x", F32, &[2]), product, output("y")])
    };
    Compiler::new().compile_bytes(einsum(64)).unwrap();
    assert_past_limit(einsum(65), "more than 64 operands");

    let tuple = |count: usize| {
        let fields = vec!["%x"; count].join(", ");
        format!("func f(%x: f32[2]) {{ %t = ({fields}) %y = field 0 of %t return %y }}").into()
    };
    Compiler::new().compile_bytes(tuple(1024)).unwrap();
    assert_past_limit(tuple(1025), "more than 1024 parts");

    let sizes = [input("s", I64, &[4097]), node("y ConstantOfShape s", &[]), output("y")];
    assert_past_limit(onnx::model(&sizes), "too many elements for a list of sizes");
}

#[test]
fn a_huge_constant_is_neither_built_nor_reduced_while_compiling() {
    let fill = [ints("size", &[1 << 20, 1 << 24]), node("huge ConstantOfShape size", &[])].concat();
    let sum = [fill.clone(), node("waves Cos huge", &[]), node("y ReduceSum waves", &[])];
    Compiler::new().compile_bytes(onnx::model(&[sum.concat(), output("y")])).unwrap();

    let model = Compiler::new().compile_bytes(onnx::model(&[fill, output("huge")])).unwrap();
    let error = model.run::<&str, Tensor>([]).unwrap_err().to_string();
    assert!(error.contains("out of memory"), "{error}");
}

#[test]
fn an_archive_cannot_claim_more_than_it_holds() {
    let shell = Shell::new();
    shell.put_tensors("x.npy", &[("x", Tensor::zeros(DType::U8, &[5000]).unwrap())]);
    let archive = |names: &[&str], method| {
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        archive.start_file(names[0], options).unwrap();
        archive.write_all(&shell.read("x.npy")).unwrap();
        names[1..].iter().for_each(|name| archive.shallow_copy_file(names[0], name).unwrap());
        archive.finish().unwrap().into_inner()
    };
    let with_size = |mut archive: Vec<u8>, size: u32| {
        let listing = archive.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap();
        archive[listing + 24..][..4].copy_from_slice(&size.to_le_bytes());
        archive
    };
    let (stored, deflated) = (zip::CompressionMethod::Stored, zip::CompressionMethod::Deflated);
    shell.put("shared.npz", archive(&["a.npy", "b.npy", "c.npy"], stored));
    shell.put("inflated.npz", with_size(archive(&["a.npy"], deflated), 1 << 31));
    for file in ["shared.npz", "inflated.npz"] {
        shell.refuses(&format!("run digits.onnx --inputs {file} -o out.npz"), "claims more bytes");
    }
    let config = "data/weights/model_weights_config.json";
    let pt2 = archive(&[config, "archive_format", "models/model.json"], deflated);
    assert_past_limit(with_size(pt2, (1 << 29) + 1), "has more than");
}

/// Programs that repeat a few lines, in which `#` is the number of the repetition and `@` that of
/// the one before. Each comes with what an input and an output of a repetition are.
const REPEATED: &[[&str; 3]] = &[
    ["", "%w# = weights f32[16]\n%a# = add(%v@, %w#)\n%v# = tanh(%a#)", ""],
    ["", "%w# = weights f32[16, 16]\n%a# = matmul(%v@, %w#)\n%v# = add(%a#, %v@)", ""],
    ["", "%w# = weights f32[16, 16]\n%a# = matmul(%v0, %w#)\n%v# = tanh(%a#)", "%v#, "],
    ["%x#: f32[rows#, 16], ", "%v# = tanh(%x#)", "%v#, "],
];

fn repeated(parts: &[&str; 3], count: usize) -> tensmith::ir::Function {
    let [inputs, nodes, outputs] = parts.map(|part| {
        let each = |n: usize| part.replace('#', &n.to_string()).replace('@', &(n - 1).to_string());
        (1..=count).map(each).collect::<Vec<_>>().join("\n")
    });
    program(&format!("func f({inputs} %v0: f32[n, 16]) {{\n{nodes}\nreturn {outputs} %v{count} }}"))
}

#[test]
fn repeating_a_layer_adds_no_kernels() {
    for parts in &REPEATED[2..] {
        let kernels = |count| {
            let model = Compiler::new().compile_function(repeated(parts, count)).unwrap();
            model.program().kernels().len()
        };
        assert_eq!(kernels(8), kernels(32), "{parts:?}");
    }
}

#[test]
fn a_shared_kernel_takes_each_launchs_own_sizes() {
    let text = "func f(%x: f32[a, b], %y: f32[b, a]) {
        %p = transpose(%x, perm=[1, 0])
        %q = transpose(%y, perm=[1, 0])
        return p = %p, q = %q
    }";
    let model = Compiler::new().compile_function(program(text)).unwrap();
    let counting = |shape| Tensor::from_slice(shape, &[0_f32, 1., 2., 3., 4., 5.]).unwrap();
    let outputs = model.run([("x", counting(&[2, 3])), ("y", counting(&[3, 2]))]).unwrap();
    assert_eq!(outputs.tensor("p").unwrap().to_f64s(), [0., 3., 1., 4., 2., 5.]);
    assert_eq!(outputs.tensor("q").unwrap().to_f64s(), [0., 2., 4., 1., 3., 5.]);
}

/// The CPU time of compiling, which other work on the machine disturbs little.
fn compile_seconds(shell: &Shell, model: &str) -> f64 {
    let script = format!("TIMEFORMAT=%U; time \"$0\" compile {model} -o out.tsm");
    let mut command = Command::new("bash");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_tensmith")]).current_dir(shell.path(""));
    let done = command.env("LC_ALL", "C").env("TENSMITH_CACHE_MB", "0").output().unwrap();
    let report = String::from_utf8(done.stderr).unwrap();
    assert!(done.status.success(), "{report}");
    report.lines().last().unwrap().parse().unwrap()
}

#[test]
#[ignore = "compiles large graphs for a minute"]
fn compile_time_grows_linearly() {
    let shell = Shell::new();
    for parts in REPEATED {
        let [small, large] = [200, 1600].map(|count| {
            shell.put("m.tsir", repeated(parts, count).to_string());
            compile_seconds(&shell, "m.tsir")
        });
        assert!(large < 14.0 * small, "{parts:?}: {small} s, and {large} s for 8 times as many");
    }
}

#[test]
#[ignore = "writes an artifact of over 4 GB"]
fn weights_may_pass_4_gigabytes() {
    const ROWS: u64 = (1 << 29) + 8;
    let shell = Shell::new();
    // A sparse file. The second weight lies after the first, there and in the artifact.
    let weights = File::create(shell.path("weights")).unwrap();
    let tail = Tensor::from_slice(&[4], &[1_f32, 2., 10., 20.]).unwrap();
    weights.write_all_at(tail.bytes(), 8 * (ROWS - 1)).unwrap();
    let graph = [
        node("row Gather table index", &[]),
        node("y Add row shift", &[]),
        onnx::external("table", &[ROWS, 2], "weights", 0),
        onnx::external("shift", &[2], "weights", 8 * ROWS),
        input("index", I64, &[2]),
        output("y"),
    ];
    shell.put("m.onnx", onnx::model(&graph));
    shell.put_tensors("in.npz", &[("index", Tensor::from_slice(&[2], &[-1_i64, 7]).unwrap())]);
    shell.prints("compile m.onnx -o m.tsm");
    shell.prints("run m.tsm --inputs in.npz -o out.npz");
    assert_eq!(tensor_in(shell.path("out.npz"), "y").to_f64s(), [11., 22., 10., 20.]);
}
