//! Builds a graph in which a rank depends on a size, or on which branch is taken.
//!
//! Every tensor of the IR has one rank. A node whose result could have two asks a question (see
//! `Builder::decide`), and its answer splits the graph into two versions:
//!
//! 1. The nodes that do not depend on the asking one are built first, once.
//! 2. The asking node is built on both sides of a branch on the question. If what later nodes read
//!    then differs in rank, the branch is built again with twice as many of the nodes that depend
//!    on it, and so on until the ranks agree.
//! 3. A version that meets an error becomes a check that it is not needed, and the other goes on
//!    with no branch.
//!
//! Ranks that still differ at the end of a subgraph are a question for the graph around it. Where
//! there is none, or the versions grow too many, the usual answer is checked at run time.

use std::cell::{Cell, OnceCell};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use tensmith_ir::{Builder, Error, Expr, Function, Result};

use crate::ranks::Attempt;

/// How many nodes may be built in versions, and how many more for each node of the graph.
const ALLOWANCE: usize = 20_000;
const ALLOWANCE_PER_NODE: usize = 16;

/// How many questions may be open at once. Each can double the code.
const MAX_OPEN_QUESTIONS: usize = 8;

/// Builds the nodes of one version.
pub type Version<'a> = &'a dyn Fn(&mut Builder) -> Result<()>;

/// A graph as its importer builds it. Its nodes are numbered so that each follows those it reads.
pub trait Graph {
    /// What nodes give to each other.
    type Name: Copy + Eq + Hash;

    /// How many nodes there are.
    fn node_count(&self) -> usize;

    /// What a node reads, from other nodes or from outside.
    fn reads(&self, node: usize) -> Vec<Self::Name>;

    /// What a node gives.
    fn gives(&self, node: usize) -> Vec<Self::Name>;

    /// What the graph itself gives.
    fn results(&self) -> Vec<Self::Name>;

    /// Builds a node, and keeps what it gives in place of what it gave before.
    fn build(&self, b: &mut Builder, node: usize) -> Result<()>;

    /// Builds `version` on both sides of a branch, and keeps the branch's results as `leaving`.
    fn branch(
        &self,
        b: &mut Builder,
        condition: Expr,
        leaving: &[Leaving<Self::Name>],
        version: Version<'_>,
    ) -> Result<()>;
}

/// Something that the versions give to the rest of the graph.
pub struct Leaving<Name> {
    /// What it is called.
    pub name: Name,
    /// Whether a later node reads it. If none does, it is only a result of the graph.
    pub is_read: bool,
}

/// The work that the versions of one model have taken, its subgraphs included.
#[derive(Default)]
pub struct Versions {
    /// How many nodes were built without an error.
    built: Cell<usize>,
    earned: Cell<usize>,
    spent: Cell<usize>,
    open_questions: Cell<usize>,
    /// Whether every question gets its usual answer.
    are_off: Cell<bool>,
}

/// Imports a model with versions or, if it fails after some were made, without. Ranks that differ
/// inside a sequence or between the trips of a loop can stop a model that has only the usual ones.
pub fn attempt(import: &dyn Fn(&Versions) -> Result<Function>) -> Attempt {
    let versions = Versions::default();
    let function = import(&versions).or_else(|error| match versions.spent.get() {
        0 => Err(error),
        _ => import(&Versions { are_off: true.into(), ..Versions::default() }).map_err(|_| error),
    });
    (function, versions.built.get())
}

impl Versions {
    /// Builds every node of `graph`.
    pub fn build(&self, b: &mut Builder, graph: &impl Graph) -> Result<()> {
        if self.open_questions.get() == 0 {
            add(&self.earned, ALLOWANCE_PER_NODE * graph.node_count());
        }
        let walk = Walk { versions: self, graph, links: OnceCell::new() };
        let may_ask = b.take_questions(false);
        let built = walk.build_all(b, (0..graph.node_count()).collect(), may_ask);
        b.take_questions(may_ask);
        built
    }

    /// Gives every later question its usual answer, so that each node is built once, in order.
    pub fn turn_off(&self) {
        self.are_off.set(true);
    }

    fn may_grow(&self) -> bool {
        !self.are_off.get()
            && self.open_questions.get() < MAX_OPEN_QUESTIONS
            && self.spent.get() < ALLOWANCE + self.earned.get()
    }
}

fn add(counter: &Cell<usize>, amount: usize) {
    counter.set(counter.get() + amount);
}

/// The error that asks the caller about `condition`, or about a later one if that is now decided.
fn passed_on(b: &mut Builder, condition: Expr, error: Error) -> Error {
    if b.holds(condition) || b.holds(!condition) {
        return error;
    }
    let before = b.take_questions(true);
    let asked = b.ask(condition, error);
    b.take_questions(before);
    asked
}

/// Which nodes read which. It is worked out at the first question.
struct Links<Name> {
    /// For each node, those that it reads.
    producers: Vec<Vec<usize>>,
    readers: HashMap<Name, Vec<usize>>,
    results: HashSet<Name>,
}

/// A condition that a node's rank depends on.
struct Question {
    condition: Expr,
    /// The node, as errors name it.
    source: String,
}

struct Walk<'a, G: Graph> {
    versions: &'a Versions,
    graph: &'a G,
    links: OnceCell<Links<G::Name>>,
}

impl<G: Graph> Walk<'_, G> {
    /// Builds `nodes`. If `may_ask`, ranks that differ after the last are a question for the caller.
    fn build_all(&self, b: &mut Builder, mut nodes: Vec<usize>, may_ask: bool) -> Result<()> {
        while let Some((question, waiting)) = self.build_independent(b, &nodes)? {
            nodes = self.dependents_first(waiting);
            let built = match self.build_versions(b, &question, &nodes, may_ask)? {
                Some(count) => count,
                None => self.build_node(b, nodes[0], false).map(|()| 1)?,
            };
            nodes.drain(..built);
        }
        Ok(())
    }

    fn build_node(&self, b: &mut Builder, node: usize, takes_questions: bool) -> Result<()> {
        let is_version = self.versions.open_questions.get() > 0;
        add(&self.versions.spent, is_version.into());
        let before = b.take_questions(takes_questions && self.versions.may_grow());
        let built = self.graph.build(b, node);
        b.take_questions(before);
        built.map(|()| add(&self.versions.built, 1))
    }

    /// Builds the nodes that wait for no answer, up to a second question. Gives the first question
    /// and the nodes that are left, starting with the one that asked it.
    fn build_independent(
        &self,
        b: &mut Builder,
        nodes: &[usize],
    ) -> Result<Option<(Question, Vec<usize>)>> {
        let (mut question, mut waiting, mut is_waiting) = (None, Vec::new(), HashSet::new());
        for (position, &node) in nodes.iter().enumerate() {
            let waits = |producer| is_waiting.contains(producer);
            if question.is_none() || !self.links().producers[node].iter().any(waits) {
                let Err(error) = self.build_node(b, node, true) else { continue };
                let source = error.node().unwrap_or_default().to_owned();
                let condition = b.question(&error).ok_or(error)?;
                if question.is_some() {
                    waiting.extend(&nodes[position..]);
                    break;
                }
                question = Some(Question { condition, source });
            }
            waiting.push(node);
            is_waiting.insert(node);
        }
        Ok(question.map(|question| (question, waiting)))
    }

    /// `nodes`, with any that does not depend on the first put off until one that does needs it.
    fn dependents_first(&self, mut nodes: Vec<usize>) -> Vec<usize> {
        let producers = &self.links().producers;
        let mut turns = HashMap::from([(nodes[0], 0)]);
        for &node in &nodes[1..] {
            if producers[node].iter().any(|producer| turns.contains_key(producer)) {
                turns.insert(node, turns.len());
            }
        }
        for node in nodes.iter().rev() {
            let Some(&turn) = turns.get(node) else { continue };
            for &producer in &producers[*node] {
                turns.entry(producer).and_modify(|own| *own = turn.min(*own)).or_insert(turn);
            }
        }
        nodes.sort_by_cached_key(|node| turns.get(node).copied().unwrap_or(usize::MAX));
        nodes
    }

    /// Builds the first of `nodes` in two versions, and as many more as it takes for their ranks
    /// to agree. Gives how many those are, or `None` if the first has to do without an answer.
    fn build_versions(
        &self,
        b: &mut Builder,
        &Question { condition, ref source }: &Question,
        nodes: &[usize],
        may_ask: bool,
    ) -> Result<Option<usize>> {
        let mut count = 1;
        while b.is_closed(condition) && self.versions.may_grow() {
            let is_all = count == nodes.len();
            let version =
                |b: &mut Builder| self.build_all(b, nodes[..count].to_vec(), may_ask || !is_all);
            add(&self.versions.open_questions, 1);
            let before = b.take_questions(true);
            b.set_source(source);
            let built = self.graph.branch(b, condition, &self.leaving(&nodes[..count]), &version);
            b.take_questions(before);
            self.versions.open_questions.set(self.versions.open_questions.get() - 1);
            match built {
                Ok(()) => return Ok(Some(count)),
                Err(error) if b.question(&error).is_none() => break,
                Err(_) if !is_all => count = nodes.len().min(2 * count),
                Err(error) if may_ask => return Err(passed_on(b, condition, error)),
                Err(_) => break,
            }
        }
        Ok(None)
    }

    /// What `nodes` give that is needed after them.
    fn leaving(&self, nodes: &[usize]) -> Vec<Leaving<G::Name>> {
        let (links, inside) = (self.links(), nodes.iter().collect::<HashSet<_>>());
        let leaving = |name| {
            let mut readers = links.readers.get(&name).into_iter().flatten();
            let is_read = readers.any(|reader| !inside.contains(reader));
            (is_read || links.results.contains(&name)).then_some(Leaving { name, is_read })
        };
        nodes.iter().flat_map(|&node| self.graph.gives(node)).filter_map(leaving).collect()
    }

    fn links(&self) -> &Links<G::Name> {
        self.links.get_or_init(|| {
            let (mut givers, mut producers) = (HashMap::new(), Vec::new());
            let mut readers = HashMap::<_, Vec<usize>>::new();
            for node in 0..self.graph.node_count() {
                let reads = self.graph.reads(node);
                producers.push(reads.iter().filter_map(|name| givers.get(name).copied()).collect());
                reads.into_iter().for_each(|name| readers.entry(name).or_default().push(node));
                givers.extend(self.graph.gives(node).into_iter().map(|name| (name, node)));
            }
            Links { producers, readers, results: self.graph.results().into_iter().collect() }
        })
    }
}
