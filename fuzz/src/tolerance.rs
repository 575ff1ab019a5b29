//! Follows a run of the interpreter, and bounds the error of every element that it computes.

use rustc_hash::FxHashMap;
use tensmith_ir::runtime::Value;
use tensmith_ir::scalar::{BinaryOp, Inst, InstId, UnaryOp};
use tensmith_ir::{Compute, DType, Expr, NodeKind, Reduction, Step, Sym, Tensor};

use crate::origins::{Origin, Origins, may_skip_operand};
use crate::rounding::{self, Bounded, UNKNOWN};

/// The error of Winograd's method, over the largest sum of the sizes of an element's terms.
const WINOGRAD_ERROR: f64 = 2e-5;

#[derive(Default)]
pub(crate) struct Tolerances {
    /// By storage, which reshapes and control flow pass on. Holding the tensor keeps the key unique.
    errors: FxHashMap<*const u8, (Tensor, Vec<f64>)>,
    /// The relative error of a product of two `f32`s, one of which may be a narrow weight.
    weight_error: f64,
    is_gpu: bool,
    origins: Origins,
    /// Whether a size, a branch or a failure hung on a number that is not known.
    pub is_undecided: bool,
}

pub(crate) fn tensors(values: &[Value]) -> Vec<&Tensor> {
    let all = values.iter().flat_map(|value| match value {
        Value::Tensor(tensor) => std::slice::from_ref(tensor),
        other => other.as_sequence().unwrap_or_default(),
    });
    all.collect()
}

impl Tolerances {
    pub fn new(weights: Option<DType>, is_gpu: bool) -> Self {
        let weight_error = match weights {
            Some(DType::F16) => 0.5_f64.powi(11),
            Some(_) => 0.5_f64.powi(8),
            None => 0.0,
        };
        Self { weight_error, is_gpu, ..Self::default() }
    }

    /// Each element's error; none if all are exact.
    pub fn of(&self, tensor: &Tensor) -> &[f64] {
        let known = self.errors.get(&tensor.bytes().as_ptr()).filter(|_| !tensor.is_empty());
        known.map_or(&[], |(_, errors)| errors)
    }

    fn set(&mut self, tensor: &Tensor, errors: Vec<f64>) {
        if errors.iter().any(|&error| error > 0.0) {
            self.errors.entry(tensor.bytes().as_ptr()).or_insert((tensor.clone(), errors));
        }
    }

    pub fn observe(&mut self, step: Step<'_>) {
        let (inputs, outputs) = (tensors(step.inputs), tensors(step.outputs));
        match step.kind {
            NodeKind::Compute(compute) => {
                let origins = self.origins.within(compute.body(), &inputs);
                let errors = self.compute(compute, &inputs, &origins, outputs[0], step.sizes);
                self.set(outputs[0], errors);
                let term = origins[compute.body().result()];
                self.origins.add(compute, is_contraction(compute), term, outputs[0]);
            }
            NodeKind::Builtin(name, _) => self.builtin(name, &inputs, &outputs),
            NodeKind::MatchCast => {
                let is_read = |(from, to): (&&Tensor, &&Tensor)| {
                    !self.of(from).is_empty() && from.bytes().as_ptr() != to.bytes().as_ptr()
                };
                self.is_undecided |= inputs.iter().zip(&outputs).any(is_read);
            }
            _ => {}
        }
    }

    /// Both sides run the same builtin, so only its operands' errors matter.
    fn builtin(&mut self, name: &str, inputs: &[&Tensor], outputs: &[&Tensor]) {
        let worst = inputs.iter().flat_map(|input| self.of(input)).copied().fold(0.0, f64::max);
        let only_moves = ["sequence.", "optional.", "scatter.replace", "scatter.run"]
            .iter()
            .any(|family| name.starts_with(family));
        self.is_undecided |= worst > 0.0 && name.starts_with("order.true");
        for output in outputs.iter().filter(|_| worst > 0.0) {
            if !inputs.iter().any(|input| input.bytes().as_ptr() == output.bytes().as_ptr()) {
                let is_number = |n| output.dtype().decode(output.bits(n)).is_finite();
                let error = |n| if only_moves && is_number(n) { worst } else { UNKNOWN };
                self.set(output, (0..output.len()).map(error).collect());
            }
        }
    }

    fn compute(
        &mut self,
        compute: &Compute,
        inputs: &[&Tensor],
        origins: &[Origin],
        result: &Tensor,
        sizes: &dyn Fn(Sym) -> Option<i64>,
    ) -> Vec<f64> {
        let body = compute.body();
        let is_share = |&id: &InstId| body.load(id).is_some() && origins[id].exponential;
        let shares: Vec<InstId> =
            (0..body.insts().len()).filter(|_| is_contraction(compute)).filter(is_share).collect();
        let has_codes = is_contraction(compute) && body.loads().any(|load| load.dtype == DType::U8);
        let inputs: Vec<_> = inputs.iter().map(|&input| (input, self.of(input))).collect();
        let axes = compute.axes();
        let extents: Vec<i64> = axes.iter().map(|(_, e)| e.eval(sizes).unwrap_or(0)).collect();
        let count: i64 = extents[compute.dims().len()..].iter().product();
        let (locals, results) = Default::default();
        let is_gpu = self.is_gpu;
        let mut point =
            Point { locals, results, inputs, origins, sizes, is_gpu, is_undecided: false };
        let weight_error = if is_contraction(compute) { self.weight_error } else { 0.0 };
        let factors = factors(compute);
        // Two factors have only one grouping.
        let movable = if factors.len() > 2 { &factors[..] } else { &[] };
        let (mut terms, mut heaviest) = (Vec::new(), 0.0_f64);
        let errors = (0..result.len()).map(|element| {
            terms.clear();
            for mut flat in (0..count).map(|term| element as i64 * count + term) {
                point.locals.clear();
                for (&(axis, _), extent) in axes.iter().zip(&extents).rev() {
                    point.locals.push((axis, flat % extent, true));
                    flat /= extent;
                }
                let mut term = point.evaluate(compute);
                // Attention need not read a value whose weight is 0, and a block's scale is taken out
                // of its sum. Either changes only what is not finite.
                let share = shares.iter().map(|&id| point.results[id].value()).reduce(f64::min);
                // Nor need padding be multiplied by anything.
                let is_padding = factors
                    .iter()
                    .any(|&(id, _)| origins[id].padding && point.results[id].value() == 0.0);
                let is_lost =
                    (share == Some(0.0) || has_codes || is_padding) && !term.value().is_finite();
                // It also sums before it divides, with weights of up to 1.
                let whole = share.map_or(0.0, |share| term.value().abs() / share);
                if is_lost || (whole.is_finite() && whole * count as f64 > f32::MAX.into()) {
                    term.error = UNKNOWN;
                }
                let values =
                    movable.iter().map(|&(id, power)| point.results[id].value().powi(power));
                terms.push(rounding::regrouped(term, values));
            }
            let Some(kind) = compute.reduction() else { return terms[0].error };
            let weight: f64 = terms.iter().map(|term| term.value().abs() + term.error).sum();
            heaviest = heaviest.max(if weight.is_nan() { UNKNOWN } else { weight });
            let total = Bounded::exact(result.dtype(), result.bits(element));
            let narrowing = if weight_error > 0.0 && weight.is_finite() { weight } else { 0.0 };
            let error = rounding::reduced(kind, total, &terms) + weight_error * narrowing;
            if is_gpu { Bounded { error, ..total }.on_a_gpu(None).error } else { error }
        });
        let mut errors: Vec<f64> = errors.collect();
        self.is_undecided |= point.is_undecided;
        if !is_gpu && may_use_winograd(compute) && heaviest.is_finite() {
            // It mixes neighbours, so each element takes on the worst of all. With a NaN or an
            // infinity among them, the convolution is direct.
            let worst = errors.iter().copied().fold(0.0, f64::max);
            errors.fill(worst + WINOGRAD_ERROR * heaviest);
        }
        errors
    }
}

fn is_sum_of_products(compute: &Compute) -> bool {
    compute.reduction() == Some(Reduction::Sum) && compute.body().loads().count() >= 2
}

fn is_contraction(compute: &Compute) -> bool {
    is_sum_of_products(compute) && compute.body().dtype() == DType::F32
}

/// The factors of a sum's term, each with its power: 1, or -1 for a divisor.
fn factors(compute: &Compute) -> Vec<(InstId, i32)> {
    let body = compute.body();
    if !is_sum_of_products(compute) || !body.dtype().is_float() {
        return Vec::new();
    }
    let (mut factors, mut pending) = (Vec::new(), vec![body.result()]);
    while let Some(id) = pending.pop() {
        match body.insts()[id].0 {
            Inst::Binary(BinaryOp::Mul, a, b) => pending.extend([a, b]),
            Inst::Binary(BinaryOp::Div, a, b) => {
                pending.push(a);
                factors.push((b, -1));
            }
            Inst::Unary(UnaryOp::Neg, a) => pending.push(a),
            _ => factors.push((id, 1)),
        }
    }
    factors
}

fn may_use_winograd(compute: &Compute) -> bool {
    let extents = compute.reduced_extents();
    is_contraction(compute)
        && extents.len() > 1
        && extents.iter().any(|extent| matches!(extent.as_const(), Some(3 | 5 | 7)))
        && compute.body().loads().count() == 2
}

/// One point of a computation's iteration space.
struct Point<'a> {
    /// Each axis and index from data, with whether it is known.
    locals: Vec<(Sym, i64, bool)>,
    results: Vec<Bounded>,
    inputs: Vec<(&'a Tensor, &'a [f64])>,
    origins: &'a [Origin],
    sizes: &'a dyn Fn(Sym) -> Option<i64>,
    is_gpu: bool,
    is_undecided: bool,
}

impl Point<'_> {
    fn int(&self, expr: Expr) -> Option<i64> {
        expr.eval(&|symbol| match self.locals.iter().find(|local| local.0 == symbol) {
            Some(&(_, value, is_known)) => is_known.then_some(value),
            None => (self.sizes)(symbol),
        })
    }

    fn load(&self, input: usize, indices: &[Expr], guard: Expr) -> Option<Bounded> {
        let (tensor, errors) = self.inputs[input];
        if self.int(guard)? == 0 {
            return Some(Bounded::exact(tensor.dtype(), 0));
        }
        let mut offset = 0;
        for (&index, &dim) in indices.iter().zip(tensor.shape()) {
            offset = offset * dim + self.int(index)? as usize;
        }
        let error = errors.get(offset).copied().unwrap_or(0.0);
        Some(Bounded { dtype: tensor.dtype(), bits: tensor.bits(offset), error })
    }

    fn evaluate(&mut self, compute: &Compute) -> Bounded {
        self.results.clear();
        for &(ref inst, dtype) in compute.body().insts() {
            let (of, unknown) = (&self.results, Bounded::exact(dtype, 0).unknown_if(true));
            let result = match *inst {
                Inst::Const(bits) => Bounded::exact(dtype, bits),
                Inst::Index(index) => self
                    .int(index)
                    .map_or(unknown, |n| Bounded::exact(dtype, dtype.encode_int(n.into()))),
                Inst::Load { input, ref indices, guard } => {
                    self.load(input, indices, guard).unwrap_or(unknown)
                }
                Inst::Unary(op, a) => of[a].unary(op),
                Inst::Binary(op @ (BinaryOp::Eq | BinaryOp::Ne), a, b)
                    if a == b && of[a].error < UNKNOWN =>
                {
                    let exact = Bounded { error: 0.0, ..of[a] };
                    exact.binary(op, exact)
                }
                Inst::Binary(op, a, b) => of[a].binary(op, of[b]).unknown_if(may_skip_operand(
                    op,
                    [a, b],
                    of,
                    self.origins,
                )),
                Inst::MulAdd(a, b, c) => of[a].mul_add(of[b], of[c]),
                Inst::Select(condition, a, b) => of[condition].select(of[a], of[b]),
                Inst::Cast(a) => of[a].cast(dtype),
                Inst::Bitcast(a) => of[a].bitcast(dtype),
                Inst::Checked(a, ok, _) => {
                    self.is_undecided |= of[ok].error > 0.0;
                    of[a]
                }
                Inst::Bind { value, symbol, .. } => {
                    self.locals.push((symbol, of[value].bits as i64, of[value].error == 0.0));
                    of[value]
                }
                _ => unknown,
            };
            self.results.push(if self.is_gpu { result.on_a_gpu(Some(inst)) } else { result });
        }
        self.results[compute.body().result()]
    }
}
