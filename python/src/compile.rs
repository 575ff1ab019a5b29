//! Compiling, with the GIL released and Ctrl-C heard.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tensmith::Compiler;

use crate::errors::{exception, guarded};
use crate::interrupt::SIGNAL_INTERVAL;
use crate::model::Model;

/// A model's file, or what would be in it.
#[derive(FromPyObject)]
pub enum Source {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    shapes: Vec<(String, Vec<usize>)>,
    ranks: Vec<(String, usize)>,
    fetch: Vec<String>,
    feed: Vec<String>,
    signature: Option<String>,
    operator_files: BTreeMap<String, PathBuf>,
    operator_texts: BTreeMap<String, String>,
    target: Option<String>,
    weights: Option<String>,
    states: Vec<(String, String)>,
    cache_dtype: Option<String>,
    typical: BTreeMap<String, usize>,
    records: Option<PathBuf>,
    cache: bool,
}

impl Options {
    pub fn compiler(self) -> PyResult<Compiler> {
        let mut compiler = Compiler::new().fetch(self.fetch).feed(self.feed).cache(self.cache);
        for (input, dims) in self.shapes {
            compiler = compiler.shape(input, dims);
        }
        for (input, rank) in self.ranks {
            compiler = compiler.rank(input, rank);
        }
        for (name, path) in self.operator_files {
            compiler = compiler.operator(name, path);
        }
        for (name, text) in self.operator_texts {
            compiler = compiler.operator_text(&name, &text);
        }
        for (input, output) in self.states {
            compiler = compiler.state(input, output);
        }
        let stored = self.cache_dtype.map(|name| name.parse()).transpose().map_err(exception)?;
        compiler = stored.into_iter().fold(compiler, Compiler::cache_dtype);
        for (dim, size) in self.typical {
            compiler = compiler.typical(dim, size);
        }
        let weights =
            self.weights.as_deref().map(Compiler::weights_named).transpose().map_err(exception)?;
        compiler = weights.into_iter().fold(compiler, Compiler::weights);
        compiler = self.signature.into_iter().fold(compiler, Compiler::signature);
        compiler = self.target.into_iter().fold(compiler, Compiler::target);
        Ok(self.records.into_iter().fold(compiler, Compiler::records))
    }
}

#[pyfunction]
pub fn compile(py: Python<'_>, source: Source, options: Options) -> PyResult<Model> {
    interruptibly(py, options, |compiler| match source {
        Source::Path(path) => Model::new(compiler.program(path)?),
        Source::Bytes(bytes) => Model::new(compiler.program_from_bytes(bytes)?),
    })
}

/// Does `work` with a compiler of these options, which Ctrl-C stops.
pub fn interruptibly<T: Send>(
    py: Python<'_>,
    options: Options,
    work: impl FnOnce(Compiler) -> tensmith::Result<T> + Send,
) -> PyResult<T> {
    let interrupted = Arc::new(AtomicBool::new(false));
    let heard = interrupted.clone();
    let compiler = options.compiler()?.on_progress(move |_| {
        if heard.load(Ordering::Relaxed) {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new("interrupted"));
        }
    });
    let work = move || guarded(|| work(compiler));
    py.detach(|| {
        // The scope waits for the worker even after Ctrl-C: LLVM must not be busy when Python exits.
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            thread::Builder::new().spawn_scoped(scope, move || sender.send(work()).is_ok())?;
            loop {
                match receiver.recv_timeout(SIGNAL_INTERVAL) {
                    Ok(outcome) => return outcome,
                    Err(RecvTimeoutError::Disconnected) => unreachable!("the work is guarded"),
                    Err(RecvTimeoutError::Timeout) => Python::try_attach(|py| py.check_signals())
                        .unwrap_or(Ok(()))
                        .inspect_err(|_| interrupted.store(true, Ordering::Relaxed))?,
                }
            }
        })
    })
}
