//! Types, constants and attributes.

use tensmith_arith::Sym;
use tensmith_runtime::{DType, ElementType, Tensor};

use super::Parser;
use crate::text::literal;
use crate::{Attr, Error, PartialDims, PartialType, Result, TensorType, Type};

impl Parser<'_> {
    pub(super) fn dtype(&mut self) -> Result<DType> {
        self.cursor.choice("a type such as `f32`", |word| word.parse().ok())
    }

    /// A type in the text's own symbols.
    pub(super) fn ty(&mut self) -> Result<Type> {
        let sizes = |this: &mut Self| this.list("[", "]", |this| this.cursor.expr());
        Ok(if self.cursor.is_at("(") {
            Type::Tuple(self.nested(|this| this.list("(", ")", Self::ty))?)
        } else if self.cursor.eat("shape") {
            Type::Shape(sizes(self)?)
        } else if self.cursor.eat("string") {
            Type::Strings(sizes(self)?)
        } else if self.cursor.eat("map") {
            let (keys, values) = self.enclosed("<", ">", Self::keys_and_values)?;
            Type::Maps { keys, values, dims: sizes(self)? }
        } else if self.cursor.eat("scalar") {
            Type::Scalar(self.enclosed("[", "]", |this| this.cursor.expr())?)
        } else if self.cursor.eat("sequence") {
            Type::Sequence(self.enclosed("<", ">", Self::partial_type)?)
        } else if self.cursor.eat("optional") {
            self.enclosed("<", ">", |this| match this.cursor.eat("sequence") {
                true => this.enclosed("<", ">", Self::partial_type).map(Type::OptionalSequence),
                false => this.partial_type().map(Type::Optional),
            })?
        } else {
            Type::tensor(self.dtype()?, sizes(self)?)
        })
    }

    fn keys_and_values(&mut self) -> Result<(ElementType, ElementType)> {
        let key = |word: &str| word.parse::<ElementType>().ok().filter(|key| key.can_be_key());
        let keys = self.cursor.choice("`i64` or `string`", key)?;
        self.cursor.expect(",")?;
        Ok((keys, self.cursor.choice("a type such as `f32`", |word| word.parse().ok())?))
    }

    pub(super) fn enclosed<T>(
        &mut self,
        open: &str,
        close: &str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.cursor.expect(open)?;
        let inside = read(self)?;
        self.cursor.expect(close).map(|()| inside)
    }

    fn partial_type(&mut self) -> Result<PartialType> {
        let dtype = self.dtype()?;
        let dims = if self.cursor.eat("[..]") {
            PartialDims::Any
        } else if self.cursor.eat("[empty]") {
            PartialDims::Empty
        } else {
            let dim =
                |this: &mut Self| (!this.cursor.eat("?")).then(|| this.cursor.expr()).transpose();
            PartialDims::Ranked(self.list("[", "]", dim)?)
        };
        Ok(PartialType::new(dtype, dims))
    }

    /// A dtype, and dims that are numbers.
    pub(super) fn static_type(&mut self) -> Result<(DType, Vec<usize>)> {
        let at = self.cursor.here();
        let ty = TensorType::new(self.dtype()?, self.exprs("[", "]")?);
        let shape =
            ty.static_shape().ok_or_else(|| at.invalid("the dims must be numbers from 0"))?;
        Ok((ty.dtype(), shape))
    }

    /// What follows `constant`.
    pub(super) fn tensor(&mut self) -> Result<Tensor> {
        let (dtype, shape) = self.static_type()?;
        let at = self.cursor.here();
        if at.is_at("{..}") {
            let cause = Error::invalid("this text leaves out the constant's elements");
            let remedy = "print the model again with `tensmith opt --keep-weights`";
            return Err(at.locate(cause.with_remedy(remedy)));
        }
        let bytes = if self.cursor.eat("bytes") {
            self.cursor.here();
            let digits = self.cursor.take_while(|c| c.is_ascii_hexdigit());
            const_hex::decode(digits)
                .map_err(|_| at.invalid("each byte needs two hexadecimal digits"))?
        } else {
            let elements = self.list("{", "}", |this| {
                let at = this.cursor.here();
                let bits = literal::read_number(dtype, this.cursor.number());
                bits.ok_or_else(|| at.expected(format!("an element of {dtype}")))
            })?;
            elements
                .iter()
                .flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size()))
                .collect()
        };
        Tensor::from_bytes(dtype, &shape, &bytes).map_err(|error| at.locate(error.into()))
    }

    pub(super) fn attr(&mut self) -> Result<Attr> {
        if self.cursor.is_at("[") {
            return self.nested(|this| this.list("[", "]", Self::attr)).map(Attr::List);
        } else if self.cursor.eat("?") {
            return Ok(Attr::Absent);
        } else if self.cursor.is_at("'") {
            return self.cursor.string().map(Attr::Word);
        }
        let mut after = self.cursor;
        let token = match after.number() {
            "" => after.word(),
            number => number,
        };
        let is_whole = [",", ")", "]"].iter().any(|end| after.is_at(end));
        let unsigned = token.trim_start_matches('-');
        let is_integer = unsigned.bytes().all(|c| c.is_ascii_digit());
        if !is_whole || is_integer || self.symbols.contains_key(&Sym::size(unsigned)) {
            return self.expr().map(Attr::Int);
        }
        self.cursor = after;
        Ok(literal::read_number(DType::F64, token)
            .map_or(Attr::Word(token.to_owned()), Attr::Float))
    }
}
