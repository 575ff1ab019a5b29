//! The quality of the code, and what `compile` promises about its objects.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensmith_codegen_llvm::{assembly, compile, llvm_ir};
use tensmith_ir::scalar::{BinaryOp, UnaryOp};
use tensmith_ir::tir::{BufferId, Rvalue, Stmt, Storage, Var};
use tensmith_ir::{DType, Sym, Target};

use crate::harness::{Writer, at, task};

const LANES: usize = 8;
const DEPTH: usize = 5;

/// One tile of a matrix product, as a convolution's schedule would write it, with the right result.
fn register_tile(rows: usize, vectors: usize) -> (Writer, (BufferId, Vec<i64>)) {
    let (mut w, width) = (Writer::new(), vectors * LANES);
    let [height, depth, panels] =
        [("m", rows), ("k", DEPTH), ("n", 1)].map(|(name, n)| w.size(Sym::size(name), n as i64));
    let a = w.numbers(DType::F32, 0..(rows * DEPTH) as i64);
    let b = w.numbers(DType::F32, 0..(DEPTH * width) as i64);
    let (c, zeros) =
        (w.zeroed(DType::F32, rows * width), w.buffer(DType::F32, DEPTH, Storage::Zeros));
    w.repeat("p0", panels, |w, panel| {
        let views: Vec<_> = (0..rows).map(|_| w.buffer(DType::F32, 0, Storage::View)).collect();
        for (r, &view) in views.iter().enumerate() {
            let row = task() * rows + r;
            w.push(Stmt::View {
                view,
                address: at(a, row * depth),
                otherwise: Some((row.less(height), zeros)),
            });
        }
        let sums: Vec<_> =
            (0..rows * vectors).map(|_| w.var(DType::F32, LANES, Rvalue::Const(0))).collect();
        w.repeat("k0", depth, |w, k| {
            let start = (panel * depth + k) * width;
            w.push(Stmt::Prefetch(at(b, (panel + 1) * depth * width + task() * depth * 4 + k * 4)));
            let weights: Vec<_> =
                (0..vectors).map(|v| w.load(at(b, start + v * LANES), LANES)).collect();
            for (&view, sums) in views.iter().zip(sums.chunks(vectors)) {
                let scalar = w.load(at(view, k), 1);
                let splat = w.var(DType::F32, LANES, Rvalue::Splat(scalar));
                for (&weight, &sum) in weights.iter().zip(sums) {
                    let next = w.var(DType::F32, LANES, Rvalue::MulAdd(splat, weight, sum));
                    w.push(Stmt::Assign(sum, next));
                }
            }
        });
        for (n, &sum) in sums.iter().enumerate() {
            let offset =
                ((task() * rows + n / vectors) * panels + panel) * width + n % vectors * LANES;
            w.push(Stmt::Store(at(c, offset), sum, None));
        }
    });
    let element = |n: usize| {
        (0..DEPTH).map(|k| (n / width * DEPTH + k) * (k * width + n % width)).sum::<usize>()
    };
    (w, (c, (0..rows * width).map(|n| element(n) as i64).collect()))
}

/// The instructions of the block that holds `marker`, up to its branch.
fn block_with<'a>(assembly: &'a str, marker: &str) -> Vec<&'a str> {
    let block = assembly.split("\n.LBB").find(|block| block.contains(marker)).unwrap();
    let lines = block.lines().skip(1).map(str::trim).filter(|line| !line.starts_with(['#', '.']));
    lines.take_while(|line| !line.starts_with('j')).collect()
}

#[test]
fn register_tiles_have_tight_loops() {
    for (rows, vectors) in [(6, 2), (4, 3)] {
        let (w, expected) = register_tile(rows, vectors);
        w.assert_gives(&[expected]);
        let assembly = assembly("tile", &w.code, &Target::named("x86-64-v3").unwrap()).unwrap();
        let body = block_with(&assembly, "vfmadd");
        let count = |prefix: &str| body.iter().filter(|line| line.starts_with(prefix)).count();
        let counts = ["vfmadd", "vbroadcastss", "v", "prefetcht1"].map(count);
        assert_eq!(counts, [12, rows, 12 + rows + vectors, 1], "{body:#?}");
        assert!(body.len() - count("v") <= 5, "{body:#?}");
        assert!(!body.iter().any(|line| line.contains("%rsp")), "{body:#?}");
    }
}

#[test]
fn a_clamp_is_two_instructions() {
    let mut w = Writer::new();
    let buffer = w.zeroed(DType::F32, LANES);
    let mut value = w.load(at(buffer, task() * LANES), LANES);
    for (op, limit) in [(BinaryOp::Max, 0.0), (BinaryOp::Min, 6.0)] {
        let limit = w.var(DType::F32, LANES, Rvalue::Const(DType::F32.encode(limit)));
        value = w.var(DType::F32, LANES, Rvalue::Binary(op, value, limit));
    }
    w.push(Stmt::Store(at(buffer, task() * LANES), value, None));
    let assembly = assembly("clamp", &w.code, &Target::named("x86-64-v3").unwrap()).unwrap();
    assert!(
        assembly.contains("vmaxps") && assembly.contains("vminps") && !assembly.contains("vcmp"),
        "{assembly}"
    );
}

#[test]
fn arithmetic_between_halves_stays_a_vector() {
    let mut w = Writer::new();
    let buffer = w.zeroed(DType::F16, LANES);
    let half = w.load(at(buffer, 0), LANES);
    let wide = w.var(DType::F32, LANES, Rvalue::Cast(half));
    let floor = w.var(DType::F32, LANES, Rvalue::Unary(UnaryOp::Floor, wide));
    w.result(DType::F16, LANES, Rvalue::Cast(floor));
    let assembly = assembly("floor", &w.code, &Target::named("x86-64-v3").unwrap()).unwrap();
    assert!(assembly.contains("vroundps"), "{assembly}");
}

#[test]
fn objects_do_not_depend_on_their_company() {
    let kernel = |rows| (format!("tile{rows}"), Arc::new(register_tile(rows, 1).0.code));
    let kernels: Vec<_> = (1..5).map(kernel).collect();
    for name in Target::NAMES {
        let (target, most) = (Target::named(name).unwrap(), AtomicUsize::new(0));
        let together =
            compile(&kernels, &target, &|done| _ = most.fetch_max(done, Ordering::Relaxed));
        let alone = kernels.chunks(1).flat_map(|one| compile(one, &target, &|_| {}).unwrap());
        assert!(together.unwrap() == alone.collect::<Vec<_>>(), "{name}");
        assert_eq!(most.into_inner(), kernels.len());
    }
}

#[test]
fn malformed_code_is_an_error() {
    let refusal = |dtype, rvalue| {
        let mut w = Writer::new();
        w.var(DType::I32, 4, Rvalue::Iota);
        w.var(dtype, 4, rvalue);
        llvm_ir("bad", &w.code, &Target::host().unwrap()).unwrap_err().to_string()
    };
    assert!(refusal(DType::F32, Rvalue::Copy(Var(0))).contains("4 lanes of i32, not 4 of f32"));
    assert!(refusal(DType::I32, Rvalue::Copy(Var(1))).contains("not declared"));
    assert!(
        refusal(DType::I32, Rvalue::Index(Sym::size("n").into())).contains("`n` is not in scope")
    );
    assert!(refusal(DType::I32, Rvalue::Load(at(BufferId(3), 0), None)).contains("buffer 3"));
    assert!(refusal(DType::BF16, Rvalue::Cast(Var(0))).contains("no instruction"));
}
