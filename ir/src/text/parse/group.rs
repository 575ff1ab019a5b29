//! A fused group and its stages.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use tensmith_arith::{Expr, Sym};

use super::body::Tensors;
use super::cursor::Cursor;
use super::{Declared, Name, Parser};
use crate::axes::Axis;
use crate::fused::{self, Group, GroupTensor, Origin, Reduce, Stage};
use crate::symbols::Role;
use crate::{Builder, Reduction, Result, TensorType, Type, Value};

/// The tensors of a group, in the order of their numbers.
#[derive(Default)]
pub(super) struct GroupTensors(IndexMap<Name, GroupTensor, FxBuildHasher>);

impl GroupTensors {
    fn add(&mut self, at: Cursor<'_>, name: Name, ty: &Type, is_constant: bool) -> Result<()> {
        let ty =
            ty.as_tensor().ok_or_else(|| at.invalid(format!("expected a tensor, found {ty}")))?;
        match self.0.insert(name, GroupTensor { ty: ty.clone(), is_constant }) {
            Some(_) => Err(at.invalid("the group has this tensor twice")),
            None => Ok(()),
        }
    }
}

impl<'t> Parser<'t> {
    pub(super) fn group(
        &mut self,
        b: &mut Builder,
        line: usize,
        results: &[Declared<'t>],
    ) -> Result<Vec<Value>> {
        self.require_trust()?;
        let mut tensors = GroupTensors::default();
        let inputs = self.list("(", ")", |this| {
            let is_constant = this.cursor.eat("constant");
            let at = this.cursor.here();
            let name = this.value_name()?;
            this.cursor = at;
            let value = this.value()?;
            tensors.add(at, name, b.ty(value), is_constant).map(|()| value)
        })?;
        for result in results {
            self.written_tensor(&mut tensors, result.clone())?;
        }
        let arguments = tensors.0.len();
        let rows = self.cursor.eat("rows").then(|| self.expr()).transpose()?;
        self.cursor.expect("{")?;
        while self.cursor.eat("local") {
            let local = self.declared()?;
            self.written_tensor(&mut tensors, local)?;
        }
        let mut stages = Vec::new();
        while !self.cursor.eat("}") {
            stages.push(self.scoped(|this| this.stage(&tensors, inputs.len()))?);
        }
        self.source(b, line)?;
        let tensors = tensors.0.into_values().collect();
        b.fused(Arc::new(Group { tensors, arguments, stages, rows, plan: None }), &inputs)
    }

    fn written_tensor(&self, tensors: &mut GroupTensors, declared: Declared<'t>) -> Result<()> {
        let Declared { at, name, ty } = declared;
        let ty = ty.ok_or_else(|| at.invalid("what a group writes needs its type"))?;
        tensors.add(at, name, &self.resolve_type(&ty).map_err(|error| at.locate(error))?, false)
    }

    /// The number and the type of the group's tensor that is named next.
    pub(super) fn group_tensor<'g>(
        &mut self,
        tensors: &'g GroupTensors,
    ) -> Result<(usize, &'g TensorType)> {
        let at = self.cursor.here();
        let name = self.value_name()?;
        let unknown = || at.invalid(format!("the group has no `%{}`", name.text.escape_debug()));
        let (number, _, tensor) = tensors.0.get_full(&name).ok_or_else(unknown)?;
        Ok((number, &tensor.ty))
    }

    fn stage(&mut self, tensors: &GroupTensors, inputs: usize) -> Result<Stage> {
        let line = self.cursor.here().line();
        self.cursor.expect("for")?;
        let axes = self.axes()?;
        let unrolled = if self.cursor.eat("unrolled") { self.axes()? } else { Vec::new() };
        let source = self.source_or_line(line)?;
        self.cursor.expect("{")?;
        let reduce = match self.cursor.eat("total") {
            true => Some(self.scoped(|this| this.reduce(tensors))?),
            false => None,
        };

        let at = self.cursor.here();
        let (output, ty) = self.group_tensor(tensors)?;
        if output < inputs {
            return Err(at.invalid("a stage cannot write to the group's input"));
        }
        let (offset, guard) = match self.element_at()? {
            (indices, guard) if indices.len() == 1 => (indices[0], guard),
            _ => return Err(at.invalid("a stage writes at one offset")),
        };
        self.cursor.expect("=")?;
        let total = reduce.as_ref().map(|reduce| reduce.term.dtype());
        let element = self.body(Tensors::Group(tensors), Some(ty.dtype()), total)?;
        self.cursor.expect("}")?;

        let extents = |axes: &[Axis]| axes.iter().map(|&(_, extent)| extent).collect::<Vec<Expr>>();
        let reduced = reduce.as_ref().map_or(Vec::new(), |reduce| extents(&reduce.axes));
        let origin = Origin { dims: extents(&axes), extents: reduced, source };
        Ok(Stage { axes, unrolled, reduce, element, output, offset, guard, origin })
    }

    /// What follows `total`.
    fn reduce(&mut self, tensors: &GroupTensors) -> Result<Reduce> {
        self.cursor.expect("=")?;
        let kind = self.cursor.choice("a reduction", Reduction::from_word)?;
        let (axes, packing) = (self.axes()?, self.packing()?);
        if packing.is_some() {
            let at = self.cursor.here();
            self.bind_axis(at, fused::panel())?;
            self.bind_axis(at, fused::panel_column())?;
        }
        let term = self.body(Tensors::Group(tensors), None, None)?;
        Ok(Reduce { kind, axes, term, packing })
    }

    /// Such as `[i0 < n, k0 < 4]`.
    fn axes(&mut self) -> Result<Vec<Axis>> {
        self.list("[", "]", |this| {
            let at = this.cursor.here();
            let axis = this.cursor.choice("an axis such as `i0`, `r0` or `k0`", |word| {
                let mut roles = [Role::Axis, Role::ReducedAxis, Role::SplitAxis].into_iter();
                Some(roles.find(|role| role.spells(word))?.size(word[1..].parse().ok()?))
            })?;
            let ((), extent) = (this.cursor.expect("<")?, this.expr()?);
            this.bind_axis(at, axis).map(|()| (axis, extent))
        })
    }

    fn bind_axis(&mut self, at: Cursor<'t>, axis: Sym) -> Result<()> {
        match self.symbols.insert(Sym::size(axis.name()), axis.into()) {
            Some(_) => Err(at.invalid(format!("the name `{axis}` is taken"))),
            None => Ok(()),
        }
    }
}
