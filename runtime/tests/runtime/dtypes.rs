use tensmith_runtime::DType::{self, *};

#[test]
fn names_round_trip() {
    for &dtype in DType::ALL {
        assert_eq!(dtype.to_string().parse::<DType>().unwrap(), dtype);
    }
    assert!("float".parse::<DType>().is_err());
}

#[test]
fn halves_decode_as_the_half_crate_does() {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    for bits in 0..=u16::MAX {
        assert!(same(F16.decode(bits.into()), half::f16::from_bits(bits).to_f64()));
        assert!(same(BF16.decode(bits.into()), half::bf16::from_bits(bits).to_f64()));
    }
}

#[test]
fn narrow_floats_round_once_to_nearest_even() {
    for dtype in [F16, BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F4E2M1] {
        for code in 0..1u64 << dtype.bits() {
            let (value, next) = (dtype.decode(code), dtype.decode(code + 1));
            assert!(value.is_nan() || dtype.encode(value) == code, "{dtype} {code}");
            if value >= 0.0 && next > value && next.is_finite() {
                let tie = (value + next) / 2.0;
                let rounded = [tie.next_down(), tie, tie.next_up()].map(|x| dtype.encode(x));
                assert_eq!(rounded, [code, code + code % 2, code + 1], "{dtype} {code}");
            }
        }
    }
}

#[test]
fn overflow_follows_the_format() {
    let through = |dtype: DType, value| dtype.decode(dtype.encode(value));
    for (dtype, largest) in [(F16, 65504.0), (F8E5M2, 57344.0)] {
        assert_eq!(
            [largest, -1.2 * largest].map(|x| through(dtype, x)),
            [largest, f64::NEG_INFINITY]
        );
    }
    for (dtype, largest) in [(F8E4M3FN, 448.0), (F8E4M3FNUZ, 240.0), (F8E5M2FNUZ, 57344.0)] {
        assert_eq!(through(dtype, largest), largest);
        assert!(
            [1.1 * largest, f64::INFINITY, f64::NAN].iter().all(|&x| through(dtype, x).is_nan())
        );
    }
    assert_eq!(through(F4E2M1, f64::NEG_INFINITY), -6.0);
    assert_eq!(F8E4M3FNUZ.encode(-1e-30), 0);
    assert_eq!([1.0, 1.49, 1.5, 0.0, 1e300].map(|x| F8E8M0.encode(x)), [127, 127, 128, 0, 255]);
}

#[test]
fn integers_saturate_from_floats_and_wrap_from_integers() {
    assert_eq!([-1.9, 300.0, -300.0, f64::NAN].map(|x| I8.encode(x)), [0xff, 0x7f, 0x80, 0]);
    assert_eq!(U64.encode(f64::INFINITY), u64::MAX);
    assert_eq!([I4.encode_int(9), U4.encode_int(-1), I16.encode_int(-2)], [0xf9, 0x0f, 0xfffe]);
    assert_eq!([I4.decode_int(0xf9), U64.decode_int(u64::MAX)], [-7, u64::MAX.into()]);
    assert_eq!([Bool.encode(f64::NAN), Bool.encode(-0.0), Bool.encode_int(256)], [1, 0, 1]);
    // Going through the nearest f64 would drop the 1, and then round the tie down.
    let above_a_tie = (1 << 60) + (1 << 36) + 1;
    assert_eq!(F32.decode_int(F32.encode_int(above_a_tie)), (1 << 60) + (1 << 37));
}
