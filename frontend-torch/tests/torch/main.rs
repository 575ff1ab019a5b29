//! Imports the fixtures, and compares the interpreter's results with eager PyTorch's.

mod control;
mod errors;
mod harness;
mod libraries;
mod operators;
mod outside;
mod rules;
mod views;
