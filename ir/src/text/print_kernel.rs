//! Prints the loop IR, for people to read: it is never parsed.

use std::fmt::{self, Display, Formatter};

use super::print_body::INFIX;
use super::{list, literal};
use crate::tir::{Address, BufferId, Code, Rvalue, Stmt, Storage, Var, VarType};

impl Display for Var {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Display for BufferId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.0)
    }
}

impl Display for VarType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.lanes {
            1 => write!(f, "{}", self.dtype),
            lanes => write!(f, "{}x{lanes}", self.dtype),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.buffer, self.offset)
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "({}) task {} {{", list(&self.sizes), self.task)?;
        for (n, buffer) in self.buffers.iter().enumerate() {
            let storage = match buffer.storage {
                Storage::Argument(position) => format!("argument {position}"),
                Storage::Scratch(start) => format!("scratch from {start}"),
                Storage::Zeros => "zeros".to_owned(),
                Storage::View => continue,
            };
            writeln!(f, "  {}: {}[{}] = {storage}", BufferId(n), buffer.dtype, buffer.len)?;
        }
        block(f, self, &self.body, "  ")?;
        f.write_str("}\n")
    }
}

fn block(f: &mut Formatter<'_>, code: &Code, stmts: &[Stmt], indent: &str) -> fmt::Result {
    let inner = format!("{indent}  ");
    for stmt in stmts {
        f.write_str(indent)?;
        match stmt {
            Stmt::Let(var, value) => match code.vars.get(var.0) {
                Some(&ty) => write!(f, "{var}: {ty} = {}", rvalue(value, ty))?,
                None => write!(f, "{var} = {value:?}")?,
            },
            Stmt::Assign(var, value) => write!(f, "{var} <- {value}")?,
            Stmt::Define(symbol, value) => write!(f, "let {symbol} = {value}")?,
            Stmt::Bind(symbol, value) => write!(f, "bind {symbol} = {value}")?,
            Stmt::View { view, address, otherwise } => {
                write!(f, "{view} = view {address}")?;
                if let Some((guard, other)) = otherwise {
                    write!(f, " if {guard} else {other}")?;
                }
            }
            Stmt::Store(address, value, mask) => write!(f, "{address} <- {value}{}", masked(mask))?,
            Stmt::Claim(address) => write!(f, "claim {address}")?,
            Stmt::Prefetch(address) => write!(f, "prefetch {address}")?,
            Stmt::For(symbol, start, end, body) => {
                writeln!(f, "for {symbol} in {start}..{end} {{")?;
                block(f, code, body, &inner)?;
                write!(f, "{indent}}}")?;
            }
            Stmt::If(condition, then, otherwise) => {
                writeln!(f, "if {condition} {{")?;
                block(f, code, then, &inner)?;
                if !otherwise.is_empty() {
                    writeln!(f, "{indent}}} else {{")?;
                    block(f, code, otherwise, &inner)?;
                }
                write!(f, "{indent}}}")?;
            }
            Stmt::Fail(when, fault) => write!(f, "fail {} if {when}", fault.word())?,
        }
        f.write_str("\n")?;
    }
    Ok(())
}

fn masked(mask: &Option<Var>) -> String {
    mask.map_or(String::new(), |mask| format!(" where {mask}"))
}

fn rvalue(value: &Rvalue, ty: VarType) -> String {
    match value {
        Rvalue::Const(bits) => literal::number(ty.dtype, *bits),
        Rvalue::Index(index) => format!("index({index})"),
        Rvalue::Iota => "iota".to_owned(),
        Rvalue::Copy(a) => a.to_string(),
        Rvalue::Splat(a) => format!("splat({a})"),
        Rvalue::Load(address, mask) => format!("{address}{}", masked(mask)),
        Rvalue::Gather(address, offsets, mask) => {
            format!("gather({address}, {offsets}){}", masked(mask))
        }
        Rvalue::Unary(op, a) => format!("{}({a})", op.word()),
        Rvalue::Binary(op, a, b) => match INFIX.iter().find(|(_, infix, _)| infix == op) {
            Some((sign, ..)) => format!("{a} {sign} {b}"),
            None => format!("{}({a}, {b})", op.word()),
        },
        Rvalue::MulAdd(a, b, c) => format!("mul_add({a}, {b}, {c})"),
        Rvalue::Select(condition, a, b) => format!("select({condition}, {a}, {b})"),
        Rvalue::Cast(a) => format!("cast({a})"),
        Rvalue::Bitcast(a) => format!("bitcast({a})"),
        Rvalue::Shuffle(a, b, lanes) => format!("shuffle({a}, {b}, [{}])", list(lanes)),
        Rvalue::Reduce(kind, a) => format!("reduce_{}({a})", kind.word()),
        Rvalue::PairSum(a, b) => format!("pair_sum({a}, {b})"),
        Rvalue::QuadSum(total, a, b) => format!("quad_sum({total}, {a}, {b})"),
    }
}
