//! Tests of the passes, on the text form.

mod bindings;
mod contractions;
mod graph;
mod modules;
mod plans;
mod quantized;

use tensmith_ir::{Function, Result, Target};
use tensmith_passes::{Options, run_pass};

fn try_after(passes: &str, text: &str) -> Result<Function> {
    let options = Options::new(Target::named("x86-64-v3")?);
    passes
        .split(',')
        .try_fold(tensmith_ir::parse(text, &tensmith_ops::registry())?, |function, name| {
            run_pass(name, function, &options)
        })
}

/// The function after the passes, which have commas between them.
#[track_caller]
fn after(passes: &str, text: &str) -> Function {
    try_after(passes, text).unwrap_or_else(|error| panic!("{error}"))
}
