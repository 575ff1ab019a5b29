//! Builds the IR for one run of a plan.

use std::cell::RefCell;

use tensmith_ir::{Builder, DType, Error, Expr, Result};

use crate::flow::{self, Trend, While};
use crate::graph::{Block, Edge, Plan, Role, Step};
use crate::item::Item;
use crate::model::Model;
use crate::outside;
use crate::program::Program;
use crate::steps::Steps;

/// What becomes of some results.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    /// They are only the model's outputs, and so need not have one rank.
    Output,
    Read,
}

/// The graph, or one inlined call of a function.
pub(crate) struct Scope<'a> {
    pub model: &'a Model<'a>,
    pub plan: &'a Plan<'a>,
    /// Each vertex's outputs, as the innermost block that computes it last gave them.
    items: RefCell<Vec<Vec<Item>>>,
}

impl<'a> Scope<'a> {
    /// Builds `plan` on `arguments`, and gives its outputs.
    pub fn run(
        b: &mut Builder,
        model: &'a Model<'a>,
        plan: &'a Plan<'a>,
        arguments: &[Item],
        fate: Fate,
    ) -> Result<Vec<Item>> {
        let graph = &plan.graph;
        if arguments.len() != graph.argument_count {
            let (taken, given) = (graph.argument_count, arguments.len());
            return Err(b.invalid(format!("its function takes {taken} arguments, not {given}")));
        }
        let scope = Self { model, plan, items: vec![Vec::new(); graph.vertices.len()].into() };
        scope.bind(0..arguments.len(), arguments);
        scope.block(b, &plan.body, &graph.outputs, fate)
    }

    fn bind(&self, arguments: impl IntoIterator<Item = usize>, items: &[Item]) {
        for (argument, item) in arguments.into_iter().zip(items) {
            self.set(argument, vec![item.clone()]);
        }
    }

    fn set(&self, vertex: usize, outputs: Vec<Item>) {
        self.items.borrow_mut()[vertex] = outputs;
    }

    fn get(&self, Edge { vertex, output }: Edge) -> Result<Item> {
        self.items.borrow()[vertex].get(output).cloned().ok_or_else(|| {
            let label = self.plan.graph.vertices[vertex].label();
            Error::invalid(format!("{label} has no output {output}"))
        })
    }

    /// Replaces outputs that have been computed.
    pub fn replace(&self, edges: &[Edge], items: Vec<Item>) {
        let mut all = self.items.borrow_mut();
        for (edge, item) in edges.iter().zip(items) {
            all[edge.vertex][edge.output] = item;
        }
    }

    pub fn get_all(&self, edges: &[Edge]) -> Result<Vec<Item>> {
        edges.iter().map(|&edge| self.get(edge)).collect()
    }

    fn block(
        &self,
        b: &mut Builder,
        block: &Block,
        results: &[Edge],
        fate: Fate,
    ) -> Result<Vec<Item>> {
        let outer = b.source().to_owned();
        let steps = Steps { scope: self, block, results, fate };
        self.model.nested(block.len(), || self.model.versions.build(b, &steps))?;
        b.set_source(&outer);
        self.get_all(results)
    }

    /// `fate` is that of the block's results.
    pub fn step(&self, b: &mut Builder, step: &Step, fate: Fate) -> Result<()> {
        let vertices = &self.plan.graph.vertices;
        match *step {
            Step::Run(id) => self.set(id, self.vertex(b, id, fate)?),
            Step::Take { merge, input, gives_position } => {
                let mut outputs = vec![self.get(vertices[merge].inputs[input])?];
                if gives_position {
                    outputs.push(Item::Tensor(b.ints(DType::I32, &[], &[input.into()])?));
                }
                self.set(merge, outputs);
            }
            Step::Branch { selector, ref arms, ref results } => {
                self.model.in_region(|| self.branch(b, selector, arms, results))?;
            }
            Step::Loop { vertex, ref trends, ref condition, ref body } => {
                let frame = || self.frame(b, vertex, trends, [condition, body]);
                self.set(vertex, self.model.in_region(frame)?);
            }
            Step::Require { switch, side } => {
                let index = b.read_int(self.get(vertices[switch].inputs[1])?.tensor()?)?;
                let last = side.count - 1;
                let is_live: Expr =
                    if side.taken < last { index.equals(side.taken) } else { !index.within(last) };
                let message = "an output is on the side that this Switch does not take";
                b.require(is_live, message, &[])?;
            }
        }
        Ok(())
    }

    fn vertex(&self, b: &mut Builder, id: usize, fate: Fate) -> Result<Vec<Item>> {
        let vertex = &self.plan.graph.vertices[id];
        match (&vertex.role, vertex.def) {
            (&Role::Pass { outputs: count } | &Role::Switch { sides: count }, _) => {
                Ok(vec![self.get(vertex.inputs[0])?; count])
            }
            (Role::Op, Some(def)) => {
                let inputs = self.get_all(&vertex.inputs)?;
                let Program { library, main, .. } = self.model.program;
                if let Some(operator) = library.operators.find(&def.op) {
                    let read = self.plan.output_count(id);
                    let results = outside::build(b, operator, def, &inputs, read)?;
                    if !std::ptr::eq(self.plan, main) {
                        library.check_results(&def.op, results.len())?;
                    }
                    return Ok(results);
                }
                let fate = if self.plan.consumed.contains(&id) { Fate::Read } else { fate };
                self.model.apply(b, def, inputs, fate)
            }
            _ => Err(Error::invalid("it is a part of no loop")),
        }
    }

    fn branch(
        &self,
        b: &mut Builder,
        selector: Edge,
        arms: &[Block],
        results: &[Edge],
    ) -> Result<()> {
        let selector = self.get(selector)?.tensor()?;
        let index = b.read_int(selector)?;
        let arm = |b: &mut Builder, side: usize| self.block(b, &arms[side], results, Fate::Read);
        let items = if b.dtype(selector)? == DType::Bool && arms.len() == 2 {
            flow::branch(b, index.differs(0), &|b, taken| arm(b, taken.into()))?
        } else {
            flow::case(b, index, 0..arms.len(), &arm)?
        };
        self.replace(results, items);
        Ok(())
    }

    fn frame(
        &self,
        b: &mut Builder,
        id: usize,
        trends: &[Trend],
        [condition, body]: [&Block; 2],
    ) -> Result<Vec<Item>> {
        let vertex = &self.plan.graph.vertices[id];
        let Role::Loop(frame) = &vertex.role else { return Err(Error::internal("no frame")) };
        let part = |b: &mut Builder, variables: &[Item], block: &Block, results: &[Edge]| {
            self.bind(frame.arguments.iter().copied(), variables);
            self.block(b, block, results, Fate::Read)
        };
        let whole = While {
            trends,
            condition: &|b, variables| part(b, variables, condition, &[frame.condition]),
            body: &|b, variables| part(b, variables, body, &frame.next),
        };
        whole.build(b, &self.get_all(&vertex.inputs)?)
    }
}
