//! Branches and loops. The builder infers their types; those in the text are only checked.

use tensmith_arith::Expr;

use super::Parser;
use crate::{Builder, LoopStep, Result, Value};

impl Parser<'_> {
    pub(super) fn branch(&mut self, b: &mut Builder, line: usize) -> Result<Vec<Value>> {
        let condition = self.expr()?;
        self.source(b, line)?;
        b.both_branches(condition, &mut |b, taken| {
            if !taken {
                self.cursor.expect("else")?;
            }
            self.scoped(|this| {
                let results = this.region(b)?;
                this.cursor.expect("}").map(|()| results)
            })
        })
    }

    pub(super) fn repeat(&mut self, b: &mut Builder, line: usize) -> Result<Vec<Value>> {
        let index = self.new_symbol()?;
        self.cursor.expect("<")?;
        let limit = self.expr()?;
        let carried = self.list("(", ")", |this| {
            let param = this.declared()?;
            this.cursor.expect("=")?;
            Ok((param, this.value()?))
        })?;
        let (params, initial): (Vec<_>, Vec<_>) = carried.into_iter().unzip();
        self.source(b, line)?;
        let guess = self.scoped(|this| {
            let guesses = params.iter().zip(&initial).map(|(param, &value)| match &param.ty {
                Some(ty) => Ok(this.patterns(b, std::slice::from_ref(ty))?.remove(0)),
                None => Ok(b.ty(value).clone()),
            });
            guesses.collect()
        })?;
        // The body is read again whenever the carried types turn out to be more general.
        let (body, earlier_launches) = (self.cursor, self.launches.len());
        b.whole_loop(limit, &initial, guess, &mut |b, trip, values| {
            self.cursor = body;
            self.launches.truncate(earlier_launches);
            self.scoped(|this| {
                this.symbols.insert(index, trip);
                this.define(b, &params, values, true)?;
                let carried = this.region(b)?;
                let again = if this.cursor.eat("while") { this.expr()? } else { Expr::from(true) };
                this.cursor.expect("}").map(|()| LoopStep { again, carried })
            })
        })
    }

    /// A region, up to the end of the values that it yields.
    fn region(&mut self, b: &mut Builder) -> Result<Vec<Value>> {
        self.cursor.expect("{")?;
        self.nodes(b, "yield")?;
        let mut results = Vec::new();
        while if results.is_empty() { self.cursor.is_at("%") } else { self.cursor.eat(",") } {
            results.push(self.value()?);
        }
        Ok(results)
    }
}
