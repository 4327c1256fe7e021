//! Black-box tests: they run the real binary and see only what its users see.

pub mod harness;
mod rest;
mod sync;
