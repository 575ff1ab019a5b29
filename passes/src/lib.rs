//! Graph passes, fusion, schedules, the memory plan and bytecode emission.

pub mod emit;
