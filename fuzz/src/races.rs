//! Looks for races in a GPU's kernels, which lavapipe hides and the validation layer cannot see.
//!
//! It follows each invocation of a few workgroups through the loop IR, with no data: only what comes
//! from indices is known. Two invocations race if they touch an element, one of them writes it, and
//! they have passed the same number of barriers. Two workgroups race whenever they touch an element
//! that is written. An access whose place or mask comes from data is left out.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use tensmith_ir::scalar::eval;
use tensmith_ir::tir::{Address, BufferId, Code, Kernel, Rvalue, Stmt, Storage, SubgroupFact, Var};
use tensmith_ir::{Expr, Sym};

/// A loop is followed for this many trips, and then for its last.
const FIRST_TRIPS: i64 = 2;

/// Gives whether the kernel could be followed: it is for a GPU, and `size` knows its sizes.
pub fn check_races(
    kernel: &Kernel,
    size: &dyn Fn(Sym) -> Option<i64>,
    subgroup_size: usize,
) -> Result<bool, String> {
    let code = &*kernel.code;
    let sizes: Option<Vec<i64>> = kernel.sizes.iter().map(|expr| expr.eval(size)).collect();
    let (Some(workgroup), Some(sizes), Some(tasks)) =
        (code.workgroup(), sizes, kernel.tasks.eval(size))
    else {
        return Ok(false);
    };
    let mut walker = Walker::new(code, subgroup_size);
    walker.symbols.extend(code.sizes.iter().copied().zip(sizes));
    for task in sample(0, tasks) {
        let mut first = None;
        for invocation in 0..workgroup.size as i64 {
            walker.symbols.extend([(code.task, task), (workgroup.invocation, invocation)]);
            (walker.task, walker.invocation) = (task, invocation);
            walker.block(&code.body)?;
            let meetings = std::mem::take(&mut walker.meetings);
            if *first.get_or_insert_with(|| meetings.clone()) != meetings {
                return Err(format!("invocations 0 and {invocation} wait at different places"));
            }
            walker.barriers = 0;
        }
    }
    Ok(tasks > 0)
}

fn sample(from: i64, to: i64) -> impl Iterator<Item = i64> {
    let early = to.min(from + FIRST_TRIPS);
    (from..early).chain((early..to).next_back())
}

fn has_barrier(block: &[Stmt]) -> bool {
    let mut found = false;
    block.iter().for_each(|stmt| stmt.walk(&mut |stmt| found |= *stmt == Stmt::Barrier));
    found
}

/// For each place: who touched it first, whether another did too, and whether it was written.
struct Touches<Place>(FxHashMap<Place, (i64, bool, bool)>);

impl<Place: Eq + Hash> Touches<Place> {
    /// Gives whether the place is now in a race.
    fn add(&mut self, place: Place, who: i64, is_write: bool) -> bool {
        let (first, has_others, is_written) = self.0.entry(place).or_insert((who, false, false));
        *has_others |= *first != who;
        *is_written |= is_write;
        *has_others && *is_written
    }
}

struct Walker<'c> {
    code: &'c Code,
    subgroup_size: i64,
    task: i64,
    invocation: i64,
    symbols: FxHashMap<Sym, i64>,
    /// The lanes of each variable that is known.
    values: Vec<Option<Vec<u64>>>,
    /// A variable that changes is never known, since trips are left out.
    is_assigned: Vec<bool>,
    /// Where each buffer starts, in one that is no view. Those that are only read have no place.
    starts: Vec<Option<(BufferId, i64)>>,
    /// Each place so far at which the invocation waited for the others, and each loop's trips there.
    meetings: Vec<(*const Stmt, i64)>,
    barriers: usize,
    by_invocations: Touches<(BufferId, i64, i64, usize)>,
    by_tasks: Touches<(BufferId, i64)>,
}

impl<'c> Walker<'c> {
    fn new(code: &'c Code, subgroup_size: usize) -> Self {
        let (mut is_assigned, written) = (vec![false; code.vars.len()], code.written_arguments());
        for stmt in &code.body {
            stmt.walk(&mut |stmt| {
                if let Stmt::Assign(var, _) = stmt {
                    is_assigned[var.0] = true;
                }
            });
        }
        let starts = code.buffers.iter().enumerate().map(|(id, buffer)| match buffer.storage {
            Storage::Argument(n) if written.contains(&n) => Some((BufferId(id), 0)),
            Storage::Shared | Storage::Scratch(_) => Some((BufferId(id), 0)),
            _ => None,
        });
        Self {
            code,
            subgroup_size: subgroup_size as i64,
            task: 0,
            invocation: 0,
            symbols: FxHashMap::default(),
            values: vec![None; code.vars.len()],
            is_assigned,
            starts: starts.collect(),
            meetings: Vec::new(),
            barriers: 0,
            by_invocations: Touches(FxHashMap::default()),
            by_tasks: Touches(FxHashMap::default()),
        }
    }

    fn int(&self, expr: Expr) -> Option<i64> {
        expr.eval(&|symbol| self.symbols.get(&symbol).copied())
    }

    fn define(&mut self, symbol: Sym, value: Option<i64>) {
        match value {
            Some(value) => self.symbols.insert(symbol, value),
            None => self.symbols.remove(&symbol),
        };
    }

    fn block(&mut self, block: &[Stmt]) -> Result<(), String> {
        block.iter().try_for_each(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<(), String> {
        match *stmt {
            Stmt::Let(var, ref rvalue) => {
                match *rvalue {
                    Rvalue::Load(address, mask) => self.touch(address, var, None, mask, false)?,
                    Rvalue::Gather(address, offsets, mask) => {
                        self.touch(address, var, Some(offsets), mask, false)?;
                    }
                    Rvalue::SubgroupReduce(..) => self.meetings.push((stmt, 0)),
                    _ => {}
                }
                self.values[var.0] = self.value(var, rvalue).filter(|_| !self.is_assigned[var.0]);
            }
            Stmt::Store(address, var, mask) => self.touch(address, var, None, mask, true)?,
            Stmt::Define(symbol, expr) => self.define(symbol, self.int(expr)),
            Stmt::Bind(symbol, var) => {
                self.define(symbol, self.values[var.0].as_ref().map(|lanes| lanes[0] as i64));
            }
            Stmt::View { view, address, otherwise } => {
                let holds = otherwise.is_none_or(|(guard, _)| self.int(guard) == Some(1));
                self.starts[view.0] = self.place(address).filter(|_| holds);
            }
            Stmt::For(symbol, from, to, ref body) => {
                let (from, to) = match self.int(from).zip(self.int(to)) {
                    Some(range) => range,
                    // All must take a course with barriers alike, whatever the data.
                    None if has_barrier(body) => (0, 2),
                    None => (0, 0),
                };
                let before = self.meetings.len();
                for trip in sample(from, to) {
                    self.define(symbol, Some(trip));
                    self.block(body)?;
                }
                if self.meetings.len() > before {
                    self.meetings.push((stmt, to - from));
                }
            }
            Stmt::If(condition, ref then, ref otherwise) => match self.int(condition) {
                Some(0) => self.block(otherwise)?,
                None if !has_barrier(then) => {}
                _ => self.block(then)?,
            },
            Stmt::Barrier => {
                self.meetings.push((stmt, 0));
                self.barriers += 1;
            }
            _ => {}
        }
        Ok(())
    }

    fn place(&self, Address { buffer, offset }: Address) -> Option<(BufferId, i64)> {
        let (root, start) = self.starts[buffer.0]?;
        Some((root, start + self.int(offset)?))
    }

    /// Notes an access to the lanes of `var`, which follow one another unless there are `offsets`.
    fn touch(
        &mut self,
        address: Address,
        var: Var,
        offsets: Option<Var>,
        mask: Option<Var>,
        is_write: bool,
    ) -> Result<(), String> {
        let known =
            |var: Option<Var>| var.map_or(Some(None), |v| self.values[v.0].clone().map(Some));
        let (Some((root, start)), Some(offsets), Some(mask)) =
            (self.place(address), known(offsets), known(mask))
        else {
            return Ok(());
        };
        let (ty, buffer) = (self.code.vars[var.0], self.code.buffers[root.0]);
        for lane in (0..ty.lanes).filter(|&lane| mask.as_ref().is_none_or(|mask| mask[lane] != 0)) {
            let in_order = (lane * ty.dtype.size() / buffer.dtype.size()) as i64;
            let element = start + offsets.as_ref().map_or(in_order, |all| all[lane] as i64);
            let phase = (root, element, self.task, self.barriers);
            let who = if self.by_invocations.add(phase, self.invocation, is_write) {
                "invocations"
            } else if buffer.storage != Storage::Shared
                && self.by_tasks.add((root, element), self.task, is_write)
            {
                "workgroups"
            } else {
                continue;
            };
            return Err(format!("two {who} race for element {element} of {:?}", buffer.storage));
        }
        Ok(())
    }

    fn value(&self, var: Var, rvalue: &Rvalue) -> Option<Vec<u64>> {
        let ty = self.code.vars[var.0];
        let (of, dtype) = (|v: Var| self.values[v.0].as_ref(), |v: Var| self.code.vars[v.0].dtype);
        let lane = |n: usize| {
            Some(match *rvalue {
                _ if ty.dtype.is_float() => return None,
                Rvalue::Const(bits) => bits,
                Rvalue::Index(expr) => ty.dtype.encode_int(self.int(expr)?.into()),
                Rvalue::Iota => n as u64,
                Rvalue::Copy(a) => of(a)?[n],
                Rvalue::Splat(a) => of(a)?[0],
                Rvalue::Unary(op, a) => eval::unary(op, dtype(a), of(a)?[n]),
                Rvalue::Binary(op, a, b) => eval::binary(op, dtype(a), of(a)?[n], of(b)?[n]),
                Rvalue::Select(is_a, a, b) => of(if of(is_a)?[n] != 0 { a } else { b })?[n],
                Rvalue::Cast(a) => eval::cast(dtype(a), ty.dtype, of(a)?[n]),
                Rvalue::Shuffle(a, b, ref from) => *of(a)?.iter().chain(of(b)?).nth(from[n])?,
                Rvalue::Subgroup(SubgroupFact::Number) => {
                    (self.invocation / self.subgroup_size) as u64
                }
                Rvalue::Subgroup(SubgroupFact::Count) => {
                    self.code.workgroup()?.size.div_ceil(self.subgroup_size as usize) as u64
                }
                Rvalue::Subgroup(_) => (self.invocation % self.subgroup_size == 0).into(),
                _ => return None,
            })
        };
        (0..ty.lanes).map(lane).collect()
    }
}
