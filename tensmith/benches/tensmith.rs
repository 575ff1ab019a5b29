//! Micro-benchmarks of generated kernels, the simplifier and the virtual machine.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;
use tensmith::ir::{Builder, Expr, Facts, Op, Sym, Type};
use tensmith::runtime::program::{Instr, IntOp, Program};
use tensmith::{Compiler, DType, Model, Tensor, machine};
use tensmith_ops::{Conv, MatMul, Softmax};

/// Values between -1 and 1 that are not all alike.
fn varied(shape: &[usize]) -> Tensor {
    let values = (0..shape.iter().product()).map(|n: usize| (n % 251) as f32 / 125.0 - 1.0);
    Tensor::from_vec(shape, values.collect()).unwrap()
}

/// A model of one operator, whose input's outermost dim is dynamic, as in a real model.
fn model_of(op: impl Op, shape: &[usize], weight: Option<&[usize]>) -> Model {
    let mut b = Builder::new("bench");
    let dims = [Sym::size("n").into()].into_iter().chain(shape[1..].iter().map(|&d| Expr::from(d)));
    let mut inputs = vec![b.input("x", Type::tensor(DType::F32, dims)).unwrap()];
    inputs.extend(weight.map(|shape| b.constant(varied(shape)).unwrap()));
    let y = b.op(op, &inputs).unwrap();
    Compiler::new().compile_function(b.finish([("y".to_owned(), y)]).unwrap()).unwrap()
}

/// What a kernel's speed is measured in.
enum Work {
    Flops(usize),
    Bytes(usize),
}

/// Times whole calls, and prints the best sample's rate beside the machine's.
fn time_kernel(
    c: &mut Criterion,
    name: &str,
    shape: &[usize],
    work: Work,
    make: impl Fn() -> Model,
) {
    let x = varied(shape);
    // A benchmark that the filter leaves out is never compiled.
    let (mut model, mut best) = (None, Duration::MAX);
    c.bench_function(name, |bencher| {
        let model = model.get_or_insert_with(&make);
        bencher.iter_custom(|calls| {
            let start = Instant::now();
            (0..calls).for_each(|_| drop(black_box(model.run([("x", x.clone())]).unwrap())));
            let elapsed = start.elapsed();
            best = best.min(elapsed.div_f64(calls as f64));
            elapsed
        });
    });
    let Some(threads) = model.map(|model| model.threads()) else { return };
    let (amount, unit, limit, peak) = match work {
        Work::Flops(flops) => (flops, "GFLOP/s", "FMA", machine::peak_gflops(threads)),
        Work::Bytes(bytes) => (bytes, "GB/s", "memory", machine::peak_gb_per_s(threads)),
    };
    let (rate, peak) = (amount as f64 / best.as_secs_f64() / 1e9, peak.unwrap());
    let percent = 100.0 * rate / peak;
    println!(
        "{name}: {rate:.1} {unit}, {percent:.0}% of the {limit} peak of {peak:.1} on {threads} threads\n"
    );
}

fn gemm(c: &mut Criterion) {
    for [rows, depth, columns] in
        [[128, 768, 768], [128, 768, 3072], [512, 512, 512], [1, 768, 3072]]
    {
        let name = format!("gemm/{rows}x{depth}x{columns}");
        let make = || model_of(MatMul, &[rows, depth], Some(&[depth, columns]));
        time_kernel(c, &name, &[rows, depth], Work::Flops(2 * rows * depth * columns), make);
    }
}

/// The work counted is a direct convolution's, so Winograd may pass the peak.
fn convolution(c: &mut Criterion) {
    for [side, channels, taps, groups] in
        [[56, 64, 3, 1], [14, 256, 3, 1], [28, 256, 1, 1], [56, 144, 3, 144]]
    {
        let kind = if groups == 1 { "conv" } else { "depthwise" };
        let name = format!("{kind}/{taps}x{taps}/{side}x{side}x{channels}");
        let (shape, weight) =
            ([1, channels, side, side], [channels, channels / groups, taps, taps]);
        let pads = || vec![Expr::from(taps / 2); 2];
        let make = || {
            let (strides, dilations) = (vec![1; 2], vec![1; 2]);
            let conv = Conv { strides, dilations, pads_before: pads(), pads_after: pads(), groups };
            model_of(conv, &shape, Some(&weight))
        };
        let flops = 2 * side * side * weight.iter().product::<usize>();
        time_kernel(c, &name, &shape, Work::Flops(flops), make);
    }
}

fn softmax(c: &mut Criterion) {
    for shape @ [rows, columns] in [[1536, 128], [64, 50257]] {
        let work = Work::Bytes(2 * rows * columns * DType::F32.size());
        let make = || model_of(Softmax { axis: 1 }, &shape, None);
        time_kernel(c, &format!("softmax/{rows}x{columns}"), &shape, work, make);
    }
}

/// Each expression meets new facts, so that no answer is remembered.
fn simplifier(c: &mut Criterion) {
    for (name, text) in [
        ("reshape", "(row*384 + column) / 32 % 12 * 32 + (row*384 + column) % 32"),
        ("tail", "min(seq - row, 4) + max(row + 4, seq) - (row*seq + column % seq) / seq"),
    ] {
        let index: Expr = text.parse().unwrap();
        let [row, column, seq] = ["row", "column", "seq"].map(Sym::size);
        let mut extent = 0;
        c.bench_function(&format!("simplify/{name}"), |bencher| {
            bencher.iter(|| {
                extent += 1;
                let mut facts = Facts::default();
                facts.bind(seq, Expr::from(extent + 1024));
                facts.bind(row, seq);
                facts.bind(column, Expr::from(384));
                facts.simplify(black_box(index))
            });
        });
    }
}

fn dispatch(c: &mut Criterion) {
    for steps in [0, 10_000] {
        let mut program = Program::default();
        let (sum, one) = (program.int(), program.literal(1));
        for _ in 0..steps {
            program.push(Instr::Int { op: IntOp::Add, dst: sum, a: one, b: one }, "");
        }
        let model = Model::from_program(program).unwrap();
        c.bench_function(&format!("vm/call_of_{steps}_steps"), |bencher| {
            bencher.iter(|| model.run(None::<(&str, Tensor)>).unwrap());
        });
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for group in [gemm, convolution, softmax, simplifier, dispatch] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
