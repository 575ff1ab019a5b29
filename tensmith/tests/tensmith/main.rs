//! The library and the command, as their users meet them.

mod arrays;
mod builtins;
mod cache;
mod commands;
mod control_flow;
mod data_sizes;
mod faults;
mod fusion;
mod generated_docs;
mod library;
mod limits;
mod onnx;
mod opt;
mod programs;
mod quantized;
mod refusals;
mod released;
mod round_trip;
mod rust_guide;
mod schedules;
mod seeing;
mod support;
mod targets;
mod tuning;
mod user_files;
mod verify;
