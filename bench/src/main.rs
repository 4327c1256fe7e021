//! Measures the `tidemark` binary beside its peers; docs/performance.md gives the method.
//!
//! A *row* is one kind of work. It runs *trials*, each of which starts one *system* from nothing,
//! warms it up, measures it and checks what it did, and gives *figures* for the table. The table
//! goes to stdout and progress to stderr. A wrong result or an error fails the run; a missed goal
//! is only reported.
//!
//! All of this runs on one thread, so that the systems keep the rest of the machine. File work
//! blocks that thread, and so is never done beside a load.

mod content;
mod http;
mod load;
mod meter;
mod process;
mod report;
mod rig;
mod rows;
mod systems;

use std::num::NonZeroUsize;
use std::path::{PathBuf, absolute};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::LocalSet;

use crate::report::Table;
use crate::rig::{Rig, Scale};
use crate::rows::Row;

/// Measures the tidemark binary beside its peers, and prints a Markdown table.
#[derive(Parser)]
struct Args {
    /// The rows to run [default: all]
    rows: Vec<Row>,
    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "target/release/tidemark")]
    tidemark: PathBuf,
    /// Trials of each side [default: 3, or 1 with --quick]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// Small inputs and short loads: shows that the rows work, and little else
    #[arg(long)]
    quick: bool,
    /// A folder on the disk to measure; a tmpfs would make fsync free
    #[arg(long, value_name = "DIR", default_value = "target/bench")]
    scratch: PathBuf,
    /// Where `scripts/setup bench` put the peers [default: tidemark/peers in the user's cache]
    #[arg(long, value_name = "DIR")]
    peers: Option<PathBuf>,
}

impl Args {
    fn rig(&self) -> Result<Rig> {
        let tidemark = absolute(&self.tidemark)?;
        ensure!(tidemark.is_file(), "{} is missing: run `make release`", tidemark.display());
        let peers = self.peers.as_ref().map_or_else(default_peers, |dir| Ok(absolute(dir)?))?;
        ensure!(peers.is_dir(), "{} is missing: run `scripts/setup bench`", peers.display());
        let mut scale = if self.quick { Scale::QUICK } else { Scale::FULL };
        scale.runs = self.runs.map_or(scale.runs, NonZeroUsize::get);
        Ok(Rig { tidemark, peers, scratch: absolute(&self.scratch)?, scale })
    }
}

fn default_peers() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(cache.context("there is no home folder: pass --peers")?.join("tidemark/peers"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let rig = args.rig()?;
    let rows = if args.rows.is_empty() { Row::value_variants() } else { &args.rows };

    // The long polls need a descriptor each, here and in the server, which inherits the limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    // Dropping a trial ends its processes and removes its files.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let tasks = LocalSet::new();
    tokio::select! {
        result = tasks.run_until(run(&rig, rows, args.quick)) => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}

async fn run(rig: &Rig, rows: &[Row], quick: bool) -> Result<()> {
    let cores = std::thread::available_parallelism()?;
    let caveat = if quick { " Quick scale: the goals are not set for these sizes." } else { "" };
    println!("{cores} cores. Median (least to most) of {} runs.{caveat}\n", rig.scale.runs);
    println!("{}", Table::HEADER);
    let mut failed = Vec::new();
    for row in rows {
        let started = Instant::now();
        match row.run(rig).await {
            Ok(figures) => print!("{}", Table { row: &row.name(), figures: &figures }),
            Err(error) => {
                eprintln!("{} failed: {error:?}", row.name());
                failed.push(row.name());
            }
        }
        eprintln!("{} took {:.0?}", row.name(), started.elapsed());
    }
    ensure!(failed.is_empty(), "these rows failed: {}", failed.join(", "));
    Ok(())
}
