//! Regular expressions, as the tables of a deterministic automaton that the compiler has made.
//!
//! An automaton is two inputs, both of `u16`:
//!
//! - `head`: the class of each of the 256 bytes, then the first state after each byte, then the
//!   first state at the start of a text.
//! - `table`: for each state, a row with the next state for each class, and last for the text's end.
//!
//! A state is twice its row, plus 1 if a match ended just before the byte that led to it. State 0
//! can never lead to a match.

use std::ops::Range;

use crate::builtins::pace::Pace;
use crate::builtins::{Args, Table};
use crate::error::invalid;
use crate::memory::{reserve, vector_for};
use crate::{Result, Tensor, Value};

/// | Name | Inputs | Result |
/// |---|---|---|
/// | `strings.matches` | strings, automaton | `bool`: whether each matches as a whole |
pub(in crate::builtins) const TABLE: Table = &[("strings.matches", matches)];

const BYTES: usize = 256;

pub(in crate::builtins) struct Automaton {
    head: [u16; 2 * BYTES + 1],
    table: Tensor,
    width: usize,
    /// For each position of the text that is searched, a state that is known to find nothing from
    /// there. Without it, `a*b` would read a run of `a` again from each of its letters.
    hopeless: Vec<u16>,
}

impl Automaton {
    /// Takes the next two inputs.
    pub fn new(args: &mut Args<'_>) -> Result<Self> {
        let (head, table) = (args.tensor()?, args.tensor()?);
        match (head.as_slice::<u16>()?.try_into(), table.as_slice::<u16>()?, table.shape()) {
            (Ok(head), _, &[_, width]) if width > 0 => {
                Ok(Self { head, table, width, hopeless: vec![] })
            }
            _ => Err(invalid!("the tables of a regular expression have the wrong shapes")),
        }
    }

    /// Must come before [`Automaton::find`] is given another text.
    pub fn begin(&mut self, text: &[u8]) -> Result<()> {
        self.hopeless.clear();
        reserve(&mut self.hopeless, text.len() + 1)?;
        self.hopeless.resize(text.len() + 1, 0);
        Ok(())
    }

    /// The first match that starts at a character from `from` on.
    pub fn find(
        &mut self,
        text: &[u8],
        from: usize,
        pace: &mut Pace<'_>,
    ) -> Result<Option<Range<usize>>> {
        for start in from..=text.len() {
            if text.get(start).is_none_or(|&byte| starts_character(byte))
                && let Some(end) = self.end_of_match(text, start, pace)?
            {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    fn end_of_match(
        &mut self,
        text: &[u8],
        start: usize,
        pace: &mut Pace<'_>,
    ) -> Result<Option<usize>> {
        let table: &[u16] = bytemuck::cast_slice(self.table.bytes());
        let before = start.checked_sub(1).map_or(BYTES, |at| text[at].into());
        let (mut state, mut end) = (self.head[BYTES + before], None);
        for (at, hopeless) in self.hopeless.iter_mut().enumerate().skip(start) {
            pace.advance(1)?;
            if state == 0 || std::mem::replace(hopeless, state) == state {
                break;
            }
            let class = text.get(at).map_or(self.width - 1, |&b| self.head[usize::from(b)].into());
            state = table.get(usize::from(state / 2) * self.width + class).copied().unwrap_or(0);
            if state % 2 == 1 {
                end = Some(at);
            }
        }
        if let Some(end) = end {
            self.hopeless[start..=end].fill(0);
        }
        Ok(end)
    }
}

/// Whether a character of UTF-8 starts at this byte.
pub(in crate::builtins) fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn matches(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, mut automaton) = (args.strings()?, Automaton::new(args)?);
    let mut flags = vector_for(strings.len())?;
    for text in strings.iter() {
        automaton.begin(text)?;
        flags.push(automaton.end_of_match(text, 0, &mut args.pace)? == Some(text.len()));
    }
    Ok(vec![Tensor::from_vec(strings.shape(), flags)?.into()])
}
