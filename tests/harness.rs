//! What the tests stand on: real processes on loopback, each with folders of its own.
//!
//! Everything is stopped and removed when it is dropped, and a process prints its log if its test
//! is failing. Nothing here returns an error: it panics, and says what it was waiting for.

mod api;
mod cluster;
mod device;
mod proxy;
mod server;
mod tree;

use std::process::{Command, Stdio};

pub use tidemark_testbed::*;

pub use self::api::{Api, Reply};
pub use self::cluster::Cluster;
pub use self::device::Device;
pub use self::proxy::{Exchange, Fault, Proxy, Trap};
pub use self::server::{Server, ServerBuilder};
pub use self::tree::{plant_tree, survey_tree};

pub const MIB: usize = 1 << 20;

/// The binary under test, with nothing from the caller's environment.
fn tidemark() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidemark"));
    command.env_clear().env("RUST_BACKTRACE", "1").stdin(Stdio::null());
    command
}
