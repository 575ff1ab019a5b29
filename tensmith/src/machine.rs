//! Measuring what this machine can do at best, for profiles and benchmarks.
//!
//! The probes are kernels in the loop IR, so they use the instructions and the threads that a
//! model's kernels do, however Tensmith itself was built.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{
    Address, Buffer, BufferId, Code, Kernel, Rvalue, Stmt, Storage, Var, VarType,
};
use tensmith_ir::{Builder, Expr, Sym, Target, TensorType, Type};
use tensmith_passes::Options;

use crate::{DType, Model, Result, Tensor, pipeline};

const INPUT: BufferId = BufferId(0);
const OUTPUT: BufferId = BufferId(1);
/// Enough for every thread to have several.
const TASKS: usize = 256;
/// For each thread. They take about half a millisecond, so that on a busy machine some run still
/// goes undisturbed.
const MULTIPLY_TRIPS: usize = 1 << 10;
/// Enough for a launch to use every thread.
const CLAIMED_CYCLES: usize = 1 << 30;
/// A run reads one block, and the next run the next. Together they overflow any last-level cache.
const BLOCK_BYTES: usize = 32 << 20;
const BLOCKS: usize = 16;
/// A core's prefetchers need several streams to keep memory busy.
const READ_STREAMS: usize = 4;
/// A probe is repeated for this long, and its best time counts.
const PROBE_TIME: Duration = Duration::from_millis(200);

/// The best rate of `f32` multiplications and additions on this many threads, in GFLOP/s.
pub fn peak_gflops(threads: usize) -> Result<f64> {
    let target = Target::host()?;
    let lanes = target.vector_bytes / DType::F32.size();
    // Enough independent chains to hide the latency, and few enough to stay in registers.
    let chains = target.vector_registers * 3 / 4;
    let mut probe = Probe::new(DType::F32, lanes);
    let vectors: Vec<_> = (0..=chains).map(|n| probe.load((n * lanes).into())).collect();
    let (factor, sums) = (vectors[0], &vectors[1..]);
    let trips = MULTIPLY_TRIPS * threads;
    probe.repeat(trips, |probe, _| {
        for &sum in sums {
            probe.assign(sum, Rvalue::MulAdd(sum, factor, factor));
        }
    });
    let input = Tensor::from_vec(&[vectors.len() * lanes], vec![0.5f32; vectors.len() * lanes])?;
    let seconds = probe.best_seconds(sums, &[input], target, threads)?;
    Ok((2 * lanes * chains * trips * TASKS) as f64 / seconds / 1e9)
}

/// The best rate of reading memory that is in no cache on this many threads, in GB/s.
pub fn peak_gb_per_s(threads: usize) -> Result<f64> {
    let target = Target::host()?;
    let (lanes, stream_bytes) = (target.vector_bytes, BLOCK_BYTES / TASKS / READ_STREAMS);
    let mut probe = Probe::new(DType::U8, lanes);
    let sums: Vec<_> = (0..READ_STREAMS).map(|_| probe.declare(Rvalue::Const(0))).collect();
    probe.repeat(stream_bytes / lanes, |probe, trip| {
        for (stream, &sum) in sums.iter().enumerate() {
            let start = (probe.code.task + stream * TASKS) * stream_bytes;
            let next = probe.load(start + trip * lanes);
            probe.assign(sum, Rvalue::Binary(BinaryOp::Add, sum, next));
        }
    });
    // Pages of zeros that were never written would all be one page.
    let ones = vec![1u8; BLOCK_BYTES];
    let blocks = (0..BLOCKS).map(|_| Tensor::from_slice(&[BLOCK_BYTES], &ones));
    let blocks = blocks.collect::<Result<Vec<_>, _>>()?;
    Ok(BLOCK_BYTES as f64 / probe.best_seconds(&sums, &blocks, target, threads)? / 1e9)
}

/// A kernel in the making, whose variables all have one type.
struct Probe {
    code: Code,
    vector: VarType,
}

impl Probe {
    fn new(dtype: DType, lanes: usize) -> Self {
        let (sizes, buffers, vars, body) = Default::default();
        let code = Code { sizes, task: Sym::size("t0"), buffers, vars, body };
        Self { code, vector: VarType { dtype, lanes } }
    }

    fn declare(&mut self, value: Rvalue) -> Var {
        let var = Var(self.code.vars.len());
        self.code.vars.push(self.vector);
        self.code.body.push(Stmt::Let(var, value));
        var
    }

    fn load(&mut self, offset: Expr) -> Var {
        self.declare(Rvalue::Load(Address { buffer: INPUT, offset }, None))
    }

    fn assign(&mut self, var: Var, value: Rvalue) {
        let value = self.declare(value);
        self.code.body.push(Stmt::Assign(var, value));
    }

    fn repeat(&mut self, trips: usize, body: impl FnOnce(&mut Self, Sym)) {
        let (trip, start) = (Sym::size("k0"), self.code.body.len());
        body(self, trip);
        let body = self.code.body.split_off(start);
        self.code.body.push(Stmt::For(trip, 0.into(), trips.into(), body));
    }

    /// Stores `results`, so that the work is not dead, and times the kernel on each input in turn.
    fn best_seconds(
        mut self,
        results: &[Var],
        inputs: &[Tensor],
        target: Target,
        threads: usize,
    ) -> Result<f64> {
        let VarType { dtype, lanes } = self.vector;
        for (position, &result) in results.iter().enumerate() {
            let offset = (self.code.task * results.len() + position) * lanes;
            self.code.body.push(Stmt::Store(Address { buffer: OUTPUT, offset }, result, None));
        }
        let output_len = TASKS * results.len() * lanes;
        self.code.buffers = [(INPUT, inputs[0].len()), (OUTPUT, output_len)]
            .map(|(id, len)| Buffer { dtype, len: len.into(), storage: Storage::Argument(id.0) })
            .into();
        let kernel = Kernel {
            name: "probe".to_owned(),
            code: Arc::new(self.code),
            sizes: Vec::new(),
            tasks: TASKS.into(),
            scratch_bytes: 0.into(),
            work: CLAIMED_CYCLES.into(),
            flops: 0.into(),
        };
        let mut b = Builder::new("probe");
        let x = b.input("x", Type::Tensor(TensorType::of(&inputs[0])))?;
        let y = b.launch(Arc::new(kernel), &[x], vec![Type::tensor(dtype, [output_len])])?[0];
        let function = b.finish([("y".to_owned(), y)])?;
        let model = Model::from_program(
            pipeline::Compilation::new(Options::new(target)).assemble(&function)?,
        )?;
        model.set_threads(threads);

        let (began, mut best) = (Instant::now(), Duration::MAX);
        for input in inputs.iter().cycle() {
            let start = Instant::now();
            model.run([("x", input.clone())])?;
            best = best.min(start.elapsed());
            if began.elapsed() >= PROBE_TIME {
                break;
            }
        }
        Ok(best.as_secs_f64())
    }
}
