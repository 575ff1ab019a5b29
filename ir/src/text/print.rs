//! Prints a function. Values and the compiler's own symbols are numbered in order of appearance.

use std::fmt::{self, Display, Formatter, Write};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tensmith_arith::{Expr, Sym};
use tensmith_runtime::{DType, Tensor};

use super::{VERSION, list, literal, print_body, print_group, print_kernel};
use crate::fused::Group;
use crate::graph::{Node, NodeKind, Region};
use crate::symbols::Role;
use crate::tir::{Code, Kernel};
use crate::{Attr, Cache, Compute, Function, State, Type, Value, symbols};

/// The most elements of a constant that are written as numbers.
const MAX_LISTED_ELEMENTS: usize = 64;

/// The most that are shown when weights are left out.
const MAX_SHOWN_ELEMENTS: usize = 16;

/// The text form. `{:#}` leaves out the elements of large constants, and then cannot be parsed.
impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(self, if f.alternate() { MAX_SHOWN_ELEMENTS } else { usize::MAX }).function(f)
    }
}

pub(super) struct Printer<'f> {
    function: &'f Function,
    /// The elements of a larger constant are left out.
    most_elements: usize,
    names: Vec<String>,
    next_value: usize,
    /// The names of the symbols that are printed as they are.
    kept_names: FxHashSet<&'static str>,
    /// The roles whose symbols would hide a size that is spelled like them.
    hiding_roles: Vec<Role>,
    renamed: FxHashMap<Sym, Expr>,
    next_symbol: usize,
    /// The text of each distinct kernel, from after its name.
    kernels: IndexSet<String, FxBuildHasher>,
    kernel_numbers: FxHashMap<*const Code, usize>,
}

impl<'f> Printer<'f> {
    pub(super) fn new(function: &'f Function, most_elements: usize) -> Self {
        let mut kept_names: FxHashSet<_> = function.body.binds.iter().map(|it| it.name()).collect();
        let mut has_groups = false;
        function.body.walk(&mut |node| {
            let names = node.binds.iter().map(|symbol| symbol.name());
            kept_names.extend(names.filter(|name| !symbols::is_fresh(name)));
            has_groups |= matches!(node.kind, NodeKind::Fused(_));
        });
        let mut hiding_roles = vec![Role::Axis, Role::ReducedAxis, Role::DataIndex];
        if has_groups {
            hiding_roles.extend([Role::SplitAxis, Role::Panel, Role::PanelColumn]);
        }
        let mut printer = Self {
            function,
            most_elements,
            names: vec!["%?".to_owned(); function.value_count()],
            next_value: 0,
            kept_names,
            hiding_roles,
            renamed: FxHashMap::default(),
            next_symbol: 0,
            kernels: IndexSet::default(),
            kernel_numbers: FxHashMap::default(),
        };
        printer.bind(&function.body.binds, false);
        for input in &function.inputs {
            printer.names[input.value.index()] = format!("%{}", literal::name(&input.name));
        }
        printer
    }

    fn function(&mut self, f: &mut dyn Write) -> fmt::Result {
        let function = self.function;
        write!(f, "tsir {VERSION}\nfunc {}(", literal::name(&function.name))?;
        for (n, input) in function.inputs.iter().enumerate() {
            write!(f, "{}{}", if n == 0 { "" } else { ", " }, self.typed(input.value))?;
            if let Some(default) = &input.default {
                f.write_str(" = ")?;
                self.constant(f, default)?;
            }
        }
        f.write_str(")")?;
        for State { input, output, cache } in &function.states {
            write!(f, "\n  state {} = {}", literal::name(input), literal::name(output))?;
            if let Some(Cache { dtype, layout, shape_input, shape_output }) = cache {
                let last = if layout.positions_last { " last" } else { "" };
                let [input, output] = [shape_input, shape_output].map(|name| literal::name(name));
                write!(f, " cache {dtype} along {}{last} shape {input} = {output}", layout.axis)?;
            }
        }
        f.write_str(if function.states.is_empty() { " {\n" } else { "\n{\n" })?;
        function.body.nodes.iter().try_for_each(|node| self.node(f, node, "  "))?;
        let outputs = function
            .outputs()
            .map(|(name, value)| format!("{} = {}", literal::name(name), self.name(value)));
        writeln!(f, "  {}\n}}", format!("return {}", list(outputs)).trim_end())?;
        self.kernels.iter().enumerate().try_for_each(|(n, text)| write!(f, "\nkernel k{n}{text}"))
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
            let is_hidden = self.hiding_roles.iter().any(|role| role.spells(&name));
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

    /// A value's name with its type.
    pub(super) fn typed(&self, value: Value) -> String {
        format!("{}: {}", self.name(value), self.ty(value))
    }

    fn next_name(&mut self) -> String {
        self.next_value += 1;
        format!("%{}", self.next_value - 1)
    }

    /// Numbers `value`, and gives the text that defines it.
    fn define(&mut self, value: Value, with_type: bool) -> String {
        self.names[value.index()] = self.next_name();
        if with_type { self.typed(value) } else { self.name(value).to_owned() }
    }

    /// Names what `node` gives, and lists it. Types are left out where the operation spells them.
    pub(super) fn results(&mut self, node: &Node) -> String {
        use NodeKind::*;
        self.bind(&node.binds, true);
        let with_type = matches!(
            node.kind,
            Op(_) | Builtin(..) | Fused(_) | Launch(_) | Field(_) | If(_) | Loop { .. }
        );
        list(node.outputs.iter().map(|&value| self.define(value, with_type)))
    }

    fn node(&mut self, f: &mut dyn Write, node: &Node, indent: &str) -> fmt::Result {
        let results = self.results(node);
        write!(f, "{indent}{results}{}", if results.is_empty() { "" } else { " = " })?;
        self.operation(f, node, indent)?;
        f.write_str(&literal::source(&node.source))?;
        for (region, opening) in node.regions.iter().zip([" {", " else {"]) {
            let inner = format!("{indent}  ");
            writeln!(f, "{opening}")?;
            region.nodes.iter().try_for_each(|node| self.node(f, node, &inner))?;
            write!(f, "{inner}{}\n{indent}}}", self.yielding(node, region))?;
        }
        writeln!(f)
    }

    /// The last line of one of `node`'s regions.
    pub(super) fn yielding(&self, node: &Node, region: &Region) -> String {
        let line = format!("yield {}", self.values(&region.results)).trim_end().to_owned();
        match node.kind {
            NodeKind::Loop { again, .. } if !again.is_true() => {
                format!("{line} while {}", self.expr(again))
            }
            _ => line,
        }
    }

    /// What a node does, without its results, its source and its regions.
    pub(super) fn operation(
        &mut self,
        f: &mut dyn Write,
        node: &Node,
        indent: &str,
    ) -> fmt::Result {
        use NodeKind::*;
        let inputs = self.values(&node.inputs);
        let ty = || self.ty(node.outputs[0]);
        match &node.kind {
            Constant(tensor) => self.constant(f, tensor)?,
            Ints(elements) => write!(f, "ints {} {{{}}}", ty(), self.exprs(elements))?,
            Sizes => write!(f, "{}", ty())?,
            Op(op) => {
                let attrs = op.written_attrs().into_iter();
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
            Launch(kernel) => self.launch(f, kernel, &inputs)?,
            Check { condition, message, shown } => {
                write!(f, "check {} else {}", self.expr(*condition), literal::string(message))?;
                if !shown.is_empty() {
                    write!(f, " ({})", self.exprs(shown))?;
                }
            }
            MatchCast => write!(f, "match_cast {inputs} as {}", ty())?,
            Tuple => write!(f, "({inputs})")?,
            Field(index) => write!(f, "field {index} of {inputs}")?,
            If(condition) => write!(f, "if {}", self.expr(*condition))?,
            Loop { index, limit, .. } => {
                let (body, limit) = (&node.regions[0], self.expr(*limit));
                self.bind(&[*index], true);
                self.bind(&body.binds, true);
                let params = body.params.iter().zip(&node.inputs).map(|(&param, &initial)| {
                    format!("{} = {}", self.define(param, true), self.name(initial))
                });
                let params = list(params);
                write!(f, "loop {} < {limit} ({params})", self.expr((*index).into()))?;
            }
        }
        Ok(())
    }

    /// Kernels that read the same share a name.
    pub(super) fn kernel_name(&mut self, kernel: &Kernel) -> String {
        let number = self.kernel_numbers.entry(&*kernel.code).or_insert_with(|| {
            self.kernels.insert_full(print_kernel::Nameless(&kernel.code).to_string()).0
        });
        format!("k{number}")
    }

    fn launch(&mut self, f: &mut dyn Write, kernel: &Kernel, inputs: &str) -> fmt::Result {
        write!(
            f,
            "launch {} {} ({inputs})",
            self.kernel_name(kernel),
            literal::string(&kernel.name)
        )?;
        write!(f, " sizes [{}] tasks {}", self.exprs(&kernel.sizes), self.expr(kernel.tasks))?;
        let amounts =
            [("scratch", kernel.scratch_bytes), ("work", kernel.work), ("flops", kernel.flops)];
        let mut amounts = amounts.into_iter().filter(|(_, amount)| !amount.is(0));
        amounts.try_for_each(|(keyword, amount)| write!(f, " {keyword} {}", self.expr(amount)))
    }

    fn compute(
        &self,
        f: &mut dyn Write,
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

    /// A node's group in the printed symbols, and a name for each of its tensors.
    pub(super) fn named_group(&mut self, node: &Node, group: &Group) -> (Group, Vec<String>) {
        let arguments = node.inputs.iter().chain(&node.outputs);
        let mut names: Vec<String> = arguments.map(|&value| self.name(value).to_owned()).collect();
        names.resize_with(group.tensors.len(), || self.next_name());
        (group.substitute(&|symbol| self.renamed.get(&symbol).copied()), names)
    }

    fn group(
        &mut self,
        f: &mut dyn Write,
        node: &Node,
        group: &Group,
        indent: &str,
    ) -> fmt::Result {
        let (group, names) = self.named_group(node, group);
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

    fn constant(&self, f: &mut dyn Write, tensor: &Tensor) -> fmt::Result {
        write!(f, "constant {}[{}] ", tensor.dtype(), list(tensor.shape()))?;
        if tensor.len() > self.most_elements {
            return f.write_str("{..}");
        }
        if tensor.len() <= MAX_LISTED_ELEMENTS {
            let elements =
                (0..tensor.len()).map(|n| literal::number(tensor.dtype(), tensor.bits(n)));
            return write!(f, "{{{}}}", list(elements));
        }
        f.write_str("bytes ")?;
        tensor.bytes().chunks(1 << 16).try_for_each(|chunk| f.write_str(&const_hex::encode(chunk)))
    }
}
