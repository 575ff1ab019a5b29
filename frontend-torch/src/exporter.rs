//! What the results depend on in the process that exported the program.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops as ops;

use crate::program::{Argument, Call, Graph, Program};

/// A release of PyTorch, as its major and minor number.
type Release = (u32, u32);

/// From this release on, a number that is too large for `float8_e4m3fn` saturates.
const SATURATES_FLOAT8: Release = (2, 13);
/// From this release on, `quantile` computes a position in `f64`.
const WIDENS_QUANTILES: Release = (2, 14);
/// From this release on, `clamp` drops a bound that no integer of the dtype can pass.
const DROPS_IDLE_BOUNDS: Release = (2, 15);

#[derive(Clone, Copy)]
pub(crate) struct Exporter {
    release: Release,
    /// PyTorch's default dtype: what Python floats, and integers in a function of floats, become.
    pub default_float: DType,
}

impl Exporter {
    /// `default_float` is the default dtype, if the file states it. PyTorch's own files do not.
    pub fn of(program: &Program, default_float: Option<DType>) -> Self {
        let mut numbers = program.torch_version.split('.').map(|number| number.parse().ok());
        let release = numbers.next().flatten().zip(numbers.next().flatten());
        let shown = || {
            let mut graphs = program.graph_module.graph.with_inner();
            graphs.find_map(|graph| graph.nodes.iter().find_map(|call| shown_default(graph, call)))
        };
        Self {
            release: release.unwrap_or((u32::MAX, 0)),
            default_float: default_float.or_else(shown).unwrap_or(DType::F32),
        }
    }

    /// The same for one node, since a program may change the default dtype as it goes.
    pub fn at(self, graph: &Graph, call: &Call) -> Self {
        Self { default_float: shown_default(graph, call).unwrap_or(self.default_float), ..self }
    }

    pub fn drops_idle_bounds(self) -> bool {
        self.release >= DROPS_IDLE_BOUNDS
    }

    /// The dtype in which `quantile` of elements of `dtype` finds their position.
    pub fn quantile_precision(self, dtype: DType) -> DType {
        if self.release >= WIDENS_QUANTILES { DType::F64 } else { dtype }
    }

    /// `x` as `to`, as `Tensor.to` converts it.
    pub fn cast(self, b: &mut Builder, x: Value, to: DType) -> Result<Value> {
        const LARGEST_E4M3: f64 = 448.0;
        match to {
            _ if b.dtype(x)? == to => Ok(x),
            DType::F8E4M3FN if self.release >= SATURATES_FLOAT8 => ops::map(b, &[x], |_, x| {
                x[0].cast(DType::F32).max(-LARGEST_E4M3).min(LARGEST_E4M3).cast(to)
            }),
            // This type has no sign, and PyTorch drops it.
            DType::F8E8M0 => ops::map(b, &[x], |_, x| x[0].cast(DType::F32).abs().cast(to)),
            _ => ops::cast(b, x, to),
        }
    }
}

/// A node shows the default dtype if it gives floats, and is given neither those nor a dtype.
fn shown_default(graph: &Graph, call: &Call) -> Option<DType> {
    let float = |name: Option<&str>| {
        graph.tensor_values.get(name?)?.dtype().ok().filter(|dtype| dtype.is_float())
    };
    let decides = |argument: &Argument| {
        matches!(argument, Argument::DType(_))
            || argument.names().into_iter().any(|name| float(name).is_some())
    };
    let operator = call.operator().strip_prefix("aten.")?;
    // These always give `f64`.
    if operator.starts_with("float_power")
        || operator.starts_with("bincount")
        || call.inputs.iter().any(|input| decides(&input.arg))
    {
        return None;
    }
    float(call.outputs.first()?.name())
}
