//! What a GPU can do at best, measured by two small kernels.

use std::time::Duration;

use crate::{Compiler, Result, RunOptions, Tensor};

/// A probe's work grows until it takes this long.
const ENOUGH_TIME: Duration = Duration::from_millis(10);
const GROWTH: u64 = 4;
/// With so many, the reading probe goes through 256 MB, which no GPU's cache holds.
const MAX_TASKS: u64 = 1 << 14;
const INVOCATIONS: u64 = 256;
const RUNS: usize = 3;

/// Two independent vectors, each multiplied and added twice in each of 64 trips.
const MULTIPLY: &str = "
    %a: f32x4 = @all[4*i]
    %b: f32x4 = @all[4*i + 1024]
    %c: f32x4 = @all[4*i + 2048]
    for trip in 0..64 {
      %a1: f32x4 = mul_add(%a, %c, %c)
      %b1: f32x4 = mul_add(%b, %c, %c)
      %a2: f32x4 = mul_add(%a1, %c, %c)
      %b2: f32x4 = mul_add(%b1, %c, %c)
      %a <- %a2
      %b <- %b2
    }";
const FLOPS_PER_INVOCATION: u64 = 2 * 4 * 4 * 64;

const READ: &str = "
    %w: f32x4 = @all[4096*t + 4*i]
    %x: f32x4 = @all[4096*t + 4*i + 1024]
    %y: f32x4 = @all[4096*t + 4*i + 2048]
    %z: f32x4 = @all[4096*t + 4*i + 3072]
    %a: f32x4 = %w + %x
    %b: f32x4 = %y + %z";
const BYTES_PER_INVOCATION: u64 = 4 * 16;

/// The best rates of `f32` arithmetic and of reading memory on a device, in GFLOP/s and GB/s.
pub(super) fn measure(device: usize) -> Result<[f64; 2]> {
    let rate = |body, amount: u64| {
        Ok::<_, crate::Error>(amount as f64 * invocations_per_ns(device, body)?)
    };
    Ok([rate(MULTIPLY, FLOPS_PER_INVOCATION)?, rate(READ, BYTES_PER_INVOCATION)?])
}

/// `body` reads scratch memory, whose contents do not matter, and leaves the vectors `%a` and `%b`.
fn invocations_per_ns(device: usize, body: &str) -> Result<f64> {
    let text = format!(
        "func probe(%size: u8[n]) {{
           %y: f32[1] = launch probe \"probe\" () sizes [n] tasks n scratch 16384*n
           return y = %y
         }}
         kernel probe(n) task t {{
           @y: f32[1] = argument 0
           @all: f32[4096*n] = scratch from 0
           workgroup i < {INVOCATIONS} narrow if 1
           {body}
           %both: f32x4 = %a + %b
           %sum: f32 = reduce_sum(%both)
           %rare: f32 = 1.2345
           %is_rare: bool = %sum == %rare
           @y[0] <- %sum where %is_rare
         }}"
    );
    let function = tensmith_ir::parse_trusted(&text, &tensmith_ops::registry())?;
    let model =
        Compiler::new().target("vulkan").device(device.to_string()).compile_function(function)?;
    let mut tasks = 1;
    loop {
        let size = Tensor::zeros(crate::DType::U8, &[tasks as usize])?;
        let mut best = Duration::MAX;
        for _ in 0..RUNS {
            let outputs =
                model.run_with([("size", size.clone())], &RunOptions::default().profile(true))?;
            best = best.min(outputs.profile()[0].duration);
        }
        if best >= ENOUGH_TIME || tasks >= MAX_TASKS {
            return Ok((tasks * INVOCATIONS) as f64 / best.as_nanos().max(1) as f64);
        }
        tasks *= GROWTH;
    }
}
