//! Launches, and the kernels that follow the function.
//!
//! A launch is read before its kernel, so it starts with empty code, which `link` replaces.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensmith_arith::Expr;

use super::cursor::Cursor;
use super::{Declared, Parser};
use crate::graph::{Node, NodeKind, Region};
use crate::symbols::Role;
use crate::tir::{Code, Kernel, Storage};
use crate::{Builder, Error, Function, Result, Type, Value};

/// How an expression that has overflowed is printed.
const OVERFLOWED: &str = "unknown()";

/// The name of the kernel that a launch wants, and where it says so.
pub(super) type Wanted<'t> = (Cursor<'t>, &'t str);

impl<'t> Parser<'t> {
    pub(super) fn launch(
        &mut self,
        b: &mut Builder,
        line: usize,
        declared: &[Declared<'t>],
    ) -> Result<Vec<Value>> {
        self.require_trust()?;
        self.launches.push((self.cursor.here(), self.cursor.word()));
        let (name, inputs) = (self.cursor.string()?, self.list("(", ")", Self::value)?);
        let ((), sizes) = (self.cursor.expect("sizes")?, self.exprs("[", "]")?);
        let ((), tasks) = (self.cursor.expect("tasks")?, self.expr()?);
        let scratch_bytes = if self.cursor.eat("scratch") { self.expr()? } else { 0.into() };
        let (work, flops) = (self.estimate("work")?, self.estimate("flops")?);
        self.source(b, line)?;
        let types = declared.iter().map(|result| match &result.ty {
            Some(ty) => self.resolve_type(ty),
            None => Err(Error::invalid("a launch's results need their types")),
        });
        let types = types.collect::<Result<Vec<Type>>>()?;
        let (task, (buffers, vars, body)) = (Role::Task.size(0), Default::default());
        let code = Arc::new(Code { sizes: Vec::new(), task, buffers, vars, body });
        let kernel = Kernel { name, code, sizes, tasks, scratch_bytes, work, flops };
        b.launch(Arc::new(kernel), &inputs, types)
    }

    /// An amount that may be left out, or have overflowed.
    fn estimate(&mut self, keyword: &str) -> Result<Expr> {
        if !self.cursor.eat(keyword) {
            Ok(0.into())
        } else if self.cursor.eat(OVERFLOWED) {
            OVERFLOWED.parse().map_err(Error::internal)
        } else {
            self.expr()
        }
    }

    /// Reads the kernels after `function`, and gives each of its launches the one that it names.
    pub(super) fn link(&mut self, function: &mut Function) -> Result<()> {
        let mut codes = FxHashMap::default();
        while self.cursor.is_at("kernel") {
            let at = self.cursor.here();
            self.require_trust().map_err(|error| at.locate(error))?;
            let (name, code) = self.kernel()?;
            if codes.insert(name, Arc::new(code)).is_some() {
                return Err(at.invalid(format!("two kernels are called `{name}`")));
            }
        }
        let mut launches = Vec::new();
        collect_launches(&mut function.body, &mut launches);
        for (node, &(at, name)) in launches.into_iter().zip(&self.launches) {
            let code = codes.get(name);
            let code = code.ok_or_else(|| at.invalid(format!("there is no kernel `{name}`")))?;
            attach(code, node, &function.types).map_err(|cause| at.invalid(cause))?;
        }
        Ok(())
    }
}

/// In the order of the text.
fn collect_launches<'f>(region: &'f mut Region, launches: &mut Vec<&'f mut Node>) {
    for node in &mut region.nodes {
        if matches!(node.kind, NodeKind::Launch(_)) {
            launches.push(node);
        } else {
            node.regions.iter_mut().for_each(|region| collect_launches(region, launches));
        }
    }
}

/// Gives a launch its code, if the launch passes what the code takes.
fn attach(code: &Arc<Code>, node: &mut Node, types: &[Type]) -> Result<(), String> {
    let values = node.inputs.iter().chain(&node.outputs);
    let passed: Vec<&Type> = values.map(|value| &types[value.index()]).collect();
    if let Some(other) = passed.iter().find(|ty| ty.as_tensor().is_none()) {
        return Err(format!("a launch takes and gives tensors, not {other}"));
    }
    for buffer in &code.buffers {
        let Storage::Argument(position) = buffer.storage else { continue };
        let tensor = passed.get(position).and_then(|ty| ty.as_tensor());
        if tensor.is_none_or(|tensor| tensor.dtype() != buffer.dtype) {
            let found = tensor.map_or("nothing".to_owned(), ToString::to_string);
            let dtype = buffer.dtype;
            return Err(format!(
                "the kernel's argument {position} is of {dtype}, and gets {found}"
            ));
        }
    }
    if let NodeKind::Launch(kernel) = &mut node.kind {
        let (taken, given) = (code.sizes.len(), kernel.sizes.len());
        if taken != given {
            return Err(format!("the kernel takes {taken} sizes, and gets {given}"));
        }
        Arc::make_mut(kernel).code = Arc::clone(code);
    }
    Ok(())
}
