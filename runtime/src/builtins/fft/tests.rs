use std::f64::consts::TAU;

use crate::{DType, Result, Tensor, builtins};

fn fft(x: &Tensor, length: i64, inverse: bool, onesided: bool) -> Result<Tensor> {
    let ints = [length, inverse.into(), onesided.into()];
    builtins::call("signal.fft", vec![x.clone().into()], &ints)?.remove(0).into_tensor()
}

fn noise(dtype: DType, shape: [usize; 3]) -> Tensor {
    let mut random = fastrand::Rng::with_seed(7);
    let bits = (0..shape.iter().product()).map(|_: usize| dtype.encode(random.f64() - 0.5));
    Tensor::from_bits(dtype, &shape, bits).unwrap()
}

/// One row's transform, as the sum that defines it.
fn by_definition(row: &[f64], parts: usize, n: usize, inverse: bool, onesided: bool) -> Vec<f64> {
    let gives_reals = inverse && onesided;
    let part = |j: usize, part: usize| row.get(j * parts + part).filter(|_| part < parts);
    let point = |j: usize| {
        let (j, sign) = if gives_reals && j > n / 2 { (n - j, -1.0) } else { (j, 1.0) };
        (*part(j, 0).unwrap_or(&0.0), sign * part(j, 1).unwrap_or(&0.0))
    };
    let (turn, divisor) = if inverse { (TAU, n as f64) } else { (-TAU, 1.0) };
    let units: Vec<_> = (0..n).map(|j| (turn * j as f64 / n as f64).sin_cos()).collect();
    let bin = |k: usize| {
        (0..n).fold([0.0; 2], |[re, im], j| {
            let ((a, b), (sine, cosine)) = (point(j), units[j * k % n]);
            [re + (a * cosine - b * sine) / divisor, im + (a * sine + b * cosine) / divisor]
        })
    };
    let bins = 0..if onesided && !inverse { n / 2 + 1 } else { n };
    bins.flat_map(|k| bin(k).into_iter().take(if gives_reals { 1 } else { 2 })).collect()
}

#[test]
fn every_kind_of_length_agrees_with_the_definition() {
    let kinds = [(1, false, false), (1, false, true), (1, true, false), (1, true, true)];
    let kinds = kinds.into_iter().chain([(2, false, false), (2, true, false), (2, true, true)]);
    for (parts, inverse, onesided) in kinds {
        for n in (1..=36).chain([49, 97, 120, 202]) {
            let (dtype, tolerance) =
                if n % 3 == 0 { (DType::F32, 1e-5) } else { (DType::F64, 1e-13) };
            // Whole tiles and a rest; signals that are cut, and that are padded.
            for (rows, given) in [(1, n), (19, n + 2), (3, n / 2), (2, n - 1)] {
                let x = noise(dtype, [rows, given, parts]);
                let found = fft(&x, n as i64, inverse, onesided).unwrap().to_f64s();
                let all = x.to_f64s();
                let expected = (0..rows).flat_map(|row| {
                    let row = &all[row * given * parts..][..given * parts];
                    by_definition(row, parts, n, inverse, onesided)
                });
                let expected: Vec<f64> = expected.collect();
                let agree = found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < tolerance);
                let case = (n, rows, given, parts, inverse, onesided);
                assert!(agree && found.len() == expected.len(), "{case:?}");
            }
        }
    }
}

#[test]
fn long_signals_come_back() {
    for n in [65_536, 65_537] {
        let x = noise(DType::F32, [1, n, 1]);
        let spectrum = fft(&x, n as i64, false, true).unwrap();
        let back = fft(&spectrum, n as i64, true, true).unwrap().to_f64s();
        assert!(back.iter().zip(x.to_f64s()).all(|(a, b)| (a - b).abs() < 2e-6), "{n}");
    }
}

#[test]
fn a_row_does_not_depend_on_its_neighbours() {
    let row = noise(DType::F32, [1, 22, 1]);
    let rows = [&[f32::NAN; 22], row.as_slice().unwrap()].concat().repeat(9);
    let together = fft(&Tensor::from_vec(&[18, 22, 1], rows).unwrap(), 22, false, true).unwrap();
    let alone = fft(&row, 22, false, true).unwrap();
    let mut results = together.bytes().chunks(alone.bytes().len()).skip(1).step_by(2);
    assert!(results.all(|result| result == alone.bytes()));
}

#[test]
fn bad_arguments_are_errors() {
    let pairs = noise(DType::F32, [1, 4, 2]);
    assert!(fft(&noise(DType::F16, [1, 4, 2]), 4, false, false).is_err());
    assert!(fft(&noise(DType::F32, [1, 4, 3]), 4, false, false).is_err());
    assert!(fft(&pairs, 4, false, true).is_err());
    for length in [0, -1, 1 << 40, i64::MAX] {
        assert!(fft(&pairs, length, false, false).is_err(), "{length}");
    }
    assert!(fft(&noise(DType::F32, [0, 4, 2]), 1 << 40, false, false).unwrap().is_empty());
}
