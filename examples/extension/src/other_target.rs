//! Compiles a function that was built in Rust for a CPU that this machine may not be.

use std::path::Path;

use tensmith::ir::{Builder, Expr, Sym, Type};
use tensmith::{Compiler, DType, Result};
use tensmith_ops::Softmax;

/// Writes an artifact that takes the softmax of each row of `x`.
pub fn write_softmax(target: &str, artifact: &Path) -> Result<()> {
    let mut b = Builder::new("softmax");
    let x = b.input("x", Type::tensor(DType::F32, [Expr::from(Sym::size("rows")), 4.into()]))?;
    let y = b.op(Softmax { axis: 1 }, &[x])?;
    let function = b.finish([("y".to_owned(), y)])?;
    Compiler::new().target(target).compile_function_to_file(function, artifact)
}

#[cfg(test)]
mod tests {
    use tensmith::ir::Target;
    use tensmith::runtime::Error;
    use tensmith::{Model, Tensor};

    use super::*;

    #[test]
    fn each_artifact_runs_on_its_own_kind_of_cpu_and_no_other() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let (mut run, mut refused) = (0, 0);
        for target in ["x86-64-v2", "aarch64"] {
            let artifact = folder.path().join(target);
            write_softmax(target, &artifact)?;
            let loaded = Model::load(&artifact);
            if Target::named(target)?.arch == Target::host()?.arch {
                let outputs = loaded?.run([("x", Tensor::zeros(DType::F32, &[2, 4])?)])?;
                assert_eq!(outputs.tensor("y")?.to_f64s(), [0.25; 8]);
                run += 1;
            } else {
                assert!(matches!(loaded, Err(Error::UnsupportedCpu { .. })), "{loaded:?}");
                refused += 1;
            }
        }
        assert_eq!((run, refused), (1, 1));
        Ok(())
    }
}
