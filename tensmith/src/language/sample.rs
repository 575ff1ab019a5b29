//! Chooses the next token, in time linear in the vocabulary.

use std::cmp::Ordering;

use super::GenerateOptions;
use crate::{Error, Result};

/// Loops over the vocabulary keep this many separate totals, so that they use vectors.
const LANES: usize = 16;

/// A token, with its logit or its weight.
type Candidate = (u32, f32);

pub(super) struct Sampler {
    random: fastrand::Rng,
    /// The logits, and then the weights, of every token.
    scores: Vec<f32>,
    candidates: Vec<Candidate>,
}

impl Sampler {
    pub fn new(seed: Option<u64>) -> Self {
        let random = seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        Self { random, scores: Vec::new(), candidates: Vec::new() }
    }

    /// The token that follows `earlier`.
    pub fn choose(
        &mut self,
        logits: &[f32],
        earlier: &[u32],
        options: &GenerateOptions,
    ) -> Result<u32> {
        let Self { scores, candidates, random } = self;
        logits.clone_into(scores);
        if let Some(penalty) = options.repetition_penalty {
            for &token in earlier {
                let logit = logits[token as usize];
                scores[token as usize] =
                    if logit > 0.0 { logit / penalty } else { logit * penalty };
            }
        }
        let best = largest(scores).ok_or_else(|| {
            let problem = "the model's logits are not numbers; check that its weights are whole, \
                           and try an f32 cache";
            Error::Options(problem.to_owned())
        })?;
        let scale = options.temperature_or_default().recip();
        if !scale.is_finite() {
            return Ok(scores.iter().position(|&score| score == best).unwrap_or(0) as u32);
        }

        // The likeliest token has weight 1.
        let weight = |score: f32| exp((score - best) * scale);
        let (top_p, min_p) = (options.top_p.unwrap_or(1.0), options.min_p.unwrap_or(0.0));
        candidates.clear();
        let total = match options.top_k.filter(|count| (1..scores.len()).contains(count)) {
            Some(count) => {
                keep_largest(scores, count, candidates);
                candidates.iter_mut().for_each(|(_, score)| *score = weight(*score));
                mass(candidates)
            }
            None => {
                scores.iter_mut().for_each(|score| *score = weight(*score));
                let total = sum(scores);
                // All tokens below this together weigh less than what top-p leaves out.
                let least =
                    ((1.0 - top_p) * total as f32 / scores.len() as f32).max(min_p).min(1.0);
                let all = (0..).zip(scores.iter().copied());
                candidates.extend(all.filter(|&(_, weight)| weight >= least));
                total
            }
        };
        if top_p < 1.0 {
            keep_nucleus(candidates, f64::from(top_p) * total);
        }
        candidates.retain(|&(_, weight)| weight >= min_p && weight > 0.0);

        let mut left = random.f64() * mass(candidates);
        let chosen = candidates.iter().find(|&&(_, weight)| {
            left -= f64::from(weight);
            left < 0.0
        });
        Ok(chosen.or(candidates.last()).map_or(0, |&(token, _)| token))
    }
}

/// The largest score, if it is finite and none is NaN.
fn largest(scores: &[f32]) -> Option<f32> {
    let has_nan = scores.iter().fold(false, |found, score| found | score.is_nan());
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    let best =
        by_lanes(scores, f32::NEG_INFINITY, larger).into_iter().fold(f32::NEG_INFINITY, larger);
    (best.is_finite() && !has_nan).then_some(best)
}

fn sum(weights: &[f32]) -> f64 {
    // Short runs, so that small weights are not lost beside a large one.
    let runs = weights.chunks(64 * LANES).flat_map(|run| by_lanes(run, 0.0, |a, b| a + b));
    runs.map(f64::from).sum()
}

fn by_lanes(values: &[f32], start: f32, combine: impl Fn(f32, f32) -> f32) -> [f32; LANES] {
    let mut totals = [start; LANES];
    let mut add = |values: &[f32]| {
        totals.iter_mut().zip(values).for_each(|(total, &value)| *total = combine(*total, value));
    };
    let (whole, rest) = values.as_chunks::<LANES>();
    whole.iter().for_each(|values| add(values));
    add(rest);
    totals
}

/// `e^x` for `x <= 0`, to five digits. The library's is a call for each token, and takes a tenth of
/// a small model's step.
fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer, plus the exponent's bias, in the low bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    let power = x * std::f32::consts::LOG2_E;
    // The smallest power has the bits of zero.
    let power = if power > -127.0 { power } else { -127.0 };
    let rounded = power + ROUNDER;
    let r = (power - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    series * f32::from_bits(rounded.to_bits() << 23)
}

fn mass(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|&(_, weight)| f64::from(weight)).sum()
}

fn likeliest_first(a: &Candidate, b: &Candidate) -> Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

/// Puts the `count` largest scores in `kept`. There are more than that.
fn keep_largest(scores: &[f32], count: usize, kept: &mut Vec<Candidate>) {
    let cut = |kept: &mut Vec<Candidate>| {
        let least = kept.select_nth_unstable_by(count - 1, likeliest_first).1.1;
        kept.truncate(count);
        least
    };
    let mut least = f32::NEG_INFINITY;
    for (token, &score) in (0..).zip(scores) {
        if score > least {
            kept.push((token, score));
            if kept.len() == 2 * count {
                least = cut(kept);
            }
        }
    }
    if kept.len() > count {
        cut(kept);
    }
}

/// Keeps the fewest candidates that weigh `needed`, by halving the range in which the last one lies.
fn keep_nucleus(candidates: &mut Vec<Candidate>, mut needed: f64) {
    let (mut start, mut end) = (0, candidates.len());
    while end - start > 1 {
        let half = (end - start) / 2;
        let (likelier, ..) = candidates[start..end].select_nth_unstable_by(half, likeliest_first);
        match mass(likelier) {
            enough if enough >= needed => end = start + half,
            short => (start, needed) = (start + half, needed - short),
        }
    }
    candidates.truncate(end);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each token is chosen, as a part of all draws.
    fn shares(probabilities: &[f32], earlier: &[u32], options: GenerateOptions) -> Vec<f32> {
        const DRAWS: usize = 4000;
        let logits: Vec<f32> = probabilities.iter().map(|p| p.ln()).collect();
        let (mut sampler, mut shares) = (Sampler::new(Some(1)), vec![0.0; logits.len()]);
        for _ in 0..DRAWS {
            shares[sampler.choose(&logits, earlier, &options).unwrap() as usize] +=
                1.0 / DRAWS as f32;
        }
        shares
    }

    #[test]
    fn each_setting_gives_its_distribution() {
        let new = GenerateOptions::new;
        let cases = [
            (new(), [0., 1., 0., 0., 0., 0.]),
            (new().seed(0), [5., 40., 0., 10., 30., 15.]),
            (new().temperature(0.5), [25., 1600., 0., 100., 900., 225.]),
            (new().top_k(2), [0., 40., 0., 0., 30., 0.]),
            (new().top_p(0.8), [0., 40., 0., 0., 30., 15.]),
            (new().top_p(0.0), [0., 1., 0., 0., 0., 0.]),
            (new().min_p(0.2), [0., 40., 0., 10., 30., 15.]),
            (new().min_p(1.0), [0., 1., 0., 0., 0., 0.]),
            // Of the three that are left, two have 0.82.
            (new().top_k(3).top_p(0.8), [0., 40., 0., 0., 30., 0.]),
            (new().temperature(1.0).repetition_penalty(2.0), [5., 16., 0., 10., 30., 15.]),
        ];
        for (options, weights) in cases {
            let got = shares(&[0.05, 0.4, 0.0, 0.1, 0.3, 0.15], &[1, 1], options.clone());
            let total: f32 = weights.iter().sum();
            for (share, weight) in got.iter().zip(weights) {
                let is_close = (share - weight / total).abs() < 0.025;
                assert!(is_close && (weight == 0.0) == (*share == 0.0), "{options:?}: {got:?}");
            }
        }
    }

    #[test]
    fn selection_agrees_with_sorting() {
        let mut random = fastrand::Rng::with_seed(0);
        let weights: Vec<f32> = (0..1000).map(|_| random.f32().powi(8)).collect();
        let mut sorted: Vec<Candidate> = (0..).zip(weights.iter().copied()).collect();
        let mut nucleus = sorted.clone();
        sorted.sort_by(likeliest_first);

        let mut largest = Vec::new();
        keep_largest(&weights, 37, &mut largest);
        keep_nucleus(&mut nucleus, mass(&sorted[..37]) - 1e-6);
        for mut kept in [largest, nucleus] {
            kept.sort_by(likeliest_first);
            assert_eq!(kept, sorted[..37]);
        }
    }

    #[test]
    fn the_exponential_has_five_digits() {
        for x in (0..800).map(|step| -0.1 * step as f32) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 2e-5, "{x}");
        }
        assert_eq!([exp(0.0), exp(-200.0), exp(f32::NEG_INFINITY)], [1.0, 0.0, 0.0]);
    }

    #[test]
    fn logits_that_are_no_numbers_are_refused() {
        for logits in [[0.0, f32::NAN], [f32::INFINITY, 0.0], [f32::NEG_INFINITY; 2]] {
            assert!(Sampler::new(None).choose(&logits, &[], &GenerateOptions::new()).is_err());
        }
    }
}
