//! The library and the command, as their users meet them.

mod arrays;
mod commands;
mod control_flow;
mod generated_docs;
mod library;
mod refusals;
mod support;
