//! The conditions on the inputs' sizes that the program was traced under, written in Python.

use tensmith_ir::{Builder, Error, Result};

use crate::argument::Arg;
use crate::nesting::Nesting;
use crate::number::{self, Number};
use crate::tokens::Tokens;

/// The binary operators, from the loosest to the tightest. Longer marks come first.
const LEVELS: &[&[(&str, &str)]] = &[
    &[("or", "or")],
    &[("and", "and")],
    &[("==", "eq"), ("!=", "ne"), ("<=", "le"), (">=", "ge"), ("<", "lt"), (">", "gt")],
    &[("|", "or")],
    &[("^", "xor")],
    &[("&", "and")],
    &[("+", "add"), ("-", "sub")],
    &[("*", "mul"), ("//", "floordiv"), ("/", "truediv"), ("%", "mod")],
];
/// The level whose operators bind just tighter than `not`.
const COMPARISONS: usize = 2;

/// Makes sure that `guard` holds of the user's inputs.
pub(crate) fn enforce(b: &mut Builder, guard: &str, inputs: &Nesting<'_, '_>) -> Result<()> {
    // Inputs are always dense here, and are given whichever layout the program was traced with. The
    // sizes of the tensor that an example was a view of stand for its strides.
    if [".stride()", ".storage_offset()", "._base."].iter().any(|part| guard.contains(part)) {
        return Ok(());
    }
    let mut parser = Parser { b, tokens: Tokens::new(guard), inputs, fault: None };
    let value = parser.expression().filter(|_| parser.tokens.is_empty());
    let value = value.ok_or_else(|| {
        parser.fault.unwrap_or_else(|| {
            Error::unsupported(format!("cannot read the guard `{guard}`"))
                .with_remedy("export the model's source with static shapes")
        })
    })?;
    let condition = value.truth(b)?;
    let message = format!("the program holds only for inputs with `{guard}`; give it such inputs");
    b.require(condition, &message.replace("{}", "{ }"), &[])
}

struct Parser<'a, 'p> {
    b: &'a mut Builder,
    tokens: Tokens<'a>,
    inputs: &'a Nesting<'a, 'p>,
    /// Why a method gave `None`, unless the text is at fault.
    fault: Option<Error>,
}

impl Parser<'_, '_> {
    fn apply(&mut self, name: &str, operands: &[Number]) -> Option<Number> {
        number::apply(self.b, name, operands).map_err(|error| self.fault = Some(error)).ok()
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<Number>) -> Option<Number> {
        self.tokens.descend()?;
        let value = parse(self);
        self.tokens.ascend();
        value
    }

    fn expression(&mut self) -> Option<Number> {
        let value = self.binary(0)?;
        if !self.tokens.eat("if") {
            return Some(value);
        }
        let test = self.binary(0)?;
        self.tokens.expect("else")?;
        let other = self.nested(Self::expression)?;
        self.apply("ite", &[test, value, other])
    }

    fn binary(&mut self, level: usize) -> Option<Number> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        if level == COMPARISONS && self.tokens.eat("not") {
            let operand = self.nested(|parser| parser.binary(level))?;
            return self.apply("not", &[operand]);
        }
        let mut left = self.binary(level + 1)?;
        let mut chain = None;
        while let Some((_, name)) = operators.iter().find(|(mark, _)| self.tokens.eat(mark)) {
            let right = self.binary(level + 1)?;
            let result = self.apply(name, &[left, right])?;
            // `a < b < c` is `a < b and b < c`.
            (chain, left) = match chain {
                _ if level != COMPARISONS => (None, result),
                None => (Some(result), right),
                Some(before) => (Some(self.apply("and", &[before, result])?), right),
            };
        }
        chain.or(Some(left))
    }

    fn unary(&mut self) -> Option<Number> {
        if self.tokens.eat("-") {
            let operand = self.nested(Self::unary)?;
            return self.apply("neg", &[operand]);
        }
        let base = self.nested(Self::atom)?;
        if !self.tokens.eat("**") {
            return Some(base);
        }
        let exponent = self.nested(Self::unary)?;
        self.apply("pow", &[base, exponent])
    }

    fn atom(&mut self) -> Option<Number> {
        if self.tokens.eat("(") {
            return self.expression().filter(|_| self.tokens.eat(")"));
        }
        if let Some(text) = self.tokens.number() {
            let whole = text.parse::<i64>().map(|value| Number::Int(value.into()));
            return whole.ok().or_else(|| text.parse().ok().map(Number::Float));
        }
        let mut name = match self.tokens.word()? {
            "L" => return self.input(),
            word @ ("True" | "False") => return Some(Number::Bool((word == "True").into())),
            word => word,
        };
        while self.tokens.eat(".") {
            name = self.tokens.word()?;
        }
        if name == "inf" {
            return Some(Number::Float(f64::INFINITY));
        }
        self.tokens.expect("(")?;
        let mut operands = vec![self.expression()?];
        while self.tokens.eat(",") {
            operands.push(self.expression()?);
        }
        self.tokens.expect(")")?;
        self.apply(name, &operands)
    }

    /// The rest of `L['past'][0].size()[2]`, or of `L['count']`.
    fn input(&mut self) -> Option<Number> {
        let mut path = Vec::new();
        loop {
            if self.tokens.eat(".size()[") {
                let axis: usize = self.tokens.number()?.parse().ok()?;
                self.tokens.expect("]")?;
                let Arg::Tensor(tensor) = self.inputs.find(&path)? else { return None };
                return self.b.dims(tensor.value).ok()?.get(axis).copied().map(Number::Int);
            } else if self.tokens.eat("[") {
                path.push(self.tokens.string().or_else(|| self.tokens.number())?);
                self.tokens.expect("]")?;
            } else if self.tokens.eat(".") {
                path.push(self.tokens.word()?);
            } else {
                let Arg::Number(number) = self.inputs.find(&path)? else { return None };
                return Some(*number);
            }
        }
    }
}
