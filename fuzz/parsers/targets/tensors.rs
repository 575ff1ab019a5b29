#![no_main]

tensmith_fuzz_parsers::target!(read::tensor_file, mutate::tensor_file);
