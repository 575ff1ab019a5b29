#![no_main]

tensmith_fuzz_parsers::target!(read::saved_model, mutate::saved_model);
