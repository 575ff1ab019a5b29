//! Operations that move data between the lanes of vectors.

use inkwell::types::VectorType;
use inkwell::values::InstructionOpcode as Op;
use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::VarType;
use tensmith_ir::{Arch, DType, Reduction};

use crate::Result;
use crate::emitter::{Emitter, Value, built, lanes_of, result_of, vector_of};

impl<'c> Emitter<'_, 'c> {
    pub(crate) fn lane(&self, value: Value<'c>, lane: usize) -> Value<'c> {
        let Value::VectorValue(vector) = value else { return value };
        let lane = self.context.i32_type().const_int(lane as u64, false);
        built(self.builder.build_extract_element(vector, lane, ""))
    }

    /// A value put together from a scalar for each lane.
    pub(crate) fn by_lane(
        &self,
        lanes: usize,
        scalar: impl FnMut(usize) -> Value<'c>,
    ) -> Value<'c> {
        let scalars: Vec<_> = (0..lanes).map(scalar).collect();
        if lanes == 1 { scalars[0] } else { self.pack(&scalars) }
    }

    fn pack(&self, scalars: &[Value<'c>]) -> Value<'c> {
        let mut vector = vector_of(scalars[0].get_type(), scalars.len()).get_poison();
        for (lane, &scalar) in scalars.iter().enumerate() {
            let lane = self.context.i32_type().const_int(lane as u64, false);
            vector = built(self.builder.build_insert_element(vector, scalar, lane, ""));
        }
        vector.into()
    }

    /// A vector as it is, or a scalar as a vector of one lane.
    pub(crate) fn as_vector(&self, value: Value<'c>) -> Value<'c> {
        if value.is_vector_value() { value } else { self.pack(&[value]) }
    }

    pub(crate) fn splat(&self, scalar: Value<'c>, lanes: usize) -> Value<'c> {
        if lanes == 1 {
            return scalar;
        }
        let vector = vector_of(scalar.get_type(), lanes).get_poison();
        let first = self.context.i32_type().const_zero();
        let vector = built(self.builder.build_insert_element(vector, scalar, first, "")).into();
        self.shuffle(vector, vector, (0..lanes).map(|_| 0))
    }

    /// The listed lanes of `a` and `b` laid end to end.
    pub(crate) fn shuffle(
        &self,
        a: Value<'c>,
        b: Value<'c>,
        picks: impl Iterator<Item = usize>,
    ) -> Value<'c> {
        let i32 = self.context.i32_type();
        let picks: Vec<_> = picks.map(|lane| i32.const_int(lane as u64, false)).collect();
        let [a, b] = [a, b].map(|value| self.as_vector(value).into_vector_value());
        let mask = VectorType::const_vector(&picks);
        let picked = built(self.builder.build_shuffle_vector(a, b, mask, "")).into();
        if picks.len() == 1 { self.lane(picked, 0) } else { picked }
    }

    /// Combines the upper half of the lanes with the lower, until one is left.
    pub(crate) fn reduce(&self, kind: Reduction, dtype: DType, a: Value<'c>) -> Result<Value<'c>> {
        let lanes = lanes_of(a);
        if lanes == 1 {
            return Ok(a);
        }
        if dtype == DType::Bool {
            let any = matches!(kind.op(), BinaryOp::Add | BinaryOp::Max);
            let name = if any { "llvm.vector.reduce.or" } else { "llvm.vector.reduce.and" };
            return Ok(self.intrinsic(name, &[a]));
        }
        let half = lanes / 2;
        let (lower, upper) = (self.shuffle(a, a, 0..half), self.shuffle(a, a, half..2 * half));
        let total = self.reduce(kind, dtype, self.binary(kind.op(), dtype, lower, upper)?)?;
        if lanes == 2 * half {
            return Ok(total);
        }
        self.binary(kind.op(), dtype, total, self.lane(a, lanes - 1))
    }

    /// See [`Rvalue::PairSum`](tensmith_ir::tir::Rvalue::PairSum). `result` is `i32` or `i16`.
    pub(crate) fn pair_sum(&self, result: VarType, a: Value<'c>, b: Value<'c>) -> Value<'c> {
        let bytes = result.lanes * result.dtype.size();
        let native = match (result.dtype, bytes) {
            _ if self.target.arch != Arch::X86_64 || bytes > self.target.vector_bytes => None,
            (DType::I32, 16) => Some("llvm.x86.sse2.pmadd.wd"),
            (DType::I32, 32) => Some("llvm.x86.avx2.pmadd.wd"),
            (DType::I32, 64) => Some("llvm.x86.avx512.pmaddw.d.512"),
            (DType::I16, 16) => Some("llvm.x86.ssse3.pmadd.ub.sw.128"),
            (DType::I16, 32) => Some("llvm.x86.avx2.pmadd.ub.sw"),
            (DType::I16, 64) => Some("llvm.x86.avx512.pmaddubs.w.512"),
            _ => None,
        };
        if let Some(name) = native {
            return result_of(self.call_intrinsic(name, &[], &[a, b]));
        }
        let wide = self.ty(result.dtype, 2 * result.lanes);
        let a = self.convert(if result.dtype == DType::I32 { Op::SExt } else { Op::ZExt }, a, wide);
        let products = self.op(Op::Mul, a, self.convert(Op::SExt, b, wide));
        let [even, odd] = [0, 1]
            .map(|first| self.shuffle(products, products, (first..2 * result.lanes).step_by(2)));
        self.op(Op::Add, even, odd)
    }

    /// See [`Rvalue::QuadSum`](tensmith_ir::tir::Rvalue::QuadSum). `left` is the dtype of `a`.
    pub(crate) fn quad_sum(
        &self,
        left: DType,
        total: Value<'c>,
        a: Value<'c>,
        b: Value<'c>,
    ) -> Value<'c> {
        let bytes = lanes_of(a);
        if self.target.quad_sum_factors() == Some([left, DType::I8])
            && matches!(bytes, 16 | 32 | 64)
            && bytes <= self.target.vector_bytes
        {
            // The AVX-VNNI forms go by the names of AVX-512 too.
            let (name, types) = match self.target.arch {
                Arch::X86_64 => (format!("llvm.x86.avx512.vpdpbusd.{}", 8 * bytes), Vec::new()),
                _ => ("llvm.aarch64.neon.sdot".to_owned(), vec![total.get_type(), a.get_type()]),
            };
            return result_of(self.call_intrinsic(&name, &types, &[total, a, b]));
        }
        let wide = self.ty(DType::I32, bytes);
        let a = self.convert(if left == DType::U8 { Op::ZExt } else { Op::SExt }, a, wide);
        let products = self.op(Op::Mul, a, self.convert(Op::SExt, b, wide));
        (0..4).fold(total, |total, first| {
            self.op(Op::Add, total, self.shuffle(products, products, (first..bytes).step_by(4)))
        })
    }
}
