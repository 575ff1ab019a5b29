//! Language models from GGUF files and Hugging Face folders. The scripts in `fixtures` made the
//! models, and recorded what transformers and llama.cpp give for them.

mod damage;
mod descriptions;
mod families;
mod files;
mod folders;
mod support;
mod writer;
