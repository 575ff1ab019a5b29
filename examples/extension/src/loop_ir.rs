//! Uses the code generator alone, on loop IR that no schedule wrote.
//!
//! A kernel can be parsed from text, as here, or filled in as the plain data of `tensmith::ir::tir`.

use tensmith::ir::tir::Code;
use tensmith::ir::{Result, Target};

/// A kernel whose tasks each turn one row of a matrix into its running sums. The total is carried
/// from each trip to the next, which no computation of the graph can say.
pub fn running_sums() -> Result<Code> {
    "kernel(rows, columns) task row {
       @x: f32[rows*columns] = argument 0
       %total: f32 = 0.0
       for column in 0..columns {
         %term: f32 = @x[row*columns + column]
         %sum: f32 = %total + %term
         %total <- %sum
         @x[row*columns + column] <- %sum
       }
     }"
    .parse()
}

/// The kernel as an ELF object that defines `running_sums`, for any linker.
pub fn object(target: &Target) -> Result<Vec<u8>, tensmith::Error> {
    let kernels = [("running_sums".to_owned(), running_sums()?.into())];
    Ok(tensmith_codegen_llvm::compile(&kernels, target, &|_| {})?.remove(0))
}

#[cfg(test)]
mod tests {
    use tensmith::Tensor;
    use tensmith_codegen_llvm::{assembly, run};

    use super::*;

    #[test]
    fn it_runs_here() -> Result<()> {
        let x = Tensor::from_slice(&[2, 3], &[1.0_f32, 2.0, 3.0, 10.0, 20.0, 30.0])?;
        let (sizes, tasks) = ([2, 3], 2);
        let after = run(&running_sums()?, &Target::host()?, &[x], &sizes, tasks)?;
        assert_eq!(after[0].to_f64s(), [1.0, 3.0, 6.0, 10.0, 30.0, 60.0]);
        Ok(())
    }

    #[test]
    fn it_compiles_for_any_target() -> tensmith::Result<()> {
        for (name, addition) in [("x86-64-v3", "vaddss"), ("aarch64", "fadd")] {
            let target = Target::named(name)?;
            assert!(assembly("running_sums", &running_sums()?, &target)?.contains(addition));
            assert!(object(&target)?.starts_with(b"\x7fELF"));
        }
        Ok(())
    }
}
