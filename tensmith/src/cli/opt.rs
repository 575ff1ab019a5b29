//! `tensmith opt`: shows a model's IR after the named passes.

use clap::Args;

use super::args::{ALL_PASSES, Build, Source, pass_or};
use super::session;
use crate::compiler::on_large_stack;
use crate::{Result, pipeline};

#[derive(Args)]
pub(super) struct Opt {
    /// The passes to run, in order; `all` is the whole pipeline
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = pass_or(&[]))]
    pub passes: Vec<String>,
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub build: Build,
}

pub(super) fn opt(args: &Opt) -> Result<String> {
    let mut passes = Vec::new();
    for name in &args.passes {
        match name.as_str() {
            ALL_PASSES => passes.extend(pipeline::PASSES),
            name => passes.push(name),
        }
    }
    let compiler = session::compiler(&args.source, &args.build);
    let function = compiler.run_passes(compiler.import(&args.source.model)?, &passes)?;
    on_large_stack(|| Ok(function.to_string()))
}
