#![no_main]

tensmith_fuzz_parsers::target!(read::artifact, mutate::artifact);
