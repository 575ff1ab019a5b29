//! Integer expressions, ranges, a simplifier and a prover.
