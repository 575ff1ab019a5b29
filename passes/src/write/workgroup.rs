//! What a kernel for a GPU has besides: invocations, and the memory that they share.

use tensmith_ir::fused::Group;
use tensmith_ir::tir::{Address, BufferId, Rvalue, Stmt, Storage, Var, Workgroup};
use tensmith_ir::{DType, Expr};

use super::writer::Writer;

impl<'g> Writer<'g> {
    /// Starts a kernel each of whose tasks is a workgroup of `size` invocations.
    pub fn for_workgroups(group: &'g Group, size: i64) -> Self {
        let mut w = Self::new(group);
        let workgroup =
            Workgroup { invocation: w.symbol(true), size: size as usize, is_narrow: false.into() };
        w.push(Stmt::Workgroup(workgroup));
        w.bound(workgroup.invocation, size.into());
        w.workgroup = Some(workgroup);
        w
    }

    /// The number of the present invocation in its workgroup. A CPU's task has only one.
    pub fn invocation(&self) -> Expr {
        self.workgroup.map_or(0.into(), |workgroup| workgroup.invocation.into())
    }

    /// How many invocations a task has.
    pub fn invocations(&self) -> i64 {
        self.workgroup.map_or(1, |workgroup| workgroup.size as i64)
    }

    /// At least `len` elements of shared memory. There is little of it, so all who ask for one
    /// `purpose` and dtype get the same.
    pub fn shared(&mut self, purpose: &'static str, dtype: DType, len: i64) -> BufferId {
        let is_alike =
            |&&(own, id): &&(&str, BufferId)| own == purpose && self.buffers[id.0].dtype == dtype;
        let id = self.shared.iter().find(is_alike).map(|&(_, id)| id).unwrap_or_else(|| {
            let id = self.buffer(dtype, 0.into(), Storage::Shared);
            self.shared.push((purpose, id));
            id
        });
        self.buffers[id.0].len = self.buffers[id.0].len.maximum(len);
        id
    }

    /// Reads memory that may have changed since it was last read.
    pub fn fetch(&mut self, buffer: BufferId, offset: Expr, lanes: usize) -> Var {
        let address = Address { buffer, offset: self.simplify(offset) };
        self.fresh(Rvalue::Load(address, None), self.buffers[buffer.0].dtype, lanes)
    }

    /// Writes all lanes of `value`.
    pub fn put(&mut self, buffer: BufferId, offset: Expr, value: Var) {
        self.push(Stmt::Store(Address { buffer, offset: self.simplify(offset) }, value, None));
    }

    /// One lane of a vector, as a scalar.
    pub fn lane(&mut self, vector: Var, lane: usize) -> Var {
        match self.ty(vector) {
            ty if ty.lanes == 1 => vector,
            ty => self.value(Rvalue::Shuffle(vector, vector, vec![lane]), ty.dtype, 1),
        }
    }

    /// A name for an `i64` that is a size.
    pub fn bind_size(&mut self, value: Var) -> Expr {
        let symbol = self.symbol(true);
        self.push(Stmt::Bind(symbol, value));
        symbol.into()
    }
}
