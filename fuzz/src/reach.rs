//! Which parts of the compiler a program reached, as told by the function after each pass.

use std::collections::BTreeSet;

use tensmith_ir::tir::{Kernel, Rvalue, Stmt};
use tensmith_ir::{Function, NodeKind};

/// The passes that change only some programs.
const REWRITES: &[&str] = &[
    "merge-siblings",
    "recognize-quantized",
    "winograd",
    "split-reductions",
    "skip-padding",
    "split-depth",
    "prepare-weights",
];

#[derive(Default)]
pub(crate) struct Reach {
    pub features: BTreeSet<String>,
    /// The kernels that the last pass left.
    pub kernels: Vec<Kernel>,
    /// How many nodes, and how many computations, the last pass left.
    before: (usize, usize),
}

impl Reach {
    pub fn note(&mut self, feature: impl Into<String>) {
        self.features.insert(feature.into());
    }

    pub fn after_pass(&mut self, pass: &str, function: &Function) {
        let (mut nodes, mut computations, mut stages) = (0, 0, 0);
        self.kernels.clear();
        function.body().walk(&mut |node| {
            nodes += 1;
            match node.kind() {
                NodeKind::Compute(_) => computations += 1,
                NodeKind::Launch(kernel) => {
                    stages += kernel.name.split('+').count();
                    self.kernel(kernel);
                }
                NodeKind::If(_) => self.note("control: branch"),
                NodeKind::Loop { .. } => self.note("control: loop"),
                _ => {}
            }
        });
        if REWRITES.contains(&pass) && (nodes, computations) != self.before {
            self.note(format!("pass: {pass}"));
        }
        if 0 < stages && stages < self.before.1 {
            self.note("fusion: epilogue");
        }
        self.before = (nodes, computations);
    }

    fn kernel(&mut self, kernel: &Kernel) {
        self.kernels.push(kernel.clone());
        for family in kernel.name.split(['+', '|']) {
            self.note(format!("schedule: {family}"));
        }
        for (mark, fusion) in [('+', "fusion: group"), ('|', "fusion: pieces")] {
            if kernel.name.contains(mark) {
                self.note(fusion);
            }
        }
        let mut note = |stmt: &Stmt| {
            self.note(match stmt {
                Stmt::Let(_, Rvalue::PairSum(..)) => "code: pair sum",
                Stmt::Let(_, Rvalue::QuadSum(..)) => "code: quad sum",
                Stmt::Let(_, Rvalue::Gather(..)) => "code: gather",
                Stmt::Store(_, _, Some(_)) => "code: masked store",
                Stmt::View { otherwise: Some(_), .. } => "code: view of zeros",
                Stmt::Prefetch(_) => "code: prefetch",
                Stmt::Barrier => "code: barrier",
                Stmt::Let(_, Rvalue::SubgroupReduce(..)) => "code: subgroup reduction",
                _ => return,
            })
        };
        kernel.code.body.iter().for_each(|stmt| stmt.walk(&mut note));
    }
}
