//! Respells a regular expression from RE2's syntax, which ONNX and TensorFlow use, in that of the
//! `regex` crates. The two are close, but RE2's `\d`, `\s`, `\w` and `\b` know only ASCII, and it
//! takes literally much that means something to the crates, such as `&&` and `[` inside a class.

use std::fmt::Write;

type Outcome<T = ()> = Result<T, String>;

pub(super) fn respell(pattern: &str) -> Outcome<String> {
    let mut reader = Respeller { rest: pattern, out: String::new() };
    while let Some(next) = reader.next() {
        match next {
            '\\' => reader.escape()?,
            '[' => reader.class()?,
            '{' => reader.brace(),
            '(' => reader.group()?,
            other => reader.out.push(other),
        }
    }
    Ok(reader.out)
}

struct Respeller<'p> {
    rest: &'p str,
    out: String,
}

impl<'p> Respeller<'p> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// The text before `end`, or all that is left. It moves past both.
    fn until(&mut self, end: &str) -> &'p str {
        let before;
        (before, self.rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        before
    }

    fn literal(&mut self, literal: char) {
        let _ = write!(self.out, "\\x{{{:x}}}", u32::from(literal));
    }

    fn group(&mut self) -> Outcome {
        self.out.push('(');
        if self.eat("?P<") || self.eat("?<") {
            // Names play no part in matching, but `(?<=` and `(?<!` must not pass for them.
            let name = self.until(">");
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                return Err("it looks behind, or a group has no proper name".to_owned());
            }
        } else if let Some(flags) = self.rest.strip_prefix('?')
            && !flags.trim_start_matches(['i', 'm', 's', 'U', '-']).starts_with([':', ')'])
        {
            return Err("only the flags `i`, `m`, `s` and `U` may follow `(?`".to_owned());
        }
        Ok(())
    }

    /// A brace that starts no count is itself.
    fn brace(&mut self) {
        let after = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let has_least = after.len() < self.rest.len();
        let after = after.strip_prefix(',').unwrap_or(after);
        match has_least && after.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('}') {
            true => self.out.push('{'),
            false => self.literal('{'),
        }
    }

    fn escape(&mut self) -> Outcome {
        let simple = [
            ("b", r"(?-u:\b)"),
            ("B", r"(?-u:\B)"),
            ("A", r"\A"),
            ("z", r"\z"),
            ("C", r"(?s-u:.)"),
        ];
        if let Some((_, spelling)) = simple.into_iter().find(|(name, _)| self.eat(name)) {
            self.out.push_str(spelling);
        } else if self.eat("Q") {
            self.until(r"\E").chars().for_each(|quoted| self.literal(quoted));
        } else if let Some(literal) = self.character_or_class()? {
            self.literal(literal);
        }
        Ok(())
    }

    /// What follows a backslash: the character that it stands for, or else a class, which it writes.
    fn character_or_class(&mut self) -> Outcome<Option<char>> {
        let letter = self.next().ok_or("it ends with a backslash")?;
        let unknown = || format!("`\\{letter}` is no escape that RE2 knows, or is malformed");
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let code = match letter {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => {
                let members = match letter.to_ascii_lowercase() {
                    'd' => "0-9",
                    's' => r"\t\n\f\r ",
                    _ => "0-9A-Za-z_",
                };
                let _ = write!(self.out, "[{negation}{members}]");
                return Ok(None);
            }
            'p' | 'P' => {
                let name = match self.next().ok_or_else(unknown)? {
                    '{' => self.until("}").to_owned(),
                    short => short.to_string(),
                };
                let is_negated = name.starts_with('^') != (letter == 'P');
                let members = match name.trim_start_matches('^') {
                    // To RE2, a code point that is not assigned is in no category.
                    "C" => r"\p{Cc}\p{Cf}\p{Co}".to_owned(),
                    name => format!("\\p{{{name}}}"),
                };
                let _ = write!(self.out, "[{}{members}]", if is_negated { "^" } else { "" });
                return Ok(None);
            }
            // A single digit would refer back to a group.
            '0'..='7' if letter == '0' || self.rest.starts_with(|c: char| c.is_digit(8)) => {
                let count = self.rest.chars().take(2).take_while(|c| c.is_digit(8)).count();
                let digits;
                (digits, self.rest) = self.rest.split_at(count);
                u32::from_str_radix(&format!("{letter}{digits}"), 8).ok()
            }
            'x' if self.eat("{") => u32::from_str_radix(self.until("}"), 16).ok(),
            'x' => {
                let mut digit = || self.next()?.to_digit(16);
                digit().zip(digit()).map(|(high, low)| 16 * high + low)
            }
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Some(letter.into()),
            // The codes from 7 on; `\b` is no character.
            _ => "abtnvfr".find(letter).filter(|_| letter != 'b').map(|at| 7 + at as u32),
        };
        code.and_then(char::from_u32).map(Some).ok_or_else(unknown)
    }

    fn class(&mut self) -> Outcome {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        // The first member may be `]`.
        loop {
            if let Some(name) = self.posix_class() {
                let _ = write!(self.out, "[:{name}:]");
            } else if let Some(first) = self.member()? {
                self.literal(first);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    self.out.push('-');
                    let last = self.member()?.ok_or("a range ends with a class")?;
                    self.literal(last);
                }
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn posix_class(&mut self) -> Option<&'p str> {
        let (name, rest) = self.rest.strip_prefix("[:")?.split_once(":]")?;
        let is_name = name.trim_start_matches('^').bytes().all(|byte| byte.is_ascii_lowercase());
        is_name.then(|| self.rest = rest).map(|()| name)
    }

    fn member(&mut self) -> Outcome<Option<char>> {
        match self.next().ok_or("a `[` is never closed")? {
            '\\' => self.character_or_class(),
            plain => Ok(Some(plain)),
        }
    }
}
