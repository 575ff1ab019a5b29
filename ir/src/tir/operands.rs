//! Walks over a kernel's statements, and what each of them uses.

use tensmith_arith::{Expr, Sym};

use super::{BufferId, Code, Rvalue, Stmt, Storage, Var, Workgroup};

impl Code {
    /// Visits every statement in order, each before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Stmt)) {
        self.body.iter().for_each(|stmt| stmt.walk(visit));
    }

    /// Its workgroup, if it is for a GPU.
    pub fn workgroup(&self) -> Option<Workgroup> {
        match self.body.first() {
            Some(&Stmt::Workgroup(workgroup)) => Some(workgroup),
            _ => None,
        }
    }

    /// The positions of the launch's buffers into which it stores directly, in order.
    pub fn written_arguments(&self) -> Vec<usize> {
        let mut written = Vec::new();
        self.walk(&mut |stmt| {
            if let Stmt::Store(address, ..) = stmt
                && let Storage::Argument(position) = self.buffers[address.buffer.0].storage
            {
                written.push(position);
            }
        });
        written.sort_unstable();
        written.dedup();
        written
    }

    /// The same code with other names for its sizes, which must be of the same kinds.
    pub fn with_sizes(&self, sizes: &[Sym]) -> Self {
        let lookup = |old| self.sizes.iter().position(|&size| size == old).map(|n| sizes[n].into());
        Self { sizes: sizes.to_vec(), ..self.map_exprs(&|expr| expr.substitute(&lookup)) }
    }

    /// The same code with every expression changed.
    #[must_use]
    pub fn map_exprs(&self, change: &dyn Fn(Expr) -> Expr) -> Self {
        let (mut code, change) = (self.clone(), |expr: &mut Expr| *expr = change(*expr));
        for buffer in &mut code.buffers {
            change(&mut buffer.len);
            if let Storage::Scratch(offset) = &mut buffer.storage {
                change(offset);
            }
        }
        code.body.iter_mut().for_each(|stmt| stmt.change_exprs(&change));
        code
    }
}

impl Stmt {
    /// Visits this statement, and then those inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::For(.., body) => body.iter().for_each(|stmt| stmt.walk(visit)),
            Self::If(_, then, otherwise) => {
                then.iter().chain(otherwise).for_each(|s| s.walk(visit))
            }
            _ => {}
        }
    }

    fn change_exprs(&mut self, change: &dyn Fn(&mut Expr)) {
        match self {
            Self::Let(_, Rvalue::Index(e)) | Self::Define(_, e) => change(e),
            Self::Let(_, Rvalue::Load(address, _) | Rvalue::Gather(address, ..))
            | Self::Store(address, ..)
            | Self::Prefetch(address)
            | Self::Claim(address) => change(&mut address.offset),
            Self::View { address, otherwise, .. } => {
                change(&mut address.offset);
                otherwise.iter_mut().for_each(|(guard, _)| change(guard));
            }
            Self::For(_, start, end, body) => {
                [start, end].into_iter().for_each(change);
                body.iter_mut().for_each(|stmt| stmt.change_exprs(change));
            }
            Self::If(condition, then, otherwise) => {
                change(condition);
                then.iter_mut().chain(otherwise).for_each(|stmt| stmt.change_exprs(change));
            }
            Self::Workgroup(workgroup) => change(&mut workgroup.is_narrow),
            Self::Let(..) | Self::Assign(..) | Self::Bind(..) | Self::Fail(..) | Self::Barrier => {}
        }
    }

    /// The expressions in this statement, without those of the statements inside it.
    pub fn exprs(&self) -> Vec<Expr> {
        match self {
            Self::Let(_, Rvalue::Index(e)) | Self::Define(_, e) | Self::If(e, ..) => vec![*e],
            Self::Let(_, Rvalue::Load(address, _) | Rvalue::Gather(address, ..))
            | Self::Store(address, ..)
            | Self::Prefetch(address)
            | Self::Claim(address) => vec![address.offset],
            Self::View { address, otherwise, .. } => {
                otherwise.iter().map(|(guard, _)| *guard).chain([address.offset]).collect()
            }
            Self::For(_, start, end, _) => vec![*start, *end],
            Self::Workgroup(workgroup) => vec![workgroup.is_narrow],
            _ => Vec::new(),
        }
    }

    /// The variables that this statement reads or assigns to, without those inside it.
    pub fn vars(&self) -> Vec<Var> {
        match *self {
            Self::Let(_, ref value) => value.vars(),
            Self::Assign(var, value) => vec![var, value],
            Self::Bind(_, var) | Self::Fail(var, _) => vec![var],
            Self::Store(_, value, mask) => [value].into_iter().chain(mask).collect(),
            _ => Vec::new(),
        }
    }

    /// The buffers that this statement uses, without those inside it.
    pub fn buffers(&self) -> Vec<BufferId> {
        match *self {
            Self::Let(_, Rvalue::Load(address, _) | Rvalue::Gather(address, ..))
            | Self::Store(address, ..)
            | Self::Prefetch(address)
            | Self::Claim(address) => vec![address.buffer],
            Self::View { address, otherwise, .. } => {
                [address.buffer].into_iter().chain(otherwise.map(|(_, other)| other)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The symbol to which this statement gives a value.
    pub fn binds(&self) -> Option<Sym> {
        match *self {
            Self::Define(symbol, _) | Self::Bind(symbol, _) | Self::For(symbol, ..) => Some(symbol),
            Self::Workgroup(workgroup) => Some(workgroup.invocation),
            _ => None,
        }
    }
}

impl Rvalue {
    /// The variables that it reads, in order, with any mask last.
    pub fn vars(&self) -> Vec<Var> {
        match *self {
            Self::Const(_) | Self::Index(_) | Self::Iota | Self::Subgroup(_) => Vec::new(),
            Self::Load(_, mask) => mask.into_iter().collect(),
            Self::Gather(_, offsets, mask) => [offsets].into_iter().chain(mask).collect(),
            Self::Copy(a)
            | Self::Splat(a)
            | Self::Unary(_, a)
            | Self::Cast(a)
            | Self::Bitcast(a)
            | Self::Reduce(_, a)
            | Self::SubgroupReduce(_, a) => vec![a],
            Self::Binary(_, a, b) | Self::Shuffle(a, b, _) | Self::PairSum(a, b) => vec![a, b],
            Self::MulAdd(a, b, c) | Self::Select(a, b, c) | Self::QuadSum(a, b, c) => vec![a, b, c],
        }
    }
}
