//! What a run is asked to do.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum, value_parser};
use tidemark_client::{Fingerprint, ServerUrl};

use crate::nemesis::Fault;
use crate::{regions, workload};

/// Drives Tidemark through faults, records what its clients saw, and checks that against its promises
#[derive(Clone, Parser)]
#[command(name = "tidemark-jepsen", args_override_self = true)]
pub struct Options {
    /// How long faults and traffic go on; longer if a fault has not yet had its turn
    #[arg(long, default_value_t = 120, value_parser = value_parser!(u64).range(1..=86_400))]
    pub(crate) seconds: u64,
    /// A workload; repeat it for more [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true,
          value_parser = PossibleValuesParser::new(workload::ALL.iter().map(|it| it.name).chain([regions::NAME])))]
    pub(crate) workload: Vec<String>,
    /// A fault; repeat it for more [default: all that can be had here]. `regions` has its own
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    pub(crate) fault: Vec<Fault>,
    /// How many nodes to start, in each region
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=9))]
    pub(crate) nodes: u8,
    /// Where they keep content [default: the seed decides]
    #[arg(long, ignore_case = true)]
    pub(crate) store: Option<StoreKind>,
    /// Steps a second, for each workload
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u32).range(1..=500))]
    pub(crate) rate: u32,
    /// Repeats an earlier run's choices of faults and calls, though not its timing
    #[arg(long)]
    pub(crate) seed: Option<u64>,
    /// The program to test
    #[arg(long, value_name = "FILE", default_value = "target/release/tidemark")]
    pub(crate) binary: PathBuf,
    /// Each run makes a folder here for its history, report and logs
    #[arg(long, value_name = "DIR", default_value = "target/jepsen")]
    pub(crate) out: PathBuf,
    /// Use your own cluster's nodes, as TIDEMARK_TOKEN, and inject no faults
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["fault", "nodes", "store", "planted"])]
    pub(crate) url: Vec<ServerUrl>,
    /// Trust this certificate at those URLs
    #[arg(long, value_delimiter = ',', requires = "url")]
    pub(crate) fingerprint: Vec<Fingerprint>,
    /// Test the harness: pass only if it catches each bug of a binary built with `planted`
    #[arg(long, conflicts_with_all = ["fault", "workload", "nodes", "store"])]
    pub(crate) planted: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum StoreKind {
    /// A shared folder
    Folder,
    /// Garage, behind a proxy
    S3,
}
