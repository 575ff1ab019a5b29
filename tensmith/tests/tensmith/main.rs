//! The library and the command, as their users meet them.

mod arrays;
mod commands;
mod generated_docs;
mod library;
mod refusals;
mod support;
