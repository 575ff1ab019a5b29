//! Every operation on every dtype, against the scalar language's own evaluation.

use tensmith_ir::scalar::{BinaryOp, Inst, UnaryOp, compute_type, eval};
use tensmith_ir::tir::{BufferId, Rvalue, Stmt};
use tensmith_ir::{Arch, DType, Reduction, Scope, Target};

use crate::harness::{Writer, assert_kernel, at, runnable_targets, task};

fn arithmetic_dtypes() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|&dtype| compute_type(dtype) == dtype)
}

/// Forty-eight awkward elements.
fn specials(dtype: DType) -> Vec<u64> {
    let integers: [i128; 24] = [
        0,
        1,
        2,
        3,
        7,
        8,
        9,
        15,
        16,
        31,
        32,
        63,
        64,
        127,
        128,
        255,
        32_767,
        32_768,
        (1 << 31) - 1,
        1 << 31,
        (1 << 32) + 1,
        (1 << 60) + (1 << 36) + 1,
        (1 << 63) - 1,
        1 << 63,
    ];
    let floats = [
        0.0,
        1e-310,
        1e-42,
        6e-8,
        0.3,
        0.5,
        1.0,
        1.5,
        2.5,
        3.0,
        127.9,
        300.0,
        65_519.0,
        65_520.0,
        2_147_483_520.0,
        2_147_483_647.5,
        3e9,
        4_294_967_296.0,
        9.223_372_036_854_776e18,
        1e19,
        2e19,
        3e38,
        f64::INFINITY,
        f64::NAN,
    ];
    if dtype.is_float() {
        floats.into_iter().flat_map(|x| [x, -x]).map(|x| dtype.encode(x)).collect()
    } else {
        integers.into_iter().flat_map(|n| [n, -n]).map(|n| dtype.encode_int(n)).collect()
    }
}

struct Case {
    name: String,
    buffer: BufferId,
    expected: Vec<u64>,
}

/// One kernel that applies all that `dtype` takes to each pair of its special values.
fn every_operation(dtype: DType, lanes: usize, target: &Target) -> (Writer, Vec<Case>) {
    let values = specials(dtype);
    let pairs: Vec<(u64, u64)> =
        values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).collect();
    let mut w = Writer::new();
    let columns = [
        w.argument(dtype, pairs.iter().map(|p| p.0)),
        w.argument(dtype, pairs.iter().map(|p| p.1)),
    ];
    let [a, b] = columns.map(|buffer| w.load(at(buffer, task() * lanes), lanes));
    let [zero, last] = [0, values[47]].map(|bits| w.var(dtype, lanes, Rvalue::Const(bits)));

    let mut cases = Vec::new();
    let mut case = |rvalue: Rvalue, to: DType, reference: &dyn Fn(u64, u64) -> u64| {
        let (name, buffer) = (format!("{rvalue:?} to {to}"), w.zeroed(to, pairs.len()));
        let var = w.var(to, lanes, rvalue);
        w.push(Stmt::Store(at(buffer, task() * lanes), var, None));
        let expected = pairs.iter().map(|&(x, y)| reference(x, y)).collect();
        cases.push(Case { name, buffer, expected });
        var
    };
    let is_defined = |inst: Inst, to: DType| {
        let scope = Scope::default();
        scope.constant(dtype, 1.0);
        scope.finish(scope.add(inst, to)).is_ok()
    };
    for &op in UnaryOp::ALL.iter().filter(|&&op| is_defined(Inst::Unary(op, 0), dtype)) {
        case(Rvalue::Unary(op, a), dtype, &|x, _| eval::unary(op, dtype, x));
    }
    for &op in BinaryOp::ALL {
        let to = if op.is_comparison() { DType::Bool } else { dtype };
        if is_defined(Inst::Binary(op, 0, 0), to) && (op != BinaryOp::Pow || dtype.is_float()) {
            case(Rvalue::Binary(op, a, b), to, &|x, y| eval::binary(op, dtype, x, y));
        }
    }
    for op in [BinaryOp::Min, BinaryOp::Max] {
        for (var, bits) in [(zero, 0), (last, values[47])] {
            case(Rvalue::Binary(op, a, var), dtype, &|x, _| eval::binary(op, dtype, x, bits));
            case(Rvalue::Binary(op, var, a), dtype, &|x, _| eval::binary(op, dtype, bits, x));
        }
    }
    for to in arithmetic_dtypes() {
        case(Rvalue::Cast(a), to, &|x, _| eval::cast(dtype, to, x));
    }
    let is_less = |x, y| eval::binary(BinaryOp::Lt, dtype, x, y);
    let less = case(Rvalue::Binary(BinaryOp::Lt, a, b), DType::Bool, &is_less);
    case(Rvalue::Select(less, a, b), dtype, &|x, y| if is_less(x, y) == 1 { x } else { y });
    if dtype.is_float() {
        case(Rvalue::MulAdd(a, b, b), dtype, &|x, y| match (dtype, target.has_fma()) {
            (DType::F32, true) => {
                let [x, y] = [x, y].map(|bits| f32::from_bits(bits as u32));
                x.mul_add(y, y).to_bits().into()
            }
            (_, true) => eval::mul_add(dtype, x, y, y),
            _ => eval::binary(BinaryOp::Add, dtype, eval::binary(BinaryOp::Mul, dtype, x, y), y),
        });
    }
    if dtype == DType::F32 && (target.has("f16c") || target.arch == Arch::AArch64) {
        let narrow = |x, _| eval::cast(dtype, DType::F16, x);
        let half = case(Rvalue::Cast(a), DType::F16, &narrow);
        case(Rvalue::Cast(half), dtype, &|x, y| eval::cast(DType::F16, dtype, narrow(x, y)));
    }
    (w, cases)
}

fn assert_every_operation(lanes: usize) {
    for (target, dtype) in
        runnable_targets().iter().flat_map(|t| arithmetic_dtypes().map(move |d| (t, d)))
    {
        let (writer, cases) = every_operation(dtype, lanes, target);
        let memory = writer.run(target, cases[0].expected.len() / lanes).unwrap();
        for Case { name, buffer, expected } in cases {
            let results = memory.tensor(buffer);
            let is_nan = |bits| results.dtype().decode(bits).is_nan();
            for (n, expected) in expected.into_iter().enumerate() {
                let found = results.bits(n);
                assert!(
                    found == expected || (is_nan(found) && is_nan(expected)),
                    "{name} from {dtype} on {}: pair {n} gives {found:#x}, not {expected:#x}",
                    target.name
                );
            }
        }
    }
}

#[test]
fn scalars_match_the_reference() {
    assert_every_operation(1);
}

#[test]
fn vectors_match_the_reference() {
    assert_every_operation(8);
}

#[test]
fn vectors_of_three_lanes_match_the_reference() {
    assert_every_operation(3);
}

#[test]
fn every_target_takes_every_operation() {
    let runnable = runnable_targets();
    for name in Target::NAMES {
        let target = Target::named(name).unwrap();
        for dtype in arithmetic_dtypes().filter(|_| !runnable.contains(&target)) {
            let code = every_operation(dtype, target.vector_bytes / 4, &target).0.code;
            let assembly = tensmith_codegen_llvm::assembly("kernel", &code, &target).unwrap();
            // LLVM's runtime library, which the loader lacks, has names that start so.
            assert!(!assembly.contains("\t__"), "{dtype} on {name} needs a helper");
        }
    }
}

#[test]
fn reductions_take_every_lane() {
    let (mut w, mut expected) = (Writer::new(), Vec::new());
    for dtype in [DType::F32, DType::F64, DType::I32, DType::U8, DType::Bool] {
        for lanes in [1, 2, 7, 8, 16] {
            let numbers = [2, 1, 3, 1, 1, -1, 5, 1, 1, 1, 1, 1, 1, 1, 1, 0];
            let bits = numbers.map(|n| dtype.encode_int(n));
            let source = w.argument(dtype, bits);
            let vector = w.load(at(source, 0), lanes);
            for &kind in Reduction::ALL {
                let total = bits[..lanes]
                    .iter()
                    .copied()
                    .reduce(|x, y| eval::binary(kind.op(), dtype, x, y));
                let total = dtype.decode_int(total.unwrap()) as i64;
                expected.push((w.result(dtype, 1, Rvalue::Reduce(kind, vector)), vec![total]));
            }
        }
    }
    let with_nan = w.argument(DType::F32, [1.0, f64::NAN, 3.0, 4.0].map(|x| DType::F32.encode(x)));
    let vector = w.load(at(with_nan, 0), 4);
    let largest = w.var(DType::F32, 1, Rvalue::Reduce(Reduction::Max, vector));
    expected
        .push((w.result(DType::Bool, 1, Rvalue::Binary(BinaryOp::Ne, largest, largest)), vec![1]));
    w.assert_gives(&expected);
}

#[test]
fn pair_sums_are_right_at_every_width() {
    let (mut w, mut expected) = (Writer::new(), Vec::new());
    for (dtypes, to, scale) in
        [([DType::I16; 2], DType::I32, -100), ([DType::U8, DType::I8], DType::I16, 1)]
    {
        let (left, right) = (|n: i64| (255 - 3 * n) * scale, |n: i64| n * 37 % 128 - 64);
        let buffers =
            [w.numbers(dtypes[0], (0..64).map(left)), w.numbers(dtypes[1], (0..64).map(right))];
        for lanes in [1, 3, 4, 8, 16, 32] {
            let [a, b] = buffers.map(|buffer| w.load(at(buffer, 0), 2 * lanes));
            let sum = |n: i64| left(2 * n) * right(2 * n) + left(2 * n + 1) * right(2 * n + 1);
            expected.push((
                w.result(to, lanes, Rvalue::PairSum(a, b)),
                (0..lanes as i64).map(sum).collect(),
            ));
        }
    }
    w.assert_gives(&expected);
    for (name, register) in [("x86-64-v2", "%xmm"), ("x86-64-v3", "%ymm"), ("x86-64-v4", "%zmm")] {
        let assembly =
            tensmith_codegen_llvm::assembly("kernel", &w.code, &Target::named(name).unwrap())
                .unwrap();
        for instruction in ["pmaddwd", "pmaddubsw"] {
            assert!(
                assembly.lines().any(|line| line.contains(instruction) && line.contains(register))
            );
        }
    }
}

#[test]
fn quad_sums_are_exact_at_every_width() {
    let (mut w, mut expected) = (Writer::new(), Vec::new());
    // The first products would saturate a pair's 16 bits.
    let (start, right) = (|n: i64| 1000 * n - 5000, |n: i64| n * n % 256 - 128);
    for (dtype, first, step) in [(DType::U8, 255, -3), (DType::I8, -128, 4)] {
        let left = |n: i64| first + step * n;
        let totals = w.numbers(DType::I32, (0..16).map(start));
        let bytes = [w.numbers(dtype, (0..64).map(left)), w.numbers(DType::I8, (0..64).map(right))];
        for lanes in [1, 3, 4, 8, 16] {
            let total = w.load(at(totals, 0), lanes);
            let [a, b] = bytes.map(|buffer| w.load(at(buffer, 0), 4 * lanes));
            let sum = |n| start(n) + (4 * n..4 * n + 4).map(|k| left(k) * right(k)).sum::<i64>();
            let result = w.result(DType::I32, lanes, Rvalue::QuadSum(total, a, b));
            expected.push((result, (0..lanes as i64).map(sum).collect()));
        }
    }
    w.assert_gives(&expected);
    for (name, instruction, operand) in [
        ("x86-64-v3+avxvnni", "vpdpbusd", "%ymm"),
        ("x86-64-v4+avx512vnni", "vpdpbusd", "%zmm"),
        ("aarch64+dotprod", "sdot", ".16b"),
    ] {
        let is_selected = |name: &str| {
            let target = Target::named(name).unwrap();
            let assembly = tensmith_codegen_llvm::assembly("kernel", &w.code, &target).unwrap();
            assembly.lines().any(|line| line.contains(instruction) && line.contains(operand))
        };
        assert!(is_selected(name) && !is_selected(name.split_once('+').unwrap().0), "{name}");
    }
}

#[test]
fn lanes_can_be_made_moved_and_reread() {
    let text = "
        kernel() task t {
          @moved: u8[8] = argument 0
          @reread: i32[2] = argument 1
          %iota: u8x4 = iota
          %wrapped: u8 = index(t + 265)
          %nines: u8x4 = splat(%wrapped)
          %five: u8x5 = shuffle(%iota, %nines, [3, 4, 0, 1, 7])
          @moved[0] <- %five
          %one: u8 = shuffle(%iota, %iota, [2])
          @moved[5] <- %one
          %two: u8x2 = shuffle(%wrapped, %wrapped, [1, 0])
          @moved[6] <- %two
          %word: i32 = bitcast(%iota)
          @reread[0] <- %word
          %flags: boolx4 = cast(%iota)
          %pairs: u16x2 = bitcast(%flags)
          @reread[1] <- %pairs
        }";
    assert_kernel(text, &[], &[], &[&[3, 9, 0, 1, 9, 2, 9, 9], &[0x0302_0100, 0x0101_0100]]);
}

/// LLVM 22 folds such a select into a `vpternlog`, wrongly for some orders of its operands.
#[test]
fn a_select_between_mixed_bits_and_one_of_their_sources_is_right() {
    for (dtype, lanes) in [("i32", 16), ("i32", 8), ("i64", 8)] {
        for (mask, kept) in [(4095, "a"), (4095, "b"), (-4096, "a"), (-4096, "b")] {
            let (vector, rest) = (format!("{dtype}x{lanes}"), !mask);
            let text = format!(
                "kernel() task t {{
                   @x: {dtype}[{lanes}] = argument 0
                   @y: {dtype}[{lanes}] = argument 1
                   @z: {dtype}[{lanes}] = argument 2
                   %x: {vector} = @x[0]
                   %y: {vector} = @y[0]
                   %a: {vector} = %x + %y
                   %b: {vector} = %x - %y
                   %mask: {dtype} = {mask}
                   %rest: {dtype} = {rest}
                   %masks: {vector} = splat(%mask)
                   %rests: {vector} = splat(%rest)
                   %of_a: {vector} = %a & %masks
                   %of_b: {vector} = %b & %rests
                   %mixed: {vector} = %of_a | %of_b
                   %mixes: boolx{lanes} = %x < %y
                   %z: {vector} = select(%mixes, %mixed, %{kept})
                   @z[0] <- %z
                 }}"
            );
            let x: Vec<i64> = (0..lanes).map(|lane| 1234 * lane).collect();
            let y: Vec<i64> = (0..lanes).map(|lane| 9001 - 77 * lane * lane).collect();
            let z = x.iter().zip(&y).map(|(x, y)| match (x < y, kept) {
                (true, _) => (x + y) & mask | (x - y) & rest,
                (false, "a") => x + y,
                (false, _) => x - y,
            });
            assert_kernel(&text, &[], &[&x, &y], &[&z.collect::<Vec<_>>()]);
        }
    }
}
