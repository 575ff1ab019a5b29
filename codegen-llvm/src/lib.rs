//! Turns the loop IR into object code.
