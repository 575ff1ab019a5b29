//! A kernel's code. Each statement is checked as it is read, so that an error has its line.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use tensmith_arith::Sym;
use tensmith_runtime::DType;

use super::Parser;
use crate::scalar::{BinaryOp, Fault, UnaryOp};
use crate::symbols::Role;
use crate::text::literal;
use crate::text::print_body::INFIX;
use crate::tir::{
    Address, Buffer, BufferId, Code, MAX_BLOCK_NESTING, Rvalue, Stmt, Storage, SubgroupFact, Var,
    VarType, Workgroup,
};
use crate::{Error, Reduction, Result};

impl<'t> Parser<'t> {
    /// A kernel with its name, which may be empty. It sees none of the function's symbols.
    pub(super) fn kernel(&mut self) -> Result<(&'t str, Code)> {
        self.symbols.clear();
        let ((), name) = (self.cursor.expect("kernel")?, self.cursor.word());
        let sizes = self.list("(", ")", |this| this.kernel_symbol(Role::Size))?;
        self.cursor.expect("task")?;
        let task = self.kernel_symbol(Role::Task)?;
        let code = Code { sizes, task, buffers: Vec::new(), vars: Vec::new(), body: Vec::new() };
        let (vars, buffers) = Default::default();
        let mut reader = KernelParser { parser: self, code, vars, buffers, depth: 0 };
        reader.parser.cursor.expect("{")?;
        while reader.is_at_buffer() {
            reader.declare_buffer()?;
        }
        let body = reader.stmts()?;
        Ok((name, Code { body, ..reader.code }))
    }

    /// Binds the next name. Only the name of a loop's counter, a `let` or a `bind` may come again.
    fn kernel_symbol(&mut self, role: Role) -> Result<Sym> {
        let at = self.cursor.here();
        let written = self.symbol_name()?;
        let symbol = role.named_like(written);
        match self.symbols.insert(written, symbol.into()) {
            Some(old) if role != Role::Local || old != symbol.into() => {
                Err(at.invalid(format!("the name `{written}` is taken")))
            }
            _ => Ok(symbol),
        }
    }

    fn name_after(&mut self, sigil: &str) -> Result<&'t str> {
        let at = self.cursor.here();
        let name = if self.cursor.eat(sigil) { self.cursor.word() } else { "" };
        if name.is_empty() {
            Err(at.expected(format!("a name such as `{sigil}x`")))
        } else {
            Ok(name)
        }
    }

    fn look_up<T: Copy>(&mut self, sigil: &str, names: &Names<'t, T>) -> Result<T> {
        let at = self.cursor.here();
        let name = self.name_after(sigil)?;
        names
            .get(name)
            .copied()
            .ok_or_else(|| at.invalid(format!("there is no `{sigil}{name}` here")))
    }

    /// A name that is about to be declared.
    fn unused_name<T>(&mut self, sigil: &str, names: &Names<'t, T>) -> Result<&'t str> {
        let at = self.cursor.here();
        match self.name_after(sigil)? {
            name if names.contains_key(name) => {
                Err(at.invalid(format!("`{sigil}{name}` is declared twice")))
            }
            name => Ok(name),
        }
    }
}

/// What the names that follow a `%` or an `@` stand for, in the blocks around the present one.
type Names<'t, T> = IndexMap<&'t str, T, FxBuildHasher>;

struct KernelParser<'p, 't> {
    parser: &'p mut Parser<'t>,
    /// All but the body.
    code: Code,
    vars: Names<'t, Var>,
    buffers: Names<'t, BufferId>,
    depth: usize,
}

impl<'t> KernelParser<'_, 't> {
    fn var(&mut self) -> Result<Var> {
        self.parser.look_up("%", &self.vars)
    }

    fn buffer(&mut self) -> Result<BufferId> {
        self.parser.look_up("@", &self.buffers)
    }

    fn address(&mut self) -> Result<Address> {
        Ok(Address {
            buffer: self.buffer()?,
            offset: self.parser.enclosed("[", "]", Parser::expr)?,
        })
    }

    fn mask(&mut self) -> Result<Option<Var>> {
        self.parser.cursor.eat("where").then(|| self.var()).transpose()
    }

    fn add_buffer(&mut self, name: &'t str, buffer: Buffer) -> BufferId {
        let id = BufferId(self.code.buffers.len());
        self.code.buffers.push(buffer);
        self.buffers.insert(name, id);
        id
    }

    /// Whether the first word after `sigil` is followed by `token`.
    fn is_at_name_before(&self, sigil: &str, token: &str) -> bool {
        let mut ahead = self.parser.cursor;
        ahead.eat(sigil) && !ahead.word().is_empty() && ahead.is_at(token)
    }

    /// Whether something like `@x: f32[` is next.
    fn is_at_buffer(&self) -> bool {
        let mut ahead = self.parser.cursor;
        ["@", ":"].iter().all(|token| ahead.eat(token) && !ahead.word().is_empty())
            && ahead.is_at("[")
    }

    fn declare_buffer(&mut self) -> Result<()> {
        let parser = &mut *self.parser;
        let at = parser.cursor.here();
        let name = parser.unused_name("@", &self.buffers)?;
        parser.cursor.expect(":")?;
        let (dtype, len) = (parser.dtype()?, parser.enclosed("[", "]", Parser::expr)?);
        parser.cursor.expect("=")?;
        let storage = if parser.cursor.eat("argument") {
            let position: u32 = parser.cursor.choice("its position", |word| word.parse().ok())?;
            Storage::Argument(position as usize)
        } else if parser.cursor.eat("scratch") {
            parser.cursor.expect("from")?;
            Storage::Scratch(parser.expr()?)
        } else if parser.cursor.eat("zeros") {
            Storage::Zeros
        } else if parser.cursor.eat("shared") {
            Storage::Shared
        } else {
            return Err(parser.cursor.expected("`argument`, `scratch`, `shared` or `zeros`"));
        };
        let buffer = Buffer { dtype, len, storage };
        self.code.check_buffer(&buffer).map_err(|cause| at.invalid(cause))?;
        self.add_buffer(name, buffer);
        Ok(())
    }

    /// Statements up to a `}`.
    fn stmts(&mut self) -> Result<Vec<Stmt>> {
        let mut stmts = Vec::new();
        while !self.parser.cursor.eat("}") {
            stmts.push(if self.parser.cursor.eat("for") {
                self.repeat()?
            } else if self.parser.cursor.eat("if") {
                self.branch()?
            } else {
                let at = self.parser.cursor.here();
                let stmt = self.simple()?;
                self.code.check_types(&stmt).map_err(|cause| at.invalid(cause))?;
                stmt
            });
        }
        Ok(stmts)
    }

    /// Statements in braces, whose names end with them.
    fn block(&mut self) -> Result<Vec<Stmt>> {
        if self.depth == MAX_BLOCK_NESTING {
            let cause = format!("this is nested more than {MAX_BLOCK_NESTING} deep");
            return Err(self.parser.cursor.locate(Error::limit(cause)));
        }
        self.parser.cursor.expect("{")?;
        let outer = (self.vars.len(), self.buffers.len(), self.parser.symbols.len());
        self.depth += 1;
        let stmts = self.stmts()?;
        self.depth -= 1;
        self.vars.truncate(outer.0);
        self.buffers.truncate(outer.1);
        self.parser.symbols.truncate(outer.2);
        Ok(stmts)
    }

    /// Reads a name, `separator` and a value, and only then binds the name.
    fn binding<T>(
        &mut self,
        separator: &str,
        value: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Sym, T)> {
        let at_name = self.parser.cursor;
        self.parser.symbol_name()?;
        self.parser.cursor.expect(separator)?;
        let value = value(self)?;
        let after = std::mem::replace(&mut self.parser.cursor, at_name);
        let symbol = self.parser.kernel_symbol(Role::Local)?;
        self.parser.cursor = after;
        Ok((symbol, value))
    }

    fn repeat(&mut self) -> Result<Stmt> {
        let outer = self.parser.symbols.len();
        let (counter, (start, (), end)) = self.binding("in", |this| {
            Ok((this.parser.expr()?, this.parser.cursor.expect("..")?, this.parser.expr()?))
        })?;
        let body = self.block()?;
        self.parser.symbols.truncate(outer);
        Ok(Stmt::For(counter, start, end, body))
    }

    fn branch(&mut self) -> Result<Stmt> {
        let (condition, then) = (self.parser.expr()?, self.block()?);
        let otherwise = if self.parser.cursor.eat("else") { self.block()? } else { Vec::new() };
        Ok(Stmt::If(condition, then, otherwise))
    }

    /// A statement without blocks.
    fn simple(&mut self) -> Result<Stmt> {
        let start = self.parser.cursor.here();
        if self.is_at_name_before("%", "<-") {
            let (var, (), value) = (self.var()?, self.parser.cursor.expect("<-")?, self.var()?);
            return Ok(Stmt::Assign(var, value));
        } else if start.is_at("%") {
            return self.declare_var();
        } else if self.is_at_name_before("@", "[") {
            let (address, ()) = (self.address()?, self.parser.cursor.expect("<-")?);
            return Ok(Stmt::Store(address, self.var()?, self.mask()?));
        } else if self.is_at_buffer() {
            return Err(start.invalid("buffers are declared before the kernel's first statement"));
        } else if start.is_at("@") {
            return self.view();
        }
        Ok(match self.parser.cursor.word() {
            "let" => {
                let (symbol, value) = self.binding("=", |this| this.parser.expr())?;
                Stmt::Define(symbol, value)
            }
            "bind" => {
                let (symbol, value) = self.binding("=", Self::var)?;
                Stmt::Bind(symbol, value)
            }
            "workgroup" => self.workgroup()?,
            "barrier" => Stmt::Barrier,
            "prefetch" => Stmt::Prefetch(self.address()?),
            "claim" => Stmt::Claim(self.address()?),
            "fail" => {
                let fault = self.parser.cursor.choice("a fault", Fault::from_word)?;
                self.parser.cursor.expect("if")?;
                Stmt::Fail(self.var()?, fault)
            }
            _ => return Err(start.expected("a statement or `}`")),
        })
    }

    fn workgroup(&mut self) -> Result<Stmt> {
        let (invocation, size) = self.binding("<", |this| {
            this.parser.cursor.choice("the number of invocations", |word| word.parse().ok())
        })?;
        let mut is_narrow = false.into();
        if self.parser.cursor.eat("narrow") {
            self.parser.cursor.expect("if")?;
            is_narrow = self.parser.expr()?;
        }
        Ok(Stmt::Workgroup(Workgroup { invocation, size, is_narrow }))
    }

    fn view(&mut self) -> Result<Stmt> {
        let name = self.parser.unused_name("@", &self.buffers)?;
        let own_dtype = self.parser.cursor.eat(":").then(|| self.parser.dtype()).transpose()?;
        self.parser.cursor.expect("=")?;
        self.parser.cursor.expect("view")?;
        let address = self.address()?;
        // An `if` on a later line starts a branch.
        let is_guarded = self.parser.cursor.eat_on_this_line("if");
        let otherwise = match is_guarded {
            true => {
                let (guard, ()) = (self.parser.expr()?, self.parser.cursor.expect("else")?);
                Some((guard, self.buffer()?))
            }
            false => None,
        };
        let dtype = own_dtype.unwrap_or(self.code.buffers[address.buffer.0].dtype);
        let view = self.add_buffer(name, Buffer { dtype, len: 0.into(), storage: Storage::View });
        Ok(Stmt::View { view, address, otherwise })
    }

    fn declare_var(&mut self) -> Result<Stmt> {
        let name = self.parser.unused_name("%", &self.vars)?;
        self.parser.cursor.expect(":")?;
        let ty = self.parser.cursor.choice("a type such as `f32` or `f32x8`", var_type)?;
        self.parser.cursor.expect("=")?;
        let (var, value) = (Var(self.code.vars.len()), self.rvalue(ty.dtype)?);
        self.code.vars.push(ty);
        self.vars.insert(name, var);
        Ok(Stmt::Let(var, value))
    }

    fn rvalue(&mut self, dtype: DType) -> Result<Rvalue> {
        let at = self.parser.cursor.here();
        let number = self.parser.cursor.number();
        if !number.is_empty() {
            let bits = literal::read_bits(dtype, number).map(Rvalue::Const);
            return bits
                .ok_or_else(|| at.invalid(format!("`{number}` is not an element of {dtype}")));
        } else if at.is_at("@") {
            return Ok(Rvalue::Load(self.address()?, self.mask()?));
        } else if at.is_at("%") {
            let a = self.var()?;
            return Ok(match INFIX.iter().find(|(sign, ..)| self.parser.cursor.eat(sign)) {
                Some(&(_, op, _)) => Rvalue::Binary(op, a, self.var()?),
                None => Rvalue::Copy(a),
            });
        }
        match self.parser.cursor.word() {
            "" => Err(at.expected("a number, a variable, an element or a function")),
            "iota" => Ok(Rvalue::Iota),
            "index" => self.parser.enclosed("(", ")", Parser::expr).map(Rvalue::Index),
            "gather" => {
                let ((), address) = (self.parser.cursor.expect("(")?, self.address()?);
                let ((), offsets) = (self.parser.cursor.expect(",")?, self.var()?);
                self.parser.cursor.expect(")")?;
                Ok(Rvalue::Gather(address, offsets, self.mask()?))
            }
            "shuffle" => {
                let ((), a) = (self.parser.cursor.expect("(")?, self.var()?);
                let ((), b) = (self.parser.cursor.expect(",")?, self.var()?);
                let lane = |parser: &mut Parser<'t>| {
                    parser.cursor.choice("a lane's number", |word| word.parse().ok())
                };
                let lanes = self.parser.enclosed(",", ")", |parser| parser.list("[", "]", lane))?;
                Ok(Rvalue::Shuffle(a, b, lanes))
            }
            name => {
                let operands =
                    self.parser.list("(", ")", |parser| parser.look_up("%", &self.vars))?;
                call(name, &operands).ok_or_else(|| {
                    at.invalid(format!(
                        "there is no function `{name}` with this number of operands"
                    ))
                })
            }
        }
    }
}

fn var_type(word: &str) -> Option<VarType> {
    if let Ok(dtype) = word.parse() {
        return Some(VarType { dtype, lanes: 1 });
    }
    let (dtype, lanes) = word.rsplit_once('x')?;
    Some(VarType { dtype: dtype.parse().ok()?, lanes: lanes.parse().ok()? })
}

/// A function whose operands are all variables.
fn call(name: &str, operands: &[Var]) -> Option<Rvalue> {
    Some(match (name, operands) {
        ("splat", &[a]) => Rvalue::Splat(a),
        ("cast", &[a]) => Rvalue::Cast(a),
        ("bitcast", &[a]) => Rvalue::Bitcast(a),
        ("pair_sum", &[a, b]) => Rvalue::PairSum(a, b),
        ("quad_sum", &[total, a, b]) => Rvalue::QuadSum(total, a, b),
        ("mul_add", &[a, b, c]) => Rvalue::MulAdd(a, b, c),
        ("select", &[condition, a, b]) => Rvalue::Select(condition, a, b),
        (_, []) => Rvalue::Subgroup(SubgroupFact::from_word(name)?),
        (_, &[a]) => match name.split_once('_') {
            Some(("reduce", kind)) => Rvalue::Reduce(Reduction::from_word(kind)?, a),
            Some(("subgroup", kind)) => Rvalue::SubgroupReduce(Reduction::from_word(kind)?, a),
            _ => Rvalue::Unary(UnaryOp::from_word(name)?, a),
        },
        (_, &[a, b]) => Rvalue::Binary(BinaryOp::from_word(name)?, a, b),
        _ => return None,
    })
}
