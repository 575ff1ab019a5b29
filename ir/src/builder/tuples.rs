//! Tuples, and taking them apart.

use super::{Builder, Known, MAX_NESTING};
use crate::{Error, NodeKind, Result, Type, Value};

/// A tuple of two copies of a tuple doubles its type, so there has to be a limit.
const MAX_TUPLE_PARTS: usize = 1024;

impl Builder {
    /// A tuple of `fields`.
    pub fn tuple(&mut self, fields: &[Value]) -> Result<Value> {
        let mut room = MAX_TUPLE_PARTS;
        if !fields.iter().all(|&field| fits(self.ty(field), 1, &mut room)) {
            let cause = format!(
                "a tuple has more than {MAX_TUPLE_PARTS} parts, or nests more than {MAX_NESTING} deep"
            );
            return Err(Error::limit(cause).at(&self.source));
        }
        let ty = Type::Tuple(fields.iter().map(|&field| self.ty(field).clone()).collect());
        self.push_one(NodeKind::Tuple, fields, ty, Known::Fields(fields.into()))
    }

    /// One field of a tuple.
    pub fn field(&mut self, tuple: Value, index: usize) -> Result<Value> {
        let ty = match self.ty(tuple) {
            Type::Tuple(fields) if index < fields.len() => fields[index].clone(),
            other => return Err(self.invalid(format!("{other} has no field {index}"))),
        };
        match &self.known[tuple.index()] {
            Known::Fields(fields) if self.folds => Ok(fields[index]),
            _ => self.push_one(NodeKind::Field(index), &[tuple], ty, Known::Nothing),
        }
    }

    /// The values inside a tuple, at any depth; `value` itself if it is no tuple.
    #[doc(hidden)]
    pub fn leaves(&mut self, value: Value) -> Result<Vec<Value>> {
        let Type::Tuple(fields) = self.ty(value) else { return Ok(vec![value]) };
        let mut leaves = Vec::new();
        for index in 0..fields.len() {
            let field = match &self.known[value.index()] {
                Known::Fields(fields) => fields[index],
                _ => self.field(value, index)?,
            };
            leaves.extend(self.leaves(field)?);
        }
        Ok(leaves)
    }

    /// The next of `leaves`, nested in tuples as `form` is.
    #[doc(hidden)]
    pub fn gather(
        &mut self,
        form: &Type,
        leaves: &mut dyn Iterator<Item = Value>,
    ) -> Result<Value> {
        let Type::Tuple(forms) = form else {
            return leaves.next().ok_or_else(|| Error::internal("a tuple lacks a field"));
        };
        let fields: Result<Vec<Value>> = forms.iter().map(|ty| self.gather(ty, leaves)).collect();
        self.tuple(&fields?)
    }
}

fn fits(ty: &Type, depth: usize, room: &mut usize) -> bool {
    let Some(rest) = room.checked_sub(1) else { return false };
    *room = rest;
    match ty {
        Type::Tuple(fields) => {
            depth < MAX_NESTING && fields.iter().all(|field| fits(field, depth + 1, room))
        }
        _ => true,
    }
}
