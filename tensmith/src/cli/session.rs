//! From the flags to a compiler, or to a model with its inputs.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use tensmith_runtime::vulkan::DeviceKind;

use super::args::{Build, Call, Source};
use super::inputs::{self, Feed};
use super::note;
use crate::format::Format;
use crate::pipeline::ALL_PASSES;
use crate::{Compiler, Error, Model, Result};

const BAR_STEPS: u64 = 1000;

/// A compiler with the options for reading the model.
pub(super) fn importer(source: &Source) -> Compiler {
    let mut compiler = Compiler::new().feed(&source.feed).fetch(&source.fetch);
    for (input, dims) in &source.shape {
        compiler = compiler.shape(input, dims.clone());
    }
    for (name, path) in &source.operator {
        compiler = compiler.operator(name, path);
    }
    for (input, output) in &source.state {
        compiler = compiler.state(input, output);
    }
    source.signature.iter().fold(compiler, Compiler::signature)
}

/// A compiler with every option. On a terminal it shows its progress, until it is dropped.
pub(super) fn compiler(source: &Source, build: &Build) -> Compiler {
    let compiler =
        build.target.iter().fold(importer(source), Compiler::target).checked(build.checked);
    let compiler = build.weights.into_iter().fold(compiler, Compiler::weights);
    let compiler = build.cache_dtype.into_iter().fold(compiler, Compiler::cache_dtype);
    let mut compiler = build.records.iter().fold(compiler, Compiler::records);
    for (dim, size) in &build.typical {
        compiler = compiler.typical(dim, *size as usize);
    }
    let dumped = build.dump_after.clone();
    if !dumped.is_empty() {
        compiler.after_pass(move |pass, function| {
            // That name stands for several passes, the last of which has just been shown.
            let is_repeat = pass == "fuse-and-schedule";
            if dumped.iter().any(|name| name == pass || (name == ALL_PASSES && !is_repeat)) {
                note(format_args!("# after {pass}\n{function:#}"));
            }
        })
    } else if tracing::enabled!(tracing::Level::INFO) {
        compiler
    } else {
        let bar = progress_bar();
        compiler.on_progress(move |progress| {
            // Ticking takes a thread, which a tight limit on memory may not allow.
            if !bar.is_hidden() {
                bar.enable_steady_tick(Duration::from_millis(100));
            }
            bar.set_position((progress.fraction * BAR_STEPS as f64) as u64);
            bar.set_message(progress.step.to_owned());
        })
    }
}

/// Likewise, for a model that is then called.
pub(super) fn compiler_for(call: &Call) -> Compiler {
    call.device.iter().fold(compiler(&call.source, &call.build), Compiler::device)
}

/// A bar that is drawn only on a terminal, and leaves no trace.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>3} {bar:30} {wide_msg}");
    ProgressBar::new(BAR_STEPS)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

/// Whether the model is an artifact, in which case no flag may say how to compile it.
pub(super) fn is_artifact(source: &Source, build: Option<&Build>) -> Result<bool> {
    if Format::of(&source.model)? != Format::Artifact {
        return Ok(false);
    }
    let flags = [
        ("--shape", !source.shape.is_empty()),
        ("--feed", !source.feed.is_empty()),
        ("--fetch", !source.fetch.is_empty()),
        ("--signature", source.signature.is_some()),
        ("--operator", !source.operator.is_empty()),
        ("--state", !source.state.is_empty()),
        ("--target", build.is_some_and(|build| build.target.is_some())),
        ("--weights", build.is_some_and(|build| build.weights.is_some())),
        ("--cache-dtype", build.is_some_and(|build| build.cache_dtype.is_some())),
        ("--typical", build.is_some_and(|build| !build.typical.is_empty())),
        ("--checked", build.is_some_and(|build| build.checked)),
        ("--records", build.is_some_and(|build| build.records.is_some())),
        ("--dump-after", build.is_some_and(|build| !build.dump_after.is_empty())),
    ];
    match flags.iter().find(|(_, is_given)| *is_given) {
        None => Ok(true),
        Some((flag, _)) => Err(Error::file(
            &source.model,
            format!("is already compiled; give {flag} to `tensmith compile`"),
        )),
    }
}

/// Loads or compiles the model, and reads or makes its inputs.
pub(super) fn prepare(call: &Call) -> Result<(Model, Feed)> {
    let Call { source, build, .. } = call;
    let (model, feed) = if is_artifact(source, Some(build))? {
        let model = Model::load(&source.model)?;
        call.device.iter().try_for_each(|device| model.set_device(device))?;
        let feed = inputs::gather(call, model.signature())?;
        (model, feed)
    } else {
        // The inputs come before the passes, so that a mistyped path does not cost a compilation.
        let mut feed = None;
        let mut gather = |function: &_| {
            feed = Some(inputs::gather(call, &crate::signature(function)?)?);
            Ok(())
        };
        let compiler = compiler_for(call).cache(!call.no_cache);
        let model =
            compiler.compile_source(crate::source::Source::Path(&source.model), &mut gather)?;
        let feed = feed.map_or_else(|| inputs::gather(call, model.signature()), Ok)?;
        (model, feed)
    };
    if let Some(device) = model.device()?.filter(|device| device.kind == DeviceKind::Software) {
        tracing::warn!("{device} is no GPU: it runs the kernels on the CPU, and slowly");
    }
    model.set_threads(call.threads.map_or(0, usize::from));
    Ok((model, feed))
}
