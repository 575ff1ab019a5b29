//! Adding overlapping windows back into an image.

use tensmith_ir::{Builder, Expr, Op, Reduction, Result, Value, arity, op};

use crate::check::{Takes, dims_of_rank, divided, same_size};
use crate::{Slide, exprs, flat_offset};

op! {
    /// Sums the windows `[n, c * taps, windows]` into the images `[n, c, sizes..]`.
    pub struct Col2Im = "col2im" {
        /// The images' spatial dims.
        sizes: Vec<Expr>,
        /// The taps of a window along each axis.
        kernel: Vec<Expr>,
        /// The distance between windows.
        strides: Vec<usize>,
        /// The distance between taps.
        dilations: Vec<usize>,
        /// How far the windows start before each axis.
        pads_before: Vec<Expr>,
        /// How far they may reach past its end.
        pads_after: Vec<Expr>,
    }
}

impl Op for Col2Im {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        Takes::Numbers.check(b, inputs)?;
        let dims = dims_of_rank(b, "the windows", x, 3)?;
        let mut result = [&dims[..2], &self.sizes].concat();
        let (strides, dilations) = (exprs(&self.strides), exprs(&self.dilations));
        let lists = [&self.kernel[..], &strides, &dilations, &self.pads_before, &self.pads_after];
        let slides = Slide::all(b, &result, lists)?;
        let counts = slides.iter().map(|s| s.count(b, false)).collect::<Result<Vec<_>>>()?;
        let what = "the number of windows and the number that fit in the image";
        same_size(b, what, dims[2], counts.iter().product())?;
        let taps: Expr = self.kernel.iter().product();
        result[1] = divided(b, "the length of a window", dims[1], taps)?;
        Ok(vec![b.reduce_unchecked(Reduction::Sum, &result, &self.kernel, |k, i, r| {
            let (mut window, mut is_hit) = (Vec::new(), Expr::from(true));
            for (axis, slide) in slides.iter().enumerate() {
                let start = i[axis + 2] - slide.position(0.into(), r[axis]);
                window.push(start / slide.stride);
                is_hit = is_hit.and((start % slide.stride).equals(0));
                is_hit = is_hit.and(window[axis].within(counts[axis]));
            }
            let row = i[1] * taps + flat_offset(r, &self.kernel);
            k.load_if(x, &[i[0], row, flat_offset(&window, &counts)], is_hit)
        })?])
    }
}
