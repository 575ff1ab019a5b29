//! Regular expressions. They become automata here, so that a run only walks a table.

use std::collections::HashMap;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::primitives::StateID;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};
use tensmith_ir::{Builder, DType, Error, Result, Tensor, Type, Value};

use super::dims;
use super::syntax::respell;
use crate::check::call;

/// A state is stored in 15 bits, beside whether it matches.
const MAX_STATES: usize = 1 << 15;
/// The most memory that each stage of making an automaton may take.
const MAX_BYTES: usize = 16 << 20;

/// Which match counts, of several that start at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preference {
    /// The longest, as in POSIX.
    Longest,
    /// The one that a backtracking search would find first, as in Perl.
    First,
}

/// A compiled regular expression.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Regex {
    /// The constants that a builtin takes for its automaton.
    pub tables: [Value; 2],
}

impl Regex {
    /// Compiles `pattern`, which is in RE2's syntax.
    pub fn new(b: &mut Builder, pattern: &str, preference: Preference) -> Result<Self> {
        let [head, table] = tables(pattern, &automaton(pattern, preference)?)?;
        Ok(Self { tables: [b.constant(head)?, b.constant(table)?] })
    }
}

/// Whether each of `strings` matches `pattern` as a whole.
pub fn full_match(b: &mut Builder, strings: Value, pattern: &str) -> Result<Value> {
    let ty = Type::tensor(DType::Bool, dims(b, strings)?);
    let [head, table] = Regex::new(b, pattern, Preference::Longest)?.tables;
    call(b, "strings.matches", &[strings, head, table], &[], ty)
}

fn too_large(pattern: &str) -> Error {
    let cause = format!("the regular expression {pattern:?} needs more than {MAX_STATES} states");
    Error::limit(format!("{cause} or {} MiB", MAX_BYTES >> 20))
        .with_remedy("lower its counts of repeats, or narrow its classes of characters")
}

fn automaton(pattern: &str, preference: Preference) -> Result<dense::DFA<Vec<u32>>> {
    let malformed = |why: &str| {
        Error::invalid(format!("{pattern:?} is not a regular expression in RE2's syntax: {why}"))
    };
    let respelled = respell(pattern).map_err(|why| malformed(&why))?;
    let parsed = syntax::parse_with(&respelled, &syntax::Config::new().utf8(false));
    // The rest of the message draws the respelled pattern, which the user never wrote.
    let parsed =
        parsed.map_err(|e| malformed(e.to_string().rsplit("error: ").next().unwrap_or("")))?;
    let options = thompson::Config::new()
        .utf8(false)
        .which_captures(thompson::WhichCaptures::None)
        .nfa_size_limit(Some(MAX_BYTES));
    let nfa = thompson::Compiler::new().configure(options).build_from_hir(&parsed);
    let kind = match preference {
        Preference::Longest => MatchKind::All,
        Preference::First => MatchKind::LeftmostFirst,
    };
    let options = dense::Config::new()
        .match_kind(kind)
        .start_kind(StartKind::Anchored)
        .accelerate(false)
        .determinize_size_limit(Some(MAX_BYTES))
        .dfa_size_limit(Some(MAX_BYTES));
    let dfa =
        nfa.ok().and_then(|nfa| dense::Builder::new().configure(options).build_from_nfa(&nfa).ok());
    dfa.ok_or_else(|| too_large(pattern))
}

/// The automaton as the runtime's `builtins/strings/regex.rs` reads it.
fn tables(pattern: &str, dfa: &dense::DFA<Vec<u32>>) -> Result<[Tensor; 2]> {
    let classes = dfa.byte_classes();
    let mut examples: Vec<u8> = (0..=u8::MAX).collect();
    examples.dedup_by_key(|byte| classes.get(*byte));
    let class = |byte: u8| examples.partition_point(|&first| first <= byte) as u16 - 1;
    let mut head: Vec<u16> = (0..=u8::MAX).map(class).collect();

    let mut rows = Rows { dfa, pattern, states: Vec::new(), numbers: HashMap::new() };
    for before in (0..=u8::MAX).map(Some).chain([None]) {
        let first =
            dfa.start_state(&start::Config::new().anchored(Anchored::Yes).look_behind(before));
        head.push(rows.number(first.map_err(Error::internal)?)?);
    }
    let width = examples.len() + 1;
    let (mut table, mut done) = (vec![0; width], 0);
    while let Some(&state) = rows.states.get(done) {
        let after_bytes = examples.iter().map(|&byte| dfa.next_state(state, byte));
        for next in after_bytes.chain([dfa.next_eoi_state(state)]) {
            table.push(rows.number(next)?);
        }
        done += 1;
    }
    Ok([Tensor::from_vec(&[head.len()], head)?, Tensor::from_vec(&[done + 1, width], table)?])
}

/// The states that have been met, which have the rows from 1 on.
struct Rows<'a> {
    dfa: &'a dense::DFA<Vec<u32>>,
    pattern: &'a str,
    states: Vec<StateID>,
    numbers: HashMap<StateID, usize>,
}

impl Rows<'_> {
    fn number(&mut self, state: StateID) -> Result<u16> {
        if self.dfa.is_dead_state(state) {
            return Ok(0);
        }
        let number = *self.numbers.entry(state).or_insert_with(|| {
            self.states.push(state);
            2 * self.states.len() + usize::from(self.dfa.is_match_state(state))
        });
        number.try_into().map_err(|_| too_large(self.pattern))
    }
}
