//! One node.

use super::{Declared, Parser};
use crate::{Attr, Builder, Error, Result, Type, Value};

impl Parser<'_> {
    pub(super) fn node(&mut self, b: &mut Builder) -> Result<()> {
        let line = self.cursor.line();
        let declared = match self.cursor.is_at("%") {
            true => self.list("", "=", Self::declared)?,
            false => Vec::new(),
        };
        let start = self.cursor.here();
        let keyword = self.cursor.word();
        let results = match keyword {
            "if" => self.branch(b, line)?,
            "loop" => self.repeat(b, line)?,
            "check" => {
                let condition = self.expr()?;
                let message = match self.cursor.eat("else") {
                    true => self.cursor.string()?,
                    false => format!("`{condition}` does not hold"),
                };
                let shown = if self.cursor.is_at("(") { self.exprs("(", ")")? } else { Vec::new() };
                self.source(b, line)?;
                b.check(condition, &message, &shown).map(|()| Vec::new())?
            }
            "builtin" => self.builtin(b, line, &declared)?,
            "launch" => self.launch(b, line, &declared)?,
            // A program may have registered an operator of this name.
            "fused" if self.registry.names().all(|name| name != keyword) => {
                self.group(b, line, &declared)?
            }
            name if !name.is_empty() && self.cursor.is_at("(") => self.op(b, line, name)?,
            _ => {
                self.cursor = start;
                vec![self.simple(b, line)?]
            }
        };
        self.define(b, &declared, &results, matches!(keyword, "if" | "loop"))
    }

    /// A node that has one result and no region.
    fn simple(&mut self, b: &mut Builder, line: usize) -> Result<Value> {
        if self.cursor.eat("compute") {
            self.compute(b, line)
        } else if self.cursor.eat("constant") {
            let tensor = self.tensor()?;
            self.source(b, line)?;
            b.constant(tensor)
        } else if self.cursor.eat("ints") {
            let ((dtype, shape), elements) = (self.static_type()?, self.exprs("{", "}")?);
            self.source(b, line)?;
            b.ints(dtype, &shape, &elements)
        } else if self.cursor.is_at("shape") || self.cursor.is_at("scalar") {
            let ty = self.ty()?;
            self.source(b, line)?;
            b.sizes(self.resolve_type(&ty)?)
        } else if self.cursor.eat("reshape") {
            let (x, (), dims) = (self.value()?, self.cursor.expect("to")?, self.exprs("[", "]")?);
            self.source(b, line)?;
            if self.is_trusted { b.reinterpret(x, &dims) } else { b.reshape(x, &dims) }
        } else if self.cursor.eat("match_cast") {
            let (x, (), pattern) = (self.value()?, self.cursor.expect("as")?, self.ty()?);
            self.source(b, line)?;
            let pattern = self.patterns(b, &[pattern])?.remove(0);
            b.match_cast(x, pattern)
        } else if self.cursor.eat("field") {
            let index = self.cursor.choice("the field's number", |word| word.parse().ok())?;
            let ((), tuple) = (self.cursor.expect("of")?, self.value()?);
            self.source(b, line)?;
            b.field(tuple, index)
        } else if self.cursor.is_at("(") {
            let fields = self.list("(", ")", Self::value)?;
            self.source(b, line)?;
            b.tuple(&fields)
        } else {
            Err(self.cursor.expected("an operator and its operands, or another kind of node"))
        }
    }

    fn op(&mut self, b: &mut Builder, line: usize, name: &str) -> Result<Vec<Value>> {
        let (mut inputs, mut attrs) = (Vec::new(), Vec::<(&str, Attr)>::new());
        let mut keys = rustc_hash::FxHashSet::default();
        self.list("(", ")", |this| {
            let at = this.cursor.here();
            match this.cursor.word() {
                "" => inputs.push(this.value()?),
                key if !keys.insert(key) => {
                    return Err(at.invalid(format!("`{key}` is given twice")));
                }
                key => attrs.push((key, this.cursor.expect("=").and_then(|()| this.attr())?)),
            }
            Ok(())
        })?;
        self.source(b, line)?;
        b.apply(self.registry.build(name, &attrs)?, &inputs)
    }

    fn builtin(
        &mut self,
        b: &mut Builder,
        line: usize,
        declared: &[Declared<'_>],
    ) -> Result<Vec<Value>> {
        let (name, inputs) = (self.cursor.name()?, self.list("(", ")", Self::value)?);
        let ints = if self.cursor.is_at("[") { self.exprs("[", "]")? } else { Vec::new() };
        self.source(b, line)?;
        let types: Option<Vec<Type>> = declared.iter().map(|result| result.ty.clone()).collect();
        let types = types.ok_or_else(|| Error::invalid("a builtin's results need their types"))?;
        let types = self.patterns(b, &types)?;
        b.builtin(&name, &inputs, &ints, types)
    }
}
