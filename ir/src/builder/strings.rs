//! Strings while a function is built. A constant of them is two constant tensors and a builtin.

use tensmith_arith::Expr;
use tensmith_runtime::{ElementType, Strings};

use super::{Builder, Known};
use crate::{Result, Type, Value};

const FROM_PARTS: &str = "strings.from_parts";

impl Builder {
    /// **Unstable.** Strings that are known now. A run makes them without reading them.
    pub fn constant_strings(&mut self, strings: &Strings) -> Result<Value> {
        let (bytes, ends) = strings.parts();
        let parts = [self.constant(bytes.clone())?, self.constant(ends.clone())?];
        let ty = Type::array(ElementType::String, strings.shape().iter().copied());
        Ok(self.builtin(FROM_PARTS, &parts, &[], vec![ty])?[0])
    }

    /// **Unstable.** The strings that `value` is, if they are known.
    pub fn as_constant_strings(&self, value: Value) -> Option<&Strings> {
        match &self.known[value.index()] {
            Known::Strings(strings) => Some(strings),
            _ => None,
        }
    }

    /// **Unstable.** What the elements of a tensor or of strings are.
    pub fn element_type(&self, value: Value) -> Result<ElementType> {
        Ok(self.array(value)?.0)
    }

    pub(super) fn array(&self, value: Value) -> Result<(ElementType, &[Expr])> {
        let ty = self.ty(value);
        ty.as_array().ok_or_else(|| self.invalid(format!("expected a tensor, found {ty}")))
    }

    /// Remembers the result of a call that makes strings from constants.
    pub(super) fn note_constant_strings(&mut self, name: &str, inputs: &[Value], made: &[Value]) {
        if let (FROM_PARTS, &[bytes, ends], &[result]) = (name, inputs, made)
            && let Some((bytes, ends)) = self.as_constant(bytes).zip(self.as_constant(ends))
            && *self.ty(result) == Type::array(ElementType::String, ends.shape().iter().copied())
            && let Ok(strings) = Strings::from_parts(bytes.clone(), ends.clone())
        {
            self.known[result.index()] = Known::Strings(strings);
        }
    }
}
