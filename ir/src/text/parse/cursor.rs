//! A position in the text, and the tokens that start there.

use std::fmt::Display;

use tensmith_arith::{Expr, ParseError};

use crate::text::literal::is_name_char;
use crate::{Error, Result};

const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// Reading a token first skips blanks, line breaks and comments.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'t> {
    rest: &'t str,
    /// The text from the start of the present line.
    line_text: &'t str,
    line: usize,
}

impl<'t> Cursor<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Self { rest: text, line_text: text, line: 1 }
    }

    pub(super) fn line(&self) -> usize {
        self.line
    }

    /// Says that `error` is here, unless it already has a place.
    pub(super) fn locate(&self, error: Error) -> Error {
        let column = self.line_text[..self.line_text.len() - self.rest.len()].chars().count() + 1;
        error.in_text(self.line, column)
    }

    pub(super) fn invalid(&self, cause: impl Display) -> Error {
        self.locate(Error::invalid(cause))
    }

    pub(super) fn expected(mut self, what: impl Display) -> Error {
        let found = match self.here().rest.split_whitespace().next() {
            Some(next) => format!("`{}`", next.chars().take(24).collect::<String>().escape_debug()),
            None => "the end of the text".to_owned(),
        };
        self.invalid(format!("expected {what}, found {found}"))
    }

    fn advance(&mut self, bytes: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(bytes);
        if let Some(last) = taken.rfind(LINE_ENDS) {
            self.line += taken.matches(LINE_ENDS).count() - taken.matches("\r\n").count();
            self.line_text = &self.rest[last + 1..];
        }
        self.rest = rest;
        taken
    }

    pub(super) fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'t str {
        self.advance(self.rest.find(|c| !accepts(c)).unwrap_or(self.rest.len()))
    }

    /// Moves to the next token, and gives that position.
    pub(super) fn here(&mut self) -> Self {
        loop {
            self.take_while(char::is_whitespace);
            if !self.rest.starts_with('#') {
                return *self;
            }
            self.take_while(|c| !LINE_ENDS.contains(&c));
        }
    }

    pub(super) fn is_at_end(mut self) -> bool {
        self.here().rest.is_empty()
    }

    pub(super) fn is_at(mut self, token: &str) -> bool {
        self.eat(token)
    }

    /// Takes `token` if it is next. A keyword must not be the start of a longer name.
    pub(super) fn eat(&mut self, token: &str) -> bool {
        let is_keyword = token.ends_with(|c: char| c.is_ascii_alphanumeric());
        let after = self.here().rest.strip_prefix(token);
        let found = after.is_some_and(|after| !(is_keyword && after.starts_with(is_name_char)));
        if found {
            self.advance(token.len());
        }
        found
    }

    /// As [`Cursor::eat`], for a token that would start something else on a later line.
    pub(super) fn eat_on_this_line(&mut self, token: &str) -> bool {
        { *self }.here().line == self.line && self.eat(token)
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(format!("`{token}`"))) }
    }

    /// A name without quotes; empty if none is next.
    pub(super) fn word(&mut self) -> &'t str {
        self.here();
        self.take_while(is_name_char)
    }

    /// What `lookup` gives for the next word.
    pub(super) fn choice<T>(
        &mut self,
        what: &str,
        lookup: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        let start = *self;
        lookup(self.word()).ok_or_else(|| start.expected(what))
    }

    /// The text of a number such as `-1.5e-3`, `inf` or `true`; empty if none is next.
    pub(super) fn number(&mut self) -> &'t str {
        let start = self.here().rest;
        let mut after = *self;
        after.advance(usize::from(start.starts_with('-')));
        let digits = after.take_while(is_name_char);
        let is_decimal = digits.starts_with(|c: char| c.is_ascii_digit()) && !digits.contains('x');
        if is_decimal && digits.ends_with(['e', 'E']) && after.rest.starts_with(['+', '-']) {
            after.advance(1);
            after.take_while(is_name_char);
        }
        if !digits.starts_with(|c: char| c.is_ascii_digit())
            && !["inf", "nan", "true", "false"].contains(&digits)
        {
            return "";
        }
        self.advance(start.len() - after.rest.len())
    }

    /// A name, with or without quotes.
    pub(super) fn name(&mut self) -> Result<String> {
        match self.word() {
            "" if self.rest.starts_with(['"', '\'']) => self.string(),
            "" => Err(self.expected("a name")),
            word => Ok(word.to_owned()),
        }
    }

    pub(super) fn string(&mut self) -> Result<String> {
        let start = self.here();
        let quote = ["\"", "'"].into_iter().find(|quote| self.eat(quote));
        let quote = quote.ok_or_else(|| start.expected("text in quotes"))?;
        let mut text = String::new();
        loop {
            text +=
                self.take_while(|c| !quote.starts_with(c) && c != '\\' && !LINE_ENDS.contains(&c));
            if self.rest.starts_with(quote) {
                self.advance(1);
                return Ok(text);
            }
            if !self.rest.starts_with('\\') {
                return Err(start.invalid("the quotes are not closed on this line"));
            }
            let escape = *self;
            text.push(self.escape().ok_or_else(|| escape.expected("an escape such as `\\u{a}`"))?);
        }
    }

    fn escape(&mut self) -> Option<char> {
        if !self.rest.starts_with("\\u{") {
            let escaped = self.rest.chars().nth(1).filter(|c| matches!(c, '"' | '\'' | '\\'))?;
            self.advance(2);
            return Some(escaped);
        }
        self.advance(3);
        let code = u32::from_str_radix(self.take_while(|c| c.is_ascii_hexdigit()), 16).ok()?;
        char::from_u32(code).filter(|_| self.eat("}"))
    }

    /// An integer expression in the text's own symbols.
    pub(super) fn expr(&mut self) -> Result<Expr> {
        let start = self.here();
        match Expr::parse_prefix(self.rest) {
            Ok((expr, _)) if expr.is_unknown() => {
                Err(start.locate(Error::limit("the expression is too large")))
            }
            Ok((expr, rest)) => {
                self.advance(self.rest.len() - rest.len());
                Ok(expr)
            }
            Err(ParseError::Expected { what, offset }) => {
                self.advance(offset);
                Err(self.expected(what))
            }
            Err(limit) => Err(start.locate(Error::limit(limit))),
        }
    }
}
