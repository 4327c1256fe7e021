//! The `tidemark` binary: the server, and the commands that are its clients.

#[cfg(feature = "server")]
mod api;
#[cfg(feature = "server")]
mod auth;
mod aws;
mod backup;
mod cli;
#[cfg(feature = "server")]
mod dav;
#[cfg(feature = "server")]
mod gentle;
mod grouping;
#[cfg(feature = "server")]
mod jobs;
#[cfg(feature = "server")]
mod metrics;
#[cfg(feature = "server")]
mod node;
#[cfg(feature = "server")]
mod photos;
#[cfg(feature = "server")]
mod regions;
#[cfg(feature = "server")]
mod scan;
#[cfg(feature = "server")]
mod search;
#[cfg(feature = "server")]
mod service;
#[cfg(feature = "server")]
mod views;
#[cfg(feature = "server")]
mod web;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
