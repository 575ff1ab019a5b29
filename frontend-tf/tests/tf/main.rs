//! Imports small graphs, and runs them in the interpreter.

mod complex;
mod control_v1;
mod functions;
mod graphs;
mod operators;
mod outside;
mod ranks;
mod saved_models;
mod sequences;
mod support;
mod tables;
mod text;
