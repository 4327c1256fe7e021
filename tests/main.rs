//! Black-box tests: they run the real binary and see only what its users see.

mod access;
mod backup;
mod cluster;
mod dav;
#[cfg(target_os = "linux")]
mod faults;
mod fuzz;
pub mod harness;
mod photos;
mod regions;
mod rest;
mod search;
mod sharing;
mod sync;
mod tus;
mod web;

mod client;
mod interrupted_uploads;
#[cfg(target_os = "linux")]
mod memory;
