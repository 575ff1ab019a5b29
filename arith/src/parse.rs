//! The parser of infix text.

use std::str::FromStr;

use crate::node::MAX_DEPTH;
use crate::poly::Poly;
use crate::rules::FREE;
use crate::{Expr, Sym};

pub(crate) const FUNCTIONS: [&str; 4] = ["min", "max", "select", "unknown"];

/// Enough for the text of any expression.
const MAX_NESTING: u32 = MAX_DEPTH + 8;

/// Why text is not an expression. Offsets count bytes from the start of the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// Something else was found.
    #[error("expected {what} at byte {offset} of an integer expression")]
    Expected {
        /// What would have been accepted.
        what: &'static str,
        /// Where.
        offset: usize,
    },
    /// A number has more than 64 bits.
    #[error("the number at byte {offset} does not fit in 64 bits")]
    TooLarge {
        /// Where the number starts.
        offset: usize,
    },
    /// Parentheses, calls and signs nest too deeply.
    #[error("an integer expression nests more than {MAX_NESTING} levels deep at byte {offset}")]
    TooDeep {
        /// Where the limit is passed.
        offset: usize,
    },
}

impl Expr {
    /// Parses the longest expression at the start of `text`, and returns it with the rest.
    ///
    /// So that an expression can sit inside other syntax, it ends at a line break, before an
    /// operator that no operand follows, and before a `%` with a space only on its left (`n %x`).
    pub fn parse_prefix(text: &str) -> Result<(Expr, &str), ParseError> {
        let mut parser = Parser { length: text.len(), rest: text, nesting: 0 };
        Ok((parser.expression()?, parser.rest))
    }
}

impl FromStr for Expr {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Expr, ParseError> {
        let (expr, rest) = Expr::parse_prefix(text)?;
        match rest.trim_start() {
            "" => Ok(expr),
            rest => Err(ParseError::Expected {
                what: "an operator and its operand",
                offset: text.len() - rest.len(),
            }),
        }
    }
}

/// The identifier at the start of `text`.
pub(crate) fn identifier(text: &str) -> Option<&str> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    Some(&text[..end]).filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
}

/// Sums stay polynomials until they are complete: `-9223372036854775808` has parts that do not fit.
type Parsed = Result<Poly, ParseError>;

struct Parser<'a> {
    length: usize,
    rest: &'a str,
    nesting: u32,
}

impl Parser<'_> {
    fn expression(&mut self) -> Result<Expr, ParseError> {
        Ok(FREE.sum(self.disjunction()?))
    }

    fn disjunction(&mut self) -> Parsed {
        self.connected("||", Self::conjunction, Expr::any)
    }

    fn conjunction(&mut self) -> Parsed {
        self.connected("&&", Self::comparison, Expr::all)
    }

    fn connected(
        &mut self,
        connective: &'static str,
        operand: fn(&mut Self) -> Parsed,
        connect: fn(Vec<Expr>) -> Expr,
    ) -> Parsed {
        let mut operands = vec![operand(self)?];
        while let Some((_, next)) = self.continuation(&[connective], operand)? {
            operands.push(next);
        }
        Ok(match operands.len() {
            1 => operands.remove(0),
            _ => connect(operands.into_iter().map(|it| FREE.sum(it)).collect()).poly(),
        })
    }

    fn comparison(&mut self) -> Parsed {
        let left = self.sum()?;
        let relations = ["==", "!=", "<=", ">=", "<", ">"];
        let Some((relation, right)) = self.continuation(&relations, Self::sum)? else {
            return Ok(left);
        };
        let difference = &left - &right;
        let condition = match relation {
            "==" => FREE.is_zero(difference),
            "!=" => !FREE.is_zero(difference),
            ">=" => FREE.non_negative(difference),
            ">" => FREE.non_negative(difference.plus(-1)),
            "<=" => FREE.non_negative(-&difference),
            _ => FREE.non_negative((-&difference).plus(-1)),
        };
        Ok(condition.poly())
    }

    fn sum(&mut self) -> Parsed {
        let mut terms = vec![self.product()?];
        while let Some((sign, term)) = self.continuation(&["+", "-"], Self::product)? {
            terms.push(if sign == "-" { -&term } else { term });
        }
        Ok(Poly::sum(terms))
    }

    fn product(&mut self) -> Parsed {
        let mut left = self.operand()?;
        while !self.at_value_name()
            && let Some((operator, right)) = self.continuation(&["*", "/", "%"], Self::operand)?
        {
            left = match operator {
                "*" => &left * &right,
                "/" => (FREE.sum(left) / FREE.sum(right)).poly(),
                _ => (FREE.sum(left) % FREE.sum(right)).poly(),
            };
        }
        Ok(left)
    }

    fn at_value_name(&self) -> bool {
        let next = self.rest.trim_start_matches([' ', '\t']);
        next.len() < self.rest.len() && next.starts_with('%') && !next.starts_with("% ")
    }

    /// One of `operators` and its right operand. Consumes nothing unless both are there.
    fn continuation(
        &mut self,
        operators: &[&'static str],
        operand: fn(&mut Self) -> Parsed,
    ) -> Result<Option<(&'static str, Poly)>, ParseError> {
        let start = self.rest;
        if let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            match operand(self) {
                Ok(right) => return Ok(Some((operator, right))),
                Err(ParseError::Expected { .. }) => {}
                Err(limit) => return Err(limit),
            }
        }
        self.rest = start;
        Ok(None)
    }

    fn operand(&mut self) -> Parsed {
        if self.nesting == MAX_NESTING {
            return Err(ParseError::TooDeep { offset: self.offset() });
        }
        self.nesting += 1;
        let operand = self.unary();
        self.nesting -= 1;
        operand
    }

    fn unary(&mut self) -> Parsed {
        if self.eat("-") {
            Ok(-&self.operand()?)
        } else if self.eat("!") {
            Ok((!FREE.sum(self.operand()?)).poly())
        } else if self.eat("(") {
            let inner = self.disjunction()?;
            self.expect(")", "`)`")?;
            Ok(inner)
        } else if self.eat("$") {
            Ok(Expr::from(Sym::int(&self.name()?)).poly())
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            self.number()
        } else if let Some(function) = identifier(self.rest).filter(|it| FUNCTIONS.contains(it)) {
            self.rest = &self.rest[function.len()..];
            Ok(self.call(function)?.poly())
        } else {
            Ok(Expr::from(Sym::size(&self.name()?)).poly())
        }
    }

    fn call(&mut self, function: &str) -> Result<Expr, ParseError> {
        self.expect("(", "`(`")?;
        let result = match function {
            "min" => self.expression()?.minimum(self.next_argument()?),
            "max" => self.expression()?.maximum(self.next_argument()?),
            "select" => self.expression()?.select(self.next_argument()?, self.next_argument()?),
            _ => Expr::unknown(),
        };
        self.expect(")", "`)`")?;
        Ok(result)
    }

    fn next_argument(&mut self) -> Result<Expr, ParseError> {
        self.expect(",", "`,`")?;
        self.expression()
    }

    fn number(&mut self) -> Parsed {
        let end = self.rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(self.rest.len());
        let (digits, rest) = self.rest.split_at(end);
        let value: u64 =
            digits.parse().map_err(|_| ParseError::TooLarge { offset: self.offset() })?;
        self.rest = rest;
        Ok(Poly::constant(value.into()))
    }

    fn name(&mut self) -> Result<String, ParseError> {
        if let Some(word) = identifier(self.rest) {
            self.rest = &self.rest[word.len()..];
            return Ok(word.into());
        }
        self.expect("\"", "a number, a name or `(`")?;
        let mut name = String::new();
        loop {
            match self.next_char().ok_or_else(|| self.expected("a closing quote"))? {
                '"' => return Ok(name),
                '\\' => name.push(self.escape().ok_or_else(|| self.expected("an escape"))?),
                c => name.push(c),
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let Some(code) = self.rest.strip_prefix("u{") else {
            return self.next_char().filter(|c| matches!(c, '"' | '\\'));
        };
        let (digits, rest) = code.split_once('}')?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    }

    fn next_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// Skips blanks, then `token` if it is next.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str, what: &'static str) -> Result<(), ParseError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn expected(&self, what: &'static str) -> ParseError {
        ParseError::Expected { what, offset: self.offset() }
    }

    fn offset(&self) -> usize {
        self.length - self.rest.len()
    }
}
