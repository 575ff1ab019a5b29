//! `tensmith opt`: shows a model's IR after the named passes.

use std::io::{self, IsTerminal};

use clap::Args;
use tensmith_ir::{ErrorKind, Function};

use super::args::{Build, Source, pass_or};
use super::session;
use crate::compiler::on_large_stack;
use crate::format::Format;
use crate::{Error, Result};

#[derive(Args)]
pub(super) struct Opt {
    /// The passes to run, in order; `all` is the whole pipeline
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = pass_or(&[]))]
    pub passes: Vec<String>,
    /// Draw the graph in Graphviz's language, for `dot -Tsvg`
    #[arg(long)]
    pub dot: bool,
    /// Leave out the elements of large constants [default on a terminal]
    #[arg(long)]
    pub omit_weights: bool,
    /// Print every element, so that the text can be read back [default for a file or a pipe]
    #[arg(long, conflicts_with_all = ["omit_weights", "dot"])]
    pub keep_weights: bool,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub build: Build,
}

pub(super) fn opt(args: &Opt) -> Result<String> {
    let function = function(args)?;
    let omits_weights = args.omit_weights || (!args.keep_weights && io::stdout().is_terminal());
    on_large_stack(|| {
        Ok(match (args.dot, omits_weights) {
            (true, _) => tensmith_ir::dot(&function).to_string(),
            (false, true) => format!("{function:#}"),
            (false, false) => function.to_string(),
        })
    })
}

fn function(args: &Opt) -> Result<Function> {
    let passes: Vec<&str> = args.passes.iter().map(String::as_str).collect();
    let (compiler, path) = (session::compiler(&args.source, &args.build), &args.source.model);
    match compiler.import(path) {
        // Text that has kernels may be shown. No pass may see it, since passes run parts of it.
        Err(Error::Compile(refusal))
            if refusal.kind() == ErrorKind::Unsupported
                && passes.is_empty()
                && Format::of(path)? == Format::Tsir =>
        {
            let text = std::fs::read_to_string(path).map_err(Error::reading(path))?;
            on_large_stack(|| Ok(tensmith_ir::parse_trusted(&text, &tensmith_ops::registry())?))
        }
        imported => compiler.run_passes(imported?, &passes),
    }
}
