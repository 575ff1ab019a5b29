//! Writes the function in which chosen layers multiply codes.

use rustc_hash::FxHashMap;
use tensmith_ir::{Builder, DType, Function, Node, NodeKind, Result, Rewriter, Tensor, Type};
use tensmith_ir::{Value, Visit};
use tensmith_ops::{self as ops, Conv, Dequantize, MaxPool, Quantize, Transpose};

use super::layers::Layers;

/// The input of [`Layers::switched`] that says, for each layer, whether it multiplies codes.
pub const SWITCHES: &str = "tensmith.switches";

/// A narrower range is widened to this, so that its scale and the reciprocal are ordinary floats.
const MIN_SPAN: f64 = 1e-20;

/// What was found out about one layer.
pub struct Codes {
    /// The least and the greatest value of its input. They are finite, and zero lies between them.
    pub range: [f64; 2],
    /// Its weights' codes, from [`Layers::weight_codes`].
    pub weights: Tensor,
    /// Their scales.
    pub scales: Tensor,
}

impl Layers<'_> {
    /// The function in which the `chosen` layers, given by their positions, multiply codes.
    pub fn quantized(&self, chosen: &[(usize, &Codes)]) -> Result<Function> {
        let (mut rewriter, mut b) = self.with_same_inputs()?;
        let mut coder = Coder::new(self, chosen, None);
        rewriter.body(&mut b, |rewriter, b, node| coder.visit(rewriter, b, node))?;
        self.finish(&rewriter, b, Vec::new())
    }

    /// As [`quantized`](Self::quantized), but each of those layers is also computed in floats, and
    /// the input [`SWITCHES`] picks. One compilation then serves to try any set of layers.
    pub fn switched(&self, chosen: &[(usize, &Codes)]) -> Result<Function> {
        let (mut rewriter, mut b) = self.with_same_inputs()?;
        let switches = b.input(SWITCHES, Type::tensor(DType::Bool, [self.all.len()]))?;
        let mut coder = Coder::new(self, chosen, Some(switches));
        rewriter.body(&mut b, |rewriter, b, node| coder.visit(rewriter, b, node))?;
        self.finish(&rewriter, b, Vec::new())
    }

    /// The step before `value`, if it only moves or picks elements for `value` alone. Codes go
    /// through such a step more cheaply than floats.
    fn move_before(&self, value: Value) -> Option<&Node> {
        let node = self.flow.node_of(value)?;
        let moves = matches!(node.kind(), NodeKind::Reshape)
            || node.op::<Transpose>().is_some()
            || node.op::<MaxPool>().is_some_and(|pool| !pool.with_indices);
        let is_sole = |x: Value| self.flow.consumers(x).len() == 1 && !self.flow.leaves_region(x);
        (moves && is_sole(node.inputs()[0])).then_some(node)
    }
}

/// Each node below goes by its first result.
struct Coder<'a, 'f> {
    layers: &'a Layers<'f>,
    switches: Option<Value>,
    chosen: FxHashMap<Value, (usize, &'a Codes)>,
    /// The nodes that read an input of a chosen layer, or what it is made from, as its codes.
    readers: FxHashMap<(Value, Value), (usize, &'a Codes)>,
    /// What the codes of an old value stand for, in the new function.
    decoded: FxHashMap<Value, Value>,
}

impl<'a, 'f> Coder<'a, 'f> {
    fn new(layers: &'a Layers<'f>, chosen: &[(usize, &'a Codes)], switches: Option<Value>) -> Self {
        let flow = &layers.flow;
        let (mut by_result, mut readers) = (FxHashMap::default(), FxHashMap::default());
        for &(at, codes) in chosen {
            let layer = &layers.all[at];
            by_result.insert(layer.node.outputs()[0], (at, codes));
            let users = || flow.consumers(layer.input()).iter().map(|&n| (n, flow.nodes[n]));
            // Between convolutions a residual sum reads the codes, so that no floats are stored. A
            // transformer's would lose too much.
            if layer.node.op::<Conv>().is_some() {
                for (_, sum) in users()
                    .filter(|(n, user)| flow.regions[*n] == 0 && user.op::<ops::Add>().is_some())
                {
                    readers.entry((sum.outputs()[0], layer.input())).or_insert((at, codes));
                }
            }
        }
        // Rounding twice in the same way changes nothing, so it can begin before the moves.
        for &(at, codes) in chosen.iter().filter(|_| switches.is_none()) {
            let x = layers.all[at].input();
            let reads_codes = |&n: &usize| {
                flow.nodes[n].outputs().first().is_some_and(|&result| {
                    by_result.contains_key(&result) || readers.contains_key(&(result, x))
                })
            };
            if flow.leaves_region(x) || !flow.consumers(x).iter().all(reads_codes) {
                continue;
            }
            let earlier = |node: &&Node| layers.move_before(node.inputs()[0]);
            if let Some(first) = std::iter::successors(layers.move_before(x), earlier).last() {
                readers.insert((first.outputs()[0], first.inputs()[0]), (at, codes));
            }
        }
        Self { layers, switches, chosen: by_result, readers, decoded: FxHashMap::default() }
    }

    fn visit(&mut self, rewriter: &Rewriter<'_>, b: &mut Builder, node: &Node) -> Result<Visit> {
        let Some(&result) = node.outputs().first() else { return Ok(Visit::Keep) };
        if let Some(&(at, codes)) = self.chosen.get(&result) {
            let x = self.decoded(rewriter, b, node.inputs()[0], codes)?;
            let parts = [b.constant(codes.weights.clone())?, b.constant(codes.scales.clone())?];
            let axis = self.layers.all[at].channel_axis;
            let weights = b.op(Dequantize { to: DType::F32, axis, block: None }, &parts)?;
            let coded = rewriter.copy(b, node, &[x, weights])?[0];
            let plain =
                |b: &mut Builder| Ok(rewriter.copy(b, node, &rewriter.values(node.inputs())?)?[0]);
            return Ok(Visit::Replace(vec![self.pick(b, at, coded, plain)?]));
        }
        if !node.inputs().iter().any(|&x| self.readers.contains_key(&(result, x))) {
            return Ok(Visit::Keep);
        }
        let mut inputs = rewriter.values(node.inputs())?;
        for (input, &old) in inputs.iter_mut().zip(node.inputs()) {
            if let Some(&(at, codes)) = self.readers.get(&(result, old)) {
                let (coded, plain) = (self.decoded(rewriter, b, old, codes)?, *input);
                *input = self.pick(b, at, coded, |_| Ok(plain))?;
            }
        }
        rewriter.copy(b, node, &inputs).map(Visit::Replace)
    }

    fn decoded(
        &mut self,
        rewriter: &Rewriter<'_>,
        b: &mut Builder,
        old: Value,
        codes: &Codes,
    ) -> Result<Value> {
        if let Some(&known) = self.decoded.get(&old) {
            return Ok(known);
        }
        let [least, greatest] = codes.range;
        let step = (greatest - least).max(MIN_SPAN) / f64::from(u8::MAX);
        let (scale, zero) =
            (b.number(DType::F32, step)?, b.number(DType::U8, (-least / step).round())?);
        let (axis, block, precision) = (0, None, DType::F32);
        let encode = Quantize { to: DType::U8, axis, block, precision, saturate: true };
        let bytes = b.op(encode, &[rewriter.value(old)?, scale, zero])?;
        let decoded = b.op(Dequantize { to: DType::F32, axis, block }, &[bytes, scale, zero])?;
        self.decoded.insert(old, decoded);
        Ok(decoded)
    }

    /// `coded`, or `plain` where the switch of the layer at `at` is off.
    fn pick(
        &self,
        b: &mut Builder,
        at: usize,
        coded: Value,
        plain: impl FnOnce(&mut Builder) -> Result<Value>,
    ) -> Result<Value> {
        let Some(switches) = self.switches else { return Ok(coded) };
        let plain = plain(b)?;
        b.compute_unchecked(&b.dims(coded)?, |k, i| {
            k.load(switches, &[at.into()]).select(k.load(coded, i), k.load(plain, i))
        })
    }
}
