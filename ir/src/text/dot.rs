//! Draws a function in Graphviz's language.
//!
//! A box shows a node as the text form does, with the same names for its values. Regions, fused
//! groups and kernels are clusters. Checks have no operands and no results, and are left out.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use super::print::Printer;
use super::{literal, print_group};
use crate::fused::Group;
use crate::graph::{Node, NodeKind, Region};
use crate::tir::Kernel;
use crate::{Function, Value};

/// A label's longer lines are wrapped, and its further lines are left out.
const MAX_LINE_CHARS: usize = 72;
const MAX_LINES: usize = 20;

/// The most elements of a constant that are shown.
const MAX_DRAWN_ELEMENTS: usize = 4;

const PORT: &str = r#"style="filled,rounded", fillcolor=lightyellow"#;
const CONSTANT: &str = "color=gray60, fontcolor=gray40";
const KERNEL: &str = "style=filled; color=steelblue; fillcolor=aliceblue";
const REGION: &str = "style=dashed; color=gray40";

/// **Unstable.** The function as a graph in Graphviz's language, for `dot -Tsvg`.
pub fn dot(function: &Function) -> impl Display {
    fmt::from_fn(move |f| {
        let (printer, boxes) =
            (Printer::new(function, MAX_DRAWN_ELEMENTS), vec![Vec::new(); function.value_count()]);
        Drawing { f, printer, boxes, edges: Vec::new(), ids: 0 }.function(function)
    })
}

/// The number in the name of a box or a cluster.
type Id = usize;

struct Drawing<'d, 'w, 'f> {
    f: &'d mut Formatter<'w>,
    printer: Printer<'f>,
    /// The boxes that give each value, by [`Value::index`]. Several stages may write pieces of one.
    boxes: Vec<Vec<Id>>,
    /// They are written last, since Graphviz moves a box into any cluster that mentions it.
    edges: Vec<String>,
    ids: usize,
}

impl Drawing<'_, '_, '_> {
    fn function(mut self, function: &Function) -> fmt::Result {
        writeln!(self.f, "digraph {{\nlabelloc=t; labeljust=l; fontname=monospace")?;
        writeln!(self.f, "label={}", label([literal::name(&function.name)]))?;
        writeln!(self.f, "node [shape=box, style=filled, fillcolor=white, fontname=monospace]")?;
        for input in &function.inputs {
            let id = self.draw([self.printer.typed(input.value)], PORT)?;
            self.boxes[input.value.index()].push(id);
        }
        self.nodes(&function.body)?;
        for (name, value) in function.outputs() {
            let id = self.draw([format!("return {}", literal::name(name))], PORT)?;
            self.connect(&[value], id);
        }
        self.edges.iter().try_for_each(|edge| writeln!(self.f, "{edge}"))?;
        writeln!(self.f, "}}")
    }

    fn new_id(&mut self) -> Id {
        self.ids += 1;
        self.ids
    }

    fn draw(
        &mut self,
        lines: impl IntoIterator<Item = String>,
        look: &str,
    ) -> Result<Id, fmt::Error> {
        let (id, comma) = (self.new_id(), if look.is_empty() { "" } else { ", " });
        writeln!(self.f, "n{id} [label={}{comma}{look}]", label(lines)).map(|()| id)
    }

    fn edge(&mut self, from: Id, to: Id, look: &str) {
        let look = if look.is_empty() { String::new() } else { format!(" [{look}]") };
        self.edges.push(format!("n{from} -> n{to}{look}"));
    }

    fn connect(&mut self, values: &[Value], to: Id) {
        let sources = values.iter().flat_map(|value| &self.boxes[value.index()]).copied();
        sources.collect::<BTreeSet<Id>>().into_iter().for_each(|from| self.edge(from, to, ""));
    }

    fn cluster<T>(
        &mut self,
        title: String,
        look: &str,
        inside: impl FnOnce(&mut Self) -> Result<T, fmt::Error>,
    ) -> Result<T, fmt::Error> {
        let id = self.new_id();
        writeln!(
            self.f,
            "subgraph cluster_{id} {{\nlabel={}; {look}",
            label(title.lines().map(Into::into))
        )?;
        let result = inside(self)?;
        writeln!(self.f, "}}").map(|()| result)
    }

    fn nodes(&mut self, region: &Region) -> fmt::Result {
        for node in &region.nodes {
            let results = self.printer.results(node);
            let id = match &node.kind {
                NodeKind::Check { .. } => continue,
                NodeKind::Fused(group) => {
                    self.group(node, group)?;
                    continue;
                }
                NodeKind::Launch(kernel) => self.launch(node, kernel, results)?,
                NodeKind::If(_) | NodeKind::Loop { .. } => self.control(node, results)?,
                _ => self.plain(node, results)?,
            };
            node.outputs.iter().for_each(|value| self.boxes[value.index()].push(id));
        }
        Ok(())
    }

    fn operation(&mut self, node: &Node) -> Result<String, fmt::Error> {
        let mut text = String::new();
        self.printer.operation(&mut text, node, "").map(|()| text)
    }

    fn plain(&mut self, node: &Node, results: String) -> Result<Id, fmt::Error> {
        let operation = self.operation(node)?;
        let text = match (results.is_empty(), results.len() + operation.len() < MAX_LINE_CHARS) {
            (true, _) => operation,
            (false, true) => format!("{results} = {operation}"),
            (false, false) => format!("{results} =\n{operation}"),
        };
        let look = if matches!(node.kind, NodeKind::Constant(_)) { CONSTANT } else { "" };
        let id =
            self.draw(heading(&node.source).into_iter().chain(text.lines().map(Into::into)), look)?;
        self.connect(&node.inputs, id);
        Ok(id)
    }

    /// A box for each stage.
    fn group(&mut self, node: &Node, group: &Group) -> fmt::Result {
        let (group, names) = self.printer.named_group(node, group);
        let rows = group.rows.map(|rows| format!(" rows {rows}")).unwrap_or_default();
        let plan = group.plan.as_ref().map(ToString::to_string).unwrap_or_default();
        let mut writers: Vec<Vec<Id>> =
            node.inputs.iter().map(|input| self.boxes[input.index()].clone()).collect();
        writers.resize(group.tensors.len(), Vec::new());
        self.cluster(format!("fused{rows}\n{plan}"), KERNEL, |this| {
            for stage in &group.stages {
                let result = format!("{}: {}", names[stage.output], group.tensors[stage.output].ty);
                let lines = heading(&stage.origin.source).into_iter();
                let lines = lines.chain([result, print_group::loops(stage)]);
                let id = this.draw(lines.chain(print_group::point_lines(stage, &names)), "")?;
                let read: BTreeSet<Id> =
                    stage.loads().flat_map(|load| &writers[load.input]).copied().collect();
                read.into_iter().for_each(|from| this.edge(from, id, ""));
                writers[stage.output].push(id);
            }
            Ok(())
        })?;
        for (output, ids) in node.outputs.iter().zip(writers.split_off(node.inputs.len())) {
            self.boxes[output.index()] = ids;
        }
        Ok(())
    }

    /// A kernel's own graph is gone, so its one box lists the source nodes above the results.
    fn launch(&mut self, node: &Node, kernel: &Kernel, results: String) -> Result<Id, fmt::Error> {
        let title = format!("{} {}", self.printer.kernel_name(kernel), kernel.name);
        let lines = node.source.split(" + ").filter_map(heading).chain([results]);
        let id = self.cluster(title, KERNEL, |this| this.draw(lines, ""))?;
        self.connect(&node.inputs, id);
        Ok(id)
    }

    /// A cluster for each region, and after them a box that takes what they yield.
    fn control(&mut self, node: &Node, results: String) -> Result<Id, fmt::Error> {
        let titles = [self.operation(node)?, "else".to_owned()];
        let mut yields = Vec::new();
        for (region, title) in node.regions.iter().zip(titles) {
            yields.push(self.cluster(title, REGION, |this| this.region(node, region))?);
        }
        let id = self.draw(heading(&node.source).into_iter().chain([results]), "")?;
        yields.into_iter().for_each(|from| self.edge(from, id, ""));
        Ok(id)
    }

    /// Gives the box of the region's `yield`.
    fn region(&mut self, node: &Node, region: &Region) -> Result<Id, fmt::Error> {
        for (&param, &initial) in region.params.iter().zip(&node.inputs) {
            let id = self.draw([self.printer.typed(param)], PORT)?;
            self.connect(&[initial], id);
            self.boxes[param.index()].push(id);
        }
        self.nodes(region)?;
        let id = self.draw([self.printer.yielding(node, region)], PORT)?;
        self.connect(&region.results, id);
        for param in &region.params {
            self.edge(id, self.boxes[param.index()][0], "style=dashed, constraint=false");
        }
        Ok(id)
    }
}

/// The line that names a box's source node.
fn heading(source: &str) -> Option<String> {
    (!source.is_empty()).then(|| format!("# {source}"))
}

/// A string that Graphviz shows as these lines, flush left, whatever they hold.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    let mut rows = lines.into_iter().flat_map(|line| wrapped(&line));
    let mut label = String::from('"');
    for row in rows.by_ref().take(MAX_LINES) {
        for c in row {
            match c {
                '"' | '\\' => label.extend(['\\', c]),
                // Graphviz reads HTML's entities in any label.
                '&' => label += "&amp;",
                // No SVG file may hold these.
                _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                    label += &format!("\\{}", c.escape_unicode());
                }
                _ => label.push(c),
            }
        }
        label += "\\l";
    }
    label + if rows.next().is_some() { "...\\l\"" } else { "\"" }
}

/// The rows of a line, which is broken after a blank where it has one.
fn wrapped(line: &str) -> Vec<Vec<char>> {
    let (chars, mut rows) = (line.chars().collect::<Vec<char>>(), Vec::new());
    let mut rest = &chars[..];
    while rest.len() > MAX_LINE_CHARS {
        let blank = rest[..MAX_LINE_CHARS].iter().rposition(|&c| c == ' ');
        let (row, after) = rest.split_at(blank.map_or(MAX_LINE_CHARS, |at| at + 1));
        rows.push(row.to_vec());
        rest = after;
    }
    rows.push(rest.to_vec());
    rows
}
