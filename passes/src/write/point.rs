//! A point of a stage's loops.

use tensmith_ir::axes::{Axis, lookup};
use tensmith_ir::{Expr, Sym};

use super::lanes::Lanes;
use super::writer::Writer;

/// The value of each of a stage's axes, in terms of the kernel's loops and a lane's number.
#[derive(Clone, Debug, Default)]
pub struct Point {
    /// The axes that have a value so far.
    pub axes: Vec<(Sym, Expr)>,
    /// The lanes across which one of them goes.
    pub lanes: Lanes,
    /// Set if it is computed together with its neighbours along an axis.
    pub neighbours: Option<Neighbours>,
}

/// Points that follow each other along an axis, and can share whole vectors that run across them.
#[derive(Clone, Copy, Debug)]
pub struct Neighbours {
    /// The axis.
    pub axis: Sym,
    /// How many they are.
    pub count: usize,
    /// Which of them this is.
    pub own: usize,
}

impl Point {
    /// A point of one lane.
    pub fn scalar(axes: Vec<(Sym, Expr)>) -> Self {
        Self { axes, ..Self::default() }
    }

    /// This point with one more axis.
    #[must_use]
    pub fn with(&self, axis: Sym, value: impl Into<Expr>) -> Self {
        Self { axes: [&self.axes[..], &[(axis, value.into())]].concat(), ..*self }
    }

    /// This point with the axes of another too.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        Self { axes: [&self.axes[..], &other.axes].concat(), ..*self }
    }

    /// This point with an axis that goes across `lanes`.
    #[must_use]
    pub fn along(&self, axis: Sym, value: Expr, lanes: Lanes) -> Self {
        Self { lanes, ..self.with(axis, value) }
    }

    /// This point with each of `count` values of one more axis, from `first` on.
    pub fn neighbours(&self, axis: Sym, first: Expr, count: usize) -> Vec<Self> {
        let neighbour = |own: usize| Self {
            neighbours: Some(Neighbours { axis, count, own }),
            ..self.with(axis, first + own)
        };
        (0..count).map(neighbour).collect()
    }

    /// `expr` at this point. If it moves evenly from lane to lane, that stays plain to see.
    pub fn at(&self, w: &Writer<'_>, expr: Expr) -> Expr {
        let (expr, lane) = (expr.substitute(&lookup(&self.axes)), self.lanes.symbol());
        match expr.linear_in(lane) {
            Some((step, first)) => w.simplify(step) * lane + w.simplify(first),
            None => w.simplify(expr),
        }
    }

    /// `expr` in this point's first lane.
    pub fn in_first_lane(&self, w: &Writer<'_>, expr: Expr) -> Expr {
        self.at(w, expr).replace(self.lanes.symbol(), 0)
    }
}

impl Writer<'_> {
    /// Plain loops over `axes`, in which `write` is given `point` with their values.
    pub fn nest(&mut self, axes: &[Axis], point: &Point, write: &mut dyn FnMut(&mut Self, &Point)) {
        match axes.split_first() {
            None => write(self, point),
            Some((&(axis, extent), inner)) => {
                self.repeat(0, extent, |w, n| w.nest(inner, &point.with(axis, n), write));
            }
        }
    }
}
