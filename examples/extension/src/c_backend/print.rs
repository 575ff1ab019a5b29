//! Prints a kernel of scalars as a C function, with the convention of `docs/artifact.md`.
//!
//! What C would compute otherwise than the loop IR, such as a shift or a float's conversion to an
//! integer, is refused. A run can be cancelled between tasks, but not inside one.

use std::collections::HashMap;

use tensmith::ir::arith::View;
use tensmith::ir::scalar::{BinaryOp, Fault, UnaryOp};
use tensmith::ir::tir::{Address, Code, Rvalue, Stmt, Storage, Var, VarType};
use tensmith::ir::{DType, Expr, Sym};

/// The error says what has no translation.
type Printed<T = String> = Result<T, String>;

const PRELUDE: &str = "#include <math.h>
#include <stdint.h>

struct context { char *const *buffers; const int64_t *sizes; char *scratch; };

// Index arithmetic must be exact even on numbers from data, and its division rounds down.
typedef __int128 wide;
static inline wide least(wide a, wide b) { return a < b ? a : b; }
static inline wide most(wide a, wide b) { return a > b ? a : b; }
static inline wide quotient(wide a, wide b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
static inline wide modulo(wide a, wide b) { return a - b * quotient(a, b); }

#define BITCAST(From, To, x) ((union { From from; To to; }){x}).to
";

/// A whole file, which defines the function `name`.
pub fn function(name: &str, code: &Code) -> Printed {
    let mut printer = Printer { code, text: PRELUDE.to_owned(), names: HashMap::new(), symbols: 0 };
    printer.kernel(name).map_err(|what| format!("the C back end lacks {what}"))?;
    Ok(printer.text)
}

fn c_type(dtype: DType) -> Printed {
    Ok(match dtype {
        DType::Bool => "_Bool".to_owned(),
        DType::F32 => "float".to_owned(),
        DType::F64 => "double".to_owned(),
        _ if dtype.is_int() && dtype.bits() >= 8 => {
            format!("{}int{}_t", if dtype.is_signed() { "" } else { "u" }, dtype.bits())
        }
        _ => return Err(dtype.to_string()),
    })
}

/// A call of C's maths library.
fn maths(function: &str, dtype: DType, arguments: &str) -> String {
    format!("{function}{}({arguments})", if dtype == DType::F32 { "f" } else { "" })
}

fn unary(op: UnaryOp, dtype: DType, a: &str) -> String {
    match op {
        UnaryOp::Neg => format!("-{a}"),
        UnaryOp::Not if dtype == DType::Bool => format!("!{a}"),
        UnaryOp::Not => format!("~{a}"),
        UnaryOp::Abs if dtype.is_float() => maths("fabs", dtype, a),
        UnaryOp::Abs => format!("{a} < 0 ? -{a} : {a}"),
        UnaryOp::Round => maths("rint", dtype, a),
        // The others are spelled as in C.
        _ => maths(op.word(), dtype, a),
    }
}

fn binary(op: BinaryOp, dtype: DType, a: &str, b: &str) -> Printed {
    use BinaryOp::*;
    let infix = |sign: &str| format!("{a} {sign} {b}");
    Ok(match (op, dtype.is_float()) {
        (Add, _) => infix("+"),
        (Sub, _) => infix("-"),
        (Mul, _) => infix("*"),
        (Div, true) => infix("/"),
        (Div, false) => format!("{b} ? (wide){a} / {b} : 0"),
        (Rem, true) => maths("fmod", dtype, &infix(",")),
        (Rem, false) => format!("{b} ? (wide){a} % {b} : 0"),
        (Pow | Atan2, true) => maths(op.word(), dtype, &infix(",")),
        // Unlike `fmin` and `fmax`, these keep a NaN.
        (Min, _) => format!("{b} < {a} || {b} != {b} ? {b} : {a}"),
        (Max, _) => format!("{b} > {a} || {b} != {b} ? {b} : {a}"),
        (And, _) => infix("&"),
        (Or, _) => infix("|"),
        (Xor, _) => infix("^"),
        (Eq, _) => infix("=="),
        (Ne, _) => infix("!="),
        (Lt, _) => infix("<"),
        (Le, _) => infix("<="),
        _ => return Err(format!("`{}` on {dtype}", op.word())),
    })
}

fn var(Var(number): Var) -> String {
    format!("v{number}")
}

struct Printer<'c> {
    code: &'c Code,
    text: String,
    /// The C name of each symbol in scope. A model's names need not be fit for C.
    names: HashMap<Sym, String>,
    symbols: usize,
}

impl Printer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([line.as_ref(), "\n"]);
    }

    fn bind(&mut self, symbol: Sym) -> String {
        self.symbols += 1;
        self.names.insert(symbol, format!("s{}", self.symbols));
        self.names[&symbol].clone()
    }

    fn define(&mut self, symbol: Sym, value: &str) {
        let name = self.bind(symbol);
        self.line(format!("const wide {name} = {value};"));
    }

    fn kernel(&mut self, name: &str) -> Printed<()> {
        let code = self.code;
        self.line(format!(
            "int32_t {name}(const struct context *cx, int64_t first, int64_t end) {{"
        ));
        for (position, &size) in code.sizes.iter().enumerate() {
            self.define(size, &format!("cx->sizes[{position}]"));
        }
        for (id, buffer) in code.buffers.iter().enumerate() {
            let (element, len) = (c_type(buffer.dtype)?, buffer.len);
            let start = match buffer.storage {
                Storage::Argument(position) => format!("cx->buffers[{position}]"),
                Storage::Scratch(byte) => format!("cx->scratch + {}", self.index(byte)?),
                Storage::Zeros => {
                    self.line(format!("static const {element} zeros{id}[{len}] = {{0}};"));
                    format!("(char *)zeros{id}")
                }
                Storage::View => continue,
                other => return Err(format!("{other:?}")),
            };
            self.line(format!("char *const b{id} = {start};"));
        }
        self.repeat(code.task, "first", "end", &code.body)?;
        self.line("return 0;\n}");
        Ok(())
    }

    fn repeat(&mut self, counter: Sym, start: &str, end: &str, body: &[Stmt]) -> Printed<()> {
        let outer = self.names.clone();
        let i = self.bind(counter);
        self.line(format!("for (wide {i} = {start}; {i} < {end}; {i}++)"));
        self.block(body)?;
        self.names = outer;
        Ok(())
    }

    fn block(&mut self, stmts: &[Stmt]) -> Printed<()> {
        let outer = self.names.clone();
        self.line("{");
        stmts.iter().try_for_each(|stmt| self.stmt(stmt))?;
        self.line("}");
        self.names = outer;
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Printed<()> {
        match *stmt {
            Stmt::Let(new, ref value) => {
                let VarType { dtype, lanes: 1 } = self.code.vars[new.0] else {
                    return Err("vectors".to_owned());
                };
                let value = self.rvalue(value, dtype)?;
                self.line(format!("{} {} = {value};", c_type(dtype)?, var(new)));
            }
            Stmt::Assign(to, from) => self.line(format!("{} = {};", var(to), var(from))),
            Stmt::Define(symbol, value) => self.define(symbol, &self.index(value)?),
            Stmt::Bind(symbol, value) => self.define(symbol, &var(value)),
            Stmt::View { view, address, otherwise } => {
                let mut start = self.address(address)?;
                if let Some((guard, other)) = otherwise {
                    start = format!("{} ? {start} : b{}", self.index(guard)?, other.0);
                }
                self.line(format!("char *const b{} = {start};", view.0));
            }
            Stmt::Store(address, value, None) => {
                let element = self.element(address, self.dtype(value))?;
                self.line(format!("{element} = {};", var(value)));
            }
            Stmt::For(counter, start, end, ref body) => {
                self.repeat(counter, &self.index(start)?, &self.index(end)?, body)?;
            }
            Stmt::If(condition, ref then, ref otherwise) => {
                self.line(format!("if ({})", self.index(condition)?));
                self.block(then)?;
                self.line("else");
                self.block(otherwise)?;
            }
            Stmt::Fail(when, fault) => {
                let status = 1 + Fault::ALL.iter().take_while(|&&other| other != fault).count();
                self.line(format!("if ({}) return {status};", var(when)));
            }
            ref other => return Err(format!("{other:?}")),
        }
        Ok(())
    }

    fn dtype(&self, Var(number): Var) -> DType {
        self.code.vars[number].dtype
    }

    /// A value that is about to be assigned to a variable of `dtype`, which converts it.
    fn rvalue(&self, value: &Rvalue, dtype: DType) -> Printed {
        Ok(match *value {
            Rvalue::Const(bits) => format!("BITCAST(uint64_t, {}, {bits:#x}u)", c_type(dtype)?),
            Rvalue::Index(index) => self.index(index)?,
            Rvalue::Copy(a) => var(a),
            Rvalue::Cast(a) if !(self.dtype(a).is_float() && dtype.is_int()) => var(a),
            Rvalue::Bitcast(a) => {
                format!("BITCAST({}, {}, {})", c_type(self.dtype(a))?, c_type(dtype)?, var(a))
            }
            Rvalue::Load(address, None) => self.element(address, dtype)?,
            Rvalue::Load(address, Some(mask)) => {
                format!("{} ? {} : 0", var(mask), self.element(address, dtype)?)
            }
            Rvalue::Unary(op, a) => unary(op, dtype, &var(a)),
            Rvalue::Binary(op, a, b) => binary(op, self.dtype(a), &var(a), &var(b))?,
            Rvalue::MulAdd(a, b, c) => format!("{} * {} + {}", var(a), var(b), var(c)),
            Rvalue::Select(when, a, b) => format!("{} ? {} : {}", var(when), var(a), var(b)),
            ref other => return Err(format!("{other:?} to {dtype}")),
        })
    }

    fn address(&self, Address { buffer, offset }: Address) -> Printed {
        let bytes = self.code.buffers[buffer.0].dtype.size();
        Ok(format!("(b{} + {bytes} * (int64_t){})", buffer.0, self.index(offset)?))
    }

    fn element(&self, address: Address, dtype: DType) -> Printed {
        Ok(format!("*({} *){}", c_type(dtype)?, self.address(address)?))
    }

    fn index(&self, expr: Expr) -> Printed {
        let joined = |operands: &[Expr], separator: &str| -> Printed {
            let operands: Printed<Vec<String>> = operands.iter().map(|&e| self.index(e)).collect();
            Ok(format!("({})", operands?.join(separator)))
        };
        Ok(match expr.view() {
            View::Const(value) => format!("(wide)(int64_t){value:#x}u"),
            View::Sym(symbol) => self.names[&symbol].clone(),
            View::Sum(terms) => joined(&terms, " + ")?,
            View::Product(factors) => joined(&factors, " * ")?,
            View::Div(a, b) => format!("quotient{}", joined(&[a, b], ", ")?),
            View::Mod(a, b) => format!("modulo{}", joined(&[a, b], ", ")?),
            View::Min(a, b) => format!("least{}", joined(&[a, b], ", ")?),
            View::Max(a, b) => format!("most{}", joined(&[a, b], ", ")?),
            View::NonNegative(a) => format!("({} >= 0)", self.index(a)?),
            View::IsZero(a) => format!("({} == 0)", self.index(a)?),
            View::NonZero(a) => format!("({} != 0)", self.index(a)?),
            View::And(conditions) => joined(&conditions, " && ")?,
            View::Or(conditions) => joined(&conditions, " || ")?,
            View::Select(when, a, b) => {
                format!("({} ? {} : {})", self.index(when)?, self.index(a)?, self.index(b)?)
            }
            _ => return Err(format!("the index `{expr}`")),
        })
    }
}
