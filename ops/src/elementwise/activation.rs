//! Activation functions. All of them pass NaN on.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use tensmith_ir::Scalar;

formulas! {
    /// `max(x, 0)`.
    Relu = "relu": Numbers, |x| x.max(0);
    /// `alpha * x` below 0, and else `x`.
    LeakyRelu = "leaky_relu" { alpha }: Floats, |x| x.lt(0).select(x * alpha, x);
    /// `slope * x` below 0, and else `x`, on the inputs `x, slope`.
    PRelu = "prelu": Numbers, |x, slope| x.lt(0).select(x * slope, x);
    /// `alpha * (exp(x) - 1)` below 0, and else `x`.
    Elu = "elu" { alpha }: Floats, |x| elu(x, alpha);
    /// `gamma` times [`Elu`].
    Selu = "selu" { alpha, gamma }: Floats, |x| elu(x, alpha) * gamma;
    /// `alpha * (exp(x / alpha) - 1)` below 0, and else `x`.
    Celu = "celu" { alpha }: Floats, |x| x.lt(0).select((x / alpha).expm1() * alpha, x);
    /// `1 / (1 + exp(-x))`.
    Sigmoid = "sigmoid": Floats, |x| 1.0 / (1.0 + (-x).exp());
    /// `log(sigmoid(x))`.
    LogSigmoid = "log_sigmoid": Floats, |x| -softplus(-x);
    /// `alpha * x + beta`, clamped between 0 and 1.
    HardSigmoid = "hard_sigmoid" { alpha, beta }: Floats, |x| (x * alpha + beta).max(0).min(1);
    /// `x * sigmoid(x)`.
    Silu = "silu": Floats, |x| x / (1.0 + (-x).exp());
    /// `x` times `x / 6 + 1 / 2` clamped between 0 and 1.
    HardSwish = "hard_swish": Floats, |x| x * (x * (1.0 / 6.0) + 0.5).max(0).min(1);
    /// `log(1 + exp(x))`, without overflow.
    Softplus = "softplus": Floats, |x| softplus(x);
    /// `x / (1 + |x|)`.
    Softsign = "softsign": Floats, |x| x / (1.0 + x.abs());
    /// `x * tanh(softplus(x))`.
    Mish = "mish": Floats, |x| x * softplus(x).tanh();
    /// `x` times the normal distribution function of `x`.
    Gelu = "gelu": Floats, |x| x * 0.5 * (1.0 + (x * FRAC_1_SQRT_2).erf());
    /// The approximation of [`Gelu`] by `tanh`.
    GeluTanh = "gelu_tanh": Floats, |x| {
        let inner = (x + x * x * x * 0.044715) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
        x * 0.5 * (1.0 + inner.tanh())
    };
}

impl Selu {
    /// **Unstable.** With the constants that keep a mean of 0 and a variance of 1.
    pub const SELF_NORMALIZING: Self =
        Self { alpha: 1.673_263_242_354_377_2, gamma: 1.050_700_987_355_480_5 };
}

fn elu(x: Scalar<'_>, alpha: f64) -> Scalar<'_> {
    x.lt(0).select(x.expm1() * alpha, x)
}

fn softplus(x: Scalar<'_>) -> Scalar<'_> {
    x.max(0) + (-x.abs()).exp().log1p()
}
