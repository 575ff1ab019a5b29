use tensmith_ir::DType;
use tensmith_ops::*;

use crate::harness::*;

fn dft(length: usize, inverse: bool, onesided: bool) -> impl Build {
    apply(Dft { axis: 0.into(), length: length.into(), inverse, onesided })
}

#[test]
fn transforms_invert_each_other() {
    let (signal, half) = ([counting(&[4, 1])], [f32s(&[3, 2], &[10, 0, -2, 2, -2, 0])]);
    let whole = [f32s(&[4, 2], &[10, 0, -2, 2, -2, 0, -2, -2])];
    check(dft(4, false, false), &signal, &whole);
    check(dft(4, false, true), &signal, &half);
    check(dft(4, true, true), &half, &signal);
    check(dft(4, true, false), &whole, &[f32s(&[4, 2], &[1, 0, 2, 0, 3, 0, 4, 0])]);
    check(dft(2, false, false), &signal, &[f32s(&[2, 2], &[3, 0, -1, 0])]);
    refused(dft(4, false, true), &whole, "last dim");
}

#[test]
fn a_long_transform_has_exact_quarter_turns() {
    let spectrum = run(&dft(2048, false, true), &[f32s(&[2, 1], &[0, 1])], 0).unwrap()[0].to_f64s();
    assert_eq!([&spectrum[1024..1026], &spectrum[2048..]], [[0.0, -1.0], [-1.0, 0.0]]);
}

#[test]
fn frames_are_windowed() {
    let frames = one(|b, x| stft(b, x[0], Some(x[1]), 2.into(), 2.into(), true));
    let expected = f32s(&[1, 2, 2, 2], &[21, 0, -19, 0, 43, 0, -37, 0]);
    check(frames, &[counting(&[1, 5, 1]), f32s(&[2], &[1, 10])], &[expected]);
}

#[test]
fn overlapping_frames_add_up() {
    let added = one(|b, x| overlap_add(b, x[0], 2.into()));
    check(added, &[counting(&[1, 3, 3])], &[f32s(&[1, 7], &[1, 2, 7, 5, 13, 8, 9])]);
}

#[test]
fn a_long_transform_may_have_axes_on_both_sides() {
    let op = Dft { axis: 1.into(), length: 128.into(), inverse: false, onesided: true };
    let spectra = run(&apply(op), &[counting(&[2, 2, 2, 1])], 1).unwrap().remove(0);
    assert_eq!(spectra.shape(), [2, 65, 2, 2]);
    // A quarter of the way, a bin is the first sample minus `i` times the second.
    assert_eq!(spectra.to_f64s()[(65 + 32) * 4..][..4], [5.0, -7.0, 6.0, -8.0]);
}

#[test]
fn a_window_is_periodic_or_symmetric() {
    let hann = |length: usize, periodic| {
        let (coefficients, length) = (vec![0.5, -0.5], length.into());
        apply(CosineWindow { coefficients, length, periodic, dtype: DType::F32 })
    };
    check(hann(4, true), &[], &[f32s(&[4], &[0.0, 0.5, 1.0, 0.5])]);
    check(hann(3, false), &[], &[f32s(&[3], &[0, 1, 0])]);
    check(hann(1, false), &[], &[f32s(&[1], &[1])]);
    check(hann(0, true), &[], &[counting(&[0])]);
}

#[test]
fn a_mel_filter_is_a_triangle() {
    // The corners are at 0, 700 and 2100 hertz, and so in bins 0, 1 and 4.
    let (bands, dft_length, sample_rate) = (1.into(), 8.into(), 4500.into());
    let op = MelWeights { bands, dft_length, sample_rate, dtype: DType::F32 };
    let expected = f32s(&[5, 1], &[0.0, 1.0, 2.0 / 3.0, 1.0 / 3.0, 0.0]);
    check(apply(op), &[f32s(&[], &[0]), f32s(&[], &[4900])], &[expected]);
}
