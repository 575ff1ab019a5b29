#![no_main]

tensmith_fuzz_parsers::target!(read::model, mutate::graph_def);
