//! Prints a function. Values and the compiler's own symbols are numbered in order of appearance.

use std::fmt::{self, Display, Formatter};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tensmith_arith::{Expr, Sym};
use tensmith_runtime::{DType, Tensor};

use super::{VERSION, list, literal, print_body, print_group};
use crate::fused::Group;
use crate::graph::{Node, NodeKind, Region};
use crate::symbols::Role;
use crate::tir::Code;
use crate::{Attr, Compute, Function, Type, Value, symbols};

/// The most elements of a constant that are written as numbers.
const MAX_LISTED_ELEMENTS: usize = 64;

/// The most that a dump shows.
const MAX_DUMPED_ELEMENTS: usize = 16;

/// The text form. `{:#}` leaves out the elements of large constants, and then cannot be parsed.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut printer = Printer {
            function: self,
            names: vec!["%?".to_owned(); self.value_count()],
            next_value: 0,
            kept_names: self.body.binds.iter().map(|symbol| symbol.name()).collect(),
            renamed: FxHashMap::default(),
            next_symbol: 0,
            codes: IndexSet::default(),
        };
        self.body.walk(&mut |node| {
            let names = node.binds.iter().map(|symbol| symbol.name());
            printer.kept_names.extend(names.filter(|name| !symbols::is_fresh(name)));
        });
        printer.bind(&self.body.binds, false);
        printer.function(f)
    }
}

struct Printer<'f> {
    function: &'f Function,
    names: Vec<String>,
    next_value: usize,
    /// The names of the symbols that are printed as they are.
    kept_names: FxHashSet<&'static str>,
    renamed: FxHashMap<Sym, Expr>,
    next_symbol: usize,
    codes: IndexSet<&'f Code, FxBuildHasher>,
}

impl<'f> Printer<'f> {
    fn function(&mut self, f: &mut Formatter<'_>) -> fmt::Result {
        let function = self.function;
        write!(f, "tsir {VERSION}\nfunc {}(", literal::name(&function.name))?;
        for (n, input) in function.inputs.iter().enumerate() {
            let name = format!("%{}", literal::name(&input.name));
            write!(f, "{}{name}: {}", if n == 0 { "" } else { ", " }, self.ty(input.value))?;
            if let Some(default) = &input.default {
                f.write_str(" = ")?;
                constant(f, default)?;
            }
            self.names[input.value.index()] = name;
        }
        f.write_str(") {\n")?;
        function.body.nodes.iter().try_for_each(|node| self.node(f, node, "  "))?;
        let outputs = function
            .outputs()
            .map(|(name, value)| format!("{} = {}", literal::name(name), self.name(value)));
        writeln!(f, "  {}\n}}", format!("return {}", list(outputs)).trim_end())?;
        self.codes.iter().enumerate().try_for_each(|(n, code)| write!(f, "\nkernel k{n}{code}"))
    }

    fn name(&self, value: Value) -> &str {
        &self.names[value.index()]
    }

    fn values(&self, values: &[Value]) -> String {
        list(values.iter().map(|&value| self.name(value)))
    }

    fn expr(&self, expr: Expr) -> Expr {
        expr.substitute(&|symbol| self.renamed.get(&symbol).copied())
    }

    fn exprs(&self, exprs: &[Expr]) -> String {
        list(exprs.iter().map(|&expr| self.expr(expr)))
    }

    fn ty(&self, value: Value) -> Type {
        self.function.ty(value).map(&mut |size| self.expr(size))
    }

    /// Numbers the symbols that a builder made up, if `renumbers`, and spells apart those that a
    /// computation's own would hide.
    fn bind(&mut self, binds: &[Sym], renumbers: bool) {
        for &symbol in binds {
            let mut name = symbol.name().to_owned();
            let is_numbered = renumbers && symbols::is_fresh(&name);
            let is_hidden = [Role::Axis, Role::ReducedAxis, Role::DataIndex]
                .iter()
                .any(|role| role.spells(&name));
            if !is_numbered && !is_hidden {
                continue;
            }
            loop {
                if is_numbered {
                    name = format!("u{}", self.next_symbol);
                    self.next_symbol += 1;
                } else {
                    name.push('_');
                }
                if !self.kept_names.contains(name.as_str()) {
                    break;
                }
            }
            let new = if symbol.is_size() { Sym::size(&name) } else { Sym::int(&name) };
            self.renamed.insert(symbol, new.into());
        }
    }

    /// Numbers `value`, and gives the text that defines it.
    fn define(&mut self, value: Value, with_type: bool) -> String {
        self.names[value.index()] = format!("%{}", self.next_value);
        self.next_value += 1;
        match with_type {
            true => format!("{}: {}", self.name(value), self.ty(value)),
            false => self.name(value).to_owned(),
        }
    }

    fn node(&mut self, f: &mut Formatter<'_>, node: &'f Node, indent: &str) -> fmt::Result {
        use NodeKind::*;
        self.bind(&node.binds, true);
        f.write_str(indent)?;
        if !node.outputs.is_empty() {
            let with_type = matches!(
                node.kind,
                Op(_) | Builtin(..) | Fused(_) | Launch(_) | Field(_) | If(_) | Loop { .. }
            );
            let outputs = node.outputs.iter().map(|&value| self.define(value, with_type));
            write!(f, "{} = ", list(outputs))?;
        }
        let source = match &*node.source {
            source if source.is_empty() || literal::is_line_number(source) => String::new(),
            source => format!(" @ {}", literal::string(source)),
        };
        let inputs = self.values(&node.inputs);
        let ty = || self.ty(node.outputs[0]);
        match &node.kind {
            Constant(tensor) => constant(f, tensor)?,
            Ints(elements) => write!(f, "ints {} {{{}}}", ty(), self.exprs(elements))?,
            Sizes => write!(f, "{}", ty())?,
            Op(op) => {
                let attrs = op.attrs().into_iter().filter(|(_, attr)| *attr != Attr::Absent);
                let attrs = attrs.map(|(key, attr)| format!("{key}={}", self.attr(&attr)));
                let operands = node.inputs.iter().map(|&value| self.name(value).to_owned());
                write!(f, "{}({})", op.name(), list(operands.chain(attrs)))?;
            }
            Compute(compute) => self.compute(f, node, compute, indent)?,
            Reshape => write!(f, "reshape {inputs} to [{}]", list(ty().sizes()))?,
            Builtin(name, ints) => {
                write!(f, "builtin {}({inputs})", literal::name(name))?;
                if !ints.is_empty() {
                    write!(f, " [{}]", self.exprs(ints))?;
                }
            }
            Fused(group) => self.group(f, node, group, indent)?,
            Launch(kernel) => {
                let code = self.codes.insert_full(&kernel.code).0;
                let (name, sizes) = (literal::string(&kernel.name), self.exprs(&kernel.sizes));
                let tasks = self.expr(kernel.tasks);
                write!(f, "launch k{code} {name} ({inputs}) sizes [{sizes}] tasks {tasks}")?;
                if !kernel.scratch_bytes.is(0) {
                    write!(f, " scratch {}", self.expr(kernel.scratch_bytes))?;
                }
            }
            Check { condition, message, shown } => {
                write!(f, "check {} else {}", self.expr(*condition), literal::string(message))?;
                if !shown.is_empty() {
                    write!(f, " ({})", self.exprs(shown))?;
                }
            }
            MatchCast => write!(f, "match_cast {inputs} as {}", ty())?,
            Tuple => write!(f, "({inputs})")?,
            Field(index) => write!(f, "field {index} of {inputs}")?,
            If(condition) => {
                write!(f, "if {}{source}", self.expr(*condition))?;
                self.region(f, &node.regions[0], true.into(), indent)?;
                f.write_str(" else")?;
                self.region(f, &node.regions[1], true.into(), indent)?;
                return writeln!(f);
            }
            Loop { index, limit, again } => {
                let (body, limit) = (&node.regions[0], self.expr(*limit));
                self.bind(&[*index], true);
                self.bind(&body.binds, true);
                let params = body.params.iter().zip(&node.inputs).map(|(&param, &initial)| {
                    format!("{} = {}", self.define(param, true), self.name(initial))
                });
                let params = list(params);
                write!(f, "loop {} < {limit} ({params}){source}", self.expr((*index).into()))?;
                self.region(f, body, *again, indent)?;
                return writeln!(f);
            }
        }
        writeln!(f, "{source}")
    }

    fn region(
        &mut self,
        f: &mut Formatter<'_>,
        region: &'f Region,
        again: Expr,
        indent: &str,
    ) -> fmt::Result {
        let inner = format!("{indent}  ");
        f.write_str(" {\n")?;
        region.nodes.iter().try_for_each(|node| self.node(f, node, &inner))?;
        write!(f, "{inner}{}", format!("yield {}", self.values(&region.results)).trim_end())?;
        if !again.is_true() {
            write!(f, " while {}", self.expr(again))?;
        }
        write!(f, "\n{indent}}}")
    }

    fn compute(
        &self,
        f: &mut Formatter<'_>,
        node: &Node,
        compute: &Compute,
        indent: &str,
    ) -> fmt::Result {
        write!(f, "compute {}[{}]", compute.body().dtype(), self.exprs(compute.dims()))?;
        if let Some(kind) = compute.reduction() {
            write!(f, " {} [{}]", kind.word(), self.exprs(compute.reduced_extents()))?;
        }
        if let Some(contraction) = compute.contraction() {
            let (column, packing) = (symbols::axis(contraction.column), contraction.packing);
            write!(f, " columns {column}{}", print_group::packing(packing))?;
        }
        let inputs: Vec<&str> = node.inputs.iter().map(|&value| self.name(value)).collect();
        match &print_body::lines(compute.body(), &inputs, &|e| self.expr(e))[..] {
            [line] => write!(f, " {{ {line} }}"),
            lines => {
                f.write_str(" {\n")?;
                lines.iter().try_for_each(|line| writeln!(f, "{indent}  {line}"))?;
                write!(f, "{indent}}}")
            }
        }
    }

    fn group(
        &mut self,
        f: &mut Formatter<'_>,
        node: &Node,
        group: &Group,
        indent: &str,
    ) -> fmt::Result {
        let group = group.substitute(&|symbol| self.renamed.get(&symbol).copied());
        let arguments = node.inputs.iter().chain(&node.outputs);
        let mut names: Vec<String> = arguments.map(|&value| self.name(value).to_owned()).collect();
        while names.len() < group.tensors.len() {
            names.push(format!("%{}", self.next_value));
            self.next_value += 1;
        }
        let inputs = names.iter().zip(&group.tensors).take(node.inputs.len());
        let inputs = inputs.map(|(name, tensor)| match tensor.is_constant {
            true => format!("constant {name}"),
            false => name.clone(),
        });
        let rows = group.rows.map(|rows| format!(" rows {rows}")).unwrap_or_default();
        writeln!(f, "fused ({}){rows} {{", list(inputs))?;
        for line in print_group::lines(&group, &names) {
            writeln!(f, "{indent}  {line}")?;
        }
        write!(f, "{indent}}}")
    }

    /// A bare name is read as a size if one has that name, so other uses of it are spelled apart.
    fn attr(&self, attr: &Attr) -> String {
        let is_size = |name: &str| self.kept_names.contains(name) || symbols::is_fresh(name);
        match attr {
            Attr::Int(value) => self.expr(*value).to_string(),
            Attr::Float(bits) => match literal::number(DType::F64, *bits) {
                text if is_size(text.trim_start_matches('-')) => format!("{bits:#x}"),
                text => text,
            },
            Attr::Word(word) => {
                let is_number = literal::read_number(DType::F64, word).is_some();
                match literal::is_plain(word) && !is_size(word) && !is_number {
                    true => word.clone(),
                    false => literal::quoted(word, '\''),
                }
            }
            Attr::List(items) => format!("[{}]", list(items.iter().map(|item| self.attr(item)))),
            Attr::Absent => "?".to_owned(),
        }
    }
}

fn constant(f: &mut Formatter<'_>, tensor: &Tensor) -> fmt::Result {
    write!(f, "constant {}[{}] ", tensor.dtype(), list(tensor.shape()))?;
    if f.alternate() && tensor.len() > MAX_DUMPED_ELEMENTS {
        return f.write_str("{..}");
    }
    if tensor.len() <= MAX_LISTED_ELEMENTS {
        let elements = (0..tensor.len()).map(|n| literal::number(tensor.dtype(), tensor.bits(n)));
        return write!(f, "{{{}}}", list(elements));
    }
    f.write_str("bytes ")?;
    tensor.bytes().chunks(1 << 16).try_for_each(|chunk| f.write_str(&const_hex::encode(chunk)))
}
