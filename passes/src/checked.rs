//! Checked mode: a test ahead of every access to memory.

use tensmith_ir::scalar::{BinaryOp, Fault};
use tensmith_ir::tir::{Address, BufferId, Code, Rvalue, Stmt, Storage, Var, VarType};
use tensmith_ir::{DType, Expr, Sym};

/// `code`, but failing with [`Fault::AccessOutOfBounds`] where an active lane of a load, a gather or
/// a store would lie outside its buffer. A view may reach all of the buffer that it is in.
pub(crate) fn check_accesses(code: &Code) -> Code {
    let mut checker = Checker { code, vars: code.vars.clone(), stmts: Vec::new() };
    let body = checker.block(&code.body);
    Code { vars: checker.vars, body, ..code.clone() }
}

struct Checker<'a> {
    code: &'a Code,
    vars: Vec<VarType>,
    /// The block being built.
    stmts: Vec<Stmt>,
}

/// The symbols that hold a view's [`Checker::extent`].
fn view_symbols(BufferId(view): BufferId) -> [Sym; 2] {
    ["start", "bytes"].map(|part| Sym::int(&format!("view{view}_{part}")))
}

impl Checker<'_> {
    fn block(&mut self, stmts: &[Stmt]) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.stmts);
        for stmt in stmts {
            match *stmt {
                Stmt::Let(var, Rvalue::Load(address, mask)) | Stmt::Store(address, var, mask) => {
                    self.check(address, self.vars[var.0], None, mask);
                }
                Stmt::Let(var, Rvalue::Gather(address, offsets, mask)) => {
                    self.check(address, self.vars[var.0], Some(offsets), mask);
                }
                Stmt::View { view, address, otherwise } => self.name_view(view, address, otherwise),
                _ => {}
            }
            let stmt = match *stmt {
                Stmt::For(symbol, start, end, ref body) => {
                    Stmt::For(symbol, start, end, self.block(body))
                }
                Stmt::If(condition, ref then, ref otherwise) => {
                    Stmt::If(condition, self.block(then), self.block(otherwise))
                }
                _ => stmt.clone(),
            };
            self.stmts.push(stmt);
        }
        std::mem::replace(&mut self.stmts, outer)
    }

    /// The byte at which `address` is in its underlying buffer, and that buffer's size in bytes.
    fn extent(&self, address: Address) -> [Expr; 2] {
        let buffer = self.code.buffers[address.buffer.0];
        let [start, bytes] = match buffer.storage {
            Storage::View => view_symbols(address.buffer).map(Expr::from),
            _ => [0.into(), buffer.len * buffer.dtype.size()],
        };
        [start + address.offset * buffer.dtype.size(), bytes]
    }

    /// Fixes a view's extent now, since the symbols in its address may be bound again before use.
    fn name_view(&mut self, view: BufferId, address: Address, otherwise: Option<(Expr, BufferId)>) {
        let mut extent = self.extent(address);
        if let Some((guard, buffer)) = otherwise {
            let stand_in = self.extent(Address { buffer, offset: 0.into() });
            extent = [0, 1].map(|part| guard.select(extent[part], stand_in[part]));
        }
        let definitions = view_symbols(view).into_iter().zip(extent);
        self.stmts.extend(definitions.map(|(symbol, value)| Stmt::Define(symbol, value)));
    }

    fn check(&mut self, address: Address, ty: VarType, offsets: Option<Var>, mask: Option<Var>) {
        let [start, bytes] = self.extent(address);
        let outside = if offsets.is_none() && mask.is_none() {
            let outside = start.less(0).or(bytes.less(start + ty.lanes * ty.dtype.size()));
            self.declare(DType::Bool, 1, Rvalue::Index(outside))
        } else {
            let unit = offsets.map_or(ty.dtype, |_| self.code.buffers[address.buffer.0].dtype);
            let mut int = |rvalue| self.declare(DType::I64, ty.lanes, rvalue);
            let steps = offsets.unwrap_or_else(|| int(Rvalue::Iota));
            let stride = int(Rvalue::Const(unit.size() as u64));
            let at = int(Rvalue::Binary(BinaryOp::Mul, steps, stride));
            let first = int(Rvalue::Index(-start));
            let last = int(Rvalue::Index(bytes - ty.dtype.size() - start));
            let mut test = |op, a, b| self.declare(DType::Bool, ty.lanes, Rvalue::Binary(op, a, b));
            let (below, above) = (test(BinaryOp::Lt, at, first), test(BinaryOp::Lt, last, at));
            let outside = test(BinaryOp::Or, below, above);
            mask.map_or(outside, |mask| test(BinaryOp::And, outside, mask))
        };
        self.stmts.push(Stmt::Fail(outside, Fault::AccessOutOfBounds));
    }

    fn declare(&mut self, dtype: DType, lanes: usize, rvalue: Rvalue) -> Var {
        let var = Var(self.vars.len());
        self.vars.push(VarType { dtype, lanes });
        self.stmts.push(Stmt::Let(var, rvalue));
        var
    }
}

#[cfg(test)]
mod tests {
    use rustc_hash::FxHashMap;
    use tensmith_ir::scalar::eval;
    use tensmith_ir::tir::Buffer;

    use super::*;

    const TEN_FLOATS: BufferId = BufferId(0);
    const FOUR_ZEROS: BufferId = BufferId(1);
    const VIEW: BufferId = BufferId(2);

    /// Four lanes of each: the data, the offsets 0 to 3, and a mask of the first two.
    const DATA: Var = Var(0);
    const IOTA: Var = Var(1);
    const FIRST_TWO: Var = Var(3);

    fn task() -> Sym {
        Sym::int("t0")
    }

    fn at_task(buffer: BufferId) -> Address {
        Address { buffer, offset: task().into() }
    }

    /// The first and last tasks for which `stmts` pass their checks.
    fn allowed_tasks(data: DType, stmts: &[Stmt]) -> (i64, i64) {
        let buffer = |len: i64, storage| Buffer { dtype: DType::F32, len: len.into(), storage };
        let prelude = [
            Stmt::Let(IOTA, Rvalue::Iota),
            Stmt::Let(Var(2), Rvalue::Const(2)),
            Stmt::Let(FIRST_TWO, Rvalue::Binary(BinaryOp::Lt, IOTA, Var(2))),
        ];
        let code = check_accesses(&Code {
            sizes: Vec::new(),
            task: task(),
            buffers: vec![
                buffer(10, Storage::Scratch(64.into())),
                buffer(4, Storage::Zeros),
                buffer(0, Storage::View),
            ],
            vars: [data, DType::I64, DType::I64, DType::Bool]
                .map(|dtype| VarType { dtype, lanes: 4 })
                .into(),
            body: vec![Stmt::If(true.into(), [&prelude, stmts].concat(), Vec::new())],
        });
        let allowed: Vec<i64> = (-20..20).filter(|&number| !fails(&code, number)).collect();
        (allowed[0], allowed[allowed.len() - 1])
    }

    /// Evaluates the checks of straight-line code.
    fn fails(code: &Code, number: i64) -> bool {
        let mut symbols = FxHashMap::from_iter([(task(), number)]);
        let (mut lanes, mut failed) = (vec![[0; 4]; code.vars.len()], false);
        code.body[0].walk(&mut |stmt| {
            let value = |expr: Expr| expr.eval(&|symbol| symbols.get(&symbol).copied()).unwrap();
            match *stmt {
                Stmt::Define(symbol, expr) => _ = symbols.insert(symbol, value(expr)),
                Stmt::Let(var, Rvalue::Const(bits)) => lanes[var.0] = [bits; 4],
                Stmt::Let(var, Rvalue::Index(expr)) => lanes[var.0] = [value(expr) as u64; 4],
                Stmt::Let(var, Rvalue::Iota) => lanes[var.0] = [0, 1, 2, 3],
                Stmt::Let(var, Rvalue::Binary(op, Var(a), Var(b))) => {
                    let dtype = code.vars[a].dtype;
                    lanes[var.0] =
                        [0, 1, 2, 3].map(|n| eval::binary(op, dtype, lanes[a][n], lanes[b][n]));
                }
                Stmt::Fail(var, _) => failed |= lanes[var.0].contains(&1),
                _ => {}
            }
        });
        failed
    }

    #[test]
    fn every_active_lane_must_be_inside() {
        let address = at_task(TEN_FLOATS);
        let load = |mask| [Stmt::Let(DATA, Rvalue::Load(address, mask))];
        assert_eq!(allowed_tasks(DType::F32, &load(None)), (0, 6));
        assert_eq!(allowed_tasks(DType::F32, &load(Some(FIRST_TWO))), (0, 8));
        assert_eq!(allowed_tasks(DType::F64, &load(None)), (0, 2));
        assert_eq!(allowed_tasks(DType::F64, &load(Some(FIRST_TWO))), (0, 6));
        assert_eq!(allowed_tasks(DType::U8, &[Stmt::Store(address, DATA, None)]), (0, 9));
        let gather = |mask| [Stmt::Let(DATA, Rvalue::Gather(address, IOTA, mask))];
        assert_eq!(allowed_tasks(DType::U8, &gather(None)), (0, 6));
        assert_eq!(allowed_tasks(DType::F32, &gather(Some(FIRST_TWO))), (0, 8));
    }

    #[test]
    fn a_view_is_checked_against_the_buffer_that_it_chose() {
        let through_view = |guard: bool| {
            let address = Address { buffer: TEN_FLOATS, offset: 3.into() };
            let view =
                Stmt::View { view: VIEW, address, otherwise: Some((guard.into(), FOUR_ZEROS)) };
            allowed_tasks(DType::F32, &[view, Stmt::Let(DATA, Rvalue::Load(at_task(VIEW), None))])
        };
        assert_eq!(through_view(true), (-3, 3));
        assert_eq!(through_view(false), (0, 0));
    }
}
