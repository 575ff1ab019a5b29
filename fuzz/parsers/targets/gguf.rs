#![no_main]

tensmith_fuzz_parsers::target!(read::gguf, mutate::gguf);
