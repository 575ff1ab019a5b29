//! The options that give the compiler operators from outside.

use std::path::{Path, PathBuf};

use tensmith_frontend::Options;
use tensmith_frontend::operators::{Call, OpConstructor};
use tensmith_ir::{Builder, Value};

use super::Compiler;
use crate::source::read_text;
use crate::{Error, Result, files};

impl Compiler {
    /// Defines an operator that Tensmith lacks by the `.tsir` function in a file, which is read at
    /// each compilation. `name` is such as `com.example.Swish` or `mylib::swish`.
    ///
    /// An attribute of a node feeds the parameter of its name, and the node's inputs feed the others
    /// in order. Compiling fails if no node has that operator. `docs/custom-operators.md` has more.
    pub fn operator(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.operators.push((name.into(), path.into()));
        self
    }

    /// **Unstable.** Has `build` make the results of each node whose operator is `name`, in a model
    /// of any format. [`operators`](crate::operators) says what it is given.
    ///
    /// The [cache](Self::cache) is then not used, and the compilation's expressions are never freed.
    ///
    /// ```
    /// use tensmith::{Compiler, Tensor};
    ///
    /// let graph = r#"
    ///     node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    ///     node { name: "y" op: "Scale" input: "x" attr { key: "factor" value { f: 3 } } }
    /// "#;
    /// let compiler = Compiler::new().shape("x", [2]).bind("Scale", |b, node| {
    ///     let [x] = node.inputs()?;
    ///     let factor = node.attributes().float("factor", 1.0)?;
    ///     Ok(vec![b.compute(&b.dims(x)?, |k, i| k.load(x, i) * factor)?])
    /// });
    /// let x = Tensor::from_vec(&[2], vec![1.0f32, 2.0])?;
    /// let outputs = compiler.compile_bytes(graph)?.run([("x", x)])?;
    /// assert_eq!(outputs.tensor("y")?.as_slice::<f32>()?, [3.0, 6.0]);
    /// # Ok::<(), tensmith::Error>(())
    /// ```
    pub fn bind(
        mut self,
        name: impl Into<String>,
        build: impl Fn(&mut Builder, &Call<'_>) -> tensmith_ir::Result<Vec<Value>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.import = self.import.with_binding(name, build);
        self
    }

    /// **Unstable.** Lets `.tsir` files name an [`Op`](tensmith_ir::Op) of your own, given its `NAME`
    /// and `from_attrs`. It has the same costs as [`bind`](Self::bind).
    pub fn register_op(mut self, name: &'static str, constructor: OpConstructor) -> Self {
        self.import = self.import.with_op(name, constructor);
        self
    }

    /// As [`operator`](Self::operator), for the function's text.
    #[doc(hidden)]
    pub fn operator_text(mut self, name: &str, text: &str) -> Self {
        self.import = self.import.with_definition(name, format!("the text for {name}"), text);
        self
    }

    /// The options for the importers, with the text that the operators' files have now.
    pub(super) fn import_options(&self) -> Result<Options> {
        self.operators.iter().try_fold(self.import.clone(), |options, (name, path)| {
            Ok(options.with_definition(name, path.display().to_string(), &read_text(path)?))
        })
    }

    pub(super) fn check_output_is_no_operator(&self, output: &Path) -> Result<()> {
        match self.operators.iter().find(|(_, path)| files::are_same(path, output)) {
            Some((name, _)) => {
                Err(Error::file(output, format!("defines {name}; name another output file")))
            }
            None => Ok(()),
        }
    }
}
