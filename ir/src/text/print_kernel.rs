//! Prints the loop IR. Variables and buffers are numbered in order of appearance.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_arith::Sym;

use super::print_body::INFIX;
use super::{list, literal};
use crate::tir::{Address, BufferId, Code, Rvalue, Stmt, Storage, Var, VarType, Workgroup};

impl Display for VarType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.dtype),
            lanes => write!(f, "{}x{lanes}", self.dtype),
        }
    }
}

/// The text form, which [`str::parse`] reads back.
impl Display for Code {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "kernel{}", Nameless(self))
    }
}

/// A kernel's text from after its name.
pub(super) struct Nameless<'c>(pub &'c Code);

impl Display for Nameless<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let code = &*with_distinct_names(self.0);
        let mut printer = Printer { code, vars: Numbers::default(), buffers: Numbers::default() };
        writeln!(f, "({}) task {} {{", list(&code.sizes), code.task)?;
        for (id, buffer) in code.buffers.iter().enumerate() {
            let storage = match buffer.storage {
                Storage::Argument(position) => format!("argument {position}"),
                Storage::Scratch(start) => format!("scratch from {start}"),
                Storage::Shared => "shared".to_owned(),
                Storage::Zeros => "zeros".to_owned(),
                Storage::View => continue,
            };
            let number = printer.buffers.declare(id);
            writeln!(f, "  @{number}: {}[{}] = {storage}", buffer.dtype, buffer.len)?;
        }
        printer.block(f, &code.body, "  ")?;
        f.write_str("}\n")
    }
}

/// Text tells symbols apart by name alone, and a model may call a dim what a kernel calls one of
/// its own symbols. Such a size gets underscores.
fn with_distinct_names(code: &Code) -> Cow<'_, Code> {
    let mut own_names = FxHashSet::from_iter([code.task.name()]);
    code.walk(&mut |stmt| own_names.extend(stmt.binds().map(Sym::name)));
    if !code.sizes.iter().any(|size| own_names.contains(size.name())) {
        return Cow::Borrowed(code);
    }
    let mut taken = own_names.clone();
    taken.extend(code.sizes.iter().map(|size| size.name()));
    let renamed = code.sizes.iter().map(|&size| {
        if !own_names.contains(size.name()) {
            return size;
        }
        let mut name = size.name().to_owned();
        while taken.contains(name.as_str()) {
            name.push('_');
        }
        let renamed = if size.is_size() { Sym::size(&name) } else { Sym::int(&name) };
        taken.insert(renamed.name());
        renamed
    });
    Cow::Owned(code.with_sizes(&renamed.collect::<Vec<_>>()))
}

/// The numbers in the text, by position in the code's list.
#[derive(Default)]
struct Numbers {
    by_position: FxHashMap<usize, usize>,
    declared: usize,
}

impl Numbers {
    fn declare(&mut self, position: usize) -> usize {
        self.by_position.insert(position, self.declared);
        self.declared += 1;
        self.declared - 1
    }

    /// Malformed code is printed too, since that is when people look at it.
    fn of(&self, position: usize) -> String {
        self.by_position.get(&position).map_or("?".to_owned(), usize::to_string)
    }
}

struct Printer<'c> {
    code: &'c Code,
    vars: Numbers,
    buffers: Numbers,
}

impl Printer<'_> {
    fn var(&self, var: Var) -> String {
        format!("%{}", self.vars.of(var.0))
    }

    fn buffer(&self, buffer: BufferId) -> String {
        format!("@{}", self.buffers.of(buffer.0))
    }

    fn address(&self, address: Address) -> String {
        format!("{}[{}]", self.buffer(address.buffer), address.offset)
    }

    fn mask(&self, mask: Option<Var>) -> String {
        mask.map_or(String::new(), |mask| format!(" where {}", self.var(mask)))
    }

    fn block(&mut self, f: &mut Formatter<'_>, stmts: &[Stmt], indent: &str) -> fmt::Result {
        stmts.iter().try_for_each(|stmt| {
            f.write_str(indent)?;
            self.stmt(f, stmt, indent)?;
            f.write_str("\n")
        })
    }

    fn stmt(&mut self, f: &mut Formatter<'_>, stmt: &Stmt, indent: &str) -> fmt::Result {
        match *stmt {
            Stmt::Let(var, ref value) => {
                let typed = match self.code.vars.get(var.0) {
                    Some(&ty) => format!("{ty} = {}", self.rvalue(value, ty)),
                    None => format!("? = {value:?}"),
                };
                write!(f, "%{}: {typed}", self.vars.declare(var.0))
            }
            Stmt::Assign(var, value) => write!(f, "{} <- {}", self.var(var), self.var(value)),
            Stmt::Define(symbol, value) => write!(f, "let {symbol} = {value}"),
            Stmt::Bind(symbol, value) => write!(f, "bind {symbol} = {}", self.var(value)),
            Stmt::View { view, address, otherwise } => {
                let dtype = |id: BufferId| self.code.buffers.get(id.0).map(|buffer| buffer.dtype);
                let own_dtype = dtype(view).filter(|&own| Some(own) != dtype(address.buffer));
                let own_dtype = own_dtype.map_or(String::new(), |dtype| format!(": {dtype}"));
                let mut start = self.address(address);
                if let Some((guard, other)) = otherwise {
                    start += &format!(" if {guard} else {}", self.buffer(other));
                }
                write!(f, "@{}{own_dtype} = view {start}", self.buffers.declare(view.0))
            }
            Stmt::Store(address, value, mask) => {
                write!(f, "{} <- {}{}", self.address(address), self.var(value), self.mask(mask))
            }
            Stmt::Claim(address) => write!(f, "claim {}", self.address(address)),
            Stmt::Prefetch(address) => write!(f, "prefetch {}", self.address(address)),
            Stmt::For(symbol, start, end, ref body) => {
                writeln!(f, "for {symbol} in {start}..{end} {{")?;
                self.block(f, body, &format!("{indent}  "))?;
                write!(f, "{indent}}}")
            }
            Stmt::If(condition, ref then, ref otherwise) => {
                let inner = format!("{indent}  ");
                writeln!(f, "if {condition} {{")?;
                self.block(f, then, &inner)?;
                if !otherwise.is_empty() {
                    writeln!(f, "{indent}}} else {{")?;
                    self.block(f, otherwise, &inner)?;
                }
                write!(f, "{indent}}}")
            }
            Stmt::Fail(when, fault) => write!(f, "fail {} if {}", fault.word(), self.var(when)),
            Stmt::Workgroup(Workgroup { invocation, size, is_narrow }) => {
                write!(f, "workgroup {invocation} < {size}")?;
                if is_narrow.is_false() { Ok(()) } else { write!(f, " narrow if {is_narrow}") }
            }
            Stmt::Barrier => f.write_str("barrier"),
        }
    }

    fn rvalue(&self, value: &Rvalue, ty: VarType) -> String {
        let call = |name: &str| {
            format!("{name}({})", list(value.vars().into_iter().map(|var| self.var(var))))
        };
        match *value {
            Rvalue::Const(bits) => literal::number(ty.dtype, literal::low_bytes(ty.dtype, bits)),
            Rvalue::Index(index) => format!("index({index})"),
            Rvalue::Iota => "iota".to_owned(),
            Rvalue::Copy(a) => self.var(a),
            Rvalue::Load(address, mask) => self.address(address) + &self.mask(mask),
            Rvalue::Gather(address, offsets, mask) => {
                let (address, offsets) = (self.address(address), self.var(offsets));
                format!("gather({address}, {offsets}){}", self.mask(mask))
            }
            Rvalue::Unary(op, _) => call(op.word()),
            Rvalue::Binary(op, a, b) => match INFIX.iter().find(|(_, infix, _)| *infix == op) {
                Some((sign, ..)) => format!("{} {sign} {}", self.var(a), self.var(b)),
                None => call(op.word()),
            },
            Rvalue::Shuffle(a, b, ref lanes) => {
                format!("shuffle({}, {}, [{}])", self.var(a), self.var(b), list(lanes))
            }
            Rvalue::Reduce(kind, _) => call(&format!("reduce_{}", kind.word())),
            Rvalue::SubgroupReduce(kind, _) => call(&format!("subgroup_{}", kind.word())),
            Rvalue::Subgroup(fact) => call(fact.word()),
            Rvalue::Splat(_) => call("splat"),
            Rvalue::MulAdd(..) => call("mul_add"),
            Rvalue::Select(..) => call("select"),
            Rvalue::Cast(_) => call("cast"),
            Rvalue::Bitcast(_) => call("bitcast"),
            Rvalue::PairSum(..) => call("pair_sum"),
            Rvalue::QuadSum(..) => call("quad_sum"),
        }
    }
}
