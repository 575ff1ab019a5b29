//! The quality of the code, and what `compile` promises about its objects.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensmith_codegen_llvm::{assembly, compile, llvm_ir};
use tensmith_ir::tir::{BufferId, Rvalue, Stmt, Storage, Var};
use tensmith_ir::{DType, Sym, Target};

use crate::harness::{Writer, at, parse, task};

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

fn avx2_assembly(text: &str) -> String {
    assembly("kernel", &parse(text), &Target::named("x86-64-v3").unwrap()).unwrap()
}

#[test]
fn a_clamp_is_two_instructions() {
    let assembly = avx2_assembly(
        "kernel() task t {
           @x: f32[8] = argument 0
           %x: f32x8 = @x[8*t]
           %least: f32x8 = 0.0
           %most: f32x8 = 6.0
           %raised: f32x8 = max(%x, %least)
           %clamped: f32x8 = min(%raised, %most)
           @x[8*t] <- %clamped
         }",
    );
    assert!(
        assembly.contains("vmaxps") && assembly.contains("vminps") && !assembly.contains("vcmp"),
        "{assembly}"
    );
}

#[test]
fn arithmetic_between_halves_stays_a_vector() {
    let assembly = avx2_assembly(
        "kernel() task t {
           @x: f16[8] = argument 0
           %half: f16x8 = @x[0]
           %wide: f32x8 = cast(%half)
           %floor: f32x8 = floor(%wide)
           %narrow: f16x8 = cast(%floor)
           @x[0] <- %narrow
         }",
    );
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
