//! The angles by which positions rotate queries and keys.

use std::f64::consts::TAU;

use tensmith_ir::{Builder, DType, Error, Expr, Result, Tensor, Value};
use tensmith_ops::{Cos, Iota, Mul, Sin};

pub(crate) struct Rotation {
    pub base: f64,
    pub scaling: Scaling,
    /// What each pair's frequency is also divided by. GGUF stores Llama 3's scaling like this.
    pub divisors: Option<Vec<f64>>,
}

/// How a model was stretched from the `trained` length to a longer one. Each way divides some of
/// the frequencies by `factor`, keeps others, and blends those between.
#[derive(Clone, Copy)]
pub(crate) enum Scaling {
    None,
    /// All are divided.
    Linear {
        factor: f64,
    },
    /// Pairs that turn under `slow` times in the trained length are divided, and those that turn
    /// over `fast` times are kept.
    Llama3 {
        factor: f64,
        trained: f64,
        slow: f64,
        fast: f64,
    },
    /// As Llama 3's, but the blend is linear in the pair's number, between bounds that may be
    /// rounded outwards. Cosines and sines are multiplied by `gain`.
    Yarn {
        factor: f64,
        trained: f64,
        slow: f64,
        fast: f64,
        rounds: bool,
        gain: f64,
    },
}

pub(crate) const DEFAULT_BASE: f64 = 10_000.0;

/// The turns between which YaRN blends, unless a model has its own.
pub(crate) const YARN_SLOW: f64 = 1.0;
pub(crate) const YARN_FAST: f64 = 32.0;

/// YaRN's usual gain has a `weight` of 1.
pub(crate) fn yarn_gain(factor: f64, weight: f64) -> f64 {
    1.0 + 0.1 * weight * factor.max(1.0).ln()
}

impl Rotation {
    /// The cosines and sines, `f32[tokens, width / 2]`, of the positions from `first` on. An angle
    /// is an `f32` product, as it was in training.
    pub fn cosines_and_sines(
        &self,
        b: &mut Builder,
        width: usize,
        first: Expr,
        tokens: Expr,
    ) -> Result<[Value; 2]> {
        let frequencies = b.constant(Tensor::from_vec(&[width / 2], self.frequencies(width)?)?)?;
        let positions = Iota { dtype: DType::F32, start: first, step: 1.into(), length: tokens };
        let positions = b.op(positions, &[])?;
        let positions = b.reshape(positions, &[tokens, 1.into()])?;
        let angles = b.op(Mul, &[positions, frequencies])?;
        let waves = [b.op(Cos, &[angles])?, b.op(Sin, &[angles])?];
        let Scaling::Yarn { gain, .. } = self.scaling else { return Ok(waves) };
        let gain = b.number(DType::F32, gain)?;
        Ok([b.op(Mul, &[waves[0], gain])?, b.op(Mul, &[waves[1], gain])?])
    }

    /// The angle by which each pair turns from one position to the next.
    fn frequencies(&self, width: usize) -> Result<Vec<f32>> {
        let frequency = |pair: usize| {
            // Rounded where transformers rounds: a last bit is a visible angle at a far position.
            let exponent = (2 * pair) as f32 / width as f32;
            let plain = f64::from(1.0 / self.base.powf(exponent.into()) as f32);
            let divisor = self.divisors.as_ref().map_or(1.0, |divisors| divisors[pair]);
            (self.scaled(plain, pair, width) / divisor) as f32
        };
        let frequencies: Vec<f32> = (0..width / 2).map(frequency).collect();
        match frequencies.iter().find(|x| !(0.0..f32::INFINITY).contains(x)) {
            None => Ok(frequencies),
            Some(x) => Err(Error::invalid(format!(
                "the rotary base {} and its scaling give a frequency of {x}",
                self.base
            ))),
        }
    }

    fn scaled(&self, frequency: f64, pair: usize, width: usize) -> f64 {
        let (factor, kept) = match self.scaling {
            Scaling::None => return frequency,
            Scaling::Linear { factor } => (factor, 0.0),
            Scaling::Llama3 { factor, trained, slow, fast } => {
                (factor, (trained * frequency / TAU - slow) / (fast - slow))
            }
            Scaling::Yarn { factor, trained, slow, fast, rounds, .. } => {
                let width = width as f64;
                let pair_of = |turns: f64| width / 2.0 * (trained / (turns * TAU)).log(self.base);
                let (first, last) = (pair_of(fast), pair_of(slow));
                let (first, last) =
                    if rounds { (first.floor(), last.ceil()) } else { (first, last) };
                let (first, last) = (first.max(0.0), last.min(width - 1.0));
                let span = if first == last { 0.001 } else { last - first };
                (factor, 1.0 - (pair as f64 - first) / span)
            }
        };
        let kept = kept.clamp(0.0, 1.0);
        frequency * kept + frequency / factor * (1.0 - kept)
    }
}
