//! The fault harness's command line.

use std::process::ExitCode;

use clap::Parser;

fn main() -> anyhow::Result<ExitCode> {
    let passed = tidemark_jepsen::run(tidemark_jepsen::Options::parse())?;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
