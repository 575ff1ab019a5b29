//! The graph IR and the loop IR, their text form, verifier and interpreter.
