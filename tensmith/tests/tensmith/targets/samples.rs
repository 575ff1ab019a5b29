//! Programs that between them reach every kind of kernel, with inputs that miss the tiles.

use tensmith::ir::Function;
use tensmith::{DType, Tensor};

use crate::attention::grouped;
use crate::block_weights::block_product;
use crate::programs::{program, seeded_inputs};
use crate::quantized::layer;

pub type Inputs = Vec<(String, Tensor)>;

pub struct Sample {
    pub name: &'static str,
    pub function: Function,
    pub runs: Vec<Inputs>,
    tolerance: Tolerance,
}

#[derive(Clone, Copy)]
enum Tolerance {
    /// For sums: a part of the largest value in the tensor.
    OfLargest(f64),
    /// A part of each value itself.
    OfEach(f64),
}

const EXACT: Tolerance = Tolerance::OfEach(0.0);

impl Sample {
    /// Compares the outputs of each run with the interpreter's.
    #[track_caller]
    pub fn assert_right(&self, target: &str, found: Vec<Vec<Tensor>>) {
        assert_eq!(found.len(), self.runs.len());
        for (run, (inputs, found)) in self.runs.iter().zip(found).enumerate() {
            let expected = tensmith::interpret(&self.function, inputs.clone()).unwrap();
            assert_eq!(found.len(), expected.len());
            for (output, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let place = format!("{} for {target}, run {run}, output {output}", self.name);
                self.compare(found, expected.as_tensor().unwrap(), &place);
            }
        }
    }

    fn compare(&self, found: &Tensor, expected: &Tensor, place: &str) {
        assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()), "{place}");
        if !expected.dtype().is_float() {
            return assert_eq!(found, expected, "{place}");
        }
        let expected = expected.to_f64s();
        let largest = expected.iter().fold(0.0, |most, value| value.abs().max(most));
        for (index, (found, expected)) in found.to_f64s().into_iter().zip(expected).enumerate() {
            let allowed = match self.tolerance {
                Tolerance::OfLargest(part) => part * largest,
                Tolerance::OfEach(part) => part * expected.abs().max(f32::MIN_POSITIVE.into()),
            };
            let is_close = expected.is_finite() && (found - expected).abs() <= allowed;
            let is_same = found == expected || (found.is_nan() && expected.is_nan());
            assert!(is_close || is_same, "{place}, element {index}: {found:e}, not {expected:e}");
        }
    }
}

/// A program of sums, run with each pair of sizes for `m` and `n`.
fn sums(name: &'static str, sizes: &[(i64, i64)], text: &str) -> Sample {
    let function = program(text);
    let runs = sizes.iter().map(|&(m, n)| seeded_inputs(&function, &[("m", m), ("n", n)]));
    Sample { name, runs: runs.collect(), function, tolerance: Tolerance::OfLargest(1e-5) }
}

const EDGES: [f64; 29] = [
    f64::NAN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    0.0,
    -0.0,
    1e-40,
    3e-8,
    6e-5,
    0.1,
    -0.5,
    0.999,
    1.0,
    -1.0,
    1.5,
    2.5,
    -3.0,
    7.0,
    33.0,
    88.0,
    -104.0,
    127.5,
    300.0,
    -40000.0,
    65520.0,
    2147483648.0,
    -3e9,
    1e19,
    -1e19,
    3e38,
];

/// Formulas of `x` and `y`, each with its result's dtype, on every pair of awkward values.
fn formulas(name: &'static str, dtype: DType, tolerance: Tolerance, formulas: &[&str]) -> Sample {
    let (mut body, mut results) = (String::new(), Vec::new());
    for (index, formula) in formulas.iter().enumerate() {
        let (result, formula) = formula.split_once(": ").unwrap();
        body += &format!(
            "%r{index} = compute {result}[n] {{\nlet x = %x[i0]\nlet y = %y[i0]\n{formula}\n}}\n"
        );
        results.push(format!("r{index} = %r{index}"));
    }
    let results = results.join(", ");
    let function =
        program(&format!("func f(%x: {dtype}[n], %y: {dtype}[n]) {{\n{body}return {results}\n}}"));
    let count = EDGES.len();
    let inputs = [("x", 1), ("y", count)].map(|(name, period)| {
        let bits = (0..count * count).map(|index| dtype.encode(EDGES[index / period % count]));
        (name.to_owned(), Tensor::from_bits(dtype, &[count * count], bits).unwrap())
    });
    Sample { name, function, runs: vec![inputs.into()], tolerance }
}

/// The schedule families, alone and fused, on floats.
pub fn schedules() -> Vec<Sample> {
    vec![
        sums(
            "products",
            &[(0, 3), (1, 1), (7, 17), (19, 35)],
            "func f(%x: f32[m, 13], %z: f32[13, n]) {
               %w = weights f32[13, 101]
               %packed = matmul(%x, %w)
               %dynamic = matmul(%x, %z)
               %active = tanh(%dynamic)
               return packed = %packed, active = %active
             }",
        ),
        sums(
            "maps and reductions",
            &[(2, 0), (1, 15), (17, 33), (5, 131)],
            "func f(%x: f32[m, n], %z: f32[n, m]) {
               %turned = transpose(%z, perm=[1, 0])
               %sum = add(%x, %turned)
               %rows = softmax(%sum, axis=1)
               %down = compute f32[n] sum [m] { %x[r0, i0] * %x[r0, i0] }
               return rows = %rows, down = %down
             }",
        ),
        sums(
            "convolutions",
            &[(1, 1), (4, 19)],
            "func f(%x: f32[1, 3, m, n]) {
               %a = weights f32[19, 3, 3, 3]
               %b = weights f32[19, 1, 3, 3]
               %stem = conv(%x, %a, strides=[1, 2], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=1)
               %y = conv(%stem, %b, strides=[1, 1], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=19)
               return y = %y
             }",
        ),
    ]
}

/// Long chains of stages, and control flow.
pub fn layers() -> Vec<Sample> {
    vec![
        sums(
            "attention",
            &[(1, 1), (2, 35)],
            "func f(%q: f32[m, n, 16], %k: f32[m, n, 16], %scale: f32[16]) {
               %keys = transpose(%k, perm=[0, 2, 1])
               %scores = matmul(%q, %keys)
               %shares = softmax(%scores, axis=2)
               %mixed = matmul(%shares, %k)
               %y = layer_norm(%mixed, %scale, %scale, axis=2, epsilon=1e-5)
               return y = %y
             }",
        ),
        sums("grouped attention", &[(1, 150), (5, 70)], &grouped(24, "i3 <= i2 + n - m", "-inf")),
        sums(
            "winograd",
            &[(5, 7)],
            "func f(%x: f32[1, 32, m, n]) {
               %w = weights f32[32, 32, 3, 3]
               %y = conv(%x, %w, strides=[1, 1], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=1)
               return y = %y
             }",
        ),
        sums(
            "control flow",
            &[(0, 5), (5, 21)],
            "func f(%x: f32[n], %picks: u8[m]) {
               %y: f32[length] = loop trip < m (%row: f32[k] = %x) {
                 %next: f32[j] = if trip % 2 == 0 {
                   %longer = compute f32[k + 3] { %row[i0 - 1 | i0 >= 1 && i0 <= k] + 1.0 }
                   yield %longer
                 } else {
                   %picked = compute f32[k] {
                     bind at < 256 = %picks[trip]
                     %row[(i0 * at) % k]
                   }
                   yield %picked
                 }
                 yield %next
               }
               return y = %y
             }",
        ),
    ]
}

/// Products of bytes, which each target multiplies in its own way.
pub fn integer_products() -> Vec<Sample> {
    let quantised = [
        ([DType::U8, DType::I8], &[11, 60][..], &[37, 60][..]),
        ([DType::I8, DType::I8], &[1, 16, 3, 4], &[17, 16, 3, 3]),
    ];
    let quantised = quantised.into_iter().map(|(dtypes, input, weight)| {
        let (function, x) = layer(dtypes, input, weight).unwrap();
        Sample { name: "quantised", function, runs: vec![vec![("x".into(), x)]], tolerance: EXACT }
    });
    let small = sums(
        "small weights",
        &[(1, 0), (13, 0)],
        "func f(%x: u8[m, 24]) {
           %w = small i8[24, 37]
           %y = compute i32[m, 37] sum [24] { i32(%x[i0, r0]) * i32(%w[r0, i1]) }
           return y = %y
         }",
    );
    let blocks = [(4, 32), (5, 32), (6, 16), (8, 32)].map(|(bits, length)| {
        sums("block weights", &[(1, 0), (7, 0)], &block_product(bits, length, 37, true))
    });
    quantised.chain(blocks).chain([small]).collect()
}

/// Vector maths, calls into the runtime, and the rules where instruction sets differ.
pub fn arithmetic() -> Vec<Sample> {
    use DType::{BF16, F16, F32, F64, I32, I64};
    let (ulps, list) =
        (Tolerance::OfEach(1e-6), |text: &'static str| Vec::from_iter(text.split("; ")));
    let functions = list(
        "f32: exp(x); f32: expm1(x); f32: log(x); f32: log1p(x); f32: tanh(x); f32: erf(x); \
         f32: sin(x); f32: cos(x); f32: pow(x, y); f32: atan2(x, y); f32: acosh(x)",
    );
    let floats = list(
        "f32: min(x, y); f32: max(x, y); f32: max(x, 0.0); f32: x / y; f32: rem(x, y); \
         f32: sqrt(x); f32: round(x); f32: floor(x); bool: x <= y; bool: x != y",
    );
    let casts = list(
        "u8: u8(x); i16: i16(x); i32: i32(x); u32: u32(x); i64: i64(x); u64: u64(x); \
         bool: bool(x); f16: f16(x); bf16: bf16(x); f8e4m3fn: f8e4m3fn(x)",
    );
    let integers = list(
        "i64: i64(x / y); i64: i64(rem(x, y)); i64: i64(x << y); i64: i64(x >> y); \
         i64: i64(x * y); i64: i64(abs(x)); f32: f32(x); u8: u8(x)",
    );
    vec![
        formulas("functions", F32, ulps, &functions),
        formulas(
            "f64 functions",
            F64,
            Tolerance::OfEach(1e-14),
            &list("f64: sin(x) * cos(x); f64: pow(x, y)"),
        ),
        formulas("f32", F32, EXACT, &floats),
        formulas("f32 casts", F32, EXACT, &casts),
        formulas("f64 casts", F64, EXACT, &casts),
        formulas("f16", F16, EXACT, &list("f16: x * y; f16: max(x, y); f32: f32(x)")),
        formulas("bf16", BF16, EXACT, &list("bf16: x * y; bf16: max(x, y); f32: f32(x)")),
        formulas("i32", I32, EXACT, &integers),
        formulas("i64", I64, EXACT, &integers),
    ]
}

pub fn all() -> Vec<Sample> {
    [schedules(), layers(), integer_products(), arithmetic()].into_iter().flatten().collect()
}
