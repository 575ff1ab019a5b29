//! The tokens of the Python text in which the file writes sizes and guards.

/// How deep an expression may nest.
const MAX_DEPTH: usize = 100;

/// What is left of a text. Each method skips white space, and takes nothing if it fails.
pub(crate) struct Tokens<'t> {
    rest: &'t str,
    depth: usize,
}

impl<'t> Tokens<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { rest: text, depth: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.trim_start().is_empty()
    }

    /// Takes a mark or a whole keyword, if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        let is_cut = |rest: &&str| token.ends_with(is_in_word) && rest.starts_with(is_in_word);
        let rest = self.rest.trim_start().strip_prefix(token).filter(|rest| !is_cut(rest));
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    pub fn word(&mut self) -> Option<&'t str> {
        self.take(|before, next| is_in_word(next) && (before.is_some() || !next.is_ascii_digit()))
    }

    /// An unsigned integer or float.
    pub fn number(&mut self) -> Option<&'t str> {
        self.take(|before, next| match next {
            '0'..='9' => true,
            '.' | 'e' => before.is_some(),
            '+' | '-' => before == Some('e'),
            _ => false,
        })
    }

    /// The text between quotes.
    pub fn string(&mut self) -> Option<&'t str> {
        let rest = self.rest.trim_start();
        let quote = rest.chars().next().filter(|mark| matches!(mark, '\'' | '"'))?;
        let (text, rest) = rest[1..].split_once(quote)?;
        self.rest = rest;
        Some(text)
    }

    /// Goes one level deeper, unless that is too deep.
    pub fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    fn take(&mut self, follows: impl Fn(Option<char>, char) -> bool) -> Option<&'t str> {
        let (text, mut before) = (self.rest.trim_start(), None);
        let end = text.find(|next| !follows(before.replace(next), next)).unwrap_or(text.len());
        (end > 0).then(|| {
            self.rest = &text[end..];
            &text[..end]
        })
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}
