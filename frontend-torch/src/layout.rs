//! How PyTorch lays a tensor out in memory, which decides whether some operators copy it.

use tensmith_ir::{Error, Expr, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MemoryFormat {
    Contiguous,
    /// In two or three spatial axes.
    ChannelsLast,
    Preserve,
}

impl MemoryFormat {
    /// The format that the file writes as `code`.
    pub fn from_code(code: u32) -> Result<Self> {
        match code {
            1 => Ok(Self::Contiguous),
            2 | 3 => Ok(Self::ChannelsLast),
            4 => Ok(Self::Preserve),
            _ => Err(Error::unsupported(format!("memory format number {code} is not known"))),
        }
    }
}

/// The size and the stride of each axis. A test of it is a condition on sizes.
pub(crate) struct Layout(pub Vec<(Expr, Expr)>);

impl Layout {
    /// Row-major order.
    pub fn contiguous(dims: &[Expr]) -> Self {
        Self((0..dims.len()).map(|axis| (dims[axis], dims[axis + 1..].iter().product())).collect())
    }

    pub fn strides(&self) -> Vec<Expr> {
        self.0.iter().map(|&(_, stride)| stride).collect()
    }

    /// The axes of `format` from the innermost to the outermost.
    fn outwards(&self, format: MemoryFormat) -> Vec<usize> {
        match self.0.len() {
            rank @ 2.. if format == MemoryFormat::ChannelsLast => {
                [1].into_iter().chain((2..rank).rev()).chain([0]).collect()
            }
            rank => (0..rank).rev().collect(),
        }
    }

    fn is_empty(&self) -> Expr {
        Expr::any(self.0.iter().map(|(size, _)| size.equals(0)))
    }

    /// Whether the axes nest in this order with no gaps. The stride of a size of 1 is of no account.
    fn nests(&self, outwards: impl IntoIterator<Item = usize>) -> Expr {
        let mut inner = Expr::from(1);
        let nested = outwards.into_iter().map(|axis| {
            let (size, stride) = self.0[axis];
            let fits = size.equals(1).or(stride.equals(inner));
            inner *= size;
            fits
        });
        Expr::all(nested).or(self.is_empty())
    }

    /// `Tensor.is_contiguous(format)`.
    pub fn is_in(&self, format: MemoryFormat) -> Expr {
        self.nests(self.outwards(format))
    }

    /// Whether `Tensor.to` takes the tensor to be in `format` already. Unlike `is_in`, this allows
    /// gaps, and takes every tensor to be in just one format, even where sizes of 1 hide which.
    pub fn suggests(&self, format: MemoryFormat) -> Expr {
        let mut is_channels_last = Expr::from(matches!(self.0.len(), 4 | 5));
        if is_channels_last.is_true() {
            let (mut reach, of_channels) = (Expr::from(0), self.0[1].1);
            is_channels_last = of_channels.differs(0).and(!self.is_empty());
            for axis in self.outwards(MemoryFormat::ChannelsLast) {
                let (size, stride) = self.0[axis];
                let is_one_pixel = reach.equals(of_channels).and(axis == 0);
                is_channels_last =
                    is_channels_last.and(stride.greater_eq(reach)).and(!is_one_pixel);
                reach = stride * size;
            }
        }
        match format {
            MemoryFormat::Contiguous => !is_channels_last,
            MemoryFormat::ChannelsLast => is_channels_last,
            MemoryFormat::Preserve => true.into(),
        }
    }

    /// Whether strides can give the same elements these dims: wherever an axis does not run on from
    /// the one inside it, the dims must part too.
    pub fn can_view_as(&self, dims: &[Expr]) -> Expr {
        let parts_at = |count: Expr| {
            Expr::any((0..dims.len()).map(|at| dims[at..].iter().product::<Expr>().equals(count)))
        };
        let (mut count, mut reach) = (Expr::from(1), Expr::from(0));
        let axes = self.0.iter().rev().map(|&(size, stride)| {
            let runs_on = Expr::any([size.equals(1), count.equals(1), stride.equals(reach)]);
            let fits = runs_on.or(parts_at(count));
            (count, reach) = (count * size, size.equals(1).select(reach, stride * size));
            fits
        });
        Expr::all(axes).or(self.is_empty())
    }

    /// The axes of a layout of numbers from the outermost in memory to the innermost, if they leave
    /// no gap or overlap.
    pub fn storage_order(&self) -> Option<Vec<usize>> {
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        if !self.is_in(MemoryFormat::Contiguous).is_true() {
            order.sort_by_key(|&axis| std::cmp::Reverse(self.0[axis].1.as_const()));
        }
        self.nests(order.iter().rev().copied()).is_true().then_some(order)
    }
}
